"""Copies on a device of tensors that its kernels cannot use where they are. Their versions keep them current."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakValueDictionary

from graphc_runtime.cuda.devices import Device
from graphc_runtime.cuda.tensors import DeviceTensor, load, store
from graphc_runtime.forking import new_lock
from graphc_runtime.tensor import Tensor, address_of

_ALIGNMENT = 16  # What kernels assume of every tensor.


def address_on(device: Device, tensor: Tensor) -> int | None:
    """None if the tensor is elsewhere, or is a view that starts at an odd place."""
    is_usable = isinstance(tensor, DeviceTensor) and tensor.gpu is device and not tensor.address % _ALIGNMENT
    return tensor.address if is_usable else None  # type: ignore[attr-defined]


class Mirror:
    """Whatever a Program writes here goes back to the tensor at once."""

    def __init__(self, tensor: Tensor, device: Device) -> None:
        self._tensor, self._device, self.memory = tensor, device, device.allocate(tensor.form.nbytes)
        self._seen: int | None = None

    def refresh(self) -> None:
        if self._seen != (count := self._tensor.version.count):
            load(self._device, self.memory.address, self._tensor)
            self._seen = count

    def write_back(self) -> None:
        store(self._tensor, self._device, self.memory.address)
        self._seen = self._tensor.version.count


_mirrors: WeakValueDictionary[tuple[object, ...], Mirror] = WeakValueDictionary()
_lock = new_lock()


def _key(tensor: Tensor, device: Device) -> tuple[object, ...]:
    return device, tensor.version, address_of(tensor.form), tensor.form.nbytes


def mirror_of(tensor: Tensor, device: Device) -> Mirror:
    """Views of the same bytes share one, for as long as any Program is bound to it."""
    key = _key(tensor, device)
    with _lock:
        return _mirrors.get(key) or _mirrors.setdefault(key, Mirror(tensor, device))


def refresh(tensors: Iterable[Tensor], device: Device) -> None:
    """Start the copies now. One that starts later waits for all that the source's GPU was given meanwhile."""
    for tensor in tensors:
        if mirror := _mirrors.get(_key(tensor, device)):
            mirror.refresh()
