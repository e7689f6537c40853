"""Computing a value again in a later stage, instead of keeping it until then. It comes before fusion.

It is done for the layers that the user marked, and where an element-wise kernel made a large value from one tensor that
the later stage keeps anyway, as with the normalized and rectified output of a convolution. `budget.py` goes further.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from graphc._ir.value import ALWAYS_RECOMPUTED
from graphc._program.schedule import AnyStep, Schedule, Step, bytes_of
from graphc_kernels.expr import COMPARISONS, Buffer
from graphc_runtime.program import PREPARE

LEAST_BYTES = 16 << 20  # For smaller values the memory is not worth another pass.
SMALL = 16  # A tensor with so many times fewer elements than another is small beside it.

_CONVERSION = frozenset({"load", "cast", "store"})
_CHEAP = COMPARISONS | _CONVERSION | {"constant", "add", "sub", "mul", "fma", "neg", "maximum", "minimum", "select"}


def recompute(schedule: Schedule, marked: Mapping[str, int]) -> Schedule:
    """`marked` has the stage of each layer that is to be recomputed."""
    (_, forward), *later = ((name, stage) for name, stage in schedule.stages.items() if name != PREPARE)
    own = _own_results(forward, schedule)
    dropped = _inside_stages(forward, marked) & own if marked else set()
    stages = dict(schedule.stages)
    for name, stage in later:
        stages[name] = _with_recomputing(stage, forward, dropped | _cheap(forward, stage, own - dropped, dropped))
    return schedule.with_stages(stages)


def _own_results(forward: Sequence[AnyStep], schedule: Schedule) -> set[Buffer]:
    """Those that plain kernels alone write, and nobody outside the Program sees."""
    others = (step for step in forward if not isinstance(step, Step) or step.kernel.is_ordered)
    foreign = {*schedule.bindings, *schedule.updates, *(buffer for step in others for buffer in step.writes)}
    return {buffer for step in forward if foreign.isdisjoint(step.writes) for buffer in step.writes}


def _inside_stages(forward: Sequence[AnyStep], marked: Mapping[str, int]) -> set[Buffer]:
    """What the marked layers make, less what leaves a stage, and less statistics, which are small and costly."""
    inside: set[Buffer] = set()
    readers: defaultdict[Buffer, set[int | None]] = defaultdict(set)
    for step in reversed(forward):
        value = step.computes[-1] if isinstance(step, Step) and step.computes else None
        stages = {stage for buffer in step.writes for stage in readers[buffer]}
        # A kernel that only lays an operand out belongs to the one that reads it.
        stage = marked.get(value.origin) if value is not None else next(iter(stages)) if len(stages) == 1 else None
        is_statistic = value is not None and value.op == "reduce" and _is_small(step.writes[0], step.reads)
        if stage is not None and not is_statistic and (stage == ALWAYS_RECOMPUTED or stages <= {stage}):
            inside.update(step.writes)
        for buffer in step.reads:
            readers[buffer].add(stage)
    return inside


def _is_small(buffer: Buffer, others: Collection[Buffer]) -> bool:
    return any(SMALL * bytes_of(buffer) <= bytes_of(other) for other in others)


def _cheap(
    forward: Sequence[AnyStep], stage: Sequence[AnyStep], own: Collection[Buffer], dropped: Collection[Buffer]
) -> set[Buffer]:
    """The large values that `stage` reads, and can get from one other that it reads too or that is smaller."""
    writers = Counter(buffer for step in forward for buffer in step.writes)
    read = {buffer for step in stage for buffer in step.reads}
    sources: dict[Buffer, Buffer] = {}
    for step in forward:
        if isinstance(step, Step) and (source := _source_of(step)) is not None:
            (result,) = step.writes
            is_gain = result in read and (source in read or bytes_of(source) < bytes_of(result))
            if is_gain and writers[result] == 1 and result in own and source in writers:
                sources[result] = source
    return {buffer for buffer, source in sources.items() if source not in sources and source not in dropped}


def _source_of(step: Step) -> Buffer | None:
    """The one tensor that a cheap kernel makes its one large result from."""
    ops = {expr.op for expr in step.kernel.exprs}
    least = LEAST_BYTES // SMALL if ops == _CONVERSION else LEAST_BYTES
    if len(step.writes) != 1 or bytes_of(step.writes[0]) < least or len(step.kernel.stores) != 1 or not ops <= _CHEAP:
        return None
    large = [buffer for buffer in step.reads if not _is_small(buffer, step.writes)]
    return large[0] if len(large) == 1 else None


def _with_recomputing(stage: list[AnyStep], forward: Sequence[AnyStep], dropped: Collection[Buffer]) -> list[AnyStep]:
    """Each dropped buffer is made once more, just before its first use."""
    writers: defaultdict[Buffer, list[int]] = defaultdict(list)
    for position, step in enumerate(forward):
        for buffer in step.writes:
            writers[buffer].append(position)
    again: dict[Buffer, Buffer] = {}
    steps: list[AnyStep] = []
    for step in stage:
        positions: set[int] = set()
        wanted = list(step.reads)
        while wanted:
            if (buffer := wanted.pop()) in dropped and buffer not in again:
                again[buffer] = replace(buffer, name=f"{buffer} again")
                positions.update(writers[buffer])
                wanted += (
                    x for position in writers[buffer] for x in forward[position].reads + forward[position].writes
                )
        steps += (each.renamed(again) if again else each for each in (*(forward[i] for i in sorted(positions)), step))
    return steps
