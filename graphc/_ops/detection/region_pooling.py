"""Operators that pool regions of interest to one size."""

import math
from typing import Annotated, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from graphc._ir import Value, control, indexing, prim
from graphc._ops.attributes import Count, Counts, Within
from graphc._ops.common import widened
from graphc._ops.detection import regions
from graphc._ops.detection.boxes import Corners, columns
from graphc._ops.detection.regions import Frame, Grid, rounded
from graphc._ops.operator import Lowering, Operator
from graphc._ops.sampling import interpolate
from graphc._ops.slots import UNKNOWN, Dim, OperatorError, Shapes, divides

Scale: TypeAlias = Annotated[float, Within(0)]


class _RegionPooling(Operator):
    inputs: ClassVar[tuple[str, ...]] = ("data", "rois")
    floats_only = True
    region: ClassVar[tuple[str, ...]] = ("image", "left", "top", "right", "bottom")

    def grid(self) -> Grid:
        size = vars(self)["pooled_size"]
        if isinstance(size, tuple) and len(size) != 2:
            raise OperatorError(f"pooled_size is {size}, but must be (height, width)")
        return size if isinstance(size, tuple) else (size, size)

    def check(self) -> None:
        self.grid()

    def output_channels(self, shapes: Shapes, channels: Dim) -> Dim:
        return channels

    def infer_shapes(self, shapes: Shapes) -> None:
        channels = shapes.of_rank("data", 4, "(batch, channels, height, width)")[1]
        shapes.require("rois", (UNKNOWN, len(self.region)), f"give each region as a row of {', '.join(self.region)}")
        shapes["output"] = (shapes.of_rank("rois", 2)[0], self.output_channels(shapes, channels), *self.grid())

    def lower(self, context: Lowering, data: Value, rois: Value, *others: Value) -> Value:
        image, *numbers = columns(widened(prim.stop_gradient(rois)), len(self.region))
        return prim.cast(self.pool(widened(data), image, numbers, *map(widened, others)), data.dtype)

    def pool(self, data: Value, image: Value, numbers: list[Value], *others: Value) -> Value:
        raise NotImplementedError


class ROIPooling(_RegionPooling, name="ROIPooling"):
    """Cut each region of (batch, channels, height, width) `data` into `pooled_size` bins, and take each bin's maximum.

    A row of `rois` is (image, left, top, right, bottom). Corners are multiplied by `spatial_scale` and rounded, and
    both belong to the region. The output is (regions, channels, *pooled_size). A bin outside the image gives 0, and so
    does an image number outside the batch. `rois` gets a gradient of zero.
    """

    pooled_size: Counts
    spatial_scale: Scale

    def pool(self, data: Value, image: Value, numbers: list[Value], *others: Value) -> Value:
        return regions.max_pool(data, image, Corners(*(rounded(x * self.spatial_scale) for x in numbers)), self.grid())


class ROIAlign(_RegionPooling, name="_contrib_ROIAlign"):
    """As `ROIPooling`, but nothing is rounded, and a bin is the mean of bilinear samples.

    A bin has `sample_ratio` by `sample_ratio` samples, or if that is not positive, about one for each pixel. `aligned`
    moves regions by half a pixel, so that pixel centres lie at halves; without it a region is at least one pixel wide
    and high. With `position_sensitive`, each output channel has one input channel for each bin.
    """

    pooled_size: Counts
    spatial_scale: Scale
    sample_ratio: Annotated[int, Within(-math.inf, 1024)] = -1
    position_sensitive: bool = False
    aligned: bool = False

    def output_channels(self, shapes: Shapes, channels: Dim) -> Dim:
        bins = math.prod(self.grid()) if self.position_sensitive else 1
        if not divides(bins, channels):
            raise OperatorError(f"data has {channels} channels, but position_sensitive needs a multiple of {bins} bins")
        return channels // bins

    def pool(self, data: Value, image: Value, numbers: list[Value], *others: Value) -> Value:
        left, top, right, bottom = (x * self.spatial_scale - 0.5 * self.aligned for x in numbers)
        width, height = (x if self.aligned else prim.maximum(x, 1) for x in (right - left, bottom - top))
        groups = self.grid() if self.position_sensitive else (1, 1)
        return regions.align(data, image, Frame(left, top, width, height), self.grid(), self.sample_ratio, groups)


class RROIAlign(_RegionPooling, name="_contrib_RROIAlign"):
    """`ROIAlign` of rotated regions: rows of image, centre x and y, width, height, and degrees anticlockwise."""

    pooled_size: Counts
    spatial_scale: Scale
    sampling_ratio: Annotated[int, Within(-math.inf, 1024)] = -1

    region = ("image", "x", "y", "width", "height", "degrees")

    def pool(self, data: Value, image: Value, numbers: list[Value], *others: Value) -> Value:
        x, y, width, height = (number * self.spatial_scale for number in numbers[:4])
        width, height = prim.maximum(width, 1), prim.maximum(height, 1)
        frame = Frame(width * -0.5, height * -0.5, width, height, (x, y, numbers[4] * (math.pi / 180)))
        return regions.align(data, image, frame, self.grid(), self.sampling_ratio)


def whole_pixels(corners: list[Value], scale: float) -> Corners:
    """The outline of the pixels from one corner to the other, in the feature map."""
    left, top, right, bottom = map(rounded, corners)
    return Corners(left * scale, top * scale, (right + 1) * scale, (bottom + 1) * scale)


def _require_groups(shapes: Shapes, output_dim: int, group_size: int) -> Dim:
    fix = "it needs output_dim * group_size * group_size channels"
    shapes.require("data", (UNKNOWN, output_dim * group_size**2, UNKNOWN, UNKNOWN), fix)
    return output_dim


class PSROIPooling(_RegionPooling, name="_contrib_PSROIPooling"):
    """Position-sensitive pooling (R-FCN): cut regions into `pooled_size` by `pooled_size` bins, and average each.

    Each of the `output_dim` output channels has a square of `group_size` by `group_size` input channels, and a bin
    reads the one at its own place. A `group_size` of 0 stands for `pooled_size`. `rois` is as in `ROIPooling`, but
    corners are rounded before they are scaled.
    """

    spatial_scale: Scale
    output_dim: Count
    pooled_size: Count
    group_size: Annotated[int, Within(0)] = 0

    def output_channels(self, shapes: Shapes, channels: Dim) -> Dim:
        return _require_groups(shapes, self.output_dim, self.group_size or self.pooled_size)

    def pool(self, data: Value, image: Value, numbers: list[Value], *others: Value) -> Value:
        side = self.group_size or self.pooled_size
        return regions.mean_pool(data, image, whole_pixels(numbers, self.spatial_scale), self.grid(), (side, side))


class DeformablePSROIPooling(_RegionPooling, name="_contrib_DeformablePSROIPooling"):
    """`PSROIPooling` whose bins move by learned shifts, and are means of `sample_per_part` squared bilinear samples.

    `trans` is (regions, 2 * classes, part_size, part_size): for each class, an x and a y shift for each part of the
    region, in units of `trans_std` times its size. The classes share the output channels evenly. A `part_size` of 0
    stands for `pooled_size`. With `no_trans` there is no such input. Samples outside the image are not counted.
    """

    spatial_scale: Scale
    output_dim: Count
    group_size: Count
    pooled_size: Count
    part_size: Annotated[int, Within(0)] = 0
    sample_per_part: Count = 1
    trans_std: float = 0.0
    no_trans: bool = False

    inputs = ("data", "rois", "trans")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_trans else self.inputs

    def output_channels(self, shapes: Shapes, channels: Dim) -> Dim:
        return _require_groups(shapes, self.output_dim, self.group_size)

    def infer_shapes(self, shapes: Shapes) -> None:
        super().infer_shapes(shapes)
        if self.no_trans:
            return
        parts = self.part_size or self.pooled_size
        wanted = shapes.of_rank("rois", 2)[0], UNKNOWN, parts, parts
        shapes.require("trans", wanted, "give it as (regions, 2 * classes, part_size, part_size)")
        shifts = shapes.of_rank("trans", 4)[1]
        if not divides(2, shifts) or not divides(shifts // 2, self.output_dim):
            raise OperatorError(
                f"trans has {shifts} channels; give two for each class, and let classes divide output_dim"
            )

    def pool(self, data: Value, image: Value, numbers: list[Value], *others: Value) -> Value:
        count, size, samples, side = image.shape[0], self.pooled_size, self.sample_per_part, self.group_size
        (batch, _, height, width), classes = data.shape, others[0].shape[1] // 2 if others else 1
        shape = count, size, size, classes, self.output_dim // classes

        def own(axis: int, dtype: DTypeLike = prim.INDEX) -> Value:
            return prim.iota([n if i == axis else 1 for i, n in enumerate(shape)], axis, dtype)

        def sampling(begin: Value, end: Value, axis: int) -> tuple[Value, Value]:
            """Each bin's first sample, and the step to the next. `axis` is 0 for y and 1 for x."""
            length = prim.maximum(end - begin, 0.1)
            first = own(1 + axis, data.dtype) * (length / size) + begin
            if others:
                parts = (own(i) * (self.part_size or size) / size for i in (1, 2))
                shift = indexing.gather(others[0], [own(0), own(3) * 2 + (1 - axis), *parts])
                first = first + shift * self.trans_std * length
            return first, length / size / samples

        left, top, right, bottom = (
            prim.reshape(x - 0.5, own(0).shape) for x in whole_pixels(numbers, self.spatial_scale)
        )
        axes = sampling(top, bottom, 0), sampling(left, right, 1)
        source = prim.reshape(prim.cast(image, prim.INDEX), own(0).shape)
        table = prim.reshape(regions.grouped(data, (side, side)), (batch, side, side, height, width, *shape[3:]))

        def add_sample(number: Value, carries: list[Value], _: list[Value]) -> control.Turn:
            inside, point = (source >= 0) & (source < batch), []
            places = number / samples, prim.remainder(number, samples)
            for (first, step), place, extent in zip(axes, places, (height, width), strict=True):
                at, last = first + prim.cast(place, data.dtype) * step, prim.full((), extent - 1, data.dtype)
                inside = inside & (at >= -0.5) & (at <= last + 0.5)
                point.append(prim.select(at >= 0, prim.minimum(at, last), 0))
            values = interpolate(table, [source, own(1) * side / size, own(2) * side / size, *point, own(3), own(4)])
            return control.Turn([carries[0] + prim.select(inside, values, 0), carries[1] + prim.cast(inside, np.int32)])

        # A loop, because the gradient of the shifts would otherwise keep every pixel of every sample.
        zeros = prim.full(shape, 0, data.dtype), prim.full((*shape[:4], 1), 0, np.int32)
        sums, counted = control.loop(add_sample, samples**2, zeros).carries
        means = sums / prim.cast(prim.maximum(counted, 1), data.dtype)
        return prim.transpose(prim.reshape(means, (count, size, size, self.output_dim)), (0, 3, 1, 2))
