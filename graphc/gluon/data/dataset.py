"""Collections of samples."""

import bisect as _bisect
import itertools as _itertools
import math as _math
import os as _os
import typing as _t

import numpy as _np

from graphc import _records, _sources
from graphc._exceptions import BadValueError as _BadValueError
from graphc.gluon.data.sampler import FilterSampler as _FilterSampler
from graphc.ndarray import NDArray as _NDArray

__all__ = [
    "ArrayDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "RecordFileDataset",
    "SimpleDataset",
    "random_split",
]

_Function: _t.TypeAlias = _t.Callable[..., _t.Any]


def _applied(fn: _Function, sample: _t.Any) -> _t.Any:
    return fn(*sample) if isinstance(sample, tuple) else fn(sample)


class _OnFirst:
    def __init__(self, fn: _Function) -> None:
        self._fn = fn

    def __call__(self, first: _t.Any, *rest: _t.Any) -> _t.Any:
        return (self._fn(first), *rest) if rest else self._fn(first)


class Dataset:
    """Samples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: _t.Any) -> _t.Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def filter(self, fn: _Function) -> "Dataset":
        """The samples for which `fn(sample)` is true. It reads them all now."""
        return self.sample(_FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """One of `num_shards` runs of samples, whose lengths differ by at most one."""
        return _Subset(self, _sources.part_of(len(self), num_shards, index))

    def take(self, count: int | None) -> "Dataset":
        """At most the first `count` samples."""
        return _Subset(self, range(len(self))[:count])

    def sample(self, sampler: _t.Iterable[int]) -> "Dataset":
        """The samples at the indices that one pass over `sampler` gives."""
        return _Subset(self, list(iter(sampler)))

    def transform(self, fn: _Function, lazy: bool = True) -> "Dataset":
        """`fn(sample)`, or `fn(*sample)` of a tuple, computed at each reading, or with `lazy=False` once and now."""
        changed = _Transformed(self, fn)
        return changed if lazy else SimpleDataset([changed[index] for index in range(len(self))])

    def transform_first(self, fn: _Function, lazy: bool = True) -> "Dataset":
        """`transform` of only the first part of each sample."""
        return self.transform(_OnFirst(fn), lazy)


class SimpleDataset(Dataset):
    """The items of a list, an array, or anything else with a length and indices."""

    def __init__(self, data: _t.Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: _t.Any) -> _t.Any:
        return self._data[idx]


class _Transformed(SimpleDataset):
    def __init__(self, data: Dataset, fn: _Function) -> None:
        self._data, self._fn = data, fn

    def __getitem__(self, idx: _t.Any) -> _t.Any:
        return _applied(self._fn, self._data[idx])


class _Subset(Dataset):
    def __init__(self, dataset: _t.Any, indices: _t.Sequence[int]) -> None:
        self._dataset, self._indices = dataset, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, idx: int) -> _t.Any:
        return self._dataset[self._indices[idx]]


class ArrayDataset(Dataset):
    """Sample `i` is the tuple of each argument's item `i`; with one argument, that item."""

    def __init__(self, *args: _t.Any) -> None:
        if len(set(map(len, args))) != 1:
            raise _BadValueError(
                f"ArrayDataset needs arrays of one length, but got the lengths {list(map(len, args))}."
            )
        # An NDArray's element has the shape (1,), which would give a batch of labels an extra axis.
        self._data = [each.asnumpy() if isinstance(each, _NDArray) and each.ndim == 1 else each for each in args]

    def __len__(self) -> int:
        return len(self._data[0])

    def __getitem__(self, idx: _t.Any) -> _t.Any:
        return tuple([each[idx] for each in self._data]) if len(self._data) > 1 else self._data[0][idx]


class ConcatDataset(Dataset):
    """Several datasets, one after the other. They may be given as a list."""

    def __init__(self, *datasets: _t.Any) -> None:
        self._datasets = list(datasets[0] if len(datasets) == 1 and isinstance(datasets[0], list | tuple) else datasets)
        self._starts = list(_itertools.accumulate(map(len, self._datasets), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, idx: int) -> _t.Any:
        position = range(len(self))[idx]
        which = _bisect.bisect_right(self._starts, position) - 1
        return self._datasets[which][position - self._starts[which]]


def random_split(dataset: _t.Any, lengths: _t.Sequence[float], seed: int | None = None) -> list[Dataset]:
    """Datasets that share no sample. `lengths` are counts that add up to all, or fractions that add up to 1.

    Without a `seed`, it draws from `numpy.random`.
    """
    total = len(dataset)
    if min(lengths, default=-1) < 0 or not (sum(lengths) == total or _math.isclose(sum(lengths), 1)):
        raise _BadValueError(f"The lengths {list(lengths)} must add up to {total}, the number of samples, or to 1.")
    ends = _np.rint(_np.cumsum(lengths) * (1 if sum(lengths) == total else total)).astype(int)
    order = (_np.random if seed is None else _np.random.default_rng(seed)).permutation(total)
    return [_Subset(dataset, part.tolist()) for part in _np.split(order, ends[:-1])]


class RecordFileDataset(Dataset):
    """The records of a RecordIO file as bytes, in the order of the `.idx` file beside it if there is one."""

    def __init__(self, filename: _sources.PathLike) -> None:
        self._file = _records.RecordFile(filename)
        self.filename, self.idx_file = self._file.path, _os.path.splitext(self._file.path)[0] + ".idx"
        if _os.path.exists(self.idx_file):
            self._offsets = [offset for _, offset in _records.read_index(self.idx_file, str)]
        else:
            self._offsets = self._file.offsets()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, idx: int) -> _t.Any:
        return self._file.read(self._offsets[idx])[0]


class IterableDataset:
    """A stream of samples, with no indices. A subclass defines `__iter__`.

    A `DataLoader` reads the stream in its own process, and its workers run the transforms that were added last.
    """

    def __iter__(self) -> _t.Iterator[_t.Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def transform(self, fn: _Function) -> "IterableDataset":
        """`fn(sample)`, or `fn(*sample)` of a tuple."""
        source, steps = self._source_and_steps()
        return _TransformedStream(source, (*steps, fn))

    def transform_first(self, fn: _Function) -> "IterableDataset":
        """`transform` of only the first part of each sample."""
        return self.transform(_OnFirst(fn))

    def filter(self, fn: _Function) -> "IterableDataset":
        """The samples for which `fn(sample)` is true."""
        return _Stream(lambda: filter(fn, self))

    def take(self, count: int | None) -> "IterableDataset":
        """At most the first `count` samples."""
        return _Stream(lambda: _itertools.islice(self, count))

    def shard(self, num_shards: int, index: int) -> "IterableDataset":
        """Every `num_shards`-th sample, starting with number `index`."""
        _sources.part_of(0, num_shards, index)
        return _Stream(lambda: _itertools.islice(self, index, None, num_shards))

    def shuffle(self, buffer_size: int) -> "IterableDataset":
        """Give out a random one of the next `buffer_size` samples each time, drawn with `numpy.random`."""

        def shuffled() -> _t.Iterator[_t.Any]:
            waiting = []
            for sample in self:
                waiting.append(sample)
                if len(waiting) >= buffer_size:
                    yield waiting.pop(_np.random.randint(len(waiting)))
            yield from (waiting[index] for index in _np.random.permutation(len(waiting)))

        return _Stream(shuffled)

    def _source_and_steps(self) -> tuple["IterableDataset", tuple[_Function, ...]]:
        return self, ()


class _Stream(IterableDataset):
    def __init__(self, start: _t.Callable[[], _t.Iterator[_t.Any]]) -> None:
        self._start = start

    def __iter__(self) -> _t.Iterator[_t.Any]:
        return self._start()


class _TransformedStream(IterableDataset):
    def __init__(self, source: IterableDataset, steps: tuple[_Function, ...]) -> None:
        self._source, self._steps = source, steps

    def __iter__(self) -> _t.Iterator[_t.Any]:
        return (_through(self._steps, sample) for sample in self._source)

    def _source_and_steps(self) -> tuple[IterableDataset, tuple[_Function, ...]]:
        return self._source, self._steps


def _through(steps: _t.Iterable[_Function], sample: _t.Any) -> _t.Any:
    for step in steps:
        sample = _applied(step, sample)
    return sample
