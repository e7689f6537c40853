"""The greedy choices of detectors, as functions on Values. Each works on a batch of rows, and -1 stands for none."""

from __future__ import annotations

import math

import numpy as np

from graphc._ir import Routine, Value, prim
from graphc._ir.routine import scalar
from graphc._ops.detection.boxes import Corners, stacked
from graphc._ops.sorting import top_k_indices
from graphc_kernels import expr
from graphc_kernels.expr import Expr
from graphc_runtime.extents import Extent


def count_of(chosen: Value) -> Value:
    """How many of each row are true, as (batch, 1)."""
    return prim.reduce_sum(prim.cast(chosen, prim.INDEX), [1], keepdims=True)


def best_first(scores: Value, eligible: Value, k: Extent) -> Value:
    """The positions of the `k` highest eligible scores, which are above -inf. Equal scores keep their order."""
    order = top_k_indices(prim.select(eligible, scores, -math.inf), k, axis=1)
    return prim.select(prim.iota(order.shape, 1, prim.INDEX) < count_of(eligible), order, -1)


def positions_of(chosen: Value) -> Value:
    """The positions where a row is true, in their order."""
    r = Routine("positions", parallel=chosen.shape[0])
    flags, numbers, count = r.input(chosen), r.output(chosen.shape, prim.INDEX), r.variable(0)
    with r.loop(chosen.shape[1]) as i, r.when(flags[r.index, i]):
        numbers[r.index, count.get()] = i + 1
        count.set(count.get() + 1)
    return r.results()[0] - 1


def survivors(
    boxes: Corners,
    eligible: Value,
    threshold: float,
    classes: Value | None = None,
    *,
    limit: Extent | None = None,
    at_threshold: bool = False,
) -> Value:
    """Non-maximum suppression of (batch, n) boxes, which come best first: whether each is kept.

    A box is dropped if it overlaps a kept one of its class by more than `threshold`, or with `at_threshold` by just as
    much too. No more than `limit` are kept.
    """
    batch, count = eligible.shape
    limit = count if limit is None else limit
    r = Routine("non-maximum suppression", parallel=batch, threshold=threshold, at_threshold=at_threshold, limit=limit)
    table, allowed = r.input(prim.stop_gradient(stacked([*boxes, boxes.area()]))), r.input(eligible)
    kinds = None if classes is None else r.input(classes)
    kept, held, holding = r.output(eligible.shape, bool), r.scratch((limit,), prim.INDEX), r.variable(0)
    with r.loop(count) as i:
        r.leave_if(holding.get() >= scalar(limit))
        with r.when(allowed[r.index, i]):
            box, beaten = [table[r.index, i, k] for k in range(5)], r.variable(False, bool)
            kind = None if kinds is None else kinds[r.index, i]
            with r.loop(holding.get()) as place:
                j = held[place]
                with r.when(expr.TRUE if kinds is None or kind is None else _equal(kinds[r.index, j], kind)):
                    share = _overlap(box, [table[r.index, j, k] for k in range(5)])
                    beaten.set(share >= threshold if at_threshold else share > threshold)
                r.leave_if(beaten.get())
            with r.when(beaten.get() ^ expr.TRUE):
                kept[r.index, i], held[holding.get()] = True, i
                holding.set(holding.get() + 1)
    return r.results()[0]


def survivors_by_class(boxes: Corners, scores: Value, eligible: Value, threshold: Value, limit: Extent) -> Value:
    """Non-maximum suppression of the same (batch, n) boxes for each class of (batch, classes, n) `scores`.

    The result is (batch x classes, limit) positions, best first. Nothing is sorted: each turn takes the best box that
    is left and strikes out those that it overlaps, so boxes that are not eligible cost next to nothing.
    """
    batch, classes, count = scores.shape
    r = Routine("non-maximum suppression by class", parallel=batch * classes)
    table, most = r.input(prim.stop_gradient(stacked([*boxes, boxes.area()]))), r.input(prim.stop_gradient(threshold))
    rows = batch * classes, count
    score, allowed = r.input(prim.reshape(prim.stop_gradient(scores), rows)), r.input(prim.reshape(eligible, rows))
    numbers, left = r.output((batch * classes, limit), prim.INDEX), r.scratch((count,), np.int32)
    image, held, best = r.now(r.index / scalar(classes)), r.variable(0), r.variable(0)

    def hold(i: Expr) -> None:
        with r.when((held.get() < 1) | (score[r.index, i] > score[r.index, best.get()])):
            best.set(i)
        left[held.get()] = i
        held.set(held.get() + 1)

    with r.loop(count) as i, r.when(allowed[r.index, i]):
        hold(i)
    with r.loop(limit) as turn:
        before, taken = held.get(), best.get()
        r.leave_if(before < 1)
        numbers[r.index, turn], box = taken + 1, [table[image, taken, k] for k in range(5)]
        held.set(0)
        with r.loop(before) as place:
            j = scalar(left[place])
            beaten = _equal(j, taken) | (_overlap(box, [table[image, j, k] for k in range(5)]) > most[0])
            with r.when(beaten ^ expr.TRUE):
                hold(j)
    return r.results()[0] - 1


def _equal(a: Expr, b: Expr) -> Expr:
    return expr.apply("equal", a, b)


def _overlap(a: list[Expr], b: list[Expr]) -> Expr:
    """`boxes.overlap` of two boxes that each end with their area."""
    width, height = (
        expr.apply("minimum", a[axis + 2], b[axis + 2]) - expr.apply("maximum", a[axis], b[axis]) for axis in (0, 1)
    )
    shared = width * height
    return expr.select((width > 0) & (height > 0), shared / (a[4] + b[4] - shared), 0)


def greedy_matches(scores: Value, threshold: float, limit: Extent) -> tuple[Value, Value]:
    """Pair off rows and columns of (batch, rows, columns) `scores`, up to `limit` times, best remaining pair first.

    Only scores above `threshold` count, and of equal ones the first in row-major order wins. The results are each
    row's column and each column's row. Nothing is sorted: each column remembers its best free row, and looks again
    only when another column takes that row.
    """
    batch, rows, columns = scores.shape
    r = Routine("greedy matching", parallel=batch, threshold=threshold, limit=limit)
    table = r.input(prim.stop_gradient(prim.swap_last_axes(scores)))
    # Both count from 1, so that the zeros they start as mean unmatched.
    of_row, of_column = r.output((batch, rows), prim.INDEX), r.output((batch, columns), prim.INDEX)
    wanted, offered = r.scratch((columns,), prim.INDEX), r.scratch((columns,), scores.dtype)
    with r.loop(limit) as turn:
        best, best_row, best_column = r.variable(threshold, scores.dtype), r.variable(-1), r.variable(-1)
        with r.loop(columns) as j, r.when(of_column[r.index, j] < 1):
            with r.when((turn < 1) | ((wanted[j] >= 0) & (of_row[r.index, wanted[j]] > 0))):
                wanted[j], offered[j] = -1, threshold
                with r.loop(rows) as i, r.when((table[r.index, j, i] > offered[j]) & (of_row[r.index, i] < 1)):
                    wanted[j], offered[j] = i, table[r.index, j, i]
            row, score = wanted[j], offered[j]
            with r.when((score > best.get()) | (_equal(score, best.get()) & (row < best_row.get()))):
                best.set(score)
                best_row.set(row)
                best_column.set(j)
        i, j = best_row.get(), best_column.get()
        r.leave_if(i < 0)
        of_row[r.index, i], of_column[r.index, j] = j + 1, i + 1
    row_matches, column_matches = r.results()
    return row_matches - 1, column_matches - 1
