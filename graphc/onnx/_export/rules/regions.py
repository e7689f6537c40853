"""Pooling over regions of interest. Where no ONNX operator fits, a loop takes one region at a time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from graphc._ir import Value, control, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.detection.boxes import column, columns, stacked
from graphc._ops.detection.region_pooling import PSROIPooling, ROIAlign, ROIPooling, whole_pixels
from graphc._ops.detection.regions import rounded
from graphc.onnx._export.builder import Builder, rule
from graphc_runtime.extents import Extent

_LAST_OPSET = 21
"""ONNX Runtime 1.32 has no kernel for later versions of MaxRoiPool and RoiAlign."""
_MOST_SAMPLES = 2**24


def _sources(data: Value, rois: Value) -> tuple[Value, Value]:
    """Each region's image, and a mask of the regions whose image exists. ONNX has no answer for the others."""
    image = prim.cast(column(rois, 0), prim.INDEX)
    exists = (image >= 0) & (image < data.shape[0])
    return prim.select(exists, image, 0), along(exists, 0, 4)


def _each_region(pool: Callable[..., Value], data: Value, image: Value, tables: Sequence[Value]) -> Value:
    """Stack `pool(image, *rows)`, with each region's row of each table."""

    def turn(_: Value, __: list[Value], items: list[Value]) -> control.Turn:
        return control.Turn((), [pool(indexing.take(data, items[0], 0), *items[1:])])

    return control.loop(turn, image.size, (), [image, *tables]).stacks[0]


def _touched(begin: Value, step: Value, bins: int, extent: Extent, shift: Value | float = 0) -> Value:
    """(regions, bins, extent): whether each bin touches each pixel. `begin`, `step` and `shift` are (regions, 1, 1)."""
    at, pixel = prim.iota((bins, 1), 0, begin.dtype), prim.iota([extent], 0, begin.dtype) - shift
    return (pixel >= prim.floor(at * step + begin)) & (pixel < (at + 1) * step + begin)


def _per_region(numbers: Sequence[Value]) -> list[Value]:
    return [along(x, 0, 3) for x in numbers]


def _masked_maximum(x: Value, mask: Value) -> Value:
    """From (channels, a, b) and a (bins, a) mask, the (channels, b, bins) maxima."""
    chosen = prim.select(stacked([mask]), prim.reshape(x, (x.shape[0], 1, *x.shape[1:])), -math.inf)
    return prim.swap_last_axes(prim.reduce_max(chosen, [2]))


@rule("ROIPooling")
def roi_pooling(b: Builder, op: ROIPooling, data: Value, rois: Value) -> Value:
    data, rois = widened(data), widened(rois)
    image, exists = _sources(data, rois)
    # Rounded here, because ONNX does not say which way halves go.
    corners = rounded(prim.slice_axis(rois, 1, 1, 5) * op.spatial_scale)
    if b.opset <= _LAST_OPSET and data.dtype == np.float32:
        table = prim.concat([stacked([prim.cast(image, rois.dtype)]), corners], 1)
        pooled = b.op("MaxRoiPool", data, table, pooled_shape=op.pooled_size, shape=b.outputs[0][0], dtype=data.dtype)
        return prim.select(exists, pooled, 0)

    def pool(planes: Value, ys: Value, xs: Value) -> Value:
        down, across = (prim.reduce_max(mask, [1]) for mask in (ys, xs))
        return prim.select(stacked([down]) & across, _masked_maximum(_masked_maximum(planes, ys), xs), 0)

    left, top, right, bottom = _per_region(columns(corners))
    masks = [
        _touched(prim.zeros_like(first), prim.maximum(last - first + 1, 1) / bins, bins, extent, shift=first)
        for first, last, bins, extent in zip((top, left), (bottom, right), op.grid(), data.shape[2:], strict=True)
    ]
    return prim.select(exists, _each_region(pool, data, image, masks), 0)


def _shares(begin: Value, length: Value, bins: int, extent: Extent) -> Value:
    """(regions, bins, extent): each pixel's weight in the mean of a bin's samples, of which there is one a pixel."""
    step = length / bins
    count = -prim.floor(-step)
    start, pixel = begin + prim.iota((bins, 1), 0, step.dtype) * step, prim.iota([extent], 0, step.dtype)

    def add_sample(i: Value, carries: list[Value], _: list[Value]) -> control.Turn:
        number = prim.cast(i, step.dtype)
        at = start + (number + 0.5) * step / count
        weights = prim.maximum(1 - prim.absolute(prim.maximum(prim.minimum(at, extent - 1), 0) - pixel), 0) / count
        total = carries[0] + prim.select((number < count) & (at >= -1) & (at <= extent), weights, 0)
        return control.Turn([total], go_on=prim.reduce_max(number + 1 < count, [0, 1, 2]))

    return control.loop(add_sample, _MOST_SAMPLES, [prim.full((begin.shape[0], bins, extent), 0, step.dtype)]).carries[
        0
    ]


def _align_in_a_loop(op: ROIAlign, data: Value, corners: Value, image: Value) -> Value:
    """Bilinear weights are products of a row's and a column's, so a region takes two matrix products."""
    left, top, right, bottom = _per_region(columns(corners * op.spatial_scale - 0.5 * op.aligned))
    shares = [
        _shares(begin, end - begin if op.aligned else prim.maximum(end - begin, 1), bins, extent)
        for begin, end, bins, extent in zip((top, left), (bottom, right), op.grid(), data.shape[2:], strict=True)
    ]
    return _each_region(lambda x, ys, xs: prim.matmul(prim.matmul(ys, x), prim.swap_last_axes(xs)), data, image, shares)


@rule("_contrib_ROIAlign")
def roi_align(b: Builder, op: ROIAlign, data: Value, rois: Value) -> Value | None:
    has_node = (16 if op.aligned else 10) <= b.opset <= _LAST_OPSET
    if op.sample_ratio > 0 and (op.position_sensitive or not has_node):
        return None
    data, rois, (height, width) = widened(data), widened(rois), op.grid()
    (image, exists), corners = _sources(data, rois), prim.slice_axis(rois, 1, 1, 5)
    if has_node:
        mode = "half_pixel" if op.aligned else "output_half_pixel"
        pooled = b.op(
            "RoiAlign",
            *(data, corners, image),
            output_height=height,
            output_width=width,
            sampling_ratio=max(op.sample_ratio, 0),
            spatial_scale=float(op.spatial_scale),
            coordinate_transformation_mode=mode if b.opset >= 16 else None,
            shape=(rois.shape[0], data.shape[1], height, width),
            dtype=data.dtype,
        )
    else:
        pooled = _align_in_a_loop(op, data, corners, image)
    if op.position_sensitive:
        shape, bins = b.outputs[0][0], height * width
        by_bin = prim.reshape(pooled, (*shape[:2], bins * bins))
        pooled = prim.reshape(indexing.take(by_bin, prim.constant(np.arange(bins) * (bins + 1)), 2), shape)
    return prim.select(exists, pooled, 0)


@rule("_contrib_PSROIPooling")
def position_sensitive_pooling(b: Builder, op: PSROIPooling, data: Value, rois: Value) -> Value:
    data, rois, size, side = widened(data), widened(rois), op.pooled_size, op.group_size or op.pooled_size
    batch, _, height, width = data.shape
    places = np.arange(size) * side // size
    groups = prim.reshape(data, (batch, op.output_dim, side * side, height, width))
    by_bin = indexing.take(groups, prim.constant(places[:, None] * side + places), 2)

    def pool(planes: Value, ys: Value, xs: Value) -> Value:
        inside = prim.reshape(ys, (size, 1, height, 1)) & prim.reshape(xs, (size, 1, width))
        total = prim.reduce_sum(prim.select(inside, planes, 0), [3, 4])
        return total / prim.maximum(prim.reduce_sum(prim.cast(inside, data.dtype), [2, 3]), 1)

    image, exists = _sources(data, rois)
    left, top, right, bottom = _per_region(whole_pixels(columns(rois, start=1), op.spatial_scale))
    axes = (top, bottom, height), (left, right, width)
    masks = [_touched(begin, prim.maximum(end - begin, 0.1) / size, size, extent) for begin, end, extent in axes]
    return prim.select(exists, _each_region(pool, by_bin, image, masks), 0)
