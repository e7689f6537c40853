"""Updating inputs in place, while every value still sees their old contents."""

from __future__ import annotations

from dataclasses import replace

from graphc._program.schedule import AnyStep, Schedule, Step
from graphc_kernels.axes import new_axis, real
from graphc_kernels.expr import Buffer, load
from graphc_kernels.spec import Kernel, store


def apply_updates(schedule: Schedule) -> Schedule:
    """Write new contents straight into an input once its last reader has run; else copy them when the stage ends."""
    stages: dict[str, list[AnyStep]] = {}
    kept: dict[Buffer, Buffer] = {}  # Old contents that a later stage reads.
    last_stage = {b: name for name, stage in schedule.stages.items() for step in stage for b in step.reads}
    for name, stage in schedule.stages.items():
        last_step = {buffer: i for i, step in enumerate(stage) for buffer in step.reads}
        snapshots, direct, copies = {}, {}, []
        for i, step in enumerate(stage):
            for new in (buffer for buffer in step.writes if buffer in schedule.updates):
                old = schedule.updates[new]
                if last_stage.get(old, name) not in (*stages, name) and old not in kept:
                    snapshots[old] = Buffer(f"old {old}", old.dtype, old.size)
                if last_step.get(old, i) <= i and isinstance(step, Step) and step.kernel.may_overwrite(old, new):
                    direct[new] = old
                else:
                    copies.append(_copy(new, old))
        body = [step.renamed(kept).renamed(direct) for step in stage]
        stages[name] = [*(_copy(old, snapshot) for old, snapshot in snapshots.items()), *body, *copies]
        kept |= snapshots
    return replace(schedule, stages=stages, updates={})


def _copy(source: Buffer, destination: Buffer) -> Step:
    position = new_axis("i", source.size)
    return Step(Kernel(real([position]), (store(destination, position, load(source, position)),)))
