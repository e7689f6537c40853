"""The `.params` format, between bytes and numpy arrays. docs/formats.md has the layout."""

import io
import math
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.ndarray import _compressed
from graphc.ndarray._compressed import CSR, STORAGE_TYPES, Compressed
from graphc.ndarray._dtypes import NAMES as DTYPE_NAMES
from graphc.ndarray._dtypes import as_dtype
from graphc_runtime import Tensor

_FILE_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE = 0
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
    """`read_stored`, with sparse arrays made dense."""
    stored, names = read_stored(stream, source)
    try:
        return [Tensor(each.dense()) if isinstance(each, Compressed) else each for each in stored], names
    except (MemoryError, ValueError):
        raise MXNetError(f"Cannot load {source}: a sparse array is too large to make dense; use mx.nd.load.") from None


def read_stored(stream: BinaryIO, source: str) -> tuple[list[Tensor | Compressed], list[str]]:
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


def _read_array(reader: _Reader, what: str) -> Tensor | Compressed:
    (magic,) = reader.numbers("I", what)
    (storage,) = reader.numbers("i", what) if magic in (_V2, _V3) else (_DENSE,)
    if not -1 <= storage < len(STORAGE_TYPES):  # An array with no shape has no storage type either.
        raise reader.refuse(f"it is damaged: {what} has the unknown storage type {storage}")
    if storage > _DENSE:
        return _read_sparse(reader, STORAGE_TYPES[storage], what)
    shape = _read_shape(reader, magic, what)
    if shape is None:
        return Tensor(np.empty(0, np.float32))
    reader.numbers("2i", what)
    return _read_elements(reader, shape, _read_dtype(reader, what), what)


def _read_sparse(reader: _Reader, stype: str, what: str) -> Compressed:
    stored_shape, shape = (_read_shape(reader, _V2, what) or (0,) for _ in range(2))
    reader.numbers("2i", what)
    layouts = [(_read_dtype(reader, what), stored_shape)]
    for _ in range(2 if stype == CSR else 1):
        layouts.append((_read_dtype(reader, what), _read_shape(reader, _V2, what) or (0,)))
        if layouts[-1][0] != np.int64:
            raise reader.refuse(f"it is damaged: the indices of {what} are {layouts[-1][0]}, not int64")
    values, *indices = (_read_elements(reader, extents, dtype, what).array for dtype, extents in layouts)
    try:
        if stype == CSR:
            return _compressed.checked_csr(shape, values, indices[1], indices[0])
        return _compressed.checked_rows(shape, values, indices[0])
    except BadValueError as error:
        raise reader.refuse(f"it is damaged: {what} is no valid sparse array. {str(error).rstrip('.')}") from None


def _read_shape(reader: _Reader, magic: int, what: str) -> tuple[int, ...] | None:
    """None stands for an array that was saved before it had a shape."""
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


def _read_dtype(reader: _Reader, what: str) -> np.dtype[Any]:
    (code,) = reader.numbers("i", what)
    if not 0 <= code < len(DTYPE_NAMES):
        raise reader.refuse(f"it is damaged: {what} has the unknown dtype code {code}")
    return as_dtype(DTYPE_NAMES[code])


def _read_elements(reader: _Reader, shape: tuple[int, ...], dtype: np.dtype[Any], what: str) -> Tensor:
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


def write(stream: BinaryIO, arrays: Sequence[Array[Any] | Compressed], names: Sequence[str]) -> None:
    """Write the layout that MXNet 1.9.1 writes. `names` is empty, or has one name for each array."""
    if len(arrays) > _MAX_ARRAYS:
        raise BadValueError(f"A .params file holds at most {_MAX_ARRAYS:,} arrays; split these {len(arrays):,}.")
    # Only V3 can hold an array with no axes, and MXNet reads no file that mixes V3 with the others.
    magic = _V2 if all(array.shape for array in arrays) else _V3
    stream.write(struct.pack("<3Q", _FILE_MAGIC, 0, len(arrays)))
    for array in arrays:
        if isinstance(array, Compressed):
            values, indices = array.values, [each for each in (array.indptr, array.indices) if each is not None]
            start = struct.pack("<Ii", _V2, STORAGE_TYPES.index(array.stype)) + _packed_shape(values.shape)
        else:
            values, indices, start = array, [], struct.pack("<Ii", magic, _DENSE)
        stream.write(start + _packed_shape(array.shape) + struct.pack("<2i", _CPU, 0) + _packed_dtype(values))
        stream.writelines(_packed_dtype(each) + _packed_shape(each.shape) for each in indices)
        stream.writelines(_bytes_of(each).data for each in (values, *indices))
    stream.write(struct.pack("<Q", len(names)))
    stream.writelines(struct.pack("<Q", len(name)) + name for name in map(str.encode, names))


def _packed_shape(shape: tuple[int, ...]) -> bytes:
    if len(shape) > _MAX_AXES:
        raise BadValueError(f"A .params file holds at most {_MAX_AXES} axes, and an array has {len(shape)}.")
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _packed_dtype(array: Array[Any]) -> bytes:
    return struct.pack("<i", DTYPE_NAMES.index(array.dtype.name))


def without_role(name: str) -> str:
    """A name from a checkpoint, less its "arg:" or "aux:"."""
    return name[4:] if name.startswith(("arg:", "aux:")) else name
