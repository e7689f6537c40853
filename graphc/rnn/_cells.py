"""Plain, LSTM and GRU cells, on vectors and on images. Their layers have the names that MXNet gives them."""

import functools
from collections.abc import Sequence
from typing import Any

from graphc import initializer
from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc._packed_rnn import GATES
from graphc.rnn._base import BaseRNNCell, RNNParams, States, Step
from graphc.symbol import Symbol

_LEAKY = functools.partial(sym.LeakyReLU, act_type="leaky", slope=0.2)
Pair = Sequence[int]


class _GatedCell(BaseRNNCell):
    """Projects the input and the hidden state onto all gates, and leaves the rest to one of the three recurrences."""

    _state_count = 1
    _activation: Any = "tanh"
    _channel_axis = 1

    def _declare(self, num_hidden: int, **initializers: Any) -> None:
        self._num_hidden = num_hidden
        self._iW, self._iB, self._hW, self._hB = (
            self.params.get(name, init=initializers.get(name))
            for name in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")
        )

    @property
    def state_info(self) -> list[Any]:
        return [{"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(self._state_count)]

    def _projections(self, inputs: Symbol, hidden: Symbol, name: str) -> tuple[Symbol, Symbol]:
        units = self._num_hidden * len(self._gate_names)
        return (
            sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=units, name=f"{name}i2h"),
            sym.FullyConnected(hidden, self._hW, self._hB, num_hidden=units, name=f"{name}h2h"),
        )

    def _gates(self, joined: Symbol, name: str) -> list[Symbol]:
        return list(sym.SliceChannel(joined, num_outputs=len(self._gate_names), axis=self._channel_axis, name=name))

    def _plain_step(self, inputs: Symbol, states: States) -> Step:
        name = self._step_name()
        from_input, from_hidden = self._projections(inputs, states[0], name)
        output = self._get_activation(from_input + from_hidden, self._activation, name=f"{name}out")
        return output, [output]

    def _lstm_step(self, inputs: Symbol, states: States) -> Step:
        name = self._step_name()
        from_input, from_hidden = self._projections(inputs, states[0], name)
        gates = self._gates(from_input + from_hidden, f"{name}slice")
        admit, keep, candidate, show = (
            self._get_activation(gate, self._activation if letter == "c" else "sigmoid", name=name + letter)
            for letter, gate in zip("ifco", gates, strict=True)
        )
        memory = sym.elemwise_add(keep * states[1], admit * candidate, name=f"{name}state")
        output = sym.elemwise_mul(show, self._get_activation(memory, self._activation), name=f"{name}out")
        return output, [output, memory]

    def _gru_step(self, inputs: Symbol, states: States, layer_suffix: str) -> Step:
        name = self._step_name()
        from_input, from_hidden = self._projections(inputs, states[0], name + layer_suffix)
        new, old = self._gates(from_input, f"{name}_i2h_slice"), self._gates(from_hidden, f"{name}_h2h_slice")
        reset = sym.Activation(new[0] + old[0], act_type="sigmoid", name=f"{name}_r_act")
        keep = sym.Activation(new[1] + old[1], act_type="sigmoid", name=f"{name}_z_act")
        candidate = self._get_activation(new[2] + reset * old[2], self._activation, name=f"{name}_h_act")
        output = sym.elemwise_add((1.0 - keep) * candidate, keep * states[0], name=f"{name}out")
        return output, [output]


class RNNCell(_GatedCell):
    """`h = activation(i2h(x) + h2h(h))`."""

    _gate_names = GATES["rnn_tanh"]

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        self._declare(num_hidden)

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return self._plain_step(inputs, states)


class LSTMCell(_GatedCell):
    """Long short-term memory. Its states are the output and the memory; the forget gate starts at `forget_bias`."""

    _gate_names = GATES["lstm"]
    _state_count = 2

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, i2h_bias=initializer.LSTMBias(forget_bias))

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return self._lstm_step(inputs, states)


class GRUCell(_GatedCell):
    """A gated recurrent unit, whose reset gate applies after the product with the hidden state, as in cuDNN."""

    _gate_names = GATES["gru"]

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden)

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return self._gru_step(inputs, states, "_")


class BaseConvRNNCell(_GatedCell):
    """The base of cells whose projections are convolutions. `input_shape` is that of one step, with its batch axis."""

    _default_prefix = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Pair = (3, 3),
        h2h_dilate: Pair = (1, 1),
        i2h_kernel: Pair = (3, 3),
        i2h_stride: Pair = (1, 1),
        i2h_pad: Pair = (1, 1),
        i2h_dilate: Pair = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _LEAKY,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: Any = "NCHW",
    ) -> None:
        super().__init__(self._default_prefix if prefix is None else prefix, params)
        if any(size % 2 == 0 for size in h2h_kernel):
            raise BadValueError(f"h2h_kernel is {h2h_kernel}, but must be odd, so that the state keeps its size.")
        self._activation, self._conv_layout, self._channel_axis = activation, conv_layout, conv_layout.find("C")
        shared = {"num_filter": num_hidden * len(self._gate_names), "layout": conv_layout}
        same = tuple(step * (size - 1) // 2 for size, step in zip(h2h_kernel, h2h_dilate, strict=True))
        self._i2h: dict[str, Any] = {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate}
        self._h2h: dict[str, Any] = {"kernel": h2h_kernel, "pad": same, "dilate": h2h_dilate, **shared}
        probe = sym.Convolution(sym.var("data"), **self._i2h, num_filter=num_hidden, layout=conv_layout)
        self._state_shape = (0, *probe.infer_shape(data=(1, *input_shape[1:]))[1][0][1:])
        self._i2h |= shared
        self._declare(
            num_hidden,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )

    @property
    def state_info(self) -> list[Any]:
        return [{"shape": self._state_shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _projections(self, inputs: Symbol, hidden: Symbol, name: str) -> tuple[Symbol, Symbol]:
        return (
            sym.Convolution(inputs, self._iW, self._iB, name=f"{name}i2h", **self._i2h),
            sym.Convolution(hidden, self._hW, self._hB, name=f"{name}h2h", **self._h2h),
        )


class ConvRNNCell(BaseConvRNNCell):
    """`RNNCell` on images."""

    _gate_names, _default_prefix = GATES["rnn_tanh"], "ConvRNN_"

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return self._plain_step(inputs, states)


class ConvLSTMCell(BaseConvRNNCell):
    """`LSTMCell` on images."""

    _gate_names, _default_prefix, _state_count = GATES["lstm"], "ConvLSTM_", 2

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return self._lstm_step(inputs, states)


class ConvGRUCell(BaseConvRNNCell):
    """`GRUCell` on images."""

    _gate_names, _default_prefix = GATES["gru"], "ConvGRU_"

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return self._gru_step(inputs, states, "")
