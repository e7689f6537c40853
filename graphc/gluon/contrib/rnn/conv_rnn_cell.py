"""Recurrent cells whose products are convolutions, so that their states are images."""

from typing import Any, ClassVar

from graphc.gluon._errors import MismatchError, require_choice
from graphc.gluon.nn._convolution import LAYOUTS, Extents, per_axis, weight_shape
from graphc.gluon.parameter import ParameterDict
from graphc.gluon.rnn._base import StateInfo
from graphc.gluon.rnn._cells import ElmanGates, GatedCell, GRUGates, LSTMGates

__all__ = [
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
]


class _ConvCell(GatedCell):
    _rank: ClassVar[int]

    def __init__(
        self,
        input_shape: tuple[int, ...],
        hidden_channels: int,
        i2h_kernel: Extents,
        h2h_kernel: Extents,
        i2h_pad: Extents = 0,
        i2h_dilate: Extents = 1,
        h2h_dilate: Extents = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        """`input_shape` is that of one sample at one step, in `conv_layout`: by default with channels first."""
        super().__init__(prefix, params)
        rank, filters = self._rank, self._gate_count * hidden_channels
        self._conv_layout = layout = conv_layout or LAYOUTS[rank][0]
        require_choice("conv_layout", layout, *LAYOUTS[rank])
        self._activation, self._channel_axis = activation, layout.index("C")
        i2h = _window(rank, i2h_kernel, i2h_dilate) | {"pad": per_axis("i2h_pad", i2h_pad, rank)}
        h2h = _window(rank, h2h_kernel, h2h_dilate)
        if any(extent % 2 == 0 for extent in h2h["kernel"]):
            raise MismatchError(f"h2h_kernel is {h2h_kernel}; only odd extents keep the size of the state.")
        h2h["pad"] = tuple(reach // 2 for reach in _reaches(h2h))
        self._convolutions = {"i2h": i2h, "h2h": h2h}
        for settings in self._convolutions.values():
            settings |= {"num_filter": filters, "stride": (1,) * rank, "layout": layout}

        image = list(input_shape)
        self._in_channels = image.pop(self._channel_axis - 1)
        sizes = zip(image, i2h["pad"], _reaches(i2h), strict=True)
        self._state_shape = [size and size + 2 * pad - reach for size, pad, reach in sizes]
        self._state_shape.insert(self._channel_axis - 1, hidden_channels)
        shapes = {
            "i2h_weight": weight_shape(filters, self._in_channels, i2h["kernel"], layout),
            "h2h_weight": weight_shape(filters, hidden_channels, h2h["kernel"], layout),
            "i2h_bias": (filters,),
            "h2h_bias": (filters,),
        }
        self._declare(
            shapes, i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        )

    def _alias(self) -> str:
        return {1: "conv_rnn", 3: "conv_gru", 4: "conv_lstm"}[self._gate_count]

    def __repr__(self) -> str:
        mapping = f"{self._in_channels or None} -> {self._convolutions['i2h']['num_filter']}"
        return f"{type(self).__name__}({mapping}, {self._activation}, {self._conv_layout})"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        shape = batch_size, *self._state_shape
        return [{"shape": shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _project(self, F: Any, source: str, x: Any, weight: Any, bias: Any) -> Any:
        return F.Convolution(x, weight, bias, name=self._named(source), **self._convolutions[source])


def _window(rank: int, kernel: Extents, dilate: Extents) -> dict[str, Any]:
    return {"kernel": per_axis("A kernel", kernel, rank), "dilate": per_axis("A dilation", dilate, rank)}


def _reaches(window: dict[str, Any]) -> list[int]:
    """How far apart the first and the last element of a window are."""
    return [step * (extent - 1) for extent, step in zip(window["kernel"], window["dilate"], strict=True)]


class Conv1DRNNCell(_ConvCell, ElmanGates):
    """`RNNCell` with 1-d convolutions."""

    _rank = 1


class Conv2DRNNCell(_ConvCell, ElmanGates):
    """`RNNCell` with 2-d convolutions."""

    _rank = 2


class Conv3DRNNCell(_ConvCell, ElmanGates):
    """`RNNCell` with 3-d convolutions."""

    _rank = 3


class Conv1DLSTMCell(_ConvCell, LSTMGates):
    """`LSTMCell` with 1-d convolutions."""

    _rank = 1


class Conv2DLSTMCell(_ConvCell, LSTMGates):
    """`LSTMCell` with 2-d convolutions."""

    _rank = 2


class Conv3DLSTMCell(_ConvCell, LSTMGates):
    """`LSTMCell` with 3-d convolutions."""

    _rank = 3


class Conv1DGRUCell(_ConvCell, GRUGates):
    """`GRUCell` with 1-d convolutions."""

    _rank = 1


class Conv2DGRUCell(_ConvCell, GRUGates):
    """`GRUCell` with 2-d convolutions."""

    _rank = 2


class Conv3DGRUCell(_ConvCell, GRUGates):
    """`GRUCell` with 3-d convolutions."""

    _rank = 3
