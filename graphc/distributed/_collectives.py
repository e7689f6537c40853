"""What workers ask of each other."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray as Array

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc._world import world
from graphc.kvstore._exchange import summing_dtype
from graphc.metric import EvalMetric
from graphc.metric._merging import merged
from graphc.ndarray import NDArray
from graphc.ndarray._array import numeric

T = TypeVar("T")

_OPERATIONS = ("sum", "mean", "max", "min")


def rank() -> int:
    """This worker's number, from 0."""
    return world().rank


def world_size() -> int:
    """The number of workers."""
    return world().size


def barrier() -> None:
    """Wait until every worker has come here."""
    world().meet("a barrier")


def broadcast(value: Any, root: int = 0) -> Any:
    """A copy of the worker `root`'s `value`: an NDArray, numpy array or number, of one shape and dtype on all."""
    if not 0 <= operator.index(root) < world().size:
        raise BadValueError(f"root is {root}, but the workers have the ranks 0 to {world().size - 1}.")
    contents = _copy_of(value)
    world().broadcast("a broadcast", contents, root)
    return _like(value, contents)


def allreduce(value: Any, op: str = "sum") -> Any:
    """The "sum", "mean", "max" or "min" of all workers' `value`, element by element. It is not recorded by autograd.

    `value` is as in `broadcast`. The result has its dtype, but booleans are counted, and a mean of integers is float64.
    """
    if op not in _OPERATIONS:
        raise BadValueError(f"op is {op!r}; use one of {_OPERATIONS}.")
    given = _copy_of(value)
    dtype = given.dtype
    if op == "mean" and dtype.kind in "biu":
        dtype = np.dtype(np.float64)
    elif op == "sum" and dtype.kind == "b":
        dtype = np.dtype(np.int64)
    contents = given.astype(summing_dtype(dtype), copy=False)
    world().reduce("an allreduce", contents, "sum" if op == "mean" else op)
    if op == "mean":
        contents /= world().size
    return _like(value, contents.astype(dtype, copy=False))


def allreduce_metric(metric: EvalMetric) -> EvalMetric:
    """A copy of `metric` that has counted the batches of all workers."""
    return merged(metric)


def in_step(batches: Iterable[T]) -> Iterator[T]:
    """Yield `batches` for as long as every worker has another. A worker that is left with some warns of them."""
    return world().in_step(batches)


def _copy_of(value: Any) -> Array[Any]:
    contents = numeric(value.asnumpy() if isinstance(value, NDArray) else value)
    return np.array(contents, contents.dtype.newbyteorder("="), order="C")


def _like(value: Any, contents: Array[Any]) -> Any:
    if isinstance(value, NDArray):
        result = nd.array(contents, value.context, contents.dtype)
        return result if value.stype == "default" else result.tostype(value.stype)
    return contents if isinstance(value, np.ndarray) or contents.ndim else contents.item()
