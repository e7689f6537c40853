"""The fused recurrent network, as one LSTM, GRU or RNN node for each layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.common import widened
from graphc._ops.recurrence import Weights
from graphc._ops.recurrent import RNN
from graphc._ops.sequences import within_lengths
from graphc.onnx._export.builder import Builder
from graphc.onnx._export.rules.common import float_rule

_GATE_ORDER = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnn_relu": (0,), "rnn_tanh": (0,)}
"""Where MXNet keeps each of ONNX's gates."""


def _packed(op: RNN, directions: Sequence[Weights]) -> list[Value]:
    """W, R and B."""
    size = op.state_size

    def stacked(*fields: str) -> Value:
        tensors = [getattr(weights, field) for weights in directions for field in fields]
        gates = [prim.slice_axis(x, 0, i * size, (i + 1) * size) for x in tensors for i in _GATE_ORDER[op.mode]]
        joined = prim.concat(gates, 0)
        return prim.reshape(joined, (len(directions), joined.shape[0] // len(directions), *joined.shape[1:]))

    return [stacked("from_input"), stacked("from_state"), stacked("input_bias", "state_bias")]


def _layer(
    b: Builder, op: RNN, x: Value, weights: Sequence[Weights], lengths: Value | None, states: Sequence[Value]
) -> list[Value]:
    """The output, then the last states."""
    (steps, batch, _), sides = x.shape, len(weights)
    attributes: dict[str, Any] = {"hidden_size": op.state_size, "direction": "bidirectional" if sides > 1 else None}
    op_type, _, activation = op.mode.upper().partition("_")
    if activation:
        attributes["activations"] = [activation.title()] * sides
    elif op_type == "GRU":
        attributes["linear_before_reset"] = 1
    specs = [(shape, x.dtype) for shape in ((steps, sides, batch, op.state_size), *(s.shape for s in states))]
    output, *last = b.ops(op_type, x, *_packed(op, weights), lengths, *states, outputs=specs, **attributes)
    if sides > 1:
        output = prim.transpose(output, (0, 2, 1, 3))
    if lengths is not None:  # After no step at all, runtimes give zeros.
        last = [prim.select(prim.reshape(lengths, (batch, 1)) > 0, *pair) for pair in zip(last, states, strict=True)]
    return [prim.reshape(output, (steps, batch, sides * op.state_size)), *last]


@float_rule("RNN")
def rnn(b: Builder, op: RNN, data: Value, parameters: Value, *states: Value) -> list[Value] | None:
    if op.projection_size or op.lstm_state_clip_min is not None:  # ONNX's `clip` limits the gates, not the cell.
        return None
    x, valid, lengths = widened(data), None, None
    if op.use_sequence_length:
        states, valid = states[:-1], within_lengths(data, states[-1], 0)
        lengths = prim.reduce_sum(prim.cast(valid, np.int32), [0, 2])
    weights, sides, finals = op.weights(widened(parameters), data.shape[2]), 1 + op.bidirectional, []
    for first in range(0, len(weights), sides):
        initial = [prim.slice_axis(widened(state), 0, first, first + sides) for state in states]
        x, *last = _layer(b, op, x, weights[first : first + sides], lengths, initial)
        finals.append(last)
    output = x if valid is None else prim.select(valid, x, 0)
    return [output, *(prim.concat(group, 0) for group in zip(*finals, strict=True))][: op.output_count]
