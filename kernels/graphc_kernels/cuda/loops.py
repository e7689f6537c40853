"""The schedule for element-wise kernels, reductions, windows and routines.

Points are counted as the loops run, so neighbouring threads touch neighbouring elements. A thread takes one point, or
a run of them. Where a reduction's data lies along its own axis, or points are few, a team of threads within a warp
shares each point, and combines its totals with shuffles.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc_kernels import arithmetic
from graphc_kernels.axes import access_stride, ample, coordinates, merge, volume
from graphc_kernels.cuda.runs import LONGEST_RUN, Run, is_multiple
from graphc_kernels.cuda.target import THREADS, WARP
from graphc_kernels.cuda.teams import Team, identity
from graphc_kernels.cuda.thread import THREAD, Thread
from graphc_kernels.expr import Expr, find, reindex
from graphc_kernels.ordered import emit_statements
from graphc_kernels.point import Point
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Axis, Extent, ceil_divide, minimum, typical, variables_of

FEW_POINTS = 2048
LARGEST_REPEATED = 200  # Expressions in a kernel that is emitted once for each point of a run.


class Loops:
    def __init__(self, kernel: Kernel) -> None:
        axes, stores = merge(kernel.axes, kernel.stores)
        assert all(axis.variables.isdisjoint(axes[:n]) for n, axis in enumerate(axes)), "only sums may be ragged"
        self._kernel, self._points = Kernel(axes, tuple(stores)), volume(axes)
        self._team, self._run = _team(self._kernel), LONGEST_RUN if _suits_runs(self._kernel) else 1
        self.blocks = ceil_divide(self._points // self._run * self._team, THREADS)

    def emit(self, entry: Thread) -> None:
        fn, kernel = entry.fn, self._kernel
        group, number = Axis("group", self.blocks), Axis("t", self.blocks * THREADS)
        entry = entry.in_grid([group]).at({number: group * THREADS + THREAD})
        if self._run > 1:
            lane = Axis("lane", self._run)
            position = number * self._run + lane
            stores = reindex(kernel.stores, coordinates(position, kernel.axes))
            return Run(entry, lane).store(stores, [self._points - 1 - position])
        if self._team > 1:
            # A shuffle needs the whole warp, so threads past the end repeat the last point.
            position, member = number // self._team, THREAD % self._team
            point = entry.at(coordinates(minimum(position, self._points - 1), kernel.axes))
            self._reduce(point, member)
            with fn.when(point.holds([self._points - 1 - position, -member])):
                return point.store(kernel.stores)
        with fn.when(entry.holds([self._points - 1 - number])):
            point = entry.at(coordinates(number, kernel.axes))
            if kernel.is_ordered:
                return emit_statements(kernel.stores, point)
            self._reduce(point, 0)
            return point.store(kernel.stores)

    def _reduce(self, point: Thread, member: Extent) -> None:
        for summed in dict.fromkeys(expr.indices for expr in self._kernel.sums):
            _reduce(point, [expr for expr in self._kernel.sums if expr.indices == summed], member, self._team)


def _reduce(point: Thread, siblings: Sequence[Expr], member: Extent, team: int) -> None:
    """Run reductions over the same axes in one loop nest."""
    fn, summed = point.fn, siblings[0].indices
    totals = {x: fn.variable(identity(x)) for x in siblings}

    def accumulate(at: Point) -> None:
        for expr, total in totals.items():
            (body,) = expr.operands
            if expr.detail == "add" and body.op == "mul" and expr.dtype.kind == "f":
                total.set(arithmetic.operate(fn, "fma", expr.dtype, *map(at.value, body.operands), total.get()))
            else:
                total.set(arithmetic.operate(fn, expr.detail, expr.dtype, total.get(), at.value(body)))

    if team == 1:
        point.nest(summed, accumulate)
    else:
        with point.loop(term := Axis("term", volume(summed)), member, step=team) as at:
            accumulate(at.at(coordinates(term, summed)))
    for expr, total in totals.items():
        (point.known[expr],) = Team(team).combine(point, expr, [total.get()])


def lies_along_rows(total: Expr) -> bool:
    """Whether a sum's data is contiguous along its own innermost axis."""
    return all(access_stride(expr, total.indices[-1]) in (0, 1) for expr in find([total], "load"))


def _team(kernel: Kernel) -> int:
    inner = (axis for total in kernel.sums for axis in total.indices[1:])
    if not kernel.sums or any(isinstance(v, Axis) for axis in inner for v in variables_of(axis.extent)):
        return 1  # Clipped windows cannot be counted as one loop.
    length = max(ample(volume(total.indices)) for total in kernel.sums)
    if not all(map(lies_along_rows, kernel.sums)):
        length = length // 8 if typical(volume(kernel.axes)) < FEW_POINTS else 1
    return min(WARP, 1 << (max(length, 1).bit_length() - 1))


def _suits_runs(kernel: Kernel) -> bool:
    if kernel.is_ordered or kernel.sums or typical(volume(kernel.axes)) < FEW_POINTS:
        return False
    last = kernel.axes[-1]
    is_contiguous = all(access_stride(expr, last) == 1 for expr in kernel.stores)
    return is_contiguous and is_multiple(last.extent, LONGEST_RUN) and len(kernel.exprs) <= LARGEST_REPEATED
