"""MXNet's first classes for operators written in Python, as `Custom` operators."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from graphc import symbol
from graphc.operator._custom import CustomOp, CustomOpProp, register

_numbers = count()


class PythonOp:
    """An operator that describes and computes itself. Calling it with symbols gives a symbol."""

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> Any:
        """Apply it to symbols. The graph can run only in this process."""
        op_type = f"{type(self).__name__}_{next(_numbers)}"
        register(op_type)(type(op_type, (_Description,), {"operator": self}))
        return symbol.Custom(*args, op_type=op_type, **kwargs)

    def forward(self, in_data: list[Any], out_data: list[Any]) -> None:
        """Write `out_data`."""
        out_data[0][:] = in_data[0]

    def backward(self, out_grad: list[Any], in_data: list[Any], out_data: list[Any], in_grad: list[Any]) -> None:
        """Write `in_grad`."""
        in_grad[0][:] = 1

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Sequence[Sequence[int]]]:
        """The shapes of the arguments and of the outputs."""
        return in_shape, [in_shape[0]]

    def list_arguments(self) -> list[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return ["output"]

    def need_top_grad(self) -> bool:
        """Whether `backward` reads `out_grad`."""
        return self.need_top_grad_

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """As in `CustomOpProp`."""
        return [*(out_grad if self.need_top_grad() else ()), *in_data, *out_data]

    def _as_seen(self, arrays: list[Any]) -> list[Any]:
        return arrays


class NDArrayOp(PythonOp):
    """A `PythonOp` that gets NDArrays."""


class NumpyOp(PythonOp):
    """A `PythonOp` that gets numpy arrays."""

    def _as_seen(self, arrays: list[Any]) -> list[Any]:
        return [array._tensor.array for array in arrays]


class _Computation(CustomOp):
    def __init__(self, operator: PythonOp) -> None:
        self._operator = operator

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self._operator.forward(*map(self._operator._as_seen, (in_data, out_data)))

    def backward(self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any) -> None:
        self._operator.backward(*map(self._operator._as_seen, (out_grad, in_data, out_data, in_grad)))


class _Description(CustomOpProp):
    operator: PythonOp

    def list_arguments(self) -> list[str]:
        return self.operator.list_arguments()

    def list_outputs(self) -> list[str]:
        return self.operator.list_outputs()

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Sequence[Sequence[int]]]:
        return self.operator.infer_shape(in_shape)

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        return self.operator.declare_backward_dependency(out_grad, in_data, out_data)

    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        return _Computation(self.operator)
