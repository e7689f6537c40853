"""Sorting and running sums, as functions on Values. Equal elements keep their order, and NaN is the largest.

The ONNX exporter knows these routines by their names.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from graphc._ir import DType, Routine, Value, prim
from graphc._ir.routine import scalar
from graphc._ops.common import widened
from graphc_kernels import expr
from graphc_kernels.algorithms import Scan, Sort
from graphc_kernels.expr import Expr
from graphc_runtime.extents import Extent, product, typical

_Entry = tuple[Expr, Expr]  # A key and its position.

_MOST_LEVELS = 62  # Of merging, or of a heap.
_HEAP_SHARE = 8  # A heap is quicker than sorting while it holds at most one element in this many.


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    """The int64 positions that put `x` in order along `axis`."""
    return _by_rows(x, axis, lambda rows: _merge_sort(rows, descending))


def top_k_indices(x: Value, k: Extent, axis: int, descending: bool = True) -> Value:
    """The first `k` of `argsort`, where `k` is at most the extent of `axis`."""
    if typical(k) * _HEAP_SHARE <= typical(x.shape[axis]):
        return _by_rows(x, axis, lambda rows: _select_best(rows, k, descending))
    return prim.slice_axis(argsort(x, axis, descending), axis, 0, k)


def cumsum(x: Value, axis: int, reverse: bool = False) -> Value:
    """The sum of each element and all before it along `axis`, or with `reverse`, all after it."""
    result = running("cumsum", operator.add, 0, [x], axis, reverse, is_associative=True)
    return prim.with_gradient(result, [x], lambda grad, _: [cumsum(grad, axis, not reverse)])


def running(
    name: str,
    step: Callable[..., Expr],
    initial: float,
    inputs: Sequence[Value],
    axis: int,
    reverse: bool = False,
    *,
    is_associative: bool = False,
) -> Value:
    """`state = step(state, *elements)` at each position of `axis`. The inputs are alike, and get no gradient.

    `is_associative` lets a target group the steps in any way.
    """
    x = inputs[0]
    axis %= x.ndim
    outer, count, inner = product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])
    r = Routine(name, parallel=outer, reverse=reverse)
    data = [r.input(prim.reshape(widened(prim.stop_gradient(given)), (outer, count, inner))) for given in inputs]
    results = r.output(data[0].shape, data[0].dtype)
    state, states = r.variable(initial, results.dtype), r.scratch((inner,), results.dtype)
    with r.loop(inner) as i:
        states[i] = initial
    with r.loop(count) as turn, r.loop(inner) as i:
        at = r.index, scalar(count - 1) - turn if reverse else turn, i
        if inner == 1:  # A lone state stays in a register.
            state.set(step(state.get(), *(given[at] for given in data)))
            results[at] = state.get()
        else:
            states[i] = results[at] = r.now(step(states[i], *(given[at] for given in data)))
    (result,) = r.results(Scan((outer, count, inner), step, initial, reverse, is_associative))
    return prim.cast(prim.reshape(result, x.shape), x.dtype)


def _by_rows(x: Value, axis: int, positions_of: Callable[[Value], Value]) -> Value:
    """Apply a function of a matrix's rows along any axis."""
    axis %= x.ndim
    others = [i for i in range(x.ndim) if i != axis]
    moved = prim.transpose(prim.stop_gradient(widened(x)), [*others, axis])
    found = positions_of(prim.reshape(moved, (product(moved.shape[:-1]), moved.shape[-1])))
    found = prim.reshape(found, (*moved.shape[:-1], found.shape[1]))
    return prim.transpose(found, [*range(axis), x.ndim - 1, *range(axis, x.ndim - 1)])


def _key_dtype(rows: Value) -> DType:
    return np.dtype(np.int64 if rows.dtype.itemsize == 8 else np.int32)


def _key(element: Expr, dtype: DType, descending: bool) -> Expr:
    """An integer that is smaller for an element that comes earlier. The bits of a float order its magnitude."""
    if element.dtype.kind == "f":
        bits, largest = expr.bitcast(element, dtype), np.iinfo(dtype).max
        signed = expr.select(bits < 0, -(bits & largest), bits)
        key = expr.select(expr.apply("equal", element, element), signed, largest)
    elif element.dtype == f"u{dtype.itemsize}":  # Its upper half would turn negative.
        key = expr.cast(element, dtype) ^ np.iinfo(dtype).min
    else:
        key = expr.cast(element, dtype)
    return key ^ -1 if descending else key


def _as_sort(rows: Value, wanted: Extent, descending: bool) -> Sort:
    return Sort((rows.shape[0], rows.shape[1]), wanted, partial(_key, dtype=_key_dtype(rows), descending=descending))


def _merge_sort(rows: Value, descending: bool) -> Value:
    """Bottom up: each pass merges neighbouring sorted runs from one half of the scratch into the other."""
    r = Routine("argsort", parallel=rows.shape[0], descending=descending)
    data, result = r.input(rows), r.output(rows.shape, prim.INDEX)
    keys, positions = (r.scratch((2, rows.shape[1]), dtype) for dtype in (_key_dtype(rows), prim.INDEX))
    count, sorted_half = scalar(rows.shape[1]), r.variable(0)
    with r.loop(count) as i:
        keys[0, i], positions[0, i] = _key(data[r.index, i], keys.dtype, descending), i
    with r.loop(_MOST_LEVELS) as level:
        width, half = r.now(scalar(1) << level), sorted_half.get()
        r.leave_if(width >= count)
        with r.loop((count + 2 * width - 1) >> (level + 1)) as pair:
            start = r.now(pair * width * 2)
            middle, stop = (r.now(expr.apply("minimum", start + width * n, count)) for n in (1, 2))
            left, right = r.variable(start), r.variable(middle)
            with r.loop(start, stop) as to:
                a, b = left.get(), right.get()
                first, second = keys[half, a], keys[half, b]
                from_right = r.now((a >= middle) | ((b < stop) & (second < first)))
                keys[1 - half, to] = expr.select(from_right, second, first)
                positions[1 - half, to] = positions[half, expr.select(from_right, b, a)]
                left.set(a + 1 - scalar(from_right))
                right.set(b + scalar(from_right))
        sorted_half.set(1 - half)
    with r.loop(count) as i:
        result[r.index, i] = positions[sorted_half.get(), i]
    return r.results(_as_sort(rows, rows.shape[1], descending))[0]


def _select_best(rows: Value, k: Extent, descending: bool) -> Value:
    """Keep the best `k` so far in a heap with the worst on top. Most elements lose to it, and cost one comparison."""
    r = Routine("top k", parallel=rows.shape[0], descending=descending)
    data, result = r.input(rows), r.output((rows.shape[0], k), prim.INDEX)
    keys, positions, count = r.scratch((k,), _key_dtype(rows)), r.scratch((k,), prim.INDEX), scalar(k)

    def entry(place: Expr) -> _Entry:
        return keys[place], positions[place]

    def beats(a: _Entry, b: _Entry) -> Expr:
        return (a[0] < b[0]) | ((a[0] <= b[0]) & (a[1] < b[1]))

    def sink(new: _Entry, start: Expr, size: Expr) -> None:
        """Put `new` in place of the entry at `start`, and below all that are worse."""
        hole = r.variable(start)
        with r.loop(_MOST_LEVELS):
            left = hole.get() * 2 + 1
            r.leave_if(left >= size)
            right = expr.apply("minimum", left + 1, size - 1)
            child = r.now(expr.select(beats(entry(left), entry(right)), right, left))
            worst = entry(child)
            r.leave_if(beats(worst, new))
            keys[hole.get()], positions[hole.get()] = worst
            hole.set(child)
        keys[hole.get()], positions[hole.get()] = new

    with r.loop(count) as turn:
        i = count - 1 - turn
        sink((_key(data[r.index, i], keys.dtype, descending), i), i, count)
    with r.loop(count, rows.shape[1]) as i:
        key = r.now(_key(data[r.index, i], keys.dtype, descending))
        with r.when(key < keys[0]):
            sink((key, i), scalar(0), count)
    with r.loop(count) as turn:
        last = count - 1 - turn
        result[r.index, last] = positions[0]
        sink(entry(last), scalar(0), last)
    return r.results(_as_sort(rows, k, descending))[0]
