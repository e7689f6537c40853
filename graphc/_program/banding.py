"""Finding the kernels that can run band by band; `graphc_kernels.cpu.bands` says what that means.

As in fusion, a kernel joins the groups that it is the first to read from, which then move to the end.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import cast

from graphc._program.schedule import AnyStep, Schedule, Step
from graphc_kernels.cpu.bands import Banding, Frame, frames_of, keeps_to_its_slab, leading_axes
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.program import PREPARE

SMALLEST_BYTES = 48 << 10
MOST_PHASES = 8  # Longer groups are seldom alike, so each would be compiled anew.


@dataclass(eq=False)
class _Group:
    steps: list[Step]
    frames: list[Frame] = field(default_factory=list)  # Those that suit all its steps, once it has two.
    passed: dict[Buffer, None] = field(default_factory=dict)
    is_read: bool = False

    def allows(self, frame: Frame) -> bool:
        return frame in self.frames if self.frames else leading_axes(self.steps[0].kernel, frame) is not None

    def banding(self, frame: Frame, target: Target) -> Banding:
        return Banding([step.kernel for step in self.steps], self.passed, frame, target)


def band(schedule: Schedule, target: Target) -> Schedule:
    writers = Counter(buffer for step in schedule.steps() for buffer in step.writes)
    readers = Counter(buffer for step in schedule.steps() for buffer in step.reads)
    readers.update([*schedule.bindings, *schedule.updates])

    def joined(group: _Group) -> Step:
        if not group.frames:
            return group.steps[0]
        inside = Counter(buffer for step in group.steps for buffer in step.reads)
        local = [buffer for buffer in group.passed if inside[buffer] == readers[buffer]]
        computes = tuple(value for step in group.steps for value in step.computes)
        return Step(group.banding(group.frames[0], target).kernel(local), computes)

    stages: dict[str, list[AnyStep]] = {name: [] for name in schedule.stages}
    for name, stage in schedule.stages.items():
        for are_kernels, run in groupby(stage, key=lambda step: isinstance(step, Step)):
            steps = list(run)
            may_band = are_kernels and name != PREPARE
            stages[name] += map(joined, _groups(cast(list[Step], steps), writers, target)) if may_band else steps
    return schedule.with_stages(stages)


def _groups(steps: list[Step], writer_counts: Counter[Buffer], target: Target) -> Iterator[_Group]:
    groups: dict[_Group, None] = {}  # In the order in which they run.
    writers: defaultdict[Buffer, list[_Group]] = defaultdict(list)
    for step in steps:
        awaited = step.reads + step.writes if step.kernel.is_ordered else step.reads
        sources = list(dict.fromkeys(group for buffer in awaited for group in writers[buffer]))
        group = _Group([step])
        for source in sources:
            if not source.is_read and (larger := _joined(source, group, writer_counts, target)) is not None:
                del groups[source]
                group = larger
            source.is_read = True
        groups[group] = None
        for buffer in step.reads:  # Its writers now stay in place, or are in this group.
            writers[buffer].clear()
        for buffer in (buffer for member in group.steps for buffer in member.writes):
            writers[buffer].append(group)
    return iter(groups)


def _joined(earlier: _Group, later: _Group, writer_counts: Counter[Buffer], target: Target) -> _Group | None:
    """Only the last step of `later` reads what `earlier` writes."""
    steps, reader = earlier.steps + later.steps, later.steps[-1].kernel
    makers: dict[Buffer, Kernel] = {buffer: step.kernel for step in earlier.steps for buffer in step.writes}
    taken = [buffer for buffer in reader.reads if buffer in makers]
    if len(steps) > MOST_PHASES or any(step.kernel.is_ordered for step in steps):
        return None
    if any(writer_counts[buffer] > 1 for buffer in taken):
        return None
    if reader.product is not None and len(later.steps) == 1 and taken == [reader.product.operands[1].detail]:
        return None  # That would keep its rows, which are worth more, from being cut.
    sizes = [buffer.size * buffer.dtype.itemsize for buffer in (*steps[0].reads, *taken)]
    if len(steps) == 2 and all(isinstance(n, int) and n < SMALLEST_BYTES for n in sizes):
        return None  # All of it is in the cache as it is.
    group = _Group(steps, passed=earlier.passed | later.passed | dict.fromkeys(taken))

    def suits(frame: Frame) -> bool:
        if not (earlier.allows(frame) and later.allows(frame)):
            return False
        aligned = all(keeps_to_its_slab(x, buffer, frame) for buffer in taken for x in (reader, makers[buffer]))
        return aligned and group.banding(frame, target).pays()

    group.frames = list(filter(suits, earlier.frames or frames_of(steps[0].kernel)))
    return group if group.frames else None
