"""Convolutions of stride 1, and both their gradients, with up to a quarter of the multiplications.

The image is cut into tiles. Each is transformed, then multiplied with the transformed filters in one matmul for each of
its points, then transformed back. Tiles are numbered in parts that fit L2, which banding then runs as one kernel.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce as fold

from graphc._ir import Value
from graphc._program.reader import Reader
from graphc._program.winograd_tiles import FLOAT, Block, Tiles
from graphc_kernels import expr
from graphc_kernels.axes import dense, new_axis, ravel, real, unravel, volume
from graphc_kernels.expr import Buffer, Expr
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_kernels.target import Target
from graphc_kernels.winograd import Filtering
from graphc_runtime.extents import Extent, ceil_divide, minimum, typical

# The cost model counts in vector multiplications.
TRANSFORM_COST = 9  # Of one vector at one point of a tile, there or back.
WEIGHT_COST = 16  # Of fetching a vector of weights from main memory, or of transforming it.
LEAST_GAIN, LEAST_COST = 1.25, 100_000  # Below these the direct sum stays, as it rounds less and compiles faster.


def lower(reader: Reader, value: Value, fixed: set[Value], target: Target) -> list[Kernel | Contraction] | None:
    """None where the direct sum is as good."""
    if value.op not in ("conv", "conv_input_grad", "conv_weight_grad") or value.dtype != FLOAT:
        return None
    window, groups = value.attrs
    if groups > 1 or {*window.stride, *window.dilation} != {1} or len(window.size) > 2:
        return None
    image, result = (value.inputs[0], value.inputs[1]) if value.op == "conv_weight_grad" else (value.inputs[0], value)
    ins, (samples, outs, *extents) = typical(image.shape[1]), map(typical, result.shape)
    lanes = target.lanes(FLOAT)
    in_vectors, out_vectors = ceil_divide(ins, lanes), ceil_divide(outs, lanes)

    def multiplying(rows: int) -> int:
        return ins * out_vectors * (max(rows, WEIGHT_COST) if value.inputs[1] in fixed else rows + WEIGHT_COST)

    def cost(axes: Sequence[Filtering]) -> int:
        tiles = samples * math.prod(ceil_divide(n, axis.outputs) for n, axis in zip(extents, axes, strict=True))
        return math.prod(x.points for x in axes) * (
            multiplying(tiles) + tiles * (in_vectors + out_vectors) * TRANSFORM_COST
        )

    direct = math.prod(window.size) * multiplying(samples * math.prod(extents))
    best = min(itertools.product(*map(Filtering.all_for, window.size)), key=cost, default=None)
    if best is None or direct < max(LEAST_COST, LEAST_GAIN * cost(best)):
        return None
    tiles = Tiles(reader, best, reader.shape(image)[1], reader.shape(result), value.op, target)
    return _weight_grad(tiles, value) if value.op == "conv_weight_grad" else _convolve(tiles, value)


def _convolve(tiles: Tiles, value: Value) -> list[Kernel | Contraction]:
    """The gradient of the input is a convolution with the filters turned round."""
    reader, (x, filters), (window, _) = tiles.reader, value.inputs, value.attrs
    inward, outward = new_axis("in", tiles.ins), new_axis("out", tiles.outs)
    every, outs = new_axis("out", reader.shape(value)[1]), reader.shape(value)[1]
    taps = tuple(new_axis(f"tap{i}", n) for i, n in enumerate(window.size))
    if value.op == "conv":
        pads, weight = window.pad_low, reader.read(filters, (every, inward, *taps))
    else:
        pads = tuple(n - 1 - pad for n, pad in zip(window.size, window.pad_low, strict=True))
        weight = reader.read(filters, (inward, every, *(n - 1 - t for n, t in zip(window.size, taps, strict=True))))
    by_tap = Buffer("filters", FLOAT, volume([inward, *taps, every]))
    gathering = Kernel(real([inward, *taps, every]), (store(by_tap, dense([inward, *taps, every]), weight),))

    point = new_axis("point", tiles.points)
    block: Block = {
        steps: expr.load(by_tap, ravel([inward, *steps, tiles.first_out + outward], [tiles.ins, *window.size, outs]))
        for steps in itertools.product(*map(range, window.size))
    }
    positions = unravel(point, [axis.points for axis in tiles.axes])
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
    offset = reader.offset(value, (tiles.sample, tiles.first_out + outward, *place))
    placing = store(reader.buffers[value], offset, results.load(ravel(steps, sizes), outward))
    return [
        gathering,
        spreading,
        multiplying,
        tiles.writing(results, outward, combined),
        Kernel(real([tiles.part, tiles.tile, *steps, outward]), (placing,)),
    ]


def _looked_up(numbers: Sequence[float], position: Extent) -> Expr:
    result = expr.constant(numbers[0], FLOAT)
    for n, number in enumerate(numbers[1:], 1):
        result = expr.select(expr.holds([position - n]), number, result)
    return result


def _dot(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    return fold(lambda total, pair: expr.apply("fma", *pair, total), zip(a[1:], b[1:], strict=True), a[0] * b[0])


def _weight_grad(tiles: Tiles, value: Value) -> list[Kernel | Contraction]:
    """The transpose of `_convolve`: each part sums over its tiles, and their total is transformed back."""
    reader, (x, grad), (window, _) = tiles.reader, value.inputs, value.attrs
    point, inward, outward = new_axis("point", tiles.points), new_axis("in", tiles.ins), new_axis("out", tiles.outs)
    spreading, spread = tiles.spread(x, window.pad_low)
    evaluated = tiles.planes("evaluated", tiles.outs, tiles.points)
    block = tiles.read(grad, outward, [axis.outputs for axis in tiles.axes], [0] * len(tiles.axes), tiles.remaining - 1)
    evaluating = tiles.writing(evaluated, outward, tiles.transformed(block, Filtering.evaluate))

    own, axes = (tiles.part, point, tiles.tile, inward), (tiles.part, point, inward, outward)
    partial = Buffer("partial", FLOAT, volume(axes))
    lhs = Operand(own, spread.load(point, inward), own, ((0, 0),) * 4)
    multiplying = Contraction(axes, (tiles.tile,), lhs, evaluated.load(point, outward), partial, dense(axes))
    work: list[Kernel | Contraction] = [spreading, evaluating, multiplying]
    summed = partial
    if tiles.parts != 1:
        summed = Buffer("summed", FLOAT, volume(axes[1:]))
        total = expr.reduce("add", [tiles.part], expr.load(partial, dense(axes)))
        work.append(Kernel(real(axes[1:]), (store(summed, dense(axes[1:]), total),)))

    def back(axis: Filtering, line: Sequence[Expr]) -> list[Expr]:
        return axis.combine([element * scale for element, scale in zip(line, axis.scales, strict=True)], axis.taps)

    size = tiles.ins * tiles.outs
    block = tiles.transformed(tiles.each_point(lambda n: expr.load(summed, n * size + dense([inward, outward]))), back)
    by_tap, extents = Buffer("filters", FLOAT, value.size), [tiles.ins, *window.size, tiles.outs]
    stores = (store(by_tap, ravel([inward, *taps, outward], extents), x) for taps, x in block.items())
    loops, place = reader.axes(reader.shape(value), reader.order(value))
    placing = store(
        reader.buffers[value], reader.offset(value, place), expr.load(by_tap, ravel([*place[1:], place[0]], extents))
    )
    return [*work, Kernel(real([inward, outward]), tuple(stores)), Kernel(real(loops), (placing,))]
