"""The likelihood of self-exciting point processes."""

import numpy as np

from graphc._ir import Value, control, prim
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, Shapes, Types


class HawkesLikelihood(Operator, name="_contrib_hawkesll"):
    """The log-likelihood of each sample's events under k independent Hawkes processes, and their final states.

    A process has the intensity `lda + alpha * beta * state`. Its state decays at the rate `beta` and grows by 1 at each
    of its events. `lda` and the initial `state` are (batch, k), and `alpha` and `beta` are (k,). `lags` (batch, n)
    holds the times between events and the int32 `marks` their processes; the first `valid_length` of them count.
    Each sample is observed until its `max_time`.
    """

    inputs = ("lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time")
    floats_only = True

    def output_names(self) -> tuple[str, ...]:
        return ("output", "out_state")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("lda", "state", "out_state")
        batch, processes = shapes.of_rank("lda", 2, "(batch, processes)")
        shapes["alpha"] = shapes["beta"] = (processes,)
        shapes["valid_length"] = shapes["max_time"] = shapes["output"] = (batch,)
        shapes["lags"] = (batch, UNKNOWN)
        shapes.unify("lags", "marks")

    def infer_types(self, types: Types) -> None:
        types.unify(*(slot for slot in self.slots if slot != "marks"))
        types["marks"] = np.dtype(np.int32)

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        base, alpha, beta, state, lags, marks, lengths, max_time = map(widened, inputs)
        batch, count = lags.shape
        counted = prim.iota(lags.shape, 1, lags.dtype) < prim.reshape(lengths, (batch, 1))
        lags, marks = prim.select(counted, lags, 0), prim.select(counted, marks, -1)

        def after(lag: Value, total: Value, state: Value) -> tuple[Value, Value]:
            """Let time pass without an event, which costs the integral of the intensity."""
            lag = prim.reshape(lag, (batch, 1))
            return total - base * lag + alpha * state * prim.expm1(-beta * lag), state * prim.exp(-beta * lag)

        def event(_: Value, carries: list[Value], items: list[Value]) -> control.Turn:
            total, state = after(items[0], *carries)
            hit = prim.equal(prim.iota(state.shape, 1), prim.reshape(items[1], (batch, 1)))
            intensity = prim.select(hit, base + alpha * beta * state, 1)
            return control.Turn([total + prim.log(intensity), state + prim.cast(hit, state.dtype)])

        by_time = [prim.swap_last_axes(x) for x in (lags, marks)]
        last = control.loop(event, count, [prim.zeros_like(state), state], by_time).carries
        total, state = after(max_time - prim.reduce_sum(lags, [1]), *last)
        return [prim.cast(x, inputs[0].dtype) for x in (prim.reduce_sum(total, [1]), state)]
