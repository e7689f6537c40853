"""Operators that reshape, reorder or join data without computing on it."""

from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import Count, Ints, Sizes, Within
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import (
    UNKNOWN,
    Dim,
    Dims,
    OperatorError,
    Shapes,
    Types,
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


def _quotient(size: Dim, part: Dim) -> Dim:
    return size // part if known(part) and part != 0 else UNKNOWN if part is UNKNOWN else 0


def flipped(x: Value, axes: Iterable[int]) -> Value:
    chosen = {axis % x.ndim for axis in axes}
    starts = [n - 1 if axis in chosen else 0 for axis, n in enumerate(x.shape)]
    return prim.slice(x, starts, x.shape, [-1 if axis in chosen else 1 for axis in range(x.ndim)])


def stacked(parts: Sequence[Value], axis: int) -> Value:
    axis %= parts[0].ndim + 1
    return prim.concat([prim.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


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


class ShapedLike(Operator):
    """An operator that reads only the shape of its second input, whose dtype is therefore free."""

    inputs: ClassVar[tuple[str, ...]] = ("lhs", "rhs")

    def new_shape(self, data: Dims, model: Dims) -> Dims:
        raise NotImplementedError

    def infer_shapes(self, shapes: Shapes) -> None:
        data, model = shapes.values[:2]
        if data is not None and model is not None:
            shapes["output"] = self.new_shape(data, model)

    def infer_types(self, types: Types) -> None:
        types.unify(self.inputs[0], "output")


class ReshapeLike(ShapedLike, name="reshape_like"):
    """`lhs`, with its axes `lhs_begin:lhs_end` reshaped to the axes `rhs_begin:rhs_end` of `rhs`.

    Negative bounds count from the end, and by default all axes take part.
    """

    lhs_begin: int | None = None
    lhs_end: int | None = None
    rhs_begin: int | None = None
    rhs_end: int | None = None

    @staticmethod
    def _span(side: str, dims: Dims, begin: int | None, end: int | None) -> slice:
        start, stop = (i + len(dims) if i < 0 else i for i in (begin or 0, len(dims) if end is None else end))
        if not 0 <= start <= stop <= len(dims):
            raise OperatorError(f"{side}_begin {begin} and {side}_end {end} are no range of the axes of {side} {dims}")
        return slice(start, stop)

    def new_shape(self, data: Dims, model: Dims) -> Dims:
        old = self._span("lhs", data, self.lhs_begin, self.lhs_end)
        new = model[self._span("rhs", model, self.rhs_begin, self.rhs_end)]
        if differ(product(data[old]), product(new)):
            raise OperatorError(f"the axes {data[old]} of lhs and {new} of rhs differ in size; choose equal ones")
        return (*data[: old.start], *new, *data[old.stop :]) or (1,)

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        return prim.reshape(lhs, self.output_shape(lhs, rhs))


class IdentityLike(Operator, name="_identity_with_attr_like_rhs"):
    """`lhs`, which must have the shape and dtype of `rhs`."""

    inputs = ("lhs", "rhs")

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        return lhs


class Measuring(Operator):
    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(np.int64)


class ShapeArray(Measuring, name="shape_array"):
    """The shape of the data, as an int64 vector."""

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = (len(data),)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.concat([prim.full((1,), n, np.int64) for n in data.shape] or [prim.full((0,), 0, np.int64)], 0)


class SizeArray(Measuring, name="size_array"):
    """The number of elements in the data, as int64 of shape (1,)."""

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = (1,)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.full((1,), data.size, np.int64)


class Permuting(Operator):
    def order(self, rank: int) -> list[int]:
        """For each axis of the result, the axis of the data that it is."""
        raise NotImplementedError

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = tuple(data[axis] for axis in self.order(len(data)))
        if (output := shapes["output"]) is not None:
            shapes["data"] = tuple(output[self.order(len(output)).index(axis)] for axis in range(len(output)))

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.transpose(data, self.order(data.ndim))


class Transpose(Permuting, name="transpose"):
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of the data. By default they are reversed."""

    axes: Ints = ()

    def order(self, rank: int) -> list[int]:
        order = [axis_of(axis, rank) for axis in self.axes] or list(reversed(range(rank)))
        if sorted(order) != list(range(rank)):
            raise OperatorError(f"axes is {self.axes}, but must name each of the data's {rank} axes once")
        return order


class SwapAxis(Permuting, name="SwapAxis", aliases=("swapaxes",)):
    """Exchange the axes `dim1` and `dim2`."""

    dim1: int = 0
    dim2: int = 0

    def order(self, rank: int) -> list[int]:
        a, b = axis_of(self.dim1, rank, "dim1"), axis_of(self.dim2, rank, "dim2")
        return [{a: b, b: a}.get(axis, axis) for axis in range(rank)]


class Blockwise(Operator):
    """An operator between a deep image and a wide one, which has a block of pixels for each pixel of the other."""

    block_size: Count

    def relate(self, shapes: Shapes, deep: str, wide: str) -> None:
        block, why = self.block_size, "(batch, channels, height and width)"
        if shapes[deep] is not None:
            batch, channels, height, width = shapes.of_rank(deep, 4, why)
            if not divides(block**2, channels):
                raise OperatorError(
                    f"{deep} has {channels} channels; it needs a multiple of block_size {block} squared"
                )
            shapes[wide] = (batch, channels // block**2, height * block, width * block)
        if shapes[wide] is not None:
            batch, channels, height, width = shapes.of_rank(wide, 4, why)
            if not (divides(block, height) and divides(block, width)):
                raise OperatorError(f"{wide} is {height} by {width}; both must be multiples of block_size {block}")
            shapes[deep] = (batch, channels * block**2, height // block, width // block)


class DepthToSpace(Blockwise, name="depth_to_space"):
    """Spread the channels of an NCHW image over blocks of `block_size` by `block_size` pixels.

    The channels are read in the order (row in the block, column in the block, new channel).
    """

    def infer_shapes(self, shapes: Shapes) -> None:
        self.relate(shapes, deep="data", wide="output")

    def lower(self, context: Lowering, data: Value) -> Value:
        (batch, channels, height, width), block = data.shape, self.block_size
        blocks = prim.reshape(data, (batch, block, block, channels // block**2, height, width))
        return prim.reshape(prim.transpose(blocks, (0, 3, 4, 1, 5, 2)), self.output_shape(data))


class SpaceToDepth(Blockwise, name="space_to_depth"):
    """Gather each block of `block_size` by `block_size` pixels into channels: the inverse of `depth_to_space`."""

    def infer_shapes(self, shapes: Shapes) -> None:
        self.relate(shapes, deep="output", wide="data")

    def lower(self, context: Lowering, data: Value) -> Value:
        (batch, channels, height, width), block = data.shape, self.block_size
        blocks = prim.reshape(data, (batch, channels, height // block, block, width // block, block))
        return prim.reshape(prim.transpose(blocks, (0, 3, 5, 1, 2, 4)), self.output_shape(data))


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


class Stack(Operator, name="stack"):
    """Join inputs of one shape along a new axis, which becomes axis number `axis` of the result."""

    axis: int = 0
    num_args: Annotated[int, Within(1, MOST_SLOTS)]

    variadic = True

    def infer_shapes(self, shapes: Shapes) -> None:
        if output := shapes["output"]:
            shapes["arg0"] = replaced(output, axis_of(self.axis, len(output))) or None
        shapes.unify(*self.slots[:-1], fix="all inputs need one shape; Concat joins ones that differ along an axis")
        if (part := shapes["arg0"]) is not None:
            axis = axis_of(self.axis, len(part) + 1)
            shapes["output"] = (*part[:axis], self.num_args, *part[axis:])

    def lower(self, context: Lowering, *parts: Value) -> Value:
        return stacked(parts, self.axis)
