"""Saving and loading arrays."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from graphc._exceptions import open_existing
from graphc.context import cpu
from graphc.ndarray import _format
from graphc.ndarray._array import NDArray
from graphc.ndarray.sparse._array import operand, wrap
from graphc_runtime import Tensor
from graphc_runtime.files import write_atomically


def save(fname: str | os.PathLike[str], data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, a list of arrays or a dict of them. A failed write leaves an earlier file as it was."""
    names = list(data) if isinstance(data, Mapping) else []
    arrays = list(data.values() if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data])
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"save takes a dict whose keys are strings, but got the key {name!r}.")
    for array in arrays:
        if not isinstance(array, NDArray):
            raise TypeError(f"save takes NDArrays, but got a {type(array).__name__}; convert it with mx.nd.array.")
    with write_atomically(fname) as stream:
        _format.write(stream, [operand(array) for array in arrays], names)  # type: ignore[arg-type]


def load(fname: str | os.PathLike[str]) -> list[NDArray] | dict[str, NDArray]:
    """Read a file that `save` or any MXNet release wrote: a dict if its arrays have names, otherwise a list."""
    path = os.fspath(fname)
    with open_existing(path) as stream:
        return _read(stream, path)


def load_frombuffer(buf: bytes | bytearray | memoryview) -> list[NDArray] | dict[str, NDArray]:
    """Like `load`, from a file's contents."""
    return _read(io.BytesIO(buf), "the buffer")


def _read(stream: BinaryIO, source: str) -> list[NDArray] | dict[str, NDArray]:
    stored, names = _format.read_stored(stream, source)
    arrays = [NDArray(each) if isinstance(each, Tensor) else wrap(each, cpu()) for each in stored]
    return dict(zip(names, arrays, strict=True)) if names else arrays
