"""Small pieces of lowering that several operators share."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from graphc._ir import DType, Value, prim
from graphc_runtime.extents import product


def widened(x: Value) -> Value:
    """float16 has too few digits to accumulate in."""
    return prim.cast(x, np.float32) if x.dtype == np.float16 else x


def in_floats(function: Callable[[Value], Value], x: Value) -> Value:
    """Apply a function of real numbers. Integers go through float64, and the result is truncated."""
    return function(x) if x.dtype.kind == "f" else prim.cast(function(prim.cast(x, np.float64)), x.dtype)


def scalar(number: float, dtype: DType) -> Value:
    """MXNet converts a scalar to the array's dtype first, so with integers it truncates and wraps."""
    if dtype.kind in "iu":
        number = (int(number) + 2**63) % 2**64 - 2**63 if math.isfinite(number) else 0
    return prim.constant(number if dtype.kind in "iu" else float(number), dtype)


def along(vector: Value, axis: int, rank: int) -> Value:
    """Shape a vector so that it broadcasts along one axis of a tensor."""
    return prim.reshape(vector, [vector.size if i == axis else 1 for i in range(rank)])


def positions_in(x: Value, axes: Sequence[int], dtype: DTypeLike = np.int32) -> Value:
    """Number the elements over `axes` in row-major order. The result broadcasts against `x`."""
    shape = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
    return prim.reshape(prim.iota([product(shape)], 0, dtype), shape)


def first_position_of(extreme: Value, x: Value, axes: Sequence[int]) -> Value:
    """Where over `axes` the maximum or minimum of `x` first occurs, with the axes kept. NaN is the extreme."""
    found = prim.equal(x, extreme) | prim.not_equal(x, x)
    count = product(n for axis, n in enumerate(x.shape) if axis in axes)
    dtype = np.int32 if isinstance(count, int) and count < 2**31 else np.int64
    positions = prim.select(found, positions_in(x, axes, dtype), prim.full((), count, dtype))
    return prim.reduce_min(positions, axes, keepdims=True)
