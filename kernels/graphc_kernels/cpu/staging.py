"""From target-neutral work to kernels that suit a CPU: operands laid out for the product, and long sums split.

The copies are ordinary kernels. Those that read only parameters end up in the `prepare` stage, and the others fuse.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce as fold

import numpy as np

from graphc_kernels.axes import ample, dense, merge, merge_summed, new_axis, ravel, real, stride, volume
from graphc_kernels.cpu.multiplying import NARROW, has_byte_dots, prefers_narrow
from graphc_kernels.cpu.tiling import CACHE_LINE, LARGEST_CACHED, Tile, block_bytes, choose_tile
from graphc_kernels.expr import SUMS, WORD_BYTES, Buffer, Expr, apply, cast, find, load, only_where, reduce, reindex
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_kernels.sums import as_reduction, extent_of, moved_to, split_sum
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis, Extent, ceil_divide, product, substitute, typical, variables_of

SHORTEST_TAP = 8  # In a shorter inner loop, testing for the padding costs more than a padded copy.
SYMBOLIC_ROWS = 48  # Rows that vary get tiles that serve many, even if there are typically few.
FEW_ROWS = 256
LONGEST_CHAIN = 4096  # Additions into one accumulator, which bounds the rounding error of a long sum.
CHUNK_ELEMENTS = 1 << 15  # A chunk of a reduction stays in L2 while its columns take turns.


def stage(work: Kernel | Contraction, target: Target, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
    """`is_fixed` tells which buffers depend on parameters alone, so that copying them is free."""
    if isinstance(work, Kernel):
        return _split_reduction(work)
    column, depth = work.axes[-1], real(work.depth)
    if isinstance(column, Axis) and work.rhs.dtype == np.int8 and work.buffer.dtype == np.int32:
        return _stage_bytes(work, column, target)
    if not isinstance(column, Axis) or not depth or work.buffer.dtype.kind != "f":
        return _split_reduction(as_reduction(work))

    batch, rows = _batch_and_rows(work)
    fixed = all(is_fixed(expr.detail) for expr in find([work.rhs], "load"))
    if rows in (1, 2) and not fixed and _step_bytes(work.rhs, depth[-1]) == work.rhs.dtype.itemsize:
        return _split_reduction(as_reduction(work))  # A transposed copy would cost more than the product.

    lanes, planned_rows, tile = target.lanes(work.buffer.dtype), _planned(rows), _tile_for(work, column, target)
    left_copies, left = _stage_left(work.lhs, depth, lanes, _longest_step(typical(column.extent), CACHE_LINE))
    right_copies: list[Kernel] = []
    right = work.rhs
    step = _step_bytes(right, depth[-1])
    streams = step is not None and step <= _longest_step(planned_rows, tile.vectors * target.vector_bytes)
    if fixed or not (streams and isinstance(column.extent, int) and stride(right.indices[0], column) == 1):
        if not fixed and _is_packed_in_turn(left, right, depth, column, planned_rows, tile, target):
            tile = tile._replace(packs=True)
        else:
            right_copies, right = _panels(right, batch, depth, column, tile.vectors * lanes)

    total = merge_summed(Expr("product", work.buffer.dtype, (left, right), tile, depth))
    kernel = Kernel(real(work.axes), (store(work.buffer, work.offset, total),))
    tiles = typical(volume(work.axes)) // (tile.rows * tile.vectors * lanes)
    few_tiles = tiles < 16 * target.threads and typical(volume(depth)) >= 2048
    # A vector by a matrix that is read where it lies: whole rows stream faster than strips of columns.
    is_vector = (
        rows == 1 and right is work.rhs and typical(volume([*depth, column])) * right.dtype.itemsize > target.l2_bytes
    )
    splits = (few_tiles or is_vector) and target.threads > 1
    return [*left_copies, *right_copies, *(split_sum(kernel, target.threads) if splits else [kernel])]


def _stage_bytes(work: Contraction, column: Axis, target: Target) -> list[Kernel]:
    """The innermost axis of the depth is whole words. The right operand is packed as words; the left must lie so."""
    *outer, inner = depth = real(work.depth)
    (batch, _), word = _batch_and_rows(work), Axis("word", inner.extent // WORD_BYTES)
    tile = _tile_for(work, column, target, spare=0 if has_byte_dots(target) else 2)

    copies, left = _stage_left(_with_last(work.lhs, inner), depth, 1, 0, in_words=True)
    (left,) = reindex([left], {inner: word * WORD_BYTES})
    each = (reindex([work.rhs], {inner: word * WORD_BYTES + n})[0] for n in range(WORD_BYTES))
    words = fold(operator.or_, (cast(cast(x, np.uint8), np.int32) << 8 * n for n, x in enumerate(each)))
    right_copies, right = _panels(words, batch, (*outer, word), column, tile.vectors * target.lanes(words.dtype))

    checks, is_narrow = _are_narrow(work.rhs, [*batch, column, *depth]) if prefers_narrow(target) else ([], ())
    total = merge_summed(Expr("product", words.dtype, (left, right, *is_narrow), tile, (*outer, word)))
    return [*copies, *right_copies, *checks, Kernel(real(work.axes), (store(work.buffer, work.offset, total),))]


def _are_narrow(weights: Expr, axes: Sequence[Axis]) -> tuple[list[Kernel], tuple[Expr, ...]]:
    """Weights can change, so this is found out whenever they are packed."""
    steps = {axis: _step_bytes(x, axis) for x in find([weights], "load") for axis in axes}
    axes = sorted(axes, key=lambda axis: -(steps.get(axis) or 0))
    largest = merge_summed(reduce("maximum", axes, apply("abs", cast(weights, np.int16))))
    buffer = Buffer("largest", largest.dtype, 1)
    return [Kernel((), (store(buffer, 0, largest),))], (load(buffer, 0) <= NARROW,)


def _with_last(operand: Operand, axis: Axis) -> Operand:
    each = sorted(zip(operand.axes, operand.at, operand.margins, strict=True), key=lambda entry: entry[1] == axis)
    axes, at, margins = zip(*each, strict=True)
    return Operand(axes, operand.value, at, margins)


def _batch_and_rows(work: Contraction) -> tuple[list[Axis], Extent]:
    others = real(work.axes[:-1])
    batch = [axis for axis in others if axis in work.rhs.variables]
    return batch, volume(axis for axis in others if axis not in batch)


def _planned(rows: Extent) -> int:
    return rows if isinstance(rows, int) else max(typical(rows), SYMBOLIC_ROWS)


def _tile_for(work: Contraction, column: Axis, target: Target, spare: int = 0) -> Tile:
    (batch, rows), vectors = _batch_and_rows(work), ceil_divide(ample(column.extent), target.lanes(work.buffer.dtype))
    row_bytes = typical(real(work.depth)[-1].extent) * work.rhs.dtype.itemsize
    return choose_tile(typical(volume(batch)), _planned(rows), vectors, row_bytes, target, spare)


def _is_packed_in_turn(
    left: Expr, right: Expr, depth: Sequence[Axis], column: Axis, rows: int, tile: Tile, target: Target
) -> bool:
    """Whether each thread had better copy the block that it is about to use, which then never leaves its cache."""
    is_contiguous = right.dtype.itemsize in (_step_bytes(right, column), _step_bytes(right, depth[-1]))
    size = typical(volume(right.variables)) * right.dtype.itemsize
    # Many rows make up for a pass of its own, and would have each block copied several times.
    pays = size >= (target.l2_bytes // 16 if rows <= FEW_ROWS else LARGEST_CACHED)
    if not (is_contiguous and pays and isinstance(volume(depth), int)):
        return False
    (*outer, inner), _ = merge(depth, [left, right])  # The innermost of several axes is never cut into blocks.
    return not outer or typical(inner.extent) * tile.vectors * target.vector_bytes <= block_bytes(target)


def _longest_step(uses: int, bytes_used: int) -> int:
    """How far apart an operand's rows may lie before a copy pays, given how often each element is used.

    Long steps use few sets of a cache and defeat its prefetcher, but a copy costs a pass over memory.
    """
    return max(2 * bytes_used, (64 << 10) // uses)


def _step_bytes(value: Expr, axis: Axis) -> int | None:
    """How far a plain load moves along `axis`. None for any other expression, and for uneven steps."""
    is_plain = value.op == "load" and len(value.indices) == 1 and not value.operands
    step = stride(value.indices[0], axis) if is_plain else None
    return None if step is None else abs(typical(step)) * value.dtype.itemsize


def _stage_left(
    operand: Operand, depth: Sequence[Axis], lanes: int, longest_step: int, *, in_words: bool = False
) -> tuple[list[Kernel], Expr]:
    """Read the left operand where it is if the inner loop can; else from a copy with its margins filled in."""
    inner, (value, inside) = depth[-1], moved_to(operand, operand.at)
    # Rows in the margins are read from a block of zeros, whose length must be known.
    step, long = _step_bytes(value, inner), isinstance(volume(depth), int) and inner.extent >= SHORTEST_TAP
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
        copies, read = _panels(value, [], others, last, lanes)
    else:
        buffer = Buffer("padded", value.dtype, product(extents))
        copies, read = [Kernel(real(axes), (store(buffer, dense(axes), value),))], load(buffer, dense(axes))
    shifted = zip(axes, operand.at, operand.margins, strict=True)
    return copies, reindex([read], {axis: n + low for axis, n, (low, _) in shifted if isinstance(axis, Axis)})[0]


def _panels(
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


def _split_reduction(kernel: Kernel) -> list[Kernel]:
    """Cut a long sum into chunks: for the threads, for the cache and for accuracy."""
    total, *others = kernel.stores[0].operands
    if others or total.op not in SUMS or any(isinstance(v, Axis) for v in variables_of(total.indices[0].extent)):
        return [kernel]
    length, points = typical(volume(total.indices)), typical(volume(kernel.axes))
    along_rows = all(stride(expr.indices[0], total.indices[-1]) in (0, 1) for expr in find([total], "load"))
    if along_rows:
        chunk = LONGEST_CHAIN * (4 if points < 32 else 16)  # Its lanes share the additions.
    else:
        chunk = min(LONGEST_CHAIN, max(64, CHUNK_ELEMENTS // points))
    return split_sum(kernel, ceil_divide(length, chunk)) if length >= 2 * chunk else [kernel]
