"""Devices and their memory."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.driver import Context, CudaError, NoDeviceError, OutOfMemoryError, api, call
from graphc_runtime.cuda.modules import Module
from graphc_runtime.cuda.pool import Pool
from graphc_runtime.cuda.staging import PART_BYTES, PARTS, Staging
from graphc_runtime.cuda.streams import Event, Stream
from graphc_runtime.forking import cached_property, new_lock

_PORTABLE = 1  # CU_MEMHOSTALLOC_PORTABLE: pinned for every device.

_devices: dict[int, Device] = {}
_lock = new_lock()


def device_count() -> int:
    try:
        return int(call("cuDeviceGetCount"))
    except NoDeviceError:
        return 0


def device(index: int) -> Device:
    """The one object for GPU `index`."""
    if found := _devices.get(index):
        return found
    with _lock:
        if index not in _devices:
            try:
                count = call("cuDeviceGetCount")
            except NoDeviceError as error:
                raise NoDeviceError(f"gpu({index}) cannot be used: {error}") from None
            if not 0 <= index < count:
                raise NoDeviceError(f"there is no gpu({index}): this machine has {count}, numbered from 0")
            _devices[index] = Device(index)
        return _devices[index]


def devices_in_use() -> list[Device]:
    """Those that this process has started. Asking starts none."""
    return [each for each in list(_devices.values()) if not each.context.is_inherited]


class Device:
    """All work goes to its one `stream`, so a block of `pool` may serve again as soon as its last use is queued."""

    def __init__(self, index: int) -> None:
        self.handle = handle = call("cuDeviceGet", index)

        def attribute(name: str) -> int:
            which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call("cuDeviceGetAttribute", which, handle))

        self.index = index
        self.name: str = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
        self.sm = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.context = Context(handle, self._reclaim)
        self.stream = Stream(self.context)
        self.pool, self.pinned_pool = Pool(self.allocate), Pool(partial(PinnedMemory, self.context))
        self._mark = Event(self.context)
        self._peers = {self}

    def __repr__(self) -> str:
        return f"gpu({self.index})"

    def memory_info(self) -> tuple[int, int]:
        """Free and total bytes."""
        free, total = self.context.call("cuMemGetInfo")
        return free, total

    def allocate(self, size: int) -> Memory:
        """`size` bytes of undefined contents, at a multiple of 256."""
        try:
            return Memory(self, size)
        except OutOfMemoryError:
            free, total = self.memory_info()
            raise OutOfMemoryError(
                f"{self} is out of memory: {size / 2**20:,.1f} MB were asked for, and {free / 2**20:,.1f} of "
                f"{total / 2**20:,.0f} MB are free; use a smaller batch, or drop arrays that are no longer needed"
            ) from None

    def release_idle(self) -> None:
        self.pool.release()
        self.pinned_pool.release()

    def _reclaim(self) -> None:
        gc.collect()  # Memory may be held only by cycles of garbage.
        self.release_idle()

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """It is freed with the last view of the array."""
        memory = PinnedMemory(self.context, size)
        return np.frombuffer(memory.bytes(owner=memory), np.uint8)

    def load(self, ptx: str) -> Module:
        return Module(self.context, ptx)

    @cached_property
    def _staging(self) -> Staging:
        return Staging(self.stream, self.pinned(PARTS * PART_BYTES))

    def upload(self, address: int, source: NDArray[Any]) -> None:
        """Without waiting. `source` may be changed as soon as this returns."""
        api()  # A forked child does not have the pinned memory, and gets an error.
        self._staging.upload(address, source)

    def copy(self, target: int, holder: Device, source: int, size: int) -> None:
        """From the memory of `holder`: after the work that it has been given, and before what it gets next."""
        if holder is self:
            self.stream.copy(target, source, size)
            return
        if holder not in self._peers:
            self._peers.add(holder)
            if call("cuDeviceCanAccessPeer", self.handle, holder.handle):
                # Another library may have enabled it, or there may be too many peers. Copies work all the same.
                with suppress(CudaError):
                    self.context.call("cuCtxEnablePeerAccess", holder.context.handle, 0)
        self.stream.wait(holder.mark())
        self.stream.copy(target, source, size)
        holder.stream.wait(self.mark())

    def mark(self) -> Event:
        """An event after all the work so far, to wait for at once: the next call moves it on."""
        return self.stream.record(self._mark)


class Memory:
    """Device memory, for as long as this object lives. Freeing it waits for the work that is under way."""

    def __init__(self, device: Device, size: int) -> None:
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        self.size, context = size, device.context
        # The driver refuses 0 bytes, and may call a size near 2**64 invalid. No GPU has 2**44.
        self.address = int(context.call("cuMemAlloc", min(max(size, 1), 2**44)))
        context.release_when_idle(self, partial(context.call, "cuMemFree", self.address))


class PinnedMemory:
    """Host memory that every GPU can copy by itself, for as long as this object lives."""

    def __init__(self, context: Context, size: int) -> None:
        self.size, self.address = size, int(context.call("cuMemHostAlloc", max(size, 1), _PORTABLE))
        self._copies: dict[Stream, Event] = {}
        self._is_busy = False
        context.release_when_idle(self, partial(_free_pinned, context, self.address, self._copies))

    def bytes(self, owner: object) -> Any:
        """A buffer on it, which keeps `owner` alive."""
        buffer = (ctypes.c_uint8 * self.size).from_address(self.address)
        vars(buffer)["owner"] = owner
        return buffer

    @contextmanager
    def copied_by(self, stream: Stream) -> Iterator[None]:
        """Around the queueing of a copy to or from it."""
        for other, event in list(self._copies.items()):
            if other is not stream:
                stream.wait(event)
        yield
        self._copies[stream] = stream.record(self._copies.get(stream) or Event(stream.context))
        self._is_busy = True

    def wait(self) -> None:
        if self._is_busy:
            for event in list(self._copies.values()):
                event.synchronize()
            self._is_busy = False


def _free_pinned(context: Context, address: int, copies: dict[Stream, Event]) -> None:
    for stream in copies:  # Not its events, which the garbage collector may have destroyed first.
        stream.synchronize()
    context.call("cuMemFreeHost", address)
