"""Making and copying tensors wherever they are. A `device` is the number of a GPU, or None for the host."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc_runtime import recycling
from graphc_runtime.tensor import Tensor

if TYPE_CHECKING:
    from graphc_runtime.cuda.tensors import DeviceTensor


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], device: int | None) -> Tensor:
    return Tensor(recycling.empty(shape, dtype)) if device is None else _device_tensor().empty(shape, dtype, device)


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any], device: int | None) -> Tensor:
    return Tensor.zeros(shape, dtype) if device is None else full(shape, dtype, device, 0)


def full(shape: tuple[int, ...], dtype: np.dtype[Any], device: int | None, value: float) -> Tensor:
    tensor = empty(shape, dtype, device)
    tensor.fill(value)
    return tensor


def copy_on(source: Tensor, device: int | None) -> Tensor:
    """A copy in C order."""
    if device is None and source.form.nbytes < recycling.SMALLEST:
        return Tensor(source.read())
    copy = empty(source.shape, source.dtype, device)
    copy.assign(source)
    return copy


@functools.cache
def _device_tensor() -> type[DeviceTensor]:
    from graphc_runtime.cuda.tensors import DeviceTensor  # A process with no GPU never loads it.

    return DeviceTensor
