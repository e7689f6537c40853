"""Devices and their memory."""

from __future__ import annotations

import ctypes
import gc
import threading

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.driver import Context, NoDeviceError, OutOfMemoryError, api, call
from graphc_runtime.cuda.modules import Module
from graphc_runtime.cuda.streams import Stream

_PORTABLE = 1  # CU_MEMHOSTALLOC_PORTABLE: pinned for every device.

_devices: dict[int, Device] = {}
_lock = threading.Lock()


def device_count() -> int:
    try:
        return int(call("cuDeviceGetCount"))
    except NoDeviceError:
        return 0


def device(index: int) -> Device:
    """The one object for GPU `index`."""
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


class Device:
    def __init__(self, index: int) -> None:
        handle = call("cuDeviceGet", index)

        def attribute(name: str) -> int:
            which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call("cuDeviceGetAttribute", which, handle))

        self.index = index
        self.name: str = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
        self.sm = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.context = Context(handle)
        self.stream = self.new_stream()

    def __repr__(self) -> str:
        return f"gpu({self.index})"

    def memory_info(self) -> tuple[int, int]:
        """Free and total bytes."""
        self.context.release_dropped()
        free, total = self.context.call("cuMemGetInfo")
        return free, total

    def allocate(self, size: int) -> Memory:
        """`size` bytes of undefined contents, at a multiple of 256."""
        try:
            return Memory(self, size)
        except OutOfMemoryError:
            gc.collect()  # Memory may be held only by cycles of garbage.
        free, total = self.memory_info()
        try:
            return Memory(self, size)
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"{self} is out of memory: {size / 2**20:,.1f} MB were asked for, and {free / 2**20:,.1f} of "
                f"{total / 2**20:,.0f} MB are free; use a smaller batch, or drop arrays that are no longer needed"
            ) from None

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """Host memory that copies need not stage. It is freed with the last view of the array."""
        address = int(self.context.call("cuMemHostAlloc", max(size, 1), _PORTABLE))
        owner = (ctypes.c_uint8 * size).from_address(address)
        self.context.release_with(owner, "cuMemFreeHost", address)
        return np.frombuffer(memoryview(owner), np.uint8)

    def new_stream(self) -> Stream:
        return Stream(self.context)

    def load(self, ptx: str) -> Module:
        return Module(self.context, ptx)

    def synchronize(self) -> None:
        self.context.call("cuCtxSynchronize")


class Memory:
    """Device memory, for as long as this object lives. Freeing it waits for the work that is under way."""

    def __init__(self, device: Device, size: int) -> None:
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        self.device, self.size = device, size
        # The driver refuses 0 bytes, and takes no more than a size_t.
        self.address = int(device.context.call("cuMemAlloc", min(max(size, 1), 2**63)))
        self.free = device.context.release_with(self, "cuMemFree", self.address)
