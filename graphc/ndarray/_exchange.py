"""Sharing memory with numpy, and with other libraries through DLPack."""

from __future__ import annotations

import ctypes
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.context import Context, _device_of, _usable, cpu, gpu
from graphc.ndarray import _array
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray._writing import require_writable
from graphc_runtime.exchange import CPU, CUDA, Offer, header_of
from graphc_runtime.tensor import Tensor, Version

_readings = count(1)


class _Shared(Version):
    """The version of memory that others can write at any time. It is new at every reading, so nothing is kept."""

    __slots__ = ()

    count = property(lambda self: next(_readings), lambda self, _: None)


# One for all imported memory, since two imports may overlap.
_IMPORTED = _Shared()


def _dense(data: _array.NDArray) -> Tensor:
    if data.stype != "default":
        raise BadValueError(f"A {data.stype} array has no dense memory to share; convert it with tostype('default').")
    return data._tensor


def _shared(data: _array.NDArray) -> Tensor:
    tensor = _dense(data)
    tensor.version.__class__ = _Shared
    return tensor


def lend(data: _array.NDArray) -> Array[Any]:
    """The array's memory, for someone who may write to it."""
    if _device_of(data._ctx) is not None:
        raise BadValueError(f"numpy cannot share the memory of an array on {data._ctx}; copy it with asnumpy().")
    return _shared(data).array.view()


def dlpack_device(ctx: Context) -> tuple[int, int]:
    return (CPU, 0) if _device_of(ctx) is None else (CUDA, ctx.device_id)


def offer(data: _array.NDArray, **options: Any) -> Any:
    """`__dlpack__`."""
    if _device_of(data._ctx) is None:
        return lend(data).__dlpack__(**options)
    wanted, copy = tuple(options.pop("dl_device", None) or ()), options.pop("copy", None)
    if wanted == (CPU, 0) and copy is not False:
        return data._tensor.read().__dlpack__(**options)
    if wanted not in ((), dlpack_device(data._ctx)):
        raise BufferError(f"An array on {data._ctx} cannot be shared with the device {wanted}; use as_in_context.")
    return _export(data.copy()._tensor if copy else _shared(data), options.pop("stream", None), **options)


def _export(tensor: Any, stream: int | None, **options: Any) -> Any:
    from graphc_runtime.cuda import dlpack

    return dlpack.export(tensor, stream, **options)


def from_numpy(ndarray: Array[Any], zero_copy: bool = True, array_cls: Any = None) -> _array.NDArray:
    """An array on the memory of a C-contiguous numpy array, in its dtype. Each sees what the other writes.

    With `zero_copy=False` it is a copy, and any layout will do.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a numpy array, not a {type(ndarray).__name__}; use mx.nd.array.")
    if array_cls not in (None, _array.NDArray):
        raise BadValueError(f"from_numpy makes an NDArray, not a {array_cls}.")
    as_dtype(ndarray.dtype)
    if not zero_copy:
        return _array.wrap(Tensor.copy_of(ndarray), cpu())
    if not (ndarray.flags.c_contiguous and ndarray.flags.aligned and ndarray.dtype.isnative):
        raise BadValueError(
            "Only memory that is C-contiguous, aligned and in this machine's byte order can be shared. "
            "Make it so first, or copy it with mx.nd.array."
        )
    return _array.wrap(Tensor(ndarray.view(np.ndarray), _IMPORTED), cpu())


def from_gpu(source: Any, *, may_copy: bool = False) -> Tensor | None:
    """The memory of a capsule, or of an object with DLPack, if that is on a GPU."""
    if is_capsule := type(source).__name__ == "PyCapsule":
        kind, index = (header.device_type, header.device_id) if (header := header_of(source)) else (CPU, 0)
    else:
        kind, index = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (CPU, 0)
    if kind != CUDA:
        return None
    from graphc_runtime.cuda import device, dlpack

    _usable(gpu(index))
    if is_capsule:  # Nobody says which stream fills it.
        device(index).context.wait("cuCtxSynchronize")
    return dlpack.take(
        source if is_capsule else dlpack.capsule_of(source, index), _IMPORTED, as_dtype, may_copy=may_copy
    )


def from_dlpack(dlpack: Any) -> _array.NDArray:
    """An array on the memory of a DLPack capsule, or of an object with `__dlpack__` such as a PyTorch tensor."""
    is_capsule = type(dlpack).__name__ == "PyCapsule"
    if not (is_capsule or hasattr(dlpack, "__dlpack__")):
        raise TypeError(f"from_dlpack takes a capsule or an object with __dlpack__, not a {type(dlpack).__name__}.")
    if isinstance(dlpack, _array.NDArray):
        return dlpack.detach()
    is_unversioned = '"dltensor"' in repr(dlpack) if is_capsule else np.__version__.startswith("2.0.")
    try:
        if (tensor := from_gpu(dlpack)) and tensor.device is not None:
            return _array.wrap(tensor, gpu(tensor.device))
        array = np.from_dlpack(Offer(dlpack) if is_capsule else dlpack)
    except (ValueError, RuntimeError, BufferError) as error:
        raise BadValueError(
            f"Cannot take this DLPack tensor ({error}). It must be on the CPU or an NVIDIA GPU, "
            "and a capsule can be used only once."
        ) from None
    if is_unversioned and array.flags.c_contiguous and array.size:
        # That format cannot say read-only, so numpy assumes it. MXNet's scripts write to such arrays.
        memory: Any = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
        vars(memory)["owner"] = array
        array = np.ndarray(array.shape, array.dtype, memory)
    return from_numpy(array)


def to_dlpack_for_read(data: _array.NDArray) -> Any:
    """A DLPack capsule on the array's memory, which its user must not write."""
    if _device_of(data._ctx) is not None:
        return _finished(data if data.writable else data.copy())
    array = _dense(data).array
    return (array if array.flags.writeable else array.copy()).__dlpack__()


def to_dlpack_for_write(data: _array.NDArray) -> Any:
    """A DLPack capsule on the array's memory, which its user may write."""
    require_writable(_dense(data))
    if _device_of(data._ctx) is None:
        return lend(data).__dlpack__()
    _shared(data)
    return _finished(data)


def _finished(data: _array.NDArray) -> Any:
    """A capsule for a user whose stream is unknown."""
    data.wait_to_read()
    return _export(data._tensor, stream=-1)
