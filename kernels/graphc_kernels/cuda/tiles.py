"""How the threads of a block multiply two tiles that are in shared memory: by FMA, or on tensor cores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphc_kernels import arithmetic
from graphc_kernels.builder import Reg, Variable
from graphc_kernels.cuda.runs import LONGEST_RUN
from graphc_kernels.cuda.target import THREADS, WARP
from graphc_kernels.cuda.thread import Thread
from graphc_kernels.expr import Expr
from graphc_runtime.extents import Axis, Extent

THREAD = Axis("thread", THREADS)

Reading = Callable[[Extent, Extent], Expr]  # The load from a shared tile of a row or a column, at a depth.
Totals = Sequence[Sequence[Variable]]  # A thread's results, by row and column.


class Tile(NamedTuple):
    """The results of one block."""

    rows: int
    columns: int


class Multiplier(ABC):
    """A thread's results lie in `rows` rows, and in each row in runs of `run` that start at `columns`."""

    depth: int
    rows: int
    run: int
    columns: Sequence[Extent]

    @abstractmethod
    def row(self, i: Extent) -> Extent:
        """Where in the tile the thread's `i`-th row is."""

    @abstractmethod
    def shared_size(self, width: int) -> int:
        """The elements of an operand's tile of `width` rows or columns, with padding against bank conflicts."""

    @abstractmethod
    def shared_offset(self, width: int, position: Extent, k: Extent) -> Extent:
        """Where in it an element is."""

    @abstractmethod
    def accumulate(self, thread: Thread, left: Reading, right: Reading, totals: Totals) -> None:
        """Add the product of the tiles."""


class Fma(Multiplier):
    """Threads form a square. Each has runs of rows and of columns, so that it reads shared memory in vectors."""

    SIDE, UNROLL = 16, 4
    depth = 16

    def __init__(self, tile: Tile) -> None:
        self.rows, columns = tile.rows // self.SIDE, tile.columns // self.SIDE
        self._row_run, self.run = min(self.rows, LONGEST_RUN), min(columns, LONGEST_RUN)
        self.columns = [j * self.SIDE + THREAD % self.SIDE * self.run for j in range(0, columns, self.run)]

    def row(self, i: Extent) -> Extent:
        run = self._row_run
        return (i // run * self.SIDE + THREAD // self.SIDE) * run + i % run

    def shared_size(self, width: int) -> int:
        return self.depth * (width + LONGEST_RUN)

    def shared_offset(self, width: int, position: Extent, k: Extent) -> Extent:
        return k * (width + LONGEST_RUN) + position

    def accumulate(self, thread: Thread, left: Reading, right: Reading, totals: Totals) -> None:
        fn, dtype = thread.fn, left(0, 0).dtype
        rows = [self.row(i) for i in range(0, self.rows, self._row_run)]

        def elements(at: Thread, loads: Sequence[Expr], run: int) -> list[Reg]:
            return [fn.extract(x, i) for x in [at.fetch(load, (), run) for load in loads] for i in range(run)]

        with thread.loop(first := Axis("k", self.depth), step=self.UNROLL) as at:
            sums = [[total.get() for total in line] for line in totals]
            for k in (first + n for n in range(self.UNROLL)):
                lefts = elements(at, [left(row, k) for row in rows], self._row_run)
                rights = elements(at, [right(column, k) for column in self.columns], self.run)
                sums = [
                    [arithmetic.operate(fn, "fma", dtype, a, b, total) for b, total in zip(rights, line, strict=True)]
                    for a, line in zip(lefts, sums, strict=True)
                ]
            for line, values in zip(totals, sums, strict=True):
                for total, value in zip(line, values, strict=True):
                    total.set(value)


class TensorCores(Multiplier):
    """`mma.sync` on float16, into float32. Warps form two rows of four, and each multiplies 16 x 8 results at a time.

    In every fragment, a lane has row or column `lane // 4` and the pair of neighbours from `lane % 4 * 2` on.
    """

    SMALLEST = 32
    depth, run = 32, 2
    _PITCH = depth + 8
    _GROUP, _PAIR = THREAD % WARP // 4, THREAD % 4 * 2

    def __init__(self, tile: Tile, sm: int) -> None:
        self._step = 16 if sm >= 80 else 8
        height, width, warp = tile.rows // 2, tile.columns // 4, THREAD // WARP
        self.rows, self._first_row = height // 8, warp // 4 * height
        self._firsts = [warp % 4 * width + j for j in range(0, width, 8)]
        self.columns = [first + self._PAIR for first in self._firsts]

    def row(self, i: Extent) -> Extent:
        return self._first_row + 8 * i + self._GROUP

    def shared_size(self, width: int) -> int:
        return width * self._PITCH

    def shared_offset(self, width: int, position: Extent, k: Extent) -> Extent:
        return position * self._PITCH + k

    def accumulate(self, thread: Thread, left: Reading, right: Reading, totals: Totals) -> None:
        fn, name = thread.fn, f"llvm.nvvm.mma.m16n8k{self._step}.row.col.f32.f32"
        four = "{float, float, float, float}"

        def pair(load: Expr) -> Reg:
            return fn.convert("bitcast", thread.fetch(load, (), 2), "half")

        for start in range(0, self.depth, self._step):
            depths = [k + self._PAIR for k in range(start, start + self._step, 8)]
            rights = [[pair(right(first + self._GROUP, k)) for k in depths] for first in self._firsts]
            for i in range(0, self.rows, 2):
                lefts = [pair(left(self.row(i + lower), k)) for k in depths for lower in (0, 1)]
                for j, fragment in enumerate(rights):
                    results = [totals[i + lower][2 * j + n] for lower in (0, 1) for n in (0, 1)]
                    made = fn.here(four, fn.call_text(four, name, *lefts, *fragment, *(x.get() for x in results)))
                    for n, total in enumerate(results):
                        total.set(fn.here("float", f"extractvalue {made}, {n}"))
