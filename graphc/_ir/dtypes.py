"""bfloat16, which numpy lacks. It is only stored, converted and added; operators compute it in float32."""

from typing import Any

import numpy as np

from graphc._ir.value import DType
from graphc_kernels.expr import is_bfloat16, is_half

__all__ = ["dtype_of", "is_bfloat16", "is_float", "is_half"]


def dtype_of(given: Any) -> DType:
    """`np.dtype`, which also knows the name "bfloat16"."""
    if isinstance(given, str) and given == "bfloat16":
        import ml_dtypes  # Slow to import, and seldom needed.

        given = ml_dtypes.bfloat16
    found: DType = np.dtype(given)
    return found


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)
