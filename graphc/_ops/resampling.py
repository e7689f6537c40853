"""Resizing, one axis at a time: each new element is a weighted sum of a few old ones.

Which ones, and their weights, are `Taps`. They are worked out by generated code, so that extents may be symbolic.
Coordinates are float64 vectors, with element `i` of the source at the coordinate `i`.
"""

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphc._ir import Value, Window, indexing, prim
from graphc_runtime.extents import Extent, ceil_divide, maximum, typical

_MOST_UNROLLED = 4


class Taps(NamedTuple):
    """Both are (new extent, taps). An index outside the source stands for its border."""

    indices: Value
    weights: Value


def _column(count: Extent) -> Value:
    return prim.iota((count, 1), 0, np.float64)


def _ratio(a: Extent, b: Extent) -> Value:
    return prim.full((), a, np.float64) / b


def corner_coordinates(old: Extent, new: Extent) -> Value:
    """Where the new elements lie if the first and last ones stay in place."""
    return prim.iota([new], 0, np.float64) * _ratio(old - 1, maximum(new - 1, 1))


def centre_coordinates(old: Extent, new: Extent) -> Value:
    """Where the new elements lie if each is the centre of a cell, and the outer edges stay in place."""
    return (prim.iota([new], 0, np.float64) + 0.5) * _ratio(old, new) - 0.5


def around(coordinates: Value, count: Extent) -> tuple[Value, Value]:
    """The `count` elements nearest to each coordinate, and their distances from it."""
    at = prim.reshape(coordinates, (coordinates.size, 1))
    places = prim.floor(at) + (prim.iota((1, count), 1, coordinates.dtype) - (count // 2 - 1))
    return prim.cast(places, np.int32), prim.absolute(places - at)


def linear_taps(coordinates: Value) -> Taps:
    indices, distance = around(coordinates, 2)
    return Taps(indices, 1 - distance)


def cubic_weights(d: Value, slope: float = -0.75) -> Value:
    """Keys' cubic convolution at the distances `d`, up to 2. The kernel has this `slope` at a distance of 1."""
    near, far = ((slope + 2) * d - (slope + 3)) * d * d + 1, slope * (d - 1) * (d - 2) * (d - 2)
    return prim.select(d <= 1, near, far)


def cubic_taps(coordinates: Value, slope: float = -0.75) -> Taps:
    indices, distance = around(coordinates, 4)
    return Taps(indices, cubic_weights(distance, slope))


def lanczos_taps(coordinates: Value, lobes: int = 4) -> Taps:
    indices, distance = around(coordinates, 2 * lobes)
    angle = distance * math.pi
    weights = prim.select(angle > 0, prim.sin(angle) * prim.sin(angle / lobes) * lobes / (angle * angle), 1)
    return Taps(indices, weights / prim.reduce_sum(weights, [1], keepdims=True))


def _cells(old: Extent, new: Extent) -> tuple[Value, Value]:
    """The old cells that each new one may touch, and the share of the new one that they cover."""
    start, end = _column(new) * old / new, (_column(new) + 1) * old / new
    places = prim.floor(start) + prim.iota((1, ceil_divide(old, new) + 1), 1, np.float64)
    overlap = prim.maximum(prim.minimum(places + 1, end) - prim.maximum(places, start), 0)
    return prim.cast(places, np.int32), overlap * _ratio(new, old)


def area_taps(old: Extent, new: Extent) -> Taps:
    """The mean over each new cell."""
    return Taps(*_cells(old, new))


def adaptive_taps(old: Extent, new: Extent) -> Taps:
    """The mean of the old cells that each new one touches, however little."""
    indices, shares = _cells(old, new)
    touched = prim.cast(shares > 0, np.float64)
    return Taps(indices, touched / prim.reduce_sum(touched, [1], keepdims=True))


def resample_axis(x: Value, axis: int, taps: Taps) -> Value:
    """A tap of weight 0 takes no part, so an infinity spreads no further than it must."""
    new, count = taps.indices.shape
    weights = prim.reshape(prim.cast(taps.weights, x.dtype), (new, count, *[1] * (x.ndim - 1 - axis)))

    def terms(indices: Value, weights: Value) -> Value:
        return prim.select(prim.equal(weights, 0), 0, indexing.take(x, indices, axis) * weights)

    if not isinstance(count, int) or count > _MOST_UNROLLED:
        return prim.reduce_sum(terms(taps.indices, weights), [axis + 1])
    # Written out, the sum fuses into whatever reads it.
    parts = [terms(*(prim.slice_axis(of, 1, i, i + 1) for of in (taps.indices, weights))) for i in range(count)]
    return prim.reshape(functools.reduce(operator.add, parts), (*x.shape[:axis], new, *x.shape[axis + 1 :]))


def resample(x: Value, taps: Mapping[int, Taps]) -> Value:
    """Resize each axis that has `taps`. The innermost moves no whole rows, so it is done where `x` is smallest."""
    grows = math.prod(typical(taps[axis].indices.shape[0]) / max(typical(x.shape[axis]), 1) for axis in taps) > 1
    for axis in sorted(taps, reverse=grows):
        x = resample_axis(x, axis, taps[axis])
    return x


def repeat_pixels(images: Value, factors: Sequence[Extent]) -> Value:
    """Make each element of (batch, channels, *spatial) images a block of the extents `factors`."""
    kept, axes = images.shape[:2], list(zip(images.shape[2:], factors, strict=True))
    apart = prim.reshape(images, (*kept, *(extent for n, _ in axes for extent in (n, 1))))
    blocks = prim.broadcast_to(apart, (*kept, *(extent for pair in axes for extent in pair)))
    return prim.reshape(blocks, (*kept, *(n * factor for n, factor in axes)))


def adaptive_mean(images: Value, size: Sequence[Extent]) -> Value:
    """Average (batch, channels, *spatial) images down to the extents `size`."""
    axes = dict(enumerate(zip(images.shape[2:], size, strict=True), 2))
    if all(new == 1 for new in size):
        return prim.reduce_mean(images, list(axes), keepdims=True)
    steps = [
        old // new for old, new in axes.values() if isinstance(old, int) and isinstance(new, int) and not old % new
    ]
    if len(steps) == len(size) and all(steps):
        tiles = Window(tuple(steps), tuple(steps), *((n,) * len(size) for n in (1, 0, 0)))
        return prim.pool("add", images, tiles) / math.prod(steps)
    return resample(images, {axis: adaptive_taps(old, new) for axis, (old, new) in axes.items()})
