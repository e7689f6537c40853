"""Layers that share a weight, as the steps of an unrolled recurrence do, also share its packed copy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from graphc._program.schedule import AnyStep, Schedule, Step
from graphc_kernels.expr import Buffer, scratch
from graphc_runtime.program import PREPARE


def share_copies(schedule: Schedule) -> Schedule:
    """Of equal copies in the stage `prepare`, only the first stays."""
    writers: defaultdict[Buffer, list[AnyStep]] = defaultdict(list)
    for step in schedule.stages[PREPARE]:
        for buffer in step.writes:
            writers[buffer].append(step)
    by_sources: defaultdict[Hashable, list[Buffer]] = defaultdict(list)
    for buffer, steps in writers.items():
        if all(isinstance(step, Step) and not step.computes and step.writes == [buffer] for step in steps):
            by_sources[buffer.name, buffer.size, *(x for step in steps for x in step.reads)].append(buffer)

    firsts: dict[Hashable, Buffer] = {}
    earlier: dict[Buffer, Buffer] = {}
    for buffer in (buffer for alike in by_sources.values() if len(alike) > 1 for buffer in alike):
        nameless = tuple(step.renamed({buffer: scratch(buffer.dtype)}) for step in writers[buffer])
        if (first := firsts.setdefault(nameless, buffer)) is not buffer:
            earlier[buffer] = first
    if not earlier:
        return schedule

    def moved(step: AnyStep) -> AnyStep:
        renamed = step.renamed(earlier)
        return replace(renamed, reach=step.reach) if isinstance(renamed, Step) and isinstance(step, Step) else renamed

    return schedule.with_stages(
        {
            name: [moved(step) for step in stage if earlier.keys().isdisjoint(step.writes)]
            for name, stage in schedule.stages.items()
        }
    )
