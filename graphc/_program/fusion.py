"""The second half of fusion: joining kernels that run over the same points.

An element-wise kernel that reads each element of another kernel's result exactly once becomes that kernel's epilogue,
and the result is no longer stored unless someone else reads it. Kernels with equal loops that read the same large
buffer share one pass over it.

Kernels arrive in a valid order and are placed one at a time. One may join a group that nobody has read yet, which then
moves to the end, or a group that comes after all its other inputs. Neither can make a cycle, so no search is needed.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from graphc._program.schedule import AnyStep, Repeat, Schedule, Step, regrouped
from graphc_kernels.axes import coordinates, stride, volume
from graphc_kernels.expr import Buffer, Expr, reindex, rewrite
from graphc_kernels.spec import Kernel, place_of
from graphc_runtime.extents import Axis, Extent, typical

LARGEST_KERNEL = 160  # Expressions. Larger kernels spill registers and compile slowly.
RECENT_READERS = 4  # How many earlier readers of a buffer are tried as siblings.


@dataclass(eq=False)
class _Group:
    step: Step
    time: int
    is_read: bool = False


def fuse(schedule: Schedule) -> Schedule:
    writers = Counter(buffer for step in schedule.steps() for buffer in _each_store(step))
    whole = {buffer for buffer, count in writers.items() if count == 1}
    join = partial(_fuse_run, whole=whole)
    return schedule.with_stages({name: regrouped(stage, join) for name, stage in schedule.stages.items()})


def _each_store(step: AnyStep) -> list[Buffer]:
    is_plain = isinstance(step, Step) and not step.kernel.is_ordered
    return [expr.detail for expr in cast(Step, step).kernel.stores] if is_plain else step.writes


def _fuse_run(steps: list[Step], whole: set[Buffer]) -> list[Step]:
    """`whole` has the buffers that one store fills."""
    groups: list[_Group] = []
    writers: defaultdict[Buffer, list[_Group]] = defaultdict(list)
    readers: defaultdict[Buffer, list[_Group]] = defaultdict(list)

    def joinings(kernel: Kernel, sources: list[_Group]) -> Iterator[tuple[_Group, Kernel | None]]:
        for group in sources[:RECENT_READERS]:
            yield group, _as_epilogue(group.step.kernel, kernel, whole)
        points = typical(volume(kernel.axes))
        for buffer in (buffer for buffer in kernel.reads if typical(buffer.size) >= points):
            for group in readers[buffer][: -RECENT_READERS - 1 : -1]:
                if group not in sources:
                    yield group, _side_by_side(group.step.kernel, kernel)

    for time, step in enumerate(steps):
        awaited = step.reads + step.writes if step.kernel.is_ordered else step.reads
        sources = sorted({g for buffer in awaited for g in writers[buffer]}, key=lambda g: -g.time)
        for group, joined in () if step.kernel.is_ordered else joinings(step.kernel, sources):
            in_time = all(source.time <= group.time for source in sources)
            if joined is not None and len(joined.exprs) <= LARGEST_KERNEL and (in_time or not group.is_read):
                group.step = Step(joined, group.step.computes + step.computes, group.step.reach)
                group.time = group.time if in_time else time
                break
        else:
            groups.append(group := _Group(step, time))
        for source in sources:
            source.is_read |= source is not group
        for buffer in step.kernel.reads:
            readers[buffer].append(group)
            if len(writers[buffer]) > 1:  # Once read they stay in place, so the last stands for all.
                writers[buffer] = [max(writers[buffer], key=lambda g: g.time)]
        for buffer in step.kernel.writes:
            writers[buffer].append(group)
    return [group.step for group in sorted(groups, key=lambda group: group.time)]


def _side_by_side(first: Kernel, second: Kernel) -> Kernel | None:
    alike = first.axes == second.axes and {x.indices for x in first.sums} == {x.indices for x in second.sums}
    is_plain = first.product is None and second.product is None and not first.is_ordered
    return Kernel(first.axes, first.stores + second.stores) if alike and is_plain else None


def _as_epilogue(producer: Kernel, consumer: Kernel, whole: set[Buffer]) -> Kernel | None:
    """Run `consumer` at the producer's points, on values that are still in registers."""
    stores = {expr.detail: expr for expr in producer.stores}
    first = next(expr for expr in consumer.loads if expr.detail in producer.writes)
    if producer.is_ordered or consumer.sums or first.detail not in whole or volume(consumer.axes) != first.detail.size:
        return None
    if (order := _walking_order(first.indices[0], consumer.axes)) is None:
        return None
    moved = Kernel(producer.axes, tuple(reindex(consumer.stores, coordinates(stores[first.detail].indices[0], order))))
    for expr in moved.exprs:
        if expr.op == "load" and expr.detail in stores:
            if expr.detail not in whole or place_of(expr) != place_of(stores[expr.detail]):
                return None
        elif producer.axes and any(stride(n, producer.axes[-1]) is None for n in expr.indices):
            return None  # Every lane would need its own division.

    def forward(expr: Expr) -> Expr:
        return stores[expr.detail].operands[0] if expr.op == "load" and expr.detail in stores else expr

    return Kernel(producer.axes, (*producer.stores, *rewrite(moved.stores, forward)))


def _walking_order(offset: Extent, axes: tuple[Axis, ...]) -> list[Axis] | None:
    """The order of `axes`, outermost first, in which `offset` counts 0, 1, 2 and so on."""
    by_stride = {stride(offset, axis): axis for axis in axes}
    order: list[Axis] = []
    while (axis := by_stride.pop(volume(order), None)) is not None:
        order.insert(0, axis)
    return order if len(order) == len(axes) else None


def drop_unread_stores(schedule: Schedule) -> Schedule:
    """Walk backwards, so that what only a dropped store read goes too."""
    needed = {*schedule.bindings, *schedule.updates}

    def trimmed(steps: Sequence[AnyStep]) -> list[AnyStep]:
        kept: list[AnyStep] = []
        for step in reversed(steps):
            if isinstance(step, Repeat):
                needed.update(step.reads)  # A turn reads what the turn before it wrote.
                step = Repeat(step.flag, tuple(trimmed(step.body)), step.temporaries)
            elif needed.isdisjoint(step.writes):
                continue
            elif isinstance(step, Step) and not step.kernel.is_ordered and not needed.issuperset(step.writes):
                stores = tuple(expr for expr in step.kernel.stores if expr.detail in needed)
                step = replace(step, kernel=Kernel(step.kernel.axes, stores))
            needed.update(step.reads)
            kept.append(step)
        return kept[::-1]

    stages = {name: trimmed(stage) for name, stage in reversed(schedule.stages.items())}
    return schedule.with_stages(dict(reversed(stages.items())))
