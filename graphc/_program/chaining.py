"""Finding the kernels that a GPU runs as one; `graphc_kernels.cuda.chains` says which can.

A chain starts at a reduction. It takes in the readers of its results, for as long as the next one fits, and then the
makers of its inputs that nobody else needs sooner. It runs where its last kernel did, so no order is broken.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import cast

from graphc._program.schedule import AnyStep, Schedule, Step
from graphc_kernels.cuda.chains import Chain, chain_of, starts_a_chain
from graphc_kernels.expr import Buffer
from graphc_runtime.program import PREPARE

MOST_KERNELS = 16


def chain(schedule: Schedule) -> Schedule:
    """The stage `prepare` is left alone, since a library runs it on the host."""
    readers = schedule.reader_counts()
    chained = {name: list(_Chainer(steps, readers).run()) for name, steps in schedule.stages.items() if name != PREPARE}
    return schedule.with_stages(schedule.stages | chained)


class _Chainer:
    """Steps are known by their positions. The free ones may still join a chain."""

    def __init__(self, steps: list[AnyStep], readers: Counter[Buffer]) -> None:
        self._steps, self._readers = steps, readers
        self._free = {i: step for i, step in enumerate(steps) if isinstance(step, Step) and not step.kernel.is_ordered}
        self._sources: list[set[int]] = []
        self._followers: list[set[int]] = [set() for _ in steps]
        writers: defaultdict[Buffer, list[int]] = defaultdict(list)
        for i, step in enumerate(steps):
            awaited = step.reads if i in self._free else step.reads + step.writes
            self._sources.append({source for buffer in awaited for source in writers[buffer]})
            for source in self._sources[i]:
                self._followers[source].add(i)
            for buffer in step.writes:
                writers[buffer].append(i)

    def run(self) -> Iterator[AnyStep]:
        steps = dict(enumerate(self._steps))
        for start, step in list(self._free.items()):
            if start in self._free and starts_a_chain(step.kernel):
                for with_products in True, False:
                    members = self._grown(start, with_products=with_products)
                    if (one := self._as_step(members, start, with_products=with_products)) is not None:
                        for i in members:
                            del self._free[i], steps[i]
                        steps[max(members)] = one
                        break
        return (steps[i] for i in sorted(steps))

    def _grown(self, start: int, *, with_products: bool) -> set[int]:
        members = {start}

        def admits(i: int) -> bool:
            is_allowed = i in self._free and (with_products or self._free[i].kernel.product is None)
            return is_allowed and len(members) < MOST_KERNELS and self._chain(members | {i}, start) is not None

        while (later := set().union(*(self._followers[i] for i in members)) - members) and admits(min(later)):
            members.add(min(later))
        tried = set(members)
        while earlier := set().union(*(self._sources[i] for i in members)) - tried:
            tried.add(i := max(earlier))
            # Between products, nothing may be stored.
            is_awaited = any(with_products or other < max(members) for other in self._followers[i] - members)
            if not is_awaited and admits(i):
                members.add(i)
        return members

    def _chain(self, members: set[int], start: int) -> Chain | None:
        return chain_of([self._free[i].kernel for i in sorted(members)], self._free[start].kernel)

    def _as_step(self, members: set[int], start: int, *, with_products: bool) -> Step | None:
        steps = [self._free[i] for i in sorted(members)]
        if len(steps) == 1 or with_products != any(step.kernel.product is not None for step in steps):
            return None
        inside = Counter(buffer for step in steps for buffer in step.reads)
        private = {buffer for buffer, count in inside.items() if count == self._readers[buffer]}
        kernel = cast(Chain, self._chain(members, start)).kernel(private)
        return None if kernel is None else Step(kernel, tuple(value for step in steps for value in step.computes))
