"""Convolutions of stride 1, and both their gradients, with up to a quarter of the multiplications.

The image is cut into tiles. Each is transformed, then multiplied with the transformed filters in one matmul for each of
its points, then transformed back. Tiles are numbered in parts that fit L2, which banding then runs as one kernel.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce as fold

import numpy as np

from graphc._ir import Value
from graphc._program.reader import Point, Reader
from graphc_kernels import expr
from graphc_kernels.axes import dense, new_axis, ravel, real, unravel, volume
from graphc_kernels.cpu.bands import CUT, even_cut, room_in_l2
from graphc_kernels.cpu.tiling import CACHE_LINE
from graphc_kernels.expr import Buffer, Expr
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_kernels.target import Target
from graphc_kernels.winograd import Filtering
from graphc_runtime.extents import Extent, ceil_divide, minimum, never_negative, product, typical

# The cost model counts in vector multiplications.
TRANSFORM_COST = 9  # Of one vector at one point of a tile, there or back.
WEIGHT_COST = 16  # Of fetching a vector of weights from main memory, or of transforming it.
LEAST_GAIN, LEAST_COST = 1.25, 100_000  # Below these the direct sum stays, as it rounds less and compiles faster.
FEWEST_ROWS = 16  # Tiles in a part, each of which fetches all the filters.

_Block = dict[tuple[int, ...], Expr]  # The elements of a tile.
_FLOAT = np.dtype(np.float32)


def lower(reader: Reader, value: Value, fixed: set[Value], target: Target) -> list[Kernel | Contraction] | None:
    """None where the direct sum is as good."""
    if value.op not in ("conv", "conv_input_grad", "conv_weight_grad") or value.dtype != _FLOAT:
        return None
    window, groups = value.attrs
    if groups > 1 or {*window.stride, *window.dilation} != {1} or len(window.size) > 2:
        return None
    image, result = (value.inputs[0], value.inputs[1]) if value.op == "conv_weight_grad" else (value.inputs[0], value)
    ins, (samples, outs, *extents) = typical(image.shape[1]), map(typical, result.shape)
    lanes = target.lanes(_FLOAT)
    in_vectors, out_vectors = -(-ins // lanes), -(-outs // lanes)

    def multiplying(rows: int) -> int:
        return ins * out_vectors * (max(rows, WEIGHT_COST) if value.inputs[1] in fixed else rows + WEIGHT_COST)

    def cost(axes: Sequence[Filtering]) -> int:
        tiles = samples * math.prod(-(-n // axis.outputs) for n, axis in zip(extents, axes, strict=True))
        return math.prod(x.points for x in axes) * (
            multiplying(tiles) + tiles * (in_vectors + out_vectors) * TRANSFORM_COST
        )

    direct = math.prod(window.size) * multiplying(samples * math.prod(extents))
    best = min(itertools.product(*map(Filtering.all_for, window.size)), key=cost, default=None)
    if best is None or direct < max(LEAST_COST, LEAST_GAIN * cost(best)):
        return None
    tiles = _Tiles(reader, best, reader.shape(image)[1], reader.shape(result), value.op, target)
    return _weight_grad(tiles, value) if value.op == "conv_weight_grad" else _convolve(tiles, value)


@dataclass(frozen=True)
class _Planes:
    """A buffer with a matrix of tiles by channels for each part and each point."""

    buffer: Buffer
    tiles: _Tiles
    channels: Extent
    points: int
    plane: Extent

    def offset(self, point: Extent, channel: Extent) -> Extent:
        tiles = self.tiles
        return (tiles.part * self.points + point) * self.plane + tiles.tile * self.channels + channel

    def load(self, point: Extent, channel: Extent) -> Expr:
        return expr.load(self.buffer, self.offset(point, channel))


class _Tiles:
    """The tiles that cover a result. Those past its end, which fill the last part, repeat the last and do not count."""

    def __init__(
        self, reader: Reader, axes: Sequence[Filtering], ins: Extent, shape: Point, op: str, target: Target
    ) -> None:
        self.reader, self.axes, self.ins = reader, axes, ins
        self.samples, self.outs, *self.extents = shape
        self.points = math.prod(axis.points for axis in axes)
        counts = [reader.extent(ceil_divide(n, axis.outputs)) for n, axis in zip(self.extents, axes, strict=True)]
        count = self.samples * product(counts)

        # Parts pay while all that each one reads or writes of the filters is not much more than its own tiles.
        channels, filters = typical(ins + self.outs), typical(ins * self.outs)
        most = room_in_l2(target) // (self.points * channels * _FLOAT.itemsize) - 1
        if op == "conv_weight_grad":
            is_cut = most * channels >= 2 * filters
        else:
            is_cut = most >= FEWEST_ROWS and typical(count) * channels * 2 >= filters
        if filters * self.points * _FLOAT.itemsize <= target.l2_bytes // 4:
            most = max(most // 2, min(most, 2 * FEWEST_ROWS))  # The filters stay in L2 too.
        is_cut &= typical(count) >= FEWEST_ROWS * target.threads and isinstance(ins + self.outs, int)
        self.parts, self.length = map(reader.extent, even_cut(count, most, target.threads) if is_cut else (1, count))
        self._capacity = most if is_cut and not isinstance(self.length, int) else self.length
        self.length = minimum(self.length, self._capacity)  # It is no longer, and now that can be proved.

        self.part, self.tile = new_axis(CUT, self.parts), new_axis("tile", self.length)
        number = self.part * self.length + self.tile
        is_exact = self.parts * self.length == count
        self.sample, *places = unravel(number if is_exact else minimum(number, count - 1), [self.samples, *counts])
        self.corner = [place * axis.outputs for place, axis in zip(places, axes, strict=True)]
        self.remaining = 1 if is_exact else count - number  # Not positive past the end.

    def planes(self, name: str, channels: Extent, points: int) -> _Planes:
        plane = self._capacity * channels + CACHE_LINE // _FLOAT.itemsize  # Or they might all share a set of the cache.
        return _Planes(Buffer(name, _FLOAT, self.parts * points * plane), self, channels, points, plane)

    def read(self, x: Value, channel: Extent, sizes: Sequence[int], pads: Sequence[int], *conditions: Extent) -> _Block:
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

    def transformed(self, block: _Block, transform: Callable[[Filtering, Sequence[Expr]], list[Expr]]) -> _Block:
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

    def writing(self, planes: _Planes, channel: Extent, block: _Block) -> Kernel:
        sizes = [n + 1 for n in max(block)]
        stores = (store(planes.buffer, planes.offset(ravel(steps, sizes), channel), x) for steps, x in block.items())
        return Kernel(real([self.part, self.tile, channel]), tuple(stores))

    def spread(self, x: Value, pads: Sequence[int]) -> tuple[Kernel, _Planes]:
        channel, planes = new_axis("channel", self.ins), self.planes("spread", self.ins, self.points)
        block = self.read(x, channel, [axis.points for axis in self.axes], pads)
        return self.writing(planes, channel, self.transformed(block, Filtering.spread)), planes

    def each_point(self, load: Callable[[Extent], Expr]) -> _Block:
        return {steps: load(n) for n, steps in enumerate(itertools.product(*(range(x.points) for x in self.axes)))}


def _convolve(tiles: _Tiles, value: Value) -> list[Kernel | Contraction]:
    """The gradient of the input is a convolution with the filters turned round."""
    reader, (x, filters), (window, _) = tiles.reader, value.inputs, value.attrs
    inward, outward = new_axis("in", tiles.ins), new_axis("out", tiles.outs)
    taps = tuple(new_axis(f"tap{i}", n) for i, n in enumerate(window.size))
    if value.op == "conv":
        pads, weight = window.pad_low, reader.read(filters, (outward, inward, *taps))
    else:
        pads = tuple(n - 1 - pad for n, pad in zip(window.size, window.pad_low, strict=True))
        weight = reader.read(filters, (inward, outward, *(n - 1 - t for n, t in zip(window.size, taps, strict=True))))
    by_tap = Buffer("filters", _FLOAT, volume([inward, *taps, outward]))
    gathering = Kernel(real([inward, *taps, outward]), (store(by_tap, dense([inward, *taps, outward]), weight),))

    point = new_axis("point", tiles.points)
    block: _Block = {
        steps: expr.load(by_tap, ravel([inward, *steps, outward], [tiles.ins, *window.size, tiles.outs]))
        for steps in itertools.product(*map(range, window.size))
    }
    positions = dict(zip(range(len(taps)), unravel(point, [axis.points for axis in tiles.axes]), strict=True))
    for i, axis in reversed(list(enumerate(tiles.axes))):
        rows = [
            [scale * power for power in row] for scale, row in zip(axis.scales, axis.powers(axis.taps), strict=True)
        ]
        factors = [_looked_up(column, positions[i]) for column in zip(*rows, strict=True)]
        block = {
            steps[:-1]: _dot(factors, [block[*steps[:-1], n] for n in range(axis.taps)])
            for steps in block
            if not steps[-1]
        }

    spreading, spread = tiles.spread(x, pads)
    products = tiles.planes("products", tiles.outs, tiles.points)
    own = tiles.part, point, tiles.tile, inward
    lhs = Operand(own, spread.load(point, inward), own, ((0, 0),) * 4)
    multiplying = Contraction(
        (*own[:3], outward), (inward,), lhs, block[()], products.buffer, products.offset(point, outward)
    )

    sizes = [axis.outputs for axis in tiles.axes]
    results = tiles.planes("tiles", tiles.outs, math.prod(sizes))
    combined = tiles.transformed(
        tiles.each_point(lambda n: products.load(n, outward)), lambda axis, line: axis.combine(line, axis.outputs)
    )

    # A kernel of its own cuts off what overhangs the image, and takes the epilogue.
    lengths = [
        n if extent % n == 0 else minimum(n, extent - at)
        for n, extent, at in zip(sizes, tiles.extents, tiles.corner, strict=True)
    ]
    lengths[0] = minimum(lengths[0], tiles.remaining * sizes[0])
    steps = [new_axis(f"step{i}", n) for i, n in enumerate(lengths)]
    place = (corner + step for corner, step in zip(tiles.corner, steps, strict=True))
    offset = reader.offset(value, (tiles.sample, outward, *place))
    placing = store(reader.buffers[value], offset, results.load(ravel(steps, sizes), outward))
    return [
        gathering,
        spreading,
        multiplying,
        tiles.writing(results, outward, combined),
        Kernel(real([tiles.part, tiles.tile, *steps, outward]), (placing,)),
    ]


def _looked_up(numbers: Sequence[float], position: Extent) -> Expr:
    result = expr.constant(numbers[0], _FLOAT)
    for n, number in enumerate(numbers[1:], 1):
        result = expr.select(expr.holds([position - n]), number, result)
    return result


def _dot(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    return fold(lambda total, pair: expr.apply("fma", *pair, total), zip(a[1:], b[1:], strict=True), a[0] * b[0])


def _weight_grad(tiles: _Tiles, value: Value) -> list[Kernel | Contraction]:
    """The transpose of `_convolve`: each part sums over its tiles, and their total is transformed back."""
    reader, (x, grad), (window, _) = tiles.reader, value.inputs, value.attrs
    point, inward, outward = new_axis("point", tiles.points), new_axis("in", tiles.ins), new_axis("out", tiles.outs)
    spreading, spread = tiles.spread(x, window.pad_low)
    evaluated = tiles.planes("evaluated", tiles.outs, tiles.points)
    block = tiles.read(grad, outward, [axis.outputs for axis in tiles.axes], [0] * len(tiles.axes), tiles.remaining - 1)
    evaluating = tiles.writing(evaluated, outward, tiles.transformed(block, Filtering.evaluate))

    own, axes = (tiles.part, point, tiles.tile, inward), (tiles.part, point, inward, outward)
    partial = Buffer("partial", _FLOAT, volume(axes))
    lhs = Operand(own, spread.load(point, inward), own, ((0, 0),) * 4)
    multiplying = Contraction(axes, (tiles.tile,), lhs, evaluated.load(point, outward), partial, dense(axes))
    work: list[Kernel | Contraction] = [spreading, evaluating, multiplying]
    summed = partial
    if tiles.parts != 1:
        summed = Buffer("summed", _FLOAT, volume(axes[1:]))
        total = expr.reduce("add", [tiles.part], expr.load(partial, dense(axes)))
        work.append(Kernel(real(axes[1:]), (store(summed, dense(axes[1:]), total),)))

    def back(axis: Filtering, line: Sequence[Expr]) -> list[Expr]:
        return axis.combine([element * scale for element, scale in zip(line, axis.scales, strict=True)], axis.taps)

    size = tiles.ins * tiles.outs
    block = tiles.transformed(tiles.each_point(lambda n: expr.load(summed, n * size + dense([inward, outward]))), back)
    by_tap, extents = Buffer("filters", _FLOAT, value.size), [tiles.ins, *window.size, tiles.outs]
    stores = (store(by_tap, ravel([inward, *taps, outward], extents), x) for taps, x in block.items())
    loops, place = reader.axes(reader.shape(value), reader.order(value))
    placing = store(
        reader.buffers[value], reader.offset(value, place), expr.load(by_tap, ravel([*place[1:], place[0]], extents))
    )
    return [*work, Kernel(real([inward, outward]), tuple(stores)), Kernel(real(loops), (placing,))]
