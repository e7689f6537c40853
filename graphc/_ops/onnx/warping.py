"""GridSample and AffineGrid. A grid's last axis lists coordinates from the innermost axis outwards, from -1 to 1."""

from __future__ import annotations

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.detection.boxes import column, stacked
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import choice, require_floats, require_integers, require_shape
from graphc._ops.onnx.windows import require_images
from graphc._ops.resampling import cubic_weights
from graphc._ops.sampling import interpolate
from graphc_runtime.extents import Extent, maximum


def _brought_inside(at: Value, extent: Extent, padding: str, corners: bool) -> Value:
    if padding == "reflection":  # About the outer pixels' centres with `corners`, and otherwise about their edges.
        margin, span = (0, maximum(extent - 1, 1)) if corners else (0.5, extent)
        at = span - prim.absolute(prim.remainder(prim.absolute(at + margin), 2 * span) - span) - margin
    return at if padding == "zeros" else prim.maximum(prim.minimum(at, extent - 1), 0)


def _picked(x: Value, own: list[Value], places: list[Value]) -> Value:
    """The elements at whole spatial coordinates, and 0 outside."""
    result = indexing.gather(x, [*own, *(prim.cast(at, np.int32) for at in places)])
    for at, extent in zip(places, x.shape[2:], strict=True):
        result = prim.select((at >= 0) & (at < extent), result, 0)
    return result


def _cubic(x: Value, own: list[Value], places: list[Value], padding: str, corners: bool) -> Value:
    """Each spatial axis gets a leading axis of four taps."""
    rank = len(places)
    taps = [prim.floor(at) + along(prim.iota([4], 0, at.dtype) - 1, i, rank + x.ndim) for i, at in enumerate(places)]
    terms = _picked(x, own, [_brought_inside(at, n, padding, corners) for at, n in zip(taps, x.shape[2:], strict=True)])
    for tap, at in zip(taps, places, strict=True):
        terms *= cubic_weights(prim.absolute(tap - at))
    return prim.reduce_sum(terms, range(rank))


@onnx_operator("GridSample")
def grid_sample(node: OnnxNode, data: Value, grid: Value) -> Value:
    require_images(node, data)
    require_floats(node, grid=grid)
    rank, corners = data.ndim - 2, node["align_corners"]
    require_shape(node, "grid", grid, (data.shape[0], *[None] * rank, rank))
    mode = choice(node, "mode", "linear", "nearest", "cubic", "bilinear", "bicubic")
    padding = choice(node, "padding_mode", "zeros", "border", "reflection")
    grid = prim.cast(grid, np.result_type(data.dtype, grid.dtype, np.float32))
    places = []
    for axis, n in enumerate(data.shape[2:]):
        at = prim.reshape(column(grid, rank - 1 - axis), (grid.shape[0], 1, *grid.shape[1:-1])) + 1
        places.append(at / 2 * (n - 1) if corners else (at * n - 1) / 2)
    own = [along(prim.iota([data.shape[axis]], 0, prim.INDEX), axis, data.ndim) for axis in range(2)]
    if mode.endswith("cubic"):
        return prim.cast(_cubic(prim.cast(data, grid.dtype), own, places, padding, corners), data.dtype)
    if mode == "nearest":
        places = [prim.rint(at) for at in places]
    places = [_brought_inside(at, n, padding, corners) for at, n in zip(places, data.shape[2:], strict=True)]
    if mode == "nearest":
        return _picked(data, own, places)
    return prim.cast(interpolate(prim.cast(data, grid.dtype), [*own, *places]), data.dtype)


@onnx_operator("AffineGrid")
def affine_grid(node: OnnxNode, theta: Value, size: Value) -> Value:
    require_floats(node, theta=theta)
    require_integers(node, size=size)
    extents = node.extents(size)
    if len(extents) not in (4, 5) or any(n < 0 for n in extents):
        raise node.error(f"size is {extents}, but must be (batch, channels) and two or three spatial extents")
    batch, _, *image = extents
    rank, matrices, lines = len(image), widened(theta), []
    require_shape(node, "theta", theta, (batch, rank, rank + 1))
    for axis, n in enumerate(image):
        at = 2 * prim.iota([n], 0, matrices.dtype)
        lines.append(along((at / maximum(n - 1, 1) if node["align_corners"] else (at + 1) / n) - 1, axis, rank))
    points = stacked([*reversed(lines), prim.full((), 1, matrices.dtype)])
    terms = prim.reshape(matrices, (batch, *[1] * rank, rank, rank + 1)) * prim.reshape(points, (*image, 1, rank + 1))
    return prim.cast(prim.reduce_sum(terms, [-1]), theta.dtype)
