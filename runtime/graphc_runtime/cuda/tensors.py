"""Tensors in a GPU's memory or in pinned memory, and copies between any two places. Only a read by the host waits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.devices import Device, PinnedMemory, device
from graphc_runtime.cuda.driver import api
from graphc_runtime.cuda.pool import Block
from graphc_runtime.tensor import Tensor, Version, address_of


class DeviceTensor(Tensor):
    """Its elements are at `address` on `gpu`, in memory that `owner` keeps alive.

    `form` is as much host memory, whose pages are not touched until someone asks for `array`. That downloads this
    tensor's part, and `touch` uploads it.
    """

    __slots__ = ("_fetched", "address", "device", "gpu", "owner")
    is_plain = False

    def __init__(self, form: NDArray[Any], gpu: Device, address: int, owner: object, version: Version) -> None:
        self.form, self.version, self._fetched = form, version, -1  # type: ignore[misc]
        self.gpu, self.device, self.address, self.owner = gpu, gpu.index, address, owner

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: np.dtype[Any], index: int) -> DeviceTensor:
        gpu = device(index)
        block = gpu.pool.take(math.prod(shape) * dtype.itemsize)
        return cls(np.empty(shape, dtype), gpu, block.memory.address, block, Version())

    @property
    def array(self) -> NDArray[Any]:  # type: ignore[override]
        if self._fetched != (count := self.version.count):
            self.gpu.stream.download(self.form, self.address)
            self._fetched = count
        return self.form

    def touch(self) -> None:
        self.version.count += 1
        self.gpu.upload(self.address, self.form)
        self._fetched = self.version.count

    def view(self, array: NDArray[Any]) -> DeviceTensor:
        offset = address_of(array) - address_of(self.form) if array.size else 0
        return DeviceTensor(array, self.gpu, self.address + offset, self.owner, self.version)

    def read(self) -> NDArray[Any]:
        self.gpu.stream.download(copy := np.empty_like(self.form), self.address)
        return copy

    def overlaps(self, other: Tensor) -> bool:
        return (
            isinstance(other, DeviceTensor)
            and self.address - other.form.nbytes < other.address < self.address + self.form.nbytes
        )

    def fill(self, value: Any) -> None:
        self.version.count += 1
        element, size, stream = np.array(value, self.dtype), self.form.nbytes, self.gpu.stream
        pattern = element.tobytes()
        if not size or len(set(pattern)) == 1:
            stream.fill(self.address, pattern[0], size)
        elif len(pattern) == 4:
            stream.fill_words(self.address, int(element.view(np.uint32)), size // 4)
        else:
            self.gpu.upload(self.address, element)
            done = len(pattern)
            while done < size:
                stream.copy(self.address + done, self.address, min(done, size - done))
                done *= 2

    def assign(self, source: Tensor) -> None:
        if isinstance(source, DeviceTensor) and source.address == self.address:  # As in `x[0] += 1`.
            return
        self.version.count += 1
        if self.overlaps(source):
            copy = DeviceTensor.empty(source.shape, source.dtype, self.gpu.index)
            load(self.gpu, copy.address, source)
            source = copy
        load(self.gpu, self.address, source)

    def copy_to_host(self, target: Tensor) -> None:
        store(target, self.gpu, self.address)


class PinnedTensor(Tensor):
    """Host memory that a GPU copies while the host goes on. Asking for `array` waits for those copies."""

    __slots__ = ("memory",)
    is_plain = False

    def __init__(self, form: NDArray[Any], memory: PinnedMemory, version: Version) -> None:
        self.form, self.memory, self.version = form, memory, version  # type: ignore[misc]

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Device) -> PinnedTensor:
        block: Block[PinnedMemory] = gpu.pinned_pool.take(math.prod(shape) * dtype.itemsize)
        return cls(np.ndarray(shape, dtype, block.memory.bytes(owner=block)), block.memory, Version())

    @property
    def array(self) -> NDArray[Any]:  # type: ignore[override]
        api()  # A forked child does not have this memory, and gets an error.
        self.memory.wait()
        return self.form

    def view(self, array: NDArray[Any]) -> PinnedTensor:
        return PinnedTensor(array, self.memory, self.version)


def load(gpu: Device, address: int, source: Tensor) -> None:
    """Copy a tensor from anywhere to a device. It may be written or dropped as soon as this returns."""
    if isinstance(source, DeviceTensor):
        gpu.copy(address, source.gpu, source.address, source.form.nbytes)
    elif pinned := _pinned_memory(source):
        with pinned.copied_by(gpu.stream):
            gpu.stream.upload(address, source.form)
    else:
        gpu.upload(address, source.array)


def store(target: Tensor, gpu: Device, address: int) -> None:
    """Copy from a device into a tensor anywhere."""
    target.version.count += 1
    if isinstance(target, DeviceTensor):
        target.gpu.copy(target.address, gpu, address, target.form.nbytes)
    elif pinned := _pinned_memory(target):
        with pinned.copied_by(gpu.stream):
            gpu.stream.download(target.form, address, wait=False)
    else:
        gpu.stream.download(target.array, address)


def _pinned_memory(tensor: Tensor) -> PinnedMemory | None:
    """None too for memory that others share, since they would not wait."""
    return tensor.memory if isinstance(tensor, PinnedTensor) and type(tensor.version) is Version else None
