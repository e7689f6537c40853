"""Reading at positions that are data. An index may count from the end, and one out of range is an error."""

from graphc._ir import Shape, Value, indexing, prim
from graphc._ops.common import along
from graphc._ops.indexing import checked, counted_from_end
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_kind, single, sizes
from graphc._ops.slots import replaced
from graphc_runtime.extents import Extent, concrete, same


def below(node: OnnxNode, indices: Value, limit: Extent, from_end: bool = False) -> Value:
    """Indices as int64. A run that meets one out of range raises, and names the node."""
    label = prim.constant(0).origin  # Every new value carries the name of the node that is being lowered.
    return checked(prim.cast(indices, prim.INDEX), limit, f"{node.op_type} {label!r}", from_end=from_end)


def positions(node: OnnxNode, indices: Value, extent: Extent) -> Value:
    """Indices as int64 counted from the front. Constants are checked now, and others whenever they are used."""
    require_kind(node, "iu", indices)
    if (fixed := node.known(indices)) is None:
        return below(node, indices, extent, from_end=True)
    for index in (int(fixed.min()), int(fixed.max())) if fixed.size else ():
        if not -extent <= index < extent:
            raise node.error(f"the index {index} is out of range for {extent} elements")
    whole = prim.cast(indices, prim.INDEX)
    return counted_from_end(whole, extent) if (fixed < 0).any() else whole


def element_coordinates(node: OnnxNode, x: Value, indices: Value) -> list[Value]:
    """`indices` on the node's axis, and each index's own position on the others."""
    axis = node.axis(node["axis"], x.ndim)
    others = zip(replaced(indices.shape, axis), replaced(x.shape, axis), strict=False)
    if indices.ndim != x.ndim or any(n > limit for n, limit in others):
        raise node.error(f"indices has the shape {indices.shape}, which must fit in {x.shape} on all axes but {axis}")
    return indexing.along(positions(node, indices, x.shape[axis]), axis)


def slice_coordinates(node: OnnxNode, x: Value, indices: Value, batch_rank: int = 0) -> tuple[list[Value], Shape]:
    """The coordinates and the shape of the slices that the rows of `indices` name, after the shared batch axes."""
    depth = indices.shape[-1] if indices.ndim else None
    if depth is None or not 0 <= batch_rank < indices.ndim or batch_rank + depth > x.ndim:
        raise node.error(f"indices has the shape {indices.shape}, whose rows cannot index the shape {x.shape}")
    if not prim.same_shape(indices.shape[:batch_rank], x.shape[:batch_rank]):
        raise node.error(f"the first {batch_rank} extents of data {x.shape} and indices {indices.shape} must be equal")
    rest = x.shape[batch_rank + concrete(depth) :]
    shape = (*indices.shape[:-1], *rest)
    coordinates = [prim.iota(shape, axis, prim.INDEX) for axis in range(batch_rank)]
    for i, extent in enumerate(x.shape[batch_rank : x.ndim - len(rest)]):
        column = positions(node, prim.slice_axis(indices, -1, i, i + 1), extent)
        coordinates.append(prim.broadcast_to(prim.reshape(column, (*indices.shape[:-1], *[1] * len(rest))), shape))
    return [*coordinates, *(prim.iota(shape, axis, prim.INDEX) for axis in range(-len(rest), 0))], shape


@onnx_operator("Gather")
def gather(node: OnnxNode, x: Value, indices: Value) -> Value:
    axis = node.axis(node["axis"], x.ndim)
    chosen, extent = positions(node, indices, x.shape[axis]), x.shape[axis]
    if indices.size != 1 or (fixed := node.known(indices)) is None:
        return indexing.take(x, chosen, axis)
    # One fixed index is a view, which costs nothing and keeps the elements of a shape known.
    start = fixed.item() + (extent if fixed.item() < 0 else 0)
    return prim.reshape(prim.slice_axis(x, axis, start, start + 1), replaced(x.shape, axis, *indices.shape))


@onnx_operator("GatherElements")
def gather_elements(node: OnnxNode, x: Value, indices: Value) -> Value:
    return indexing.gather(x, element_coordinates(node, x, indices))


@onnx_operator("GatherND")
def gather_nd(node: OnnxNode, x: Value, indices: Value) -> Value:
    coordinates, shape = slice_coordinates(node, x, indices, node.get("batch_dims", 0))
    return prim.broadcast_to(indexing.gather(x, coordinates), shape)


@onnx_operator("OneHot")
def one_hot(node: OnnxNode, indices: Value, depth: Value, values: Value) -> Value:
    axis = node.axis(node["axis"], indices.ndim + 1)
    (count,) = sizes(node, "depth", prim.cast(single(node, "depth", depth), prim.INDEX))
    if not prim.same_shape(values.shape, (2,)):
        raise node.error(f"values must be the pair (off, on), but has the shape {values.shape}")
    off, on = (prim.reshape(prim.slice_axis(values, 0, i, i + 1), ()) for i in range(2))
    before, after = indices.shape[:axis], indices.shape[axis:]
    chosen = prim.reshape(prim.cast(indices, prim.INDEX), (*before, 1, *after))
    if node.opset >= 11:
        chosen = counted_from_end(chosen, count)
    return prim.select(prim.equal(prim.iota((*before, count, *after), axis, prim.INDEX), chosen), on, off)


@onnx_operator("ReverseSequence")
def reverse_sequence(node: OnnxNode, x: Value, lengths: Value) -> Value:
    batch, time = node["batch_axis"], node["time_axis"]
    if {batch, time} != {0, 1} or x.ndim < 2:
        raise node.error(f"batch_axis {batch} and time_axis {time} must be the first two axes of the shape {x.shape}")
    if lengths.ndim != 1 or not same(lengths.shape[0], x.shape[batch]):
        raise node.error(f"sequence_lens has the shape {lengths.shape}, but there are {x.shape[batch]} sequences")
    lengths = below(node, lengths, x.shape[time] + 1)
    lengths, step = along(lengths, batch, x.ndim), prim.iota(x.shape, time, prim.INDEX)
    return indexing.take_along(x, prim.select(step < lengths, lengths - 1 - step, step), time)
