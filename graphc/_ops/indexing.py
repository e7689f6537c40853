"""Operators that read or write at positions which are data. Indices may have any dtype; fractions are truncated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from graphc._ir import Shape, Value, control, host_call, indexing, prim
from graphc._ops.attributes import Count, DTypeName, Ints, Sizes, Within
from graphc._ops.common import scalar
from graphc._ops.layout import stacked
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import (
    UNKNOWN,
    Dims,
    OperatorError,
    Shapes,
    Types,
    axis_of,
    known,
    replaced,
)
from graphc_runtime.extents import Extent, concrete


def _whole(indices: Value) -> Value:
    return prim.cast(indices, prim.INDEX)


def counted_from_end(indices: Value, extent: Extent) -> Value:
    """Python's reading of negative indices."""
    return prim.select(indices < 0, indices + extent, indices)


def _wrapped(indices: Value, extent: Extent) -> Value:
    return counted_from_end(prim.remainder(indices, extent), extent)


@dataclass(frozen=True)
class Refusal:
    """A host call that raises. A library, which has no Python, writes the same message itself."""

    pieces: tuple[str, ...]
    """The message, cut where the call's inputs go, which are int64 scalars."""

    def __call__(self, _: object, inputs: Sequence[NDArray[Any]], outputs: object) -> None:
        raise OperatorError("".join(f"{piece}{x}" for piece, x in zip(self.pieces, [*inputs, ""], strict=True)))


def checked(indices: Value, extent: Extent, operator: str, *, from_end: bool = False, fix: str = "correct it") -> Value:
    """`indices`, unless one is out of range. Only then is Python called, to raise."""
    size, axes = prim.full((), extent, prim.INDEX), range(indices.ndim)
    smallest, largest = prim.reduce_min(indices, axes), prim.reduce_max(indices, axes)
    too_small = smallest < (-size if from_end else 0)
    refuse = Refusal((f"{operator}: the index ", " is out of range for ", f" elements; {fix}."))
    (zero,) = control.branch(
        too_small | (largest >= size),
        lambda wrong: host_call("refuse an index", refuse, [*wrong, size], [((), prim.INDEX)]),
        lambda wrong: [prim.zeros_like(size)],
        [prim.select(too_small, smallest, largest)],
    )
    return (counted_from_end(indices, extent) if from_end else indices) + zero


class Indexing(Operator):
    index_slot: ClassVar[str] = "indices"

    def infer_types(self, types: Types) -> None:
        types.unify(*(slot for slot in self.slots if slot != self.index_slot))


class Take(Indexing, name="take"):
    """The slices of `a` along `axis` at `indices`, whose axes take the place of that one.

    An index out of range is clipped, wrapped round or, with `mode` "raise", an error when the graph runs.
    """

    axis: int = 0
    mode: Literal["clip", "raise", "wrap"] = "clip"

    inputs = ("a", "indices")

    def infer_shapes(self, shapes: Shapes) -> None:
        a, indices = shapes["a"], shapes["indices"]
        if a is not None and indices is not None:
            shapes["output"] = replaced(a, axis_of(self.axis, len(a)), *indices)

    def lower(self, context: Lowering, a: Value, indices: Value) -> Value:
        chosen = _whole(indices)
        if self.mode == "wrap":
            chosen = _wrapped(chosen, a.shape[self.axis])
        elif self.mode == "raise":
            chosen = checked(chosen, a.shape[self.axis], self.name, fix="correct it, or use mode 'clip' or 'wrap'")
        return indexing.take(a, chosen, self.axis)


class Embedding(Indexing, name="Embedding"):
    """For each index in `data`, that row of `weight`, which has `input_dim` rows of `output_dim` numbers.

    Indices are clipped. `dtype` is that of the weight where nothing else decides it. With `sparse_grad`, the weight's
    gradient is row-sparse.
    """

    input_dim: Count
    output_dim: Count
    dtype: DTypeName = "float32"
    sparse_grad: bool = False

    inputs = ("data", "weight")
    learned = ("weight",)
    index_slot = "data"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.require("weight", (self.input_dim, self.output_dim), "that is (input_dim, output_dim), so change either")
        if output := shapes["output"]:
            shapes["data"] = output[:-1] or None
        if (data := shapes["data"]) is not None:
            shapes["output"] = (*data, self.output_dim)

    def infer_types(self, types: Types) -> None:
        if types["weight"] is None and types["output"] is None:
            types["weight"] = np.dtype(self.dtype)
        super().infer_types(types)

    def lower(self, context: Lowering, data: Value, weight: Value) -> Value:
        return indexing.take(weight, _whole(data), 0)


class SparseEmbedding(Embedding, name="_contrib_SparseEmbedding"):
    """`Embedding`, on a dense weight."""


def _pick(data: Value, index: Value, axis: int) -> Value:
    return indexing.take_along(data, prim.reshape(index, replaced(data.shape, axis, 1)), axis)


class Pick(Indexing, name="pick", aliases=("choose_element_0index",)):
    """One element from each line along `axis`. `index` has the data's shape without that axis, or with extent 1 on it.

    An index out of range is clipped or wrapped round, as `mode` says. `keepdims` leaves the axis with extent 1.
    """

    axis: int | None = -1
    keepdims: bool = False
    mode: Literal["clip", "wrap"] = "clip"

    inputs = ("data", "index")
    index_slot = "index"

    def check(self) -> None:
        if self.axis is None:
            raise OperatorError("axis is None; name one, or use take on the flattened data")

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is None:
            return
        axis, index = axis_of(self.axis or 0, len(data)), shapes["index"]
        kept, dropped = replaced(data, axis, 1), replaced(data, axis) or (1,)
        wanted = kept if index is not None and len(index) == len(data) else dropped
        shapes.require("index", wanted, f"it needs one entry for each line of data along axis {self.axis}")
        shapes["output"] = kept if self.keepdims else dropped

    def lower(self, context: Lowering, data: Value, index: Value) -> Value:
        axis = (self.axis or 0) % data.ndim
        chosen = _wrapped(_whole(index), data.shape[axis]) if self.mode == "wrap" else _whole(index)
        return prim.reshape(_pick(data, chosen, axis), self.output_shape(data, index))


class BatchTake(Indexing, name="batch_take"):
    """`a[i, indices[i]]` for each row `i` of a matrix. Indices are int32, and are clipped."""

    inputs = ("a", "indices")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = shapes.of_rank("a", 2, "(rows and columns); use pick for others")[:1]
        shapes.unify("output", "indices", fix="give one index for each row")

    def infer_types(self, types: Types) -> None:
        types["indices"] = np.dtype(np.int32)
        super().infer_types(types)

    def lower(self, context: Lowering, a: Value, indices: Value) -> Value:
        return prim.reshape(_pick(a, indices, 1), indices.shape)


class FillElement(Indexing, name="fill_element_0index"):
    """The matrix `lhs`, with `mhs[i]` in column `rhs[i]` of each row `i`. Indices are clipped."""

    inputs = ("lhs", "mhs", "rhs")
    index_slot = "rhs"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("lhs", "output")
        shapes["mhs"] = shapes["rhs"] = shapes.of_rank("lhs", 2, "(rows and columns)")[:1]

    def lower(self, context: Lowering, lhs: Value, mhs: Value, rhs: Value) -> Value:
        return indexing.scatter("set", lhs, [prim.iota(rhs.shape, 0, prim.INDEX), _whole(rhs)], mhs)


def _indexed_shape(whole: Dims, indices: Dims) -> Dims | None:
    """The shape of `whole[*indices]`."""
    if len(indices) < 2:
        raise OperatorError(f"indices has shape {indices}, but needs an axis for the coordinates and at least one more")
    if not known(count := indices[0]):
        return None
    if not 0 < concrete(count) <= len(whole):
        raise OperatorError(
            f"indices {indices} has {count} coordinates on its first axis, but {whole} takes from 1 to {len(whole)}"
        )
    return (*indices[1:], *whole[concrete(count) :])


def coordinates_in(operator: str, whole: Shape, indices: Value) -> list[Value]:
    """Coordinates for all axes, from those for the leading ones that `indices` holds along its first axis."""
    count = concrete(indices.shape[0])
    shape, spaced = (*indices.shape[1:], *whole[count:]), (*indices.shape[1:], *[1] * (len(whole) - count))
    rows = [prim.reshape(prim.slice_axis(_whole(indices), 0, i, i + 1), spaced) for i in range(count)]
    rest = [prim.iota(shape, axis, prim.INDEX) for axis in range(count - len(whole), 0)]
    return [*(checked(row, n, operator, from_end=True) for row, n in zip(rows, whole, strict=False)), *rest]


class GatherND(Indexing, name="gather_nd"):
    """`data[indices[0], indices[1], ...]`. A negative index counts from the end, and one out of range is an error."""

    inputs = ("data", "indices")

    def infer_shapes(self, shapes: Shapes) -> None:
        data, indices = shapes["data"], shapes["indices"]
        if data is not None and indices is not None:
            shapes["output"] = _indexed_shape(data, indices)

    def lower(self, context: Lowering, data: Value, indices: Value) -> Value:
        return indexing.gather(data, coordinates_in(self.name, data.shape, indices))


class Scattering(Indexing):
    shape: Sizes

    def place(self, shapes: Shapes, updates: str) -> None:
        shapes["output"] = self.shape
        if (indices := shapes["indices"]) is not None:
            why = "it needs the shape that gather_nd would take from the output"
            shapes.require(updates, _indexed_shape(self.shape, indices), why)


class ScatterND(Scattering, name="scatter_nd"):
    """Zeros of `shape`, with `data` at the places that `gather_nd` would read. The last write to a place stays."""

    inputs = ("data", "indices")

    def infer_shapes(self, shapes: Shapes) -> None:
        self.place(shapes, "data")

    def lower(self, context: Lowering, data: Value, indices: Value) -> Value:
        return indexing.scatter(
            "set", prim.full(self.shape, 0, data.dtype), coordinates_in(self.name, self.shape, indices), data
        )


class ScatterSetND(Scattering, name="_scatter_set_nd"):
    """As `scatter_nd`, writing `rhs` over a copy of `lhs` instead of over zeros."""

    inputs = ("lhs", "rhs", "indices")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["lhs"] = self.shape
        self.place(shapes, "rhs")

    def lower(self, context: Lowering, lhs: Value, rhs: Value, indices: Value) -> Value:
        return indexing.scatter("set", lhs, coordinates_in(self.name, lhs.shape, indices), rhs)


class IndexCopy(Indexing, name="_contrib_index_copy"):
    """`old_tensor`, with row `i` of `new_tensor` as its row `index_vector[i]`. Indices are read as by `gather_nd`."""

    inputs = ("old_tensor", "index_vector", "new_tensor")
    index_slot = "index_vector"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("old_tensor", "output")
        if (old := shapes["old_tensor"]) is not None:
            rows = shapes.of_rank("index_vector", 1, "(one index for each new row)")
            shapes.require("new_tensor", (*rows, *old[1:]), "give one row of old_tensor's shape for each index")

    def lower(self, context: Lowering, old: Value, index_vector: Value, new: Value) -> Value:
        coordinates = coordinates_in(self.name, old.shape, prim.reshape(index_vector, (1, index_vector.size)))
        return indexing.scatter("set", old, coordinates, new)


class OneHot(Operator, name="one_hot"):
    """A new last axis of extent `depth`, with `on_value` at each index and `off_value` elsewhere.

    An index out of range gives `off_value` throughout.
    """

    depth: Annotated[int, Within(0)]
    on_value: int | float = 1
    off_value: int | float = 0
    dtype: DTypeName = "float32"

    inputs = ("indices",)

    def infer_shapes(self, shapes: Shapes) -> None:
        if output := shapes["output"]:
            shapes["indices"] = output[:-1] or None
        if (indices := shapes["indices"]) is not None:
            shapes["output"] = (*indices, self.depth)

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(self.dtype)

    def lower(self, context: Lowering, indices: Value) -> Value:
        hit = prim.equal(prim.reshape(_whole(indices), (*indices.shape, 1)), prim.iota([self.depth], 0, prim.INDEX))
        return prim.select(hit, *(scalar(x, np.dtype(self.dtype)) for x in (self.on_value, self.off_value)))


class IndexArray(Operator, name="_contrib_index_array"):
    """Each element's own coordinates on `axes`, or by default on all axes, as int64 along a new last axis."""

    axes: Ints | None = None

    def chosen(self, rank: int) -> list[int]:
        return [axis_of(axis, rank) for axis in self.axes or range(rank)]

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = (*data, len(self.chosen(len(data))))

    def infer_types(self, types: Types) -> None:
        types["output"] = prim.INDEX

    def lower(self, context: Lowering, data: Value) -> Value:
        return stacked([prim.iota(data.shape, axis, prim.INDEX) for axis in self.chosen(data.ndim)], data.ndim)


class Raveling(Operator):
    shape: Ints

    def check(self) -> None:
        if not self.shape or min(self.shape[1:], default=1) < 1:
            raise OperatorError(f"shape is {self.shape}; give positive extents, of which only the first may be -1")


class RavelMultiIndex(Raveling, name="_ravel_multi_index", aliases=("ravel_multi_index",)):
    """The row-major position in `shape` of each column of coordinates. The first extent plays no part."""

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.require("data", (len(self.shape), UNKNOWN), f"give one row for each axis of shape {self.shape}")
        shapes["output"] = shapes.of_rank("data", 2)[1:]

    def lower(self, context: Lowering, data: Value) -> Value:
        position = prim.slice_axis(_whole(data), 0, 0, 1)
        for axis, extent in enumerate(self.shape[1:], 1):
            position = position * extent + prim.slice_axis(_whole(data), 0, axis, axis + 1)
        return prim.reshape(prim.cast(position, data.dtype), data.shape[1:])


class UnravelIndex(Raveling, name="_unravel_index", aliases=("unravel_index",)):
    """The coordinates in `shape` of each row-major position, along a new first axis. The first extent plays no part."""

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            shapes["output"] = (len(self.shape), *data)

    def lower(self, context: Lowering, data: Value) -> Value:
        rest, coordinates = _whole(data), []
        for extent in self.shape[:0:-1]:
            coordinates.append(prim.remainder(rest, extent))
            rest = rest / extent
        return prim.cast(stacked([rest, *reversed(coordinates)], 0), data.dtype)
