"""Turning what a caller passes into the arrays that a Program reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc.ndarray import NDArray
from graphc.ndarray._exchange import from_gpu
from graphc_runtime import Tensor


def as_array(name: str, value: Any) -> Array[Any]:
    """A numpy view of an NDArray or of whatever has DLPack, or a copy of a list."""
    if isinstance(value, NDArray):
        return value._tensor.array
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)
        array = np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadValueError(f"The input {name!r}, a {type(value).__name__}, is no array on the CPU: {error}") from None
    if not (array.dtype.kind in "biufc" or array.dtype.name == "bfloat16"):
        given = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else f"{value!r:.40}"
        raise BadValueError(f"The input {name!r} is {given}, but must be an array of numbers.")
    return array


def as_feed_on_any_device(name: str, value: Any, dtype: DType, device: int | None) -> Array[Any] | Tensor:
    """What a GPU holds is left there, if it needs no conversion and `device` is a GPU too."""
    try:
        tensor = value._tensor if isinstance(value, NDArray) else from_gpu(value, may_copy=True)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadValueError(f"The input {name!r}, a {type(value).__name__}, cannot be read: {error}") from None
    if tensor is None:
        return as_feed(name, value, dtype)
    return tensor if device is not None and tensor.dtype == dtype else as_feed(name, tensor.array, dtype)


def as_feed(name: str, value: Any, dtype: DType) -> Array[Any]:
    """A C-ordered array of `dtype`. Floats may round, but no other value changes."""
    array = as_array(name, value)
    if array.dtype != dtype:
        if array.dtype.kind == "c" or (dtype.kind in "biu" and array.dtype.kind not in "biu" and array.size):
            raise BadValueError(f"The input {name!r} is {array.dtype}, but must be {dtype}; convert it with astype.")
        if dtype.kind in "biu" and array.size and not np.can_cast(array.dtype, dtype):
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if int(array.min()) < low or int(array.max()) > high:
                raise BadValueError(
                    f"The input {name!r} is {array.dtype} with values from {array.min()} to {array.max()}, "
                    f"but must be {dtype}, which holds {low} to {high}."
                )
    return np.require(array, dtype, ["C", "A", "E"])
