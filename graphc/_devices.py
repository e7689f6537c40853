"""Running Programs on GPUs, with the driver's errors as graphc's own."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from graphc.base import MXNetError
from graphc_kernels.cuda.target import Gpu, describe_gpu
from graphc_runtime import Tensor, cuda
from graphc_runtime.binding import Shapes
from graphc_runtime.cuda.instance import DeviceInstance, DeviceWorkspace
from graphc_runtime.instance import Workspace
from graphc_runtime.program import Program


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except cuda.CudaError as error:
        raise MXNetError(str(error)) from error


@functools.cache
@_reporting()
def target_of(device: int) -> Gpu:
    """Raises if there is no such GPU, or if it cannot be used."""
    found = cuda.device(device)
    try:
        return describe_gpu(found.sm, found.multiprocessors)
    except ValueError as error:
        raise MXNetError(f"{found}, a {found.name}, cannot be used: {error}") from None


@_reporting()
def count() -> int:
    return cuda.device_count()


@_reporting()
def memory_info(device: int) -> tuple[int, int]:
    return cuda.device(device).memory_info()


class _Instance(DeviceInstance):
    def run(self, stage: str) -> None:
        with _reporting():
            super().run(stage)

    def run_on(self, stage: str, arrays: Sequence[NDArray[Any]]) -> None:
        with _reporting():
            super().run_on(stage, arrays)

    def resized(self, lent: Shapes) -> Self:
        with _reporting():
            return super().resized(lent)

    def rebind(self, name: str, tensor: Tensor) -> None:
        with _reporting():
            super().rebind(name, tensor)


_workspaces: WeakKeyDictionary[Workspace, dict[int, DeviceWorkspace]] = WeakKeyDictionary()


@_reporting()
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
    return _Instance(program, tensors, arenas[device], host_state, lent)
