"""The GPUs as targets, and running Programs on them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from graphc.base import MXNetError
from graphc_kernels.cuda.target import Gpu, describe_gpu
from graphc_runtime import Tensor, cuda
from graphc_runtime.binding import Shapes
from graphc_runtime.cuda import mirrors
from graphc_runtime.cuda.instance import DeviceInstance, DeviceWorkspace
from graphc_runtime.instance import Workspace
from graphc_runtime.program import Program


@functools.cache
def target_of(device: int) -> Gpu:
    """Raises if there is no such GPU, or if it cannot be used."""
    try:
        found = cuda.device(device)
    except cuda.NoDeviceError as error:
        raise MXNetError(str(error)) from None
    try:
        return describe_gpu(found.sm, found.multiprocessors)
    except ValueError as error:
        raise MXNetError(f"{found}, a {found.name}, cannot be used: {error}") from None


def count() -> int:
    return cuda.device_count()


def memory_info(device: int) -> tuple[int, int]:
    return cuda.device(device).memory_info()


def release_idle() -> None:
    for device in cuda.devices_in_use():
        device.release_idle()


def prefetch(tensors: Iterable[Tensor], device: int) -> None:
    """Start to copy those that Programs on `device` are bound to, and that have changed."""
    mirrors.refresh(tensors, cuda.device(device))


_workspaces: WeakKeyDictionary[Workspace, dict[int, DeviceWorkspace]] = WeakKeyDictionary()


def instantiate_on(
    device: int,
    program: Program,
    tensors: Mapping[str, Tensor],
    host_state: dict[Any, Any],
    memory: Workspace,
    lent: Shapes | None,
) -> DeviceInstance:
    """`memory` stands for an arena on each device."""
    arenas = _workspaces.setdefault(memory, {})
    if device not in arenas:
        arenas[device] = DeviceWorkspace(cuda.device(device))
    return DeviceInstance(program, tensors, arenas[device], host_state, lent)
