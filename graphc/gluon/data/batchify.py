"""Callables that make a batch from a list of samples, for a `DataLoader`'s `batchify_fn`."""

import typing as _t

import numpy as _np

from graphc import ndarray as _nd
from graphc._exceptions import BadValueError as _BadValueError
from graphc.context import current_context as _current_context
from graphc.ndarray._array import numeric as _numeric
from graphc.ndarray._dtypes import as_dtype as _as_dtype
from graphc.ndarray.sparse import _array as _sparse
from graphc.ndarray.sparse._rules import stack_rows as _stack_rows

__all__ = ["Group", "Pad", "Stack"]


def _values(sample: _t.Any) -> _t.Any:
    return sample._tensor.array if isinstance(sample, _nd.NDArray) else sample


class Stack:
    """Stack arrays or numbers of one shape. Tuples give a list with a batch for each part, and dicts a dict.

    Rows of a csr array give a csr array, and strings stay a list.
    """

    def __call__(self, data: _t.Sequence[_t.Any]) -> _t.Any:
        first = data[0]
        if isinstance(first, tuple):
            if any(len(sample) != len(first) for sample in data):
                raise _BadValueError(f"Samples have {sorted(set(map(len, data)))} parts, but need the same number.")
            return [self(parts) for parts in zip(*data, strict=True)]
        if isinstance(first, _t.Mapping):
            return {key: self([sample[key] for sample in data]) for key in first}
        if isinstance(first, str | bytes):
            return list(data)
        ctx = first.context if isinstance(first, _nd.NDArray) else _current_context()
        if isinstance(first, _nd.sparse.CSRNDArray) and {sample.shape for sample in data} == {(1, first.shape[1])}:
            return _sparse.wrap(_stack_rows([sample._cell.get() for sample in data]), ctx)
        try:
            stacked = _numeric(list(map(_values, data)))
        except ValueError:
            shapes = list(dict.fromkeys(getattr(sample, "shape", None) or len(sample) for sample in data))
            raise _BadValueError(
                f"Cannot stack samples of the shapes {shapes[:4]}; resize them, or use batchify_fn=batchify.Pad()."
            ) from None
        return _sparse.wrap(stacked.astype(_as_dtype(stacked.dtype), copy=False), ctx)


class Pad:
    """Stack samples after filling each axis up with `val` to the longest, rounded up to a multiple of `round_to`.

    With `ret_length` it returns the batch and, as int32, each sample's own length along its first axis.
    """

    def __init__(
        self, val: float = 0, dtype: _t.Any = None, round_to: int | None = None, ret_length: bool = False
    ) -> None:
        self._val, self._dtype, self._step, self._ret_length = val, dtype, round_to or 1, ret_length

    def __call__(self, data: _t.Sequence[_t.Any]) -> _t.Any:
        samples = [_numeric(_values(sample)) for sample in data]
        filled = [sample for sample in samples if sample.size] or samples[:1]
        if len({sample.ndim for sample in filled}) != 1 or not filled[0].ndim:
            raise _BadValueError("Pad takes sequences or arrays with the same number of axes; for tuples use Group.")
        extents = _np.array([sample.shape for sample in filled])
        shape = extents.max(axis=0)
        varies = (extents.min(axis=0) < shape) | (_np.arange(len(shape)) == 0)
        shape = _np.where(varies, -(-shape // self._step) * self._step, shape)
        dtype = _np.result_type(*{sample.dtype for sample in filled}, self._val) if self._dtype is None else self._dtype
        batch = _np.full((len(samples), *shape), self._val, _as_dtype(dtype))
        for row, sample in zip(batch, samples, strict=True):
            if sample.size:
                row[tuple(map(slice, sample.shape))] = sample
        padded = _sparse.wrap(batch, _current_context())
        return (padded, _nd.array(list(map(len, samples)), dtype="int32")) if self._ret_length else padded


class Group:
    """For samples that are tuples: one function for each part, as in `Group(Pad(), Stack())`."""

    def __init__(self, *fns: _t.Any) -> None:
        self._fns = tuple(fns[0]) if len(fns) == 1 and isinstance(fns[0], list | tuple) else fns

    def __call__(self, data: _t.Sequence[_t.Any]) -> tuple[_t.Any, ...]:
        if any(len(sample) != len(self._fns) for sample in data):
            raise _BadValueError(f"Group has {len(self._fns)} functions, but samples have {len(data[0])} parts.")
        return tuple(fn([sample[position] for sample in data]) for position, fn in enumerate(self._fns))
