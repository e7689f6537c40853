"""Memory that Programs read and write."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphc_runtime.pages import map_pages, require_memory

ALIGNMENT = 64
HUGE_PAGE = 2 << 20


class Version:
    """Counts the writes to a block of memory, so that work derived from it can be kept until it changes."""

    __slots__ = ("count",)

    def __init__(self) -> None:
        self.count = 0


class Tensor:
    """A C-contiguous array, and the version that it shares with its views.

    Host code gets at the elements through `array`, and calls `touch` after it has written them. That is right for
    a tensor on a GPU too, which is copied for it; the other methods, and `form`, copy no more than they must.
    """

    __slots__ = ("__weakref__", "array", "version")
    form: NDArray[Any]
    """`array` for its shape, dtype and flags, and for views. Its elements may be out of date."""
    device: int | None = None
    """The number of the GPU that holds it."""
    is_plain: ClassVar[bool] = True
    """Whether `array` only names memory, so that its address may be kept."""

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

    @property
    def shape(self) -> tuple[int, ...]:
        return self.form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.form.dtype

    def view(self, array: NDArray[Any]) -> Tensor:
        """Wrap a contiguous numpy view of this tensor's `form`."""
        return Tensor(array, self.version)

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return self.view(self.form.reshape(shape))

    def touch(self) -> None:
        """Call after every write to `array`."""
        self.version.count += 1

    def read(self) -> NDArray[Any]:
        """A copy of the elements."""
        require_memory(self.array.nbytes)
        return self.array.copy()

    def overlaps(self, other: Tensor) -> bool:
        return np.may_share_memory(self.form, other.form)

    def fill(self, value: Any) -> None:
        self.array[...] = value
        self.touch()

    def assign(self, source: Tensor) -> None:
        """Take the elements of a tensor of this shape and dtype, wherever it is."""
        source.copy_to_host(self)

    def copy_to_host(self, target: Tensor) -> None:
        target.array[...] = self.array
        target.touch()


Tensor.form = vars(Tensor)["array"]  # A second name for the slot, so that it costs the host's tensors nothing.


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
