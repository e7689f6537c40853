"""Reading an ONNX file's large tensors straight into their own memory.

protobuf would copy them three times. So the few messages around them are walked here, and protobuf gets the rest of the
file, with a random token in place of each tensor's bytes.
"""

import os
from io import BufferedReader
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.tensor import allocate

LEAST_BYTES = 1 << 16

_WAY = (7, 5, 9)  # The field numbers of ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

Weights = dict[bytes, NDArray[np.uint8]]


class _UnexpectedError(Exception):
    """protobuf is to judge this file."""


def split_weights(path: Path) -> tuple[bytes, Weights]:
    """The file without its large tensors' bytes, and those bytes by their tokens."""
    with open(path, "rb") as file:
        if file.seekable():
            weights: Weights = {}
            try:
                return _message(file, os.fstat(file.fileno()).st_size, _WAY, weights), weights
            except _UnexpectedError:
                file.seek(0)
        return file.read(), {}


def _message(file: BufferedReader, left: int, way: tuple[int, ...], weights: Weights) -> bytes:
    pieces: list[bytes] = []
    while left > 0:
        tag, head = _varint(file)
        kind, size, count = tag & 7, _FIXED_BYTES.get(tag & 7, 0), b""
        if kind in (_VARINT, _SIZED):
            number, count = _varint(file)
            size = number if kind == _SIZED else 0
        left -= len(head) + len(count) + size
        if left < 0 or tag >> 3 == 0 or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise _UnexpectedError
        if tag >> 3 == way[0] and size >= LEAST_BYTES:
            contents = _message(file, size, way[1:], weights) if way[1:] else _token(file, size, weights)
            pieces += head, _encoded(len(contents)), contents
        else:
            pieces += head, count, file.read(size)
    return b"".join(pieces)


def _token(file: BufferedReader, size: int, weights: Weights) -> bytes:
    token = os.urandom(16)
    weights[token] = allocate(size)
    if file.readinto(weights[token].data) != size:
        raise _UnexpectedError
    return token


def _varint(file: BufferedReader) -> tuple[int, bytes]:
    """Its value and its bytes."""
    number, encoded = 0, b""
    while len(encoded) < 10 and (byte := file.read(1)):
        number, encoded = number | (byte[0] & 0x7F) << 7 * len(encoded), encoded + byte
        if byte[0] < 0x80:
            return number, encoded
    raise _UnexpectedError


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encoded(number >> 7)
