"""Updating inputs in place, while every value still sees their old contents."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from graphc._program.lowering import Schedule, Step
from graphc_kernels.axes import new_axis, real
from graphc_kernels.expr import Buffer, Expr, load, rewrite
from graphc_kernels.spec import Kernel, store


def apply_updates(schedule: Schedule) -> Schedule:
    """Write new contents straight into an input once its last reader has run; else copy them when the stage ends."""
    stages: dict[str, list[Step]] = {}
    renamed: dict[Buffer, Buffer] = {}
    last_stage = {b: name for name, stage in schedule.stages.items() for step in stage for b in step.kernel.reads}
    for name, stage in schedule.stages.items():
        last_step = {buffer: i for i, step in enumerate(stage) for buffer in step.kernel.reads}
        snapshots, direct, copies = {}, {}, []
        for i, step in enumerate(stage):
            for new in (buffer for buffer in step.kernel.writes if buffer in schedule.updates):
                old = schedule.updates[new]
                if last_stage.get(old, name) not in (*stages, name) and old not in renamed:
                    snapshots[old] = Buffer(f"old {old}", old.dtype, old.size)
                if last_step.get(old, i) <= i and step.kernel.may_overwrite(old, new):
                    direct[new] = old
                else:
                    copies.append(_copy(new, old))
        body = [_with_buffers(_with_buffers(step, renamed), direct) for step in stage]
        stages[name] = [*(_copy(old, kept) for old, kept in snapshots.items()), *body, *copies]
        renamed |= snapshots
    return replace(schedule, stages=stages, updates={})


def _copy(source: Buffer, destination: Buffer) -> Step:
    position = new_axis("i", source.size)
    return Step(Kernel(real([position]), (store(destination, position, load(source, position)),)), ())


def _with_buffers(step: Step, buffers: Mapping[Buffer, Buffer]) -> Step:
    def rule(expr: Expr) -> Expr:
        replaced = expr.op in ("load", "store") and expr.detail in buffers
        return Expr(expr.op, expr.dtype, expr.operands, buffers[expr.detail], expr.indices) if replaced else expr

    if not any(buffer in buffers for buffer in step.kernel.reads + step.kernel.writes):
        return step
    return Step(Kernel(step.kernel.axes, tuple(rewrite(step.kernel.stores, rule))), step.computes)
