"""From target-neutral work to kernels that suit a GPU: tiles chosen, filters laid out, and long sums split.

The copies are ordinary kernels. Those that read only parameters end up in the `prepare` stage.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product as pairs

import numpy as np

from graphc_kernels.axes import ample, dense, merge_summed, real, volume
from graphc_kernels.cuda.feeds import is_contiguous
from graphc_kernels.cuda.loops import lies_along_rows
from graphc_kernels.cuda.product import batch_and_rows
from graphc_kernels.cuda.target import BUSY_THREADS, WARP, Gpu
from graphc_kernels.cuda.tiles import NARROWEST, Tile, suits_tensor_cores, tile_sides
from graphc_kernels.expr import Buffer, DType, Expr, find, load, only_where, rewrite
from graphc_kernels.spec import Contraction, Kernel, store
from graphc_kernels.sums import as_reduction, moved_to, split_sum
from graphc_runtime.extents import Axis, typical, variables_of

LONGEST_CHAIN = 4096  # Additions into one accumulator, which bounds the rounding error of a long sum.
SHORTEST_CHAIN, SHALLOWEST_PART = 32, 256  # Less work does not pay for a second kernel.


def stage(work: Kernel | Contraction, gpu: Gpu, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
    """`is_fixed` tells which buffers depend on parameters alone, so that copying them is free."""
    if isinstance(work, Kernel):
        return _split_reduction(work, gpu)
    column, depth, others = work.axes[-1], real(work.depth), real(work.axes[:-1])
    batch = [axis for axis in others if axis in work.rhs.variables]
    rows = ample(volume(axis for axis in others if axis not in batch))
    is_narrow = not isinstance(column, Axis) or min(rows, ample(column.extent)) < NARROWEST
    if is_narrow or not depth or work.buffer.dtype.kind != "f":
        return _split_reduction(as_reduction(work), gpu)
    assert isinstance(column, Axis)

    (left, inside), right, copies = moved_to(work.lhs, work.lhs.at), work.rhs, []
    if left.op == right.op == "cast" and left.dtype == np.float32:
        narrow = left.operands[0].dtype
        if narrow == right.operands[0].dtype and suits_tensor_cores(narrow, gpu):
            left, right = left.operands[0], right.operands[0]
    is_folded = right.op != "load" and all(is_fixed(expr.detail) for expr in find([right], "load"))
    if is_folded or not (is_contiguous(right, column) or is_contiguous(right, depth[-1])):
        axes = (*batch, *depth, column)
        packed = Buffer("packed", right.dtype, volume(axes))
        copies, right = [Kernel(axes, (store(packed, dense(axes), right),))], load(packed, dense(axes))

    total = merge_summed(Expr("product", work.buffer.dtype, (only_where(inside, left, 0), right), None, depth))
    return [*copies, Kernel(real(work.axes), (store(work.buffer, work.offset, total),))]


def tiled(kernel: Kernel, gpu: Gpu) -> list[Kernel]:
    """Give a lone product its tile. If its depth is split, its epilogue follows the sum of the parts.

    This comes after fusion, since a product that joins a chain stays whole.
    """
    if (product := kernel.product) is None or len(kernel.sums) > 1:
        return [kernel]
    batch, rows = batch_and_rows(kernel)
    sizes = typical(volume(batch)), ample(volume(rows)), ample(kernel.axes[-1].extent), typical(volume(product.indices))
    tile, parts = _share_out(*sizes, product.operands[0].dtype, gpu)
    total = Expr("product", product.dtype, product.operands, tile, product.indices)
    alone = Kernel(kernel.axes, (store(Buffer("whole", total.dtype, 0), 0, total),))
    *earlier, last = split_sum(alone, parts) if parts > 1 else [alone]
    stores = rewrite(kernel.stores, lambda x: last.stores[0].operands[0] if x is product else x)
    return [*earlier, Kernel(kernel.axes, tuple(stores))]


def _share_out(batch: int, rows: int, columns: int, depth: int, dtype: DType, gpu: Gpu) -> tuple[Tile, int]:
    """The tile, and the number of parts of the depth, with which the busiest multiprocessor finishes first."""
    sides = tile_sides(dtype, gpu)

    def blocks(tile: Tile) -> int:
        return batch * -(-rows // tile.rows) * -(-columns // tile.columns)

    def parts(tile: Tile) -> int:
        return max(1, min(gpu.multiprocessors // blocks(tile), depth // SHALLOWEST_PART), depth // (4 * LONGEST_CHAIN))

    def time(tile: Tile) -> float:
        fetching = 32 * (tile.rows + tile.columns)  # An element that is fetched costs about as much as 32 products.
        waves = -(-blocks(tile) * parts(tile) // gpu.multiprocessors)
        return waves * (tile.rows * tile.columns + fetching) / parts(tile)

    best = min((Tile(*pair) for pair in pairs(sides, sides)), key=time)
    return best, parts(best)


def _split_reduction(kernel: Kernel, gpu: Gpu) -> list[Kernel]:
    """Cut a long sum into chunks: to keep the GPU busy, and for accuracy."""
    if kernel.is_ordered or kernel.stores[0].operands != tuple(kernel.sums):
        return [kernel]
    (total,) = kernel.sums
    if any(isinstance(v, Axis) for v in variables_of(total.indices[0].extent)):
        return [kernel]
    team = WARP if lies_along_rows(total) else 1
    chain, threads = typical(volume(total.indices)) // team, typical(volume(kernel.axes)) * team
    wanted = min(gpu.multiprocessors * BUSY_THREADS // threads, chain // SHORTEST_CHAIN)
    if wanted < 8 and chain <= LONGEST_CHAIN:
        return [kernel]
    first, *combining = split_sum(kernel, max(wanted, -(-chain // LONGEST_CHAIN)))
    if combining and typical(combining[0].sums[0].indices[0].extent) > LONGEST_CHAIN:
        return [first, *_split_reduction(combining[0], gpu)]
    return [first, *combining]
