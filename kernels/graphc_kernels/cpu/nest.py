"""The loops of a product, and where a tile is in them. `product.py` describes the schedule."""

from __future__ import annotations

from graphc_kernels.axes import coordinates, merge, stride, volume
from graphc_kernels.cpu.tiling import choose_blocks
from graphc_kernels.expr import Expr, reindex
from graphc_kernels.spec import Kernel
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
        most_rows, vectors = self.product.detail
        self.width = vectors * self.lanes

        *outer, self.inner = self.product.indices
        self.outer = Axis("outer", volume(outer))
        self.left, self.right = reindex(self.product.operands, coordinates(self.outer, outer))
        self.left_step, self.right_step = self._step(self.left), self._step(self.right)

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

        steps = [abs(typical(step)) for step in (self.left_step, self.right_step)]
        self.blocks = blocks = choose_blocks(
            typical(tiles),
            typical(self.panel.extent),
            typical(self.outer.extent),
            typical(self.inner.extent),
            0 if steps[0] == 1 else sum(steps) * self.dtype.itemsize,
            self.product.detail,
            target,
        )
        self.blocked = self.inner if self.outer.extent == 1 else self.outer
        self.panel_block = Axis("panel_block", ceil_divide(self.panel.extent, blocks.panels))
        self.tile_block = Axis("tile_block", ceil_divide(tiles, blocks.tiles))
        self.depth_block = Axis("depth_block", ceil_divide(self.blocked.extent, blocks.depth) if blocks.depth else 1)
        self.first_tile, self.first_panel = self.tile_block * blocks.tiles, self.panel_block * blocks.panels

    def _step(self, load: Expr) -> Extent:
        step = stride(load.indices[0], self.inner)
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
