"""The safetensors format: a u64 length, a JSON header of that length, and the elements.

The `safetensors` package is no dependency: its numpy side has no bfloat16, and the format is this small.
"""

import io
import json
import math
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.ndarray._dtypes import as_dtype
from graphc_runtime import Tensor

MOST_HEADER_BYTES = 100_000_000  # The format's own limit.

_METADATA = "__metadata__"
_DTYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16", "BOOL": "bool"} | {
    f"{code}{bits}": f"{name}{bits}" for code, name in (("I", "int"), ("U", "uint")) for bits in (8, 16, 32, 64)
}
_CODES = {name: code for code, name in _DTYPES.items()}


def is_start(start: bytes) -> bool:
    return start[8:9] == b"{" and start[4:8] == bytes(4)


def read(stream: BinaryIO, source: str) -> tuple[dict[str, Tensor], Any]:
    """The arrays, and the header's metadata."""
    try:
        return _read(stream)
    except ValueError as error:
        raise MXNetError(f"Cannot load {source}: {error}.") from None


def _read(stream: BinaryIO) -> tuple[dict[str, Tensor], Any]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    start = 8 + int.from_bytes(stream.read(8), "little")
    if start > min(size, MOST_HEADER_BYTES):
        raise ValueError(f"it is truncated or damaged: its header claims {start:,} bytes, and the file has {size:,}")
    try:
        header = json.loads(stream.read(start - 8), object_pairs_hook=_distinct)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError("it is damaged: its header is not JSON") from None
    texts = header.pop(_METADATA, None) or {}
    records = {name: _record(name, raw) for name, raw in header.items()}
    end = 0
    for first, length, name in sorted((first, length, name) for name, (first, length, _, _) in records.items()):
        if first != end:  # Overlaps would let a small file claim any amount of memory.
            raise ValueError(f"it is damaged: {name!r} does not start where the array before it ends")
        end += length
    if start + end != size:
        raise ValueError(f"it is truncated or damaged: its header describes {start + end:,} bytes, and it has {size:,}")
    tensors = {}
    for name, (first, length, shape, dtype) in records.items():
        tensors[name] = Tensor.zeros(shape, dtype)
        raw = tensors[name].array.reshape(-1).view(np.uint8)
        stream.seek(start + first)
        if stream.readinto(raw) != length:  # type: ignore[attr-defined]
            raise ValueError(f"it was truncated while {name!r} was being read")
        if dtype == np.bool_:
            np.minimum(raw, 1, out=raw)  # Generated code takes a bool to be 0 or 1.
    return tensors, texts


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it is damaged: its header has a name twice")
    return found


def _record(name: str, raw: Any) -> tuple[int, int, list[int], np.dtype[Any]]:
    """An array's offset, byte count, shape and dtype."""
    match raw:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(first), int(last)]}:
            if code not in _DTYPES:
                raise ValueError(f"{name!r} has the dtype {code!r:.20}; the supported ones are {', '.join(_DTYPES)}")
            dtype = as_dtype(_DTYPES[code])
            sound = len(shape) <= 32 and all(type(n) is int and n >= 0 for n in shape)
            if sound and math.prod(shape) * dtype.itemsize == last - first:
                return first, last - first, shape, dtype
    raise ValueError(f"it is damaged: the dtype, shape and offsets of {name!r} are missing or disagree")


def write(stream: BinaryIO, arrays: Mapping[str, Array[Any]], texts: Mapping[str, str]) -> None:
    if _METADATA in arrays:
        raise BadValueError(f"safetensors reserves the name {_METADATA!r}; rename that parameter.")
    header: dict[str, Any] = {_METADATA: dict(texts)} if texts else {}
    ordered, end = sorted(arrays.items(), key=lambda item: -item[1].itemsize), 0  # Keeps each aligned.
    for name, array in ordered:
        offsets = [end, end + array.nbytes]
        header[name] = {"dtype": _CODES[array.dtype.name], "shape": array.shape, "data_offsets": offsets}
        end += array.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    stream.write(struct.pack("<Q", len(text)) + text)
    for _, array in ordered:
        stream.write(array.reshape(-1).view(np.uint8).data)
