"""The Routines of `graphc._ops.detection.selection`, on whole tensors. Each has that Routine's inputs and results."""

import math

import numpy as np

from graphc._ir import Value, control, indexing, prim
from graphc._ops.common import first_position_of, positions_in
from graphc._ops.detection.boxes import Corners, corners_of, overlap, stacked
from graphc._ops.detection.selection import count_of
from graphc._ops.sorting import argsort, cumsum
from graphc.onnx._export.builder import Measured, node, vector
from graphc_runtime.extents import Extent, minimum


def positions(chosen: Value) -> list[Value]:
    order = argsort(prim.cast(chosen, np.float32), 1, descending=True)
    return [prim.select(prim.iota(order.shape, 1, prim.INDEX) < count_of(chosen), order + 1, 0)]


def survivors(
    table: Value, eligible: Value, classes: Value | None = None, *, threshold: float, at_threshold: bool, limit: Extent
) -> list[Value]:
    if at_threshold:
        threshold = float(np.nextafter(table.dtype.type(threshold), table.dtype.type(-1)))
    boxes = prim.slice_axis(table, 2, 0, 4)
    if table.dtype == np.float32 and 0 <= threshold <= 1:  # All that NonMaxSuppression takes.
        kept = _suppress_in_one_node(boxes, eligible, classes, threshold, limit)
    else:
        kept = _suppress_in_a_loop(corners_of(boxes), eligible, classes, threshold)
    return [kept if limit == eligible.shape[1] else kept & (cumsum(prim.cast(kept, prim.INDEX), 1) <= limit)]


def _suppress_in_one_node(
    boxes: Value, eligible: Value, classes: Value | None, threshold: float, limit: Extent
) -> Value:
    batch, count = eligible.shape
    # ONNX would turn an inside-out box round. In MXNet it overlaps nothing, as a point does.
    left, top, right, bottom = corners_of(boxes)
    boxes = prim.select(stacked([(right > left) & (bottom > top)]), boxes, 0)
    # Ranks stand in for scores, so no tie is left to the runtime. A box takes part where its rank is positive.
    ranks = prim.reshape(prim.select(eligible, count - prim.iota([count], 0, np.float32), -1), (batch, 1, count))
    if classes is not None:
        classes = prim.reshape(prim.cast(prim.select(eligible, classes, 0), prim.INDEX), ranks.shape)
        (present,) = node("Unique", [classes], [((Measured(),), prim.INDEX)])
        ranks = prim.select(prim.equal(classes, prim.reshape(present, (1, present.size, 1))), ranks, -1)
    inputs = boxes, ranks, vector([limit]), prim.constant([threshold], np.float32), np.zeros(1, np.float32)
    (chosen,) = node("NonMaxSuppression", inputs, [((Measured(), 3), prim.INDEX)])
    (places,) = node(
        "Gather", [chosen, prim.constant([0, 2], prim.INDEX)], [((chosen.shape[0], 2), prim.INDEX)], axis=1
    )
    blank, marks = prim.full(eligible.shape, 0, np.float32), prim.full(chosen.shape[:1], 1, np.float32)
    return node("ScatterND", [blank, places, marks], [(blank.shape, blank.dtype)])[0] > 0


def _suppress_in_a_loop(boxes: Corners, eligible: Value, classes: Value | None, threshold: float) -> Value:
    def turn(i: Value, carries: list[Value], _: list[Value]) -> control.Turn:
        def own(x: Value) -> Value:
            return stacked([indexing.take(x, i, 1)])

        (kept,) = carries
        beaten = own(kept) & (prim.iota(kept.shape, 1, prim.INDEX) > i)
        beaten = beaten & (overlap(Corners(*map(own, boxes)), boxes) > threshold)
        if classes is not None:
            beaten = beaten & prim.equal(classes, own(classes))
        return control.Turn([kept & prim.equal(beaten, False)])

    return control.loop(turn, eligible.shape[1], [eligible]).carries[0]


def greedy_matches(transposed: Value, *, threshold: float, limit: Extent) -> list[Value]:
    scores = prim.swap_last_axes(transposed)
    batch, rows, columns = scores.shape

    def turn(_: Value, carries: list[Value], __: list[Value]) -> control.Turn:
        of_row, of_column = carries
        free = (scores > threshold) & (of_row < 1) & (of_column < 1)
        offers = prim.select(free, scores, -math.inf)
        best = first_position_of(prim.reduce_max(offers, [1, 2], keepdims=True), offers, [1, 2])
        hit = prim.cast(free & prim.equal(positions_in(scores, [1, 2], best.dtype), best), prim.INDEX)
        row, column = (prim.reduce_sum(hit * (prim.iota(hit.shape, i, prim.INDEX) + 1), [i], True) for i in (1, 2))
        return control.Turn([of_row + column, of_column + row], go_on=prim.reduce_sum(row, [0, 1, 2]) > 0)

    unmatched = [prim.full(shape, 0, prim.INDEX) for shape in ((batch, rows, 1), (batch, 1, columns))]
    of_row, of_column = control.loop(turn, minimum(limit, minimum(rows, columns)), unmatched).carries
    return [prim.reshape(of_row, (batch, rows)), prim.reshape(of_column, (batch, columns))]
