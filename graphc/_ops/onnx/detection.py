"""Pooling over regions, and non-maximum suppression."""

from __future__ import annotations

import math

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.detection import regions
from graphc._ops.detection.boxes import Corners, columns, corners_of
from graphc._ops.detection.selection import positions_of, survivors_by_class
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import (
    choice,
    positive,
    require_floats,
    require_integers,
    require_rank,
    require_scalar,
    require_shape,
)
from graphc_runtime.extents import Extent, maximum, minimum

_IMAGES = "(batch, channels, height, width)"


@onnx_operator("MaxRoiPool")
def max_roi_pool(node: OnnxNode, x: Value, rois: Value) -> Value:
    require_floats(node, X=x, rois=rois)
    require_rank(node, "X", x, 4, 4, _IMAGES)
    require_shape(node, "rois", rois, (None, 5))
    if len(grid := node["pooled_shape"]) != 2 or min(grid) < 1:
        raise node.error(f"pooled_shape is {grid}, but must be a height and a width of at least 1")
    image, *corners = columns(widened(rois), 5)
    pixels = Corners(*(regions.rounded(at * node["spatial_scale"]) for at in corners))
    return prim.cast(regions.max_pool(widened(x), image, pixels, (grid[0], grid[1])), x.dtype)


def _largest_terms(node: OnnxNode, x: Value, image: Value, frame: regions.Frame, grid: regions.Grid) -> Value:
    """ONNX's maximum is not over the samples, but over the four weighted pixels that each sample would sum."""
    rank, ratio = 8, node["sampling_ratio"]  # Region, channel, bin, sample, and which neighbour of the sample.
    inside, used = prim.constant(True), prim.constant(True)
    weight, pixel = prim.constant(1, x.dtype), []
    for i, (begin, size) in enumerate(((frame.top, frame.height), (frame.left, frame.width))):
        extent, size = x.shape[2 + i], along(size / grid[i], 0, rank)
        samples = prim.full((), ratio, x.dtype) if ratio > 0 else -prim.floor(-size)
        most: Extent = ratio
        if ratio <= 0:
            most = node.count(prim.maximum(prim.reduce_max(prim.cast(samples, prim.INDEX), range(rank)), 1))
        cell, sample, side = (
            along(prim.iota([n], 0, x.dtype), axis + i, rank) for n, axis in ((grid[i], 2), (most, 4), (2, 6))
        )
        at = along(begin, 0, rank) + cell * size + (sample + 0.5) * size / samples
        inside, used = inside & (at >= -1) & (at <= extent), used & (sample < samples)
        at = prim.maximum(prim.minimum(at, extent - 1), 0)
        weight = weight * (1 - prim.absolute(prim.floor(at) + side - at))
        pixel.append(prim.cast(prim.floor(at) + side, np.int32))
    channel = along(prim.iota([x.shape[1]], 0, prim.INDEX), 1, rank)
    terms = prim.select(inside, indexing.gather(x, [along(image, 0, rank), channel, *pixel]) * weight, 0)
    largest = prim.reduce_max(prim.select(used, terms, -math.inf), range(4, rank))
    return prim.select(prim.equal(largest, -math.inf), 0, largest)


@onnx_operator("RoiAlign")
def roi_align(node: OnnxNode, data: Value, rois: Value, image: Value) -> Value:
    """Before opset 16, pixels are not shifted by a half, and a region is at least one pixel wide and tall."""
    require_floats(node, X=data, rois=rois)
    require_integers(node, batch_indices=image)
    require_rank(node, "X", data, 4, 4, _IMAGES)
    require_shape(node, "rois", rois, (None, 4))
    require_shape(node, "batch_indices", image, rois.shape[:1])
    x, grid = widened(data), (positive(node, "output_height"), positive(node, "output_width"))
    centred = choice(node, "coordinate_transformation_mode", "output_half_pixel", "half_pixel") == "half_pixel"
    corners = prim.stop_gradient(widened(rois)) * node["spatial_scale"] - (0.5 if centred else 0)
    left, top, right, bottom = columns(corners)
    width, height = (size if centred else prim.maximum(size, 1) for size in (right - left, bottom - top))
    frame = regions.Frame(left, top, width, height)
    if choice(node, "mode", "avg", "max") == "max":
        return prim.cast(_largest_terms(node, x, image, frame, grid), data.dtype)
    return prim.cast(regions.align(x, prim.cast(image, x.dtype), frame, grid, node["sampling_ratio"]), data.dtype)


def _upright(node: OnnxNode, boxes: Value) -> Corners:
    """Any two opposite corners may be given. Which axis is x does not matter to an overlap."""
    a, b, c, d = corners_of(boxes, "center" if node["center_point_box"] else "corner")
    return Corners(prim.minimum(a, c), prim.minimum(b, d), prim.maximum(a, c), prim.maximum(b, d))


@onnx_operator("NonMaxSuppression")
def non_max_suppression(
    node: OnnxNode,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    least_score: Value | None = None,
) -> Value:
    require_floats(node, boxes=boxes, scores=scores)
    require_shape(node, "boxes", boxes, (None, None, 4))
    require_shape(node, "scores", scores, (boxes.shape[0], None, boxes.shape[1]))
    require_integers(node, max_output_boxes_per_class=most)
    for name, x in {
        "max_output_boxes_per_class": most,
        "iou_threshold": overlap,
        "score_threshold": least_score,
    }.items():
        if x is not None:
            require_scalar(node, name, x)
    _, classes, count = scores.shape
    limit = 0 if most is None else minimum(maximum(node.extents(most)[0], 0), count)
    boxes, scores = widened(boxes), widened(scores)
    threshold = (
        prim.full([1], 0, boxes.dtype) if overlap is None else prim.reshape(prim.cast(overlap, boxes.dtype), [1])
    )
    floor = -math.inf if least_score is None else prim.reshape(prim.cast(least_score, scores.dtype), ())
    chosen = survivors_by_class(_upright(node, boxes), scores, scores > floor, threshold, limit)

    kept = prim.reshape(chosen >= 0, (1, chosen.size))
    total = node.count(prim.reduce_sum(prim.cast(kept, prim.INDEX), [0, 1]))
    places = indexing.take(prim.reshape(positions_of(kept), [chosen.size]), prim.iota((total, 1), 0, prim.INDEX), 0)
    box = indexing.take(prim.reshape(chosen, [chosen.size]), places, 0)
    return prim.concat([places / (classes * limit), prim.remainder(places / limit, classes), box], 1)
