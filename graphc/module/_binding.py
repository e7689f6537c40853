"""A symbol's arrays, and its executors for the input shapes seen lately."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.context import Context
from graphc.executor import Executor
from graphc.io import DataDesc
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

# Training, its last short batch, validation and its last short batch can alternate without binding again.
_EXECUTORS_KEPT = 4


def describe(inputs: Sequence[Any]) -> list[DataDesc]:
    """Turn `(name, shape)` pairs and DataDescs into DataDescs whose shapes are tuples."""
    described = []
    for entry in inputs:
        if not (isinstance(entry, tuple | list) and len(entry) >= 2 and isinstance(entry[0], str)):
            raise TypeError(f"Expected a list of (name, shape) pairs or DataDescs, but got {inputs!r}.")
        rest = (entry.dtype, entry.layout) if isinstance(entry, DataDesc) else entry[2:]
        described.append(DataDesc(entry[0], tuple(entry[1]), *rest))
    return described


def is_label(name: str) -> bool:
    """Scripts bind a classifier for inference with `label_names=None`, which leaves its label among the parameters."""
    return name.endswith("label")


class Binding:
    """Every executor shares the arrays in `params`, `aux` and `grads`. `executor` is the one in use."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context,
        inputs: Sequence[DataDesc],
        param_names: Sequence[str],
        grad_req: Mapping[str, str],
        shared: "Binding | None",
    ) -> None:
        self._arguments = frozenset(symbol.list_arguments())
        args, self.aux = _allocate(symbol, ctx, [desc for desc in inputs if desc.name in self._arguments])
        grads = {name: nd.zeros(args[name].shape, ctx, args[name].dtype) for name in args if grad_req[name] != "null"}
        if shared is not None:
            for own, theirs in ((args, shared.params), (self.aux, shared.aux), (grads, shared.grads)):
                _adopt(own, theirs)
        self.params: dict[str, NDArray] = {name: args[name] for name in param_names}
        self.grads: dict[str, NDArray] = {name: grads[name] for name in param_names if name in grads}
        self._first = self.executor = symbol.bind(ctx, args, grads or None, dict(grad_req), self.aux)
        self._executors: dict[tuple[DataDesc, ...], Executor] = {tuple(inputs): self.executor}
        self._select(inputs)

    def reshape(self, inputs: Sequence[DataDesc]) -> None:
        """Switch to an executor for these shapes. Inputs that are left out follow from the others."""
        key = tuple(inputs)
        self.executor = self._executors.pop(key) if key in self._executors else self._reshaped(inputs)
        self._executors[key] = self.executor
        if len(self._executors) > _EXECUTORS_KEPT:
            del self._executors[next(iter(self._executors))]
        self._select(inputs)

    def _reshaped(self, inputs: Sequence[DataDesc]) -> Executor:
        shapes = {name: shape for name, shape in inputs if name in self._arguments}
        executor = self._first.reshape(partial_shaping=True, allow_up_sizing=True, **shapes)
        arrays = {**executor.arg_dict, **executor.aux_dict}
        for name, array in {**self.params, **self.aux}.items():
            if arrays[name].shape != array.shape and (name in self.grads or not is_label(name)):
                raise BadValueError(
                    f"The input shapes {shapes} would change the parameter {name!r} from {array.shape} to "
                    f"{arrays[name].shape}. Resize the data, or use a network that pools globally."
                )
        return executor

    def _select(self, inputs: Sequence[DataDesc]) -> None:
        arrays = self.executor.arg_dict
        self.input_shapes = [desc.shape for desc in inputs]
        self._targets = [arrays.get(desc.name) for desc in inputs]

    def feed(self, arrays: Sequence[NDArray]) -> None:
        """Copy the leading inputs in. A label that only a metric reads has no place in the graph."""
        for target, array in zip(self._targets, arrays, strict=False):
            if target is not None:
                target[:] = array


def _allocate(symbol: Symbol, ctx: Context, inputs: Sequence[DataDesc]) -> tuple[dict[str, NDArray], ...]:
    names = symbol.list_arguments(), symbol.list_auxiliary_states()
    given = dict(inputs)
    arg_shapes, _, aux_shapes = symbol.infer_shape_partial(**given)
    unknown = [name for name, shape in zip(names[0], arg_shapes, strict=True) if not shape or 0 in shape]
    if unknown:
        raise BadValueError(
            f"The shapes of {unknown} do not follow from the inputs {given}. List each input in data_names or "
            "label_names and give its shape, or declare the variable with shape=."
        )
    # Iterators and bare shapes say float32 by default, which must not override the type of an imported input.
    imported = {name for name, attrs in symbol.attr_dict().items() if "__dims__" in attrs}
    dtypes = {desc.name: desc.dtype for desc in inputs if desc.name not in imported or desc.dtype != np.float32}
    arg_types, _, aux_types = symbol.infer_type_partial(**dtypes)
    groups = zip(names, (arg_shapes, aux_shapes), (arg_types, aux_types), strict=True)
    return tuple(
        {name: nd.zeros(shape, ctx, dtype or np.float32) for name, shape, dtype in zip(*group, strict=True)}
        for group in groups
    )


def _adopt(own: dict[str, NDArray], theirs: Mapping[str, NDArray]) -> None:
    for name in own.keys() & theirs.keys():
        if (own[name].shape, own[name].dtype) == (theirs[name].shape, theirs[name].dtype):
            own[name] = theirs[name]
        elif not is_label(name):
            mine, other = (f"{np.dtype(array.dtype)} {array.shape}" for array in (own[name], theirs[name]))
            raise BadValueError(f"Cannot share {name!r}: it is {mine} here, but {other} in shared_module.")
