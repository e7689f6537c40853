"""Gather and scatter as ONNX nodes. ONNX fails on a coordinate out of range, where ours are clipped."""

from collections.abc import Sequence

import numpy as np

from graphc._ir import Shape, Value, control, prim
from graphc.onnx._export.builder import assume, like, node
from graphc.onnx._export.elementwise import plain_cast, unrepeated
from graphc_runtime.extents import Extent, never_negative

_EXACT_IN_FLOAT32 = 1 << 24


def _own_axis(coordinate: Value, extent: Extent) -> int | None:
    """The axis of the result that a coordinate merely counts along, if it covers all of `extent` so."""
    line = source = unrepeated(coordinate)
    while source.op == "reshape":
        (source,) = source.inputs
    if source.op != "iota" or source.shape != (extent,) or extent not in line.shape or extent == 1:
        return None
    return line.shape.index(extent)


def _clipped(coordinate: Value, extent: Extent) -> Value:
    if coordinate.op == "reshape":
        return prim.reshape(_clipped(coordinate.inputs[0], extent), coordinate.shape)
    source = coordinate.inputs[0] if coordinate.op == "cast" else coordinate
    if source.dtype == np.float32 and coordinate.dtype.itemsize >= 4 and never_negative(_EXACT_IN_FLOAT32 - extent):
        # Clipping first saves the nodes that make a cast saturate.
        return plain_cast(prim.select(source > 0, prim.minimum(source, extent - 1), 0), prim.INDEX)
    return prim.maximum(prim.minimum(prim.cast(coordinate, prim.INDEX), extent - 1), 0)


def _flat(coordinates: Sequence[Value], target: Shape, shape: Shape) -> Value:
    """Each element's place in the flattened target."""
    place = prim.full((), 0, prim.INDEX)
    stride: Extent = 1
    for coordinate, extent in reversed(list(zip(coordinates, target, strict=True))):
        if extent != 1:
            small = unrepeated(coordinate)
            safe = _clipped(small, extent) if _own_axis(coordinate, extent) is None else prim.cast(small, prim.INDEX)
            place = place + safe * stride
        stride = stride * extent
    return prim.broadcast_to(place, shape)


def gather(opset: int, value: Value) -> Value:
    (x, *coordinates), shape = value.inputs, value.shape

    def follows(axis: int, result_axis: int) -> bool:
        if not 0 <= result_axis < len(shape) or shape[result_axis] != x.shape[axis]:
            return False
        return x.shape[axis] == 1 or _own_axis(coordinates[axis], x.shape[axis]) == result_axis

    for axis, coordinate in enumerate(coordinates):
        after, small = x.ndim - 1 - axis, unrepeated(coordinate)
        stop = len(shape) - after
        leading = all(follows(i, i) for i in range(axis))
        if not leading or stop < axis or not all(follows(x.ndim - i, len(shape) - i) for i in range(1, after + 1)):
            continue
        indices = _clipped(small, x.shape[axis])
        if all(n == 1 for n in (*small.shape[:axis], *small.shape[stop:])):
            indices = prim.broadcast_to(prim.reshape(indices, small.shape[axis:stop]), shape[axis:stop])
            return like(value, "Gather", x, indices, axis=axis)
        if x.ndim == len(shape):
            return like(value, "GatherElements", x, prim.broadcast_to(indices, shape), axis=axis)
    return like(value, "Gather", prim.reshape(x, (x.size,)), _flat(coordinates, x.shape, shape))


def scatter(opset: int, value: Value) -> Value:
    base, updates, *coordinates = value.inputs
    places = prim.reshape(_flat(coordinates, base.shape, updates.shape), (updates.size,))
    wide = np.dtype(np.float32) if base.dtype == np.float16 else base.dtype
    flat, updates = (prim.cast(prim.reshape(x, (x.size,)), wide) for x in (base, updates))
    if value.attrs == "set":
        result = like(flat, "ScatterElements", flat, places, updates)
    elif opset >= 16:
        result = like(flat, "ScatterElements", flat, places, updates, reduction="add")
    else:
        result = _added_in_rounds(flat, places, updates)
    return prim.reshape(prim.cast(result, base.dtype), base.shape)


def _added_in_rounds(base: Value, places: Value, updates: Value) -> Value:
    """For the opsets whose scatter only writes: each round adds one waiting update to each place."""
    size, numbers = base.shape[0], prim.iota(places.shape, 0, prim.INDEX)
    nobody = prim.full((size + 1,), -1, prim.INDEX)  # The last place takes the updates that are done.

    def turn(position: Value, carries: list[Value], items: list[Value]) -> control.Turn:
        sums, waiting = carries
        winners = like(nobody, "ScatterElements", nobody, waiting, numbers)
        waiting = prim.select(prim.equal(like(waiting, "Gather", winners, waiting), numbers), size, waiting)
        winners = prim.slice_axis(winners, 0, 0, size)
        (chosen,) = node("Gather", [updates, winners], [(base.shape, base.dtype)])
        sums = prim.select(winners < 0, sums, sums + chosen)
        return control.Turn([sums, waiting], go_on=prim.reduce_min(waiting, [0]) < size)

    return assume(control.loop(turn, places.shape[0], [base, places]).carries[0], base.shape)
