"""How Winograd's method cuts an image into tiles, and those into parts that one thread takes through all its steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from graphc._ir import Value
from graphc._program.reader import Point, Reader
from graphc_kernels import expr
from graphc_kernels.axes import new_axis, ravel, real, unravel
from graphc_kernels.cpu.bands import CUT, even_cut, room_in_l2
from graphc_kernels.cpu.tiling import CACHE_LINE
from graphc_kernels.expr import Buffer, Expr
from graphc_kernels.spec import Kernel, store
from graphc_kernels.target import Target
from graphc_kernels.winograd import Filtering
from graphc_runtime.extents import Extent, ceil_divide, minimum, never_negative, product, typical

FEWEST_CHANNELS = 64  # Of a part that transforms all the tiles.
FEWEST_ROWS = 16  # Tiles in a part, each of which fetches all the filters.

Block = dict[tuple[int, ...], Expr]  # The elements of a tile.
FLOAT = np.dtype(np.float32)


@dataclass(frozen=True)
class Planes:
    """A buffer with a matrix of tiles by channels for each part and each point."""

    buffer: Buffer
    tiles: Tiles
    channels: Extent
    points: int
    plane: Extent

    def offset(self, point: Extent, channel: Extent) -> Extent:
        tiles = self.tiles
        return (tiles.part * self.points + point) * self.plane + tiles.tile * self.channels + channel

    def load(self, point: Extent, channel: Extent) -> Expr:
        return expr.load(self.buffer, self.offset(point, channel))


class Tiles:
    """The tiles that cover a result. Those past its end, which fill the last part, repeat the last and do not count."""

    def __init__(
        self, reader: Reader, axes: Sequence[Filtering], ins: Extent, shape: Point, op: str, target: Target
    ) -> None:
        self.reader, self.axes, self.ins = reader, axes, ins
        self.samples, self.outs, *self.extents = shape
        self.points = math.prod(axis.points for axis in axes)
        counts = [reader.extent(ceil_divide(n, axis.outputs)) for n, axis in zip(self.extents, axes, strict=True)]
        count = self.samples * product(counts)

        most = self._longest_part(count, op, target)
        self.parts, self.length = map(reader.extent, even_cut(count, most, target.threads) if most else (1, count))
        self._capacity = most if most and not isinstance(self.length, int) else self.length
        self.length = minimum(self.length, self._capacity)  # It is no longer, and now that can be proved.

        runs, shares = self.parts, 1
        if not most and op != "conv_weight_grad" and self._may_share_channels(count, target):
            self.parts = shares = target.threads

        self.part, self.tile = new_axis(CUT, self.parts), new_axis("tile", self.length)
        self.outs //= shares
        self.first_out = self.part * self.outs if shares > 1 else 0
        number = self.tile if shares > 1 else self.part * self.length + self.tile
        is_exact = runs * self.length == count
        self.sample, *places = unravel(number if is_exact else minimum(number, count - 1), [self.samples, *counts])
        self.corner = [place * axis.outputs for place, axis in zip(places, axes, strict=True)]
        self.remaining = 1 if is_exact else count - number  # Not positive past the end.

    def _longest_part(self, count: Extent, op: str, target: Target) -> int:
        """In tiles, or 0 if they stay together.

        Parts pay while all that each one reads or writes of the filters is not much more than its own tiles.
        """
        channels, filters = typical(self.ins + self.outs), typical(self.ins * self.outs)
        most = room_in_l2(target) // (self.points * channels * FLOAT.itemsize) - 1
        if op == "conv_weight_grad":
            pays = most * channels >= 2 * filters
        else:
            pays = most >= FEWEST_ROWS and typical(count) * channels * 2 >= filters
        if not (pays and typical(count) >= FEWEST_ROWS * target.threads and isinstance(self.ins + self.outs, int)):
            return 0
        keeps_filters = filters * self.points * FLOAT.itemsize <= target.l2_bytes // 4
        return max(most // 2, min(most, 2 * FEWEST_ROWS)) if keeps_filters else most

    def _may_share_channels(self, count: Extent, target: Target) -> bool:
        """Few tiles are transformed by every thread, for its own output channels. That beats passing them around."""
        if not (isinstance(count, int) and isinstance(self.ins, int) and isinstance(self.outs, int)):
            return False
        share, rest = divmod(self.outs, target.threads)
        size = (count + 1) * self.points * (self.ins + share) * FLOAT.itemsize
        return not rest and share % FEWEST_CHANNELS == 0 and size <= room_in_l2(target)

    def planes(self, name: str, channels: Extent, points: int) -> Planes:
        plane = self._capacity * channels + CACHE_LINE // FLOAT.itemsize  # Or they might all share a set of the cache.
        return Planes(Buffer(name, FLOAT, self.parts * points * plane), self, channels, points, plane)

    def read(self, x: Value, channel: Extent, sizes: Sequence[int], pads: Sequence[int], *conditions: Extent) -> Block:
        """The elements under this tile, with zeros outside the image."""
        block = {}
        for steps in itertools.product(*map(range, sizes)):
            place = [corner + step - pad for corner, step, pad in zip(self.corner, steps, pads, strict=True)]
            inside = list(conditions)
            for n, step, pad, extent, covered, axis in zip(
                place, steps, pads, self.reader.shape(x)[2:], self.extents, self.axes, strict=True
            ):
                last = (ceil_divide(covered, axis.outputs) - 1) * axis.outputs + step - pad
                inside += [n] * (step < pad) + [extent - 1 - n] * (not never_negative(extent - 1 - last))
            block[steps] = expr.only_where(inside, self.reader.read(x, (self.sample, channel, *place)), 0)
        return block

    def transformed(self, block: Block, transform: Callable[[Filtering, Sequence[Expr]], list[Expr]]) -> Block:
        """Apply `transform` along each axis in turn."""
        for i, axis in enumerate(self.axes):
            lines: dict[tuple[int, ...], list[Expr]] = {}
            for steps, element in sorted(block.items()):
                lines.setdefault(steps[:i] + steps[i + 1 :], []).append(element)
            block = {
                (*others[:i], n, *others[i:]): element
                for others, line in lines.items()
                for n, element in enumerate(transform(axis, line))
            }
        return block

    def writing(self, planes: Planes, channel: Extent, block: Block) -> Kernel:
        sizes = [n + 1 for n in max(block)]
        stores = (store(planes.buffer, planes.offset(ravel(steps, sizes), channel), x) for steps, x in block.items())
        return Kernel(real([self.part, self.tile, channel]), tuple(stores))

    def spread(self, x: Value, pads: Sequence[int]) -> tuple[Kernel, Planes]:
        channel, planes = new_axis("channel", self.ins), self.planes("spread", self.ins, self.points)
        block = self.read(x, channel, [axis.points for axis in self.axes], pads)
        return self.writing(planes, channel, self.transformed(block, Filtering.spread)), planes

    def each_point(self, load: Callable[[Extent], Expr]) -> Block:
        return {steps: load(n) for n, steps in enumerate(itertools.product(*(range(x.points) for x in self.axes)))}
