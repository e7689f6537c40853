"""Sending NDArrays between workers. Those on a GPU go through the host."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc import ndarray as nd
from graphc._world import world
from graphc.ndarray import NDArray, _tape
from graphc.ndarray.sparse._array import operand, wrap


def summing_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """MPI has no floats of 16 bits, whose sums would also overflow early, and cannot add booleans."""
    kind = np.dtype(dtype)
    return np.dtype(np.float32) if kind.itemsize < 4 and kind.kind not in "iu" else kind


def overwrite(array: NDArray, contents: Any) -> None:
    """Off the record, since this may happen in the middle of a forward pass."""
    with _tape.Scope(False, None):
        array[:] = contents


def take_first_workers(array: NDArray, key: int | str, name: str = "") -> None:
    """Give `array` the contents that it has on rank 0. The workers must agree on its `key`, but not on its `name`."""
    contents = array.asnumpy()
    world().broadcast(f"the sharing of key {key!r}", contents, detail=name and f"({name})")
    if world().rank:
        overwrite(array, contents)


def total(array: NDArray, name: object) -> NDArray:
    """The sum over the workers, in the same storage type. Of a sparse array, only the entries travel."""
    action = f"the sum of {name!r}"
    if array.stype == "default":
        contents = array.asnumpy().astype(summing_dtype(array.dtype), copy=False)
        world().reduce(action, contents)
        return nd.array(contents, array.context, array.dtype)
    parts = world().gather(f"{action} ({array.stype} {np.dtype(array.dtype)} {array.shape})", operand(array))
    return functools.reduce(operator.add, (wrap(part, array.context) for part in parts))
