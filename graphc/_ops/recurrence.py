"""One direction of one recurrent layer, as a function on Values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphc._ir import Value, composites, control, gradients, prim
from graphc._ops.joint import with_joint_gradient

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class Weights(NamedTuple):
    """Matrices are (outputs, inputs). The gates are stacked as i, f, g, o for an LSTM, and as r, z, n for a GRU."""

    from_input: Value
    from_state: Value
    input_bias: Value
    state_bias: Value
    projection: Value | None = None


@dataclass(frozen=True)
class Recurrence:
    """Each step adds the product of the hidden state to an offset that the input gave, and mixes the gates."""

    mode: str
    reverse: bool = False
    limit_cell: Callable[[Value], Value] = lambda cell: cell

    def run(self, data: Value, weights: Weights, states: Sequence[Value], valid: Value | None = None) -> list[Value]:
        """The outputs of all steps, then the last states.

        `data` is (steps, batch, features). Where the booleans `valid`, (steps, batch, 1), are false, the states are
        kept and the output is zero.
        """
        sequences = [*self._from_input(data, weights), *([] if valid is None else [valid])]

        def turn(_: Value, held: list[Value], items: list[Value]) -> control.Turn:
            mixed = prim.matmul(held[0], prim.swap_last_axes(weights.from_state)) + items[0]
            output, *new = self._step(self._gates(mixed), items[1:], held, weights.projection)
            return control.Turn(new, [output, mixed, *held])

        last, (outputs, *history) = control.loop(turn, data.shape[0], states, sequences, reverse=self.reverse)
        if weights.projection is not None:
            return [outputs, *last]
        return with_joint_gradient(
            [outputs, *last],
            [weights.from_state, *sequences, *states],
            lambda grads, _: self._gradients(grads, weights.from_state, history, sequences[1:]),
        )

    def _from_input(self, data: Value, weights: Weights) -> list[Value]:
        """The offsets of all steps, from one product. A GRU keeps its last gate's apart from what the reset scales."""
        steps, batch, features = data.shape
        rows = prim.reshape(data, (steps * batch, features))
        product = prim.matmul(rows, prim.swap_last_axes(weights.from_input))
        shape = (steps, batch, product.shape[1])
        if self.mode != "gru":
            return [prim.reshape(product + (weights.input_bias + weights.state_bias), shape)]
        product, last_gate = prim.reshape(product + weights.input_bias, shape), shape[2] // 3 * 2
        offsets = prim.select(prim.iota(shape, 2) < last_gate, product, 0) + weights.state_bias
        return [offsets, prim.slice_axis(product, 2, last_gate, shape[2])]

    def _gates(self, mixed: Value) -> list[Value]:
        size = mixed.shape[1] // GATES[self.mode]
        return [prim.slice_axis(mixed, 1, i * size, (i + 1) * size) for i in range(GATES[self.mode])]

    def _step(
        self, gates: Sequence[Value], extras: Sequence[Value], held: Sequence[Value], projection: Value | None = None
    ) -> list[Value]:
        """The output, then the new states. `extras` are a GRU's own input, then the flags, if there are such."""
        if self.mode == "lstm":
            cell = composites.sigmoid(gates[1]) * held[1] + composites.sigmoid(gates[0]) * prim.tanh(gates[2])
            cell = self.limit_cell(cell)
            hidden = composites.sigmoid(gates[3]) * prim.tanh(cell)
            new = [hidden if projection is None else prim.matmul(hidden, prim.swap_last_axes(projection)), cell]
        elif self.mode == "gru":
            candidate, keep = (
                prim.tanh(extras[0] + composites.sigmoid(gates[0]) * gates[2]),
                composites.sigmoid(gates[1]),
            )
            new = [(1 - keep) * candidate + keep * held[0]]
        else:
            new = [composites.relu(gates[0]) if self.mode == "rnn_relu" else prim.tanh(gates[0])]
        if not extras or extras[-1].dtype.kind != "b":
            return [new[0], *new]
        valid = extras[-1]
        return [prim.select(valid, new[0], 0), *(prim.select(valid, a, b) for a, b in zip(new, held, strict=True))]

    def _gradients(
        self, grads: Sequence[Value], weight: Value, history: Sequence[Value], extras: Sequence[Value]
    ) -> list[Value | None]:
        """By the weight, the sequences and the first states.

        The loop's derived gradient would repeat each step's product, and add to the weight's gradient step by step.
        This makes one product a step, and one for the weight at the end.
        """
        count, varying = len(history) - 1, sum(x.dtype.kind == "f" for x in extras)

        def turn(_: Value, state_grads: list[Value], items: list[Value]) -> control.Turn:
            output_grad, mixed, *rest = items
            gates, held, own = self._gates(mixed), rest[:count], rest[count:]
            sources = [*held, *own[:varying], *gates]
            found = gradients(self._step(gates, own, held), [output_grad, *state_grads], sources, leaves=sources)
            by_mixed = prim.concat(found[count + varying :], 1)
            by_hidden = prim.matmul(by_mixed, weight)
            if own:  # Only then does the hidden state reach the next step by another way than the product.
                by_hidden += found[0]
            return control.Turn([by_hidden, *found[1:count]], [by_mixed, *found[count : count + varying]])

        steps, batch, size = history[1].shape
        by_states, by_steps = control.loop(
            turn, steps, grads[1:], [grads[0], *history, *extras], reverse=not self.reverse
        )
        by_mixed = prim.reshape(by_steps[0], (steps * batch, weight.shape[0]))
        by_weight = prim.matmul(prim.swap_last_axes(by_mixed), prim.reshape(history[1], (steps * batch, size)))
        return [by_weight, *by_steps, *[None] * (len(extras) - varying), *by_states]
