"""Reductions over axes."""

from typing import Annotated, ClassVar

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.attributes import DTypeName, Ints, Within
from graphc._ops.common import first_position_of, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dims, OperatorError, Shapes, Types, axis_of


def _named_axes(axes: Ints | None, rank: int, exclude: bool = False) -> list[int]:
    """Naming none names all."""
    named = [axis_of(axis, rank) for axis in axes or ()]
    if len(set(named)) < len(named):
        raise OperatorError(f"the axes {axes} name one twice; name each once")
    return [axis for axis in range(rank) if not named or (axis in named) != exclude]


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

    def lower(self, context: Lowering, data: Value) -> Value | list[Value]:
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
        return _named_axes(self.axis, rank, self.exclude)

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


class Prod(Reduction, name="prod"):
    """The product, in the data's dtype."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce("mul", _for_summing(data), axes, keepdims=True)


def _without_nan(data: Value, stand_in: int) -> Value:
    return prim.select(prim.equal(data, data), data, stand_in)


class NanSum(Reduction, name="nansum"):
    """The sum of the elements that are not NaN."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce_sum(_without_nan(_for_summing(data), 0), axes, keepdims=True)


class NanProd(Reduction, name="nanprod"):
    """The product of the elements that are not NaN."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return prim.reduce("mul", _without_nan(_for_summing(data), 1), axes, keepdims=True)


class SquareSum(Reduction, name="_square_sum"):
    """The sum of the squares."""

    def reduce(self, data: Value, axes: list[int]) -> Value:
        wide = _for_summing(data)
        return prim.reduce_sum(wide * wide, axes, keepdims=True)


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


def euclidean_norm(x: Value, axes: list[int]) -> Value:
    """Of float32 or float64, with the axes kept. No square overflows or vanishes, and the gradient at 0 is 0."""
    if x.dtype == np.float64:
        largest, limits = prim.reduce_max(prim.absolute(x), axes, keepdims=True), np.finfo(np.float64)
        scale = composites.clip(largest, float(limits.tiny), float(limits.max))
        length = prim.sqrt(prim.reduce_sum((x / scale) * (x / scale), axes, keepdims=True)) * scale
    else:
        wide = prim.cast(x, np.float64)
        length = prim.cast(prim.sqrt(prim.reduce_sum(wide * wide, axes, keepdims=True)), x.dtype)
    return prim.with_gradient(length, [x], lambda grad, out: [grad * (x / prim.select(prim.equal(out, 0), 1, out))])


class Norm(_OverAxes, name="norm"):
    """The sum of the magnitudes (`ord` 1) or the root of the sum of squares (`ord` 2), over `axis` or over all axes.

    The result has the data's dtype unless `out_dtype` is given. The gradient of a norm of 0 is 0.
    """

    ord: Annotated[int, Within(1, 2)] = 2
    axis: Ints | None = None
    out_dtype: DTypeName | None = None
    keepdims: bool = False

    def reduced_axes(self, rank: int) -> list[int]:
        return _named_axes(self.axis, rank)

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = self.reduced_shape(data, self.keepdims)

    def infer_types(self, types: Types) -> None:
        if self.out_dtype is None:
            types.unify()
        else:
            types["output"] = np.dtype(self.out_dtype)

    def lower(self, context: Lowering, data: Value) -> Value:
        axes, wide = self.reduced_axes(data.ndim), _for_summing(data)
        if self.out_dtype == "float64" or (self.ord == 2 and data.dtype.kind != "f"):
            wide = prim.cast(data, np.float64)
        norm = euclidean_norm(wide, axes) if self.ord == 2 else prim.reduce_sum(prim.absolute(wide), axes)
        return prim.reshape(prim.cast(norm, self.out_dtype or data.dtype), self.output_shape(data))


class Moments(_OverAxes, name="moments"):
    """The mean and the biased variance over `axes`, or by default over all axes."""

    axes: Ints | None = None
    keepdims: bool = False

    def output_names(self) -> tuple[str, ...]:
        return ("output0", "output1")

    def reduced_axes(self, rank: int) -> list[int]:
        return _named_axes(self.axes, rank)

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output0"] = shapes["output1"] = self.reduced_shape(data, self.keepdims)

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        wide = widened(data) if data.dtype.kind == "f" else prim.cast(data, np.float64)
        moments = composites.moments(wide, self.reduced_axes(data.ndim))
        return [prim.reshape(prim.cast(moment, data.dtype), self.output_shape(data)) for moment in moments]


class AllClose(Operator, name="_contrib_allclose"):
    """1 if `abs(a - b) <= atol + rtol * abs(b)` everywhere and otherwise 0, as uint8 of shape (1,).

    Infinities of one sign are close, and so are two NaNs if `equal_nan`.
    """

    rtol: float = 1e-5
    atol: float = 1e-8
    equal_nan: bool = True

    inputs = ("a", "b")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("a", "b")
        shapes["output"] = (1,)

    def infer_types(self, types: Types) -> None:
        types.unify("a", "b")
        types["output"] = np.dtype(np.uint8)

    def lower(self, context: Lowering, a: Value, b: Value) -> Value:
        x, y = prim.cast(a, np.float64), prim.cast(b, np.float64)
        gap = prim.absolute(x - y)
        close = ((gap <= prim.absolute(y) * self.rtol + self.atol) & (gap < np.inf)) | prim.equal(a, b)
        if self.equal_nan:
            close = close | (prim.not_equal(a, a) & prim.not_equal(b, b))
        misses = prim.reduce_sum(1 - prim.cast(close, prim.INDEX), range(a.ndim))
        return prim.reshape(prim.cast(prim.equal(misses, 0), np.uint8), (1,))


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


class ArgMaxChannel(_OverAxes, name="argmax_channel"):
    """`argmax` along axis 1."""

    needs_elements = True

    def reduced_axes(self, rank: int) -> list[int]:
        if rank < 2:
            raise OperatorError("data has no channel axis; use argmax")
        return [1]

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = self.reduced_shape(data, keepdims=False)

    def reduce(self, data: Value, axes: list[int]) -> Value:
        return first_position_of(prim.reduce_max(data, axes, keepdims=True), data, axes)
