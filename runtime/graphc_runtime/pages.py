"""Large blocks of memory, if they are really there. Linux grants more, and kills a process once that is written."""

from __future__ import annotations

import gc
import mmap
import weakref

from graphc_runtime.limits import free_memory

LOOK_EVERY_BYTES = 256 << 20  # Writing as many takes far longer than looking.

_granted: dict[weakref.ref[mmap.mmap], int] = {}
_unchecked = 0


def require_memory(size: int) -> None:
    """Call before numpy allocates that many bytes. It raises `MemoryError` if they are many, and are not free."""
    if size >= LOOK_EVERY_BYTES:
        _check(size)


def map_pages(size: int) -> mmap.mmap:
    global _unchecked
    _unchecked += size
    if _unchecked >= LOOK_EVERY_BYTES:
        _check(size)
        _unchecked = 0
    try:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"Cannot allocate {size:,} bytes. Use smaller shapes or a smaller batch.") from error
    _granted[weakref.ref(pages, _granted.pop)] = size
    return pages


def _check(size: int) -> None:
    if size <= _free():
        return
    gc.collect()
    if size > (free := _free()):
        raise MemoryError(
            f"Cannot allocate {size:,} bytes, since only {max(0, free):,.0f} are free. Use smaller shapes or a smaller "
            "batch. If more is free than the system reports, set GRAPHC_MEMORY_MB."
        )


def _free() -> float:
    return free_memory(sum(_granted.copy().values()))
