"""Asking for a product's memory while the tile before it is still being multiplied.

A tile uses its data too quickly for the processor's own prefetcher, which also starts afresh on every row.
"""

from __future__ import annotations

from graphc_kernels.axes import access_stride, coordinates, dense, stride, volume
from graphc_kernels.builder import Reg, integer
from graphc_kernels.cpu.nest import ProductNest, Stream
from graphc_kernels.cpu.tiling import CACHE_LINE, FEW_TILES, LARGEST_CACHED
from graphc_kernels.expr import DType, Expr, is_scratch, offset_from_data
from graphc_kernels.point import Point
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Atom, Axis, Extent, ceil_divide, minimum, substitute, typical

FEWEST_SHARERS = 2  # A plain matmul's rows may be a short sequence, so this many tiles must fetch a whole block.
SMALLEST_STREAM = 1 << 20  # Bytes of the whole tensor.
MOST_AT_ONCE = 4 * CACHE_LINE
LEAD_BYTES = 4096


def streams_of(kernel: Kernel, point: Point, band: Axis) -> list[Stream]:
    """What the phases after the first product touch in this band, and those before it in the next.

    Those phases do too little arithmetic to hide the wait for main memory. `band` counts all of `kernel.axes`.
    """
    streams: dict[object, Stream] = {}
    bands, ahead = typical(band.extent), 1
    for phase in kernel.phases if bands > 1 else ():
        ahead *= phase.product is None
        origin: dict[Atom, Extent] = {v: 0 for v in phase.variables if isinstance(v, Axis) and v not in kernel.axes}
        accesses = (x for x in phase.exprs if x.op in ("load", "store") and not offset_from_data(x))
        for x in accesses if phase.product is None else ():
            if not is_scratch(x.detail) and x.detail not in streams:
                first, last, start = (
                    substitute(x.indices[0], origin | coordinates(n, kernel.axes)) for n in (0, bands - 1, band + ahead)
                )
                length = typical(last - first) // (bands - 1)
                streams[x.detail] = Stream(point.address(point.buffers[x.detail], x.dtype, start), x.dtype, length)
    return [x for x in streams.values() if x.length * bands * x.dtype.itemsize >= SMALLEST_STREAM]


def _ask_for_streams(nest: ProductNest, point: Point, steps: int) -> None:
    loops = [*nest.batch, nest.tile, nest.panel, nest.outer, nest.inner]
    turns = max(typical(volume(loops)), 1)
    for start, dtype, length in nest.streams:
        share = ceil_divide(length * steps, turns)
        if share * dtype.itemsize <= MOST_AT_ONCE:
            _ask(point, start, dtype, dense(loops) * length // turns, share)


def _ask(point: Point, base: Reg, dtype: DType, offset: Extent, elements: int) -> None:
    """A prefetch never faults, so it may run past the end of a buffer."""
    # To read, into L2, as data. L1 can wait for too few lines at once to keep main memory busy.
    hints = [integer(n, "i32") for n in (0, 2, 1)]
    for line in range(0, elements, CACHE_LINE // dtype.itemsize):
        point.fn.do(point.fn.call_text("void", "llvm.prefetch.p0", point.address(base, dtype, offset + line), *hints))


def ask_for_operands(nest: ProductNest, point: Point, first_left: Reg, steps: int) -> None:
    """Called once in every `steps` turns of the inner loop."""
    _ask_for_next_panels(nest, point, steps)
    _ask_for_streams(nest, point, steps)
    _ask_for_next_rows(nest, point, first_left, steps)
    if nest.tile.extent != 1 or nest.shape.packs:  # Else it sweeps along rows, which needs no help.
        _ask_for_next_depth(nest, point, steps, nest.left, nest.row)
        _ask_for_next_depth(nest, point, steps, nest.right, nest.column)


def _ask_for_next_rows(nest: ProductNest, point: Point, first_left: Reg, steps: int) -> None:
    """The lines of the next tile's rows, in the order of their use."""
    gap, per_line = stride(nest.left.indices[0], nest.row), CACHE_LINE // nest.dtype.itemsize
    if nest.outer.extent == 1 and nest.left_step == 1 and gap is not None and not is_scratch(nest.left.detail):
        start, _ = nest.bounds(nest.inner)
        for n in range(ceil_divide(steps * nest.height, per_line)):
            line = (nest.inner - start) * nest.height // per_line + n
            offset = (nest.height + line % nest.height) * gap + line // nest.height * per_line + start
            _ask(point, first_left, nest.dtype, offset, 1)


def _ask_for_next_depth(nest: ProductNest, point: Point, steps: int, operand: Expr, across: Axis) -> None:
    """In a weight's gradient, each step of the depth is a row of both operands. Tiles share out the next block's."""
    blocks, per_line = nest.blocks, CACHE_LINE // nest.dtype.itemsize
    is_plain = operand.op == "load" and stride(operand.indices[0], across) == 1 and not is_scratch(operand.detail)
    if not (is_plain and blocks.depth and nest.blocked is nest.inner):
        return
    is_left = across is nest.row
    first = nest.first_tile * nest.height if is_left else nest.first_panel * nest.width
    length = blocks.tiles * nest.height if is_left else blocks.panels * nest.width
    lines = ceil_divide(min(typical(across.extent), length), per_line)
    (start, _), turns = nest.bounds(nest.inner), blocks.tiles * blocks.panels
    turn = nest.sharer * blocks.panels + nest.panel - nest.first_panel
    for n in range(ceil_divide(steps * lines, turns)):
        line = (turn * blocks.depth + nest.inner - start) * lines // turns + n
        place: dict[Atom, Extent] = {
            nest.inner: start + blocks.depth + line // lines,
            across: first + line % lines * per_line,
        }
        _ask(point, point.buffers[operand.detail], nest.dtype, substitute(operand.indices[0], place), 1)


def _ask_for_next_panels(nest: ProductNest, point: Point, steps: int) -> None:
    """The tiles of a block each fetch a share of the next block, which comes from main memory."""
    inner, outer, tiles = nest.inner, nest.outer, max(typical(nest.sharers), 1)
    right_bytes = typical(volume([*nest.batch, outer, inner, nest.column])) * nest.dtype.itemsize
    is_in_panels = not nest.shape.packs and nest.right_step == nest.width
    if not is_in_panels or right_bytes <= nest.target.l2_bytes // 4 or tiles > FEW_TILES:
        return
    if not (isinstance(nest.sharers, int) or nest.batch or outer.extent != 1):
        tiles = min(tiles, FEWEST_SHARERS)
    depth = nest.blocks.depth
    block = depth * (1 if nest.blocked is inner else inner.extent) if depth else outer.extent * inner.extent
    done = outer * inner.extent + inner - nest.depth_block * block * bool(depth)
    following = (nest.depth_block + 1) * block if depth else block * nest.blocks.panels
    if nest.tile.extent == 1:  # It has no arithmetic to hide a block behind, so it only keeps a little ahead.
        following = ceil_divide(LEAD_BYTES, nest.width * nest.dtype.itemsize)
    panel = substitute(nest.right.indices[0], {outer: 0, inner: 0, nest.column: nest.first_column})
    share = ceil_divide(nest.width, tiles)
    ahead = following * nest.width + (minimum(nest.sharer, tiles - 1) * block + done) * share
    _ask(point, point.buffers[nest.right.detail], nest.dtype, panel + ahead, steps * share)


def ask_for_epilogue(nest: ProductNest, point: Point, height: int, columns: int) -> None:
    """The rows in main memory that this tile's epilogue will read and write."""
    if nest.blocks.depth:
        return
    accesses = (x for x in nest.kernel.exprs if x.op in ("load", "store") and x not in nest.product.operands)
    places = {(x.detail, x.indices[0]): x for x in accesses if _is_distant(nest, x)}
    for r in range(height):
        at = point.at({nest.row: nest.first_row + r, nest.column: nest.first_column})
        for (buffer, offset), access in places.items():
            _ask(at, point.buffers[buffer], access.dtype, offset, columns)


def _is_distant(nest: ProductNest, access: Expr) -> bool:
    if access_stride(access, nest.column) != 1 or offset_from_data(access) or is_scratch(access.detail):
        return False
    return typical(volume(access.variables)) * access.dtype.itemsize > LARGEST_CACHED
