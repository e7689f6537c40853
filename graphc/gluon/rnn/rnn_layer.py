"""Recurrent layers, which run over a whole sequence of any length as one operator."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc.gluon._errors import MismatchError, require_choice
from graphc.gluon.block import HybridBlock
from graphc.gluon.parameter import Parameter
from graphc.gluon.rnn._base import StateInfo, new_state
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

__all__ = ["GRU", "LSTM", "RNN"]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class _RNNLayer(HybridBlock):
    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: dict[str, Any],
        dtype: Any,
        projection_size: int | None = None,
        clipping: dict[str, Any] | None = None,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_choice("layout", layout, "TNC", "NTC")
        self._mode, self._hidden_size, self._num_layers, self._layout = mode, hidden_size, num_layers, layout
        self._dropout, self._dir, self._input_size, self._dtype = dropout, 1 + bidirectional, input_size, dtype
        self._projection_size, self._clipping = projection_size or None, clipping or {}
        self._use_sequence_length = use_sequence_length
        rows, outputs = _GATES[mode] * hidden_size, projection_size or hidden_size
        for layer, side in self._places():
            shapes: dict[str, tuple[int, ...]] = {
                "i2h_weight": (rows, outputs * self._dir if layer else input_size),
                "h2h_weight": (rows, outputs),
                "i2h_bias": (rows,),
                "h2h_bias": (rows,),
            }
            if projection_size:
                shapes["h2r_weight"] = projection_size, hidden_size
            for role, shape in shapes.items():
                name, init = f"{side}{layer}_{role}", initializers[role]
                setattr(
                    self, name, self.params.get(name, shape=shape, init=init, dtype=dtype, allow_deferred_init=True)
                )

    def _places(self) -> Iterator[tuple[int, str]]:
        """Each layer's number, with "l" for its forward half and "r" for its backward one."""
        return ((layer, side) for layer in range(self._num_layers) for side in "lr"[: self._dir])

    def __repr__(self) -> str:
        inputs = (self._reg_params["l0_i2h_weight"].shape or (0, 0))[1]
        parts = [f"{inputs or None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] * (self._num_layers != 1)
        parts += [f"dropout={self._dropout}"] * bool(self._dropout) + ["bidirectional"] * (self._dir - 1)
        return f"{type(self).__name__}({', '.join(parts)})"

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """In files, the parameters have the paths that they would have in a stack of cells."""
        found = {}
        for name, parameter in self._reg_params.items():
            place, role = name.split("_", 1)
            cell = place[1:] if self._dir == 1 else f"{place[1:]}.{place[0]}_cell"
            found[f"{prefix + '.' if prefix else ''}_unfused.{cell}.{role}"] = parameter
        return found

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """For each state, a dict with its "shape", "__layout__" and "dtype"."""
        widths = [self._projection_size or self._hidden_size] + [self._hidden_size] * (self._mode == "lstm")
        depth, dtype = self._num_layers * self._dir, np.dtype(self._dtype).name
        return [{"shape": (depth, batch_size, width), "__layout__": "LNC", "dtype": dtype} for width in widths]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """The states before the first step, each made by `func(shape=..., **kwargs)`."""
        infos = enumerate(self.state_info(batch_size))
        return [new_state(func, f"{self.prefix}h0_{number}", info, kwargs) for number, info in infos]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        """Return the outputs and the last states; or, starting from zeros where no states are given, the outputs."""
        if (sequence_length is not None) != self._use_sequence_length:
            raise MismatchError("Give sequence_length if, and only if, the layer has use_sequence_length=True.")
        lengths = [] if sequence_length is None else [sequence_length]
        if states is not None:
            return super().__call__(inputs, [states] if isinstance(states, NDArray | Symbol) else states, *lengths)
        if isinstance(inputs, Symbol):
            zeros = self.begin_state(0, sym.zeros)
        else:
            zeros = self.begin_state(inputs.shape[self._layout.index("N")], ctx=inputs.context, dtype=inputs.dtype)
        return super().__call__(inputs, zeros, *lengths)[0]

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, inputs: Any, states: list[Any], sequence_length: Any = None, **kwargs: Any
    ) -> Any:
        def time_first(x: Any) -> Any:
            return x if self._layout == "TNC" else F.swapaxes(x, dim1=0, dim2=1)

        if len(states) != len(self.state_info()):
            raise MismatchError(f"{type(self).__name__} has {len(self.state_info())} states, but got {len(states)}.")
        weights = ("i2h_weight", "h2h_weight", "h2r_weight")[: 3 if self._projection_size else 2]
        names = [
            f"{side}{layer}_{role}"
            for roles in (weights, ("i2h_bias", "h2h_bias"))
            for layer, side in self._places()
            for role in roles
        ]
        outputs, *states = F.RNN(
            time_first(inputs),
            F._internal._rnn_param_concat(*(kwargs[name].reshape(-1) for name in names), dim=0),
            *states,
            sequence_length=sequence_length,
            use_sequence_length=self._use_sequence_length,
            mode=self._mode,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            **self._clipping,
        )
        return time_first(outputs), states


def _by_role(*initializers: Any) -> dict[str, Any]:
    return dict(zip(("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"), initializers, strict=True))


class RNN(_RNNLayer):
    """Layers of `RNNCell`, with "relu" or "tanh". `dropout` applies between layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        require_choice("activation", activation, "relu", "tanh")
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        inits = _by_role(i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(f"rnn_{activation}", *sizes, inits, dtype, **kwargs)


class LSTM(_RNNLayer):
    """Layers of `LSTMCell`. `projection_size` narrows each layer's output, and `state_clip_*` bound its memory."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        inits = _by_role(i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        inits["h2r_weight"] = h2r_weight_initializer
        bounds = {"min": state_clip_min, "max": state_clip_max, "nan": state_clip_nan}
        clipping = {f"lstm_state_clip_{key}": value for key, value in bounds.items()}
        super().__init__("lstm", *sizes, inits, dtype, projection_size, clipping, **kwargs)


class GRU(_RNNLayer):
    """Layers of `GRUCell`. `dropout` applies between layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        inits = _by_role(i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__("gru", *sizes, inits, dtype, **kwargs)
