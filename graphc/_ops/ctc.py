"""Connectionist temporal classification (Graves et al., 2006).

A label of n tokens has 2n + 1 states: its tokens, with blanks between and around them. At each step a path stays,
moves on by one state, or skips the blank between two different tokens. The loss is -log of the chance of all paths
through the states. Sums over paths are logarithms in float64, so a long sequence neither underflows nor loses digits.
"""

import math
from typing import Literal

import numpy as np

from graphc._ir import Routine, Value, composites, indexing, prim
from graphc._ir.routine import scalar
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, Shapes, Types
from graphc_kernels import expr
from graphc_kernels.expr import Expr


def ctc_loss(log_chances: Value, labels: Value, steps: Value, lengths: Value, blank: Value) -> Value:
    """The loss of each sample, from (time, batch, alphabet) `log_chances` and (batch, n) int64 `labels`.

    `steps` and `lengths` say how much of those each sample uses. The loss is 0 where there is no path.
    """
    (time, batch, _), count = log_chances.shape, 2 * labels.shape[1] + 1
    state = prim.iota((batch, count), 1, prim.INDEX)
    tokens = prim.select(prim.equal(state & 1, 1), indexing.take_along(labels, state / 2, 1), blank)
    used = prim.reshape(2 * lengths + 1, (batch, 1))
    shape = batch, time, count
    places = [prim.iota(shape, 1, prim.INDEX), prim.iota(shape, 0, prim.INDEX), prim.reshape(tokens, (batch, 1, count))]
    emitted = indexing.gather(log_chances, places)

    before, total = _paths(emitted, tokens, steps, used, backwards=False)
    possible = prim.not_equal(total, -math.inf)

    def gradient(grad: Value, _: Value) -> list[Value]:
        after, _ = _paths(emitted, tokens, steps, used, backwards=True)
        grad_, total_, possible_, steps_, used_ = (
            prim.reshape(x, (batch, 1, 1)) for x in (grad, total, possible, steps, used)
        )
        visited = prim.exp(prim.cast(before + after + prim.cast(emitted, np.float64) - total_, grad.dtype))
        counts = possible_ & (places[0] < steps_) & (prim.iota(shape, 2, prim.INDEX) < used_)
        return [prim.select(counts, -grad_ * visited, 0)]

    return prim.with_gradient(prim.cast(prim.select(possible, -total, 0), emitted.dtype), [emitted], gradient)


def _log_sum(r: Routine, terms: list[Expr]) -> Expr:
    top = terms[0]
    for term in terms[1:]:
        top = expr.apply("maximum", top, term)
    shift = r.now(expr.select(top > -math.inf, top, 0))
    first, *others = (expr.apply("exp", term - shift) for term in terms)
    return expr.apply("log", sum(others, first)) + shift


def _paths(emitted: Value, tokens: Value, steps: Value, used: Value, *, backwards: bool) -> list[Value]:
    """The log chance of arriving in each state at each step, before that step's own token; and that of all paths."""
    batch, time, count = emitted.shape
    r = Routine("CTC paths", parallel=batch, backwards=backwards)
    chances, token = r.input(prim.stop_gradient(emitted)), r.input(tokens)
    turns = r.now(expr.apply("minimum", r.input(steps)[r.index], scalar(time)))
    states = r.now(expr.apply("minimum", r.input(used)[r.index, 0], scalar(count)))
    arriving, total = r.output(emitted.shape, np.float64), r.output((batch,), np.float64)
    # Two states that nothing reaches come first, so that each real one has two before it.
    latest = r.scratch((count + 2,), np.float64)
    with r.loop(count + 2) as i:
        latest[i] = expr.select(expr.apply("equal", i, 2), scalar(0, np.float64), -math.inf)

    with r.loop(turns) as turn, r.loop(states) as done:
        i = r.now(states - 1 - done)  # Last state first, so that those before it still hold the previous step.
        t, state, two_before = (turns - 1 - turn, done, done + 2) if backwards else (turn, i, i - 2)
        may_skip = expr.apply("not_equal", token[r.index, state], token[r.index, two_before])
        arrived = r.now(_log_sum(r, [latest[i + 2], latest[i + 1], expr.select(may_skip, latest[i], -math.inf)]))
        arriving[r.index, t, state] = arrived
        latest[i + 2] = arrived + scalar(chances[r.index, t, state], np.float64)
    total[r.index] = _log_sum(r, [latest[states + 1], latest[states]])
    return r.results()


class CTCLoss(Operator, name="CTCLoss", aliases=("ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss")):
    """The connectionist temporal classification loss of each sample, from (time, batch, alphabet) logits.

    `label` is (batch, n). With `blank_label="first"` the blank is class 0, and a 0 ends a shorter label. With "last"
    it is the last class, and -1 does. `use_label_lengths` takes the labels' lengths from `label_lengths` instead, and
    `use_data_lengths` takes each sample's number of steps from `data_lengths`.

    A label that cannot fit into its steps has a loss and a gradient of 0. A class or a length out of range gives NaN.
    """

    use_data_lengths: bool = False
    use_label_lengths: bool = False
    blank_label: Literal["first", "last"] = "first"

    inputs = ("data", "label", "data_lengths", "label_lengths")
    floats_only = True

    def input_names(self) -> tuple[str, ...]:
        given = True, True, self.use_data_lengths, self.use_label_lengths
        return tuple(slot for slot, present in zip(self.inputs, given, strict=True) if present)

    def output_names(self) -> tuple[str, ...]:
        return ("output0",)

    def infer_shapes(self, shapes: Shapes) -> None:
        batch = shapes.of_rank("data", 3, "(time, batch, alphabet)")[1]
        shapes.require("label", (batch, UNKNOWN), "give data as (time, batch, alphabet) and label as (batch, n)")
        for slot in self.slots[2:]:
            shapes[slot] = (batch,)

    def infer_types(self, types: Types) -> None:
        types.unify("data", "output0")

    def lower(self, context: Lowering, data: Value, label: Value, *given: Value) -> Value:
        (time, batch, alphabet), longest = data.shape, label.shape[1]
        labels, *counts = (prim.cast(x, prim.INDEX) for x in (label, *given))
        blank, padding = (0, 0) if self.blank_label == "first" else (alphabet - 1, -1)
        place = prim.iota(labels.shape, 1, prim.INDEX)
        steps = counts[0] if self.use_data_lengths else prim.full((batch,), time, prim.INDEX)
        ends = prim.select(prim.equal(labels, padding), place, longest)
        lengths = counts[-1] if self.use_label_lengths else prim.reduce_min(ends, [1])

        # Steps past the end may hold anything, and even NaN there must not reach the gradient.
        read = prim.iota((time, 1, 1), 0, prim.INDEX) < prim.reshape(steps, (batch, 1))
        logits = prim.select(read, widened(data), 0) if self.use_data_lengths else widened(data)
        losses = ctc_loss(composites.log_softmax(logits, [2]), labels, steps, lengths, prim.full((), blank, prim.INDEX))

        unknown = (place < prim.reshape(lengths, (batch, 1))) & ((labels < 0) | (labels >= alphabet))
        invalid = prim.reduce_max(unknown, [1]) | (steps < 0) | (steps > time) | (lengths < 0) | (lengths > longest)
        return prim.cast(prim.select(invalid, math.nan, losses), data.dtype)
