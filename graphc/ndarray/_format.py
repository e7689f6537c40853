"""The `.params` format, between bytes and numpy arrays. docs/formats.md has the layout."""

import io
import math
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError
from graphc.base import MXNetError
from graphc.ndarray._dtypes import NAMES as DTYPE_NAMES
from graphc.ndarray._dtypes import as_dtype
from graphc_runtime import Tensor

_FILE_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE = 0
_SPARSE_KINDS = {1: "row_sparse", 2: "csr"}
_CPU = 1
_MAX_AXES = 32
_MAX_ARRAYS = 1_000_000  # An empty record takes 4 bytes in a file, but hundreds in memory.

# What people pass by mistake, known by its first bytes.
_IMPOSTORS = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "it is an HTML or XML page, so the download probably failed",
    b"{": "it is JSON, probably the graph; the two files may have been swapped (mx.sym.load reads a graph)",
    b"PK\x03\x04": "it is a zip archive, such as a numpy .npz or a PyTorch checkpoint; unpack or convert it",
    b"\x93NUMPY": "it is a numpy .npy file; read it with numpy.load",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"\x80": "it looks like a Python pickle, which graphc never reads because it can run code",
}


class _Reader:
    """Reads a stream of known length, and checks each claimed size against it before allocating."""

    def __init__(self, stream: BinaryIO, source: str) -> None:
        self.stream, self.source = stream, source
        self.left = stream.seek(0, io.SEEK_END)
        stream.seek(0)

    def refuse(self, cause: str) -> MXNetError:
        return MXNetError(f"Cannot load {self.source}: {cause}.")

    def require(self, size: int, what: str) -> None:
        if size > self.left:
            raise self.refuse(f"it is truncated or damaged: {what} needs {size:,} bytes, but {self.left:,} are left")

    def fill(self, buffer: Any, what: str) -> None:
        if self.stream.readinto(buffer) != len(buffer):  # type: ignore[attr-defined]
            raise self.refuse(f"it was truncated while {what} was being read")
        self.left -= len(buffer)

    def take(self, size: int, what: str) -> bytearray:
        self.require(size, what)
        buffer = bytearray(size)
        self.fill(buffer, what)
        return buffer

    def numbers(self, layout: str, what: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))


def read(stream: BinaryIO, source: str) -> tuple[list[Tensor], list[str]]:
    """Return the arrays, and their names if the file has any. `source` names the file in errors."""
    if not stream.seekable():
        stream = io.BytesIO(stream.read())
    reader = _Reader(stream, source)
    _check_signature(reader)
    _, _, count = reader.numbers("3Q", "the header")
    reader.require(4 * count, f"a list of {count:,} arrays")
    if count > _MAX_ARRAYS:
        raise reader.refuse(f"it claims {count:,} arrays, and the limit is {_MAX_ARRAYS:,}")
    tensors = [_read_array(reader, f"array {position}") for position in range(count)]
    names = _read_names(reader, count)
    return tensors, names


def _check_signature(reader: _Reader) -> None:
    start = reader.stream.read(256)
    reader.stream.seek(0)
    if not start:
        raise reader.refuse("it is empty")
    if struct.pack("<Q", _FILE_MAGIC).startswith(start[:8]):
        return
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    causes = (cause for signature, cause in _IMPOSTORS.items() if text.startswith(signature))
    raise reader.refuse(next(causes, f"it is not a .params file (it starts with the bytes {start[:8].hex(' ')})"))


def _read_shape(reader: _Reader, what: str) -> tuple[int, ...] | None:
    """Read a record up to the end of its shape. None stands for an array that was saved before it had one."""
    (magic,) = reader.numbers("I", what)
    if magic in (_V2, _V3):
        (storage,) = reader.numbers("i", what)
        if storage in _SPARSE_KINDS:
            raise UnsupportedError(
                f"Cannot load {reader.source}: {what} is sparse ({_SPARSE_KINDS[storage]}), "
                "and sparse arrays are not supported yet."
            )
        if storage != _DENSE and storage != -1:  # An array with no shape has no storage type either.
            raise reader.refuse(f"it is damaged: {what} has the unknown storage type {storage}")
    versioned = magic in (_V1, _V2, _V3)
    ndim = reader.numbers("i", what)[0] if versioned else magic
    if ndim == (-1 if magic == _V3 else 0):
        return None
    if not 0 <= ndim <= _MAX_AXES:
        raise reader.refuse(f"it is damaged: {what} claims {ndim:,} axes, and the limit is {_MAX_AXES}")
    shape = reader.numbers(f"{ndim}{'q' if versioned else 'I'}", what)
    if magic == _V3 and min(shape, default=0) == -1:
        return None
    if min(shape, default=0) < 0:
        raise reader.refuse(f"it is damaged: {what} has a negative extent in its shape {shape}")
    return shape


def _read_array(reader: _Reader, what: str) -> Tensor:
    shape = _read_shape(reader, what)
    if shape is None:
        return Tensor(np.empty(0, np.float32))
    _, _, code = reader.numbers("3i", what)
    if not 0 <= code < len(DTYPE_NAMES):
        raise reader.refuse(f"it is damaged: {what} has the unknown dtype code {code}")
    dtype = as_dtype(DTYPE_NAMES[code])
    reader.require(math.prod(shape) * dtype.itemsize, f"{what} with shape {shape}")
    if math.prod(extent or 1 for extent in shape) * dtype.itemsize >= 2**63:
        raise reader.refuse(f"it is damaged: the shape {shape} of {what} is too large")
    tensor = Tensor.zeros(shape, dtype)
    raw = _bytes_of(tensor.array)
    reader.fill(raw, what)
    if dtype == np.bool_:
        np.minimum(raw, 1, out=raw)  # Generated code takes a bool to be 0 or 1.
    return tensor


def _read_names(reader: _Reader, arrays: int) -> list[str]:
    (count,) = reader.numbers("Q", "the count of names")
    if count not in (0, arrays):
        raise reader.refuse(f"it is damaged: it has {arrays:,} arrays but claims {count:,} names")
    names: dict[str, None] = {}
    for position in range(count):
        what = f"name {position}"
        try:
            name = reader.take(reader.numbers("Q", what)[0], what).decode()
        except UnicodeDecodeError:
            raise reader.refuse(f"it is damaged: {what} is not UTF-8") from None
        if name in names:
            raise reader.refuse(f"two arrays are named {name!r}, so one would be lost")
        names[name] = None
    return list(names)


def _bytes_of(array: Array[Any]) -> Array[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def write(stream: BinaryIO, arrays: Sequence[Array[Any]], names: Sequence[str]) -> None:
    """Write the layout that MXNet 1.9.1 writes. `names` is empty, or has one name for each array."""
    if len(arrays) > _MAX_ARRAYS:
        raise BadValueError(f"A .params file holds at most {_MAX_ARRAYS:,} arrays; split these {len(arrays):,}.")
    # Only V3 can hold an array with no axes, and MXNet reads no file that mixes V3 with the others.
    magic = _V2 if all(array.ndim for array in arrays) else _V3
    stream.write(struct.pack("<3Q", _FILE_MAGIC, 0, len(arrays)))
    for array in arrays:
        if array.ndim > _MAX_AXES:
            raise BadValueError(f"A .params file holds at most {_MAX_AXES} axes, and an array has {array.ndim}.")
        code = DTYPE_NAMES.index(array.dtype.name)
        stream.write(struct.pack(f"<I2i{array.ndim}q3i", magic, _DENSE, array.ndim, *array.shape, _CPU, 0, code))
        stream.write(_bytes_of(array).data)
    stream.write(struct.pack("<Q", len(names)))
    stream.writelines(struct.pack("<Q", len(name)) + name for name in map(str.encode, names))
