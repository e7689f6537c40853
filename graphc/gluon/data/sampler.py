"""Orders in which to visit a dataset. Random ones draw from `numpy.random`."""

import typing as _t

import numpy as _np

from graphc import _sources
from graphc._exceptions import BadValueError as _BadValueError
from graphc._world import world as _world

__all__ = [
    "BatchSampler",
    "DistributedSampler",
    "FilterSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "WeightedRandomSampler",
]


class Sampler:
    """A subclass defines `__iter__`, which gives one epoch's indices, and `__len__`."""

    def __iter__(self) -> _t.Iterator[_t.Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")


class SequentialSampler(Sampler):
    """`length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length, self._start = length, start

    def __iter__(self) -> _t.Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class RandomSampler(Sampler):
    """The indices below `length`, in a new order each epoch."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> _t.Iterator[int]:
        return map(int, _np.random.permutation(self._length))

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The indices of the samples for which `fn(sample)` is true."""

    def __init__(self, fn: _t.Callable[[_t.Any], _t.Any], dataset: _t.Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]

    def __iter__(self) -> _t.Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class WeightedRandomSampler(Sampler):
    """`num_samples` indices, by default as many as there are `weights`, each drawn in proportion to its weight."""

    def __init__(self, weights: _t.Any, num_samples: int | None = None, replacement: bool = True) -> None:
        given = _np.asarray(weights, _np.float64)
        if given.ndim != 1 or not (_np.isfinite(given).all() and (given >= 0).all() and given.any()):
            raise _BadValueError("weights must be a vector of finite numbers, none negative and not all 0.")
        self._chances, self._replacement = given / given.sum(), replacement
        self._count = len(given) if num_samples is None else num_samples
        if self._count < 0 or (not replacement and self._count > _np.count_nonzero(given)):
            raise _BadValueError(
                f"Cannot draw {self._count} samples from {_np.count_nonzero(given)} that have a weight."
            )

    def __iter__(self) -> _t.Iterator[int]:
        return map(int, _np.random.choice(len(self._chances), self._count, self._replacement, self._chances))

    def __len__(self) -> int:
        return self._count


class DistributedSampler(Sampler):
    """One of `num_parts` equally long shares of the indices below `length`, for one of several processes.

    All shuffle alike, by `seed` and the epoch, which each pass advances and `set_epoch` sets. The shares are made equal
    by repeating a few indices, or with `drop_last` by leaving a few out. The defaults are this worker's share.
    """

    def __init__(
        self,
        length: int,
        num_parts: int | None = None,
        part_index: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        num_parts = _world().size if num_parts is None else num_parts
        part_index = _world().rank if part_index is None else part_index
        _sources.part_of(length, num_parts, part_index)
        self._length, self._num_parts, self._part_index = length, num_parts, part_index
        self._shuffle, self._seed, self._drop_last, self._epoch = shuffle, seed, drop_last, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> _t.Iterator[int]:
        order = _np.arange(self._length)
        if self._shuffle:
            _np.random.default_rng([self._seed, self._epoch]).shuffle(order)
        self._epoch += 1
        return map(int, _np.resize(order, len(self) * self._num_parts)[self._part_index :: self._num_parts])

    def __len__(self) -> int:
        return (self._length + (0 if self._drop_last else self._num_parts - 1)) // self._num_parts


class BatchSampler(Sampler):
    """Lists of `batch_size` items from `sampler`.

    `last_batch` says what becomes of a short one: "keep", "discard", or "rollover" to start the next epoch with it.
    """

    def __init__(self, sampler: _t.Any, batch_size: int, last_batch: str = "keep") -> None:
        if last_batch not in ("keep", "discard", "rollover"):
            raise _BadValueError(f"last_batch is {last_batch!r}; use 'keep', 'discard' or 'rollover'.")
        if batch_size < 1 or batch_size % 1:
            raise _BadValueError(f"batch_size is {batch_size}, but must be a whole number, at least 1.")
        self._sampler, self._batch_size, self._last_batch = sampler, int(batch_size), last_batch
        self._prev: list[_t.Any] = []

    def __iter__(self) -> _t.Iterator[list[_t.Any]]:
        batch, self._prev = self._prev, []
        for item in self._sampler:
            batch.append(item)
            if len(batch) == self._batch_size:
                yield batch
                batch = []
        if self._last_batch == "rollover":
            self._prev = batch
        elif batch and self._last_batch == "keep":
            yield batch

    def __len__(self) -> int:
        extra = self._batch_size - 1 if self._last_batch == "keep" else len(self._prev)
        return (len(self._sampler) + extra) // self._batch_size
