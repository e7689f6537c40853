"""What the iterators over files share: the order of samples, and the last batch."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _sources
from graphc._exceptions import BadValueError
from graphc._ops.operator import suggest
from graphc.context import cpu
from graphc.io._batch import DataBatch, DataDesc, DataIter
from graphc.ndarray import NDArray
from graphc.ndarray.sparse._array import wrap
from graphc.ndarray.sparse._rules import Operand

Samples: TypeAlias = Array[np.int64]

_WITHOUT_EFFECT = ("ctx", "device_id", "prefetch_buffer", "silent", "verbose", "input_shape")


def as_sample_shape(name: str, shape: Any) -> tuple[int, ...]:
    extents = tuple(map(operator.index, np.ravel(shape)))
    if min(extents, default=0) < 1:
        raise BadValueError(f"{name} is {shape}, but must be the shape of one sample, with no extent below 1.")
    return extents


def optional_path(path: _sources.PathLike | None) -> _sources.PathLike | None:
    return None if path in (None, "", "NULL") else path


def warn_of_unknown(iterator: object, arguments: Mapping[str, Any], known: Sequence[str] = ()) -> None:
    """MXNet drops what it does not know, and scripts pass such things."""
    for name in sorted(arguments.keys() - {*_WITHOUT_EFFECT, *known}):
        message = f"{type(iterator).__name__} has no argument {name!r}{suggest(name, known)}, and ignores it."
        warnings.warn(message, stacklevel=3)


class MXDataIter(DataIter):
    """The base of the iterators over files.

    The last batch is filled from the start of the next epoch, and `pad` says by how many samples. With `round_batch`
    that epoch then begins after them.
    """

    def __init__(
        self,
        count: int,
        batch_size: int,
        data: DataDesc,
        label: DataDesc,
        *,
        round_batch: bool = True,
        shuffler: np.random.Generator | None = None,
    ) -> None:
        """`data` and `label` have the shapes of one sample. A label of one number gets no axis of its own."""
        super().__init__(operator.index(batch_size))
        if batch_size < 1 or count < 1:
            raise BadValueError(f"{type(self).__name__} cannot make batches of {batch_size} from {count} samples.")
        label_shape = () if np.prod(label.shape) == 1 else label.shape
        self.provide_data = [DataDesc(data.name, (self.batch_size, *data.shape), np.dtype(data.dtype).type)]
        self.provide_label = [DataDesc(label.name, (self.batch_size, *label_shape), np.dtype(label.dtype).type)]
        self._count, self._round_batch, self._shuffler = count, round_batch, shuffler
        self._following, self._taken, self._repeats = self._new_order(), 0, False
        self._batch: DataBatch | None = None
        self.reset()

    def _new_order(self) -> Samples:
        return np.arange(self._count) if self._shuffler is None else self._shuffler.permutation(self._count)

    def reset(self) -> None:
        self._order, self._following = self._following[self._taken :], self._new_order()
        self._cursor = self._taken = 0

    def __length_hint__(self) -> int:
        return max(0, -((self._cursor - len(self._order)) // self.batch_size))

    def _samples_at(self, cursor: int) -> tuple[Samples, int]:
        samples = self._order[cursor : cursor + self.batch_size]
        pad = self.batch_size - len(samples)
        return np.concatenate([samples, self._following.take(np.arange(pad), mode="wrap")]), pad

    def _load(self, samples: Samples) -> tuple[Operand, Operand, Samples]:
        """New arrays of the data and the labels, and the index of the batch at the cursor."""
        raise NotImplementedError

    def debug_skip_load(self) -> None:
        """From now on give the same batch for ever, to time training without the loading."""
        self._repeats = True

    def iter_next(self) -> bool:
        if self._repeats and self._batch:
            return True
        if self._cursor >= len(self._order):
            return False
        samples, pad = self._samples_at(self._cursor)
        try:
            data, label, index = self._load(samples)
        finally:  # A script may catch a bad sample's error and go on.
            self._cursor += self.batch_size
        self._taken = pad % self._count if self._round_batch else 0
        if isinstance(label, np.ndarray):
            label = label.reshape(self.provide_label[0].shape)
        self._batch = DataBatch([wrap(data, cpu())], [wrap(label, cpu())], pad, index)
        return True

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def _current(self) -> Any:
        if self._batch is None and not self.iter_next():
            raise BadValueError("There is no current batch; call reset() and iter_next().")
        return self._batch

    def getdata(self) -> NDArray:  # type: ignore[override]
        """The current batch's one data array."""
        return self._current().data[0]  # type: ignore[no-any-return]

    def getlabel(self) -> NDArray:  # type: ignore[override]
        return self._current().label[0]  # type: ignore[no-any-return]

    def getindex(self) -> Any:
        return self._current().index

    def getpad(self) -> int:
        return int(self._current().pad)
