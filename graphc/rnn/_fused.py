"""A stack of recurrent layers as one `RNN` operator."""

from typing import Any

from graphc import initializer
from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc._packed_rnn import Packing
from graphc.ndarray import NDArray
from graphc.rnn._base import BaseRNNCell, RNNParams, States, Step, Steps, Weights, arranged, taken, time_axis
from graphc.rnn._cells import GRUCell, LSTMCell, RNNCell
from graphc.rnn._composite import BidirectionalCell, DropoutCell, SequentialRNNCell
from graphc.symbol import Symbol


class FusedRNNCell(BaseRNNCell):
    """Layers of the `mode` "lstm", "gru", "rnn_tanh" or "rnn_relu", whose weights are one vector.

    It compiles to a loop, so every length shares the same code. It can only be unrolled, and returns its last states
    only with `get_next_state`.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._packing = Packing(mode, num_hidden, num_layers, bidirectional)
        self._gate_names, self._dropout, self._get_next_state = self._packing.gates, dropout, get_next_state
        self._forget_bias = forget_bias
        fill = initializer.FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=fill)

    @property
    def state_info(self) -> list[Any]:
        packing = self._packing
        shape = packing.layers * len(packing.directions), 0, packing.hidden
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(2 if packing.mode == "lstm" else 1)]

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        weights = dict(args)
        vector = taken(weights, str(self._parameter.name))
        for name, place, shape in self._packing.parts(vector.size):
            weights[self._prefix + name] = vector[place].reshape(shape).copy()
        return weights

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        weights = dict(args)
        parts = [taken(weights, self._prefix + name) for name, _ in self._packing.shapes(0)]
        for part, (name, shape) in zip(parts, self._packing.shapes(parts[0].shape[-1]), strict=True):
            if part.shape != shape:
                raise BadValueError(f"{self._prefix + name!r} has shape {part.shape}, but this cell needs {shape}.")
        weights[str(self._parameter.name)] = nd.concatenate([part.reshape(-1) for part in parts])
        return weights

    def __call__(self, inputs: Symbol, states: States) -> Step:
        raise NotImplementedError("A FusedRNNCell cannot take single steps; call unroll, or step its unfuse().")

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        axis, packing = time_axis(layout), self._packing
        sequence = arranged(length, inputs, axis, merge=True)
        operator: Any = sym.RNN  # Its number of inputs depends on the mode.
        outputs, *states = operator(
            sym.swapaxes(sequence, dim1=0, dim2=axis) if axis else sequence,
            self._parameter,
            *(self.begin_state() if begin_state is None else begin_state),
            state_size=packing.hidden,
            num_layers=packing.layers,
            bidirectional=packing.bidirectional,
            p=self._dropout,
            state_outputs=self._get_next_state,
            mode=packing.mode,
            name=f"{self._prefix}rnn",
        )
        for state in states:
            state._set_attr(__layout__="LNC")
        outputs = sym.swapaxes(outputs, dim1=0, dim2=axis) if axis else outputs
        return arranged(length, outputs, axis, merge_outputs), states

    def unfuse(self) -> SequentialRNNCell:
        """Cells that compute the same step by step. Weights pass between the two by `unpack_weights`."""
        packing, stack = self._packing, SequentialRNNCell()
        for layer in range(packing.layers):
            if layer and self._dropout > 0:
                stack.add(DropoutCell(self._dropout, prefix=f"{self._prefix}_dropout{layer - 1}_"))
            first, *second = (self._unfused(f"{self._prefix}{side}{layer}_") for side in packing.directions)
            stack.add(BidirectionalCell(first, second[0], None, f"{self._prefix}bi_l{layer}_") if second else first)
        return stack

    def _unfused(self, prefix: str) -> BaseRNNCell:
        mode, hidden = self._packing.mode, self._packing.hidden
        if mode == "lstm":
            return LSTMCell(hidden, prefix, forget_bias=self._forget_bias)
        return GRUCell(hidden, prefix) if mode == "gru" else RNNCell(hidden, mode.removeprefix("rnn_"), prefix)
