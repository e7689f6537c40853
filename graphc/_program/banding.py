"""Finding the kernels that can run band by band; `graphc_kernels.cpu.bands` says what that means.

As in fusion, a kernel joins the groups that it is the first to read from, which then move to the end.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphc._program.schedule import Schedule, Step, regrouped
from graphc_kernels.cpu.bands import Banding, has_weights, is_worth_banding
from graphc_kernels.cpu.slabs import Frame, Reach, frames_of, keeps_to_its_slab, leading_axes
from graphc_kernels.expr import Buffer, find
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.extents import typical
from graphc_runtime.program import PREPARE

SMALLEST_BYTES = 48 << 10
MOST_PHASES = 8  # Longer groups are seldom alike, so each would be compiled anew.


@dataclass(eq=False)
class _Group:
    steps: list[Step]
    frames: list[Frame] = field(default_factory=list)  # Those that suit all its steps, once it has two.
    passed: dict[Buffer, None] = field(default_factory=dict)
    reach: Reach | None = None
    is_read: bool = False

    @property
    def kernels(self) -> list[Kernel]:
        return [step.kernel for step in self.steps]

    def allows(self, frame: Frame) -> bool:
        return frame in self.frames if self.frames else leading_axes(self.steps[0].kernel, frame) is not None


def band(schedule: Schedule, target: Target) -> Schedule:
    bander = _Bander(schedule, target)
    banded = {name: regrouped(stage, bander.run) for name, stage in schedule.stages.items() if name != PREPARE}
    return schedule.with_stages(schedule.stages | banded)


class _Bander:
    def __init__(self, schedule: Schedule, target: Target) -> None:
        self._target = target
        self._writers = Counter(buffer for step in schedule.steps() for buffer in step.writes)
        self._readers = schedule.reader_counts()

    def run(self, steps: list[Step]) -> Iterator[Step]:
        groups: dict[_Group, None] = {}  # In the order in which they run.
        writers: defaultdict[Buffer, list[_Group]] = defaultdict(list)
        for step in steps:
            awaited = step.reads + step.writes if step.kernel.is_ordered else step.reads
            group = _Group([step])
            for source in dict.fromkeys(source for buffer in awaited for source in writers[buffer]):
                if not source.is_read and (larger := self._joined(source, group)) is not None:
                    del groups[source]
                    group = larger
                source.is_read = True
            groups[group] = None
            for buffer in step.reads:  # Its writers now stay in place, or are in this group.
                writers[buffer].clear()
            for buffer in (buffer for member in group.steps for buffer in member.writes):
                writers[buffer].append(group)
        return map(self._as_step, groups)

    def _as_step(self, group: _Group) -> Step:
        if not group.frames:
            return group.steps[0]
        computes = tuple(value for step in group.steps for value in step.computes)
        return Step(self._banding(group, group.frames[0]).kernel(self._local(group)), computes)

    def _banding(self, group: _Group, frame: Frame) -> Banding:
        return Banding(group.kernels, group.passed, frame, group.reach, self._target)

    def _local(self, group: _Group) -> list[Buffer]:
        inside = Counter(buffer for step in group.steps for buffer in step.reads)
        return [buffer for buffer in group.passed if inside[buffer] == self._readers[buffer]]

    def _joined(self, earlier: _Group, later: _Group) -> _Group | None:
        """Only the last step of `later` reads what `earlier` writes."""
        reader = later.steps[-1]
        makers = {buffer: kernel for kernel in earlier.kernels for buffer in kernel.writes}
        taken = [buffer for buffer in reader.reads if buffer in makers]
        passed = earlier.passed | later.passed | dict.fromkeys(taken)
        group = _Group(earlier.steps + later.steps, [], passed, earlier.reach)
        if later.reach or not self._may_pay(group, taken, is_first=len(later.steps) == 1):
            return None

        def keeps_to(frame: Frame, *others: Kernel) -> bool:
            return all(keeps_to_its_slab(x, buffer, frame) for buffer in taken for x in (*others, makers[buffer]))

        def pays(frame: Frame) -> bool:
            return later.allows(frame) and self._banding(group, frame).pays()

        frames = earlier.frames or filter(earlier.allows, frames_of(earlier.kernels[0]))
        group.frames = [frame for frame in frames if pays(frame) and keeps_to(frame, reader.kernel)]
        reach = reader.reach
        if not group.frames and reach and not earlier.reach and len(later.steps) == 1 and taken == [reach.buffer]:
            # Bands overlap in the kernels before the window, so those must write nothing that outlives the band.
            is_private = set(makers) <= set(self._local(group)) and reach.buffer in earlier.steps[-1].writes
            if is_private and _is_window_alone(reader.kernel, reach.buffer) and earlier.allows(reach.source):
                group.reach = reach
                group.frames = [reach.result] if keeps_to(reach.source) and pays(reach.result) else []
        return group if group.frames else None

    def _may_pay(self, group: _Group, taken: list[Buffer], *, is_first: bool) -> bool:
        """What can be told without cutting the kernels. `is_first` holds if its reader has joined no other."""
        kernels, reader = group.kernels, group.steps[-1].kernel
        if len(kernels) > MOST_PHASES or any(kernel.is_ordered for kernel in kernels):
            return False
        if any(self._writers[buffer] > 1 for buffer in taken):
            return False
        if reader.product is not None and is_first:
            # What it writes is worth more, and a band that began earlier might not be able to keep that.
            grows = max(typical(x.size) for x in reader.writes) > 2 * max(typical(x.size) for x in taken)
            if taken == [reader.product.operands[1].detail] or (grows and has_weights(reader)):
                return False
        sizes = [buffer.size * buffer.dtype.itemsize for buffer in (*kernels[0].reads, *taken)]
        is_cached = len(kernels) == 2 and all(isinstance(n, int) and n < SMALLEST_BYTES for n in sizes)
        return not is_cached and is_worth_banding(kernels, group.passed, self._target)


def _is_window_alone(kernel: Kernel, buffer: Buffer) -> bool:
    """Whether nothing that was fused with the window reads its buffer too."""
    loads = [load for load in kernel.loads if load.detail is buffer]
    return len(kernel.sums) == len(loads) == 1 and loads[0] in find(kernel.sums, "load")
