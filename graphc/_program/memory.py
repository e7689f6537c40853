"""Memory planning: which buffers share which bytes.

A buffer lives from its first write to its last read. One that a later stage reads lives to the very end, as that stage
may be run again. A kernel's result takes over the block of an input that dies there, if it replaces it element by
element. Blocks are then placed largest first, each in the lowest gap that is free for its whole life, at the typical
sizes; so successive layers take turns in the same few places, which stay in cache. While that needs more than the
largest live set, other orders are tried. The plan keeps only who lies above whom, so it holds at every size.
"""

from __future__ import annotations

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from graphc._program.schedule import AnyStep, Repeat, Schedule, Step
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Kernel
from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from graphc_runtime.extents import Extent, typical
from graphc_runtime.program import PREPARE, Plan
from graphc_runtime.tensor import ALIGNMENT

MOST_FITTED = 2000
MOST_TRIES, MOST_REFITTED = 50, 3000  # At a tighter plan; the second counts the blocks of all tries.
TIGHT_ENOUGH = 1.03  # Times the largest live set.


@dataclass(eq=False)
class _Block:
    slot: int
    size: Extent
    born: int
    dies: int
    buffers: list[Buffer] = field(default_factory=list)


class Memory(NamedTuple):
    plans: dict[int, Plan]  # By slot.
    places: dict[Buffer, tuple[int, int]]  # The slot and block of each buffer that is not bound.


def plan_memory(schedule: Schedule, *, reuse: bool = True, lasting: Collection[Buffer] | None = None) -> Memory:
    """With `lasting`, those buffers live from first to last, and no others outlive their last read in the arena."""
    blocks = _blocks(schedule, reuse, lasting)
    plans: dict[int, Plan] = {}
    places: dict[Buffer, tuple[int, int]] = {}
    for slot in ARENA_SLOT, PREPARED_SLOT:
        ordered, plans[slot] = _plan([block for block in blocks if block.slot == slot])
        places |= {buffer: (slot, i) for i, block in enumerate(ordered) for buffer in block.buffers}
    return Memory(plans, places)


def describe_memory(memory: Memory) -> str:
    plans, places = memory
    return "\n".join(
        f"{buffer}: slot {slot}, block {block}, {plans[slot].sizes[block]} bytes, above {plans[slot].rests_on[block]}"
        for buffer, (slot, block) in places.items()
    )


@dataclass(frozen=True)
class _Moment:
    stage: str
    reads: Sequence[Buffer]
    writes: Sequence[Buffer]
    kernel: Kernel | None = None


def _moments(stage: str, steps: Sequence[AnyStep]) -> Iterator[_Moment]:
    """The steps in the order of one turn. What lives from turn to turn is touched at both ends of its loop."""
    for step in steps:
        if isinstance(step, Repeat):
            lasting = [b for b in step.reads + step.writes if b not in step.temporaries]
            yield _Moment(stage, (), lasting)
            yield from _moments(stage, step.body)
            yield _Moment(stage, lasting, ())
        else:
            yield _Moment(stage, step.reads, step.writes, step.kernel if isinstance(step, Step) else None)


def may_replace(kernel: Kernel | None, old: Buffer, new: Buffer) -> bool:
    """Whether the kernel can write `new` into the block of `old`."""
    is_alike = (old.size, old.dtype.itemsize) == (new.size, new.dtype.itemsize)
    return is_alike and kernel is not None and kernel.may_overwrite(old, new)


def _blocks(schedule: Schedule, reuse: bool, lasting: Collection[Buffer] | None) -> list[_Block]:
    moments = [moment for name, stage in schedule.stages.items() for moment in _moments(name, stage)]
    home: dict[Buffer, str] = {}
    dies: dict[Buffer, int] = {}
    for time, moment in enumerate(moments):
        for buffer in (*moment.reads, *moment.writes):
            if buffer not in schedule.bindings:
                stage = home.setdefault(buffer, moment.stage)
                stays = stage != moment.stage and (lasting is None or stage == PREPARE)
                dies[buffer] = time if reuse and not stays else len(moments)
    writers = Counter(buffer for moment in moments for buffer in moment.writes)

    block_of = {
        buffer: _Block(ARENA_SLOT, buffer.size * buffer.dtype.itemsize, 0, len(moments), [buffer])
        for buffer in dies
        if buffer in (lasting or ())
    }
    dies |= dict.fromkeys(block_of, len(moments))
    for time, moment in enumerate(moments):
        kernel, dying = moment.kernel, [buffer for buffer in moment.reads if dies.get(buffer) == time]
        for buffer in (buffer for buffer in moment.writes if buffer in dies and buffer not in block_of):
            old = next((old for old in dying if writers[buffer] == 1 and may_replace(kernel, old, buffer)), None)
            if old is not None:
                dying.remove(old)
            slot = PREPARED_SLOT if moment.stage == PREPARE else ARENA_SLOT
            block = block_of[old] if old else _Block(slot, buffer.size * buffer.dtype.itemsize, time, time)
            block.dies, block_of[buffer] = dies[buffer], block
            block.buffers.append(buffer)
    return list(dict.fromkeys(block_of.values()))


def _plan(blocks: Sequence[_Block]) -> tuple[list[_Block], Plan]:
    offsets = _offsets(blocks)
    ordered = sorted(blocks, key=offsets.__getitem__)
    return ordered, Plan(tuple(block.size for block in ordered), tuple(map(tuple, _neighbours_below(ordered))))


def _offsets(blocks: Sequence[_Block]) -> dict[_Block, int]:
    sizes = {block: -(-max(typical(block.size), 1) // ALIGNMENT) for block in blocks}
    by_size = sorted(blocks, key=lambda block: -sizes[block])
    offsets = _tightest_fit(by_size[:MOST_FITTED], sizes)

    # Fitting takes quadratic time, so the small blocks of a huge graph go on top, and reuse only their own size.
    top = _top(offsets, sizes)
    leases: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # Heaps of (death, start).
    for block in sorted(by_size[MOST_FITTED:], key=lambda block: block.born):
        heap = leases[sizes[block]]
        if heap and heap[0][0] < block.born:
            _, offsets[block] = heappop(heap)
        else:
            offsets[block], top = top, top + sizes[block]
        heappush(heap, (block.dies, offsets[block]))
    return offsets


def _tightest_fit(blocks: Sequence[_Block], sizes: Mapping[_Block, int]) -> dict[_Block, int]:
    events = sorted(event for x in blocks for event in ((x.born, False, sizes[x]), (x.dies, True, -sizes[x])))
    live_set = max(accumulate(change for _, _, change in events), default=0)
    best, chance = _fit(blocks, sizes), random.Random(0)
    for _ in range(min(MOST_REFITTED // max(len(blocks), 1), MOST_TRIES)):
        if _top(best, sizes) <= TIGHT_ENOUGH * live_set + 4096 // ALIGNMENT:  # Less than a page is no gain.
            break
        other = _fit(sorted(blocks, key=lambda block: -sizes[block] * chance.lognormvariate(0, 1)), sizes)
        best = min(best, other, key=lambda offsets: _top(offsets, sizes))
    return best


def _fit(blocks: Iterable[_Block], sizes: Mapping[_Block, int]) -> dict[_Block, int]:
    offsets: dict[_Block, int] = {}
    placed = np.zeros((4, 0), np.int64)  # Start, end, birth and death, by start.
    for block in blocks:
        starts, ends = placed[:2, (placed[2] <= block.dies) & (placed[3] >= block.born)]
        floors = np.concatenate([[0], np.maximum.accumulate(ends)])
        gaps = np.flatnonzero(starts - floors[:-1] >= sizes[block])
        offsets[block] = start = int(floors[gaps[0] if gaps.size else -1])
        entry = start, start + sizes[block], block.born, block.dies
        placed = np.insert(placed, np.searchsorted(placed[0], start), entry, axis=1)
    return offsets


def _top(offsets: Mapping[_Block, int], sizes: Mapping[_Block, int]) -> int:
    return max((start + sizes[block] for block, start in offsets.items()), default=0)


def _neighbours_below(ordered: Sequence[_Block]) -> Iterable[list[int]]:
    """Link each block, at its birth, to its live neighbours. Any two that ever coexist are then joined by a chain."""
    below: list[list[int]] = [[] for _ in ordered]
    events = [event for i, block in enumerate(ordered) for event in ((block.born, False, i), (block.dies, True, i))]
    live: list[int] = []
    for _, is_death, i in sorted(events):
        position = bisect_left(live, i)
        if is_death:
            del live[position]
            continue
        below[i] += live[max(position - 1, 0) : position]
        if position < len(live):
            below[live[position]].append(i)
        live.insert(position, i)
    return below
