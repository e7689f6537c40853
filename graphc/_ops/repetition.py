"""Operators that make a tensor larger by repeating its elements or giving it a border."""

from typing import Annotated, Literal

from graphc._ir import Value, prim
from graphc._ops.attributes import Ints, Sizes, Within
from graphc._ops.common import scalar
from graphc._ops.layout import ShapedLike, flipped
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, Dim, Dims, OperatorError, Shapes, axis_of, differ, exceeds, product, replaced


def _stretched(data: Dims, wanted: dict[int, Dim]) -> Dims:
    """`data` with the `wanted` extent on some axes."""
    result = tuple(wanted.get(axis, n) for axis, n in enumerate(data))
    for axis, (old, new) in enumerate(zip(data, result, strict=True)):
        if old != 1 and differ(old, new) and differ(old, 1):
            raise OperatorError(
                f"{data} cannot be broadcast to {result}, as axis {axis} has extent {old} and not 1; use tile or repeat"
            )
    return result


class BroadcastTo(Operator, name="broadcast_to"):
    """Repeat the axes of extent 1 until the data has `shape`, in which 0 keeps an axis as it is."""

    shape: Annotated[Ints, Within(-1)] = ()

    def infer_shapes(self, shapes: Shapes) -> None:
        data = shapes.of_rank("data", len(self.shape), f"as shape {self.shape} has; add some with expand_dims")
        shapes["output"] = _stretched(data, {axis: n for axis, n in enumerate(self.shape) if n > 0})

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.broadcast_to(data, self.output_shape(data))


class BroadcastAxis(Operator, name="broadcast_axis", aliases=("broadcast_axes",)):
    """Repeat each axis in `axis`, which must have extent 1, as often as its entry in `size` says."""

    axis: Ints = ()
    size: Sizes = ()

    def check(self) -> None:
        if len(self.axis) != len(self.size):
            raise OperatorError(f"axis {self.axis} and size {self.size} differ in length; give one size for each axis")

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            axes = [axis_of(axis, len(data)) for axis in self.axis]
            shapes["output"] = _stretched(data, dict(zip(axes, self.size, strict=True)))

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.broadcast_to(data, self.output_shape(data))


class BroadcastLike(ShapedLike, name="broadcast_like"):
    """Broadcast `lhs` to the shape of `rhs`, or only its `lhs_axes` to the extents of the `rhs_axes`."""

    lhs_axes: Ints | None = None
    rhs_axes: Ints | None = None

    def check(self) -> None:
        if len(self.lhs_axes or ()) != len(self.rhs_axes or ()):
            raise OperatorError(f"lhs_axes {self.lhs_axes} and rhs_axes {self.rhs_axes} must have one length")

    def new_shape(self, data: Dims, model: Dims) -> Dims:
        if self.lhs_axes and self.rhs_axes:
            ours = [axis_of(axis, len(data), "lhs_axes") for axis in self.lhs_axes]
            sizes = [model[axis_of(axis, len(model), "rhs_axes")] for axis in self.rhs_axes]
            return _stretched(data, dict(zip(ours, sizes, strict=True)))
        if len(data) != len(model):
            raise OperatorError(f"lhs {data} and rhs {model} differ in rank; use expand_dims, or lhs_axes and rhs_axes")
        return _stretched(data, dict(enumerate(model)))

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        return prim.broadcast_to(lhs, self.output_shape(lhs, rhs))


class Tile(Operator, name="tile"):
    """Lay `reps[i]` copies of the data side by side along axis `i`. The shorter of the two gets leading ones."""

    reps: Sizes

    def counts(self, rank: int) -> Ints:
        return (1,) * (rank - len(self.reps)) + self.reps

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            padded = (1,) * (len(self.reps) - len(data)) + data
            shapes["output"] = tuple(n * count for n, count in zip(padded, self.counts(len(data)), strict=True))

    def lower(self, context: Lowering, data: Value) -> Value:
        padded = (1,) * (len(self.reps) - data.ndim) + data.shape
        spaced = prim.reshape(data, [extent for n in padded for extent in (1, n)])
        pairs = zip(self.counts(data.ndim), padded, strict=True)
        return prim.reshape(prim.broadcast_to(spaced, [n for pair in pairs for n in pair]), self.output_shape(data))


class Repeat(Operator, name="repeat"):
    """Repeat each element `repeats` times in a row along `axis`, or by default in the flattened data."""

    repeats: Annotated[int, Within(0)]
    axis: int | None = None

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            data = (product(data),) if self.axis is None else data
            axis = axis_of(self.axis or 0, len(data))
            shapes["output"] = replaced(data, axis, data[axis] * self.repeats)

    def lower(self, context: Lowering, data: Value) -> Value:
        shape = (data.size,) if self.axis is None else data.shape
        axis = (self.axis or 0) % len(shape)
        spaced = prim.reshape(data, replaced(shape, axis, shape[axis], 1))
        copies = prim.broadcast_to(spaced, replaced(shape, axis, shape[axis], self.repeats))
        return prim.reshape(copies, self.output_shape(data))


def pad_with_edges(x: Value, axis: int, low: int, high: int) -> Value:
    """Repeat the first and the last element along `axis`."""
    n = x.shape[axis]
    before = prim.broadcast_to(prim.slice_axis(x, axis, 0, 1), replaced(x.shape, axis, low))
    after = prim.broadcast_to(prim.slice_axis(x, axis, n - 1, n), replaced(x.shape, axis, high))
    return prim.concat([before, x, after], axis)


def pad_with_reflection(x: Value, axis: int, low: int, high: int) -> Value:
    """Mirror `x` in its first and its last element along `axis`, whose extent must exceed both widths."""
    n = x.shape[axis]
    before, after = prim.slice_axis(x, axis, 1, 1 + low), prim.slice_axis(x, axis, n - 1 - high, n - 1)
    return prim.concat([flipped(before, [axis]), x, flipped(after, [axis])], axis)


class Pad(Operator, name="Pad", aliases=("pad",)):
    """Add a border. `pad_width` has two numbers for each axis: the widths before it and after it.

    The border holds `constant_value`, or with `mode` "edge" the nearest element, or with "reflect" the mirror image in
    that element.
    """

    mode: Literal["constant", "edge", "reflect"]
    pad_width: Sizes
    constant_value: int | float = 0

    def check(self) -> None:
        if len(self.pad_width) % 2:
            raise OperatorError(f"pad_width {self.pad_width} has an odd length; give two widths for each axis")

    def widths(self) -> list[tuple[int, int]]:
        return list(zip(self.pad_width[::2], self.pad_width[1::2], strict=True))

    def infer_shapes(self, shapes: Shapes) -> None:
        widths, why = self.widths(), f"to match pad_width {self.pad_width}, which needs two widths for each"
        data = shapes.of_rank("data", len(widths), why)
        for axis, (n, pair) in enumerate(zip(data, widths, strict=True)):
            least = {"constant": 0, "edge": 1, "reflect": max(pair) + 1}[self.mode]
            if any(pair) and exceeds(least, n):
                raise OperatorError(
                    f"mode {self.mode!r} with the widths {pair} needs at least {least} elements on axis {axis} of data "
                    f"{data}; pad less, or use mode 'constant'"
                )
        shapes["output"] = tuple(n + sum(pair) for n, pair in zip(data, widths, strict=True))
        output = zip(shapes.of_rank("output", len(widths)), widths, strict=True)
        shapes["data"] = tuple(UNKNOWN if exceeds(sum(pair), n) else n - sum(pair) for n, pair in output)

    def lower(self, context: Lowering, data: Value) -> Value:
        if self.mode == "constant":
            fill = scalar(self.constant_value, data.dtype).attrs.array.item()
            return prim.pad(data, self.pad_width[::2], self.pad_width[1::2], fill)
        extend = pad_with_edges if self.mode == "edge" else pad_with_reflection
        for axis, pair in enumerate(self.widths()):
            data = extend(data, axis, *pair) if any(pair) else data
        return data
