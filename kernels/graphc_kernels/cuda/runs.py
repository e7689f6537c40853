"""Runs: a thread's few neighbouring points, whose elements move in one instruction where they are proved aligned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphc_kernels.axes import access_stride
from graphc_kernels.builder import Reg, integer
from graphc_kernels.cuda.thread import Thread, alignment
from graphc_kernels.expr import DType, Expr, find, load, offset_from_data
from graphc_runtime.extents import Axis, Extent, substitute, terms_of, variables_of

LONGEST_RUN = 4
WIDEST_ACCESS = 16  # Bytes.


def longest_run(dtype: DType) -> int:
    """Products move more than `LONGEST_RUN` narrow elements at once."""
    return max(LONGEST_RUN, WIDEST_ACCESS // dtype.itemsize)


class Run:
    """The points at all values of `lane`. `given` has the value of some expressions at each of them."""

    def __init__(self, thread: Thread, lane: Axis, given: Mapping[Expr, Sequence[Reg]] | None = None) -> None:
        assert isinstance(lane.extent, int)
        self._lane, self._count, self._fn = lane, lane.extent, thread.fn
        self._points = [thread.bind(lane, integer(i)) for i in range(lane.extent)]
        for expr, values in (given or {}).items():
            self.enter(expr, values)

    def enter(self, expr: Expr, values: Sequence[Reg]) -> None:
        """Give it one value for each point, or one for all."""
        for i, point in enumerate(self._points):
            point.known[expr] = values[i % len(values)]

    def as_vector(self, access: Expr) -> Expr | None:
        """The load that stands for those of the whole run, if one instruction can make them."""
        conditions = self._for_all(access.indices[1:])
        if conditions is None or not self.is_aligned(access):
            return None
        return load(access.detail, access.indices[0], conditions)

    def values(self, expr: Expr) -> list[Reg]:
        for access in find([expr], "load"):
            if access not in self._points[0].known and (vector := self.as_vector(access)) is not None:
                loaded = self._points[0].fetch(vector, (), self._count)
                self.enter(access, [self._fn.extract(loaded, i) for i in range(self._count)])
        return [point.value(expr) for point in self._points]

    def store(self, stores: Sequence[Expr], conditions: Sequence[Extent] = ()) -> None:
        """Make the stores at those points where no condition is negative. Nothing may use the run afterwards."""
        if (common := self._for_all(conditions)) is None:
            for point in self._points:
                with self._fn.when(point.holds(conditions)):
                    point.store(stores)
            return
        with self._fn.when(self._points[0].holds(common)):
            # All loads come first, as a store may replace what another reads.
            operands = {x: self.values(x) for expr in stores for x in expr.operands}
            for expr in stores:
                if self.is_aligned(expr):
                    self._write(expr, operands[expr.operands[0]])
                else:
                    for point in self._points:
                        point.store([expr])

    def _for_all(self, conditions: Sequence[Extent]) -> list[Extent] | None:
        """The same conditions without the lane, if each holds for the whole run or for none of it."""
        coarse = [n // self._count if self._lane in variables_of(n) else n for n in conditions]
        return None if any(self._lane in variables_of(n) for n in coarse) else coarse

    def is_aligned(self, access: Expr) -> bool:
        if self._count == 1 or access.dtype.itemsize == 1 or offset_from_data(access):
            return False
        first = substitute(access.indices[0], {self._lane: 0}) + self._points[0].starts.get(access.detail, 0)
        return access_stride(access, self._lane) == 1 and is_multiple(first, self._count)

    def _write(self, store: Expr, values: Sequence[Reg]) -> None:
        address, vector = self._points[0].pointer(store), self._fn.gather(values, self._count)
        self._fn.do(f"store {vector}, {address}, align {alignment(store.dtype, self._count)}")


def is_multiple(n: Extent, of: int) -> bool:
    """Whether that can be proved."""
    return all(factor % of == 0 for factor in terms_of(n).values())
