"""How the parts of one launch share a kernel's work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from graphc_kernels.builder import Reg
from graphc_kernels.point import Point
from graphc_runtime.extents import Axis, Dimension, Extent

PART, PARTS = Dimension("part", 0, least=0), Dimension("parts", 1)


@contextmanager
def my_units(point: Point, count: Extent) -> Iterator[tuple[Point, Axis]]:
    """Loop over this part's run of `count` units. A unit's result never depends on which part has it."""
    unit = Axis("unit", count)
    is_shared = PART in point.bindings  # Within a band it is not.
    with point.loop(unit, *((count * n // PARTS for n in (PART, PART + 1)) if is_shared else (0, count))) as inner:
        yield inner, unit


@contextmanager
def in_turn(point: Point) -> Iterator[Point]:
    """Code that this thread runs alone, and that may read what the code before it wrote."""
    with point.fn.when(Reg("i1", "true")):  # No load rises out of a branch.
        yield replace(point, bindings={atom: reg for atom, reg in point.bindings.items() if atom != PART}, known={})
