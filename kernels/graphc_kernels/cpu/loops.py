"""The schedule for element-wise kernels, reductions and windows.

Threads share the outer axes and vectors run along the innermost one. A reduction whose data is contiguous only along
its own innermost axis runs its vectors there instead, and combines their lanes at the end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from graphc_kernels import arithmetic
from graphc_kernels.axes import access_stride, ample, coordinates, merge, real, volume
from graphc_kernels.builder import Reg
from graphc_kernels.cpu.sharing import PART, my_units
from graphc_kernels.cpu.sliding import line_tiles, slides
from graphc_kernels.cpu.transposing import BAND, emit_band, source_axis
from graphc_kernels.expr import Expr, find, neutral, reindex, walk
from graphc_kernels.ordered import emit_statements
from graphc_kernels.point import Point
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis, ceil_divide, minimum, typical, variables_of

ENOUGH_UNITS = 32  # With this many, threads get nearly equal shares.
ROWS_AT_ONCE = 4
UNIT_VECTORS = 16  # The length of a unit when threads have to share the innermost axis.


def emit_loops(kernel: Kernel, entry: Point, target: Target) -> None:
    axes, stores = merge(kernel.axes, kernel.stores)
    kernel = Kernel(axes, tuple(stores))
    lane = axes[-1] if axes and _suits_vectors(kernel, axes[-1]) else None
    body = partial(_compute, kernel, target)
    if lane is None and _is_matrix_by_vector(kernel):
        return _in_runs(kernel, entry, target)
    if lane is None:
        return _share(entry, axes, body)
    if slides(kernel) and _is_contiguous(kernel.stores, lane):
        return _share(entry, axes[:-2], partial(_slide, kernel, target))

    outer, widths = axes[:-1], _widths(kernel.stores, lane, target)
    is_ragged = _rigid(axes) < len(axes)
    if not is_ragged and (source := source_axis(kernel)) is not None:
        band = Axis("band", ceil_divide(source.extent, BAND))
        emit = partial(emit_band, kernel, source, band * BAND, minimum(band * BAND + BAND, source.extent))
        others = [band if axis == source else axis for axis in outer]
        return _share(entry, others, lambda row: row.vectorize(lane, 0, lane.extent, widths[-1:], emit))

    masks = _masks(kernel.stores, lane, target)
    run = widths[0] * (1 if kernel.sums or kernel.is_ordered else UNIT_VECTORS)
    if is_ragged or PART not in entry.bindings or typical(volume(outer)) >= ENOUGH_UNITS or typical(lane.extent) <= run:
        return _share(entry, outer, lambda row: row.vectorize(lane, 0, lane.extent, widths, body, masks=masks))

    piece = Axis("piece", ceil_divide(lane.extent, run))
    with my_units(entry, volume([*outer, piece])) as (point, unit):
        point = point.at(coordinates(unit, [*outer, piece]))
        even = lane.extent // widths[0] * widths[0]
        with point.loop(lane, piece * run, minimum(piece * run + run, even), widths[0]) as inner:
            body(inner.across(lane, widths[0]))
        if even != lane.extent:
            with point.fn.when(point.holds([piece + 1 - piece.extent])):
                point.vectorize(lane, even, lane.extent - even, widths[1:] or widths, body, masks=masks)
    return None


def _is_matrix_by_vector(kernel: Kernel) -> bool:
    if len(kernel.sums) != 1 or kernel.is_ordered or not kernel.axes or _rigid(kernel.axes) < len(kernel.axes):
        return False
    row, loads = kernel.axes[-1], find(kernel.sums, "load")
    is_plain = len(kernel.exprs) <= 16 and all(row not in variables_of(n) for n in kernel.sums[0].indices)
    return (
        is_plain
        and typical(row.extent) >= 8 * ROWS_AT_ONCE
        and sorted(row in x.variables for x in loads) == [False, True]
    )


def _in_runs(kernel: Kernel, entry: Point, target: Target) -> None:
    """Several rows at once share their loads of the vector, and keep more requests to memory in flight."""
    *outer, row = kernel.axes
    run = Axis("run", ceil_divide(row.extent, ROWS_AT_ONCE))
    first, whole = run * ROWS_AT_ONCE, row.extent // ROWS_AT_ONCE
    together = Kernel((), tuple(x for n in range(ROWS_AT_ONCE) for x in reindex(kernel.stores, {row: first + n})))

    def emit(point: Point) -> None:
        with point.fn.when(point.holds([whole - 1 - run])):
            _compute(together, target, point.at({}))
        if whole != run.extent:
            with point.fn.when(point.holds([run - whole])), point.loop(row, first) as single:
                _compute(kernel, target, single)

    _share(entry, [*outer, run], emit)


def _rigid(axes: Sequence[Axis]) -> int:
    """How many of the outermost axes have extents that depend on none of the others."""
    return next((n for n, axis in enumerate(axes) if not axis.variables.isdisjoint(axes[:n])), len(axes))


def _share(entry: Point, axes: Sequence[Axis], body: Callable[[Point], None]) -> None:
    """Loop over `axes`, of which threads share as few of the outermost as will do."""
    most = _rigid(axes) if PART in entry.bindings else 0
    shared = next((n for n in range(most) if typical(volume(axes[:n])) >= ENOUGH_UNITS), most)
    with my_units(entry, volume(axes[:shared])) as (point, unit):
        point.at(coordinates(unit, axes[:shared])).nest(axes[shared:], body)


def _compute(kernel: Kernel, target: Target, point: Point) -> None:
    if kernel.is_ordered:
        return emit_statements(kernel.stores, point)
    for summed in dict.fromkeys(expr.indices for expr in kernel.sums):
        _reduce(point, [expr for expr in kernel.sums if expr.indices == summed], target)
    return point.store(kernel.stores)


def _slide(kernel: Kernel, target: Target, point: Point) -> None:
    lane = kernel.axes[-1]
    for step, tile in line_tiles(kernel, target.registers):
        widths, body = _widths(kernel.stores, lane, target)[-1:], partial(_compute, tile, target)
        point.nest(
            real([step]), partial(Point.vectorize, axis=lane, start=0, length=lane.extent, widths=widths, body=body)
        )


def _is_contiguous(roots: Sequence[Expr], axis: Axis) -> bool:
    return all(access_stride(expr, axis) in (0, 1) for expr in find(roots, "load", "store"))


def _masks(roots: Sequence[Expr], axis: Axis, target: Target) -> bool:
    return target.has_masks and _is_contiguous(roots, axis)


def _suits_vectors(kernel: Kernel, axis: Axis) -> bool:
    if kernel.stores[0].op == "block":  # Each point of a routine takes its own branches.
        return False
    for expr in kernel.sums:
        if any(axis in variables_of(summed) for summed in expr.indices):  # Lanes cannot loop for different lengths.
            return False
        inner, parallel = expr.indices[-1], typical(axis.extent) if _is_contiguous([expr], axis) else 1
        if _is_contiguous([expr], inner) and min(ample(inner.extent), 8) > 2 * parallel:
            return False
    return True


def _widths(roots: Sequence[Expr], axis: Axis, target: Target) -> list[int]:
    """Several registers at a time hide latency, as long as they do not spill; then single registers."""
    exprs = [expr for expr in walk(roots) if axis in expr.variables]
    sizes = [expr.dtype.itemsize for expr in exprs if expr.op == "load"] or [4]
    lanes = target.vector_bytes // max(4, *sizes)
    summed = sum(expr.dtype.itemsize for expr in exprs if expr.op == "reduce") or max(sizes)
    copies = 4 if len(exprs) <= 24 else 2 if len(exprs) <= 100 else 1
    while copies > 1 and copies * lanes * summed > target.registers // 2 * target.vector_bytes:
        copies //= 2
    return [lanes * copies, lanes] if copies > 1 and _is_contiguous(roots, axis) else [lanes]


def _reduce(point: Point, siblings: Sequence[Expr], target: Target) -> None:
    """Run reductions over the same axes in one loop nest."""
    fn, (*outer, inner) = point.fn, siblings[0].indices

    def fresh(expr: Expr, width: int) -> Reg:
        return fn.splat(arithmetic.literal(neutral(expr.detail, expr.dtype), expr.dtype), width)

    def combine(expr: Expr, a: Reg, b: Reg) -> Reg:
        return arithmetic.operate(fn, expr.detail, expr.dtype, a, b)

    along_inner = point.lane is None and ample(inner.extent) >= 4
    widths = _widths([expr.operands[0] for expr in siblings], inner, target) if along_inner else []
    # Each width that `vectorize` can use has its own accumulators. LLVM drops the idle ones.
    possible = [1 << n for n in range(widths[0].bit_length())] if along_inner else [point.width]
    totals = {(expr, width): fn.variable(fresh(expr, width)) for expr in siblings for width in possible}
    used: dict[int, None] = {}

    def accumulate(at: Point) -> None:
        used[at.width] = None
        for expr in siblings:
            total, (body,) = totals[expr, at.width], expr.operands
            if along_inner and at.within:
                term = fn.select(at.holds(at.within), at.vector(body), fresh(expr, at.width))
                total.set(combine(expr, total.get(), term))
            elif along_inner and at.count < at.width:
                picks = [i if i < at.count else at.width for i in range(at.width)]
                total.set(combine(expr, total.get(), fn.shuffle(at.vector(body), fresh(expr, at.width), picks)))
            elif expr.detail == "add" and body.op == "mul" and expr.dtype in (np.float32, np.float64):
                total.set(arithmetic.operate(fn, "fma", expr.dtype, *map(at.vector, body.operands), total.get()))
            else:
                total.set(combine(expr, total.get(), at.vector(body)))

    def across_lanes(expr: Expr) -> Reg:
        """Halve the widest accumulator again and again, taking in the others as it reaches their width."""
        width = max(used)
        value = totals[expr, width].get()
        while width := width // 2:
            halves = (
                fn.shuffle(value, value, range(n, n + width)) if width > 1 else fn.extract(value, n) for n in (0, width)
            )
            value = combine(expr, *halves)
            value = combine(expr, value, totals[expr, width].get()) if width in used else value
        return value

    if not along_inner:
        point.nest(siblings[0].indices, accumulate)
        point.known.update({expr: totals[expr, point.width].get() for expr in siblings})
        return
    masks = _masks(siblings, inner, target)
    point.nest(outer, lambda row: row.vectorize(inner, 0, inner.extent, widths, accumulate, masks=masks))
    point.known.update({expr: across_lanes(expr) for expr in siblings})
