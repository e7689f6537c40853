"""A Program: kernels, the steps that launch them and a memory plan. It is immutable data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphc_runtime.abi import ARENA_SLOT
from graphc_runtime.extents import Atom, Dimension, Extent, evaluate
from graphc_runtime.tensor import ALIGNMENT, Tensor

PREPARE = "prepare"


@dataclass(frozen=True)
class Plan:
    """Blocks of one region of memory, lowest first. Each starts where the blocks that it rests on end."""

    sizes: tuple[Extent, ...]
    rests_on: tuple[tuple[int, ...], ...]

    def lay_out(self, sizes: Mapping[Atom, int]) -> tuple[list[int], int]:
        """The offset of each block, and the size of the region."""
        rounded = {size: -(-evaluate(size, sizes) // ALIGNMENT) * ALIGNMENT for size in set(self.sizes)}
        starts: list[int] = []
        ends: list[int] = []
        for size, below in zip(self.sizes, self.rests_on, strict=True):
            starts.append(start := max(map(ends.__getitem__, below)) if below else 0)
            ends.append(start + rounded[size])
        return starts, max(ends, default=0)


@dataclass(frozen=True)
class Pointer:
    slot: int
    block: int | None  # In the slot's plan, if it has one.
    offset: int


@dataclass(frozen=True)
class Launch:
    address: int
    pointers: tuple[Pointer, ...]
    sizes: tuple[Extent, ...]
    work: Extent  # Rough scalar operations, which decide how many threads are worth waking.
    label: str
    layers: tuple[str, ...] = ()
    flops: Extent = 0
    bytes_moved: Extent = 0


@dataclass(frozen=True)
class Jump:
    """Go to the step at `position` if the boolean `flag` is `when`."""

    flag: Pointer
    when: bool
    position: int
    label: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Operand:
    pointer: Pointer
    shape: tuple[Extent, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class HostCall:
    function: Callable[..., None]  # Of the instance's state, the input arrays and the output arrays.
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    label: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Binding:
    """A tensor that the caller gives, or a constant."""

    name: str
    shape: tuple[Extent, ...]
    dtype: np.dtype[Any]
    constant: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Program:
    bindings: tuple[Binding, ...]  # In the order of their slots.
    inputs: frozenset[str]  # The bindings that are read.
    parameters: frozenset[str]  # The bindings that the stage PREPARE reads.
    stages: Mapping[str, tuple[Launch | Jump | HostCall, ...]]
    destinations: Mapping[str, tuple[str, ...]]  # The bindings that each stage writes.
    plans: Mapping[int, Plan]  # By slot.
    dimensions: Mapping[Dimension, tuple[str, int]]  # The tensor and the axis that give each its size.
    derived: Mapping[Dimension, Extent]  # Sizes that kernels get ready-made.
    guards: frozenset[Extent]  # None of these may be negative.
    code: tuple[object, ...]  # Keeps the kernels in memory.
    budget: int | None = None  # The most bytes that its arena may have.

    def serves(self, sizes: Mapping[Atom, int]) -> bool:
        if not all(size > 0 for size in sizes.values()) or any(evaluate(guard, sizes) < 0 for guard in self.guards):
            return False
        return self.budget is None or self._arena_bytes(sizes) <= self.budget

    def _arena_bytes(self, sizes: Mapping[Atom, int]) -> int:
        derived: dict[Atom, int] = {size: evaluate(formula, sizes) for size, formula in self.derived.items()}
        return self.plans[ARENA_SLOT].lay_out({**sizes, **derived})[1]
