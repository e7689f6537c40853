"""A look at the schedule behind a Program, for drawing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from graphc._program.schedule import Schedule
from graphc_kernels.expr import Buffer
from graphc_runtime.program import Program


class Built(NamedTuple):
    schedule: Schedule
    places: Mapping[Buffer, tuple[int, int]]
    """The slot and the block of each buffer that is not bound."""
    program: Program


observed: ContextVar[list[Built] | None] = ContextVar("observed", default=None)


@contextmanager
def observing() -> Iterator[list[Built]]:
    """Collects what this thread compiles meanwhile, none of which is then taken whole from the disk cache."""
    built: list[Built] = []
    token = observed.set(built)
    try:
        yield built
    finally:
        observed.reset(token)
