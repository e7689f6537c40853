"""Pooling over regions of images, as functions on Values. No gradient goes to the regions.

Images are (batch, channels, height, width), each region is cut into a grid of bins, and the result is (regions,
channels, *grid). A region on an image that the batch lacks gives zeros. Where a pooling is position-sensitive, each
result channel has `groups` (rows, columns) of image channels, and a bin reads the one at its own place in the grid.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from graphc._ir import Routine, Value, indexing, prim
from graphc._ir.routine import Array, scalar
from graphc._ops.detection.boxes import Corners, stacked
from graphc._ops.sampling import channels_last
from graphc_kernels import expr
from graphc_kernels.expr import Expr
from graphc_runtime.extents import ceil_divide, concrete

Grid: TypeAlias = tuple[int, int]

_CHANNELS_PER_TASK = 32
"""Regions overlap, so the gradient's threads share out channels. Each works the geometry out again."""


class _Tap(NamedTuple):
    y: Expr
    x: Expr
    weight: Expr


_Taps: TypeAlias = Callable[[Routine, Sequence[Expr], Expr, Expr], AbstractContextManager[Sequence[_Tap]]]
"""Given a region's numbers and a bin's row and column, it opens the loops over the pixels that the bin sums."""


def rounded(x: Value) -> Value:
    """To the nearest whole number, with halves away from 0."""
    whole = prim.floor(prim.absolute(x))
    nearest = prim.select(prim.absolute(x) - whole >= 0.5, whole + 1, whole)
    return prim.select(x < 0, -nearest, nearest)


def _covered(r: Routine, begin: Expr, end: Expr, extent: Expr) -> tuple[Expr, Expr]:
    """The range of pixels that an interval touches."""
    ends = scalar(expr.apply("floor", begin)), scalar(-expr.apply("floor", -end))
    first, stop = (r.now(expr.apply("maximum", expr.apply("minimum", n, extent), 0)) for n in ends)
    return first, stop


def _is_image(image: Expr, images: Value) -> Expr:
    return (image >= 0) & (image < scalar(images.shape[0]))


def max_pool(images: Value, image: Value, pixels: Corners, grid: Grid) -> Value:
    """The maximum of each bin, or 0 for an empty one. `pixels` are whole numbers, and both corners are included."""
    _, channels, height, width = images.shape
    sizes = prim.maximum(pixels.bottom - pixels.top + 1, 1), prim.maximum(pixels.right - pixels.left + 1, 1)
    table = stacked([image, pixels.top, pixels.left, sizes[0] / grid[0], sizes[1] / grid[1]])
    r = Routine("region maxima", parallel=image.shape[0])
    data, regions = (
        r.input(prim.stop_gradient(prim.transpose(images, (0, 2, 3, 1)))),
        r.input(prim.stop_gradient(table)),
    )
    # Places count from 1, so that 0 is an empty bin.
    maxima, places = (r.output((image.shape[0], *grid, channels), dtype) for dtype in (images.dtype, np.int32))
    number, top, left, tall, wide = (regions[r.index, k] for k in range(5))
    source = r.now(scalar(number))

    def covered(origin: Expr, at: Expr, size: Expr, extent: Expr) -> tuple[Expr, Expr]:
        begin, end = (scalar(n, size.dtype) * size for n in (at, at + 1))
        return _covered(r, expr.apply("floor", begin) + origin, origin - expr.apply("floor", -end), extent)

    with r.when(_is_image(source, images)), r.loop(grid[0]) as row, r.loop(grid[1]) as column:
        ys, xs = covered(top, row, tall, scalar(height)), covered(left, column, wide, scalar(width))
        with r.when((ys[0] < ys[1]) & (xs[0] < xs[1])), r.loop(channels) as channel:
            best, place = r.variable(-math.inf, images.dtype), r.variable(0)
            with r.loop(*ys) as y, r.loop(*xs) as x:
                here = data[source, y, x, channel]
                better = r.now(here > best.get())
                best.set(expr.select(better, here, best.get()))
                place.set(expr.select(better, y * scalar(width) + x + 1, place.get()))
            maxima[r.index, row, column, channel], places[r.index, row, column, channel] = best.get(), place.get()
    result, chosen = (prim.transpose(x, (0, 3, 1, 2)) for x in r.results())

    def gradient(grad: Value, _: Value) -> list[Value]:
        at = [prim.reshape(prim.cast(image, prim.INDEX), (*image.shape, 1, 1, 1)), prim.iota(grad.shape, 1, prim.INDEX)]
        zeros = prim.full((*images.shape[:2], height * width), 0, images.dtype)
        sums = indexing.scatter("add", zeros, [*at, chosen - 1], prim.select(chosen > 0, grad, 0))
        return [prim.reshape(sums, images.shape)]

    return prim.with_gradient(result, [images], gradient)


def mean_pool(images: Value, image: Value, boxes: Corners, grid: Grid, groups: Grid = (1, 1)) -> Value:
    """The mean of the pixels that each bin touches, or 0 where there are none."""
    height, width = (scalar(n) for n in images.shape[2:])

    @contextmanager
    def taps(r: Routine, region: Sequence[Expr], row: Expr, column: Expr) -> Iterator[Sequence[_Tap]]:
        # Sizes are worked out here, where no multiply-add is fused: one last bit can move an edge by a whole pixel.
        left, top, right, bottom = region
        tall, wide = (
            expr.apply("maximum", n, 0.1) / bins for n, bins in zip((bottom - top, right - left), grid, strict=True)
        )
        ys, xs = (
            _covered(r, scalar(at, size.dtype) * size + origin, scalar(at + 1, size.dtype) * size + origin, extent)
            for origin, at, size, extent in ((top, row, tall, height), (left, column, wide, width))
        )
        weight = r.now(1 / scalar((ys[1] - ys[0]) * (xs[1] - xs[0]), images.dtype))
        with r.loop(*ys) as y, r.loop(*xs) as x:
            yield [_Tap(y, x, weight)]

    return _Sums(stacked([image, *boxes]), images, grid, groups, taps).pooled(images)


class Frame(NamedTuple):
    """Regions for `align`. With a `turn` (x, y, angle in radians), the rest is in axes turned about that point."""

    left: Value
    top: Value
    width: Value
    height: Value
    turn: tuple[Value, Value, Value] | None = None


def align(images: Value, image: Value, frame: Frame, grid: Grid, samples: int, groups: Grid = (1, 1)) -> Value:
    """The mean of `samples` by `samples` bilinear samples in each bin; with 0 or fewer, of about one for each pixel.

    A sample within one pixel of the image reads its border, and one further out counts as 0.
    """
    if samples > 0:
        return _align_evenly(images, image, frame, grid, samples, groups)
    return _align_by_size(images, image, frame, grid, groups)


def grouped(images: Value, groups: Grid) -> Value:
    """(batch, *groups, height, width, result channels), laid out so that those channels move as vectors."""
    batch, channels, *size = images.shape
    channels //= math.prod(groups)
    apart = prim.transpose(prim.reshape(images, (batch, channels, *groups, *size)), (0, 2, 3, 1, 4, 5))
    moved = channels_last(prim.reshape(apart, (batch * math.prod(groups), channels, *size)))
    return prim.reshape(moved, (batch, *groups, *size, channels))


def _align_evenly(images: Value, image: Value, frame: Frame, grid: Grid, samples: int, groups: Grid) -> Value:
    """Every bin reads as many pixels, so it is one gather, whose gradient is one scatter."""
    table = grouped(images, groups)
    # Region, bin, sample, which neighbour of the sample, and channel.
    shape = image.shape[0], *grid, samples, samples, 2, 2, table.shape[-1]

    def own(axis: int, dtype: DTypeLike = prim.INDEX) -> Value:
        return prim.iota([n if i == axis else 1 for i, n in enumerate(shape)], axis, dtype)

    def of_region(x: Value) -> Value:
        return prim.reshape(x, own(0).shape)

    y, x = (
        of_region(begin)
        + (own(1 + i, size.dtype) + (own(3 + i, size.dtype) + 0.5) / samples) * of_region(size / grid[i])
        for i, (begin, size) in enumerate(((frame.top, frame.height), (frame.left, frame.width)))
    )
    if frame.turn is not None:
        pivot_x, pivot_y, angle = map(of_region, frame.turn)
        cos, sin = prim.cos(angle), prim.sin(angle)
        y, x = y * cos - x * sin + pivot_y, x * cos + y * sin + pivot_x
    source = of_region(prim.cast(image, prim.INDEX))
    inside, weight, pixel = (source >= 0) & (source < images.shape[0]), prim.constant(samples**-2, y.dtype), []
    for i, (at, extent) in enumerate(zip((y, x), images.shape[2:], strict=True)):
        inside = inside & (at >= -1) & (at <= extent)
        at = prim.maximum(prim.minimum(at, extent - 1), 0)
        neighbour = prim.floor(at) + own(5 + i, at.dtype)
        weight = weight * (1 - prim.absolute(at - neighbour))
        pixel.append(prim.cast(neighbour, np.int32))
    group = (own(1 + i) * groups[i] / grid[i] for i in (0, 1))
    values = indexing.gather(table, [source, *group, *pixel, own(7)])
    sums = prim.reduce_sum(prim.select(inside, values, 0) * prim.select(inside, weight, 0), range(3, 7))
    return prim.transpose(sums, (0, 3, 1, 2))


def _align_by_size(images: Value, image: Value, frame: Frame, grid: Grid, groups: Grid) -> Value:
    height, width = (scalar(n, images.dtype) for n in images.shape[2:])
    reach = (height + width) * 0.5 + 2  # No sample that counts is further than this from the image's centre.

    @contextmanager
    def along(r: Routine, origin: Expr, size: Expr, at: Expr, centre: Expr) -> Iterator[tuple[Expr, Expr]]:
        """Loop over a bin's samples on one axis, giving the coordinate and how many there are."""
        begin = r.now(origin + scalar(at, size.dtype) * size)
        count = r.now(-expr.apply("floor", -size))
        # They are over half a pixel apart, so however vast the region, few are near the image.
        skipped = r.now(expr.apply("maximum", expr.apply("floor", (centre - reach - begin) * count / size), 0))
        with r.loop(expr.apply("minimum", count - skipped, reach * 4 + 2)) as i:
            yield r.now(begin + (skipped + scalar(i, size.dtype) + 0.5) * size / count), count

    @contextmanager
    def taps(r: Routine, region: Sequence[Expr], row: Expr, column: Expr) -> Iterator[Sequence[_Tap]]:
        top, left, tall, wide, *turn = region
        middle_y, middle_x = height * 0.5, width * 0.5
        if turn:
            pivot_x, pivot_y, cos, sin = turn
            down, across = middle_y - pivot_y, middle_x - pivot_x
            middle_y, middle_x = down * cos + across * sin, across * cos - down * sin
        with along(r, top, tall, row, middle_y) as (y, rows), along(r, left, wide, column, middle_x) as (x, columns):
            if turn:
                y, x = r.now(y * cos - x * sin + pivot_y), r.now(x * cos + y * sin + pivot_x)
            with r.when((y >= -1) & (y <= height) & (x >= -1) & (x <= width)):
                ys, xs, share = _neighbours(r, y, height), _neighbours(r, x, width), r.now(1 / (rows * columns))
                yield [_Tap(i, j, r.now(a * b * share)) for i, a in ys for j, b in xs]

    numbers = [image, frame.top, frame.left, frame.height / grid[0], frame.width / grid[1]]
    if frame.turn is not None:
        x, y, angle = frame.turn
        numbers += [x, y, prim.cos(angle), prim.sin(angle)]
    return _Sums(stacked(numbers), images, grid, groups, taps).pooled(images)


def _neighbours(r: Routine, at: Expr, extent: Expr) -> list[tuple[Expr, Expr]]:
    """The two pixels around a coordinate, with their weights."""
    at = expr.apply("minimum", expr.apply("maximum", at, 0), extent - 1)
    below = expr.apply("floor", at)
    above, fraction = expr.apply("minimum", below + 1, extent - 1), r.now(at - below)
    return [(r.now(scalar(below)), 1 - fraction), (r.now(scalar(above)), fraction)]


class _Sums:
    """A pooling in which each bin is a weighted sum of pixels, and its transpose. Each is the other's gradient.

    A region's first number is its image. Channels go last, so that the geometry is worked out once for them all.
    """

    def __init__(self, regions: Value, images: Value, grid: Grid, groups: Grid, taps: _Taps) -> None:
        self.regions, self.images, self.grid, self.groups, self.taps = regions, images, grid, groups, taps
        self.channels = images.shape[1] // math.prod(groups)

    @contextmanager
    def _bins(
        self, r: Routine, regions: Array, region: Expr
    ) -> Iterator[tuple[tuple[Expr, ...], list[tuple[tuple[Expr, ...], Expr]]]]:
        """Loop over one region's bins and their taps, giving the bin's place, and each tap's place and weight."""
        number, *geometry = (regions[region, k] for k in range(concrete(self.regions.shape[1])))
        image = r.now(scalar(number))
        with r.when(_is_image(image, self.images)), r.loop(self.grid[0]) as row, r.loop(self.grid[1]) as column:
            group = r.now(row * self.groups[0] / self.grid[0] * self.groups[1] + column * self.groups[1] / self.grid[1])
            with self.taps(r, geometry, row, column) as taps:
                yield (region, row, column), [((image, group, y, x), weight) for y, x, weight in taps]

    def pooled(self, images: Value) -> Value:
        batch, _, *size = images.shape
        apart = prim.reshape(prim.stop_gradient(images), (batch, self.channels, math.prod(self.groups), *size))
        r = Routine("region sums", parallel=self.regions.shape[0])
        data, regions = r.input(prim.transpose(apart, (0, 2, 3, 4, 1))), r.input(prim.stop_gradient(self.regions))
        sums = r.output((self.regions.shape[0], *self.grid, self.channels), images.dtype)
        with self._bins(r, regions, r.index) as (at, taps), r.loop(self.channels) as channel:
            first, *others = (data[(*pixel, channel)] * weight for pixel, weight in taps)
            sums[(*at, channel)] += sum(others, first)
        result = prim.transpose(r.results()[0], (0, 3, 1, 2))
        return prim.with_gradient(result, [images], lambda grad, _: [self.spread(grad)])

    def spread(self, pooled: Value) -> Value:
        batch, _, *size = self.images.shape
        r = Routine("region sums gradient", parallel=ceil_divide(self.channels, _CHANNELS_PER_TASK))
        bins = r.input(prim.transpose(prim.stop_gradient(pooled), (0, 2, 3, 1)))
        regions = r.input(prim.stop_gradient(self.regions))
        sums = r.output((batch, math.prod(self.groups), *size, self.channels), pooled.dtype)
        first = r.now(r.index * _CHANNELS_PER_TASK)
        stop = r.now(expr.apply("minimum", first + _CHANNELS_PER_TASK, scalar(self.channels)))
        with r.loop(self.regions.shape[0]) as region, self._bins(r, regions, region) as (at, taps):  # noqa: SIM117
            with r.loop(first, stop) as channel:
                share = bins[(*at, channel)]
                for pixel, weight in taps:
                    sums[(*pixel, channel)] += share * weight
        result = prim.reshape(prim.transpose(r.results()[0], (0, 4, 1, 2, 3)), self.images.shape)
        return prim.with_gradient(result, [pooled], lambda grad, _: [self.pooled(grad)])
