"""Operators that run any Python between kernels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ops import custom
from graphc.context import Context
from graphc.ndarray import NDArray

_Prop = TypeVar("_Prop", bound=type["CustomOpProp"])


class CustomOp:
    """The computation of an operator written in Python. Each node of each executor has its own instance."""

    def forward(
        self, is_train: bool, req: list[str], in_data: list[NDArray], out_data: list[NDArray], aux: list[NDArray]
    ) -> None:
        """Write `out_data`, best with `assign`. What is written to `aux` is kept."""

    def backward(
        self,
        req: list[str],
        out_grad: list[NDArray],
        in_data: list[NDArray],
        out_data: list[NDArray],
        in_grad: list[NDArray],
        aux: list[NDArray],
    ) -> None:
        """Write `in_grad`, best with `assign`. It starts as zeros."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Write or add `src` to `dst`, or do nothing, as `req` says."""
        if req in ("write", "inplace"):
            dst[:] = src
        elif req == "add":
            dst[:] = dst + (src.astype(dst.dtype) if isinstance(src, NDArray | np.ndarray) else src)
        elif req != "null":
            raise BadValueError(f"req is {req!r}; use 'write', 'inplace', 'add' or 'null'.")


class CustomOpProp:
    """Describes an operator written in Python. A subclass gets the node's attributes as keywords, all strings.

    A loss, whose gradient needs none from above, passes `need_top_grad=False`.
    """

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the states that `forward` may update."""
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Sequence[Sequence[int]]]:
        """The shapes of the arguments, the outputs and the auxiliary states, once the first argument's is known.

        An unknown shape is `[]`. By default the outputs are shaped like the first argument.
        """
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Sequence[Sequence[Any]]:
        """Like `infer_shape`, for dtypes. An unknown one is None, and by default that of the first argument."""
        first = in_type[0] if in_type else np.float32
        arguments = [first if dtype is None else dtype for dtype in in_type]
        return arguments, [first] * len(self.list_outputs()), [first] * len(self.list_auxiliary_states())

    def infer_storage_type(self, in_stype: list[str]) -> Sequence[Sequence[str]]:
        """All arrays are dense, so this is not consulted."""
        return in_stype, ["default"] * len(self.list_outputs()), ["default"] * len(self.list_auxiliary_states())

    def infer_storage_type_backward(
        self,
        ograd_stype: list[str],
        in_stype: list[str],
        out_stype: list[str],
        igrad_stype: list[str],
        aux_stype: list[str],
    ) -> Sequence[Sequence[str]]:
        """All arrays are dense, so this is not consulted."""
        return [["default"] * len(group) for group in (ograd_stype, in_stype, out_stype, igrad_stype, aux_stype)]

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """Those of the given numbers that stand for arrays which `backward` reads. Any other `out_grad` is zeros."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[list[int]], in_dtypes: list[Any]) -> CustomOp:
        """The instance that computes for one node, at these shapes and dtypes of the arguments."""
        return CustomOp()


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """Decorate a subclass of `CustomOpProp`, for `Custom(..., op_type=reg_name)`.

    Registering a name again affects only the nodes that are made afterwards.
    """
    if not isinstance(reg_name, str):
        raise TypeError('register takes the name of the operator, as in @mx.operator.register("name").')

    def decorate(prop_cls: _Prop) -> _Prop:
        if not (isinstance(prop_cls, type) and issubclass(prop_cls, CustomOpProp)):
            raise TypeError(f"register({reg_name!r}) decorates a subclass of CustomOpProp, not {prop_cls!r}.")
        custom.REGISTERED[reg_name] = custom.Registered(prop_cls, NDArray)
        return prop_cls

    return decorate
