"""Routines, which are scalar loops, said again on whole tensors so that ONNX can hold them.

Only the Routine is replaced. The rest of its operator, such as a detector's output format, stays its own lowering.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from graphc._ir import Value, control, indexing, prim
from graphc.onnx._export.rules import factorizations, selection


def _histogram(data: Value, edges: Value) -> list[Value]:
    bins = edges.size - 1

    def count(i: Value, _: list[Value], ends: list[Value]) -> control.Turn:
        below = (data < ends[1]) | (prim.equal(data, ends[1]) & prim.equal(i, bins - 1))
        return control.Turn((), [prim.reduce_sum(prim.cast((data >= ends[0]) & below, prim.INDEX), [0])])

    return control.loop(count, bins, (), [prim.slice_axis(edges, 0, i, i + bins) for i in (0, 1)]).stacks


def _log_sum(first: Value, *others: Value) -> Value:
    top = first
    for term in others:
        top = prim.maximum(top, term)
    shift = prim.select(top > -math.inf, top, 0)
    return prim.log(sum((prim.exp(term - shift) for term in others), prim.exp(first - shift))) + shift


def _ctc_paths(emitted: Value, tokens: Value, steps: Value, used: Value, *, backwards: bool) -> list[Value] | None:
    if backwards:  # Only the gradient needs that.
        return None
    batch, time, count = emitted.shape

    def earlier(x: Value, by: int, fill: float = -math.inf) -> Value:
        return prim.slice_axis(prim.pad(x, [0, by], [0, 0], fill), 1, 0, count)

    may_skip = prim.not_equal(tokens, earlier(tokens, 2, -1))

    def step(t: Value, carries: list[Value], items: list[Value]) -> control.Turn:
        (latest,) = carries
        arrived = _log_sum(latest, earlier(latest, 1), prim.select(may_skip, earlier(latest, 2), -math.inf))
        return control.Turn([prim.select(t < prim.reshape(steps, (batch, 1)), arrived + items[0], latest)], [arrived])

    start = prim.select(prim.iota((batch, count), 1) < 1, prim.constant(0.0), -math.inf)
    (last,), (arrivals,) = control.loop(
        step, time, [start], [prim.transpose(prim.cast(emitted, np.float64), (1, 0, 2))]
    )
    total = _log_sum(*(indexing.take_along(x, used - 1, 1) for x in (last, earlier(last, 1))))
    return [prim.transpose(arrivals, (1, 0, 2)), prim.reshape(total, (batch,))]


ROUTINES: dict[str, Callable[..., Sequence[Value] | None]] = {
    "positions": selection.positions,
    "non-maximum suppression": selection.survivors,
    "greedy matching": selection.greedy_matches,
    "cholesky": factorizations.cholesky,
    "substitution": factorizations.substitute,
    "lu": factorizations.lu,
    "lq": factorizations.lq,
    "histogram": _histogram,
    "CTC paths": _ctc_paths,
}
"""By a Routine's name, `function(*inputs, **settings)`, which gives its results or None."""
