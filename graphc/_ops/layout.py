"""Operators that move, join or cut data without computing on it."""

from typing import Annotated

from graphc._ir import Value, prim
from graphc._ops.attributes import Ints, Sizes, Within
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import (
    UNKNOWN,
    Dim,
    Dims,
    OperatorError,
    Shapes,
    axis_of,
    complete,
    differ,
    divides,
    exceeds,
    known,
    product,
    replaced,
)
from graphc_runtime import extents
from graphc_runtime.extents import Extent


def _quotient(size: Dim, part: Dim) -> Dim:
    return size // part if known(part) and part != 0 else UNKNOWN if part is UNKNOWN else 0


class Reshaping(Operator):
    """An operator that keeps the elements in order, so `new_shape` says all."""

    def new_shape(self, data: Dims) -> Dims:
        raise NotImplementedError

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        shapes["output"] = self.new_shape(data)
        if complete(output := shapes["output"]) and data.count(UNKNOWN) == 1:
            axis = data.index(UNKNOWN)
            data = replaced(data, axis, _quotient(product(output), product(replaced(data, axis))))
            shapes["data"], shapes["output"] = data, self.new_shape(data)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.reshape(data, self.output_shape(data))


class Reshape(Reshaping, name="Reshape", aliases=("reshape",)):
    """Give the elements another shape. Besides extents, `shape` may hold codes, which use up the input's axes in order.

    0 copies an axis, -1 takes what size is left, -2 copies all remaining axes, -3 merges two axes, and -4 splits one
    into the next two entries, one of which may be -1. `reverse` works from the last axis instead. `target_shape` is the
    old spelling: 0 takes what is left, and `keep_highest` copies the first axis.
    """

    shape: Annotated[Ints, Within(-4)] = ()
    reverse: bool = False
    target_shape: Sizes = ()
    keep_highest: bool = False

    def check(self) -> None:
        if not self.shape and not self.target_shape:
            raise OperatorError("shape is missing; give it as a tuple, as in shape=(0, -1)")

    def new_shape(self, data: Dims) -> Dims:
        if not self.shape:
            codes = tuple(n or -1 for n in self.target_shape)
            result = self._decode((0, *codes[1:]) if self.keep_highest else codes, data)
        elif self.reverse:
            result = self._decode(self.shape[::-1], data[::-1])[::-1]
        else:
            result = self._decode(self.shape, data)
        if differ(product(result), product(data)):
            raise OperatorError(
                f"data {data} has {product(data)} elements, which do not fill the shape "
                f"{self.shape or self.target_shape}; change it, with 0 to copy an axis and -1 for what is left"
            )
        return result

    def _decode(self, codes: Ints, data: Dims) -> Dims:
        result: list[Dim] = []
        leftover: int | None = None
        used, pending = 0, list(reversed(codes))
        while pending:
            code = pending.pop()
            taken = data[used:] if code == -2 else data[used : used + (2 if code == -3 else 1)]
            if len(taken) < {0: 1, -3: 2, -4: 1}.get(code, 0):
                raise OperatorError(f"shape {self.shape} uses more axes than data {data} has; shorten it")
            used += len(taken)
            if code == -1:
                if leftover is not None:
                    raise OperatorError(f"shape {self.shape or self.target_shape} leaves two extents open; state one")
                leftover = len(result)
                result.append(1)
            elif code == -4:
                result += self._split(taken[0], [pending.pop() for _ in pending[:2]])
            else:
                result += [code] if code > 0 else [product(taken)] if code == -3 else taken
        if leftover is not None:
            result[leftover] = _quotient(product(data), product(result))
        return tuple(result)

    def _split(self, extent: Dim, parts: list[int]) -> Dims:
        if len(parts) < 2 or max(parts) < 1 or min(parts) in (0, -2, -3, -4):
            raise OperatorError(f"in shape {self.shape}, -4 must be followed by two extents, of which one may be -1")
        split = tuple(extent // max(parts) if part == -1 else part for part in parts)
        if differ(product(split), extent):
            raise OperatorError(f"shape {self.shape} splits an axis of {extent} into {parts}; choose factors of it")
        return split


class Flatten(Reshaping, name="Flatten", aliases=("flatten",)):
    """Keep the first axis and merge all others into a second."""

    def new_shape(self, data: Dims) -> Dims:
        return (product(data[:1]), product(data[1:]))


class ExpandDims(Reshaping, name="expand_dims"):
    """Insert an axis of extent 1, which becomes axis number `axis` of the result."""

    axis: int

    def new_shape(self, data: Dims) -> Dims:
        axis = axis_of(self.axis, len(data) + 1)
        return (*data[:axis], 1, *data[axis:])

    def infer_shapes(self, shapes: Shapes) -> None:
        if output := shapes["output"]:
            shapes["data"] = replaced(output, axis_of(self.axis, len(output))) or None
        super().infer_shapes(shapes)


class Squeeze(Reshaping, name="squeeze"):
    """Remove the axes in `axis`, which must have extent 1, or else all such axes. One axis always remains."""

    axis: Ints | None = None

    def infer_shapes(self, shapes: Shapes) -> None:
        if self.axis is not None or complete(shapes["data"]):  # An unknown extent may yet be 1.
            super().infer_shapes(shapes)

    def new_shape(self, data: Dims) -> Dims:
        if self.axis is None:
            return tuple(n for n in data if differ(n, 1)) or (1,)
        axes = {axis_of(axis, len(data)) for axis in self.axis}
        for axis in axes:
            if differ(data[axis], 1):
                raise OperatorError(f"axis {axis} of data {data} has extent {data[axis]}; squeeze only axes of 1")
        return tuple(n for axis, n in enumerate(data) if axis not in axes) or (1,)


class Transpose(Operator, name="transpose"):
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of the data. By default they are reversed."""

    axes: Ints = ()

    def order(self, rank: int) -> list[int]:
        order = [axis_of(axis, rank) for axis in self.axes] or list(reversed(range(rank)))
        if sorted(order) != list(range(rank)):
            raise OperatorError(f"axes is {self.axes}, but must name each of the data's {rank} axes once")
        return order

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = tuple(data[axis] for axis in self.order(len(data)))
        if (output := shapes["output"]) is not None:
            shapes["data"] = tuple(output[self.order(len(output)).index(axis)] for axis in range(len(output)))

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.transpose(data, self.order(data.ndim))


class Concat(Operator, name="Concat", aliases=("concat",)):
    """Join the inputs along axis `dim`. Their other extents must be equal."""

    num_args: Annotated[int, Within(1, MOST_SLOTS)]
    dim: int = 1

    variadic = True

    def infer_shapes(self, shapes: Shapes) -> None:
        if (first := next((dims for dims in shapes.values if dims is not None), None)) is None:
            return
        rank, axis = len(first), axis_of(self.dim, len(first), "dim")
        fix = f"inputs may differ only along dim {self.dim}, so change dim or that input"
        common = replaced(first, axis, UNKNOWN)
        for slot in self.slots * 2:  # The first round gathers what is known, and the second spreads it.
            shapes.require(slot, common, fix)
            common = replaced(shapes.of_rank(slot, rank), axis, UNKNOWN)
        *parts, whole = (shapes.of_rank(slot, rank)[axis] for slot in self.slots)
        total = extents.total(filter(known, parts))
        if UNKNOWN not in parts:
            shapes["output"] = replaced(common, axis, total)
        elif parts.count(UNKNOWN) == 1:
            if exceeds(total, whole):
                raise OperatorError(f"its output must have extent {whole} along dim, but the inputs have {total}")
            shapes[self.slots[parts.index(UNKNOWN)]] = replaced(common, axis, whole - total)

    def lower(self, context: Lowering, *parts: Value) -> Value:
        return prim.concat(parts, self.dim)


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


class Slice(Operator, name="slice", aliases=("crop",)):
    """`data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`, by Python's rules. Further axes are kept whole."""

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

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        if len(self.begin) > len(data):
            raise OperatorError(f"begin {self.begin} has more entries than data {data} has axes; shorten it")
        shapes["output"] = tuple(self.range_along(axis, n)[1] if known(n) else n for axis, n in enumerate(data))

    def lower(self, context: Lowering, data: Value) -> Value:
        ranges = [self.range_along(axis, n) for axis, n in enumerate(data.shape)]
        return prim.slice(data, *zip(*ranges, strict=True)) if ranges else data
