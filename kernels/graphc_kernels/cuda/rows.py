"""The schedule for a chain without products: a team takes each row, and passes over it once for each level of sums.

A row of known length that fits its team's registers is read once, and nothing is computed twice. Any other is read in
each pass, from the cache after the first.
"""

from __future__ import annotations

from collections.abc import Iterator

from graphc_kernels.axes import ample, coordinates, volume
from graphc_kernels.builder import Reg
from graphc_kernels.cuda.chains import in_passes, unnested
from graphc_kernels.cuda.runs import LONGEST_RUN, Run, is_multiple
from graphc_kernels.cuda.target import THREADS, WARP
from graphc_kernels.cuda.teams import Team, identity, total_of
from graphc_kernels.cuda.thread import THREAD, Thread
from graphc_kernels.expr import Expr, reindex
from graphc_kernels.point import vector_width
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Atom, Axis, Extent, ceil_divide, minimum

FAIR_SHARE, LARGEST_SHARE = 8, 16  # Elements of a row in one thread: before a team grows past a warp, and in registers.
LARGEST_UNROLLED = 3200  # Expressions.


class Rows:
    def __init__(self, kernel: Kernel) -> None:
        phases, self._sums = unnested(kernel.stores)
        self._of_rows = [x for phase in phases if not phase.indices for x in phase.operands]
        self._of_elements = [x for phase in phases if phase.indices for x in phase.operands]
        self._rows, (column,) = kernel.axes, kernel.sums[0].indices

        length, count = ample(column.extent), LONGEST_RUN if is_multiple(column.extent, LONGEST_RUN) else 1
        self._run, self._lane = Axis("run", column.extent // count), Axis("lane", count)
        self._column: dict[Atom, Extent] = {column: self._run * count + self._lane}
        within_warp = min(WARP, vector_width(length // count))
        self._size = min(THREADS, max(within_warp, vector_width(ceil_divide(length, FAIR_SHARE))))
        turns = ceil_divide(self._run.extent, self._size)
        most = min(LARGEST_SHARE, LARGEST_UNROLLED // len(kernel.exprs))
        self._held_turns = turns if isinstance(turns, int) and turns * count <= most else 0
        self.blocks = ceil_divide(volume(self._rows) * self._size, THREADS)

    def emit(self, entry: Thread) -> None:
        fn, group, runs = entry.fn, Axis("group", self.blocks), self._run.extent
        row, member = (group * THREADS + THREAD) // self._size, THREAD % self._size
        last_row, team = volume(self._rows) - 1, Team(min(self._size, WARP), max(self._size // WARP, 1))
        # Shuffles and barriers need every thread, so those past an end repeat the last row or run.
        thread = entry.in_grid([group]).at(coordinates(minimum(row, last_row), self._rows))
        held = [
            (Run(thread.at({self._run: minimum(position, runs - 1)}), self._lane), [runs - 1 - position])
            for position in (turn * self._size + member for turn in range(self._held_turns))
        ]
        results: dict[Expr, Reg] = {}

        def each_run() -> Iterator[tuple[Run, list[Extent]]]:
            """This thread's runs, each with the conditions for its being in the row."""
            if held:
                yield from held
            else:
                with thread.loop(self._run, member, step=self._size) as at:
                    yield Run(at, self._lane, {local: [x] for local, x in results.items()}), []

        for sums in in_passes(self._sums):
            totals = {local: fn.variable(identity(total)) for local, total in sums.items()}
            for run, inside in each_run():
                for local, total in sums.items():
                    part = total_of(fn, total, run.values(*reindex(total.operands, self._column)))
                    part = fn.select(thread.holds(inside), part, identity(total))
                    totals[local].set(total_of(fn, total, [totals[local].get(), part]))
            for local, total in sums.items():
                (results[local],) = team.combine(thread, total, [totals[local].get()])
                for run, _ in held:
                    run.enter(local, [results[local]])

        if self._of_elements:
            for run, inside in each_run():
                run.store(reindex(self._of_elements, self._column), [last_row - row, *inside])
        with fn.when(thread.holds([last_row - row, -member])):
            thread.knowing(results).store(self._of_rows)
