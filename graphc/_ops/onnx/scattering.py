"""Writing at positions that are data."""

from collections.abc import Sequence

import numpy as np

from graphc._ir import Routine, Value, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_kind, require_one_dtype
from graphc._ops.onnx.elementwise import floor_remainder
from graphc._ops.onnx.fitting import choice
from graphc._ops.onnx.indexing import below, element_coordinates, slice_coordinates
from graphc._ops.slots import replaced
from graphc_kernels import expr


def _combined(kind: str, base: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    """As `indexing.scatter`, for any binary function of `expr`. It has no gradient."""
    offsets = prim.full(updates.shape, 0, prim.INDEX)
    for coordinate, extent in zip(coordinates, base.shape, strict=True):
        offsets = offsets * extent + coordinate
    r = Routine(f"scatter {kind}")
    old, new, places = (
        r.input(prim.reshape(widened(prim.stop_gradient(x)), [x.size])) for x in (base, updates, offsets)
    )
    result = r.output(old.shape, old.dtype)
    with r.loop(base.size) as i:
        result[i] = old[i]
    with r.loop(updates.size) as i:
        place = places[i]
        result[place] = expr.apply(kind, result[place], new[i])
    return prim.cast(prim.reshape(r.results()[0], base.shape), base.dtype)


def _tally(coordinates: Sequence[Value], in_base: Value, in_updates: Value) -> Value:
    """How many flags are set in the group of each element."""
    return indexing.scatter("add", prim.cast(in_base, prim.INDEX), coordinates, prim.cast(in_updates, prim.INDEX))


def _extreme(kind: str, base: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    def gradients(grad: Value, out: Value) -> list[Value]:
        kept, won = prim.equal(base, out), prim.equal(updates, indexing.gather(out, coordinates))
        share = grad / prim.cast(_tally(coordinates, kept, won), grad.dtype)  # Ties share the gradient.
        return [prim.select(kept, share, 0), prim.select(won, indexing.gather(share, coordinates), 0)]

    return prim.with_gradient(_combined(kind, base, coordinates, updates), [base, updates], gradients)


def _product(base: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    def gradients(grad: Value, _: Value) -> list[Value]:
        # Each factor gets the product of the others. Zeros are set apart and counted, as dividing by one gives NaN.
        is_zero = [prim.equal(x, 0) for x in (base, updates)]
        safe = [prim.select(flag, 1, x) for flag, x in zip(is_zero, (base, updates), strict=True)]
        whole, zeros = grad * _product(safe[0], coordinates, safe[1]), _tally(coordinates, *is_zero)
        groups = [(whole, zeros), (indexing.gather(whole, coordinates), indexing.gather(zeros, coordinates))]
        return [
            prim.select(prim.equal(count, prim.cast(flag, prim.INDEX)), product / factor, 0)
            for (product, count), flag, factor in zip(groups, is_zero, safe, strict=True)
        ]

    return prim.with_gradient(_combined("mul", base, coordinates, updates), [base, updates], gradients)


def _mean(base: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    wide = np.dtype(f"{base.dtype.kind}8")
    count = prim.cast(_tally(coordinates, *(prim.full(x.shape, True, prim.BOOL) for x in (base, updates))), wide)
    total = indexing.scatter("add", prim.cast(base, wide), coordinates, prim.cast(updates, wide))
    return prim.cast((total if wide.kind == "f" else total - floor_remainder(total, count)) / count, base.dtype)


def _scattered(node: OnnxNode, base: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    require_one_dtype(node, base, updates)
    match choice(node, "reduction", "none", "add", "mul", "max", "min", "mean"):
        case "none":
            return indexing.scatter("set", base, coordinates, updates)
        case "add":
            return indexing.scatter("add", base, coordinates, updates)
        case "mul":
            return _product(base, coordinates, updates)
        case "mean":
            require_kind(node, "fiu", base)
            return _mean(base, coordinates, updates)
        case extreme:
            return _extreme("maximum" if extreme == "max" else "minimum", base, coordinates, updates)


@onnx_operator("Scatter", "ScatterElements")
def scatter_elements(node: OnnxNode, base: Value, indices: Value, updates: Value) -> Value:
    if not prim.same_shape(indices.shape, updates.shape):
        raise node.error(f"indices {indices.shape} and updates {updates.shape} must have one shape")
    return _scattered(node, base, element_coordinates(node, base, indices), updates)


@onnx_operator("ScatterND")
def scatter_nd(node: OnnxNode, base: Value, indices: Value, updates: Value) -> Value:
    coordinates, shape = slice_coordinates(node, base, indices)
    if not prim.same_shape(updates.shape, shape):
        raise node.error(f"updates has the shape {updates.shape}, but the indices name slices of the shape {shape}")
    return _scattered(node, base, coordinates, updates)


@onnx_operator("TensorScatter")
def tensor_scatter(node: OnnxNode, cache: Value, update: Value, starts: Value | None = None) -> Value:
    require_one_dtype(node, cache, update)
    axis, mode = node.axis(node["axis"], cache.ndim), choice(node, "mode", "linear", "circular")
    if axis == 0:
        raise node.error("axis cannot be 0, which is the batch")
    room = cache.shape[axis]
    fits = update.ndim == cache.ndim and prim.same_shape(replaced(update.shape, axis), replaced(cache.shape, axis))
    if not fits or update.shape[axis] > room:
        raise node.error(
            f"the update {update.shape} must be the cache's shape {cache.shape}, or shorter on axis {axis}"
        )
    places = prim.iota(update.shape, axis, prim.INDEX)
    if starts is not None:
        if not prim.same_shape(starts.shape, cache.shape[:1]):
            raise node.error(f"write_indices has the shape {starts.shape}, but the batch has {cache.shape[0]} samples")
        starts = prim.cast(starts, prim.INDEX)
        if mode == "linear":
            starts = below(node, starts, room - update.shape[axis] + 1)
        places = places + along(starts, 0, cache.ndim)
        if mode == "circular":
            places = floor_remainder(places, prim.full((), room, prim.INDEX))
    return indexing.scatter("set", cache, indexing.along(places, axis), update)
