"""The loop along a product's depth, and the way of its operands into shared memory, which has two halves.

    start to fetch the operands' first tiles
    for each step along the depth
      let them arrive in this step's half, and wait for all threads
      start to fetch the next ones
      multiply

One barrier a step is enough: whoever writes a half again has passed the barrier that follows its last readers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from graphc_kernels import arithmetic, statements
from graphc_kernels.axes import access_stride, coordinates, volume
from graphc_kernels.builder import Variable, integer
from graphc_kernels.cuda.runs import LONGEST_RUN, WIDEST_ACCESS, Run, longest_run
from graphc_kernels.cuda.target import AMPERE, THREADS, Gpu
from graphc_kernels.cuda.thread import THREAD, Thread, barrier
from graphc_kernels.cuda.tiles import Multiplier, SharedTile, Totals
from graphc_kernels.expr import Expr, find, only_where, reindex
from graphc_kernels.spec import store
from graphc_runtime.extents import Atom, Axis, Extent


class Span(NamedTuple):
    """The positions from `first` on, along axes that are counted as one."""

    axes: Sequence[Axis]
    first: Extent


def is_contiguous(value: Expr, axis: Axis) -> bool:
    return any(access_stride(expr, axis) == 1 for expr in find([value], "load"))


class Feed:
    """An operand's tiles, one for each `step`. Past the ends of `across` and of `depth`, they hold zeros.

    Threads take runs along whichever of the two is contiguous, and a tile keeps that order if the multiplier can read
    it so. Runs that need no arithmetic and are aligned on both sides go by `cp.async`, and others through registers.
    """

    def __init__(
        self, value: Expr, across: Span, depth: Span, step: Axis, multiplier: Multiplier, gpu: Gpu, *, is_left: bool
    ) -> None:
        self._value, self._across, self._gpu = value, across, gpu
        self._depth = Span(depth.axes, depth.first + step * multiplier.depth)
        self._along_depth, width = is_contiguous(value, depth.axes[-1]), multiplier.tile[0 if is_left else 1]
        self._length, self._lines = (multiplier.depth, width) if self._along_depth else (width, multiplier.depth)
        along_depth = self._along_depth and (is_left or multiplier.takes_columns_along_depth)
        halves = multiplier.shared_tile(width, multiplier.depth, along_depth=along_depth, copies=2)
        self.tile = halves._replace(start=step % 2 * (halves.buffer.size // 2))

    def begin(self, thread: Thread) -> _Direct | _Held:
        """A thread's part in moving the tiles, in the longest runs that are aligned."""
        for longest in longest_run(self._value.dtype), LONGEST_RUN:
            count = min(longest, self._length * self._lines // THREADS)
            place, copies = self._copies(lane := Axis("lane", count), count)
            run = Run(thread, lane)
            if all(run.as_vector(x) is not None for x in find(copies, "load")):
                break
        size = count * self._value.dtype.itemsize
        if self._gpu.sm >= AMPERE and size in (4, 8, 16) and _is_plain(self._value):
            sources = [run.as_vector(x) for copy in copies for x in find([copy], "load")]
            if all(x is not None for x in sources) and all(map(run.is_aligned, copies)):
                return _Direct(place | {lane: 0}, list(zip(copies, cast(list[Expr], sources), strict=True)), size)
        zero = arithmetic.literal(0, self._value.dtype)
        return _Held(place, lane, {copy: [thread.fn.variable(zero) for _ in range(count)] for copy in copies})

    def _copies(self, lane: Axis, count: int) -> tuple[dict[Atom, Extent], list[Expr]]:
        """Values for the axes that tell a thread's place, and the stores that move its runs."""
        runs = self._length // count
        run, line, copies = Axis("own_run", runs), Axis("own_line", THREADS // runs), []
        for first in range(0, self._lines, THREADS // runs):
            fast, slow = run * count + lane, first + line
            position, k = (slow, fast) if self._along_depth else (fast, slow)
            outer, inner = self._across.first + position, self._depth.first + k
            values = coordinates(outer, self._across.axes) | coordinates(inner, self._depth.axes)
            inside = [volume(self._across.axes) - 1 - outer, volume(self._depth.axes) - 1 - inner]
            moved = only_where(inside, reindex([self._value], values)[0], 0)
            copies.append(store(self.tile.buffer, self.tile.offset(position, k), moved))
        return {run: THREAD % runs, line: THREAD // runs}, copies


def _is_plain(value: Expr) -> bool:
    """Whether it is a load, which at most is padded with the zeros that failed conditions give anyway."""
    loads = find([value], "load")
    return len(loads) == 1 and value in (loads[0], only_where(loads[0].indices[1:], loads[0], 0))


class _Held(NamedTuple):
    """Copies whose values wait in registers."""

    place: dict[Atom, Extent]
    lane: Axis
    copies: dict[Expr, list[Variable]]

    def start(self, thread: Thread) -> None:
        for copy, variables in self.copies.items():
            values = Run(thread.at(self.place), self.lane).values(copy.operands[0])
            for variable, value in zip(variables, values, strict=True):
                variable.set(value)

    def finish(self, thread: Thread) -> None:
        for copy, variables in self.copies.items():
            held = statements.local(0, copy.dtype)
            run = Run(thread.at(self.place), self.lane, {held: [variable.get() for variable in variables]})
            run.store([store(copy.detail, copy.indices[0], held)])


class _Direct(NamedTuple):
    """Copies of `size` bytes by `cp.async`, which fills what it does not read with zeros."""

    place: dict[Atom, Extent]
    copies: list[tuple[Expr, Expr]]  # A store and its load.
    size: int

    def start(self, thread: Thread) -> None:
        fn, thread = thread.fn, thread.at(self.place)
        name = f"llvm.nvvm.cp.async.{'cg' if self.size == WIDEST_ACCESS else 'ca'}.shared.global.{self.size}.s"
        for copy, source in self.copies:
            wanted = fn.select(thread.holds(source.indices[1:]), integer(self.size, "i32"), integer(0, "i32"))
            fn.do(fn.call_text("void", name, thread.pointer(copy), thread.pointer(source), wanted))

    def finish(self, thread: Thread) -> None:
        thread.fn.do(thread.fn.call_text("void", "llvm.nvvm.cp.async.wait.all"))


def multiply(
    thread: Thread, step: Axis, left: Feed | SharedTile, right: Feed, multiplier: Multiplier, totals: Totals
) -> None:
    """Add the product over all steps. `left` may be in shared memory already, with no barrier yet behind its stores."""
    fn = thread.fn
    transfers = [feed.begin(thread) for feed in (left, right) if isinstance(feed, Feed)]
    for transfer in transfers:
        transfer.start(thread.at({step: 0}))
    with thread.loop(step) as at:
        for transfer in transfers:
            transfer.finish(at)
        barrier(fn)
        with fn.when(at.holds([step.extent - 2 - step])):
            for transfer in transfers:
                transfer.start(at.at({step: step + 1}))
        multiplier.accumulate(at, left.tile if isinstance(left, Feed) else left, right.tile, totals)
