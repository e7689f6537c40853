"""Memory that Programs read and write."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphc_runtime.pages import map_pages

ALIGNMENT = 64
HUGE_PAGE = 2 << 20


class Version:
    """Counts the writes to a block of memory, so that work derived from it can be kept until it changes."""

    __slots__ = ("count",)

    def __init__(self) -> None:
        self.count = 0


class Tensor:
    """A C-contiguous array, and the version that it shares with its views."""

    __slots__ = ("__weakref__", "array", "version")

    def __init__(self, array: NDArray[Any], version: Version | None = None) -> None:
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
            raise ValueError("a Tensor needs a C-contiguous, aligned array in the machine's byte order")
        self.array = array
        self.version = version or Version()

    @classmethod
    def zeros(cls, shape: Sequence[int], dtype: DTypeLike) -> Tensor:
        """New memory, aligned for vector loads."""
        return cls(allocate(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape))

    @classmethod
    def copy_of(cls, array: NDArray[Any]) -> Tensor:
        tensor = cls.zeros(array.shape, array.dtype.newbyteorder("="))
        tensor.array[...] = array
        return tensor

    def view(self, array: NDArray[Any]) -> Tensor:
        """Wrap a contiguous numpy view of this tensor's array."""
        return Tensor(array, self.version)

    def touch(self) -> None:
        """Call after every write."""
        self.version.count += 1


def _address_in_header(array: NDArray[Any]) -> int:
    return _word_at(id(array) + _HEADER_BYTES).value


def _address_by_attribute(array: NDArray[Any]) -> int:
    return array.ctypes.data


# `array.ctypes.data` takes a microsecond, which a tiny call cannot spare. NumPy's C ABI puts the pointer first.
_word_at, _HEADER_BYTES, _probe = ctypes.c_size_t.from_address, object.__basicsize__, np.empty(1)
_has_header = sys.implementation.name == "cpython" and _address_in_header(_probe) == _probe.ctypes.data
address_of = _address_in_header if _has_header else _address_by_attribute


def allocate(size: int, *, is_hot: bool = False) -> NDArray[np.uint8]:
    """Zeroed, aligned bytes. Large blocks ask for huge pages, without which kernels wait on the TLB.

    A block that `is_hot` takes a last huge page even if it fills only a quarter of it.
    """
    huge = (size + HUGE_PAGE * 3 // 4 * is_hot) // HUGE_PAGE * HUGE_PAGE
    if huge and hasattr(mmap, "MADV_HUGEPAGE"):
        pages = map_pages(max(size, huge) + HUGE_PAGE)
        block = np.frombuffer(pages, np.uint8)
        start = -block.ctypes.data % HUGE_PAGE
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE, start, huge)
    else:
        block = np.zeros(size + ALIGNMENT, np.uint8)
        start = -address_of(block) % ALIGNMENT
    return block[start : start + size]
