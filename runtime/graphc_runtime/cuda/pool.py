"""Memory that serves again. The driver takes long to allocate, and freeing waits for the whole device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from heapq import heappop, heappush
from typing import Generic, Protocol, TypeVar

_GRAIN = 512


class _Allocation(Protocol):
    address: int


M = TypeVar("M", bound=_Allocation)


class Block(Generic[M]):
    """The use of `memory`, which goes back to its pool with this object."""

    __slots__ = ("_idle", "memory")

    def __init__(self, memory: M, idle: list[int]) -> None:
        self.memory, self._idle = memory, idle

    def __del__(self, push: Callable[[list[int], int], None] = heappush) -> None:  # Globals may be gone at exit.
        push(self._idle, self.memory.address)


class Pool(Generic[M]):
    """No lock: a block can come back in any thread and inside any allocation, and each step is atomic."""

    def __init__(self, allocate: Callable[[int], M]) -> None:
        self._allocate = allocate
        self._all: dict[int, M] = {}
        # Heaps of addresses by size. Taking the lowest gives a loop the same ones at each turn, as CUDA graphs like.
        self._idle: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> Block[M]:
        step = max(_GRAIN, 1 << size.bit_length() >> 4)  # Sizes within an eighth of each other share blocks.
        size = -(-size // step) * step
        idle = self._idle[size]
        with suppress(IndexError):
            return Block(self._all[heappop(idle)], idle)
        memory = self._allocate(size)
        self._all[memory.address] = memory
        return Block(memory, idle)

    def withdraw(self, block: Block[M]) -> None:
        """Have its memory freed with it, and not used again."""
        block._idle = []
        self._all.pop(block.memory.address, None)

    def release(self) -> None:
        """Free all that is idle."""
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    del self._all[heappop(idle)]
