"""DLPack for a GPU's memory. numpy makes and takes the capsules, and we correct the device and the address in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.devices import device
from graphc_runtime.cuda.pool import Block
from graphc_runtime.cuda.tensors import DeviceTensor
from graphc_runtime.exchange import CPU, CUDA, Offer, header_of
from graphc_runtime.tensor import Tensor, Version, address_of

_NO_WAIT, _LEGACY_STREAM = -1, 1
_UNSIGNED, _BFLOAT = 1, 4  # Codes of dtypes.


class _Carrier(np.ndarray[Any, Any]):
    """What the capsule keeps alive."""

    tensor: DeviceTensor


def export(tensor: DeviceTensor, stream: int | None, max_version: tuple[int, int] | None = None) -> Any:
    """A capsule for work on the consumer's `stream`, which is made to wait for ours."""
    gpu, is_bfloat = tensor.gpu, tensor.dtype.name == "bfloat16"
    if stream is not None and not (isinstance(stream, int) and stream >= _NO_WAIT):
        raise ValueError(f"stream is {stream!r}; give the handle of a CUDA stream, None for the default one, or -1")
    if stream != _NO_WAIT:
        gpu.context.call("cuStreamWaitEvent", stream or _LEGACY_STREAM, gpu.mark().handle, 0)
    if isinstance(tensor.owner, Block):  # When the consumer lets go, its stream may still be using the memory.
        gpu.pool.withdraw(tensor.owner)
    carrier = tensor.form.view(np.uint16 if is_bfloat else tensor.dtype, _Carrier)
    carrier.tensor = tensor
    try:
        capsule = carrier.__dlpack__(max_version=max_version)
    except TypeError:  # numpy 2.0 has only the older format, which every consumer must take.
        capsule = carrier.__dlpack__()
    header = header_of(capsule)
    assert header is not None
    header.data, header.device_type, header.device_id = tensor.address, CUDA, gpu.index
    if is_bfloat:
        header.code = _BFLOAT
    return capsule


def capsule_of(producer: Any, index: int) -> Any:
    """Our stream then waits for the work that fills it."""
    stream = int(device(index).stream.handle)
    try:
        return producer.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # It predates versions.
        return producer.__dlpack__(stream=stream)


def take(capsule: Any, version: Version, dtype_named: Callable[[str], np.dtype[Any]], *, may_copy: bool) -> Tensor:
    """A tensor on the capsule's memory. Where that is not in C order, `may_copy` allows a copy on the host."""
    header = header_of(capsule)
    assert header is not None
    gpu, code, is_versioned = device(header.device_id), header.code, "versioned" in repr(capsule)
    header.device_type, header.code = CPU, _UNSIGNED if code == _BFLOAT else code
    try:
        layout = np.from_dlpack(Offer(capsule))  # Its elements must never be read.
    finally:
        header.device_type, header.code = CUDA, code
    address, shape, strides, held = address_of(layout), layout.shape, layout.strides, layout.base
    name = "bfloat16" if code == _BFLOAT else layout.dtype.name
    is_dense, is_writable = layout.flags.c_contiguous, layout.flags.writeable or not is_versioned
    del layout
    dtype, owner = dtype_named(name), Offer(held)
    gpu.context.release_when_idle(owner, lambda: held)  # The producer gets it back after our kernels have run.
    if is_dense:
        form = np.empty(shape, dtype)
        form.flags.writeable = is_writable
        return DeviceTensor(form, gpu, address, owner, version)
    if not may_copy:
        raise ValueError("its memory is not C-contiguous")
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span: NDArray[np.uint8] = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    gpu.stream.download(span, address - before)
    return Tensor.copy_of(np.ndarray(shape, dtype, span, before, strides))
