"""Operators that cut out, or replace, a regular part of their input."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir import Shape, Value, indexing, prim
from graphc._ops.attributes import Ints, Sizes, Within
from graphc._ops.common import scalar
from graphc._ops.creation import on_diagonal
from graphc._ops.layout import ShapedLike, flipped
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import (
    UNKNOWN,
    Dim,
    Dims,
    OperatorError,
    Shapes,
    axis_of,
    differ,
    divides,
    exceeds,
    known,
    replaced,
)
from graphc_runtime import extents
from graphc_runtime.extents import Extent


class SliceChannel(Operator, name="SliceChannel", aliases=("split",)):
    """Cut `axis` into `num_outputs` equal parts. `squeeze_axis` removes the axis from parts whose extent on it is 1."""

    num_outputs: Annotated[int, Within(1, MOST_SLOTS)]
    axis: int = 1
    squeeze_axis: bool = False

    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output{i}" for i in range(self.num_outputs))

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            axis = axis_of(self.axis, len(data))
            found = f"axis {self.axis} of data {data} has extent {data[axis]}"
            if not divides(self.num_outputs, data[axis]):
                raise OperatorError(f"{found}, which num_outputs {self.num_outputs} does not divide; change either")
            if self.squeeze_axis and differ(data[axis], self.num_outputs):
                raise OperatorError(f"{found}, but squeeze_axis needs it to equal num_outputs {self.num_outputs}")
            part = () if self.squeeze_axis else (data[axis] // self.num_outputs,)
            shapes["output0"] = replaced(data, axis, *part) or (1,)
        shapes.unify(*self.slots[1:])
        if (output := shapes["output0"]) is None:
            return
        if not self.squeeze_axis:
            axis = axis_of(self.axis, len(output))
            shapes["data"] = replaced(output, axis, output[axis] * self.num_outputs)
        elif data is not None and len(data) > 1:
            shapes["data"] = (*output[:axis], self.num_outputs, *output[axis:])

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        axis = self.axis % data.ndim
        size = 1 if self.squeeze_axis else data.shape[axis] // self.num_outputs
        parts = [prim.slice_axis(data, axis, i * size, (i + 1) * size) for i in range(self.num_outputs)]
        if self.squeeze_axis:
            return [prim.reshape(part, replaced(data.shape, axis) or (1,)) for part in parts]
        return parts


class SliceAxis(Operator, name="slice_axis"):
    """The elements from `begin` up to `end` along `axis`. Negative ones count from the end, and None is the end."""

    axis: int
    begin: int
    end: int | None

    def bounds(self, extent: Extent) -> tuple[Extent, Extent]:
        end = extent if self.end is None else self.end + extent if self.end < 0 else self.end
        return self.begin + extent if self.begin < 0 else self.begin, end

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            axis = axis_of(self.axis, len(data))
            count: Dim = UNKNOWN
            if known(extent := data[axis]):
                begin, end = self.bounds(extent)
                if begin < 0 or end <= begin or end > extent:
                    raise OperatorError(
                        f"begin {self.begin} and end {self.end} are no range within axis {self.axis} of data {data}; "
                        f"choose 0 <= begin < end <= {extent}"
                    )
                count = end - begin
            shapes["output"] = replaced(data, axis, count)
        if (output := shapes["output"]) is not None:
            shapes["data"] = replaced(output, axis_of(self.axis, len(output)), UNKNOWN)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.slice_axis(data, self.axis, *self.bounds(data.shape[self.axis]))


class Sliced(Operator):
    """An operator on the part of a tensor that Python's slices pick."""

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    step: tuple[int | None, ...] = ()

    def check(self) -> None:
        if len(self.begin) != len(self.end) or len(self.step) not in (0, len(self.begin)):
            raise OperatorError(f"begin {self.begin}, end {self.end} and any step {self.step} must have one length")
        if 0 in self.step:
            raise OperatorError(f"step {self.step} holds a 0; use 1 or None")

    def range_along(self, axis: int, extent: Extent) -> tuple[Extent, Extent, int]:
        """The start, the count and the step."""
        if axis >= len(self.begin):
            return 0, extent, 1
        step = (self.step[axis] if self.step else None) or 1
        low, high = (0, extent) if step > 0 else (-1, extent - 1)

        def place(index: int | None, default: Extent) -> Extent:
            return default if index is None else max(index + extent, low) if index < 0 else min(index, high)

        start = place(self.begin[axis], low if step > 0 else high)
        stop = place(self.end[axis], high if step > 0 else low)
        span = stop - start if step > 0 else start - stop
        return start, extents.ceil_divide(span, abs(step)) if span > 0 else 0, step

    def part_of(self, data: Dims) -> Dims:
        if len(self.begin) > len(data):
            raise OperatorError(f"begin {self.begin} has more entries than data {data} has axes; shorten it")
        return tuple(self.range_along(axis, n)[1] if known(n) else n for axis, n in enumerate(data))

    def ranges(self, data: Value) -> tuple[Shape, Shape, Ints]:
        """The starts, the counts and the steps."""
        found = [self.range_along(axis, n) for axis, n in enumerate(data.shape)]
        return tuple(r[0] for r in found), tuple(r[1] for r in found), tuple(r[2] for r in found)

    def assigned(self, data: Value, part: Value) -> Value:
        starts, counts, steps = self.ranges(data)
        inside = prim.embed(prim.full(counts, True, np.bool_), starts, data.shape, steps)
        return prim.select(inside, prim.embed(part, starts, data.shape, steps) if part.ndim else part, data)


class Slice(Sliced, name="slice", aliases=("crop",)):
    """`data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`, by Python's rules. Further axes are kept whole."""

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = self.part_of(data)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.slice(data, *self.ranges(data))


class SliceAssign(Sliced, name="_slice_assign", aliases=("_crop_assign",)):
    """`lhs`, with `rhs` in place of the part that `slice` would take."""

    inputs = ("lhs", "rhs")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("lhs", "output")
        if (lhs := shapes["lhs"]) is not None:
            shapes.require("rhs", self.part_of(lhs), "it must fill the slice, so change it, begin, end or step")

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        return self.assigned(lhs, rhs)


class _WithScalar(Operator):
    """A base of its own puts this attribute first in the signature."""

    scalar: int | float = 0


class SliceAssignScalar(Sliced, _WithScalar, name="_slice_assign_scalar", aliases=("_crop_assign_scalar",)):
    """`data`, with `scalar` all over the part that `slice` would take."""

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if (data := shapes["data"]) is not None:
            self.part_of(data)

    def lower(self, context: Lowering, data: Value) -> Value:
        return self.assigned(data, scalar(self.scalar, data.dtype))


class SliceLike(ShapedLike, name="slice_like"):
    """The leading part of `data` that has the extents of `shape_like` on `axes`, or by default on all axes.

    A negative axis counts from the end of `data`, for both inputs.
    """

    axes: Ints = ()

    inputs = ("data", "shape_like")

    def new_shape(self, data: Dims, model: Dims) -> Dims:
        if not self.axes and len(data) != len(model):
            raise OperatorError(f"data {data} and shape_like {model} differ in rank; say in axes which to cut")
        axes = [axis_of(axis, len(data)) for axis in self.axes] or range(len(data))
        for axis in axes:
            if axis >= len(model):
                raise OperatorError(f"shape_like {model} has no axis {axis}; leave it out of axes")
            if exceeds(model[axis], data[axis]):
                raise OperatorError(f"shape_like {model} exceeds data {data} on axis {axis}; swap them, or pad data")
        return tuple(model[axis] if axis in axes else n for axis, n in enumerate(data))

    def lower(self, context: Lowering, data: Value, shape_like: Value) -> Value:
        return prim.slice(data, [0] * data.ndim, self.output_shape(data, shape_like))


class SplitV2(Operator, name="_split_v2"):
    """Cut `axis` into `sections` parts, the first ones longer by one if need be, or into parts that start at `indices`.

    `squeeze_axis` removes the axis, on which each part must then have extent 1.
    """

    indices: Sizes
    axis: int = 1
    squeeze_axis: bool = False
    sections: Annotated[int, Within(0, MOST_SLOTS)] = 0

    def check(self) -> None:
        rising = self.indices[:1] == (0,) and list(self.indices) == sorted(self.indices)
        if not self.sections and not (rising and len(self.indices) <= MOST_SLOTS):
            raise OperatorError(
                f"indices is {self.indices!r:.100}; give sections, or up to {MOST_SLOTS} starts that rise from 0"
            )

    def output_names(self) -> tuple[str, ...]:
        count = self.sections or len(self.indices)
        return ("output",) if count == 1 else tuple(f"output{i}" for i in range(count))

    def sizes(self, extent: Dim) -> list[Dim]:
        if self.sections:
            return [(extent + (self.sections - 1 - i)) // self.sections for i in range(self.sections)]
        if exceeds(self.indices[-1], extent):
            raise OperatorError(f"a part starts at {self.indices[-1]}, past the extent {extent}; lower indices")
        ends: Dims = (*self.indices[1:], extent)
        return [end - start for start, end in zip(self.indices, ends, strict=True)]

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        axis = axis_of(self.axis, len(data))
        for slot, size in zip(self.slots[1:], self.sizes(data[axis]), strict=True):
            if self.squeeze_axis and differ(size, 1):
                raise OperatorError(f"{slot} has extent {size} on axis {self.axis}, but squeeze_axis needs 1")
            shapes[slot] = (replaced(data, axis) or (1,)) if self.squeeze_axis else replaced(data, axis, size)

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        axis, parts = self.axis % data.ndim, []
        start: Extent = 0
        for size in filter(known, self.sizes(data.shape[axis])):
            part = prim.slice_axis(data, axis, start, start + size)
            parts.append(prim.reshape(part, replaced(data.shape, axis) or (1,)) if self.squeeze_axis else part)
            start += size
        return parts


def split_attributes(indices_or_sections: int | Sequence[int]) -> dict[str, Any]:
    """The attributes of `_split_v2` for a number of parts, or for the places between them."""
    if isinstance(indices_or_sections, int | np.integer):
        if indices_or_sections < 1:
            raise BadValueError(f"split_v2 cannot make {indices_or_sections} parts; ask for at least one.")
        return {"indices": [], "sections": indices_or_sections}
    if not isinstance(indices_or_sections, Sequence):
        raise BadValueError(f"split_v2 takes a number of parts or a tuple of places, not {indices_or_sections!r:.80}.")
    return {"indices": [0, *indices_or_sections], "sections": 0}


class Reverse(Operator, name="reverse", aliases=("flip",)):
    """Reverse the order of the elements along each axis in `axis`."""

    axis: Ints

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if (data := shapes["data"]) is not None and len({axis_of(i, len(data)) for i in self.axis}) < len(self.axis):
            raise OperatorError(f"axis {self.axis} names an axis twice; name each once")

    def lower(self, context: Lowering, data: Value) -> Value:
        return flipped(data, self.axis)


class Diag(Operator, name="diag"):
    """Of a vector, the square matrix that has it as diagonal `k`. Otherwise, diagonal `k` over `axis1` and `axis2`.

    That diagonal becomes the last axis. A positive `k` lies above the main diagonal.
    """

    k: int = 0
    axis1: int = 0
    axis2: int = 1

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        if len(data) == 1:
            shapes["output"] = (data[0] + abs(self.k),) * 2
            return
        axes = axis_of(self.axis1, len(data), "axis1"), axis_of(self.axis2, len(data), "axis2")
        if axes[0] == axes[1]:
            raise OperatorError(f"axis1 and axis2 are both axis {axes[0]}; name two different axes")
        rows, columns = data[axes[0]] - max(-self.k, 0), data[axes[1]] - max(self.k, 0)
        length: Dim = extents.minimum(rows, columns) if known(rows) and known(columns) else UNKNOWN
        if self.k and exceeds(1, length):
            raise OperatorError(f"data {data} has no diagonal {self.k}; choose a k nearer to 0")
        shapes["output"] = (*(n for axis, n in enumerate(data) if axis not in axes), length)

    def lower(self, context: Lowering, data: Value) -> Value:
        shape, below, above = self.output_shape(data), max(-self.k, 0), max(self.k, 0)
        if data.ndim == 1:
            return prim.select(on_diagonal(shape, self.k), prim.pad(data, [above], [below]), 0)
        *kept, along = (prim.iota(shape, axis, prim.INDEX) for axis in range(len(shape)))
        crossed = {self.axis1 % data.ndim: along + below, self.axis2 % data.ndim: along + above}
        return indexing.gather(data, [crossed[i] if i in crossed else kept.pop(0) for i in range(data.ndim)])
