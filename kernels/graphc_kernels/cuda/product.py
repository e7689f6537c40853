"""The schedule for matmul and convolution: each block multiplies one tile of the result, through shared memory.

The last axis gives the columns. Axes that the right operand or the depth depends on are batches. All others, counted as
one, give the rows, and the summed axes are counted as one too, so no extent has to divide a tile. The epilogue runs on
results that are still in registers.

There is no im2col: a convolution differs from a matmul only in the index and the conditions of its left operand.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from graphc_kernels import statements
from graphc_kernels.axes import coordinates, merge, volume
from graphc_kernels.cuda.feeds import Feed, Span, is_contiguous, multiply
from graphc_kernels.cuda.runs import Run
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.cuda.thread import Thread
from graphc_kernels.cuda.tiles import Multiplier, Totals, multiplier_for
from graphc_kernels.expr import Expr, find, reindex, rewrite
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Axis, ceil_divide


def batch_and_rows(kernel: Kernel) -> tuple[list[Axis], list[Axis]]:
    """The axes before the last, by whether the rows of a tile can differ in them."""
    products = find(kernel.stores, "product")
    fixing = {v for x in products for part in (x.operands[1], *x.indices) for v in part.variables}
    return [axis for axis in kernel.axes[:-1] if axis in fixing], [x for x in kernel.axes[:-1] if x not in fixing]


class Tiling:
    """The results of a kernel, cut into the tiles of a multiplier: one for each point of `units`."""

    def __init__(self, batch: Sequence[Axis], rows: Sequence[Axis], column: Axis, multiplier: Multiplier) -> None:
        tile_row = Axis("tile_row", ceil_divide(volume(rows), multiplier.tile.rows))
        tile_column = Axis("tile_column", ceil_divide(column.extent, multiplier.tile.columns))
        self.multiplier, self.units = multiplier, [*batch, tile_row, tile_column]
        self.rows = Span(rows, tile_row * multiplier.tile.rows)
        self.columns = Span([column], tile_column * multiplier.tile.columns)

    def finish(self, thread: Thread, stores: Sequence[Expr], results: Mapping[Expr, Totals]) -> None:
        """`results` has the values of the locals in `stores`. Those that are alike along a row have one column.

        A loop finishes the first row and moves the others up, so the epilogue is emitted once.
        """
        multiplier, count, (column,) = self.multiplier, self.multiplier.run, self.columns.axes
        i, row, lane = Axis("own_row", multiplier.rows), Axis("row", volume(self.rows.axes)), Axis("lane", count)
        start = Axis("run", multiplier.tile.columns // count)
        across, down = self.columns.first + start * count + lane, self.rows.first + multiplier.row(i)
        stores = reindex(stores, coordinates(row, self.rows.axes) | {column: across})
        with thread.loop(i) as at:
            values = {local: [total.get() for total in totals[0]] for local, totals in results.items()}
            for n, first in enumerate(multiplier.columns):
                given = {local: line[n * count : (n + 1) * count] or line for local, line in values.items()}
                run = Run(at.at({row: down, start: first // count}), lane, given)
                run.store(stores, [row.extent - 1 - down, column.extent - 1 - across])
            for upper, lower in (pair for totals in results.values() for pair in pairwise(totals)):
                for total, following in zip(upper, lower, strict=True):
                    total.set(following.get())


class Product:
    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        assert kernel.product is not None
        (batch, rows), left = batch_and_rows(kernel), kernel.product.operands[0]
        # Rows may be counted in any order, and a weight's gradient finds its image contiguous along the outermost.
        merged, self._stores = merge(sorted(rows, key=lambda axis: is_contiguous(left, axis)), kernel.stores)
        (self._product,), self._gpu = find(self._stores, "product"), gpu
        self._tiling = Tiling(batch, merged, kernel.axes[-1], multiplier_for(self._product.detail, left.dtype, gpu))
        self.blocks = volume(self._tiling.units)

    def emit(self, entry: Thread) -> None:
        product, tiling, multiplier = self._product, self._tiling, self._tiling.multiplier
        step, depth = (
            Axis("depth_step", ceil_divide(volume(product.indices), multiplier.depth)),
            Span(product.indices, 0),
        )
        left = Feed(product.operands[0], tiling.rows, depth, step, multiplier, self._gpu, is_left=True)
        right = Feed(product.operands[1], tiling.columns, depth, step, multiplier, self._gpu, is_left=False)
        thread = entry.in_grid(tiling.units).sharing(left.tile.buffer, right.tile.buffer)
        totals, result = multiplier.zeros(entry.fn, product.dtype), statements.local(0, product.dtype)
        multiply(thread, step, left, right, multiplier, totals)
        tiling.finish(thread, rewrite(self._stores, lambda x: result if x.op == "product" else x), {result: totals})
