"""Memory for short-lived results. The system's allocator gives large blocks back, and each reuse then faults anew."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.tensor import allocate

SMALLEST = 32 << 10
LARGEST = 128 << 20
MOST_IDLE_BYTES = 512 << 20


class _Loan(weakref.ref):  # type: ignore[type-arg]
    """Watches an array, which its views keep alive."""

    __slots__ = ("block",)
    block: Any


# No lock: a loan can end in any thread and inside any allocation. Each step on these is atomic, and the count is rough.
_idle: defaultdict[int, list[Any]] = defaultdict(list)
_loans: dict[int, _Loan] = {}
_idle_bytes = 0


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Like `numpy.empty`. A large array's memory serves again once it and all its views are gone."""
    global _idle_bytes
    size = math.prod(shape) * dtype.itemsize
    if size < SMALLEST:
        return np.empty(shape, dtype)
    if size > LARGEST:
        return allocate(size).view(dtype).reshape(shape)
    step = 1 << (size.bit_length() - 4)  # Sizes within an eighth of each other share blocks.
    size = -(-size // step) * step
    try:
        block = _idle[size].pop()
        _idle_bytes -= size
    except IndexError:
        if _idle_bytes > MOST_IDLE_BYTES // 2:  # They are of sizes that are no longer asked for.
            release()
        # Views of an array on a numpy block would refer to that block, and not to the array.
        block = (ctypes.c_char * size).from_buffer(allocate(size))  # type: ignore[arg-type]
    array: NDArray[Any] = np.ndarray(shape, dtype, block)
    loan = _Loan(array, _take_back)
    loan.block, _loans[id(loan)] = block, loan
    return array


def _take_back(loan: Any) -> None:
    global _idle_bytes
    del _loans[id(loan)]
    if _idle_bytes < MOST_IDLE_BYTES:
        _idle_bytes += len(loan.block)
        _idle[len(loan.block)].append(loan.block)


def release() -> None:
    """Give all idle memory back to the system."""
    global _idle_bytes
    _idle.clear()
    _idle_bytes = 0
