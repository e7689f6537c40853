"""Passes over the graph of primitives. Each is a pure function from a graph to a graph that computes the same.

There is no pass for dead code: a graph is whatever its results reach, so every rewrite drops what it made unused.
"""

from collections.abc import Callable

from graphc._ir import Graph
from graphc._passes.fold import fold_constants, fold_scales
from graphc._passes.legalize import legalize
from graphc._passes.simplify import contract_fma, extend_concatenations, merge_duplicates, simplify
from graphc._passes.transformers import rewrite_transformers

__all__ = ["OPTIMIZATIONS", "legalize"]

OPTIMIZATIONS: tuple[Callable[[Graph], Graph], ...] = (
    simplify,
    fold_constants,
    merge_duplicates,
    fold_scales,
    simplify,
    extend_concatenations,
    rewrite_transformers,
    contract_fma,
)
