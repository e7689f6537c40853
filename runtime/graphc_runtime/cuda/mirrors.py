"""Copies of tensors on a device, which their versions keep current."""

from __future__ import annotations

import threading
from weakref import WeakValueDictionary

from graphc_runtime.cuda.devices import Device
from graphc_runtime.cuda.streams import Stream
from graphc_runtime.tensor import Tensor, address_of


class Mirror:
    """A tensor's bytes on one device. The host's are the master copy: whatever a Program writes goes back to them."""

    def __init__(self, tensor: Tensor, device: Device) -> None:
        self._tensor, self.memory = tensor, device.allocate(tensor.array.nbytes)
        self._seen: int | None = None
        self._lock = threading.Lock()

    def refresh(self, stream: Stream) -> None:
        """Afterwards any stream may read it."""
        if self._seen != self._tensor.version.count:
            with self._lock:
                if self._seen != (count := self._tensor.version.count):
                    stream.upload(self.memory.address, self._tensor.array)
                    stream.synchronize()
                    self._seen = count

    def write_back(self, stream: Stream) -> None:
        """The writer has bumped the version already."""
        stream.download(self._tensor.array, self.memory.address)
        self._seen = self._tensor.version.count


_mirrors: WeakValueDictionary[tuple[object, ...], Mirror] = WeakValueDictionary()
_lock = threading.Lock()


def mirror_of(tensor: Tensor, device: Device) -> Mirror:
    """Views of the same bytes share one, for as long as any Program is bound to it."""
    key = device, tensor.version, address_of(tensor.array), tensor.array.nbytes
    with _lock:
        return _mirrors.get(key) or _mirrors.setdefault(key, Mirror(tensor, device))
