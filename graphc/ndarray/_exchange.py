"""Sharing memory with numpy, and with other libraries through DLPack."""

from __future__ import annotations

import ctypes
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.context import cpu
from graphc.ndarray import _array
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray._writing import require_writable
from graphc_runtime.tensor import Tensor, Version

CPU_DEVICE = 1, 0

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


def lend(data: _array.NDArray) -> Array[Any]:
    """The array's memory, for someone who may write to it."""
    tensor = _dense(data)
    tensor.version.__class__ = _Shared
    return tensor.array.view()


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


class _Capsule:
    """Offers a bare capsule through the protocol that numpy reads."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU_DEVICE


def from_dlpack(dlpack: Any) -> _array.NDArray:
    """An array on the memory of a DLPack capsule, or of an object with `__dlpack__` such as a PyTorch tensor."""
    is_capsule = type(dlpack).__name__ == "PyCapsule"
    if not (is_capsule or hasattr(dlpack, "__dlpack__")):
        raise TypeError(f"from_dlpack takes a capsule or an object with __dlpack__, not a {type(dlpack).__name__}.")
    if isinstance(dlpack, _array.NDArray):
        return dlpack.detach()
    is_unversioned = is_capsule and '"dltensor"' in repr(dlpack)
    try:
        array = np.from_dlpack(_Capsule(dlpack) if is_capsule else dlpack)
    except (ValueError, RuntimeError, BufferError) as error:
        raise BadValueError(
            f"Cannot take this DLPack tensor ({error}). It must be on the CPU, and a capsule can be used only once."
        ) from None
    if is_unversioned and array.flags.c_contiguous and array.size:
        # That format cannot say read-only, so numpy assumes it. MXNet's scripts write to such arrays.
        memory: Any = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
        vars(memory)["owner"] = array
        array = np.ndarray(array.shape, array.dtype, memory)
    return from_numpy(array)


def to_dlpack_for_read(data: _array.NDArray) -> Any:
    """A DLPack capsule on the array's memory, which its user must not write."""
    array = _dense(data).array
    return (array if array.flags.writeable else array.copy()).__dlpack__()


def to_dlpack_for_write(data: _array.NDArray) -> Any:
    """A DLPack capsule on the array's memory, which its user may write."""
    require_writable(_dense(data))
    return lend(data).__dlpack__()
