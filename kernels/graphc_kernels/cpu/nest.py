"""The loops of a product, and where a tile is in them. `product.py` describes the schedule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphc_kernels.axes import coordinates, merge, stride, volume
from graphc_kernels.builder import Reg
from graphc_kernels.cpu.tiling import ROWS_OF_A_THREAD, Sizes, Tile, choose_blocks
from graphc_kernels.expr import WORD_BYTES, DType, Expr, reindex
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis, Extent, ceil_divide, interval, maximum, minimum, typical

NEGLIGIBLE_WASTE = 0.005


class Stream(NamedTuple):
    """A piece of a tensor that another phase of a band will soon pass over."""

    start: Reg
    dtype: DType
    length: int


class ProductNest:
    def __init__(self, kernel: Kernel, target: Target, streams: Sequence[Stream]) -> None:
        self.streams = streams
        self.kernel, self.target = _with_one_row_axis(kernel), target
        assert self.kernel.product is not None
        self.product, self.dtype = self.kernel.product, self.kernel.product.dtype
        *self.batch, self.row, self.column = self.kernel.axes
        self.shape: Tile = self.product.detail
        self.lanes = target.lanes(self.dtype)
        self.width = self.shape.vectors * self.lanes
        self.panel = Axis("panel", ceil_divide(self.column.extent, self.width))
        self.first_column = self.panel * self.width

        *outer, self.inner = self.product.indices
        self.outer = Axis("outer", volume(outer))
        self.blocked = self.inner if self.outer.extent == 1 else self.outer
        left, self.right = reindex(self.product.operands[:2], coordinates(self.outer, outer))
        self.left = left if left.dtype == self.dtype else _as_words(left, self.dtype)
        self.left_step = self._step(self.left)
        self.right_step = self.width if self.shape.packs else self._step(self.right)

        # With rows enough, each thread keeps its own from layer to layer, and only weights pass between cores.
        may_keep_rows = typical(volume(self.batch)) == 1 and not self.shape.packs
        has_enough = minimum(self.row.extent // (ROWS_OF_A_THREAD * target.threads), 1)
        teams = 1 + (target.threads - 1) * has_enough * may_keep_rows
        self._cut_rows(teams)
        self._cut_units(teams)

    def _step(self, operand: Expr) -> Extent:
        step = stride(operand.indices[0], self.inner)
        assert step is not None, "staging leaves only loads that step evenly"
        return step

    def _cut_rows(self, teams: Extent) -> None:
        """Tiles differ by at most one row: 49 rows are 4 tiles of 6 and 5 tiles of 5."""
        rows = self.row.extent
        tiles, self.height = ceil_divide(rows, self.shape.rows), self.shape.rows
        if isinstance(tiles, int):
            tiles += -tiles % typical(teams)
            self.height = typical(ceil_divide(rows, tiles))
        self.tile, spare = Axis("tile", tiles), tiles * self.height - rows
        self.all_tall = isinstance(spare, int) and spare <= min(self.height - 1, NEGLIGIBLE_WASTE * typical(rows))
        self.is_exact = isinstance(spare, int) and (spare == 0 or not self.all_tall)
        short = 0 if self.all_tall else minimum(spare, tiles)
        self.first_row, following = (
            n * self.height - n * short // maximum(tiles, 1) for n in (self.tile, self.tile + 1)
        )
        self.rows = following - self.first_row  # Unless it is exact, the last may lie past the end.

    def _cut_units(self, teams: Extent) -> None:
        depths = [self.outer.extent, self.inner.extent]
        if self.shape.packs:  # The ranges of a split sum differ, and the longest must fit.
            depths = [int(interval(n)[1]) for n in depths]
        loops = volume(self.batch), self.tile.extent, self.panel.extent, *depths, teams
        sizes = Sizes(*(max(typical(n), 1) for n in loops))  # A typical band may be empty.
        steps = [abs(typical(step)) for step in (self.left_step, self.right_step)]
        spread = 0 if steps[0] == 1 else sum(steps) * self.dtype.itemsize
        may_sweep = self.tile.extent == 1 and steps[1] > self.width
        self.blocks = blocks = choose_blocks(sizes, spread, self.shape, self.target, may_sweep=may_sweep)
        self.depth_block = Axis("depth_block", ceil_divide(self.blocked.extent, blocks.depth) if blocks.depth else 1)
        self.panel_block = Axis("panel_block", ceil_divide(self.panel.extent, blocks.panels))
        team = Axis("team", 1 if self.panel_block.extent == 1 else teams)
        tile_block = Axis("tile_block", ceil_divide(ceil_divide(self.tile.extent, blocks.tiles), team.extent))
        self.units = [*self.batch, team, self.panel_block, tile_block]
        self.first_tile = (team * tile_block.extent + tile_block) * blocks.tiles
        self.first_panel = self.panel_block * blocks.panels
        # The tiles that use one block of the right operand in a row, and this tile's place among them.
        self.sharers = blocks.tiles * (1 if blocks.depth else tile_block.extent)
        self.sharer = self.tile - self.first_tile + (0 if blocks.depth else tile_block * blocks.tiles)

    def bounds(self, axis: Axis) -> tuple[Extent, Extent]:
        """The range of a depth axis within the current block."""
        if not (length := self.blocks.depth) or axis != self.blocked:
            return 0, axis.extent
        return self.depth_block * length, minimum(self.depth_block * length + length, axis.extent)


def _as_words(load: Expr, dtype: DType) -> Expr:
    offset, *conditions = load.indices
    return Expr("load", dtype, (), load.detail, (offset // WORD_BYTES, *conditions))


def _with_one_row_axis(kernel: Kernel) -> Kernel:
    """The same kernel over (batches..., row, column)."""
    assert kernel.product is not None
    *others, column = kernel.axes
    right = kernel.product.operands[1]
    batch, stores = merge([axis for axis in others if axis in right.variables], kernel.stores)
    rows, stores = merge([axis for axis in others if axis not in right.variables], stores)
    row = Axis("row", volume(rows))
    return Kernel((*batch, row, column), tuple(reindex(stores, coordinates(row, rows))))
