"""Reading a tensor between its elements. Element `i` of an axis lies at the coordinate `i`."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphc._ir import Value, Window, indexing, prim
from graphc_runtime.extents import Extent


class _Neighbour(NamedTuple):
    place: Value
    weight: Value
    inside: Value


def _neighbours(coordinate: Value, extent: Extent) -> list[_Neighbour]:
    below = prim.floor(coordinate)
    fraction = coordinate - below
    return [
        _Neighbour(prim.cast(place, np.int32), weight, (place >= 0) & (place < extent))
        for place, weight in ((below, 1 - fraction), (below + 1, fraction))
    ]


def interpolate(x: Value, coordinates: Sequence[Value]) -> Value:
    """As `indexing.gather`, but linear between the two neighbours of each coordinate that is floating point.

    Those coordinates have the dtype of `x` and get gradients. A neighbour outside `x` counts as 0; to repeat the
    border instead, clip the coordinate first.
    """
    between = {axis: _neighbours(at, x.shape[axis]) for axis, at in enumerate(coordinates) if at.dtype.kind == "f"}
    terms = []
    for corner in itertools.product(*between.values()):
        indices = {axis: neighbour.place for axis, neighbour in zip(between, corner, strict=True)}
        element = indexing.gather(x, [indices.get(axis, at) for axis, at in enumerate(coordinates)])
        inside = functools.reduce(operator.and_, (neighbour.inside for neighbour in corner))
        weight = functools.reduce(operator.mul, (neighbour.weight for neighbour in corner))
        terms.append(prim.select(inside, element, 0) * weight)
    return functools.reduce(operator.add, terms)


def channels_last(images: Value, margin: int = 0) -> Value:
    """(batch, height, width, channels), in that order in memory too, and with `margin` zeros around each image.

    A transpose alone moves nothing. Pooling with a window of one pixel is a copy, and it has its channels innermost.
    """
    pixel = Window((1, 1), (1, 1), (1, 1), (margin, margin), (margin, margin))
    return prim.transpose(prim.pool("add", images, pixel), (0, 2, 3, 1))


def bilinear(images: Value, batch: Value, y: Value, x: Value) -> Value:
    """`interpolate` all channels of (batch, channels, height, width) `images`, giving (*points, channels).

    The integers `batch` and the coordinates `y` and `x` broadcast to the shape of the points. Channels come last so
    that they move as vectors.
    """
    points = [prim.reshape(at, (*at.shape, 1)) for at in (batch, y, x)]
    channel = prim.iota([images.shape[1]], 0, prim.INDEX)
    return interpolate(channels_last(images), [*points, channel])
