"""The Elman, LSTM and GRU cells. Their gates are written apart from their products, so that others can reuse them."""

from collections.abc import Mapping
from typing import Any, ClassVar

from graphc.gluon.parameter import Parameter, ParameterDict
from graphc.gluon.rnn._base import HybridRecurrentCell, Result, StateInfo


class GatedCell(HybridRecurrentCell):
    """A cell that projects its input and its first state, and combines the two in `_gates`."""

    _gate_count: ClassVar[int]
    _state_count: ClassVar[int] = 1
    _activation: Any = "tanh"
    _channel_axis = 1
    i2h_weight: Parameter

    def _declare(self, names_and_shapes: Mapping[str, tuple[int, ...]], *initializers: Any) -> None:
        for (name, shape), init in zip(names_and_shapes.items(), initializers, strict=True):
            setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _project(self, F: Any, source: str, x: Any, weight: Any, bias: Any) -> Any:
        """`source` is "i2h" or "h2h"."""
        raise NotImplementedError

    def _gates(self, F: Any, i2h: Any, h2h: Any, states: list[Any]) -> Result:
        raise NotImplementedError

    def _named(self, role: str) -> str:
        return f"t{self._counter}_{role}"

    def _split(self, F: Any, x: Any, role: str) -> Any:
        return F.SliceChannel(x, num_outputs=self._gate_count, axis=self._channel_axis, name=self._named(role))

    def _activated(self, F: Any, x: Any, activation: Any, role: str) -> Any:
        return self._get_activation(F, x, activation, name=self._named(role))

    def hybrid_forward(
        self, F: Any, inputs: Any, states: list[Any], i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Result:
        i2h = self._project(F, "i2h", inputs, i2h_weight, i2h_bias)
        return self._gates(F, i2h, self._project(F, "h2h", states[0], h2h_weight, h2h_bias), states)


class ElmanGates(GatedCell):
    _gate_count = 1

    def _gates(self, F: Any, i2h: Any, h2h: Any, states: list[Any]) -> Result:
        output = self._activated(F, F.elemwise_add(i2h, h2h, name=self._named("plus0")), self._activation, "out")
        return output, [output]


class LSTMGates(GatedCell):
    _gate_count, _state_count = 4, 2
    _recurrent_activation: Any = "sigmoid"

    def _gates(self, F: Any, i2h: Any, h2h: Any, states: list[Any]) -> Result:
        sums = self._split(F, F.elemwise_add(i2h, h2h, name=self._named("plus0")), "slice")
        admit, keep, new, show = (
            self._activated(F, total, self._activation if role == "c" else self._recurrent_activation, role)
            for total, role in zip(sums, "ifco", strict=True)
        )
        kept = F.elemwise_mul(keep, states[1], name=self._named("mul0"))
        memory = F.elemwise_add(kept, F.elemwise_mul(admit, new, name=self._named("mul1")), name=self._named("state"))
        squashed = self._activated(F, memory, self._activation, "activation0")
        output = F.elemwise_mul(show, squashed, name=self._named("out"))
        return output, [output, memory]


class GRUGates(GatedCell):
    _gate_count = 3

    def _gates(self, F: Any, i2h: Any, h2h: Any, states: list[Any]) -> Result:
        x, h = self._split(F, i2h, "i2h_slice"), self._split(F, h2h, "h2h_slice")
        reset = self._activated(F, x[0] + h[0], "sigmoid", "r_act")
        keep = self._activated(F, x[1] + h[1], "sigmoid", "z_act")
        new = self._activated(F, x[2] + reset * h[2], self._activation, "h_act")
        output = F.elemwise_add((1 - keep) * new, keep * states[0], name=self._named("out"))
        return output, [output]


class DenseCell(GatedCell):
    """Its projections are fully connected."""

    _hidden_size: int

    def _declare_dense(self, hidden_size: int, input_size: int, *initializers: Any) -> None:
        self._hidden_size, self._input_size, rows = hidden_size, input_size, self._gate_count * hidden_size
        weights = {"i2h_weight": (rows, input_size), "h2h_weight": (rows, hidden_size)}
        self._declare({**weights, "i2h_bias": (rows,), "h2h_bias": (rows,)}, *initializers)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"} for _ in range(self._state_count)]

    def _project(self, F: Any, source: str, x: Any, weight: Any, bias: Any) -> Any:
        rows = self._gate_count * self._hidden_size
        return F.FullyConnected(x, weight, bias, num_hidden=rows, name=self._named(source))

    def _mapping(self) -> str:
        rows, inputs = self.i2h_weight.shape or (0, 0)
        return f"{inputs or None} -> {rows}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._mapping()})"


class RNNCell(DenseCell, ElmanGates):
    """`activation(i2h(x) + h2h(state))`, which is both its output and its state."""

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._declare_dense(hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "rnn"

    def _mapping(self) -> str:
        return f"{super()._mapping()}, {self._activation}"


class LSTMCell(DenseCell, LSTMGates):
    """Long short-term memory. The gates are in the order input, forget, cell, output; the states are `[h, c]`."""

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._declare_dense(hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "lstm"


class GRUCell(DenseCell, GRUGates):
    """A gated recurrent unit, in the order reset, update, new. The reset gate applies after the state's product."""

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._declare_dense(hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "gru"
