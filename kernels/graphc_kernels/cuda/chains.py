"""Chains: kernels over the same rows, around reductions along them, that run as one. Softmax and LayerNorm are such.

Each kernel is moved to common axes: those of the rows, and one `column`. If it then reads what an earlier one wrote
only at the very offset at which that was written, the value takes the load's place. What remains is one expression with
sums inside sums, and stores for just the results that others need.

A product may make the elements and another may sum them along the column, as in attention.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from graphc_kernels import statements
from graphc_kernels.axes import access_stride, ample, coordinates, dense, volume
from graphc_kernels.cuda.loops import lies_along_rows
from graphc_kernels.cuda.product import batch_and_rows
from graphc_kernels.cuda.tiles import NARROWEST
from graphc_kernels.expr import SUMS, Buffer, Expr, find, reindex, rewrite, walk
from graphc_kernels.spec import Kernel, place_of
from graphc_runtime.extents import Atom, Axis, Extent, typical, variables_of

LARGEST_CHAIN = 240  # Expressions.
MOST_REDUCTIONS = 4  # Between two products, where each takes shared memory and a register for every row.
DEEPEST, WIDEST = 256, 128  # The first product's depth and the second's columns. Beyond, two kernels do less work.


def starts_a_chain(kernel: Kernel) -> bool:
    """Whether it reduces rows of one length."""
    lengths = {volume(total.indices) for total in kernel.sums}
    if kernel.product is not None or len(lengths) != 1:
        return False
    extents = [*lengths, *(axis.extent for axis in kernel.axes)]
    is_ragged = any(isinstance(v, Axis) for n in extents for v in variables_of(n))
    return not is_ragged and all(map(lies_along_rows, kernel.sums))


@dataclass(frozen=True)
class Chain:
    """`stores` are by the axis that they have beside `rows`: none, `column`, or the columns of a last product."""

    rows: tuple[Axis, ...]
    column: Axis
    stores: dict[Axis | None, list[Expr]]

    @property
    def is_finished(self) -> bool:
        """Whether it has its last product."""
        return not self.stores.keys() <= {None, self.column}

    def kernel(self, private: Collection[Buffer]) -> Kernel | None:
        """Without the stores into `private`. None if it has products, and they do not suit `attention.py`."""
        kept = {axis: tuple(x for x in stores if x.detail not in private) for axis, stores in self.stores.items()}
        kept = {axis: stores for axis, stores in kept.items() if stores}
        if not any(find(stores, "product") for stores in kept.values()):
            phases = (Kernel(() if axis is None else (axis,), stores) for axis, stores in kept.items())
            return Kernel(self.rows, tuple(phase.as_phase() for phase in phases))
        (last, stores), *others = kept.items()
        if others or last is None or last == self.column:
            return None
        kernel = Kernel((*self.rows, last), stores)
        return kernel if _suits_attention(kernel) else None


def _suits_attention(kernel: Kernel) -> bool:
    products = find(kernel.stores, "product")
    if len(products) != 2 or len(kernel.sums) > 2 + MOST_REDUCTIONS:
        return False
    first, second = products
    fed = [*first.operands, second.operands[1]]
    is_alike = all(x.dtype == second.operands[0].dtype != np.float64 for x in fed)
    is_small = typical(volume(first.indices)) <= DEEPEST and typical(kernel.axes[-1].extent) <= WIDEST
    return is_alike and is_small and not find(fed, *SUMS) and ample(volume(batch_and_rows(kernel)[1])) >= NARROWEST


def chain_of(kernels: Sequence[Kernel], start: Kernel) -> Chain | None:
    """`kernels`, in order, over the rows that `start` reduces. None unless each provably keeps to its row."""
    count, column = volume(start.axes), Axis("column", volume(start.sums[0].indices))
    cuts = [_cut(kernel, count) for kernel in kernels]
    if any(cut is None for cut in cuts):
        return None
    finest = max((kernel.axes[:cut] for kernel, cut in zip(kernels, cuts, strict=True)), key=len)
    rows = tuple(Axis(f"row{n}", axis.extent) for n, axis in enumerate(finest))
    chain, values = Chain(rows, column, {}), dict[tuple[object, ...], Expr]()
    written: set[Buffer] = set()

    def forward(expr: Expr) -> Expr:
        return values.get((expr.detail, place_of(expr)), expr) if expr.op == "load" else expr

    for kernel, cut in zip(kernels, cuts, strict=True):
        is_last = kernel.product is not None and any(x.detail in written for x in find(kernel.sums, "load"))
        moved = _moved(kernel, kernel.axes[cut:], column, is_last=is_last)
        if moved is None or chain.is_finished:
            return None
        stores = rewrite(reindex(moved.stores, coordinates(dense(rows), kernel.axes[:cut])), forward)
        if any(x.detail in written for x in find(stores, "load")):
            return None
        chain.stores.setdefault(moved.axes[0] if moved.axes else None, []).extend(stores)
        values |= {(x.detail, place_of(x)): x.operands[0] for x in stores}
        written.update(kernel.writes)
    exprs = list(walk(x for stores in chain.stores.values() for x in stores))
    makers = sum(x.op == "product" for x in exprs) - chain.is_finished
    return chain if len(exprs) <= LARGEST_CHAIN and makers <= 1 else None


def _cut(kernel: Kernel, rows: Extent) -> int | None:
    """How many of its axes make up the rows."""
    return next((n for n in range(len(kernel.axes) + 1) if volume(kernel.axes[:n]) == rows), None)


def _moved(kernel: Kernel, rest: Sequence[Axis], column: Axis, *, is_last: bool) -> Kernel | None:
    """What the kernel does for one row, where `rest` are its other axes."""

    def along_column(expr: Expr) -> Expr:
        if expr.op not in SUMS:
            return expr
        operands = tuple(reindex(expr.operands, coordinates(column, expr.indices)))
        return Expr(expr.op, expr.dtype, operands, expr.detail, (column,))

    sums_columns = all(volume(total.indices) == column.extent for total in kernel.sums)
    if not rest:
        suits = sums_columns and (not kernel.sums or starts_a_chain(kernel))
        return Kernel((), tuple(rewrite(kernel.stores, along_column))) if suits else None
    if kernel.product is not None and len(rest) != 1:
        return None
    if is_last:
        last = Axis("last", rest[0].extent)
        values: dict[Atom, Extent] = {rest[0]: last}
        return Kernel((last,), tuple(rewrite(reindex(kernel.stores, values), along_column))) if sums_columns else None
    accesses = find(kernel.stores, "load", "store")
    is_coalesced = not kernel.sums and all(access_stride(x, rest[-1]) in (0, 1) for x in accesses)
    suits = volume(rest) == column.extent and (is_coalesced or kernel.product is not None)
    return kernel.reindexed([column], coordinates(column, rest)) if suits else None


def unnested(roots: Iterable[Expr]) -> tuple[list[Expr], dict[Expr, Expr]]:
    """The roots with a local for each sum, and the sum of each local. A sum comes after those whose locals it has."""
    found: dict[Expr, Expr] = {}

    def rule(expr: Expr) -> Expr:
        return found.setdefault(expr, statements.local(len(found), expr.dtype)) if expr.op in SUMS else expr

    return rewrite(roots, rule), {local: total for total, local in found.items()}


def in_passes(sums: dict[Expr, Expr], alongside: Collection[Expr] = ()) -> list[dict[Expr, Expr]]:
    """The sums by the pass over the columns that takes them. Those `alongside` share that of the last sum they need."""
    turns: dict[Expr, int] = {}
    for local, total in sums.items():
        needed = (turns[x] + (local not in alongside) for x in find(total.operands, "local") if x in sums)
        turns[local] = max(needed, default=0)
    return [{x: sums[x] for x in sums if turns[x] == turn} for turn in range(max(turns.values()) + 1)]
