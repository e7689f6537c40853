"""Tile and block sizes for products, from the target's registers and caches. Nothing is timed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from graphc_kernels.target import Target

CACHE_LINE = 64
TILE_BYTES = 128 << 10  # The start of a thread's scratch memory. The rest is for bands.
MOST_ROWS = 8  # Each row takes a general register for its pointer.
FMA_LATENCY, FMAS_PER_CYCLE, LOADS_PER_CYCLE = 4, 2, 2
FEW_TILES = 64  # With more, the first tile's wait for its panel no longer shows.
BLOCK_DEPTH = 256  # Deep enough to pay for reloading the accumulators; a tile's rows still fit L1.


class Tile(NamedTuple):
    rows: int
    vectors: int


@dataclass(frozen=True)
class Blocks:
    """The size of one unit of work. `depth` counts turns of the outermost depth loop; 0 means all of them."""

    tiles: int
    panels: int
    depth: int


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def choose_tile(rows: int, vectors: int, target: Target) -> Tile:
    """The tile that covers an output of this many rows and vectors in the fewest cycles."""

    def step_cycles(height: float, width: int) -> float:
        bound = max(FMA_LATENCY, height * width / FMAS_PER_CYCLE, (height + width) / LOADS_PER_CYCLE)
        return bound + (height + 2 * width) / 20 if width else 0  # Loads that miss L1 are never quite hidden.

    def cycles(tile: Tile) -> float:
        tiles, (whole, rest) = _ceil(rows, tile.rows), divmod(vectors, tile.vectors)
        return tiles * (whole * step_cycles(rows / tiles, tile.vectors) + step_cycles(rows / tiles, rest))

    # Besides the accumulators, a step holds one row of the right operand and one broadcast.
    fitting = [Tile(min(MOST_ROWS, (target.registers - 1) // width - 1), width) for width in (3, 4, 5, 6, 2, 1)]
    return min((tile for tile in fitting if tile.vectors <= max(vectors, 1)), key=cycles)


def _even_share(count: int, most: int) -> int:
    """A block size of at most `most` that splits `count` as evenly as it can."""
    most = max(1, min(most, count))
    return next((n for n in range(most, most // 2, -1) if count % n == 0), _ceil(count, _ceil(count, most)))


def choose_blocks(tiles: int, panels: int, outer: int, inner: int, spread: int, tile: Tile, target: Target) -> Blocks:
    """Keep the right operand of a unit in L2 while tiles of the left stream past it.

    `spread` is 0 if the left operand is contiguous along the depth. If not, neighbouring tiles read the same cache
    lines, which must still be there, and `spread` has the bytes that one step of the depth moves through the operands.
    """
    step_bytes = tile.vectors * target.vector_bytes
    budget, panel_bytes = target.l2_bytes * 2 // 5, outer * inner * step_bytes
    if tiles == 1:  # Nothing is used twice.
        return Blocks(1, 1, 0)
    steps = min(BLOCK_DEPTH, max(32, budget // max(spread, 1)))
    if panel_bytes <= budget and not (spread and outer * inner > 2 * steps):
        # Few tiles cannot hide the wait for a large first block of weights.
        streams = panels * panel_bytes > budget and tiles <= FEW_TILES
        return Blocks(1, 1 if streams else _even_share(panels, budget // panel_bytes), 0)
    depth = steps if outer == 1 else _even_share(outer, _ceil(steps, inner))
    slots = TILE_BYTES // (tile.rows * step_bytes)  # Unfinished tiles wait there.
    block_panels = _even_share(panels, min(slots, budget // (depth * (1 if outer == 1 else inner) * step_bytes)))
    room = slots // block_panels
    # Threads need equal numbers of units.
    columns = _ceil(panels, block_panels)
    rows = _ceil(tiles, room)
    while rows * columns % target.threads and rows * columns < 8 * target.threads and rows < tiles:
        rows += 1
    return Blocks(_ceil(tiles, rows), block_panels, depth)
