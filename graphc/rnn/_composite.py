"""Cells that are made of other cells, or that go between them."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc.ndarray import NDArray
from graphc.rnn._base import BaseRNNCell, RNNParams, States, Step, Steps, Weights, arranged, time_axis
from graphc.symbol import Symbol


class _Container(BaseRNNCell):
    """Its states are those of its cells, one after another."""

    def __init__(self, params: RNNParams | None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []

    def _hold(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self._params._params.update(cell._params._params)

    def _states_by_cell(self, states: States | None) -> list[list[Symbol]]:
        given = self.begin_state() if states is None else states
        if len(given) != len(self.state_info):
            raise BadValueError(f"The cells have {len(self.state_info)} states, but got {len(given)}.")
        remaining = iter(given)
        return [list(islice(remaining, len(cell.state_info))) for cell in self._cells]

    @property
    def state_info(self) -> list[Any]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        return [state for cell in self._cells for state in cell.begin_state(func, **kwargs)]

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)


class SequentialRNNCell(_Container):
    """A stack of cells, each of which reads the output of the one before."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params)

    def add(self, cell: BaseRNNCell) -> None:
        self._hold(cell)

    def __call__(self, inputs: Symbol, states: States) -> Step:
        self._counter += 1
        following: list[Symbol] = []
        for cell, own in zip(self._cells, self._states_by_cell(states), strict=True):
            inputs, new = cell(inputs, own)
            following += new
        return inputs, following

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        last_states: list[Any] = []
        for cell, own in zip(self._cells, self._states_by_cell(begin_state), strict=True):
            inputs, new = cell.unroll(length, inputs, own, layout, merge_outputs if cell is self._cells[-1] else None)
            last_states += new
        return inputs, last_states


class BidirectionalCell(_Container):
    """Runs `l_cell` forward and `r_cell` backward in time, and joins their outputs. It can only be unrolled."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._hold(l_cell)
        self._hold(r_cell)

    def __call__(self, inputs: Symbol, states: States) -> Step:
        raise NotImplementedError("A BidirectionalCell needs the whole sequence; call unroll.")

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        """As in MXNet, the last states come as two lists: one for each direction."""
        self.reset()
        axis, prefix = time_axis(layout), self._output_prefix
        steps, (ahead_states, behind_states) = arranged(length, inputs, axis, False), self._states_by_cell(begin_state)
        ahead, ahead_states = self._cells[0].unroll(length, steps, ahead_states, layout, merge_outputs)
        behind, behind_states = self._cells[1].unroll(length, steps[::-1], behind_states, layout, merge_outputs)
        if isinstance(ahead, Symbol) and isinstance(behind, Symbol):
            outputs: Any = sym.Concat(ahead, sym.reverse(behind, axis=axis), dim=2, name=f"{prefix}out")
        else:
            pairs = zip(arranged(length, ahead, axis, False), arranged(length, behind, axis, False)[::-1], strict=True)
            outputs = [sym.Concat(*pair, dim=1, name=f"{prefix}t{step}") for step, pair in enumerate(pairs)]
        return outputs, [ahead_states, behind_states]


class DropoutCell(BaseRNNCell):
    """Dropout on the input. It has no state."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> list[Any]:
        return []

    def __call__(self, inputs: Symbol, states: States) -> Step:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout > 0 else inputs, list(states)

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        inputs = arranged(length, inputs, time_axis(layout), merge_outputs)
        return self(inputs, []) if isinstance(inputs, Symbol) else super().unroll(length, inputs, [], layout)


class ModifierCell(BaseRNNCell):
    """The base of cells that wrap another. They use its parameters and states, and it is no longer used alone."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__()
        self.base_cell, self._params, base_cell._modified = base_cell, base_cell._params, True

    def reset(self) -> None:
        super().reset()
        if hasattr(self, "base_cell"):
            self.base_cell.reset()

    @property
    def state_info(self) -> list[Any]:
        return self.base_cell.state_info

    def begin_state(self, init_sym: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:  # type: ignore[override]
        self.base_cell._modified = False
        try:
            return self.base_cell.begin_state(kwargs.pop("func", init_sym), **kwargs)
        finally:
            self.base_cell._modified = True

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        return self.base_cell.pack_weights(args)


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and of the states keeps its last value with the given probability."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def reset(self) -> None:
        super().reset()
        self.prev_output: Symbol | None = None

    def __call__(self, inputs: Symbol, states: States) -> Step:
        output, following = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            before = sym.zeros_like(output) if self.prev_output is None else self.prev_output
            (output,) = _zoned_out([output], [before], self.zoneout_outputs)
        self.prev_output = output
        return output, _zoned_out(following, states, self.zoneout_states) if self.zoneout_states else following


def _zoned_out(new: Sequence[Symbol], old: Sequence[Symbol], chance: float) -> list[Symbol]:
    return [sym.where(sym.Dropout(sym.ones_like(x), p=chance), x, y) for x, y in zip(new, old, strict=True)]


class ResidualCell(ModifierCell):
    """Adds the input to the wrapped cell's output."""

    def __call__(self, inputs: Symbol, states: States) -> Step:
        output, following = self.base_cell(inputs, states)
        return _plus(output, inputs), following

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        first = self.begin_state() if begin_state is None else begin_state
        outputs, states = self.base_cell.unroll(length, inputs, first, layout, merge_outputs)
        is_merged = isinstance(outputs, Symbol)
        skipped = arranged(length, inputs, time_axis(layout), is_merged)
        return _plus(outputs, skipped) if is_merged else list(map(_plus, outputs, skipped)), states


def _plus(output: Symbol, skipped: Symbol) -> Symbol:
    return sym.elemwise_add(output, skipped, name=f"{output.name}_plus_residual")
