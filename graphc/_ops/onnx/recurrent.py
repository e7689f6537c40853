"""RNN, GRU and LSTM. The usual cells run on `Recurrence`, whose gradient is quicker, and all others as plain loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphc._ir import Value, composites, control, prim
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import choice, require_floats, require_integers, require_rank, require_shape
from graphc._ops.recurrence import Recurrence, Weights

Activation: TypeAlias = Callable[[Value], Value]

_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (composites.relu, ()),
    "tanh": (prim.tanh, ()),
    "sigmoid": (composites.sigmoid, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "leakyrelu": (lambda x, alpha: prim.select(x >= 0, x, x * alpha), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: prim.select(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: prim.tanh(x * beta) * alpha, (1, 1)),
    "hardsigmoid": (lambda x, alpha, beta: composites.clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha: prim.select(x >= 0, x, prim.expm1(prim.minimum(x, 0)) * alpha), (1,)),
    "softsign": (lambda x: x / (1 + prim.absolute(x)), ()),
    "softplus": (lambda x: prim.maximum(x, 0) + prim.log1p(prim.exp(-prim.absolute(x))), ()),
}
"""Each function, and the defaults of the alpha and the beta that it takes."""

_USUAL_ACTIVATIONS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_MODES = {
    ("tanh",): "rnn_tanh",
    ("relu",): "rnn_relu",
    ("sigmoid", "tanh"): "gru",
    ("sigmoid", "tanh", "tanh"): "lstm",
}
_GATE_ORDER = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}
"""Where ONNX keeps each gate of `Weights`."""


def _activations(node: OnnxNode, directions: int) -> list[tuple[str, Activation]]:
    """The names and functions of all directions. Alphas and betas go in turn to the functions that take them."""
    usual = _USUAL_ACTIVATIONS[node.op_type] * directions
    names = [name.lower() for name in node.get("activations") or usual]
    if len(names) < len(usual) or not _ACTIVATIONS.keys() >= set(names):
        raise node.error(f"activations is {names}, but must name {len(usual)} of {', '.join(_ACTIVATIONS)}")
    supplies = [iter(node.get(name, ())) for name in ("activation_alpha", "activation_beta")]

    def bound(function: Callable[..., Value], defaults: Sequence[float]) -> Activation:
        numbers = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        return lambda x: function(x, *numbers)

    return [(name, bound(*_ACTIVATIONS[name])) for name in names[: len(usual)]]


def _pieces(x: Value, count: int, axis: int) -> list[Value]:
    size = x.shape[axis] // count
    return [prim.slice_axis(x, axis, i * size, (i + 1) * size) for i in range(count)]


def _entry(x: Value, at: int) -> Value:
    return prim.reshape(prim.slice_axis(x, 0, at, at + 1), x.shape[1:])


def _linear(x: Value, weight: Value, bias: Value) -> Value:
    return prim.matmul(x, prim.swap_last_axes(weight)) + bias


@dataclass(frozen=True)
class _Cell:
    """One direction. The gates are in the order of `Weights`."""

    node: OnnxNode
    activations: Sequence[tuple[str, Activation]]
    weights: Weights
    peepholes: Value | None

    def run(self, x: Value, states: Sequence[Value], valid: Value | None, reverse: bool) -> list[Value]:
        """The outputs of all steps, then the last states."""
        node, mode = self.node, _MODES.get(tuple(name for name, _ in self.activations))
        unusual = self.peepholes is not None or node.get("clip") is not None or node.get("input_forget")
        if mode and not unusual and node.get("linear_before_reset", 1):
            return Recurrence(mode, reverse).run(x, self.weights, states, valid)
        steps: dict[str, Callable[..., list[Value]]] = {"RNN": self._plain, "GRU": self._gru, "LSTM": self._lstm}

        def turn(_: Value, held: list[Value], items: list[Value]) -> control.Turn:
            new = steps[node.op_type](items[0], *held)
            if valid is None:
                return control.Turn(new, new[:1])
            kept = [prim.select(items[1], a, b) for a, b in zip(new, held, strict=True)]
            return control.Turn(kept, [prim.select(items[1], new[0], 0)])

        rows = prim.reshape(x, (x.shape[0] * x.shape[1], x.shape[2]))
        offsets = _linear(rows, self.weights.from_input, self.weights.input_bias)
        sequences = [prim.reshape(offsets, (*x.shape[:2], offsets.shape[1])), *([] if valid is None else [valid])]
        last, outputs = control.loop(turn, x.shape[0], states, sequences, reverse=reverse)
        return [*outputs, *last]

    def _activated(self, number: int, x: Value) -> Value:
        limit = self.node.get("clip")
        return self.activations[number][1](x if limit is None else composites.clip(x, -limit, limit))

    def _from_state(self, hidden: Value) -> Value:
        return _linear(hidden, self.weights.from_state, self.weights.state_bias)

    def _plain(self, offset: Value, hidden: Value) -> list[Value]:
        return [self._activated(0, offset + self._from_state(hidden))]

    def _gru(self, offset: Value, hidden: Value) -> list[Value]:
        offsets, matrices = _pieces(offset, 3, 1), _pieces(self.weights.from_state, 3, 0)
        biases = _pieces(self.weights.state_bias, 3, 0)
        reset, keep = (self._activated(0, offsets[i] + _linear(hidden, matrices[i], biases[i])) for i in range(2))
        if self.node["linear_before_reset"]:
            recalled = reset * _linear(hidden, matrices[2], biases[2])
        else:
            recalled = _linear(reset * hidden, matrices[2], biases[2])
        return [(1 - keep) * self._activated(1, offsets[2] + recalled) + keep * hidden]

    def _lstm(self, offset: Value, hidden: Value, cell: Value) -> list[Value]:
        enter, keep, candidate, leave = _pieces(offset + self._from_state(hidden), 4, 1)

        def gate(x: Value, peephole: int, cell: Value) -> Value:
            seen = x if self.peepholes is None else x + _pieces(self.peepholes, 3, 0)[peephole] * cell
            return self._activated(0, seen)

        enter = gate(enter, 0, cell)
        keep = 1 - enter if self.node["input_forget"] else gate(keep, 2, cell)
        cell = keep * cell + enter * self._activated(1, candidate)
        return [gate(leave, 1, cell) * self.activations[2][1](cell), cell]


def _weights(node: OnnxNode, direction: int, from_input: Value, from_state: Value, bias: Value) -> Weights:
    order = _GATE_ORDER[node.op_type]
    from_input, from_state, bias = (_entry(widened(x), direction) for x in (from_input, from_state, bias))
    gates = [_pieces(x, len(order), 0) for x in (from_input, from_state, *_pieces(bias, 2, 0))]
    return Weights(*(prim.concat([pieces[i] for i in order], 0) for pieces in gates))


@onnx_operator("RNN", "GRU", "LSTM")
def recurrent(
    node: OnnxNode,
    data: Value,
    from_input: Value,
    from_state: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
) -> list[Value]:
    require_floats(node, X=data, W=from_input, R=from_state, B=bias, initial_h=hidden, initial_c=cell, P=peepholes)
    require_rank(node, "X", data, 3, 3, "(steps, batch, features), or with layout=1 (batch, steps, features)")
    require_rank(node, "R", from_state, 3, 3, "(directions, gates x hidden size, hidden size)")
    direction = choice(node, "direction", "forward", "reverse", "bidirectional")
    reversals = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    order = (1, 0, 2) if node.get("layout") else (0, 1, 2)
    node.ignore("input_forget", "linear_before_reset")  # Whichever cell they bear on reads them.

    x = prim.transpose(widened(data), order)
    count, (steps, batch, features), size = len(reversals), x.shape, node.get("hidden_size", from_state.shape[2])
    rows, held = len(_GATE_ORDER[node.op_type]) * size, (count, batch, size)
    require_shape(node, "W", from_input, (count, rows, features))
    require_shape(node, "R", from_state, (count, rows, size))
    require_shape(node, "B", bias, (count, 2 * rows))
    require_shape(node, "P", peepholes, (count, 3 * size))
    require_shape(node, "sequence_lens", lengths, (batch,))
    require_integers(node, sequence_lens=lengths)
    states = []
    for name, state in [("initial_h", hidden), ("initial_c", cell)][: 2 if node.op_type == "LSTM" else 1]:
        require_shape(node, name, state, [held[axis] for axis in order])
        states.append(prim.full(held, 0, x.dtype) if state is None else prim.transpose(widened(state), order))
    valid = None
    if lengths is not None:
        valid = prim.iota((steps, batch, 1), 0, lengths.dtype) < prim.reshape(lengths, (batch, 1))
        x = prim.select(valid, x, 0)  # Padding may hold NaN, which would reach the weights' gradient.

    activations, sides = _activations(node, count), []
    bias = prim.full((count, 2 * rows), 0, x.dtype) if bias is None else bias
    for i, reverse in enumerate(reversals):
        own = activations[len(activations) // count * i :][: len(activations) // count]
        weights = _weights(node, i, from_input, from_state, bias)
        layer = _Cell(node, own, weights, None if peepholes is None else _entry(widened(peepholes), i))
        outputs, *last = layer.run(x, [_entry(state, i) for state in states], valid, reverse)
        sides.append(
            [prim.reshape(outputs, (steps, 1, batch, size)), *(prim.reshape(s, (1, batch, size)) for s in last)]
        )
    outputs, *last = (prim.concat(parts, -3) for parts in zip(*sides, strict=True))
    outputs = prim.transpose(outputs, (2, 0, 1, 3)) if node.get("layout") else outputs
    return [prim.cast(result, data.dtype) for result in (outputs, *(prim.transpose(s, order) for s in last))]
