"""How the threads of a block multiply two tiles that are in shared memory: by FMA, or on tensor cores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphc_kernels import arithmetic
from graphc_kernels.builder import Function, Reg, Variable
from graphc_kernels.cuda.runs import LONGEST_RUN, WIDEST_ACCESS
from graphc_kernels.cuda.target import AMPERE, WARP, Gpu
from graphc_kernels.cuda.teams import Team
from graphc_kernels.cuda.thread import THREAD, Thread
from graphc_kernels.expr import Buffer, DType, Expr, load
from graphc_runtime.extents import Axis, Extent

NARROWEST = 4  # Fewer rows or columns than this would leave most of a tile idle.

Totals = Sequence[Sequence[Variable]]  # A thread's results, by row and column.


class Tile(NamedTuple):
    """The results of one block."""

    rows: int
    columns: int


class SharedTile(NamedTuple):
    """Some rows of the left operand or columns of the right one, its positions, over a range of the depth."""

    buffer: Buffer
    along_depth: bool  # Which of the two is contiguous.
    pitch: int
    start: Extent = 0

    def offset(self, position: Extent, k: Extent) -> Extent:
        return self.start + (position * self.pitch + k if self.along_depth else k * self.pitch + position)

    def read(self, position: Extent, k: Extent) -> Expr:
        return load(self.buffer, self.offset(position, k))


class Multiplier(ABC):
    """A thread's results lie in `rows` rows, and in each row in runs of `run` that start at `columns`."""

    depth: int
    rows: int
    run: int
    columns: Sequence[Extent]
    team: Team  # The threads that have the same rows.
    takes_columns_along_depth: bool

    def __init__(self, tile: Tile, dtype: DType) -> None:
        self.tile, self.dtype = tile, dtype

    def zeros(self, fn: Function, dtype: DType) -> Totals:
        zero = arithmetic.literal(0, dtype)
        return [[fn.variable(zero) for _ in range(len(self.columns) * self.run)] for _ in range(self.rows)]

    def shared_tile(self, positions: int, depth: int, *, along_depth: bool, copies: int = 1) -> SharedTile:
        lines, length = (positions, depth) if along_depth else (depth, positions)
        pitch = length + self._padding(along_depth)
        return SharedTile(Buffer("tile", self.dtype, copies * lines * pitch), along_depth, pitch)

    @abstractmethod
    def _padding(self, along_depth: bool) -> int:
        """The elements after each line that put the lines which a warp reads together into different banks."""

    @abstractmethod
    def row(self, i: Extent) -> Extent:
        """Where in the tile the thread's `i`-th row is."""

    @abstractmethod
    def accumulate(self, thread: Thread, left: SharedTile, right: SharedTile, totals: Totals) -> None:
        """Add the product of the tiles."""


class Fma(Multiplier):
    """Threads form a square. Each has runs of rows and of columns, so that it reads shared memory in vectors."""

    SIDE = 16
    depth, team = 16, Team(SIDE)
    takes_columns_along_depth = False  # The sixteen columns that a warp reads would share two banks.

    def __init__(self, tile: Tile, dtype: DType) -> None:
        super().__init__(tile, dtype)
        self.rows, columns = tile.rows // self.SIDE, tile.columns // self.SIDE
        self._row_run, self.run = min(self.rows, LONGEST_RUN), min(columns, LONGEST_RUN)
        self.columns = [j * self.SIDE + THREAD % self.SIDE * self.run for j in range(0, columns, self.run)]

    def _padding(self, along_depth: bool) -> int:
        return LONGEST_RUN

    def row(self, i: Extent) -> Extent:
        run = self._row_run
        return (i // run * self.SIDE + THREAD // self.SIDE) * run + i % run

    def accumulate(self, thread: Thread, left: SharedTile, right: SharedTile, totals: Totals) -> None:
        fn, rows = thread.fn, [self.row(i) for i in range(self.rows)]

        def elements(at: Thread, loads: Sequence[Expr], run: int) -> list[Reg]:
            return [fn.extract(x, i) for x in [at.fetch(load, (), run) for load in loads] for i in range(run)]

        with thread.loop(first := Axis("k", self.depth), step=LONGEST_RUN) as at:
            sums = [[total.get() for total in line] for line in totals]
            ahead = elements(at, [left.read(row, first) for row in rows], LONGEST_RUN) if left.along_depth else []
            for n in range(LONGEST_RUN):
                lefts = ahead[n::LONGEST_RUN] or elements(
                    at, [left.read(row, first + n) for row in rows[:: self._row_run]], self._row_run
                )
                rights = elements(at, [right.read(column, first + n) for column in self.columns], self.run)
                sums = [
                    [arithmetic.operate(fn, "fma", self.dtype, a, b, x) for b, x in zip(rights, line, strict=True)]
                    for a, line in zip(lefts, sums, strict=True)
                ]
            for line, values in zip(totals, sums, strict=True):
                for total, value in zip(line, values, strict=True):
                    total.set(value)


class TensorCores(Multiplier):
    """`mma.sync`, into float32. Warps form two rows of four, and each multiplies 16 x 8 results at a time.

    Fragments are made of pieces: 8 positions by 16 bytes of depth, of which a lane holds the word `lane % 4` of the
    position `lane // 4`. That is what `ldmatrix` loads, and a step along the depth is four pieces.
    """

    SMALLEST, PIECES = 32, 4
    run, team, takes_columns_along_depth = 2, Team(lanes=4, warps=4), True
    _SUFFIXES = {"float16": "f32.f32", "bfloat16": "bf16", "float32": "tf32"}  # noqa: RUF012
    _LANE = THREAD % WARP

    def __init__(self, tile: Tile, dtype: DType, sm: int) -> None:
        super().__init__(tile, dtype)
        self._piece, self._pieces_at_once = WIDEST_ACCESS // dtype.itemsize, 2 if sm >= AMPERE else 1
        self.depth = self.PIECES * self._piece
        height, width, warp = tile.rows // 2, tile.columns // 4, THREAD // WARP
        self.rows, self._first_row = height // 8, warp // 4 * height
        self._firsts = [warp % 4 * width + j for j in range(0, width, 8)]
        self.columns = [first + THREAD % 4 * 2 for first in self._firsts]

    def _padding(self, along_depth: bool) -> int:
        return self._piece if along_depth else 8

    def row(self, i: Extent) -> Extent:
        return self._first_row + 8 * i + self._LANE // 4

    def accumulate(self, thread: Thread, left: SharedTile, right: SharedTile, totals: Totals) -> None:
        fn, count = thread.fn, self._pieces_at_once
        name = f"llvm.nvvm.mma.m16n8k{count * self._piece}.row.col.{self._SUFFIXES[self.dtype.name]}"
        rights = [self._pieces(thread, right, first) for first in self._firsts]
        for i in range(0, self.rows, 2):
            upper, lower = (self._pieces(thread, left, self._first_row + 8 * n) for n in (i, i + 1))
            for k in range(0, self.PIECES, count):
                lefts = [half[n] for n in range(k, k + count) for half in (upper, lower)]
                for j, pieces in enumerate(rights):
                    results = [totals[i + row][2 * j + column] for row in (0, 1) for column in (0, 1)]
                    made = _call_for_four(
                        fn, "float", name, *lefts, *pieces[k : k + count], *(x.get() for x in results)
                    )
                    for total, value in zip(results, made, strict=True):
                        total.set(value)

    def _pieces(self, thread: Thread, tile: SharedTile, first: Extent) -> list[Reg]:
        """Those of the eight positions from `first` on, in the type that `mma` takes."""
        fn, lane, name = thread.fn, self._LANE, "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4"
        if tile.along_depth:
            line = tile.read(first + lane % 8, lane // 8 * self._piece)
            words = _call_for_four(fn, "i32", f"{name}.b16.p3", thread.pointer(line))
        elif self.dtype.itemsize == 2:
            words = _call_for_four(fn, "i32", f"{name}.trans.b16.p3", thread.pointer(tile.read(first, lane)))
        else:  # It transposes nothing wider.
            words = [
                thread.fetch(tile.read(first + lane // 4, k + lane % 4)) for k in range(0, self.depth, self._piece)
            ]
        if self.dtype == np.float32:
            numbers = (fn.convert("bitcast", word, "float") for word in words)
            return [fn.here("i32", fn.call_text("i32", "llvm.nvvm.f2tf32.rna", x)) for x in numbers]
        return (
            [fn.here("<2 x half>", f"bitcast {x} to <2 x half>") for x in words] if self.dtype == np.float16 else words
        )


def _call_for_four(fn: Function, type: str, name: str, *arguments: Reg) -> list[Reg]:
    four = f"{{{', '.join([type] * 4)}}}"
    made = fn.here(four, fn.call_text(four, name, *arguments))
    return [fn.here(type, f"extractvalue {made}, {n}") for n in range(4)]


def suits_tensor_cores(dtype: DType, gpu: Gpu) -> bool:
    return {"float16": True, "bfloat16": gpu.sm >= AMPERE, "float32": gpu.tf32}.get(dtype.name, False)


def tile_sides(dtype: DType, gpu: Gpu) -> list[int]:
    smallest = TensorCores.SMALLEST if suits_tensor_cores(dtype, gpu) else Fma.SIDE
    largest = 64 if dtype == np.float64 else 128  # Shared memory and registers hold no more.
    return [side for side in (16, 32, 64, 128) if smallest <= side <= largest]


def multiplier_for(tile: Tile, dtype: DType, gpu: Gpu) -> Multiplier:
    return TensorCores(tile, dtype, gpu.sm) if suits_tensor_cores(dtype, gpu) else Fma(tile, dtype)
