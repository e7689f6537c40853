"""Asking for a product's memory while the tile before it is still being multiplied.

A tile uses its data too quickly for the processor's own prefetcher, which also starts afresh on every row.
"""

from __future__ import annotations

from graphc_kernels.axes import access_stride, stride, volume
from graphc_kernels.builder import Reg, integer
from graphc_kernels.cpu.nest import ProductNest
from graphc_kernels.cpu.tiling import CACHE_LINE, FEW_TILES, LARGEST_CACHED
from graphc_kernels.expr import DType, Expr, is_scratch, offset_from_data
from graphc_kernels.point import Point
from graphc_runtime.extents import Extent, minimum, substitute, typical


def _ask(point: Point, base: Reg, dtype: DType, offset: Extent, elements: int, *, writing: bool = False) -> None:
    """A prefetch never faults, so it may run past the end of a buffer."""
    for line in range(0, elements, CACHE_LINE // dtype.itemsize):
        address = point.address(base, dtype, offset + line)
        point.fn.do(
            point.fn.call_text("void", "llvm.prefetch.p0", address, *(integer(n, "i32") for n in (int(writing), 3, 1)))
        )


def ask_for_operands(nest: ProductNest, point: Point, first_left: Reg, steps: int) -> None:
    """Called once in every `steps` turns of the inner loop."""
    _ask_for_next_panels(nest, point, steps)
    gap, per_line = stride(nest.left.indices[0], nest.row), CACHE_LINE // nest.dtype.itemsize
    if nest.outer.extent == 1 and nest.left_step == 1 and gap is not None and not is_scratch(nest.left.detail):
        start, _ = nest.bounds(nest.inner)
        for n in range(-(-steps * nest.height // per_line)):  # The lines of the next tile's rows, in the order of use.
            line = (nest.inner - start) * nest.height // per_line + n
            offset = (nest.height + line % nest.height) * gap + line // nest.height * per_line + start
            _ask(point, first_left, nest.dtype, offset, 1)


def _ask_for_next_panels(nest: ProductNest, point: Point, steps: int) -> None:
    """The tiles of a block each fetch a share of the next block, which comes from main memory."""
    inner, outer, tiles = nest.inner, nest.outer, typical(nest.sharers)
    right_bytes = typical(volume([*nest.batch, outer, inner, nest.column])) * nest.dtype.itemsize
    if (
        nest.shape.packs
        or nest.right_step != nest.width
        or right_bytes <= nest.target.l2_bytes // 4
        or tiles > FEW_TILES
    ):
        return
    depth = nest.blocks.depth
    block = depth * (1 if nest.blocked is inner else inner.extent) if depth else outer.extent * inner.extent
    done = outer * inner.extent + inner - nest.depth_block * block * bool(depth)
    following = (nest.depth_block + 1) * block if depth else block * nest.blocks.panels
    panel = substitute(nest.right.indices[0], {outer: 0, inner: 0, nest.column: nest.first_column})
    share = -(-nest.width // tiles)
    ahead = following * nest.width + (minimum(nest.sharer, tiles - 1) * block + done) * share
    _ask(point, point.buffers[nest.right.detail], nest.dtype, panel + ahead, steps * share)


def ask_for_epilogue(nest: ProductNest, point: Point, height: int, columns: int) -> None:
    """The rows that this tile's epilogue will read and write, where they would be slow to come."""
    if nest.blocks.depth:
        return
    accesses = (x for x in nest.kernel.exprs if x.op in ("load", "store") and x not in nest.product.operands)
    places = {(x.detail, x.indices[0]): x for x in accesses if _is_distant(nest, x)}
    for r in range(height):
        at = point.at({nest.row: nest.first_row + r, nest.column: nest.first_column})
        for (buffer, offset), access in places.items():
            _ask(at, point.buffers[buffer], access.dtype, offset, columns, writing=access.op == "store")


def _is_distant(nest: ProductNest, access: Expr) -> bool:
    if access_stride(access, nest.column) != 1 or offset_from_data(access) or is_scratch(access.detail):
        return False
    in_strips = nest.panel_block.extent != 1  # The processor sees no pattern in those.
    size = typical(volume(access.variables)) * access.dtype.itemsize
    return size > (nest.target.l2_bytes // 2 if in_strips else LARGEST_CACHED)
