"""Queues of work for a device, and recordings of them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from graphc_runtime.cuda.driver import Context, CudaError, api
from graphc_runtime.cuda.modules import Argument, Kernel

_NON_BLOCKING = 1  # Independent of the legacy default stream, whose use by others would spoil a capture.


class Stream:
    """Work runs in the order that it was put here, some time before `synchronize` returns.

    Device memory is given by its address. A kernel's fault is raised by a later call.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.handle = context.call("cuStreamCreate", _NON_BLOCKING)
        context.release_with(self, "cuStreamDestroy", self.handle)
        self._captured: list[object] | None = None

    def upload(self, address: int, source: NDArray[Any]) -> None:
        """An ordinary array may be changed as soon as this returns, a pinned one only after the copy has run."""
        if size := _contiguous_size(source):
            self._enqueue("cuMemcpyHtoDAsync", address, source.ctypes.data, size, uses=source)

    def download(self, target: NDArray[Any], address: int, wait: bool = True) -> None:
        """Fill `target`. Without `wait` it should be pinned, and is filled when the copy has run."""
        if not target.flags.writeable:
            raise ValueError("cannot copy from a GPU into a read-only array")
        if size := _contiguous_size(target):
            self._enqueue("cuMemcpyDtoHAsync", target.ctypes.data, address, size, uses=target)
        if wait:
            self.synchronize()

    def copy(self, target: int, source: int, size: int) -> None:
        """Within a device or between two. It does not wait for the other device's streams: see `wait`."""
        if size:
            self._enqueue("cuMemcpyAsync", target, source, size)

    def fill(self, address: int, byte: int, size: int) -> None:
        if size:
            self._enqueue("cuMemsetD8Async", address, byte, size)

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
            self._keep(kernel)

    def capture(self, enqueue: Callable[[], object]) -> Graph:
        """Record the work that `enqueue` puts on this stream, and run none of it.

        Addresses and arguments are fixed, so the device memory must outlive the graph. Arrays that are copied must be
        pinned, and are read and written at each replay. No other thread may use this stream meanwhile.
        """
        with self.context.capturing():
            mode = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            self.context.call("cuStreamBeginCapture", self.handle, mode)
            used = self._captured = []
            try:
                enqueue()
            except BaseException:
                with suppress(CudaError):
                    self.context.call("cuGraphDestroy", self.context.call("cuStreamEndCapture", self.handle))
                raise
            finally:
                self._captured = None
            return Graph(self.context, self.context.call("cuStreamEndCapture", self.handle), used)

    def replay(self, graph: Graph) -> None:
        self._enqueue("cuGraphLaunch", graph.handle)

    def record(self) -> Event:
        """An event that happens when the work that is here now has run."""
        event = Event(self.context)
        self._enqueue("cuEventRecord", event.handle)
        return event

    def wait(self, event: Event) -> None:
        """Hold later work back until an event of any stream or device has happened."""
        self.context.call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def synchronize(self) -> None:
        self.context.call("cuStreamSynchronize", self.handle)

    def _enqueue(self, name: str, *args: object, uses: object = None) -> None:
        self.context.call(name, *args, self.handle)
        self._keep(uses)

    def _keep(self, used: object) -> None:
        if self._captured is not None:
            self._captured.append(used)


class Event:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.handle = context.call("cuEventCreate", 0)
        context.release_with(self, "cuEventDestroy", self.handle)

    def synchronize(self) -> None:
        self.context.call("cuEventSynchronize", self.handle)

    def seconds_since(self, earlier: Event) -> float:
        self.synchronize()
        return float(self.context.call("cuEventElapsedTime", earlier.handle, self.handle)) / 1000


class Graph:
    """Captured work, which `Stream.replay` launches with one call. It keeps its kernels and host arrays alive."""

    def __init__(self, context: Context, recording: object, used: list[object]) -> None:
        self._used = used
        try:
            self.handle = context.call("cuGraphInstantiate", recording, 0)
        finally:
            context.call("cuGraphDestroy", recording)
        context.release_with(self, "cuGraphExecDestroy", self.handle)


def _contiguous_size(array: NDArray[Any]) -> int:
    if not array.flags.c_contiguous:
        raise ValueError("an array that is copied to or from a GPU must be contiguous; use np.ascontiguousarray")
    return array.nbytes
