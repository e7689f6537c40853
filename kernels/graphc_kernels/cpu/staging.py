"""From target-neutral work to kernels that suit a CPU: operands laid out for the product, and long sums split.

The copies are ordinary kernels. Those that read only parameters end up in the `prepare` stage, and the others fuse.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from graphc_kernels.axes import merge, merge_summed, real, stride, volume
from graphc_kernels.cpu.operands import batch_and_rows, in_panels, planned_rows, stage_left, step_bytes, tile_for
from graphc_kernels.cpu.tiling import CACHE_LINE, LARGEST_CACHED, Tile, block_bytes
from graphc_kernels.cpu.words import stage_bytes
from graphc_kernels.expr import SUMS, Buffer, Expr, find
from graphc_kernels.spec import Contraction, Kernel, store
from graphc_kernels.sums import as_reduction, split_sum
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis, ceil_divide, typical, variables_of

FEW_ROWS = 256
LONGEST_CHAIN = 4096  # Additions into one accumulator, which bounds the rounding error of a long sum.
CHUNK_ELEMENTS = 1 << 15  # A chunk of a reduction stays in L2 while its columns take turns.


def stage(work: Kernel | Contraction, target: Target, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
    """`is_fixed` tells which buffers depend on parameters alone, so that copying them is free."""
    if isinstance(work, Kernel):
        return _split_reduction(work)
    column, depth = work.axes[-1], real(work.depth)
    if isinstance(column, Axis) and work.rhs.dtype == np.int8 and work.buffer.dtype == np.int32:
        return stage_bytes(work, column, target)
    if not isinstance(column, Axis) or not depth or work.buffer.dtype.kind != "f":
        return _split_reduction(as_reduction(work))

    batch, rows = batch_and_rows(work)
    fixed = all(is_fixed(expr.detail) for expr in find([work.rhs], "load"))
    if rows in (1, 2) and not fixed and step_bytes(work.rhs, depth[-1]) == work.rhs.dtype.itemsize:
        return _split_reduction(as_reduction(work))  # A transposed copy would cost more than the product.

    lanes, planned, tile = target.lanes(work.buffer.dtype), planned_rows(rows), tile_for(work, column, target)
    left_copies, left = stage_left(work.lhs, depth, lanes, _longest_step(typical(column.extent), CACHE_LINE))
    right_copies: list[Kernel] = []
    right = work.rhs
    step = step_bytes(right, depth[-1])
    streams = step is not None and step <= _longest_step(planned, tile.vectors * target.vector_bytes)
    if fixed or not (streams and isinstance(column.extent, int) and stride(right.indices[0], column) == 1):
        if not fixed and _is_packed_in_turn(left, right, depth, column, planned, tile, target):
            tile = tile._replace(packs=True)
        else:
            right_copies, right = in_panels(right, batch, depth, column, tile.vectors * lanes)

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


def _is_packed_in_turn(
    left: Expr, right: Expr, depth: Sequence[Axis], column: Axis, rows: int, tile: Tile, target: Target
) -> bool:
    """Whether each thread had better copy the block that it is about to use, which then never leaves its cache."""
    is_contiguous = right.dtype.itemsize in (step_bytes(right, column), step_bytes(right, depth[-1]))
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
