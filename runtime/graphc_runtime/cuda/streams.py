"""Queues of work for a device, and events in them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from graphc_runtime.cuda.driver import Context, CudaError
from graphc_runtime.cuda.modules import Argument, Kernel

_NON_BLOCKING = 1  # Independent of the legacy default stream, so that other libraries' work does not hold ours up.
_NO_TIMING = 2  # Such events are much cheaper.


class Stream:
    """Work runs in the order that it was put here, some time before `synchronize` returns.

    Device memory is given by its address. A kernel's fault is raised by a later call.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.handle = context.call("cuStreamCreate", _NON_BLOCKING)
        context.release_with(self, "cuStreamDestroy", self.handle)

    def upload(self, address: int, source: NDArray[Any]) -> None:
        """From an ordinary array it may wait for the stream. A pinned one must stay as it is until the copy has run."""
        if size := _contiguous_size(source):
            self._enqueue("cuMemcpyHtoDAsync", address, source.ctypes.data, size)

    def download(self, target: NDArray[Any], address: int, wait: bool = True) -> None:
        """Fill `target`. Without `wait` it should be pinned, and is filled when the copy has run."""
        if size := _contiguous_size(target):
            self._enqueue("cuMemcpyDtoHAsync", target.ctypes.data, address, size)
        if wait:
            self.synchronize()

    def copy(self, target: int, source: int, size: int) -> None:
        """Within a device or between two. It does not wait for the other device's streams: see `wait`."""
        if size:
            self._enqueue("cuMemcpyAsync", target, source, size)

    def fill(self, address: int, byte: int, size: int) -> None:
        if size:
            self._enqueue("cuMemsetD8Async", address, byte, size)

    def fill_words(self, address: int, word: int, count: int) -> None:
        """They have 32 bits."""
        self._enqueue("cuMemsetD32Async", address, word, count)

    def launch(
        self, kernel: Kernel, grid: Sequence[int], block: Sequence[int], arguments: Sequence[Argument], shared: int = 0
    ) -> None:
        """`grid` and `block` have up to three extents; an empty grid launches nothing. `shared` is in bytes."""
        packed = kernel.pack(arguments)
        if all(grid):
            kernel.allow_shared(shared)
            shape = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3]
            pointers = ctypes.addressof(packed)
            try:
                self.context.call("cuLaunchKernel", kernel.handle, *shape, shared, self.handle, pointers, 0)
            except (CudaError, OverflowError) as error:
                kind = type(error) if isinstance(error, CudaError) else CudaError
                raise kind(f"launching {kernel.name} as {tuple(grid)} x {tuple(block)}: {error}") from None

    def record(self, event: Event) -> Event:
        """From now on, `event` happens when the work that is here now has run. Earlier waits for it are unchanged."""
        self._enqueue("cuEventRecord", event.handle)
        return event

    def wait(self, event: Event) -> None:
        """Hold later work back until an event of any stream or device has happened."""
        self.context.call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def synchronize(self) -> None:
        self.context.wait("cuStreamSynchronize", self.handle)

    def _enqueue(self, name: str, *args: object) -> None:
        self.context.call(name, *args, self.handle)


class Event:
    def __init__(self, context: Context, *, is_timed: bool = False) -> None:
        self.context = context
        self.handle = context.call("cuEventCreate", 0 if is_timed else _NO_TIMING)
        context.release_with(self, "cuEventDestroy", self.handle)

    def synchronize(self) -> None:
        self.context.wait("cuEventSynchronize", self.handle)

    def seconds_since(self, earlier: Event) -> float:
        """Both are timed, and have happened."""
        return float(self.context.call("cuEventElapsedTime", earlier.handle, self.handle)) / 1000


def _contiguous_size(array: NDArray[Any]) -> int:
    if not array.flags.c_contiguous:
        raise ValueError("an array that is copied to or from a GPU must be contiguous; use np.ascontiguousarray")
    return array.nbytes
