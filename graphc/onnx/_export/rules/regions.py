"""Pooling over regions of interest."""

import numpy as np

from graphc._ir import Value, control, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.detection.boxes import column, columns, stacked
from graphc._ops.detection.region_pooling import PSROIPooling, ROIAlign, ROIPooling, whole_pixels
from graphc._ops.detection.regions import rounded
from graphc.onnx._export.builder import Builder, rule
from graphc.onnx._export.rules.common import float_rule


def _sources(data: Value, rois: Value) -> tuple[Value, Value]:
    """Each region's image, and a mask of the regions whose image exists. ONNX has no answer for the others."""
    image = prim.cast(column(rois, 0), prim.INDEX)
    exists = (image >= 0) & (image < data.shape[0])
    return prim.select(exists, image, 0), along(exists, 0, 4)


@float_rule("ROIPooling")
def roi_pooling(b: Builder, op: ROIPooling, data: Value, rois: Value) -> Value:
    data, rois = widened(data), widened(rois)
    image, exists = _sources(data, rois)
    # Rounded here, because ONNX does not say which way halves go.
    corners = rounded(prim.slice_axis(rois, 1, 1, 5) * op.spatial_scale)
    table = prim.concat([stacked([prim.cast(image, rois.dtype)]), corners], 1)
    pooled = b.op("MaxRoiPool", data, table, pooled_shape=op.pooled_size, shape=b.outputs[0][0], dtype=data.dtype)
    return prim.select(exists, pooled, 0)


@rule("_contrib_ROIAlign")
def roi_align(b: Builder, op: ROIAlign, data: Value, rois: Value) -> Value | None:
    if op.aligned and b.opset < 16:
        return None  # Before that, a region is at least one pixel wide.
    if op.position_sensitive and op.sample_ratio > 0:
        return None  # The primitives read only the channel that each bin keeps.
    data, rois, (height, width) = widened(data), widened(rois), op.grid()
    image, exists = _sources(data, rois)
    mode = "half_pixel" if op.aligned else "output_half_pixel"
    pooled = b.op(
        "RoiAlign",
        *(data, prim.slice_axis(rois, 1, 1, 5), image),
        output_height=height,
        output_width=width,
        sampling_ratio=max(op.sample_ratio, 0),
        spatial_scale=float(op.spatial_scale),
        coordinate_transformation_mode=mode if b.opset >= 16 else None,
        shape=(rois.shape[0], data.shape[1], height, width),
        dtype=data.dtype,
    )
    if op.position_sensitive:
        shape, bins = b.outputs[0][0], height * width
        by_bin = prim.reshape(pooled, (*shape[:2], bins * bins))
        pooled = prim.reshape(indexing.take(by_bin, prim.constant(np.arange(bins) * (bins + 1)), 2), shape)
    return prim.select(exists, pooled, 0)


@rule("_contrib_PSROIPooling")
def position_sensitive_pooling(b: Builder, op: PSROIPooling, data: Value, rois: Value) -> Value:
    """ONNX has no such operator. A loop over the regions masks each bin's pixels, and averages them."""
    data, rois, size, side = widened(data), widened(rois), op.pooled_size, op.group_size or op.pooled_size
    batch, _, height, width = data.shape
    places = np.arange(size) * side // size
    groups = prim.reshape(data, (batch, op.output_dim, side * side, height, width))
    planes = indexing.take(groups, prim.constant(places[:, None] * side + places), 2)

    def touched(begin: Value, end: Value, axis: int) -> Value:
        """Broadcasts to (bin row, bin column, y, x). `axis` is 0 for y and 1 for x."""
        step = prim.maximum(end - begin, 0.1) / size
        at = along(prim.iota([size], 0, data.dtype), axis, 4)
        pixel = along(prim.iota([data.shape[2 + axis]], 0, data.dtype), 2 + axis, 4)
        return (pixel >= prim.floor(at * step + begin)) & (pixel < (at + 1) * step + begin)

    def region(_: Value, __: list[Value], items: list[Value]) -> control.Turn:
        left, top, right, bottom = columns(items[1])
        inside = touched(top, bottom, 0) & touched(left, right, 1)
        total = prim.reduce_sum(prim.select(inside, indexing.take(planes, items[0], 0), 0), [3, 4])
        return control.Turn((), [total / prim.maximum(prim.reduce_sum(prim.cast(inside, data.dtype), [2, 3]), 1)])

    image, exists = _sources(data, rois)
    outlines = stacked(whole_pixels(columns(rois, start=1), op.spatial_scale))
    return prim.select(exists, control.loop(region, rois.shape[0], (), [image, outlines]).stacks[0], 0)
