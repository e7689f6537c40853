"""Computing a large value again in a later stage, instead of keeping it until then.

It is done where an element-wise kernel made the value from one tensor that the later stage keeps anyway, as with the
normalized and rectified output of a convolution.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from graphc._program.schedule import AnyStep, Schedule, Step
from graphc_kernels.expr import COMPARISONS, Buffer
from graphc_runtime.extents import typical
from graphc_runtime.program import PREPARE

LEAST_BYTES = 16 << 20  # For smaller values the memory is not worth another pass.

_CHEAP = COMPARISONS | {"load", "store", "constant", "add", "sub", "mul", "fma", "neg", "maximum", "minimum", "select"}


def recompute(schedule: Schedule) -> Schedule:
    writers = Counter(buffer for step in schedule.steps() for buffer in step.writes)
    makers: dict[Buffer, tuple[Step, Buffer]] = {}
    stages: dict[str, list[AnyStep]] = {}
    for name, stage in schedule.stages.items():
        stages[name] = _with_recomputing(stage, makers) if makers else stage
        for step in stage if name != PREPARE else ():
            if isinstance(step, Step) and (source := _source_of(step)) is not None:
                (result,) = step.writes
                is_own = not any(x in schedule.bindings or x in schedule.updates for x in (source, result))
                if is_own and writers[result] == 1:
                    makers[result] = step, source
    return schedule.with_stages(stages)


def _bytes(buffer: Buffer) -> int:
    return typical(buffer.size) * buffer.dtype.itemsize


def _source_of(step: Step) -> Buffer | None:
    """The one tensor that a cheap kernel makes its one large result from."""
    if len(step.writes) != 1 or _bytes(step.writes[0]) < LEAST_BYTES or len(step.kernel.stores) != 1:
        return None
    if not all(expr.op in _CHEAP for expr in step.kernel.exprs):
        return None
    large = [buffer for buffer in step.reads if 16 * _bytes(buffer) > _bytes(step.writes[0])]
    return large[0] if len(large) == 1 else None


def _with_recomputing(stage: list[AnyStep], makers: dict[Buffer, tuple[Step, Buffer]]) -> list[AnyStep]:
    read = {buffer for step in stage for buffer in step.reads}
    possible = {buffer for buffer, (_, source) in makers.items() if buffer in read and source in read}
    chosen = {buffer for buffer in possible if makers[buffer][1] not in possible}
    again: dict[Buffer, Buffer] = {}
    steps: list[AnyStep] = []
    for step in stage:
        for buffer in (buffer for buffer in step.reads if buffer in chosen and buffer not in again):
            again[buffer] = replace(buffer, name=f"{buffer} again")
            steps.append(makers[buffer][0].renamed({buffer: again[buffer]}))
        steps.append(step.renamed(again) if again else step)
    return steps
