"""The schedule for matmul and convolution: one register-tiled product of two loads.

The last axis gives the columns, which lie along vectors. Axes that the right operand depends on are batches. All other
axes, counted as one, give the rows, so a tile may span the lines and the images of a batch and no extent has to divide.

    for each unit: a batch, a block of column panels (their right operand stays in L2) and a block of row tiles
      for each block of the depth (only one, unless a single panel would overflow L2)
        pack that block into panels, unless the right operand suits as it is
        for each tile of rows, for each panel
          for the outer depth axes: point at each row, or at zeros where the window is in the padding
            for the inner depth axis: accumulators[row][vector] += broadcast(left[row]) * right[vector]
          run the epilogue on the finished tile

There is no im2col: a convolution differs from a matmul only in the index of its left load.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from graphc_kernels import arithmetic
from graphc_kernels.axes import access_stride, coordinates, stride, volume
from graphc_kernels.builder import Reg, Variable
from graphc_kernels.cpu import prefetching
from graphc_kernels.cpu.loops import emit_loops
from graphc_kernels.cpu.multiplying import Pass, byte_passes, float_passes, has_byte_dots
from graphc_kernels.cpu.nest import ProductNest, Stream
from graphc_kernels.cpu.packing import packed_operand, packing_kernels
from graphc_kernels.cpu.sharing import in_turn, my_units
from graphc_kernels.expr import Expr, apply, scratch
from graphc_kernels.point import Point, vector_width
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.extents import Atom, Axis, Extent, interval, minimum, substitute, typical

UNROLL = 4
LARGEST_REPEATED = 14  # Expressions in an epilogue that is emitted once for each register of a tile.
SHALLOW = 128  # Up to this depth, a tile's trip through memory would show.

_Totals = dict[tuple[int, int], Variable]  # By row and first column.


def emit_product(kernel: Kernel, entry: Point, target: Target, streams: Sequence[Stream]) -> None:
    nest = ProductNest(kernel, target, streams)
    with (
        my_units(entry, volume(nest.units)) as (point, unit),
        point.at(coordinates(unit, nest.units)).loop(nest.depth_block) as point,
    ):
        for copy in packing_kernels(nest) if nest.shape.packs else ():
            with in_turn(point) as alone:
                emit_loops(copy, alone, target)
        with in_turn(point) as alone:
            _block(nest, alone)


def _block(nest: ProductNest, unit: Point) -> None:
    blocks = nest.blocks
    with (
        unit.loop(nest.tile, nest.first_tile, minimum(nest.first_tile + blocks.tiles, nest.tile.extent)) as point,
        point.loop(nest.panel, nest.first_panel, minimum(nest.first_panel + blocks.panels, nest.panel.extent)) as point,
    ):
        if nest.all_tall:
            _each_width(nest, point, partial(_tile, nest, point, nest.height))
        else:
            for height, condition in (
                (nest.height, nest.rows - nest.height),
                (nest.height - 1, nest.height - 1 - nest.rows),
            ):
                with point.fn.when(point.holds([condition])):
                    _each_width(nest, point, partial(_tile, nest, point, height))
        if not _finishes_in_registers(nest):
            with point.fn.when(point.holds([nest.depth_block + 1 - nest.depth_block.extent])):
                _each_width(nest, point, partial(_finish_from_scratch, nest, point))


def _each_width(nest: ProductNest, point: Point, emit: Callable[[Extent], None]) -> None:
    """Emit one version for whole panels and one for the last, narrower one."""
    whole, rest = nest.column.extent // nest.width, nest.column.extent % nest.width
    if rest == 0 or whole == 0:
        return emit(nest.width if rest == 0 else rest)
    for columns, condition in (nest.width, whole - 1 - nest.panel), (rest, nest.panel - whole):
        with point.fn.when(point.holds([condition])):
            emit(columns)
    return None


def _reads_padding(nest: ProductNest) -> bool:
    """Bytes, and columns of a symbolic number, are always in panels."""
    return nest.dtype.kind != "f" or not isinstance(nest.column.extent, int)


def _finishes_in_registers(nest: ProductNest) -> bool:
    is_small = len(nest.kernel.exprs) <= LARGEST_REPEATED and not _reads_padding(nest)
    return is_small and not nest.blocks.depth and typical(nest.outer.extent * nest.inner.extent) <= SHALLOW


def _scratch(nest: ProductNest, point: Point, offset: Extent) -> Reg:
    """Where a tile waits for its next block of the depth, or for its epilogue."""
    slot = (nest.tile - nest.first_tile) * nest.blocks.panels + nest.panel - nest.first_panel
    start = slot * nest.height * nest.width if nest.blocks.depth else 0
    return point.address(point.buffers[scratch(nest.dtype)], nest.dtype, start + offset)


def _tile(nest: ProductNest, point: Point, height: int, columns: Extent) -> None:
    """Add one block of the depth to a tile."""
    fn, dtype = point.fn, nest.dtype
    columns = columns if isinstance(columns, int) else nest.width
    columns += -columns % nest.lanes if nest.dtype.kind != "f" else 0
    counts = {start: min(nest.lanes, columns - start) for start in range(0, columns, nest.lanes)}
    width = vector_width(counts[0])  # Also for a short last vector, which would otherwise need a broadcast of its own.
    zero = fn.splat(arithmetic.literal(0, dtype), width)
    totals: _Totals = {(r, start): fn.variable(zero) for r in range(height) for start in counts}
    if nest.blocks.depth:
        with fn.when(point.holds([nest.depth_block - 1])):
            for (r, start), total in totals.items():
                total.set(point.read(_scratch(nest, point, r * nest.width + start), dtype, width, changing=True))

    prefetching.ask_for_epilogue(nest, point, height, columns)
    for where, passes in _ways_to_multiply(nest, point):
        with where, point.loop(nest.outer, *nest.bounds(nest.outer)) as tap:
            _multiply(nest, tap, height, counts, totals, passes)

    if _finishes_in_registers(nest):
        return _finish_in_registers(nest, point, height, counts, totals)
    for (r, start), total in totals.items():
        point.write(_scratch(nest, point, r * nest.width + start), dtype, total.get(), width)
    return None


def _ways_to_multiply(nest: ProductNest, point: Point) -> Iterator[tuple[AbstractContextManager[None], Sequence[Pass]]]:
    """Each comes with the branch that it belongs in."""
    fn, (left, _, *is_narrow) = point.fn, nest.product.operands
    if nest.dtype.kind == "f":
        yield nullcontext(), float_passes(fn, nest.dtype)
    elif not is_narrow:
        yield nullcontext(), byte_passes(fn, nest.target, left.dtype, is_narrow=False)
    else:
        for answer in True, False:
            holds = point.at({}).value(apply("equal", is_narrow[0], answer))
            yield fn.when(holds), byte_passes(fn, nest.target, left.dtype, is_narrow=answer)


def _multiply(
    nest: ProductNest, tap: Point, height: int, counts: dict[int, int], totals: _Totals, passes: Sequence[Pass]
) -> None:
    """The loop over the inner depth axis."""
    fn, dtype, inner, width = tap.fn, nest.dtype, nest.inner, vector_width(counts[0])
    origin: dict[Atom, Extent] = {inner: 0, nest.column: nest.first_column}

    def first(point: Point, load: Expr, offset: Extent = 0) -> Reg:
        return point.address(point.buffers[load.detail], dtype, substitute(load.indices[0], origin) + offset)

    # A row past the end repeats the last one, and is never stored.
    numbers = [nest.first_row + r for r in range(height)]
    rows = [tap.at({nest.row: n if nest.is_exact else minimum(n, nest.row.extent - 1)}) for n in numbers]
    if nest.is_exact and isinstance(gap := stride(nest.left.indices[0], nest.row), int):
        lefts = [first(rows[0], nest.left, r * gap) for r in range(height)]  # One register points at them all.
    else:
        lefts = [first(row, nest.left) for row in rows]
    right, some_inside = first(tap, packed_operand(nest) if nest.shape.packs else nest.right), Reg("i1", "true")
    if conditions := nest.left.indices[1:]:
        zeros = fn.module.zeros(int(interval(inner.extent)[1]) * dtype.itemsize)
        some_inside = Reg("i1", "false")
        for r, row in enumerate(rows):
            lefts[r] = fn.select(inside := row.holds(conditions), lefts[r], zeros)
            some_inside = fn.binary("or", some_inside, inside)

    def across(point: Point, offset: Extent, count: int) -> Reg:
        return fn.resized(point.read(point.address(right, dtype, offset), dtype, count), width)

    def steps(point: Point, count: int) -> None:
        for k, one in itertools.product((inner + n for n in range(count)), passes):
            vectors = {
                column: one.right(across(point, k * nest.right_step + column, n)) for column, n in counts.items()
            }
            for r, left in enumerate(lefts):
                factor = fn.splat(point.read(point.address(left, dtype, k * nest.left_step), dtype, 1), width)
                for column, vector in vectors.items():
                    totals[r, column].set(one.add(one.left(factor), vector, totals[r, column].get()))

    start, stop = nest.bounds(inner)
    unroll = _unrolling(stop - start) if dtype.kind == "f" or has_byte_dots(nest.target) else 1
    with fn.when(some_inside):
        even = start + (stop - start) // unroll * unroll
        with tap.loop(inner, start, even, unroll) as point:
            prefetching.ask_for_operands(nest, point, lefts[0], unroll)
            steps(point, unroll)
        if even != stop:
            with tap.loop(inner, even, stop) as point:
                steps(point, 1)


def _unrolling(length: Extent) -> int:
    """A factor that leaves no remainder, where there is one."""
    if not isinstance(length, int):
        return UNROLL
    return length if length <= 5 else next((n for n in (UNROLL, 3, 5, 2) if length % n == 0), UNROLL)


def _finish_in_registers(nest: ProductNest, point: Point, height: int, counts: dict[int, int], totals: _Totals) -> None:
    for r in range(height):
        beyond = [] if nest.is_exact or r == 0 else [nest.row.extent - 1 - nest.first_row - r]
        with point.fn.when(point.holds(beyond)):
            line = point.at({nest.row: nest.first_row + r})
            for start, count in counts.items():
                at = line.at({nest.column: nest.first_column + start}).across(nest.column, count)
                at.known[nest.product] = point.fn.resized(totals[r, start].get(), at.width)
                at.store(nest.kernel.stores)


def _finish_from_scratch(nest: ProductNest, point: Point, columns: Extent) -> None:
    r = Axis("tile_row", nest.height)

    def body(at: Point) -> None:
        address = _scratch(nest, at, r * nest.width + nest.column - nest.first_column)
        at.known[nest.product] = at.read(address, nest.dtype, at.count, changing=True)
        at.store(nest.kernel.stores)

    # Several vectors at a time hide the latency of a long epilogue.
    most = 6 if nest.target.registers >= 32 else 2 if len(nest.kernel.exprs) < 60 else 1
    widths = [min(most * nest.lanes, nest.width), nest.lanes]
    masks = nest.target.has_masks and all(access_stride(x, nest.column) == 1 for x in nest.kernel.stores)
    with point.loop(r, 0, minimum(nest.rows, nest.row.extent - nest.first_row)) as line:
        line.at({nest.row: nest.first_row + r}).vectorize(
            nest.column, nest.first_column, columns, widths, body, masks=masks
        )
