"""Tile and block sizes for products, from the target's registers and caches. Nothing is timed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from graphc_kernels.target import Target
from graphc_runtime.extents import ceil_divide

CACHE_LINE, PAGE, L1_WAYS = 64, 4096, 8
# A thread's scratch memory has room for unfinished tiles, then for a packed block. The rest is for bands.
TILE_BYTES, PACKED_BYTES = 192 << 10, 448 << 10
LARGEST_CACHED = 8 << 20  # Bytes. A larger tensor is taken to be in main memory.
MOST_ROWS = 8  # Each row may take a general register for its pointer.
FMA_LATENCY, FMAS_PER_CYCLE, LOADS_PER_CYCLE = 4, 2, 2
FEW_TILES = 64  # With more, the first tile's wait for its panel no longer shows.
ROWS_OF_A_THREAD = 48  # With this many, a thread can afford to read all the weights.
BLOCK_DEPTH = 256  # Deep enough to pay for reloading the accumulators; a tile's rows still fit L1.
SWEPT_ROWS = 8  # Of a matrix that is read once. The processor prefetches along so many, but not down a strip.


class Tile(NamedTuple):
    rows: int
    vectors: int
    packs: bool = False  # Whether the product itself copies each block of its right operand into panels.


@dataclass(frozen=True)
class Blocks:
    """The size of one unit of work. `depth` counts turns of the outermost depth loop; 0 means all of them."""

    tiles: int
    panels: int
    depth: int


class Sizes(NamedTuple):
    """The typical lengths of a product's loops."""

    batches: int
    tiles: int
    panels: int
    outer: int
    inner: int
    teams: int  # Runs of rows, each of which one thread takes through all the panels.


def choose_tile(batches: int, rows: int, vectors: int, row_bytes: int, target: Target, spare: int = 0) -> Tile:
    """The tile that covers outputs of this many rows and vectors in the fewest cycles, and leaves `spare` registers."""
    # Rows of the left operand that lie whole pages apart share a set of L1, and must leave it room for the right.
    most = MOST_ROWS if row_bytes % PAGE else L1_WAYS - 2

    def step_cycles(height: float, width: int) -> float:
        bound = max(FMA_LATENCY, height * width / FMAS_PER_CYCLE, (height + width) / LOADS_PER_CYCLE)
        return bound + (height + 2 * width) / 20 if width else 0  # Loads that miss L1 are never quite hidden.

    def cycles(tile: Tile) -> float:
        tiles, (whole, rest) = ceil_divide(rows, tile.rows), divmod(vectors, tile.vectors)
        total = tiles * (whole * step_cycles(rows / tiles, tile.vectors) + step_cycles(rows / tiles, rest))
        # Threads get equal numbers of tiles, so the last one makes up little for a narrow panel.
        share = ceil_divide(batches * tiles * (whole + bool(rest)), target.threads)
        slowest = share * step_cycles(rows / tiles, tile.vectors) * target.threads / batches
        return (total + slowest) / 2 if batches < target.threads else total

    # Besides the accumulators, a step holds one row of the right operand and one broadcast.
    fitting = [Tile(min(most, (target.registers - 1 - spare) // width - 1), width) for width in (3, 4, 5, 6, 2, 1)]
    fitting += [Tile(1, width) for width in (8, 16) if rows == 1 and width < target.registers - spare]
    return min((tile for tile in fitting if tile.vectors <= max(vectors, 1)), key=cycles)


def _even_share(count: int, most: int) -> int:
    """A block size of at most `most` that splits `count` as evenly as it can."""
    most = max(1, min(most, count))
    return next((n for n in range(most, most // 2, -1) if count % n == 0), ceil_divide(count, ceil_divide(count, most)))


def block_bytes(target: Target) -> int:
    return min(PACKED_BYTES, target.l2_bytes * 2 // 5)


def choose_blocks(sizes: Sizes, spread: int, tile: Tile, target: Target, *, may_sweep: bool) -> Blocks:
    """Keep the right operand of a unit in L2 while tiles of the left stream past it.

    `spread` is 0 if the left operand is contiguous along the depth. If not, neighbouring tiles read the same cache
    lines, which must still be there, and `spread` has the bytes that one step of the depth moves through the operands.
    `may_sweep` holds if there is never a second tile, and the panels are strips of a wider matrix.
    """
    _, tiles, panels, outer, inner, teams = sizes
    step_bytes = tile.vectors * target.vector_bytes
    budget, panel_bytes = block_bytes(target), outer * inner * step_bytes
    slots = TILE_BYTES // (tile.rows * step_bytes)  # Unfinished tiles wait there.
    if tiles == 1 and not tile.packs:  # Nothing is used twice.
        sweeps = may_sweep and outer == 1 and panels > 1 and panels * panel_bytes > budget
        return _shared_out(sizes, 1, slots, SWEPT_ROWS, target.threads) if sweeps else Blocks(1, 1, 0)
    steps = min(BLOCK_DEPTH, max(32, budget // max(spread, 1)))
    if panel_bytes <= budget and not (spread and outer * inner > 2 * steps):
        if tile.packs:
            return _shared_out(sizes, tiles, budget // panel_bytes, 0, target.threads)
        # Few tiles cannot hide the wait for a large first block of weights.
        streams = panels * panel_bytes > budget and tiles <= FEW_TILES * teams
        return Blocks(1, 1 if streams else _even_share(panels, budget // panel_bytes), 0)
    depth = steps if outer == 1 else _even_share(outer, max(1, steps // inner))
    most = min(slots, budget // (depth * (1 if outer == 1 else inner) * step_bytes))
    # A block that is packed should serve many rows, and any other should have its left operand serve many panels.
    most = max(1, min(most, slots // min(tiles, 32)) if tile.packs else most)
    return _shared_out(sizes, slots // most, most, depth, target.threads)


def _shared_out(sizes: Sizes, most_tiles: int, most_panels: int, depth: int, threads: int) -> Blocks:
    """The largest blocks that give threads nearly equal work."""

    def cost(blocks: Blocks) -> float:
        units = sizes.batches * ceil_divide(sizes.tiles, blocks.tiles) * ceil_divide(sizes.panels, blocks.panels)
        # Fetching a block of the right operand takes about as long as one more tile, and the left a tenth of a panel.
        return ceil_divide(units, threads) * (blocks.tiles + 1) * (blocks.panels + 0.1)

    least = ceil_divide(sizes.tiles, most_tiles)
    heights = {
        ceil_divide(sizes.tiles, count) for count in range(least, least + threads + 1) if count % sizes.teams == 0
    }
    widths = range(min(most_panels, sizes.panels), 0, -1)
    return min((Blocks(height, width, depth) for height in sorted(heights) for width in widths), key=cost)
