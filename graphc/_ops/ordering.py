"""Operators that sort, accumulate or count along an axis."""

import math
from typing import Literal

import numpy as np

from graphc._ir import Routine, Value, composites, indexing, prim
from graphc._ir.routine import scalar
from graphc._ops import sorting
from graphc._ops.attributes import Count, DTypeName
from graphc._ops.common import widened
from graphc._ops.creation import evenly_spaced
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dims, OperatorError, Shapes, Types, axis_of, exceeds, known, product, replaced
from graphc_kernels import expr
from graphc_runtime.extents import Extent

_MOST_HALVINGS = 63


class AlongAxis(Operator):
    """An operator on the lines along `axis`, or if that is None, on the flattened data."""

    axis: int | None = -1

    def line_shape(self, data: Dims) -> tuple[Dims, int]:
        return ((product(data),), 0) if self.axis is None else (data, axis_of(self.axis, len(data)))

    def lines(self, data: Value) -> tuple[Value, int]:
        return (prim.reshape(data, (data.size,)), 0) if self.axis is None else (data, self.axis % data.ndim)

    def infer_shapes(self, shapes: Shapes) -> None:
        if self.axis is not None:
            shapes.unify()
        if (data := shapes.values[0]) is not None:
            shapes[self.slots[1]] = self.line_shape(data)[0]


def _as_dtype(positions: Value, extent: Extent, dtype: DTypeName) -> Value:
    """Convert positions below `extent`, unless that would round or wrap some."""
    kind = np.dtype(dtype).kind
    largest = 2 ** (np.finfo(dtype).nmant + 1) if kind == "f" else 1 if kind == "b" else np.iinfo(dtype).max
    if (largest < 2**31 - 1 or isinstance(extent, int)) and extent - 1 > largest:
        raise OperatorError(
            f"dtype {dtype} cannot hold every index of {extent} elements; use a wider one, such as 'int64'"
        )
    return prim.cast(positions, dtype)


class Sort(AlongAxis, name="sort"):
    """The elements in order along `axis`, or flattened if that is None. NaN counts as the largest."""

    is_ascend: bool = True

    def output_names(self) -> tuple[str, ...]:
        return ("output0",)

    def lower(self, context: Lowering, data: Value) -> Value:
        lines, axis = self.lines(data)
        return indexing.take_along(lines, sorting.argsort(lines, axis, not self.is_ascend), axis)


class ArgSort(AlongAxis, name="argsort"):
    """The indices, of `dtype`, from which `sort` takes its elements. Equal elements keep their order."""

    is_ascend: bool = True
    dtype: DTypeName = "float32"

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(self.dtype)

    def lower(self, context: Lowering, data: Value) -> Value:
        lines, axis = self.lines(data)
        return _as_dtype(sorting.argsort(lines, axis, not self.is_ascend), lines.shape[axis], self.dtype)


class TopK(AlongAxis, name="topk"):
    """The `k` largest elements along `axis` in order, or with `is_ascend` the smallest. A `k` below 1 takes all.

    `ret_typ` chooses their "indices", of `dtype`; their "value"; "both", values first; or a "mask" that is like the
    data, with ones at their places. An `axis` of None flattens the data. Ties and NaN are ordered as by `argsort`.
    """

    k: int = 1
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices"
    is_ascend: bool = False
    dtype: DTypeName = "float32"

    def output_names(self) -> tuple[str, ...]:
        return {"both": ("output0", "output1"), "value": ("output0",)}.get(self.ret_typ, ("output",))

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        lines, axis = self.line_shape(data)
        if exceeds(self.k, lines[axis]):
            raise OperatorError(f"k is {self.k}, but data {data} has {lines[axis]} elements to choose from; lower k")
        best = replaced(lines, axis, self.k) if self.k > 0 else lines
        for slot in self.slots[1:]:
            shapes[slot] = data if self.ret_typ == "mask" else best

    def infer_types(self, types: Types) -> None:
        if self.ret_typ != "indices":
            types.unify(*self.slots[:2])
        if self.ret_typ in ("indices", "both"):
            types[self.slots[-1]] = np.dtype(self.dtype)

    def lower(self, context: Lowering, data: Value) -> Value | list[Value]:
        lines, axis = self.lines(data)
        positions = sorting.top_k_indices(lines, self.k if self.k > 0 else lines.shape[axis], axis, not self.is_ascend)
        if self.ret_typ == "mask":
            at, one = indexing.along(positions, axis), prim.constant(1, data.dtype)
            return prim.reshape(indexing.scatter("set", prim.zeros_like(lines), at, one), data.shape)
        values = indexing.take_along(lines, positions, axis)
        if self.ret_typ == "value":
            return values
        indices = _as_dtype(positions, lines.shape[axis], self.dtype)
        return [values, indices] if self.ret_typ == "both" else indices


class CumSum(AlongAxis, name="cumsum"):
    """The running sum along `axis`, or by default of the flattened data, which is first converted to any `dtype`."""

    axis: int | None = None
    dtype: DTypeName | None = None

    inputs = ("a",)

    def infer_types(self, types: Types) -> None:
        if self.dtype is None:
            types.unify()
        else:
            types["output"] = np.dtype(self.dtype)
        if types["output"] == np.bool_:
            raise OperatorError("it cannot sum into bool; give a dtype such as 'int32'")

    def lower(self, context: Lowering, a: Value) -> Value:
        return sorting.cumsum(*self.lines(prim.cast(a, self.dtype or a.dtype)))


def bin_counts(x: Value, edges: Value) -> Value:
    """How many elements lie in each bin between rising `edges`. Only the last bin includes its upper edge."""
    r = Routine("histogram")
    data, bounds = r.input(prim.reshape(widened(x), (x.size,))), r.input(widened(edges))
    counts = r.output((edges.size - 1,), prim.INDEX)
    first, last, bins = bounds[0], bounds[edges.size - 1], scalar(edges.size - 1)
    density = r.now(scalar(bins, np.float64) / (scalar(last, np.float64) - scalar(first, np.float64)))
    with r.loop(x.size) as i:
        element = data[i]
        with r.when((element >= first) & (element <= last)):
            # Bisect, from a guess that is nearly always right if the bins are equal.
            distance = scalar(element, np.float64) - scalar(first, np.float64)
            guess = r.now(expr.clipped(distance * density, edges.size - 1))
            low = r.variable(expr.select(element >= bounds[guess], guess, 0))
            high = r.variable(expr.select(element < bounds[guess + 1], guess + 1, bins))
            with r.loop(_MOST_HALVINGS):
                r.leave_if(high.get() - low.get() <= 1)
                middle = (low.get() + high.get()) >> 1
                is_below = element < bounds[middle]
                low.set(expr.select(is_below, low.get(), middle))
                high.set(expr.select(is_below, middle, high.get()))
            counts[low.get()] = counts[low.get()] + 1
    return r.results()[0]


class Histogram(Operator, name="_histogram"):
    """The int64 count of elements in each bin, and the bins' edges. Only the last bin includes its upper edge.

    There are `bin_cnt` equal bins over `range`, or else the input `bins` holds the edges, which must rise. Integers
    are counted against the exact edges, though those are returned in the data's dtype.
    """

    bin_cnt: Count | None = None
    range: tuple[float, ...] | None = None

    inputs = ("data", "bins")

    def check(self) -> None:
        if (self.bin_cnt is None) != (self.range is None):
            raise OperatorError("bin_cnt and range go together; give both, or neither and the input bins")
        ends = self.range
        if ends is not None and not (len(ends) == 2 and -math.inf < ends[0] <= ends[1] < math.inf):
            raise OperatorError(f"range is {ends}; give two finite numbers, the smaller first")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.bin_cnt is None else self.inputs[:1]

    def output_names(self) -> tuple[str, ...]:
        return ("output0", "output1")

    def infer_shapes(self, shapes: Shapes) -> None:
        (edges,) = shapes.of_rank("bins", 1, "(the edges)") if self.bin_cnt is None else (self.bin_cnt + 1,)
        if known(edges) and edges < 2:
            raise OperatorError(f"bins has {edges} edges; give at least 2")
        shapes["output0"], shapes["output1"] = (edges - 1,), (edges,)

    def infer_types(self, types: Types) -> None:
        types["output0"] = prim.INDEX
        types.unify(*self.input_names(), "output1")

    def lower(self, context: Lowering, data: Value, *bins: Value) -> list[Value]:
        if self.bin_cnt is None or self.range is None:
            return [bin_counts(data, bins[0]), prim.stop_gradient(bins[0])]
        low, high = self.range
        margin = 0.5 if low == high else 0
        exact = evenly_spaced(low - margin, high + margin, self.bin_cnt + 1)
        if data.dtype.kind == "f":
            edges = prim.cast(exact, data.dtype)
            return [bin_counts(data, edges), edges]
        edges = composites.clip(exact, prim.neutral("maximum", data.dtype), prim.neutral("minimum", data.dtype))
        return [bin_counts(prim.cast(data, np.float64), exact), prim.cast(edges, data.dtype)]
