"""The dtypes that an NDArray can have, and conversion between them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc._ir.dtypes import dtype_of, is_bfloat16
from graphc._ir.interpreter import truncated

FLOAT32 = np.dtype(np.float32)
NAMES = (
    *("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"),
    *("int16", "uint16", "uint32", "uint64", "bfloat16"),
)
"""In the order of MXNet's dtype codes."""

_BY_SPELLING: dict[Any, DType] = {None: FLOAT32} | {
    spelling: np.dtype(name) for name in NAMES[:-1] for spelling in (name, np.dtype(name), np.dtype(name).type)
}


def as_dtype(dtype: DTypeLike | None) -> DType:
    """Check a user's dtype. None means float32."""
    if (common := _BY_SPELLING.get(dtype)) is not None:
        return common
    try:
        name = "bfloat16" if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in NAMES:
        raise BadValueError(f"An NDArray cannot have the dtype {name}; use one of {', '.join(NAMES)}.")
    if name == "bfloat16":
        return dtype_of(name)
    return _BY_SPELLING[name]


def converted(array: Array[Any], dtype: DType) -> Array[Any]:
    """`array` in `dtype`, rounded as generated code rounds it. This is `array` itself if it has that dtype."""
    if array.dtype == dtype:
        return array
    if is_bfloat16(array.dtype):
        array = array.astype(np.float32)
    if array.dtype.kind == "f" and dtype.kind in "iu":
        with np.errstate(invalid="ignore"):
            return truncated(array, dtype)
    if array.dtype.kind in "biu" and dtype != np.float16:  # Nothing to warn of.
        return array.astype(dtype)
    with np.errstate(over="ignore"):
        return array.astype(dtype)
