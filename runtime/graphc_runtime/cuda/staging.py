"""Uploads that do not wait. A copy from ordinary memory may wait for its stream, so it goes through pinned memory."""

from __future__ import annotations

import threading
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.streams import Event, Stream

PARTS, PART_BYTES = 8, 4 << 20
_ALIGNMENT = 256


class Staging:
    """A ring of parts. The host waits only when it is a whole ring ahead of the device."""

    def __init__(self, stream: Stream, pinned: NDArray[np.uint8]) -> None:
        self._stream, self._lock, self._used = stream, threading.Lock(), 0
        self._parts = deque((part, Event(stream.context)) for part in np.split(pinned, PARTS))

    def upload(self, address: int, source: NDArray[Any]) -> None:
        """`source` may be changed as soon as this returns."""
        contents = np.ascontiguousarray(source).reshape(-1).view(np.uint8)
        with self._lock:
            for start in range(0, contents.size, PART_BYTES):
                piece = contents[start : start + PART_BYTES]
                place = self._room(piece.size)
                place[:] = piece
                self._stream.upload(address + start, place)

    def _room(self, size: int) -> NDArray[np.uint8]:
        if self._used + size > PART_BYTES:
            self._stream.record(self._parts[0][1])
            self._parts[1][1].synchronize()
            self._parts.rotate(-1)
            self._used = 0
        start, self._used = self._used, self._used - (-size // _ALIGNMENT) * _ALIGNMENT
        return self._parts[0][0][start : start + size]
