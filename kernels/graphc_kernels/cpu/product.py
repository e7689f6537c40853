"""The schedule for matmul and convolution: one register-tiled product of two loads.

The last axis gives the columns, which lie along vectors. Axes that the right operand depends on are batches. All other
axes, counted as one, give the rows, so a tile may span the lines and the images of a batch and no extent has to divide.

    for each unit: a batch, a block of column panels (their right operand stays in L2) and a block of row tiles
      for each block of the depth (only one, unless a single panel would overflow L2)
        for each tile of rows, for each panel
          for the outer depth axes: point at each row, or at zeros where the window is in the padding
            for the inner depth axis: accumulators[row][vector] += broadcast(left[row]) * right[vector]
          run the epilogue on the finished tile

There is no im2col: a convolution differs from a matmul only in the index of its left load.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from graphc_kernels import arithmetic
from graphc_kernels.axes import coordinates, merge, stride, volume
from graphc_kernels.builder import Reg, Variable, integer
from graphc_kernels.cpu.point import Point, vector_width
from graphc_kernels.cpu.sharing import SCRATCH, my_units
from graphc_kernels.cpu.tiling import CACHE_LINE, Tile, choose_blocks
from graphc_kernels.expr import Expr, reindex
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.extents import Atom, Axis, Extent, ceil_divide, interval, maximum, minimum, substitute, typical

UNROLL = 4
MOST_TILES_TO_PREFETCH = 64  # With more, the first tile's wait no longer shows.
NEGLIGIBLE_WASTE = 0.015


def emit_product(kernel: Kernel, entry: Point, target: Target) -> None:
    assert kernel.product is not None
    *others, column = kernel.axes
    right = kernel.product.operands[1]
    batch, stores = merge([axis for axis in others if axis in right.variables], kernel.stores)
    rows, stores = merge([axis for axis in others if axis not in right.variables], stores)
    row = Axis("row", volume(rows))
    _Product(Kernel((*batch, row, column), tuple(reindex(stores, coordinates(row, rows)))), target).emit(entry)


@dataclass(frozen=True)
class _Place:
    """Where a tile is in the loops around it."""

    first_row: Extent
    tile: Axis
    panel: Axis
    slot: Extent  # Its offset in the scratch memory.
    block: Axis  # Of the depth.


class _Product:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        assert kernel.product is not None
        self.kernel, self.product, self.dtype = kernel, kernel.product, kernel.product.dtype
        *self.batch, self.row, self.column = kernel.axes
        self.tile: Tile = self.product.detail
        self.lanes = target.lanes(self.dtype)
        self.width = self.tile.vectors * self.lanes

        *outer, self.inner = self.product.indices
        self.outer = Axis("outer", volume(outer))
        self.left, self.right = reindex(self.product.operands, coordinates(self.outer, outer))

        # Tiles differ by at most one row: 49 rows are 4 tiles of 6 and 5 tiles of 5.
        self.tiles = ceil_divide(self.row.extent, self.tile.rows)
        is_static = isinstance(self.tiles, int)
        self.height = typical(ceil_divide(self.row.extent, self.tiles)) if is_static else self.tile.rows
        spare = self.tiles * self.height - self.row.extent
        negligible = isinstance(spare, int) and spare <= NEGLIGIBLE_WASTE * typical(self.row.extent)
        self.tall_tiles = self.tiles if negligible else maximum(self.tiles - spare, 0)
        self.panels = ceil_divide(self.column.extent, self.width)
        steps = [abs(typical(self._step(load))) for load in (self.left, self.right)]
        self.blocks = choose_blocks(
            typical(self.tiles),
            typical(self.panels),
            typical(self.outer.extent),
            typical(self.inner.extent),
            0 if steps[0] == 1 else sum(steps) * self.dtype.itemsize,
            self.tile,
            target,
        )
        right_bytes = typical(self.outer.extent * self.inner.extent * self.column.extent) * self.dtype.itemsize
        streamed = steps[1] == self.width and right_bytes > target.l2_bytes // 2
        self.prefetches = streamed and 4 <= typical(self.tiles) <= MOST_TILES_TO_PREFETCH
        self.blocked = self.inner if self.outer.extent == 1 else self.outer

    def _step(self, load: Expr) -> Extent:
        step = stride(load.indices[0], self.inner)
        assert step is not None, "staging leaves only loads that step evenly"
        return step

    def emit(self, entry: Point) -> None:
        blocks = self.blocks
        panel_block = Axis("panel_block", ceil_divide(self.panels, blocks.panels))
        tile_block = Axis("tile_block", ceil_divide(self.tiles, blocks.tiles))
        depth_block = Axis("depth_block", ceil_divide(self.blocked.extent, blocks.depth) if blocks.depth else 1)
        tile, panel = Axis("tile", self.tiles), Axis("panel", self.panels)
        first_tile, first_panel = tile_block * blocks.tiles, panel_block * blocks.panels
        slot = ((tile - first_tile) * blocks.panels + panel - first_panel) * self.tile.rows * self.width
        all_tall = self.tall_tiles == self.tiles
        first_row = tile * self.height if all_tall else tile * (self.height - 1) + minimum(tile, self.tall_tiles)
        place = _Place(first_row, tile, panel, slot if blocks.depth else 0, depth_block)
        tall = self.tall_tiles - 1 - tile

        units = [*self.batch, panel_block, tile_block]
        with (
            my_units(entry, volume(units)) as (point, unit),
            point.at(coordinates(unit, units)).loop(depth_block) as point,
            point.loop(tile, first_tile, minimum(first_tile + blocks.tiles, self.tiles)) as point,
            point.loop(panel, first_panel, minimum(first_panel + blocks.panels, self.panels)) as point,
        ):
            if all_tall:
                self._each_width(point, place, partial(self._accumulate, point, place, self.height))
            else:
                for height, condition in (self.height, tall), (self.height - 1, -1 - tall):
                    with point.fn.when(point.holds([condition])):
                        self._each_width(point, place, partial(self._accumulate, point, place, height))
            rows = self.height if all_tall else self.height - 1 + maximum(minimum(tall + 1, 1), 0)
            with point.fn.when(point.holds([depth_block + 1 - depth_block.extent])):
                self._each_width(point, place, partial(self._finish, point, place, rows))

    def _each_width(self, point: Point, place: _Place, emit: Callable[[Extent], None]) -> None:
        """Emit one version for whole panels and one for the last, narrower one."""
        whole, rest = self.column.extent // self.width, self.column.extent % self.width
        if rest == 0 or whole == 0:
            return emit(self.width if rest == 0 else rest)
        for columns, condition in (self.width, whole - 1 - place.panel), (rest, place.panel - whole):
            with point.fn.when(point.holds([condition])):
                emit(columns)
        return None

    def _scratch(self, point: Point, place: _Place, offset: Extent) -> Reg:
        return point.address(point.buffers[SCRATCH], self.dtype, place.slot + offset)

    def _accumulate(self, point: Point, place: _Place, height: int, columns: Extent) -> None:
        """Add one block of the depth to a tile in scratch memory."""
        fn, dtype = point.fn, self.dtype
        # Panels of a symbolic width are packed, so their padding can be read.
        columns = columns if isinstance(columns, int) else self.width
        counts = {start: min(self.lanes, columns - start) for start in range(0, columns, self.lanes)}
        totals: dict[tuple[int, int], Variable] = {
            (r, start): fn.variable(fn.splat(arithmetic.literal(0, dtype), vector_width(count)))
            for r in range(height)
            for start, count in counts.items()
        }
        bounds: dict[Axis, tuple[Extent, Extent]] = {axis: (0, axis.extent) for axis in (self.outer, self.inner)}
        if step := self.blocks.depth:
            bounds[self.blocked] = place.block * step, minimum(place.block * step + step, self.blocked.extent)
            with fn.when(point.holds([place.block - 1])):
                for (r, start), total in totals.items():
                    address = self._scratch(point, place, r * self.width + start)
                    total.set(point.read(address, dtype, vector_width(counts[start]), changing=True))

        with point.loop(self.outer, *bounds[self.outer]) as tap:
            # A row past the end repeats the last one, and is never stored.
            exact = (
                self.tall_tiles * self.height + (self.tiles - self.tall_tiles) * (self.height - 1) == self.row.extent
            )
            numbers = [place.first_row + r for r in range(height)]
            rows = [tap.at({self.row: n if exact else minimum(n, self.row.extent - 1)}) for n in numbers]
            self._multiply(tap, rows, place, counts, totals, *bounds[self.inner])

        for (r, start), total in totals.items():
            address = self._scratch(point, place, r * self.width + start)
            point.write(address, dtype, total.get(), vector_width(counts[start]))

    def _multiply(
        self,
        tap: Point,
        rows: list[Point],
        place: _Place,
        counts: dict[int, int],
        totals: dict[tuple[int, int], Variable],
        start: Extent,
        stop: Extent,
    ) -> None:
        """The loop over the inner depth axis."""
        fn, dtype, inner = tap.fn, self.dtype, self.inner
        origin: dict[Atom, Extent] = {inner: 0, self.column: place.panel * self.width}
        left_step, right_step = self._step(self.left), self._step(self.right)

        def first(point: Point, load: Expr) -> Reg:
            return point.address(point.buffers[load.detail], dtype, substitute(load.indices[0], origin))

        right, lefts = first(tap, self.right), [first(row, self.left) for row in rows]
        some_inside = Reg("i1", "true")
        if conditions := self.left.indices[1:]:
            zeros = fn.module.zeros(int(interval(inner.extent)[1]) * dtype.itemsize)
            some_inside = Reg("i1", "false")
            for r, row in enumerate(rows):
                lefts[r] = fn.select(inside := row.holds(conditions), lefts[r], zeros)
                some_inside = fn.binary("or", some_inside, inside)

        def steps(point: Point, count: int) -> None:
            for k in (inner + n for n in range(count)):
                vectors = {
                    column: point.read(point.address(right, dtype, k * right_step + column), dtype, lanes)
                    for column, lanes in counts.items()
                }
                for r, left in enumerate(lefts):
                    scalar = point.read(point.address(left, dtype, k * left_step), dtype, 1)
                    for column, vector in vectors.items():
                        total, factor = totals[r, column], fn.splat(scalar, vector_width(counts[column]))
                        total.set(arithmetic.operate(fn, "fma", dtype, factor, vector, total.get()))

        length = stop - start
        unroll = _unrolling(length)
        with fn.when(some_inside):
            even = start + length // unroll * unroll
            with tap.loop(inner, start, even, unroll) as point:
                self._prefetch(point, place, unroll)
                steps(point, unroll)
            if even != stop:
                with tap.loop(inner, even, stop) as point:
                    steps(point, 1)

    def _prefetch(self, point: Point, place: _Place, unroll: int) -> None:
        """Ask for a share of the next block of panels, which would otherwise stall its first tile on main memory."""
        if not self.prefetches:
            return
        inner, outer, depth = self.inner, self.outer, self.blocks.depth
        shares = 8 if typical(self.tiles) >= 8 else 4
        block = depth * (1 if self.blocked is inner else inner.extent) if depth else outer.extent * inner.extent
        done = outer * inner.extent + inner - place.block * block * bool(depth)
        following = (place.block + 1) * block if depth else block * self.blocks.panels
        panel = substitute(self.right.indices[0], {outer: 0, inner: 0, self.column: place.panel * self.width})
        ahead = following * self.width + (minimum(place.tile, shares - 1) * block + done) * (self.width // shares)
        for line in range(0, unroll * self.width // shares, CACHE_LINE // self.dtype.itemsize):
            address = point.address(point.buffers[self.right.detail], self.dtype, panel + ahead + line)
            point.fn.do(
                point.fn.call_text("void", "llvm.prefetch.p0", address, *(integer(n, "i32") for n in (0, 2, 1)))
            )

    def _finish(self, point: Point, place: _Place, rows: Extent, columns: Extent) -> None:
        """Run the epilogue on each row of a tile."""
        first_column, r = place.panel * self.width, Axis("tile_row", self.tile.rows)

        def body(at: Point) -> None:
            address = self._scratch(at, place, r * self.width + self.column - first_column)
            at.known[self.product] = at.read(address, self.dtype, at.count, changing=True)
            at.store(self.kernel.stores)

        widths = [2 * self.lanes, self.lanes] if len(self.kernel.exprs) < 60 else [self.lanes]
        with point.loop(r, 0, minimum(rows, self.row.extent - place.first_row)) as line:
            line.at({self.row: place.first_row + r}).vectorize(self.column, first_column, columns, widths, body)


def _unrolling(length: Extent) -> int:
    """A factor that leaves no remainder, where there is one."""
    if not isinstance(length, int):
        return UNROLL
    return length if length <= 5 else next((n for n in (UNROLL, 3, 5, 2) if length % n == 0), UNROLL)
