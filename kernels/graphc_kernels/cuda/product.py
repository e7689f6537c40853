"""The schedule for matmul and convolution: each block multiplies one tile of the result, through shared memory.

The last axis gives the columns. Axes that the right operand or the depth depends on are batches. All others, counted as
one, give the rows, and the summed axes are counted as one too, so no extent has to divide a tile.

    fetch the operands' first tiles into registers
    for each step along the depth
      put them into this step's half of shared memory, and wait for all threads
      start to fetch the next ones
      multiply
    run the epilogue on the results, which are still in registers

One barrier a step is enough: whoever writes a half again has passed the barrier that follows its last readers.
There is no im2col: a convolution differs from a matmul only in the index and the conditions of its left operand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from graphc_kernels import arithmetic, statements
from graphc_kernels.axes import access_stride, coordinates, merge, volume
from graphc_kernels.builder import Reg
from graphc_kernels.cuda.runs import LONGEST_RUN, Run
from graphc_kernels.cuda.target import THREADS, Gpu
from graphc_kernels.cuda.thread import Thread, barrier, shared_memory, special_register
from graphc_kernels.cuda.tiles import THREAD, Fma, Multiplier, TensorCores, Tile, Totals
from graphc_kernels.expr import Buffer, Expr, find, load, only_where, reindex, rewrite
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Atom, Axis, Extent, ceil_divide


def is_contiguous(value: Expr, axis: Axis) -> bool:
    return any(access_stride(expr, axis) == 1 for expr in find([value], "load"))


class Product:
    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        assert kernel.product is not None
        (*others, self._column), (left, right) = kernel.axes, kernel.product.operands
        fixing = right.variables.union(*(axis.variables for axis in kernel.product.indices))
        self._batch = [axis for axis in others if axis in fixing]
        # Rows may be counted in any order, and a weight's gradient finds its image contiguous along the outermost.
        rows = sorted((axis for axis in others if axis not in fixing), key=lambda axis: is_contiguous(left, axis))
        self._rows, stores = merge(rows, kernel.stores)
        self._stores, (self._product,) = stores, find(stores, "product")

        tile: Tile = self._product.detail
        self._multiplier = TensorCores(tile, gpu.sm) if left.dtype == np.float16 else Fma(tile)
        self._tile_row = Axis("tile_row", ceil_divide(volume(self._rows), tile.rows))
        self._tile_column = Axis("tile_column", ceil_divide(self._column.extent, tile.columns))
        self._step = Axis("depth_step", ceil_divide(volume(self._product.indices), self._multiplier.depth))
        self._units = [*self._batch, self._tile_row, self._tile_column]
        self.blocks = volume(self._units)

    def emit(self, entry: Thread) -> None:
        fn, product, multiplier, step = entry.fn, self._product, self._multiplier, self._step
        sides = zip(
            ("left", "right"),
            product.operands,
            (self._rows, [self._column]),
            (self._tile_row, self._tile_column),
            product.detail,
            strict=True,
        )
        left, right = operands = [_Operand(*side, product.indices, step, multiplier) for side in sides]
        block = Axis("block", self.blocks)
        entry = entry.bind(block, special_register(fn, "ctaid.x")).bind(THREAD, special_register(fn, "tid.x"))
        entry = replace(entry, buffers={**entry.buffers, **{x.shared: shared_memory(fn, x.shared) for x in operands}})
        thread = entry.at(coordinates(block, self._units) | left.place | right.place)

        zero, columns = arithmetic.literal(0, product.dtype), len(multiplier.columns) * multiplier.run
        totals = [[fn.variable(zero) for _ in range(columns)] for _ in range(multiplier.rows)]
        fetched = [list(map(fn.variable, operand.fetch(thread.at({step: 0})))) for operand in operands]
        with thread.loop(step) as at:
            for operand, variables in zip(operands, fetched, strict=True):
                operand.share(at, [variable.get() for variable in variables])
            barrier(fn)
            with fn.when(at.holds([step.extent - 2 - step])):
                for operand, variables in zip(operands, fetched, strict=True):
                    for variable, value in zip(variables, operand.fetch(at.at({step: step + 1})), strict=True):
                        variable.set(value)
            multiplier.accumulate(at, left.read, right.read, totals)
        self._finish(thread, totals)

    def _finish(self, thread: Thread, totals: Totals) -> None:
        """A loop that finishes the first row of `totals` and moves the others up, so the epilogue is emitted once."""
        multiplier, tile, result = self._multiplier, self._product.detail, statements.local(0, self._product.dtype)
        i, row, lane = Axis("own_row", multiplier.rows), Axis("row", volume(self._rows)), Axis("lane", multiplier.run)
        stores = rewrite(self._stores, lambda expr: result if expr.op == "product" else expr)
        stores = reindex(stores, coordinates(row, self._rows))
        with thread.loop(i) as at:
            values, position = [total.get() for total in totals[0]], self._tile_row * tile.rows + multiplier.row(i)
            for n, first in enumerate(multiplier.columns):
                start = Axis("run", tile.columns // multiplier.run)
                column = self._tile_column * tile.columns + start * multiplier.run + lane
                point = at.at({row: position, start: first // multiplier.run})
                run = Run(point, lane, {result: values[n * multiplier.run : (n + 1) * multiplier.run]})
                inside = [row.extent - 1 - position, self._column.extent - 1 - column]
                run.store(reindex(stores, {self._column: column}), inside)
            for upper, lower in pairwise(totals):
                for total, following in zip(upper, lower, strict=True):
                    total.set(following.get())


class _Operand:
    """The way of an operand's tiles, `width` positions along `axes` by one step of `depth`, into shared memory.

    Threads take runs along whichever of the two is contiguous. Past the ends of either, a tile holds zeros.
    """

    def __init__(
        self,
        name: str,
        value: Expr,
        axes: Sequence[Axis],
        tile: Axis,
        width: int,
        depth: Sequence[Axis],
        step: Axis,
        multiplier: Multiplier,
    ) -> None:
        self._width, self._step, self._multiplier = width, step, multiplier
        self.shared = Buffer(name, value.dtype, 2 * multiplier.shared_size(width))
        along_depth = is_contiguous(value, depth[-1])
        length, lines = (multiplier.depth, width) if along_depth else (width, multiplier.depth)
        self._run = run = min(LONGEST_RUN, length * lines // THREADS)
        self._lane, runs, lines_at_once = Axis("lane", run), length // run, THREADS * run // length
        across, line = Axis(f"{name}_across", runs), Axis(f"{name}_line", lines_at_once)
        self.place: dict[Atom, Extent] = {across: THREAD % runs, line: THREAD // runs}

        self._parts: list[tuple[Expr, Extent]] = []  # A run's values, and its offset in shared memory.
        for first in range(0, lines, lines_at_once):
            fast, slow = across * run + self._lane, first + line
            position, k = (slow, fast) if along_depth else (fast, slow)
            outer, inner = tile * width + position, step * multiplier.depth + k
            (moved,) = reindex([value], coordinates(outer, axes) | coordinates(inner, depth))
            inside = [volume(axes) - 1 - outer, volume(depth) - 1 - inner]
            self._parts.append((only_where(inside, moved, 0), self._offset(position, k)))

    def _offset(self, position: Extent, k: Extent) -> Extent:
        half = self._step % 2 * self._multiplier.shared_size(self._width)
        return half + self._multiplier.shared_offset(self._width, position, k)

    def fetch(self, thread: Thread) -> list[Reg]:
        return [value for part, _ in self._parts for value in Run(thread, self._lane).values(part)]

    def share(self, thread: Thread, values: Sequence[Reg]) -> None:
        fetched = statements.local(0, self.shared.dtype)
        for n, (_, offset) in enumerate(self._parts):
            run = Run(thread, self._lane, {fetched: values[n * self._run : (n + 1) * self._run]})
            run.store([store(self.shared, offset, fetched)])

    def read(self, position: Extent, k: Extent) -> Expr:
        return load(self.shared, self._offset(position, k))
