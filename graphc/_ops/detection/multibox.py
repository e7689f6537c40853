"""The operators of the single-shot detector (SSD). Boxes are corners, in shares of the image. No gradient passes."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from graphc._ir import Value, composites, indexing, prim
from graphc._ops.attributes import Within
from graphc._ops.common import first_position_of, widened
from graphc._ops.detection.boxes import Centred, centres_of, column, columns, corners_of, overlap, rows_at, stacked
from graphc._ops.detection.selection import best_first, count_of, greedy_matches, positions_of, survivors
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, exceeds
from graphc._ops.sorting import argsort
from graphc_runtime import extents

Floats: TypeAlias = tuple[float, ...]

_LEAST_OVERLAP = 1e-6
"""An object that overlaps no free anchor by more than this gets none."""


def _require_count(name: str, numbers: Floats, meaning: str) -> None:
    if len(numbers) != meaning.count(",") + 1:
        raise OperatorError(f"{name} is {numbers}, but must be ({meaning})")


def _best_along(x: Value, axis: int) -> tuple[Value, Value]:
    """The maximum, and where it first occurs."""
    best = prim.reduce_max(x, [axis], keepdims=True)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return prim.reshape(best, shape), prim.cast(prim.reshape(first_position_of(best, x, [axis]), shape), prim.INDEX)


class MultiBoxPrior(Operator, name="_contrib_MultiBoxPrior"):
    """The (1, n, 4) anchor boxes around each pixel of a (batch, channels, height, width) feature map.

    Each pixel gets all `sizes` at the first of the `ratios` (width over height), then the first size at each other
    ratio. A size is a share of the image's height. `steps` are the (y, x) distances between centres, by default one
    pixel, and `offsets` place a centre within its step. `clip` keeps corners from 0 to 1.
    """

    sizes: Floats = (1.0,)
    ratios: Floats = (1.0,)
    clip: bool = False
    steps: Floats = (-1.0, -1.0)
    offsets: Annotated[Floats, Within(0, 1)] = (0.5, 0.5)

    floats_only = True

    def check(self) -> None:
        _require_count("steps", self.steps, "y, x")
        _require_count("offsets", self.offsets, "y, x")
        if not self.sizes or not self.ratios or not all(ratio > 0 for ratio in self.ratios):
            raise OperatorError("it needs at least one size and one ratio, and ratios above 0")
        if self.steps[0] * self.steps[1] < 0:
            raise OperatorError(f"steps is {self.steps}; give both, or -1 for both")

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := shapes["data"]) is not None:
            height, width = shapes.of_rank("data", max(len(data), 4), "(batch, channels, height, width)")[2:4]
            shapes["output"] = (1, height * width * (len(self.sizes) + len(self.ratios) - 1), 4)

    def lower(self, context: Lowering, data: Value) -> Value:
        dtype, grid = widened(data).dtype, (*data.shape[2:4], 1)
        height, width = (prim.full((), n, dtype) for n in grid[:2])
        steps = self.steps if min(self.steps) > 0 else (1 / height, 1 / width)
        y, x = ((prim.iota(grid, axis, dtype) + self.offsets[axis]) * steps[axis] for axis in (0, 1))
        forms = [(size, self.ratios[0]) for size in self.sizes] + [(self.sizes[0], ratio) for ratio in self.ratios[1:]]
        widths = prim.constant([size * math.sqrt(ratio) for size, ratio in forms], dtype) * (height / width)
        heights = prim.constant([size / math.sqrt(ratio) for size, ratio in forms], dtype)
        boxes = prim.reshape(stacked(Centred(x, y, widths, heights).corners()), self.output_shape(data))
        return prim.cast(composites.clip(boxes, 0, 1) if self.clip else boxes, data.dtype)


class MultiBoxTarget(Operator, name="_contrib_MultiBoxTarget"):
    """Match (1, n, 4) anchors to true objects, and give what the detector should predict for each anchor.

    `label` is (batch, objects, 5 or more): a class and four corners. The first class of -1 ends the list. Each object
    takes its best free anchor, and any other anchor takes its best object if they overlap by more than a positive
    `overlap_threshold`. For those anchors `loc_target` (batch, n * 4) holds the offsets of `box_encode` divided by
    `variances`, `loc_mask` holds 1, and `cls_target` (batch, n) holds the class plus 1.

    The other anchors get class 0, the background. With a positive `negative_mining_ratio`, only that many for each
    matched anchor do, but at least `minimum_negative_samples`: of those that overlap every object by less than
    `negative_mining_thresh`, the ones whose logits in `cls_pred` (batch, classes, n) make the background least likely.
    The rest, and all anchors of an image without objects, get `ignore_label`.
    """

    overlap_threshold: float = 0.5
    ignore_label: float = -1.0
    negative_mining_ratio: float = -1.0
    negative_mining_thresh: float = 0.5
    minimum_negative_samples: Annotated[int, Within(0)] = 0
    variances: Floats = (0.1, 0.1, 0.2, 0.2)

    inputs = ("anchor", "label", "cls_pred")
    floats_only = True

    def check(self) -> None:
        _require_count("variances", self.variances, "x, y, width, height")
        if self.negative_mining_ratio > 0 and not self.negative_mining_thresh > 0:
            raise OperatorError("no anchor can be mined as a negative; make negative_mining_thresh positive")

    def output_names(self) -> tuple[str, ...]:
        return ("loc_target", "loc_mask", "cls_target")

    def infer_shapes(self, shapes: Shapes) -> None:
        batch, _, width = shapes.of_rank("label", 3, "(batch, objects, class and corners)")
        if exceeds(5, width):
            raise OperatorError(f"label has {width} numbers for each object; give a class and four corners")
        count = shapes.of_rank("anchor", 3, "(1, anchors, 4)")[1]
        shapes.require("cls_pred", (batch, UNKNOWN, count), "give it as (batch, classes, anchors)")
        batch, _, count = shapes.of_rank("cls_pred", 3)
        shapes.require("anchor", (1, count, 4), "give anchors that the whole batch shares")
        shapes["loc_target"] = shapes["loc_mask"] = (batch, count * 4)
        shapes["cls_target"] = (batch, count)

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        anchor, label, logits = (widened(prim.stop_gradient(x)) for x in inputs)
        (batch, objects, _), count = label.shape, anchor.shape[1]
        places = prim.iota((batch, 1, objects), 2)
        ends = prim.select(prim.equal(prim.reshape(column(label, 0), places.shape), -1), places, objects)
        listed = prim.reduce_min(ends, [2], keepdims=True)
        truths = prim.slice_axis(label, 2, 1, 5)
        pairs = prim.reshape(anchor, (1, count, 1, 4)), prim.reshape(truths, (batch, 1, objects, 4))
        overlaps = prim.select(places < listed, overlap(*map(corners_of, pairs)), -1)

        matches, _ = greedy_matches(overlaps, _LEAST_OVERLAP, objects)
        most, nearest = _best_along(overlaps, 2)
        if self.overlap_threshold > 0:
            matches = prim.select((matches < 0) & (most > self.overlap_threshold), nearest, matches)
        matched, negative = matches >= 0, prim.reshape(listed > 0, (batch, 1))
        if self.negative_mining_ratio > 0:
            negative = negative & self._hardest((matches < 0) & (most < self.negative_mining_thresh), matched, logits)

        offsets = stacked(centres_of(anchor).offsets_to(centres_of(rows_at(truths, matches))))
        mask = stacked([matched] * 4)
        targets = prim.select(mask, offsets / prim.constant(self.variances, label.dtype), 0)
        unmatched = prim.select(negative, 0, prim.constant(self.ignore_label, label.dtype))
        classes = prim.select(matched, rows_at(column(label, 0), matches) + 1, unmatched)
        results = *(prim.reshape(x, (batch, count * 4)) for x in (targets, mask)), classes
        return [prim.cast(x, inputs[0].dtype) for x in results]

    def _hardest(self, eligible: Value, matched: Value, logits: Value) -> Value:
        background = prim.reshape(prim.slice_axis(composites.softmax(logits, [1]), 1, 0, 1), eligible.shape)
        order = argsort(prim.select(eligible, background, math.inf), 1)
        share = prim.cast(prim.cast(count_of(matched), np.float32) * self.negative_mining_ratio, prim.INDEX)
        leading = prim.iota(order.shape, 1, prim.INDEX) < prim.maximum(share, self.minimum_negative_samples)
        return eligible & indexing.scatter("set", prim.zeros_like(eligible), indexing.along(order, 1), leading)


class MultiBoxDetection(Operator, name="_contrib_MultiBoxDetection"):
    """Turn a detector's predictions into (batch, n, 6) rows of class, score and four corners.

    `cls_prob` is (batch, classes, n), `loc_pred` (batch, n * 4) and `anchor` (1, n, 4). An anchor detects its likeliest
    class other than `background_id`, if that scores `threshold` or more; classes are numbered without the background.
    Its box is as in `box_decode`, with `variances` as the factors, and `clip` keeps corners from 0 to 1.

    With `nms_threshold` above 0 and at most 1, detections are sorted by score. One that overlaps a better, kept one by
    that much is dropped, if they have one class or `force_suppress` is set. So are those past a positive `nms_topk`.
    Dropped rows stay in place, so take only the rows whose class is not -1.
    """

    clip: bool = True
    threshold: float = 0.01
    background_id: Annotated[int, Within(0)] = 0
    nms_threshold: float = 0.5
    force_suppress: bool = False
    variances: Floats = (0.1, 0.1, 0.2, 0.2)
    nms_topk: int = -1

    inputs = ("cls_prob", "loc_pred", "anchor")
    floats_only = True

    def check(self) -> None:
        _require_count("variances", self.variances, "x, y, width, height")

    def infer_shapes(self, shapes: Shapes) -> None:
        count = shapes.of_rank("anchor", 3, "(1, anchors, 4)")[1]
        shapes.require("cls_prob", (UNKNOWN, UNKNOWN, count), "give it as (batch, classes, anchors)")
        batch, classes, count = shapes.of_rank("cls_prob", 3)
        if exceeds(self.background_id + 1, classes):
            raise OperatorError(f"background_id is {self.background_id}, but cls_prob has only {classes} classes")
        shapes.require("loc_pred", (batch, count * 4), "give four offsets for each anchor")
        shapes.require("anchor", (1, count, 4), "give anchors that the whole batch shares")
        shapes["output"] = (batch, count, 6)

    def lower(self, context: Lowering, *inputs: Value) -> Value:
        chances, predicted, anchor = (widened(prim.stop_gradient(x)) for x in inputs)
        batch, _, count = chances.shape
        foreground = prim.not_equal(prim.iota(chances.shape, 1), self.background_id)
        scores, best = _best_along(prim.select(foreground & (chances > -1), chances, -math.inf), 1)
        classes = prim.cast(prim.select(best > self.background_id, best - 1, best), scores.dtype)
        offsets = prim.reshape(predicted, (batch, count, 4)) * prim.constant(self.variances, predicted.dtype)
        corners = centres_of(anchor).moved(columns(offsets)).corners()
        table = stacked([classes, scores, *(composites.clip(x, 0, 1) if self.clip else x for x in corners)])

        detected = (scores > -1) & (scores >= self.threshold)
        order = positions_of(detected)
        rows = self._suppressed(table, detected, order) if 0 < self.nms_threshold <= 1 else rows_at(table, order)
        return prim.cast(prim.select(stacked([order >= 0]), rows, -1), inputs[0].dtype)

    def _suppressed(self, table: Value, detected: Value, unsorted: Value) -> Value:
        count = table.shape[1]
        k = extents.minimum(self.nms_topk, count) if self.nms_topk > 0 else count
        order = best_first(column(table, 1), detected, k)
        ranked = rows_at(table, order)
        classes = None if self.force_suppress else prim.cast(column(ranked, 0), np.int32)
        boxes = corners_of(prim.slice_axis(ranked, 2, 2, 6))
        kept = survivors(boxes, order >= 0, self.nms_threshold, classes, at_threshold=True)
        # Past `nms_topk`, MXNet's rows keep what they held before sorting.
        order, kept = (prim.embed(x, (0, 0), detected.shape) for x in (order, kept))
        rows = rows_at(table, prim.select(prim.iota(order.shape, 1) < k, order, unsorted))
        return prim.select(stacked([kept]) | (prim.iota([6], 0) > 0), rows, -1)
