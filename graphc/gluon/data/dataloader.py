"""Batches from a dataset, made in this process or ahead of time by workers."""

import functools as _functools
import multiprocessing as _multiprocessing
import pickle as _pickle
import typing as _t
import weakref as _weakref
from multiprocessing.pool import ThreadPool as _ThreadPool

from graphc import _seeds
from graphc._exceptions import BadValueError as _BadValueError
from graphc.base import MXNetError as _MXNetError
from graphc.context import cpu_pinned as _cpu_pinned
from graphc.gluon.data import batchify as _batchify
from graphc.gluon.data import dataset as _dataset
from graphc.gluon.data import sampler as _sampler
from graphc.gluon.data._workers import Workers as _Workers
from graphc.ndarray import NDArray as _NDArray
from graphc_runtime import tracing as _tracing

__all__ = ["DataLoader", "DataLoaderV1", "default_batchify_fn", "default_mp_batchify_fn"]

_Function: _t.TypeAlias = _t.Callable[..., _t.Any]

_END = object()
_MOST_AHEAD = 64
"""For each worker. A socket holds only so many messages before its sender has to wait."""


def default_batchify_fn(data: _t.Sequence[_t.Any]) -> _t.Any:
    """`batchify.Stack`."""
    return _batchify.Stack()(data)


default_mp_batchify_fn = default_batchify_fn


def _pinned(batch: _t.Any, device_id: int) -> _t.Any:
    if isinstance(batch, _NDArray):
        return batch.as_in_context(_cpu_pinned(device_id))
    if isinstance(batch, dict):
        return {key: _pinned(part, device_id) for key, part in batch.items()}
    return [_pinned(part, device_id) for part in batch] if isinstance(batch, list | tuple) else batch


def _batch_of(fetch: _Function, items: _t.Iterable[_t.Any], batchify_fn: _Function) -> _t.Any:
    try:
        return batchify_fn([fetch(item) for item in items])
    except StopIteration as error:
        raise _MXNetError("The dataset raised StopIteration, which would pass for the end of the epoch.") from error


class DataLoader:
    """Iterate over batches of `batch_size` samples, or over those that `batch_sampler` lists.

    With `num_workers`, that many processes (with `thread_pool`, threads) make up to `prefetch` batches ahead. The
    processes start at the first epoch with a copy of the dataset, and stay unless `auto_reload` is set. If one dies,
    or makes no batch for `timeout` seconds, that is an error. Each batch of theirs gets its own seeds for `random`,
    `numpy.random` and `mx.random`, which follow from `mx.random.seed`.
    """

    def __init__(
        self,
        dataset: _t.Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: _t.Any = None,
        last_batch: str | None = None,
        batch_sampler: _t.Any = None,
        batchify_fn: _Function | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
    ) -> None:
        if timeout is not None and timeout <= 0:
            raise _BadValueError(f"timeout is {timeout}, but must be positive, or None for no limit.")
        self._steps: tuple[_Function, ...] | None = None
        if isinstance(dataset, _dataset.IterableDataset) or not hasattr(dataset, "__getitem__"):
            if shuffle or sampler is not None or batch_sampler is not None:
                raise _BadValueError("A stream has no indices to shuffle or sample; use dataset.shuffle(buffer_size).")
            is_ours = isinstance(dataset, _dataset.IterableDataset)
            sampler, self._steps = dataset._source_and_steps() if is_ours else (dataset, ())
        if batch_sampler is None:
            if batch_size is None:
                raise _BadValueError("DataLoader needs a batch_size, or a batch_sampler.")
            if sampler is None:
                sampler = (_sampler.RandomSampler if shuffle else _sampler.SequentialSampler)(len(dataset))
            elif shuffle:
                raise _BadValueError("shuffle and sampler both decide the order; give only one.")
            batch_sampler = _sampler.BatchSampler(sampler, batch_size, last_batch or "keep")
        elif batch_size is not None or shuffle or sampler is not None or last_batch is not None:
            raise _BadValueError(
                "batch_sampler decides the batches; leave batch_size, shuffle, sampler and last_batch out."
            )
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._num_workers, self._thread_pool = max(num_workers, 0), thread_pool
        self._prefetch = 2 * self._num_workers if prefetch is None else max(int(prefetch), 0)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._timeout, self._auto_reload = timeout, auto_reload
        self._idle: list[_Workers] = []

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> _t.Iterator[_t.Any]:
        fetch = self._dataset.__getitem__ if self._steps is None else _functools.partial(_dataset._through, self._steps)
        make = _functools.partial(_batch_of, fetch)
        batches: _t.Iterator[_t.Any]
        if not self._num_workers:
            batches = map(_functools.partial(make, batchify_fn=self._batchify_fn), self._batch_sampler)
        elif self._thread_pool:
            pool = _ThreadPool(self._num_workers)
            batches = _MultiWorkerIter(
                pool,
                self._batchify_fn,
                self._batch_sampler,
                worker_fn=make,
                prefetch=self._prefetch,
                timeout=self._timeout,
            )
            _weakref.finalize(batches, pool.close)
        else:
            batches = _ProcessEpoch(self, _functools.partial(make, batchify_fn=self._batchify_fn))
        return _Epoch(batches, self._pin_device_id if self._pin_memory else None)

    def clean(self) -> None:
        """Stop the worker processes. The next epoch starts new ones."""
        while self._idle:
            self._idle.pop().stop()
        self._idle = []  # An epoch in progress keeps the old list, so its workers are not used again.

    def refresh(self) -> None:
        """Let the next epoch's workers see the dataset as it is then."""
        self.clean()


DataLoaderV1 = DataLoader


class _Epoch:
    def __init__(self, batches: _t.Iterator[_t.Any], pin_device_id: int | None) -> None:
        self._batches, self._pin_device_id = batches, pin_device_id

    def __iter__(self) -> _t.Self:
        return self

    @_tracing.timed(_tracing.DATA)
    def __next__(self) -> _t.Any:
        batch = next(self._batches)
        return batch if self._pin_device_id is None else _pinned(batch, self._pin_device_id)

    def next(self) -> _t.Any:
        return next(self)


class _ProcessEpoch:
    """Has a loader's workers to itself until its last batch has arrived. If it is dropped earlier, they stop."""

    def __init__(self, loader: DataLoader, make: _Function) -> None:
        self._idle, self._timeout = [] if loader._auto_reload else loader._idle, loader._timeout
        self._workers: _Workers | None = self._idle.pop() if self._idle else _Workers(loader._num_workers, make)
        self._jobs, self._sent, self._received = iter(loader._batch_sampler), 0, 0
        self._key = [int(word) % 2**64 for word in _seeds.next_key()]
        self._failure: BaseException | None = None
        for _ in range(min(max(loader._prefetch, 1), _MOST_AHEAD * loader._num_workers)):
            self._submit()

    def _submit(self) -> None:
        if self._workers is None:
            return
        if (job := next(self._jobs, _END)) is not _END:
            self._workers.submit(self._sent, [*self._key, self._sent], job)
            self._sent += 1
        elif self._received == self._sent:
            self._idle[:] = [self._workers]
            self._workers = None

    def __iter__(self) -> _t.Self:
        return self

    def __next__(self) -> _t.Any:
        if self._workers is None:
            raise self._failure or StopIteration
        try:
            batch, error = self._workers.result(self._received, self._timeout)
            self._received += 1
            self._submit()
        except BaseException as failure:
            self._workers.stop()
            self._workers, self._failure = None, failure
            raise
        if error is not None:
            raise error
        return batch


class _MultiWorkerIter:
    """An epoch on a `multiprocessing` pool. GluonCV subclasses it, and relies on the attributes' names."""

    def __init__(
        self,
        worker_pool: _t.Any,
        batchify_fn: _Function,
        batch_sampler: _t.Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        *,
        worker_fn: _Function,
        prefetch: int = 0,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._batch_sampler, self._iter, self._timeout = batch_sampler, iter(batch_sampler), timeout
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._data_buffer: dict[int, _t.Any] = {}
        self._sent_idx = self._rcvd_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        if (job := next(self._iter, _END)) is not _END:
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, (job, self._batchify_fn))
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> _t.Self:
        return self

    def __next__(self) -> _t.Any:
        self._push_next()
        if self._rcvd_idx == self._sent_idx:
            raise StopIteration
        self._rcvd_idx += 1
        try:
            batch = self._data_buffer.pop(self._rcvd_idx - 1).get(self._timeout)
        except _multiprocessing.TimeoutError:
            raise _MXNetError(f"No DataLoader worker has made a batch in {self._timeout} s; raise timeout.") from None
        if not isinstance(self._worker_pool, _ThreadPool):
            batch = _pickle.loads(batch)
        return _pinned(batch, self._pin_device_id) if self._pin_memory else batch
