"""Runs: a thread's few neighbouring points, whose elements move in one instruction where they are proved aligned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphc_kernels.axes import access_stride
from graphc_kernels.builder import Reg, integer
from graphc_kernels.cuda.thread import Thread, alignment
from graphc_kernels.expr import Expr, find, load, offset_from_data
from graphc_runtime.extents import Axis, Extent, substitute, terms_of, variables_of

LONGEST_RUN = 4


class Run:
    """The points at all values of `lane`. `given` has the value of some expressions at each of them."""

    def __init__(self, thread: Thread, lane: Axis, given: Mapping[Expr, Sequence[Reg]] | None = None) -> None:
        assert isinstance(lane.extent, int)
        self._lane, self._count, self._fn = lane, lane.extent, thread.fn
        self._points = [thread.bind(lane, integer(i)) for i in range(lane.extent)]
        for expr, values in (given or {}).items():
            self._enter(expr, values)

    def values(self, expr: Expr) -> list[Reg]:
        for access in find([expr], "load"):
            conditions = self._for_all(access.indices[1:])
            if access not in self._points[0].known and conditions is not None and self._is_aligned(access):
                loaded = self._points[0].fetch(load(access.detail, access.indices[0], conditions), (), self._count)
                self._enter(access, [self._fn.extract(loaded, i) for i in range(self._count)])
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
                if self._is_aligned(expr):
                    self._write(expr, operands[expr.operands[0]])
                else:
                    for point in self._points:
                        point.store([expr])

    def _enter(self, expr: Expr, values: Sequence[Reg]) -> None:
        for point, value in zip(self._points, values, strict=True):
            point.known[expr] = value

    def _for_all(self, conditions: Sequence[Extent]) -> list[Extent] | None:
        """The same conditions without the lane, if each holds for the whole run or for none of it."""
        coarse = [n // self._count if self._lane in variables_of(n) else n for n in conditions]
        return None if any(self._lane in variables_of(n) for n in coarse) else coarse

    def _is_aligned(self, access: Expr) -> bool:
        if self._count == 1 or access.dtype.itemsize == 1 or offset_from_data(access):
            return False
        first = substitute(access.indices[0], {self._lane: 0}) + self._points[0].starts.get(access.detail, 0)
        return access_stride(access, self._lane) == 1 and is_multiple(first, self._count)

    def _write(self, store: Expr, values: Sequence[Reg]) -> None:
        first = self._points[0]
        address = first.address(first.buffers[store.detail], store.dtype, store.indices[0])
        vector = self._fn.gather(values, self._count)
        self._fn.do(f"store {vector}, {address}, align {alignment(store.dtype, self._count)}")


def is_multiple(n: Extent, of: int) -> bool:
    """Whether that can be proved."""
    return all(factor % of == 0 for factor in terms_of(n).values())
