"""Messages between a loader and its worker.

Each is written to a file in memory, and only that file's descriptor goes through the socket. So a sender never waits
for the reader, and one that is killed leaves no half of a message.
"""

import io
import os
import pickle
import socket
import struct
import tempfile
import weakref
from typing import Any, BinaryIO

import numpy as np

from graphc.context import cpu
from graphc.ndarray import NDArray
from graphc_runtime import Tensor

_OFFSET = struct.Struct("<Q")
_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


def _new_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("graphc-batch"), "w+b")
    return tempfile.TemporaryFile()


class _Writer(pickle.Pickler):
    """Writes arrays straight to the file, and leaves only their descriptions in the pickle."""

    def __init__(self, text: BinaryIO, file: BinaryIO) -> None:
        super().__init__(text, pickle.HIGHEST_PROTOCOL)
        self._file = file

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not NDArray:
            return None
        array, start = obj._tensor.array, self._file.tell()
        self._file.write(array.reshape(-1).view(np.uint8).data)
        return start, array.shape, array.dtype, cpu() if obj.context.device_type == "cpu_shared" else obj.context


class _Reader(pickle.Unpickler):
    def __init__(self, text: BinaryIO, file: io.BufferedReader) -> None:
        super().__init__(text)
        self._file = file

    def persistent_load(self, pid: Any) -> NDArray:
        start, shape, dtype, ctx = pid
        array = np.empty(shape, dtype)
        self._file.seek(start)
        self._file.readinto(array.reshape(-1).view(np.uint8).data)
        return NDArray(Tensor(array), ctx)


class Channel:
    """One end. Reading raises EOFError once the other end is closed."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)
        self._socket = end
        _channels.add(self)

    @classmethod
    def pair(cls) -> "tuple[Channel, Channel]":
        first, second = socket.socketpair()
        return cls(first), cls(second)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def close_others(self) -> None:
        """A forked process must, or those ends would outlive their owners and hide their deaths."""
        for channel in list(_channels):
            if channel is not self:
                channel.close()

    def send(self, message: Any) -> None:
        with _new_file() as file:
            text = io.BytesIO()
            _Writer(text, file).dump(message)
            file.write(text.getvalue() + _OFFSET.pack(file.tell()))
            file.flush()
            socket.send_fds(self._socket, [b"."], [file.fileno()])

    def receive(self) -> Any:
        mark, descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
        if not mark:
            raise EOFError
        if not descriptors:
            raise OSError("A batch was lost, as this process has too many open files; raise the limit with ulimit -n.")
        with open(descriptors[0], "rb") as file:
            file.seek(-_OFFSET.size, os.SEEK_END)
            file.seek(*_OFFSET.unpack(file.read()))
            return _Reader(io.BytesIO(file.read()), file).load()
