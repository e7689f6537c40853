"""The fused recurrent network."""

from itertools import accumulate
from typing import Annotated, Literal

from graphc._ir import Value, composites, prim
from graphc._ops.attributes import Count, Within
from graphc._ops.common import widened
from graphc._ops.layout import Concat
from graphc._ops.operator import Lowering, Operator
from graphc._ops.recurrence import GATES, Recurrence, Weights
from graphc._ops.sequences import infer_types_with_lengths, within_lengths
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, Types, known, replaced
from graphc_runtime.extents import Extent, product, total

_MOST_LAYERS = 1000


class RNN(Operator, name="RNN"):
    """Stacked recurrent layers over `data` of shape (steps, batch, features).

    `state`, and an LSTM's `state_cell`, are (layers x directions, batch, size). The output has both directions side by
    side on its last axis, and `state_outputs` adds the last states. `parameters` is one vector: for each layer and
    direction the input's matrix, the state's matrix and any projection, and then in the same order the two biases. The
    gates are stacked as input, forget, cell, output in an LSTM, and as reset, update, new in a GRU.

    In training, `p` is the dropout between layers. An LSTM projects its hidden state to `projection_size`, and keeps
    its cell between `lstm_state_clip_min` and `lstm_state_clip_max`; `lstm_state_clip_nan` turns NaN into the former.
    With `use_sequence_length`, steps past a sample's length give zeros and leave its states as they are.
    """

    state_size: Count
    num_layers: Annotated[int, Within(1, _MOST_LAYERS)]
    bidirectional: bool = False
    mode: Literal["gru", "lstm", "rnn_relu", "rnn_tanh"]
    p: Annotated[float, Within(0, 1)] = 0.0
    state_outputs: bool = False
    projection_size: Count | None = None
    lstm_state_clip_min: float | None = None
    lstm_state_clip_max: float | None = None
    lstm_state_clip_nan: bool = False
    use_sequence_length: bool = False

    inputs = ("data", "parameters", "state", "state_cell", "sequence_length")
    learned = ("parameters",)
    floats_only = True

    def check(self) -> None:
        low, high = self.lstm_state_clip_min, self.lstm_state_clip_max
        if self.mode != "lstm" and (self.projection_size, low, high) != (None, None, None):
            raise OperatorError(f"only an LSTM has a projection or clips its state, but mode is {self.mode!r}")
        if (low is None) != (high is None) or (low is not None and high is not None and not low <= high):
            raise OperatorError("give both lstm_state_clip_min and lstm_state_clip_max, the former not the larger")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 4 if self.mode == "lstm" else 3] + self.inputs[4:] * self.use_sequence_length

    def output_names(self) -> tuple[str, ...]:
        states = ("state_output", "statecell_output")[: 2 if self.mode == "lstm" else 1]
        return ("output", *states * self.state_outputs)

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def _hidden(self) -> int:
        return self.projection_size or self.state_size

    def _layout(self, features: Extent) -> list[tuple[Extent, ...]]:
        """The shapes of the pieces of `parameters`, in order."""
        rows, matrices = GATES[self.mode] * self.state_size, list[tuple[Extent, ...]]()
        projection = [(self._hidden, self.state_size)] if self.projection_size else []
        for width in (features, *[self._directions * self._hidden] * (self.num_layers - 1)):
            matrices += [(rows, width), (rows, self._hidden), *projection] * self._directions
        return matrices + [(rows,)] * (2 * self.num_layers * self._directions)

    def infer_shapes(self, shapes: Shapes) -> None:
        steps, batch, features = shapes.of_rank("data", 3, "(steps, batch and features)")
        others = shapes.of_rank("output", 3), shapes.of_rank("state", 3, "(layers x directions, batch and size)")
        batch = next(filter(known, (batch, others[0][1], others[1][1])), UNKNOWN)
        shapes["output"] = (steps, batch, self._directions * self._hidden)
        shapes["data"] = (shapes.of_rank("output", 3)[0], batch, features)
        if known(features):
            fix = "its length follows from mode, state_size, num_layers, bidirectional and the features of data"
            shapes.require("parameters", (total(map(product, self._layout(features))),), fix)
        count = self.num_layers * self._directions
        sizes = dict.fromkeys(("state", "state_output"), self._hidden)
        for slot, size in (sizes | dict.fromkeys(("state_cell", "statecell_output"), self.state_size)).items():
            if slot in shapes:
                shapes.require(slot, (count, batch, size), "a state is (layers x directions, batch, size)")
        if self.use_sequence_length:
            shapes.require("sequence_length", (batch,), "give one length for each sample")

    def infer_types(self, types: Types) -> None:
        infer_types_with_lengths(self, types)

    def weights(self, parameters: Value, features: Extent) -> list[Weights]:
        layout, count = self._layout(features), self.num_layers * self._directions
        pieces = [
            prim.reshape(prim.slice_axis(parameters, 0, end - product(shape), end), shape)
            for shape, end in zip(layout, accumulate(map(product, layout)), strict=True)
        ]
        matrices, biases = iter(pieces), iter(pieces[-2 * count :])
        return [
            Weights(
                next(matrices),
                next(matrices),
                next(biases),
                next(biases),
                next(matrices) if self.projection_size else None,
            )
            for _ in range(count)
        ]

    def _limit_cell(self, cell: Value) -> Value:
        low, high = self.lstm_state_clip_min, self.lstm_state_clip_max
        if low is None or high is None:
            return cell
        return composites.clip(
            prim.select(prim.equal(cell, cell), cell, low) if self.lstm_state_clip_nan else cell, low, high
        )

    def lower(self, context: Lowering, data: Value, parameters: Value, *states: Value) -> list[Value]:
        x, valid = widened(data), None
        if self.use_sequence_length:
            states, valid = states[:-1], within_lengths(data, states[-1], 0)
            x = prim.select(valid, x, 0)  # Padding may hold NaN, which would reach the weights' gradient.
        weights, finals = self.weights(widened(parameters), data.shape[2]), []
        for layer in range(self.num_layers):
            if layer and self.p and context.is_train:
                scale = prim.constant(1 / (1 - self.p) if self.p < 1 else 0, x.dtype)
                x *= prim.select(context.uniform(x.shape) >= self.p, scale, 0)
            sides = []
            for direction in range(self._directions):
                i = layer * self._directions + direction
                first = [prim.reshape(prim.slice_axis(widened(s), 0, i, i + 1), s.shape[1:]) for s in states]
                output, *last = Recurrence(self.mode, direction == 1, self._limit_cell).run(x, weights[i], first, valid)
                sides.append(output)
                finals.append([prim.reshape(state, (1, *state.shape)) for state in last])
            x = prim.concat(sides, 2)
        results = [x, *(prim.concat(group, 0) for group in zip(*finals, strict=True))]
        return [prim.cast(result, data.dtype) for result in results[: self.output_count]]


class ParameterConcat(Concat, name="_rnn_param_concat"):
    """`Concat`, for an RNN's parameters. Two inputs of unknown length, one for each direction, get equal ones."""

    def infer_shapes(self, shapes: Shapes) -> None:
        super().infer_shapes(shapes)
        if (output := shapes["output"]) is None or not known(whole := output[self.dim]):
            return
        parts = {slot: shapes.of_rank(slot, len(output))[self.dim] for slot in self.slots[:-1]}
        undecided, rest = (
            [slot for slot, n in parts.items() if not known(n)],
            whole - total(filter(known, parts.values())),
        )
        if len(undecided) == 2 and rest > 0:
            shapes[undecided[0]] = replaced(output, self.dim % len(output), rest // 2)
            super().infer_shapes(shapes)
