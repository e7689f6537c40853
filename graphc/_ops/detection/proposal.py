"""The region proposals of Faster R-CNN. Boxes are corners in pixels, and both corners belong to the box."""

import math
from typing import Annotated

from graphc._ir import Value, prim
from graphc._ops.attributes import Count, Within
from graphc._ops.common import widened
from graphc._ops.detection.boxes import Centred, Corners, columns, rows_at, stacked
from graphc._ops.detection.selection import count_of, positions_of, survivors
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, exceeds
from graphc._ops.sorting import top_k_indices
from graphc_runtime import extents


class MultiProposal(Operator, name="_contrib_MultiProposal"):
    """Propose `rpn_post_nms_top_n` regions for each image, as rows of (image, left, top, right, bottom).

    Every `feature_stride` pixels stand a anchors: a square of that side at each of the `ratios` (height over width),
    times each of the `scales`. The second half of `cls_prob` (batch, 2 * a, height, width) scores them. `bbox_pred`
    (batch, 4 * a, height, width) holds their offsets as in `box_decode`, or with `iou_loss` shifts of their corners.
    `im_info` holds each image's height, width and scale. Boxes are clipped to the image. Those whose anchor lies
    outside it, or with a side below `rpn_min_size` times the scale, score -1.

    The best `rpn_pre_nms_top_n` (all, if it is not positive) go through non-maximum suppression at `threshold`. If too
    few remain, they are repeated. `output_score` adds their scores as a second output. The gradient is zero.
    """

    rpn_pre_nms_top_n: int = 6000
    rpn_post_nms_top_n: Count = 300
    threshold: float = 0.7
    rpn_min_size: int = 16
    scales: Annotated[tuple[float, ...], Within(1e-9, 1e9)] = (4.0, 8.0, 16.0, 32.0)
    ratios: Annotated[tuple[float, ...], Within(1e-9, 1e9)] = (0.5, 1.0, 2.0)
    feature_stride: Count = 16
    output_score: bool = False
    iou_loss: bool = False

    inputs = ("cls_prob", "bbox_pred", "im_info")
    floats_only = True

    def check(self) -> None:
        if not self.scales or not self.ratios:
            raise OperatorError("it has no anchors; give at least one scale and one ratio")

    def output_names(self) -> tuple[str, ...]:
        return ("output", "score") if self.output_score else ("output",)

    def infer_shapes(self, shapes: Shapes) -> None:
        anchors = len(self.scales) * len(self.ratios)
        fix = f"there are {anchors} anchors, one for each scale and ratio, and each has two scores and four offsets"
        shapes.require("cls_prob", (UNKNOWN, 2 * anchors, UNKNOWN, UNKNOWN), fix)
        batch, _, height, width = shapes.of_rank("cls_prob", 4)
        shapes.require("bbox_pred", (batch, 4 * anchors, height, width), fix)
        shapes.require("im_info", (batch, 3), "give each image's height, width and scale")
        shapes["output"] = (batch * self.rpn_post_nms_top_n, 5)
        if self.output_score:
            shapes["score"] = (batch * self.rpn_post_nms_top_n, 1)

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        table = self._scored_boxes(*(widened(prim.stop_gradient(x)) for x in inputs))
        (batch, count, _), wanted = table.shape, self.rpn_post_nms_top_n
        k = extents.minimum(self.rpn_pre_nms_top_n, count) if self.rpn_pre_nms_top_n > 0 else count
        ranked = rows_at(table, top_k_indices(columns(table, 5)[4], k, axis=1))
        left, top, right, bottom = columns(ranked)
        covered = Corners(left, top, right + 1, bottom + 1)
        kept = survivors(covered, prim.full(left.shape, True, bool), self.threshold, limit=wanted)
        repeated = prim.remainder(prim.iota((batch, wanted), 1, prim.INDEX), count_of(kept))
        *corners, scores = columns(rows_at(ranked, rows_at(positions_of(kept), repeated)), 5)
        results = stacked([prim.iota(scores.shape, 0, scores.dtype), *corners]), stacked([scores])
        rows = [prim.reshape(x, (batch * wanted, x.shape[2])) for x in results[: self.output_count]]
        return [prim.cast(x, inputs[0].dtype) for x in rows]

    def _anchor_sizes(self) -> tuple[list[float], list[float]]:
        """Widths and heights. Sides are rounded to whole pixels before they are scaled."""
        widths = [math.floor(math.sqrt(math.floor(self.feature_stride**2 / ratio)) + 0.5) for ratio in self.ratios]
        heights = [math.floor(width * ratio + 0.5) for width, ratio in zip(widths, self.ratios, strict=True)]
        return [w * scale for w in widths for scale in self.scales], [h * s for h in heights for s in self.scales]

    def _scored_boxes(self, chances: Value, predicted: Value, images: Value) -> Value:
        """(batch, height * width * anchors, 5): the corners and the score."""
        (batch, _, height, width), dtype, stride = chances.shape, chances.dtype, self.feature_stride
        anchors = len(self.scales) * len(self.ratios)
        scores = prim.transpose(prim.slice_axis(chances, 1, anchors, 2 * anchors), (0, 2, 3, 1))
        offsets = columns(prim.transpose(prim.reshape(predicted, (batch, anchors, 4, height, width)), (0, 3, 4, 1, 2)))
        image_height, image_width, scale = columns(prim.reshape(images, (batch, 1, 1, 1, 3)), 3)

        y, x = (prim.iota((height, width, 1), axis, dtype) for axis in (0, 1))
        sizes = (prim.constant(sides, dtype) for sides in self._anchor_sizes())
        boxes = Centred(x * stride + (stride - 1) / 2, y * stride + (stride - 1) / 2, *sizes)
        if self.iou_loss:
            corners = [corner + shift for corner, shift in zip(_pixels_of(boxes), offsets, strict=True)]
        else:
            corners = list(_pixels_of(boxes.moved(offsets)))
        ends = [image_width - 1, image_height - 1] * 2
        left, top, right, bottom = (prim.maximum(prim.minimum(*pair), 0) for pair in zip(corners, ends, strict=True))

        least = scale * self.rpn_min_size
        small = (right - left + 1 < least) | (bottom - top + 1 < least)
        outside = (y >= prim.floor(image_height / stride)) | (x >= prim.floor(image_width / stride))
        margin = prim.select(small, least / 2, 0)  # MXNet widens a small box, which shows when there are few others.
        scores = prim.select(small | outside, -1, scores)
        table = stacked([left - margin, top - margin, right + margin, bottom + margin, scores])
        return prim.reshape(table, (batch, height * width * anchors, 5))


def _pixels_of(boxes: Centred) -> Corners:
    """The first and last pixel of each box."""
    return boxes._replace(width=boxes.width - 1, height=boxes.height - 1).corners()


class Proposal(MultiProposal, name="_contrib_Proposal"):
    """`MultiProposal` for a batch of one image."""

    def infer_shapes(self, shapes: Shapes) -> None:
        super().infer_shapes(shapes)
        if exceeds(batch := shapes.of_rank("cls_prob", 4)[0], 1):
            raise OperatorError(f"it takes one image, not {batch}; use MultiProposal")
