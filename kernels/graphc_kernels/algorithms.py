"""What a routine computes, for a target that has a better way than its loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from graphc_kernels.expr import Expr
from graphc_runtime.extents import Extent


class Scan(NamedTuple):
    """The first result is `state = step(state, *elements)`, along the middle axis of inputs of `shape`."""

    shape: tuple[Extent, Extent, Extent]
    step: Callable[..., Expr]
    initial: float
    reverse: bool
    is_associative: bool  # There is one input, `initial` is neutral, and steps may be grouped in any way.


class Sort(NamedTuple):
    """The first result has the positions of the `wanted` elements of each row with the least `key`, an integer."""

    shape: tuple[Extent, Extent]
    wanted: Extent
    key: Callable[[Expr], Expr]
