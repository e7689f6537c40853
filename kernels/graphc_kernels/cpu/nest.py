"""The loops of a product, and where a tile is in them. `product.py` describes the schedule."""

from __future__ import annotations

from graphc_kernels.axes import access_stride, coordinates, merge, new_axis, ravel, real, stride, volume
from graphc_kernels.cpu.tiling import TILE_BYTES, Sizes, Tile, choose_blocks
from graphc_kernels.expr import Expr, load, reindex, scratch
from graphc_kernels.spec import Kernel, store
from graphc_kernels.target import Target
from graphc_runtime.extents import Axis, Extent, ceil_divide, maximum, minimum, typical

NEGLIGIBLE_WASTE = 0.005


class ProductNest:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel = _with_one_row_axis(kernel)
        assert self.kernel.product is not None
        self.product, self.dtype = self.kernel.product, self.kernel.product.dtype
        *self.batch, self.row, self.column = self.kernel.axes
        self.target, self.registers, self.lanes = target, target.registers, target.lanes(self.dtype)
        shape: Tile = self.product.detail
        most_rows, self.width = shape.rows, shape.vectors * self.lanes

        *outer, self.inner = self.product.indices
        self.outer = Axis("outer", volume(outer))
        self.left, self.right = reindex(self.product.operands, coordinates(self.outer, outer))
        self.left_step = self._step(self.left)

        # Tiles differ by at most one row: 49 rows are 4 tiles of 6 and 5 tiles of 5.
        tiles = ceil_divide(self.row.extent, most_rows)
        self.height: int = typical(ceil_divide(self.row.extent, tiles)) if isinstance(tiles, int) else most_rows
        spare = tiles * self.height - self.row.extent
        self.all_tall = isinstance(spare, int) and spare <= NEGLIGIBLE_WASTE * typical(self.row.extent)
        self.tall_tiles = tiles if self.all_tall else maximum(tiles - spare, 0)
        self.is_exact = self.tall_tiles + tiles * (self.height - 1) == self.row.extent
        self.tile, self.panel = Axis("tile", tiles), Axis("panel", ceil_divide(self.column.extent, self.width))
        shortened = 0 if self.all_tall else self.tile - minimum(self.tile, self.tall_tiles)
        self.first_row, self.first_column = self.tile * self.height - shortened, self.panel * self.width

        loops = volume(self.batch), tiles, self.panel.extent, self.outer.extent, self.inner.extent
        right_step = self.width if shape.packs else self._step(self.right)
        steps = [abs(typical(step)) for step in (self.left_step, right_step)]
        spread = 0 if steps[0] == 1 else sum(steps) * self.dtype.itemsize
        self.blocks = blocks = choose_blocks(Sizes(*map(typical, loops)), spread, shape, target)
        self.blocked = self.inner if self.outer.extent == 1 else self.outer
        self.panel_block = Axis("panel_block", ceil_divide(self.panel.extent, blocks.panels))
        self.tile_block = Axis("tile_block", ceil_divide(tiles, blocks.tiles))
        self.depth_block = Axis("depth_block", ceil_divide(self.blocked.extent, blocks.depth) if blocks.depth else 1)
        self.first_tile, self.first_panel = self.tile_block * blocks.tiles, self.panel_block * blocks.panels
        self.packing = self._pack() if shape.packs else []
        self.right_step = right_step

    def _pack(self) -> list[Kernel]:
        """Have `right` read this unit's block from scratch memory, and return the kernels that copy it there."""
        (first_outer, end_outer), (first_inner, end_inner) = self.bounds(self.outer), self.bounds(self.inner)
        outers, inners = (
            self.blocks.depth if self.blocks.depth and x == self.blocked else x.extent for x in (self.outer, self.inner)
        )

        def offset(panel: Extent, outer: Extent, inner: Extent, lane: Extent) -> Extent:
            return TILE_BYTES // self.dtype.itemsize + ravel(
                [panel, outer, inner, lane], [0, outers, inners, self.width]
            )

        def copy(first: Extent, count: Extent, lanes: Extent) -> Kernel:
            panel, lane = Axis("packed_panel", count), new_axis("lane", lanes)
            outer, inner = (
                new_axis("packed_outer", end_outer - first_outer),
                new_axis("packed_inner", end_inner - first_inner),
            )
            column = (first + panel) * self.width + lane
            (value,) = reindex(
                [self.right], {self.outer: first_outer + outer, self.inner: first_inner + inner, self.column: column}
            )
            axes = (outer, inner, panel) if access_stride(self.right, self.column) == 1 else (panel, outer, inner)
            at = offset(first - self.first_panel + panel, outer, inner, lane)
            return Kernel(real([*axes, lane]), (store(scratch(self.dtype), at, value),))

        whole, rest = self.column.extent // self.width, self.column.extent % self.width
        end = self.first_panel + self.blocks.panels
        copies = (
            [copy(self.first_panel, minimum(self.blocks.panels, whole - self.first_panel), self.width)]
            if whole != 0
            else []
        )
        copies += [copy(whole, minimum(end - whole, 1), rest)] if rest != 0 else []
        place = self.column // self.width - self.first_panel, self.outer - first_outer, self.inner - first_inner
        self.right = load(scratch(self.dtype), offset(*place, self.column % self.width))
        return copies

    def _step(self, operand: Expr) -> Extent:
        step = stride(operand.indices[0], self.inner)
        assert step is not None, "staging leaves only loads that step evenly"
        return step

    def bounds(self, axis: Axis) -> tuple[Extent, Extent]:
        """The range of a depth axis within the current block."""
        if not (length := self.blocks.depth) or axis != self.blocked:
            return 0, axis.extent
        return self.depth_block * length, minimum(self.depth_block * length + length, axis.extent)


def _with_one_row_axis(kernel: Kernel) -> Kernel:
    """The same kernel over (batches..., row, column)."""
    assert kernel.product is not None
    *others, column = kernel.axes
    right = kernel.product.operands[1]
    batch, stores = merge([axis for axis in others if axis in right.variables], kernel.stores)
    rows, stores = merge([axis for axis in others if axis not in right.variables], stores)
    row = Axis("row", volume(rows))
    return Kernel((*batch, row, column), tuple(reindex(stores, coordinates(row, rows))))
