"""Cells made of other cells."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphc import ndarray as nd
from graphc._exceptions import UnsupportedError
from graphc.gluon._block import indented
from graphc.gluon._errors import MismatchError
from graphc.gluon.parameter import ParameterDict
from graphc.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, Result, StateInfo
from graphc.gluon.rnn._sequences import is_merged


class _Composite(RecurrentCell):
    """Its states are those of its children, one after another."""

    def _cells(self) -> list[Any]:
        return list(self._children.values())

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [info for cell in self._cells() for info in cell.state_info(batch_size)]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        return [x for cell in self._cells() for x in cell.begin_state(batch_size=batch_size, func=func, **kwargs)]

    def _shares(self, states: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
        """Each cell with its own states."""
        if len(states) != len(self.state_info()):
            raise MismatchError(f"{type(self).__name__} has {len(self.state_info())} states, but got {len(states)}.")
        rest = iter(states)
        return ((cell, [next(rest) for _ in cell.state_info()]) for cell in self._cells())


class _Stack(_Composite):
    def add(self, cell: RecurrentCell) -> None:
        """Put `cell` on top."""
        self.register_child(cell)

    def __len__(self) -> int:
        return len(self._children)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Result:
        return self.forward(inputs, states)

    def __getitem__(self, i: int) -> Any:
        return self._cells()[i]

    def __repr__(self) -> str:
        lines = "\n".join(f"({key}): {indented(repr(cell))}" for key, cell in self._children.items())
        return f"{type(self).__name__}(\n{lines}\n)"

    def forward(self, inputs: Any, states: Any) -> Result:
        self._counter += 1
        new_states = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            new_states += own
        return inputs, new_states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: list[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Result:
        """Unroll each cell over the whole sequence in turn."""
        steps, states = self._start(length, inputs, begin_state, layout)
        last_states = []
        for cell, own in self._shares(states):
            inputs, own = cell.unroll(length, inputs, own, layout, None, valid_length)
            last_states += own
        return steps.as_wanted(inputs, merge_outputs), last_states


class SequentialRNNCell(_Stack):
    """Cells stacked so that each one's output is the next one's input."""


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A `SequentialRNNCell` that can be the child of a HybridBlock."""


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Runs `l_cell` forwards and `r_cell` backwards, and joins their outputs. It can only be unrolled."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")
        self._output_prefix = output_prefix

    def __repr__(self) -> str:
        return "{}(forward={l_cell}, backward={r_cell})".format(type(self).__name__, **self._children)

    def forward(self, inputs: Any, states: Any) -> Result:
        raise UnsupportedError("A BidirectionalCell needs the whole sequence; call unroll.")

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: list[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Result:
        steps, states = self._start(length, inputs, begin_state, layout)
        (left, left_states), (right, right_states) = self._shares(states)
        inputs = steps.split(inputs)
        onward, left_states = left.unroll(length, inputs, left_states, layout, merge_outputs, valid_length)
        inputs = steps.reversed(inputs, valid_length)
        backward, right_states = right.unroll(length, inputs, right_states, layout, False, valid_length)
        backward = steps.reversed(backward, valid_length)
        if is_merged(onward):
            outputs = steps.F.concat(onward, steps.merge(backward), dim=2, name=f"{self._output_prefix}out")
        else:
            pairs = enumerate(zip(onward, backward, strict=True))
            outputs = [steps.F.concat(*pair, dim=1, name=f"{self._output_prefix}t{t}") for t, pair in pairs]
        return outputs, [*left_states, *right_states]


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell, which has no states."""

    def __init__(
        self, rate: float, axes: Sequence[int] = (), prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Result:
        if self._rate:
            inputs = F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd")
        return inputs, states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: list[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Result:
        """A merged sequence is dropped in one call, so `axes` count its axis of time too."""
        steps, states = self._start(length, inputs, begin_state, layout)
        inputs = steps.as_wanted(inputs, merge_outputs)
        if is_merged(inputs):
            return self.hybrid_forward(steps.F, inputs, states)
        return super().unroll(length, inputs, states, layout, merge_outputs)


class ModifierCell(HybridRecurrentCell):
    """The base of cells that change what `base_cell` does, and have its states and parameters."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        if base_cell._modified:
            raise MismatchError(f"The cell {base_cell.name!r} is already wrapped; wrap its wrapper instead.")
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell, base_cell._modified = base_cell, True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return self.base_cell.state_info(batch_size)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Result:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward(F, inputs, states).")

    @contextmanager
    def _unwrapped(self) -> Iterator[RecurrentCell]:
        self.base_cell._modified = False
        try:
            yield self.base_cell
        finally:
            self.base_cell._modified = True

    def begin_state(self, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        if isinstance(func, int):  # MXNet's modifiers alone do not take the batch size first.
            func, kwargs = nd.zeros, {"batch_size": func, **kwargs}
        with self._unwrapped() as cell:
            return cell.begin_state(func=func, **kwargs)


class RememberingCell(ModifierCell):
    """A modifier that keeps arrays from one step to the next, which the graph of a single step could not."""

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        """Compile the cell inside. This one is compiled as part of a block that unrolls it."""
        super().hybridize(active, *args, **kwargs)
        self._active = False


class ZoneoutCell(RememberingCell):
    """In training, keeps a random share of the outputs and states at their values from the step before."""

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if isinstance(base_cell, BidirectionalCell):
            raise MismatchError("Zoneout needs single steps; apply it to the two cells of the BidirectionalCell.")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states
        self._prev_output: Any = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"

    def _alias(self) -> str:
        return "zoneout"

    def reset(self) -> None:
        super().reset()
        self._prev_output = None

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Result:
        def mixed(new: Any, old: Any, share: float) -> Any:
            if not share:
                return new
            return F.where(F.Dropout(F.ones_like(new), p=share), new, F.zeros_like(new) if old is None else old)

        output, new_states = self.base_cell(inputs, states)
        output = self._prev_output = mixed(output, self._prev_output, self.zoneout_outputs)
        return output, [mixed(new, old, self.zoneout_states) for new, old in zip(new_states, states, strict=True)]


class ResidualCell(ModifierCell):
    """Adds the input to the output of `base_cell`."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Result:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: list[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Result:
        steps, states = self._start(length, inputs, begin_state, layout)
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(length, inputs, states, layout, merge_outputs, valid_length)
        inputs = steps.as_wanted(steps.masked(inputs, valid_length), is_merged(outputs))
        if is_merged(outputs):
            return steps.F.elemwise_add(outputs, inputs), states
        return [steps.F.elemwise_add(*pair) for pair in zip(outputs, inputs, strict=True)], states
