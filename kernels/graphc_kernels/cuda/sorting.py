"""A stable sort as a few kernels with a thread for each element, and the colliding scatters that it puts in order.

Each kernel merges groups of sorted runs: an element's place is the number of those that come before it, which it finds
in each run of its group by bisection. If only the first few are wanted, each run keeps no more than that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphc_kernels import statements
from graphc_kernels.axes import ample, coordinates, dense, new_axis, real, stride, volume
from graphc_kernels.cuda.target import THREADS, Gpu
from graphc_kernels.expr import (
    INDEX,
    Buffer,
    Expr,
    apply,
    cast,
    constant,
    holds,
    index,
    load,
    offset_from_data,
    reindex,
    select,
)
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Axis, Extent, ceil_divide, interval, minimum, typical

FIRST_GROUP, LATER_GROUP = 32, 8  # Runs that one kernel merges. The first are single elements.
HEADROOM = 64  # A symbolic length is planned for this many times its typical one. Beyond, the last merge gets slow.
FEWEST_SORTED = 128  # Fewer updates are quicker one after another.


@dataclass(frozen=True)
class _Runs:
    """Rows of `length` elements, cut into runs of `width`, of which the first `kept` are stored in order."""

    keys: Buffer
    positions: Buffer | None  # None while the runs are single elements.
    length: Extent
    width: Extent
    kept: Extent

    @property
    def count(self) -> Extent:
        return 1 if self.width == self.length else ceil_divide(self.length, self.width)

    def start(self, row: Extent, run: Extent) -> Extent:
        return (row * self.count + run) * self.kept

    def size(self, run: Extent) -> Extent:
        return minimum(self.kept, self.length - run * self.width)


def sort(key: Expr, rows: Sequence[Extent], column: Extent, positions: Buffer, wanted: Extent) -> list[Kernel]:
    """Kernels that give each row the `wanted` columns with the least integer `key`. The last also writes those keys."""
    count, length, axes = volume(rows), volume([column]), real([*rows, column])
    runs = _Runs(Buffer("keys", key.dtype, count * length), None, length, 1, 1)
    kernels = [Kernel(axes, (store(runs.keys, dense(axes), key),))]
    planned, width = min(interval(length)[1], HEADROOM * ample(length)), FIRST_GROUP
    while width < planned:
        kept = minimum(width, wanted)
        size = count * ceil_divide(length, width) * kept
        merged = _Runs(Buffer("keys", key.dtype, size), Buffer("positions", INDEX, size), length, width, kept)
        kernels.append(_merge(count, runs, merged))
        runs, width = merged, width * LATER_GROUP
    last = _Runs(Buffer("keys", key.dtype, count * wanted), positions, length, length, wanted)
    return [*kernels, _merge(count, runs, last)]


def _merge(rows: Extent, source: _Runs, merged: _Runs) -> Kernel:
    assert merged.positions is not None
    row, run, i = new_axis("row", rows), new_axis("run", source.count), new_axis("i", source.kept)
    per_group = source.count if merged.count == 1 else merged.width // source.width
    group, other = 0 if merged.count == 1 else run // per_group, Axis("other", source.count)
    key, rank = statements.local(0, source.keys.dtype), statements.local(1, INDEX)

    size, before = index(source.size(other)), constant(0, INDEX)
    for bit in reversed(range(int(interval(source.kept)[1]).bit_length())):
        probe = apply("minimum", before + (1 << bit), size)
        found = load(source.keys, source.start(row, other), (), [probe - 1])
        before = select((found < key) | (apply("equal", found, key) & holds([run - 1 - other])), probe, before)
    counting = statements.assign(1, rank + select(holds([run - other, other - run]), index(i), before))

    own, to = source.start(row, run) + i, merged.start(row, group)
    position = index(run) if source.positions is None else load(source.positions, own)
    stores = store(merged.keys, to, key, [rank]), store(merged.positions, to, position, [rank])
    first = group * per_group
    body = (
        statements.assign(0, load(source.keys, own)),
        statements.assign(1, constant(0, INDEX)),
        statements.for_each(other, index(first), index(minimum(first + per_group, source.count)), counting),
        statements.when(rank < index(merged.kept), statements.block(stores)),
    )
    return Kernel(real([row, run, i]), (statements.when(holds([source.size(run) - 1 - i]), statements.block(body)),))


def scatter(kernel: Kernel, gpu: Gpu) -> list[Kernel]:
    """For a kernel of loops around one store that may collide: sort the turns by where they store.

    A thread then makes all those of one place, in their old order, so the result has the same bits.
    """
    (update,), loops = kernel.stores, list[Axis]()
    while update.op == "for":
        loops, update = [*loops, *update.indices], update.operands[2]
    length, (offset,), further = volume(loops), update.indices, offset_from_data(update)
    if ample(length) < FEWEST_SORTED or typical(volume(kernel.axes)) >= gpu.multiprocessors * THREADS:
        return [kernel]
    # Along the other axes all places move alike, so one order serves.
    rows = [x for x in kernel.axes if stride(offset, x) is None or any(x in part.variables for part in further)]
    others = [axis for axis in kernel.axes if axis not in rows]
    turn, first, later = (Axis(name, length) for name in ("turn", "first", "later"))
    (update,) = reindex([update], coordinates(turn, loops))
    (place,) = reindex([sum(offset_from_data(update), index(update.indices[0]))], dict.fromkeys(others, 0))
    place = cast(place, np.int32) if interval(update.detail.size)[1] < 2**31 else place

    turns = Buffer("turns", INDEX, volume(rows) * length)
    sorting, start = sort(place, rows, turn, turns, length), dense(rows) * length
    places, _ = sorting[-1].writes
    own, chosen = load(places, start + first), load(turns, start + later)
    leave = statements.leave_if(apply("not_equal", load(places, start + later), own))
    body = statements.block([leave, statements.for_each(turn, chosen, chosen + 1, update)])
    is_first = holds([-first]) | apply("not_equal", load(places, start + first - 1, [first - 1]), own)
    walk = statements.when(is_first, statements.for_each(later, index(first), index(length), body))
    return [*sorting, Kernel((*rows, first, *others), (walk,))]
