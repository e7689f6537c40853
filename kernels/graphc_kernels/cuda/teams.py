"""Teams: threads that share a reduction, and combine their totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce as fold
from typing import NamedTuple

from graphc_kernels import arithmetic, statements
from graphc_kernels.builder import Function, Reg
from graphc_kernels.cuda.target import THREADS, WARP
from graphc_kernels.cuda.thread import THREAD, Thread, barrier, from_other_lane
from graphc_kernels.expr import Buffer, Expr, load, neutral
from graphc_kernels.spec import store


class Team(NamedTuple):
    """The same `lanes` neighbouring threads in each of `warps` neighbouring warps. Both are powers of two."""

    lanes: int
    warps: int = 1

    def combine(self, thread: Thread, reduction: Expr, values: Sequence[Reg]) -> list[Reg]:
        """The team's total of each value, in all its threads. The whole block must come here."""
        fn, totals = thread.fn, list(values)
        for bit in range(self.lanes.bit_length() - 1):
            totals = [total_of(fn, reduction, [x, from_other_lane(fn, x, 1 << bit)]) for x in totals]
        return totals if self.warps == 1 else self._across_warps(thread, reduction, totals)

    def _across_warps(self, thread: Thread, reduction: Expr, values: Sequence[Reg]) -> list[Reg]:
        fn, slots, own = thread.fn, THREADS // self.lanes, statements.local(0, reduction.dtype)
        shared = Buffer("totals", reduction.dtype, slots * len(values))
        thread = thread.sharing(shared)
        with fn.when(thread.holds([-(THREAD % self.lanes)])):
            for n, value in enumerate(values):
                thread.knowing({own: value}).store([store(shared, n * slots + THREAD // self.lanes, own)])
        barrier(fn)
        first = THREAD - THREAD // WARP % self.warps * WARP
        places = [(first + warp * WARP) // self.lanes for warp in range(self.warps)]
        reader = thread.knowing({})
        return [
            total_of(fn, reduction, [reader.value(load(shared, n * slots + place)) for place in places])
            for n in range(len(values))
        ]


def identity(reduction: Expr) -> Reg:
    return arithmetic.literal(neutral(reduction.detail, reduction.dtype), reduction.dtype)


def total_of(fn: Function, reduction: Expr, values: Iterable[Reg]) -> Reg:
    return fold(lambda a, b: arithmetic.operate(fn, reduction.detail, reduction.dtype, a, b), values)
