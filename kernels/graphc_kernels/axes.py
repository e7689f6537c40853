"""Algebra on loop axes. An axis of extent 1 is never made: the index 0 stands in its place."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from graphc_kernels.expr import SUMS, Expr, offset_from_data, reindex, walk
from graphc_runtime.extents import Atom, Axis, Extent, from_terms, interval, product, terms_of, typical, variables_of


@lru_cache(maxsize=1024, typed=True)
def new_axis(name: str, extent: Extent) -> Extent:
    return 0 if extent == 1 else Axis(name, extent)


def real(axes: Iterable[Extent]) -> tuple[Axis, ...]:
    return tuple(axis for axis in axes if isinstance(axis, Axis))


def volume(axes: Iterable[Extent]) -> Extent:
    return product(axis.extent for axis in real(axes))


def ample(n: Extent) -> int:
    """The typical value, or a fair length for one that has no bound: the first that is seen may well be short."""
    return max(typical(n), 64) if interval(n)[1] == math.inf else typical(n)


def ravel(coordinates: Sequence[Extent], extents: Sequence[Extent]) -> Extent:
    """The row-major offset of a point."""
    offset: Extent = 0
    for coordinate, extent in zip(coordinates, extents, strict=True):
        offset = offset * extent + coordinate
    return offset


def dense(axes: Iterable[Extent]) -> Extent:
    """The offset in a buffer that is laid out as the loops run."""
    loops = real(axes)
    return ravel(loops, [axis.extent for axis in loops])


def unravel(offset: Extent, extents: Sequence[Extent]) -> list[Extent]:
    """The inverse of `ravel`, written so that the terms cancel when it is raveled again."""
    coordinates: list[Extent] = []
    outer: Extent = 0
    for i, extent in enumerate(extents):
        if extent == 1:
            coordinates.append(0)
        else:
            count = offset // product(extents[i + 1 :])
            coordinates.append(count - outer * extent)
            outer = count
    return coordinates


def coordinates(position: Extent, axes: Sequence[Axis]) -> dict[Atom, Extent]:
    """The values of `axes` when they are counted as one."""
    return dict(zip(axes, unravel(position, [axis.extent for axis in axes]), strict=True))


def stride(index: Extent, axis: Axis) -> Extent | None:
    """How much `index` grows with each step along `axis`; None if that varies."""
    if axis not in variables_of(index):
        return 0
    terms = {}
    for monomial, factor in terms_of(index).items():
        if using := [atom for atom in monomial if axis in atom.variables]:
            if using != [axis]:
                return None
            terms[tuple(atom for atom in monomial if atom != axis)] = factor
    return from_terms(terms)


def access_stride(access: Expr, axis: Axis) -> Extent | None:
    """The `stride` of a load or a store."""
    from_data = any(axis in x.variables for x in offset_from_data(access))
    return None if from_data else stride(access.indices[0], axis)


def merge(axes: Sequence[Axis], roots: Sequence[Expr]) -> tuple[tuple[Axis, ...], list[Expr]]:
    """Join neighbouring axes that every index walks as one. Longer loops waste fewer lanes."""
    merged, exprs = list(axes[:1]), list(roots)
    for inner in axes[1:]:
        outer = merged[-1]
        indices = (n for expr in walk(exprs) for n in expr.indices)
        if outer not in inner.variables and all(walks_as_one(n, outer, inner) for n in indices):
            merged[-1] = Axis(inner.name, outer.extent * inner.extent)
            exprs = reindex(exprs, {outer: 0, inner: merged[-1]})
        else:
            merged.append(inner)
    return tuple(merged), exprs


def walks_as_one(index: Extent, outer: Axis, inner: Axis) -> bool:
    step = stride(index, inner)
    return step is not None and stride(index, outer) == step * inner.extent


def merge_summed(expr: Expr) -> Expr:
    """`merge` for the axes of a reduction or a product."""
    if expr.op not in SUMS:
        return expr
    axes, operands = merge(expr.indices, expr.operands)
    return Expr(expr.op, expr.dtype, tuple(operands), expr.detail, axes)
