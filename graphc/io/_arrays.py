"""Batches from arrays in memory."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphc import _sources
from graphc._exceptions import BadValueError
from graphc.io._batch import DataDesc, DataIter
from graphc.ndarray import NDArray, array
from graphc.ndarray.sparse._array import operand, wrap

_LAST_BATCH_HANDLES = ("pad", "discard", "roll_over")


def _named_arrays(source: Any, default_name: str) -> list[tuple[str, NDArray]]:
    if source is None:
        return []
    if isinstance(source, Mapping):
        names = list(source) if isinstance(source, OrderedDict) else sorted(source)
        named = [(name, source[name]) for name in names]
    elif isinstance(source, list | tuple) and len(source) != 1:
        named = [(f"_{position}_{default_name}", each) for position, each in enumerate(source)]
    else:
        named = [(default_name, source[0] if isinstance(source, list | tuple) else source)]
    for name, each in named:
        if not getattr(each, "shape", ()):
            raise TypeError(
                f"NDArrayIter takes an array of samples, or a list or dict of such arrays, "
                f"but {name!r} is a {type(each).__name__}. Convert a list of samples with numpy.array."
            )
    return [(name, each if isinstance(each, NDArray) else array(each)) for name, each in named]


class NDArrayIter(DataIter):
    """Iterate over `data` and `label`: each an array, a list of arrays, or a dict from input name to array.

    Numpy arrays become float32; an NDArray keeps its dtype, and sparse data give sparse batches. `shuffle` draws from
    `numpy.random`. When the samples do not fill the last batch, "pad" completes it from the start, "discard" drops it,
    and "roll_over" puts its samples first in the next epoch. The "N" of `layout` is the axis of samples.
    With `num_parts`, it takes only the run of samples that has the number `part_index`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
        *,
        num_parts: int = 1,
        part_index: int = 0,
    ) -> None:
        super().__init__(batch_size)
        if batch_size < 1:
            raise BadValueError(f"batch_size is {batch_size}, but must be at least 1.")
        if last_batch_handle not in _LAST_BATCH_HANDLES:
            raise BadValueError(f"last_batch_handle is {last_batch_handle!r}; use one of {_LAST_BATCH_HANDLES}.")
        self.data = _named_arrays(data, data_name)
        self.label = _named_arrays(label, label_name)
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self._axis = DataDesc.get_batch_axis(layout)
        self._order = np.array(_sources.filled_part_of(self._count_samples(), num_parts, part_index))
        self.num_data = len(self._order)
        self.idx = np.arange(self.num_data)
        self.hard_reset()

    def _count_samples(self) -> int:
        if not self.data:
            raise BadValueError("NDArrayIter needs at least one data array.")
        shapes = {name: source.shape for name, source in self.data + self.label}
        if not all(0 <= self._axis < len(shape) for shape in shapes.values()):
            raise BadValueError(f"The layout {self.layout!r} must have an 'N' that is an axis of each of {shapes}.")
        counts = {source.shape[self._axis] for _, source in self.data + self.label}
        if len(counts) > 1 or 0 in counts:
            raise BadValueError(f"All arrays need the same, non-zero number of samples, but the shapes are {shapes}.")
        return counts.pop()

    def _batch_shape(self, source: NDArray) -> tuple[int, ...]:
        return (*source.shape[: self._axis], self.batch_size, *source.shape[self._axis + 1 :])

    @property
    def provide_data(self) -> list[DataDesc]:
        return [DataDesc(name, self._batch_shape(source), source.dtype, self.layout) for name, source in self.data]

    @property
    def provide_label(self) -> list[DataDesc]:
        return [DataDesc(name, self._batch_shape(source), source.dtype, self.layout) for name, source in self.label]

    def hard_reset(self) -> None:
        """Start an epoch, forgetting any samples that would roll over."""
        self._left_over = self._order[:0]
        self.reset()

    def reset(self) -> None:
        if self.shuffle:
            # Shuffling the shuffled order again gives a script that seeds numpy the batches it had in MXNet.
            np.random.shuffle(self.idx)
            self._order = self._order[self.idx]
        self._epoch = np.concatenate([self._left_over, self._order])
        self._rolled_in, self._left_over = len(self._left_over), self._order[:0]
        self.cursor = -self.batch_size

    def __length_hint__(self) -> int:
        """How many batches are left in this epoch."""
        samples = len(self._epoch) - self.cursor - self.batch_size
        return max(0, samples + (self.batch_size - 1 if self.last_batch_handle == "pad" else 0)) // self.batch_size

    def iter_next(self) -> bool:
        if self.__length_hint__():
            self.cursor += self.batch_size
            return True
        if self.last_batch_handle == "roll_over":
            self._left_over = self._epoch[self.cursor + self.batch_size :]
        return False

    def _gather(self, sources: list[tuple[str, NDArray]]) -> list[NDArray]:
        if self.cursor < 0:
            raise BadValueError("There is no current batch yet; call iter_next() first.")
        samples = self._epoch.take(np.arange(self.cursor, self.cursor + self.batch_size), mode="wrap")
        return [self._take(each, samples) for _, each in sources]

    def _take(self, source: NDArray, samples: Any) -> NDArray:
        if isinstance(stored := operand(source), np.ndarray):
            return wrap(stored.take(samples, self._axis), source.context)
        if self._axis:
            raise BadValueError(f"Sparse arrays hold one sample a row, which the layout {self.layout!r} does not say.")
        return wrap(stored.take_rows(samples), source.context)

    def getdata(self) -> list[NDArray]:
        return self._gather(self.data)

    def getlabel(self) -> list[NDArray]:
        return self._gather(self.label)

    def getpad(self) -> int:
        """How many samples fill the batch up, or were rolled over into it."""
        if self.last_batch_handle == "roll_over":
            return self._rolled_in if self.cursor == 0 else 0
        return max(0, self.cursor + self.batch_size - len(self._epoch))
