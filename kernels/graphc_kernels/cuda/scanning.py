"""Running totals. A warp takes a contiguous line 32 elements at a time, with shuffles; otherwise a thread takes a line.

Lines that are too few to fill the GPU are cut into chunks. One kernel finds each chunk's total, those are scanned in
the same way, and a last kernel starts each chunk from the total before it.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc_kernels import statements
from graphc_kernels.algorithms import Scan
from graphc_kernels.axes import ample, new_axis, ravel, real
from graphc_kernels.cuda.target import BUSY_THREADS, WARP, Gpu
from graphc_kernels.cuda.thread import from_lane
from graphc_kernels.expr import Buffer, Expr, constant, holds, index, load, select
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Axis, Extent, ceil_divide, minimum, typical

FEWEST_TURNS, FEWEST_CHUNKS = 16, 4  # Less does not pay for two more kernels.


def scan(work: Scan, inputs: Sequence[Buffer], result: Buffer, gpu: Gpu) -> list[Kernel]:
    outer, count, inner = work.shape
    team = WARP if work.is_associative and typical(inner) < 8 and ample(count) > 8 else 1
    room = gpu.multiprocessors * BUSY_THREADS // max(typical(outer * inner) * team, 1)
    parts = min(room, typical(count) // (team * FEWEST_TURNS))
    if not work.is_associative or parts < FEWEST_CHUNKS:
        return [_sweep(work, inputs, result, team, count)]
    length = ceil_divide(typical(count), parts * team) * team
    of_chunks = work._replace(shape=(outer, ceil_divide(count, length), inner), reverse=False)
    totals, starts = (Buffer(name, result.dtype, outer * of_chunks.shape[1] * inner) for name in ("totals", "starts"))
    return [
        _sweep(work, inputs, totals, team, length, only_totals=True),
        *scan(of_chunks, [totals], starts, gpu),
        _sweep(work, inputs, result, team, length, starts),
    ]


def _sweep(
    work: Scan,
    inputs: Sequence[Buffer],
    result: Buffer,
    team: int,
    length: Extent,
    starts: Buffer | None = None,
    *,
    only_totals: bool = False,
) -> Kernel:
    """Scan each chunk of `length`, from the initial state or from its predecessor's element of `starts`."""
    outer, count, inner = work.shape
    chunks = 1 if length == count else ceil_divide(count, length)
    line, chunk, across, lane = axes = [
        new_axis(*x) for x in (("line", outer), ("chunk", chunks), ("across", inner), ("lane", team))
    ]
    turn, own_total = Axis("turn", ceil_divide(length, team)), ravel([line, chunk, across], [outer, chunks, inner])
    position = chunk * length + turn * team + lane
    nearest = minimum(position, count - 1)  # What lanes past the end make of it reaches no result.
    offset = ravel([line, count - 1 - nearest if work.reverse else nearest, across], work.shape)

    state, value = statements.local(0, result.dtype), statements.local(1, result.dtype)
    elements: list[Expr] = [load(buffer, offset) for buffer in inputs]
    for distance in (1 << bit for bit in range(team.bit_length() - 1)):
        (own,) = elements
        elements = [select(holds([lane - distance]), work.step(from_lane(own, lane - distance), own), own)]
    body = [
        statements.assign(1, work.step(state, *elements)),
        statements.assign(0, value if team == 1 else from_lane(value, team - 1)),
    ]
    if not only_totals:
        body.append(statements.when(holds([count - 1 - position]), store(result, offset, value)))

    initial = constant(work.initial, result.dtype)
    if starts is not None:
        initial = select(holds([chunk - 1]), load(starts, own_total - inner, [chunk - 1]), initial)
    turns = ceil_divide(minimum(length, count - chunk * length), team)
    steps = [statements.assign(0, initial), statements.for_each(turn, index(0), index(turns), statements.block(body))]
    if only_totals:
        steps.append(statements.when(holds([-lane]), store(result, own_total, state)))
    return Kernel(real(axes), (statements.block(steps),))
