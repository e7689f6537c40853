"""The tile of a product, and copies of its operands in the layouts that the tile reads."""

from __future__ import annotations

from collections.abc import Sequence

from graphc_kernels.axes import ample, dense, new_axis, ravel, real, stride, volume
from graphc_kernels.cpu.tiling import Tile, choose_tile
from graphc_kernels.expr import WORD_BYTES, Buffer, Expr, find, load, only_where, reindex
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_kernels.sums import extent_of, moved_to
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis, Extent, ceil_divide, product, substitute, typical, variables_of

SHORTEST_TAP = 8  # In a shorter inner loop, testing for the padding costs more than a padded copy.
SYMBOLIC_ROWS = 48  # Rows that vary get tiles that serve many, even if there are typically few.


def batch_and_rows(work: Contraction) -> tuple[list[Axis], Extent]:
    others = real(work.axes[:-1])
    batch = [axis for axis in others if axis in work.rhs.variables]
    return batch, volume(axis for axis in others if axis not in batch)


def planned_rows(rows: Extent) -> int:
    return rows if isinstance(rows, int) else max(typical(rows), SYMBOLIC_ROWS)


def tile_for(work: Contraction, column: Axis, target: Target, spare: int = 0) -> Tile:
    (batch, rows), vectors = batch_and_rows(work), ceil_divide(ample(column.extent), target.lanes(work.buffer.dtype))
    row_bytes = typical(real(work.depth)[-1].extent) * work.rhs.dtype.itemsize
    return choose_tile(typical(volume(batch)), planned_rows(rows), vectors, row_bytes, target, spare)


def step_bytes(value: Expr, axis: Axis) -> int | None:
    """How far a plain load moves along `axis`. None for any other expression, and for uneven steps."""
    is_plain = value.op == "load" and len(value.indices) == 1 and not value.operands
    step = stride(value.indices[0], axis) if is_plain else None
    return None if step is None else abs(typical(step)) * value.dtype.itemsize


def stage_left(
    operand: Operand, depth: Sequence[Axis], lanes: int, longest_step: int, *, in_words: bool = False
) -> tuple[list[Kernel], Expr]:
    """Read the left operand where it is if the inner loop can; else from a copy with its margins filled in."""
    inner, (value, inside) = depth[-1], moved_to(operand, operand.at)
    # Rows in the margins are read from a block of zeros, whose length must be known.
    step, long = step_bytes(value, inner), isinstance(volume(depth), int) and inner.extent >= SHORTEST_TAP
    if step is not None and not any(inner in variables_of(n) for n in inside):
        contiguous = step == value.dtype.itemsize
        usable = contiguous and long if inside else contiguous or (step <= longest_step)
        if usable and (not in_words or (contiguous and substitute(value.indices[0], {inner: 0}) % WORD_BYTES == 0)):
            return [], load(value.detail, value.indices[0], inside)

    extents = [low + extent_of(axis) + high for axis, (low, high) in zip(operand.axes, operand.margins, strict=True)]
    axes = [new_axis(f"padded{i}", extent) for i, extent in enumerate(extents)]
    value, inside = moved_to(operand, (axis - low for axis, (low, _) in zip(axes, operand.margins, strict=True)))
    value = only_where(inside, value, 0)
    *others, last = real(axes) or (Axis("only", 1),)
    last_at = next((n for axis, n in zip(axes, operand.at, strict=True) if axis == last), 0)
    if typical(last.extent) * value.dtype.itemsize > longest_step and variables_of(last_at).isdisjoint(depth):
        copies, read = in_panels(value, [], others, last, lanes)
    else:
        buffer = Buffer("padded", value.dtype, product(extents))
        copies, read = [Kernel(real(axes), (store(buffer, dense(axes), value),))], load(buffer, dense(axes))
    shifted = zip(axes, operand.at, operand.margins, strict=True)
    return copies, reindex([read], {axis: n + low for axis, n, (low, _) in shifted if isinstance(axis, Axis)})[0]


def in_panels(
    value: Expr, batch: Sequence[Axis], depth: Sequence[Axis], column: Axis, width: int
) -> tuple[list[Kernel], Expr]:
    """Copy `value` as [batch][column // width][depth][column % width], and return the load that reads it back."""
    count, whole = ceil_divide(column.extent, width), column.extent // width
    buffer = Buffer("panels", value.dtype, volume(batch) * count * volume(depth) * width)

    def offset(panel: Extent, lane: Extent) -> Extent:
        return ravel([dense(batch), panel, dense(depth), lane], [volume(batch), count, volume(depth), width])

    # Where rows of the source are contiguous, all panels take their share of a few rows while those are in cache.
    by_rows = all(stride(expr.indices[0], column) in (0, 1) for expr in find([value], "load"))
    above, below = (depth[:-1], depth[-1:]) if by_rows else ((), depth)

    def copy(panel: Extent, lanes: Extent, *, looping: bool) -> Kernel:
        lane = new_axis("lane", lanes)
        (moved,) = reindex([value], {column: panel * width + lane})
        axes = [*batch, *above, panel if looping else 0, *below, lane]
        return Kernel(real(axes), (store(buffer, offset(panel, lane), moved),))

    copies = [copy(new_axis("panel", whole), width, looping=True)] if whole != 0 else []
    if (rest := column.extent % width) != 0:
        copies.append(copy(whole, rest, looping=False))
    return copies, load(buffer, offset(column // width, column % width))
