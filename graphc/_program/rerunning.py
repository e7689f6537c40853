"""Which jobs to run again so that fewer bytes are live at once. It knows sizes and costs, and nothing of kernels.

An order is a list of jobs, in which a read means the buffer as it was last made. Two moves change an order:

- `thinned` frees buffers that lie idle while memory is near its peak, and runs their recipes before their next use.
- `thickened` takes such runs out again, wherever there is room to hold the earlier copy.

Each goes by the work for a byte. Thinning again and again leads from the order that repeats nothing towards the least
memory, on a chain by halving. Thickening one of those orders then spends what it leaves of a budget.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphc_kernels.expr import Buffer

NEAR_THE_PEAK = 0.9
LONGEST_REMAKING = 48  # Jobs for one buffer.
PATIENCE = 8  # Rounds of thinning that may pass without a lower peak.
MOST_WORK = 8  # Times that of running every recipe once.


@dataclass(frozen=True, eq=False)
class Job:
    reads: tuple[Buffer, ...]
    makes: tuple[Buffer, ...]
    continues: tuple[Buffer, ...] = ()  # An earlier job made the first part of these.
    overwritable: tuple[Buffer, ...] = ()  # What it makes can take the place of these.
    cost: float = 0  # Only a recipe has one.
    rank: int = 0  # A recipe's is higher than those of the recipes for what it reads.


Order: TypeAlias = Sequence[Job]


def extra_work(order: Order) -> float:
    return sum(job.cost for job in order)


class _Lives:
    """When each buffer is used, and the bytes that are live during each job."""

    def __init__(self, order: Order, sizes: Mapping[Buffer, int]) -> None:
        self._order = order
        self.uses: defaultdict[Buffer, list[int]] = defaultdict(list)
        changes = [0] * (len(order) + 1)
        for time, job in enumerate(order):
            for buffer in job.reads + job.continues:
                changes[self.uses[buffer][-1] + 1] += sizes[buffer]
                changes[time + 1] -= sizes[buffer]
                self.uses[buffer].append(time)
            for buffer in job.makes:
                changes[time] += sizes[buffer]
                changes[time + 1] -= sizes[buffer]
                self.uses[buffer].append(time)
        self.bytes = np.cumsum(changes)[:-1]
        for time, job in enumerate(order):
            if job.overwritable:
                self.bytes[time] -= max(sizes[x] * (self.freed_after(x, time + 1) == time) for x in job.overwritable)

    def freed_after(self, buffer: Buffer, time: int) -> int | None:
        """The last use before `time`, unless the buffer is still held then."""
        uses = self.uses[buffer]
        later = bisect_left(uses, time)
        return uses[later - 1] if later == len(uses) or buffer in self._order[uses[later]].makes else None


class _Remaking(NamedTuple):
    worth: float  # Relief for the work.
    buffer: Buffer
    idle: slice  # The jobs during which it is freed. Its recipes run after the last.
    recipes: list[Job]


@dataclass(frozen=True)
class Planner:
    sizes: Mapping[Buffer, int]
    recipes: Mapping[Buffer, Job]

    @property
    def one_pass(self) -> float:
        return extra_work(list(dict.fromkeys(self.recipes.values())))

    def peak(self, order: Order) -> int:
        return int(_Lives(order, self.sizes).bytes.max(initial=0))

    def descent(self, order: Order) -> Iterator[tuple[Order, int]]:
        """`order`, and thinner ones with ever lower peaks."""
        lowest, stale, most_work = self.peak(order), 0, MOST_WORK * self.one_pass
        yield order, lowest
        while stale < PATIENCE and (thinner := self.thinned(order)) and extra_work(thinner) <= most_work:
            order, stale = thinner, stale + 1
            if (peak := self.peak(order)) < lowest:
                lowest, stale = peak, 0
                yield order, lowest

    def thinned(self, order: Order) -> Order | None:
        """None if nothing near the peak can be freed."""
        lives = _Lives(order, self.sizes)
        excess = np.maximum(lives.bytes - NEAR_THE_PEAK * lives.bytes.max(initial=0), 0)
        pressure = np.concatenate([[0], np.cumsum(excess)]).tolist()
        found = [
            remaking
            for buffer in self.recipes
            for used, needed in pairwise(lives.uses[buffer])
            if pressure[needed] > pressure[used + 1] and buffer in order[needed].reads
            if (remaking := self._remaking(buffer, slice(used + 1, needed), lives, pressure))
        ]
        before: defaultdict[int, list[Job]] = defaultdict(list)
        freed: set[Buffer] = set()
        sources: set[Buffer] = set()
        passed_over = 0.0  # The most that those left for the next round may then be worth.
        for worth, buffer, idle, recipes in sorted(found, key=lambda remaking: -remaking.worth):
            if worth < passed_over:
                break
            reads = {x for job in recipes for x in job.reads}
            share = excess[idle].sum() / (pressure[idle.stop] - pressure[idle.start])
            # Its worth holds only while the others change neither its sources nor most of its pressure.
            if share > 0.5 and buffer not in sources and freed.isdisjoint(reads):
                excess[idle] = np.maximum(excess[idle] - self.sizes[buffer], 0)
                before[idle.stop] += recipes
                freed.add(buffer)
                sources |= reads
            else:
                passed_over = max(passed_over, worth * min(share, 0.5))
        if not before:
            return None
        return [each for time, job in enumerate(order) for each in (*_in_order(before.get(time, ())), job)]

    def _remaking(self, buffer: Buffer, idle: slice, lives: _Lives, pressure: Sequence[float]) -> _Remaking | None:
        """A source that is gone by then is either held longer or remade too. The heaviest are remade first."""
        relief = self.sizes[buffer] * (pressure[idle.stop] - pressure[idle.start])
        best: _Remaking | None = None
        recipes: list[Job] = []
        burdens: dict[Buffer, float] = {}
        made: set[Buffer] = set()
        heaviest: Buffer | None = buffer
        while heaviest is not None and len(recipes) < LONGEST_REMAKING:
            recipes.append(job := self.recipes[heaviest])
            made.update(job.makes)
            for x in job.reads:
                if (gone := lives.freed_after(x, idle.stop)) is not None:
                    burdens[x] = self.sizes[x] * (pressure[idle.stop] - pressure[gone + 1])
            burdens = {x: burden for x, burden in burdens.items() if x not in made}
            worth = (relief - sum(burdens.values())) / (work := extra_work(recipes))
            if worth > (best.worth if best else 0):
                best = _Remaking(worth, buffer, idle, list(recipes))
            if best and relief / work <= best.worth:
                break
            heaviest = max(
                (x for x in burdens if burdens[x] and x in self.recipes), key=burdens.__getitem__, default=None
            )
        return best

    def thickened(self, order: Order, limit: int) -> Order:
        """Without the recipes whose results can be held within `limit` bytes."""
        while spared := self._spared(order, limit):
            order = [job for time, job in enumerate(order) if time not in spared]
        return order

    def _spared(self, order: Order, limit: int) -> set[int]:
        lives = _Lives(order, self.sizes)
        live: NDArray[np.int64] = lives.bytes.copy()
        crowding = np.concatenate([[0], np.cumsum((live / max(limit, 1)) ** 4)])
        options = []
        for time, job in enumerate(order):
            if job.cost:
                wanted = [x for x in job.makes if lives.freed_after(x, time + 1) is None]
                holds = [(lives.uses[x][bisect_left(lives.uses[x], time) - 1] + 1, self.sizes[x]) for x in wanted]
                room = sum(size * (crowding[time] - crowding[start]) for start, size in holds)
                options.append((room / job.cost, time, holds))
        spared, touched = set(), set[Buffer]()
        for _, time, holds in sorted(options):
            job, first = order[time], min((start for start, _ in holds), default=time)
            after = live[first:time].copy()
            for start, size in holds:
                after[start - first :] += size
            if after.max(initial=0) <= limit or not holds:
                live[first:time] = after
                # Its neighbours have changed its worth, so it waits for the next round with its room set aside.
                if touched.isdisjoint(job.makes):
                    spared.add(time)
                    touched.update(job.makes + job.reads)
        return spared


def _in_order(recipes: Sequence[Job]) -> list[Job]:
    return sorted(dict.fromkeys(recipes), key=lambda job: job.rank)
