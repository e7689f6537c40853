"""The schedule for a chain between two products, such as attention. Its elements, the scores, are never stored.

A block takes a tile of rows, and passes over the columns once for each level of sums:

    for each tile of columns
      multiply the scores, into registers
      add what they contribute to this pass's reductions
      if the second product is in this pass, put its left operand into shared memory and multiply

A sum of `exp(x - m)`, where `m` is the maximum of `x`, need not wait for `m`: it takes the maximum so far, and is
multiplied by `exp(old - new)` when that grows. So a softmax whose division follows the product takes one pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from graphc_kernels import maths, statements
from graphc_kernels.axes import ample, coordinates, volume
from graphc_kernels.builder import Reg, Variable
from graphc_kernels.cuda.chains import in_passes, unnested
from graphc_kernels.cuda.feeds import Feed, Span, multiply
from graphc_kernels.cuda.product import Tiling, batch_and_rows
from graphc_kernels.cuda.runs import Run
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.cuda.teams import identity, total_of
from graphc_kernels.cuda.thread import Thread, barrier
from graphc_kernels.cuda.tiles import Tile, Totals, multiplier_for, tile_sides
from graphc_kernels.expr import DType, Expr, apply, holds, neutral, only_where, reindex, select
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Axis, ceil_divide, minimum, typical

COLUMNS = 64  # Of a tile of scores.


def _exp(x: Expr) -> Expr:
    return maths.expand(apply("exp", x))


def _tile(batch: int, rows: int, width: int, dtype: DType, gpu: Gpu) -> Tile:
    """That of the results. Three double tiles and the scores must fit 48 KB."""
    sides = tile_sides(dtype, gpu)
    columns = next((side for side in sides if side >= width), sides[-1])
    tallest = 32 if columns > 64 or (gpu.tf32 and dtype == np.float32) else 64
    busy = [n for n in sides if n <= tallest and n < 2 * rows and batch * ceil_divide(rows, n) >= gpu.multiprocessors]
    return Tile(max(busy, default=sides[0]), columns)


class Attention:
    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self._stores, self._sums = unnested(kernel.stores)
        self._score, self._result = (local for local, total in self._sums.items() if total.op == "product")
        first, second = self._sums.pop(self._score), self._sums[self._result]
        (batch, rows), (column,), dtype = batch_and_rows(kernel), second.indices, second.operands[0].dtype
        tile = _tile(typical(volume(batch)), ample(volume(rows)), typical(kernel.axes[-1].extent), dtype, gpu)
        scoring = self._scoring = multiplier_for(Tile(tile.rows, COLUMNS), dtype, gpu)
        tiling = self._tiling = Tiling(batch, rows, kernel.axes[-1], multiplier_for(tile, dtype, gpu))
        self.blocks = volume(tiling.units)

        self._turn = Axis("column_tile", ceil_divide(column.extent, COLUMNS))
        columns, depth = Span([column], self._turn * COLUMNS), Span(first.indices, 0)
        step = self._first_step = Axis("depth_step", ceil_divide(volume(first.indices), scoring.depth))
        self._queries = Feed(first.operands[0], tiling.rows, depth, step, scoring, gpu, is_left=True)
        self._keys = Feed(first.operands[1], columns, depth, step, scoring, gpu, is_left=False)
        step = self._second_step = Axis("column_step", COLUMNS // scoring.depth)
        self._values = Feed(second.operands[1], tiling.columns, columns, step, tiling.multiplier, gpu, is_left=False)
        self._weights = scoring.shared_tile(tile.rows, COLUMNS, along_depth=True)

        self._row, self._tile_row = Axis("row", volume(rows)), Axis("row_of_tile", tile.rows)
        self._run, self._lane = Axis("run", COLUMNS // scoring.run), Axis("lane", scoring.run)
        across = columns.first + self._run * scoring.run + self._lane
        self._terms: dict[Expr, Expr] = {}  # What each sum takes from a score, which past the last column is nothing.
        for local, total in self._sums.items():
            (term,) = reindex(total.operands[:1], coordinates(self._row, rows) | {column: across})
            nothing = 0 if local is self._result else neutral(total.detail, total.dtype)
            self._terms[local] = only_where([column.extent - 1 - across], term, nothing)
        self._maximum, self._rescaled = self._running_maximum()

    def _running_maximum(self) -> tuple[Expr | None, list[Expr]]:
        """The local of a maximum `m` of some `x`, and those of the sums of `exp(x - m)`."""
        adding = [x for x, total in self._sums.items() if total.op == "product" or total.detail == "add"]
        for local, total in self._sums.items():
            if total.detail == "maximum" and total.dtype == np.float32:
                term = _exp(total.operands[0] - local)
                if rescaled := [x for x in adding if self._sums[x].operands[0] is term]:
                    return local, rescaled
        return None, []

    def emit(self, entry: Thread) -> None:
        fn, tiling = entry.fn, self._tiling
        tiles = self._queries.tile, self._keys.tile, self._values.tile, self._weights
        thread = entry.in_grid(tiling.units).sharing(*(tile.buffer for tile in tiles))
        results: dict[Expr, Totals] = {}
        finished: dict[Expr, list[Reg]] = {}  # Each reduction's total for each of the thread's rows.
        for sums in in_passes(self._sums, self._rescaled):
            reductions = {local: total for local, total in sums.items() if local is not self._result}
            results |= {x: [[fn.variable(identity(sums[x]))] for _ in range(self._scoring.rows)] for x in reductions}
            if self._result in sums:
                results[self._result] = tiling.multiplier.zeros(fn, self._result.dtype)
            with thread.loop(self._turn) as at:
                self._take_tile(at, {local: results[local] for local in sums}, finished)
            for local, total in reductions.items():
                parts = [part.get() for (part,) in results[local]]
                finished[local] = parts if local is self._maximum else self._scoring.team.combine(thread, total, parts)
                results[local] = [[fn.variable(value)] for value in finished[local]]
        tiling.finish(thread, self._stores, results)

    def _take_tile(self, thread: Thread, totals: dict[Expr, Totals], finished: dict[Expr, list[Reg]]) -> None:
        fn, runs = thread.fn, self._scores(thread, finished)
        if self._maximum in totals:
            self._raise_maximum(thread, runs, totals)
        for local in (x for x in totals if x is not self._maximum and x is not self._result):
            for (total,), line in zip(totals[local], runs, strict=True):
                total.set(self._reduced(thread, local, total, line))
        if self._result not in totals:
            return barrier(fn)  # The next tile's operands replace these.
        offset = self._weights.offset(self._tile_row, self._run * self._scoring.run + self._lane)
        for run in (run for line in runs for run in line):
            run.store([store(self._weights.buffer, offset, self._terms[self._result])])
        step, multiplier = self._second_step, self._tiling.multiplier
        weights = self._weights._replace(start=step * multiplier.depth)
        return multiply(thread, step, weights, self._values, multiplier, totals[self._result])

    def _scores(self, thread: Thread, finished: dict[Expr, list[Reg]]) -> list[list[Run]]:
        """The thread's runs in each of its rows, which know their scores. Rows past the end read as the last."""
        scoring, count = self._scoring, self._scoring.run
        scores = scoring.zeros(thread.fn, self._score.dtype)
        multiply(thread, self._first_step, self._queries, self._keys, scoring, scores)

        def run(i: int, n: int) -> Run:
            row = minimum(self._tiling.rows.first + scoring.row(i), self._row.extent - 1)
            at = thread.at({self._row: row, self._tile_row: scoring.row(i), self._run: scoring.columns[n] // count})
            own = [score.get() for score in scores[i][n * count : (n + 1) * count]]
            return Run(at, self._lane, {self._score: own} | {local: [values[i]] for local, values in finished.items()})

        return [[run(i, n) for n in range(len(scoring.columns))] for i in range(scoring.rows)]

    def _reduced(self, thread: Thread, local: Expr, so_far: Variable, runs: Sequence[Run]) -> Reg:
        terms = [term for run in runs for term in run.values(self._terms[local])]
        return total_of(thread.fn, self._sums[local], [so_far.get(), *terms])

    def _raise_maximum(self, thread: Thread, runs: list[list[Run]], totals: dict[Expr, Totals]) -> None:
        assert self._maximum is not None
        fn, local, maxima = thread.fn, self._maximum, [variable for (variable,) in totals[self._maximum]]
        own = [self._reduced(thread, local, so_far, line) for so_far, line in zip(maxima, runs, strict=True)]
        old, new = statements.local(0, local.dtype), statements.local(1, local.dtype)
        # Minus infinity throughout gives NaN only if the row ends so.
        is_early = holds([self._turn.extent - 2 - self._turn])
        shift = select(apply("equal", new, -math.inf) & is_early, 0, new)
        for i, maximum in enumerate(self._scoring.team.combine(thread, self._sums[local], own)):
            point = thread.knowing({old: maxima[i].get(), new: maximum})
            maxima[i].set(maximum)
            for run in runs[i]:
                run.enter(local, [point.value(shift)])
            for total in (total for x in self._rescaled for total in totals[x][i]):
                total.set(fn.binary("fmul", total.get(), point.value(_exp(old - shift))))
