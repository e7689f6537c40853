"""Variational dropout, the projected LSTM, and unrolling as a loop."""

from typing import Any

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc.gluon._errors import MismatchError
from graphc.gluon.parameter import ParameterDict
from graphc.gluon.rnn._base import RecurrentCell, Result, StateInfo
from graphc.gluon.rnn._cells import DenseCell, LSTMGates
from graphc.gluon.rnn._sequences import Steps
from graphc.gluon.rnn._wrappers import BidirectionalCell, RememberingCell

__all__ = ["LSTMPCell", "VariationalDropoutCell", "dynamic_unroll"]


class VariationalDropoutCell(RememberingCell):
    """Dropout of the inputs, the first state and the outputs, with the same three masks until `reset`."""

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        if drop_states and isinstance(base_cell, BidirectionalCell):
            raise MismatchError("drop_states needs single steps; apply it to the two cells of the BidirectionalCell.")
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs
        self._masks: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self._masks = {}

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Result:
        def dropped(role: str, x: Any, rate: float) -> Any:
            if rate and role not in self._masks:
                self._masks[role] = F.Dropout(F.ones_like(x), p=rate)
            return x * self._masks[role] if rate else x

        states = [dropped("states", state, self.drop_states) for state in states[:1]] + list(states[1:])
        output, states = self.base_cell(dropped("inputs", inputs, self.drop_inputs), states)
        return dropped("outputs", output, self.drop_outputs), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: list[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Result:
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        steps, states = self._start(length, inputs, begin_state, layout)
        inputs = _same_mask_each_step(steps, steps.merge(inputs), self.drop_inputs)
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(length, inputs, states, layout, True, valid_length)
        return steps.as_wanted(_same_mask_each_step(steps, outputs, self.drop_outputs), merge_outputs), states


def _same_mask_each_step(steps: Steps, sequence: Any, rate: float) -> Any:
    return steps.F.Dropout(sequence, p=rate, axes=(steps.axis,)) if rate else sequence


class LSTMPCell(DenseCell, LSTMGates):
    """An LSTM whose output, and first state, is projected to `projection_size`."""

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._projection_size, rows = hidden_size, projection_size, 4 * hidden_size
        weights = {"i2h_weight": (rows, input_size), "h2h_weight": (rows, projection_size)}
        weights["h2r_weight"] = projection_size, hidden_size
        self._declare(weights, i2h_weight_initializer, h2h_weight_initializer, h2r_weight_initializer)
        self._declare({"i2h_bias": (rows,), "h2h_bias": (rows,)}, i2h_bias_initializer, h2h_bias_initializer)

    def _alias(self) -> str:
        return "lstmp"

    def _mapping(self) -> str:
        return f"{super()._mapping()} -> {self._projection_size}"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [{"shape": (batch_size, n), "__layout__": "NC"} for n in (self._projection_size, self._hidden_size)]

    def hybrid_forward(  # type: ignore[override]
        self,
        F: Any,
        inputs: Any,
        states: list[Any],
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Result:
        hidden, (_, memory) = super().hybrid_forward(F, inputs, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        size = self._projection_size
        output = F.FullyConnected(hidden, h2r_weight, num_hidden=size, no_bias=True, name=self._named("h2r"))
        return output, [output, memory]


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: list[Any],
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> Result:
    """Like `unroll` on a merged sequence, but as a loop, so that one graph serves every length."""
    steps = Steps(sym if isinstance(inputs, sym.Symbol) else nd, 0, layout.index("T"), {})
    F = steps.F

    def time_first(x: Any) -> Any:
        return F.swapaxes(x, dim1=0, dim2=steps.axis) if steps.axis else x

    def step_while_valid(x: Any, states: list[Any]) -> Result:
        *old, remaining = states
        output, new = cell(x, old)
        return output, [*(F.where(remaining > 0, *pair) for pair in zip(new, old, strict=True)), remaining - 1]

    inputs = time_first(_same_mask_each_step(steps, inputs, drop_inputs))
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, inputs, begin_state)
    else:
        outputs, (*states, _) = F.contrib.foreach(step_while_valid, inputs, [*begin_state, valid_length])
    return steps.masked(_same_mask_each_step(steps, time_first(outputs), drop_outputs), valid_length), states
