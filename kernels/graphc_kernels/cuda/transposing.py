"""The schedule for element-wise kernels that read or write across their last axis, as a change of layout does.

A block takes a tile of that axis and of the one along which those accesses are contiguous. It makes them with its
threads along the latter, and turns their values in shared memory, so that both sides are coalesced.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc_kernels.axes import access_stride, ample, merge, volume
from graphc_kernels.cuda.target import THREADS, WARP
from graphc_kernels.cuda.thread import THREAD, Thread, barrier
from graphc_kernels.expr import Buffer, Expr, find, load, offset_from_data, rewrite
from graphc_kernels.point import vector_width
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Axis, ceil_divide

TILE = WARP * WARP
MOST_TURNED = 4  # Accesses. Shared memory holds as many tiles of any dtype.
LARGEST_UNROLLED = 200  # Expressions.


def _crossing(kernel: Kernel, axis: Axis) -> list[Expr]:
    accesses = (x for x in find(kernel.stores, "load", "store") if not offset_from_data(x))
    return [x for x in accesses if access_stride(x, axis) == 1 and access_stride(x, kernel.axes[-1]) not in (0, 1)]


def _sides(down: Axis, across: Axis) -> tuple[int, int]:
    """A square, or if one axis is short, as much more of the other."""
    height, width = (vector_width(ample(axis.extent)) for axis in (down, across))
    width = min(width, max(WARP, TILE // height))
    return min(height, TILE // width), width


def transposing(kernel: Kernel) -> Transposing | None:
    """The schedule, if it suits the kernel."""
    if kernel.sums or kernel.is_ordered or len(kernel.exprs) > LARGEST_UNROLLED:
        return None
    axes, stores = merge(kernel.axes, kernel.stores)
    kernel = Kernel(axes, tuple(stores))
    for axis in axes[:-1]:
        height, width = _sides(axis, axes[-1])
        if 0 < len(_crossing(kernel, axis)) <= MOST_TURNED and height * width >= THREADS:
            return Transposing(kernel, axis)
    return None


class Transposing:
    def __init__(self, kernel: Kernel, axis: Axis) -> None:
        self._kernel, self._axes, self._sides = kernel, (axis, kernel.axes[-1]), _sides(axis, kernel.axes[-1])
        counts = (ceil_divide(x.extent, side) for x, side in zip(self._axes, self._sides, strict=True))
        self._tiles = [Axis(f"tile{n}", count) for n, count in enumerate(counts)]
        self._units = [*(x for x in kernel.axes if x not in self._axes), *self._tiles]
        self._place = Axis("place", self._sides[0] * (self._sides[1] | 1))  # An odd pitch spreads over all banks.
        self.blocks = volume(self._units)

    def emit(self, entry: Thread) -> None:
        turned = {x: Buffer("turned", x.dtype, self._place.extent) for x in _crossing(self._kernel, self._axes[0])}
        loads = {x: load(buffer, self._place) for x, buffer in turned.items() if x.op == "load"}
        stores = {x: buffer for x, buffer in turned.items() if x.op == "store"}
        thread = entry.in_grid(self._units).sharing(*turned.values())
        if loads:
            self._sweep(thread, [store(turned[x], self._place, x) for x in loads], is_turned=True)
            barrier(entry.fn)
        made = [store(stores[x], self._place, x.operands[0]) if x in stores else x for x in self._kernel.stores]
        self._sweep(thread, rewrite(made, lambda x: loads.get(x, x)), is_turned=False)
        if stores:
            barrier(entry.fn)
            last = [store(x.detail, x.indices[0], load(buffer, self._place)) for x, buffer in stores.items()]
            self._sweep(thread, last, is_turned=True)

    def _sweep(self, thread: Thread, stores: Sequence[Expr], *, is_turned: bool) -> None:
        """Make the stores at every point of the tile."""
        (rows, columns), (height, width) = self._axes, self._sides
        for first in range(0, height * width, THREADS):
            n = first + THREAD
            down, across = (n % height, n // height) if is_turned else (n // width, n % width)
            row, column = self._tiles[0] * height + down, self._tiles[1] * width + across
            with thread.fn.when(thread.holds([rows.extent - 1 - row, columns.extent - 1 - column])):
                thread.at({rows: row, columns: column, self._place: down * (width | 1) + across}).store(stores)
