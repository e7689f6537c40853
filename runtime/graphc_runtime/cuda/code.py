"""A Program's kernels for a GPU. The `address` of a launch is its kernel's position in the Program's `code`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from graphc_runtime.cuda.devices import Device
from graphc_runtime.cuda.modules import Kernel
from graphc_runtime.extents import Dimension, Extent, evaluate

ENTRY = "graphc_kernel"


@dataclass(frozen=True, eq=False)
class DeviceCode:
    """A kernel that takes its pointers and then the values of `dimensions`. Tensors must start at multiples of 16."""

    ptx: str
    dimensions: tuple[Dimension, ...]
    blocks: Extent
    threads: int
    _loaded: dict[Device, Kernel] = field(default_factory=dict)

    def on(self, device: Device) -> Kernel:
        return self._loaded.get(device) or self._loaded.setdefault(device, device.load(self.ptx).kernel(ENTRY))

    def blocks_for(self, sizes: Sequence[int]) -> int:
        return max(0, evaluate(self.blocks, dict(zip(self.dimensions, sizes, strict=True))))
