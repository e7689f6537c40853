"""How the parts of one launch share a kernel's work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from graphc_kernels.cpu.point import Point
from graphc_kernels.expr import Buffer
from graphc_runtime.abi import SCRATCH_BYTES
from graphc_runtime.extents import Axis, Dimension, Extent

PART, PARTS = Dimension("part", 0, least=0), Dimension("parts", 1)
SCRATCH = Buffer("scratch", np.dtype(np.uint8), SCRATCH_BYTES)


@contextmanager
def my_units(point: Point, count: Extent) -> Iterator[tuple[Point, Axis]]:
    """Loop over this part's run of `count` units. A unit's result never depends on which part has it."""
    unit = Axis("unit", count)
    with point.loop(unit, count * PART // PARTS, count * (PART + 1) // PARTS) as inner:
        yield inner, unit
