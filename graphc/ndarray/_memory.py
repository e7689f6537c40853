"""The memory of each kind of context, and waiting for the GPUs that work on it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphc._ir import DType
from graphc.context import _PINNED, Context, _device_of
from graphc_runtime import Tensor, placing

if TYPE_CHECKING:
    from graphc_runtime.cuda import Device


def _gpus_in_use() -> list[Device]:
    from graphc_runtime.cuda import devices_in_use

    return devices_in_use()


def _pinned(shape: tuple[int, ...], dtype: DType) -> Tensor:
    """Starting CUDA for this alone would take seconds, and spoil the process for `fork`."""
    from graphc_runtime.cuda.tensors import PinnedTensor

    gpus = _gpus_in_use()
    return PinnedTensor.empty(shape, dtype, gpus[0]) if gpus else placing.empty(shape, dtype, None)


def zeros(shape: tuple[int, ...], dtype: DType, ctx: Context) -> Tensor:
    if ctx.device_typeid != _PINNED:
        return placing.zeros(shape, dtype, _device_of(ctx))
    (tensor := _pinned(shape, dtype)).fill(0)
    return tensor


def copy_on(source: Tensor, ctx: Context) -> Tensor:
    if ctx.device_typeid != _PINNED:
        return placing.copy_on(source, _device_of(ctx))
    (tensor := _pinned(source.shape, source.dtype)).assign(source)
    return tensor


def wait_for(device: int | None) -> None:
    """None stands for every GPU."""
    for gpu in _gpus_in_use():
        if device in (None, gpu.index):
            gpu.stream.synchronize()
