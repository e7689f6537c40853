"""A sequence comes in two forms: one array with an axis of time, or a list with an array for each step."""

from typing import Any, NamedTuple

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc.gluon._errors import MismatchError
from graphc.ndarray import NDArray
from graphc.symbol import Symbol


def is_merged(sequence: Any) -> bool:
    return isinstance(sequence, NDArray | Symbol)


class Steps(NamedTuple):
    """What is needed to convert sequences of one length and layout."""

    F: Any
    length: int
    axis: int
    state_settings: dict[str, Any]
    """The arguments of `begin_state` for zeros that fit."""

    @staticmethod
    def of(length: int | None, inputs: Any, layout: str) -> "Steps":
        if "T" not in layout or "N" not in layout:
            raise MismatchError(f"The layout {layout!r} needs a T for time and an N for the batch, as in 'NTC'.")
        axis, merged = layout.index("T"), is_merged(inputs)
        sample = inputs if merged else inputs[0]
        found = len(inputs) if not merged else inputs.shape[axis] if isinstance(inputs, NDArray) else length
        if found is None or length not in (None, found):
            raise MismatchError(f"Cannot unroll {length} steps of a sequence of {found}, in the layout {layout!r}.")
        if isinstance(sample, Symbol):
            return Steps(sym, found, axis, {"batch_size": 0, "func": sym.zeros})
        batch_size = sample.shape[(layout if merged else layout.replace("T", "")).index("N")]
        zeros = {"batch_size": batch_size, "func": nd.zeros, "ctx": sample.context, "dtype": sample.dtype}
        return Steps(nd, found, axis, zeros)

    def split(self, sequence: Any) -> list[Any]:
        if not is_merged(sequence):
            return list(sequence)
        parts = self.F.split(sequence, axis=self.axis, num_outputs=self.length, squeeze_axis=True)
        return [parts] if isinstance(parts, NDArray) else list(parts)

    def merge(self, sequence: Any) -> Any:
        return sequence if is_merged(sequence) else self.F.stack(*sequence, axis=self.axis)

    def as_wanted(self, sequence: Any, merged: bool | None) -> Any:
        """None leaves the form as it is."""
        return sequence if merged is None else self.merge(sequence) if merged else self.split(sequence)

    def masked(self, sequence: Any, valid_length: Any) -> Any:
        """With zeros past each sample's length, if there are lengths; and then merged."""
        if valid_length is None:
            return sequence
        return self.F.SequenceMask(self.merge(sequence), valid_length, use_sequence_length=True, axis=self.axis)

    def reversed(self, sequence: Any, valid_length: Any) -> list[Any]:
        """Each sample backwards, with its padding still at the end."""
        steps = self.split(sequence)
        if valid_length is None:
            return steps[::-1]
        time_first = self._replace(axis=0)
        return time_first.split(self.F.SequenceReverse(time_first.merge(steps), valid_length, use_sequence_length=True))

    def last(self, steps: Any, valid_length: Any) -> Any:
        """From a list, each sample's last step."""
        return self.F.SequenceLast(self.F.stack(*steps, axis=0), valid_length, use_sequence_length=True, axis=0)
