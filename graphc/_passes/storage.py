"""The first half of fusion: which values get a buffer. Every other value is computed inside whatever reads it.

Views need none. Sums, windows and concatenations always do. An element-wise value gets one when inlining would
repeat real work: because a product, a window or a broadcast reads each element many times, because several kernels
read it, or because it could have been prepared ahead. A cheap function of a single tensor is recomputed instead,
since reading its input costs no more than reading it would; so backward keeps few values from forward.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from graphc._ir import Graph, Value, prim
from graphc._ir.dtypes import is_half
from graphc._passes.analysis import behind_views, regroups
from graphc._passes.levels import is_byte

LARGEST_INLINED = 64  # Operations in one expression. It bounds compile time, and the depth of recursion in lowering.
MOST_REGROUPINGS = 2  # Each can multiply the size of an index expression.

SOURCES = frozenset({"input", "constant", "iota", "extent"})
_COMPUTING = prim.ELEMENTWISE | {"gather"}
_INLINABLE = _COMPUTING | prim.VIEWS | {"embed", "insert"}
_REREADING = prim.CONTRACTIONS | {"pool", "unpool", "pool_choice", "broadcast"}
_COSTLY = prim.FLOAT_FUNCTIONS | {"div", "rem", "philox", "gather", "one_plus_erf"}


def choose_stored(graph: Graph, fixed: set[Value], *, fuse: bool = True, multiplies_halves: bool = False) -> set[Value]:
    values = graph.values()
    stored = {value for value in values if value.op not in (_INLINABLE if fuse else prim.VIEWS) | SOURCES}
    stored |= _worth_a_buffer(values, fixed, multiplies_halves)
    _add_shared(stored, values, graph.results)
    _add_oversized(stored, values)
    return {value for value in stored if value.op != "insert"}


def _worth_a_buffer(values: Sequence[Value], fixed: set[Value], multiplies_halves: bool) -> set[Value]:
    """Those that a look at one value and its inputs decides."""
    stored: set[Value] = set()
    for value in values:
        if value.op == "cast" and is_byte(value) and value.inputs[0].dtype.kind == "f" and value not in fixed:
            stored.add(value)  # Levels are the smallest form of a tensor, and can be an epilogue.
        if _narrows_to_half(value) and value.inputs[0].op in prim.CONTRACTIONS and value not in fixed:
            stored.add(value)  # As an epilogue, so that later readers and backward take half the bytes.
        if value.op == "gather" and value.inputs[0].op not in ("input", "constant"):
            stored.add(value.inputs[0])
        if value.op == "matmul" and regroups(value.inputs[0]) and value.inputs[0].inputs[0].op == "transpose":
            stored.add(value.inputs[0])  # It would be copied anyway, and this copy can be an epilogue.
        for source in map(behind_views, value.inputs if value.op not in prim.VIEWS - _REREADING else ()):
            if multiplies_halves and value.op in prim.CONTRACTIONS | {"broadcast"} and _widens_half(source):
                source = behind_views(source.inputs[0])
            if source.op in SOURCES or source.size == 1:  # Kernels hoist a lone number out of their loops.
                continue
            if source in fixed and value.op in prim.CONTRACTIONS:  # The copy that packs it computes it too.
                continue
            if value.op in _REREADING or (source in fixed and value not in fixed):
                stored.add(source)
                half = behind_views(source.inputs[0]) if _widens_half(source) and source not in fixed else None
                if half is not None and _narrows_to_half(half):
                    stored.add(half)  # Backward can then widen it again, in place of keeping the wide copy.
    return stored


def _add_shared(stored: set[Value], values: Sequence[Value], results: Sequence[Value]) -> None:
    """Costly values with several readers, each a kernel with the views that it looks through. Two count as many."""
    readers: defaultdict[Value, set[Hashable]] = defaultdict(set)
    for i, result in enumerate(results):
        readers[result].add(i)
    for value in reversed(values):
        mine = readers.pop(value, set())
        if len(mine) > 1 and value.op in _COMPUTING and not _is_cheap(value):
            stored.add(value)
        for i, x in enumerate(value.inputs):
            if value in stored:
                readers[x].add((value, i if value.op == "concat" else 0))
            elif len(readers[x]) < 2:
                readers[x] |= mine if value.op in _COMPUTING else {(value, n) for n in range(len(mine))}


def _add_oversized(stored: set[Value], values: Sequence[Value]) -> None:
    """Values at which an inlined expression, or its index, would grow too large."""
    sizes: dict[Value, int] = {}
    regroupings: dict[Value, int] = {}
    for value in values:
        sizes[value] = 1 + sum(sizes[x] for x in set(value.inputs) if x not in stored)
        regroupings[value] = regroups(value) + max((regroupings[x] for x in value.inputs if x not in stored), default=0)
        largest = LARGEST_INLINED * (2 if value.op in prim.VIEWS else 1)
        if sizes[value] > largest or regroupings[value] > MOST_REGROUPINGS:
            stored.add(value)


def _widens_half(value: Value) -> bool:
    return value.op == "cast" and is_half(value.inputs[0].dtype)


def _narrows_to_half(value: Value) -> bool:
    return value.op == "cast" and is_half(value.dtype) and value.size != 1


def _is_cheap(value: Value) -> bool:
    if value.op == "gather" and all(x.op == "iota" or x.size == 1 for x in map(behind_views, value.inputs[1:])):
        return True  # One item of a sequence is as good as a view.
    return value.size == 1 or (value.op not in _COSTLY and len({x for x in value.inputs if x.op != "broadcast"}) <= 1)
