"""Iterators that wrap others."""

import copy
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from graphc._exceptions import BadValueError
from graphc.io._batch import DataBatch, DataDesc, DataIter


class _Wrapper(DataIter):
    current_batch: Any = None

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        batch: DataBatch = self.current_batch
        return batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


class ResizeIter(_Wrapper):
    """Epochs of `size` batches from `data_iter`, which starts over whenever it runs out.

    With `reset_internal=False` a new epoch carries on where the last one stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal, self.cur = data_iter, size, reset_internal, 0
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key

    def __length_hint__(self) -> int:
        return max(0, int(self.size - self.cur))

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        batch = _next_of(self.data_iter)
        if batch is None:
            self.data_iter.reset()
            if (batch := _next_of(self.data_iter)) is None:
                raise BadValueError("ResizeIter's iterator gives no batch, even after reset().")
        self.current_batch, self.cur = batch, self.cur + 1
        return True


def _next_of(iterator: Any) -> Any:
    try:
        return iterator.next()
    except StopIteration:
        return None


def _snapshot_of_next(iterator: Any) -> Any:
    """Iterators that scripts define often refill the same arrays, which would change a batch that is in use."""
    batch = _next_of(iterator)
    if batch is None or type(iterator).__module__.startswith("graphc."):
        return batch
    batch = copy.copy(batch)
    batch.data, batch.label = (arrays and [x.copy() for x in arrays] for arrays in (batch.data, batch.label))
    return batch


class PrefetchingIter(_Wrapper):
    """Reads one batch ahead, with a thread for each of `iters`, and joins their arrays into one batch.

    `rename_data` and `rename_label` have a dict from old to new names for each iterator.
    """

    def __init__(
        self,
        iters: Any,
        rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        if not self.iters:
            raise BadValueError("PrefetchingIter needs at least one iterator.")
        self.n_iter, self.rename_data, self.rename_label = len(self.iters), rename_data, rename_label
        super().__init__(getattr(self.iters[0], "batch_size", 0) or self.provide_data[0][1][0])
        if hasattr(self.iters[0], "default_bucket_key"):
            self.default_bucket_key = self.iters[0].default_bucket_key
        self._threads = ThreadPoolExecutor(self.n_iter, "graphc-prefetch")
        self._fetch()

    def _described(self, what: str, renames: Sequence[Mapping[str, str]] | None) -> list[DataDesc]:
        found = []
        for iterator, names in zip(self.iters, renames or [{}] * self.n_iter, strict=True):
            for given in getattr(iterator, what) or ():
                desc = given if isinstance(given, DataDesc) else DataDesc(*given)
                found.append(DataDesc(names.get(desc.name, desc.name), desc.shape, desc.dtype, desc.layout))
        return found

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._described("provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._described("provide_label", self.rename_label)

    def _fetch(self) -> None:
        self._coming: list[Future[Any]] = [self._threads.submit(_snapshot_of_next, each) for each in self.iters]

    def reset(self) -> None:
        wait(self._coming)
        for iterator in self.iters:
            iterator.reset()
        self._fetch()

    def iter_next(self) -> bool:
        batches = [future.result() for future in self._coming]
        if all(batch is None for batch in batches):
            return False
        if len({-1 if batch is None else batch.pad or 0 for batch in batches}) > 1:
            raise BadValueError(
                "PrefetchingIter's iterators do not end together; give them the same number of samples."
            )
        self._fetch()
        if self.n_iter == 1 and not (self.rename_data or self.rename_label):
            self.current_batch = batches[0]
            return True
        data, label = ([x for batch in batches for x in getattr(batch, what) or ()] for what in ("data", "label"))
        self.current_batch = DataBatch(data, label, batches[0].pad, batches[0].index)
        return True
