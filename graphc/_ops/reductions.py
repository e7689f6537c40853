"""Reductions over axes."""

from typing import ClassVar

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import Ints
from graphc._ops.common import first_position_of, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dims, OperatorError, Shapes, axis_of


class _OverAxes(Operator):
    needs_elements: ClassVar[bool] = False

    def reduced_axes(self, rank: int) -> list[int]:
        raise NotImplementedError

    def reduce(self, data: Value, axes: list[int]) -> Value:
        raise NotImplementedError

    def reduced_shape(self, data: Dims, keepdims: bool) -> Dims:
        axes = self.reduced_axes(len(data))
        if self.needs_elements and any(data[axis] == 0 for axis in axes):
            raise OperatorError(f"data {data} has no elements along the axes {axes}; reduce data that has some")
        kept = [1 if axis in axes else n for axis, n in enumerate(data) if keepdims or axis not in axes]
        return tuple(kept) or (1,)

    def lower(self, context: Lowering, data: Value) -> Value:
        result = self.reduce(data, self.reduced_axes(data.ndim))
        return prim.reshape(prim.cast(result, data.dtype), self.output_shape(data))


class Reduction(_OverAxes):
    axis: Ints | None = None
    keepdims: bool = False
    exclude: bool = False

    def __init_subclass__(cls, name: str, aliases: tuple[str, ...] = ()) -> None:
        super().__init_subclass__(name, aliases)
        cls.__doc__ = (
            f"{cls.__doc__}\n\nIt reduces over `axis`, over all other axes with `exclude`, and by default over all."
            "\n`keepdims` leaves them with extent 1. A full reduction has shape (1,)."
        )

    def reduced_axes(self, rank: int) -> list[int]:
        named = [axis_of(axis, rank) for axis in self.axis or ()]
        if len(set(named)) < len(named):
            raise OperatorError(f"axis {self.axis} names an axis twice; name each once")
        return [axis for axis in range(rank) if not named or (axis in named) != self.exclude]

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = self.reduced_shape(data, self.keepdims)


def _for_summing(data: Value) -> Value:
    return widened(data) if data.dtype.kind == "f" else prim.cast(data, np.int64)


class Sum(Reduction, name="sum", aliases=("sum_axis",)):
    """The sum, in the data's dtype. float16 is accumulated in float32."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce_sum(_for_summing(data), axes, keepdims=True)


class Mean(Reduction, name="mean"):
    """The mean, in the data's dtype, so that of integers is truncated."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce_mean(_for_summing(data), axes, keepdims=True)


class Max(Reduction, name="max", aliases=("max_axis",)):
    """The largest element. Every tie gets the whole gradient."""

    needs_elements = True

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce_max(data, axes, keepdims=True)


class Min(Reduction, name="min", aliases=("min_axis",)):
    """The smallest element. Every tie gets the whole gradient."""

    needs_elements = True

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce_min(data, axes, keepdims=True)


class Search(_OverAxes):
    axis: int | None = None
    keepdims: bool = False

    needs_elements = True

    def reduced_axes(self, rank: int) -> list[int]:
        return list(range(rank)) if self.axis is None else [axis_of(self.axis, rank)]

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = self.reduced_shape(data, self.keepdims)


class ArgMax(Search, name="argmax"):
    """The index of the first maximum along `axis`, or in the flattened data. It has the data's dtype."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return first_position_of(prim.reduce_max(data, axes, keepdims=True), data, axes)


class ArgMin(Search, name="argmin"):
    """The index of the first minimum along `axis`, or in the flattened data. It has the data's dtype."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return first_position_of(prim.reduce_min(data, axes, keepdims=True), data, axes)
