"""Large blocks of memory, if they are really there. Linux grants more, and kills a process once that is written."""

from __future__ import annotations

import gc
import mmap
import weakref

from graphc_runtime.limits import free_memory

LOOK_EVERY_BYTES = 128 << 20  # Writing as many takes far longer than looking.

_granted: dict[weakref.ref[mmap.mmap], int] = {}
_unchecked = 0


def require_memory(size: int) -> None:
    """Raise `MemoryError` unless that many more bytes can be written."""
    global _unchecked
    _unchecked += size
    if _unchecked < LOOK_EVERY_BYTES:
        return
    if size > _free():
        gc.collect()
        if size > (free := _free()):
            raise MemoryError(
                f"Cannot allocate {size:,} bytes, since only {max(0, free):,.0f} are free. Use smaller shapes or a "
                "smaller batch. If more is free than the system reports, set GRAPHC_MEMORY_MB."
            )
    _unchecked = 0


def map_pages(size: int) -> mmap.mmap:
    require_memory(size)
    try:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"Cannot allocate {size:,} bytes. Use smaller shapes or a smaller batch.") from error
    _granted[weakref.ref(pages, _granted.pop)] = size
    return pages


def _free() -> float:
    return free_memory(sum(_granted.copy().values()))
