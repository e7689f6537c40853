"""Operators on lists of boxes: overlap, encoding, suppression and matching."""

from typing import Annotated

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import Within
from graphc._ops.common import widened
from graphc._ops.detection.boxes import Format, centres_of, column, columns, corners_of, overlap, rows_at, stacked
from graphc._ops.detection.selection import best_first, greedy_matches, positions_of, survivors
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, Dims, OperatorError, Shapes, exceeds
from graphc_runtime import extents


def _of_two_axes_or_more(shapes: Shapes, slot: str, meaning: str) -> Dims | None:
    dims = shapes[slot]
    return None if dims is None else shapes.of_rank(slot, max(len(dims), 2), f"or more {meaning}")


def _require_boxes(shapes: Shapes, slot: str, leading: Dims) -> None:
    shapes.require(slot, (*leading, 4), "give four numbers for each box")


class BoxIou(Operator, name="_contrib_box_iou"):
    """The intersection over union of each box of `lhs` (*a, 4) with each of `rhs` (*b, 4), of shape (*a, *b).

    A box is (left, top, right, bottom) in the "corner" `format`, and (x, y, width, height) in "center". The gradient
    is zero.
    """

    format: Format = "corner"

    inputs = ("lhs", "rhs")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        lhs, rhs = (_of_two_axes_or_more(shapes, slot, "(boxes and their four numbers)") for slot in self.inputs)
        if lhs is not None and rhs is not None:
            _require_boxes(shapes, "lhs", lhs[:-1])
            _require_boxes(shapes, "rhs", rhs[:-1])
            shapes["output"] = lhs[:-1] + rhs[:-1]

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        spread = prim.reshape(lhs, (*lhs.shape[:-1], *[1] * (rhs.ndim - 1), 4))
        shares = overlap(*(corners_of(widened(boxes), self.format) for boxes in (spread, rhs)))
        return prim.stop_gradient(prim.cast(shares, lhs.dtype))


class BoxDecode(Operator, name="_contrib_box_decode"):
    """Turn (batch, n, 4) predicted offsets from (1, n, 4) `anchors` into boxes of (left, top, right, bottom).

    The offsets are first multiplied by `std0` to `std3`. The first two then shift the anchor's centre by shares of its
    size. The other two, capped at `clip` if that is positive, are logarithms of factors for its width and height.
    `format` is that of the anchors, as in `box_iou`.
    """

    std0: float = 1.0
    std1: float = 1.0
    std2: float = 1.0
    std3: float = 1.0
    clip: float = -1.0
    format: Format = "center"

    inputs = ("data", "anchors")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        batch, count, _ = shapes.of_rank("data", 3, "(batch, boxes, 4)")
        _require_boxes(shapes, "data", (batch, count))
        shapes.require("anchors", (1, count, 4), "give one anchor for each box, which the whole batch shares")
        shapes.unify("data", "output")

    def lower(self, context: Lowering, data: Value, anchors: Value) -> Value:
        stds = self.std0, self.std1, self.std2, self.std3
        offsets = [offset * std for offset, std in zip(columns(widened(data)), stds, strict=True)]
        if self.clip > 0:
            offsets[2:] = (prim.minimum(offset, self.clip) for offset in offsets[2:])
        return prim.cast(stacked(centres_of(widened(anchors), self.format).moved(offsets).corners()), data.dtype)


class BoxEncode(Operator, name="_contrib_box_encode"):
    """The offsets that `box_decode` would turn into the true boxes, and a mask of the anchors that have one.

    `anchors` (batch, n, 4) and `refs` (batch, m, 4) hold corners. Where `samples` (batch, n) is above 0.5, `matches`
    names the anchor's box in `refs`, the target is `(offsets - means) / stds` and the mask is 1. Elsewhere both are 0.
    The gradient is zero.
    """

    inputs = ("samples", "matches", "anchors", "refs", "means", "stds")
    floats_only = True

    def output_names(self) -> tuple[str, ...]:
        return ("output0", "output1")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("samples", "matches")
        batch, count = shapes.of_rank("samples", 2, "(batch, anchors)")
        _require_boxes(shapes, "anchors", (batch, count))
        _require_boxes(shapes, "refs", (batch, UNKNOWN))
        shapes["means"] = shapes["stds"] = (4,)
        shapes.unify("anchors", "output0", "output1")
        shapes["samples"] = shapes["matches"] = shapes.of_rank("anchors", 3)[:2]

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        samples, matches, anchors, refs, means, stds = map(widened, inputs)
        goals = centres_of(rows_at(refs, prim.cast(matches, prim.INDEX)))
        targets = (stacked(centres_of(anchors).offsets_to(goals)) - means) / stds
        mask = stacked([samples > 0.5] * 4)
        return [prim.stop_gradient(prim.cast(x, inputs[0].dtype)) for x in (prim.select(mask, targets, 0), mask)]


class BoxNms(Operator, name="_contrib_box_nms", aliases=("_contrib_box_non_maximum_suppression",)):
    """Non-maximum suppression of (..., boxes, numbers) data: the kept rows come first, best first, then rows of -1.

    A row has its score at `score_index`, its box from `coord_start` on and, unless that is -1, its class at
    `id_index`. Rows take part if they score above `valid_thresh` and are not of class `background_id`, and then only
    the `topk` best, unless that is negative. A box is dropped if its intersection over union with a better, kept box
    is above `overlap_thresh`, and they have one class or `force_suppress` is set. `topk=0` leaves the data as it is.

    `in_format` and `out_format` are as `format` in `box_iou`. Gradients go back to the rows that were kept.
    """

    overlap_thresh: float = 0.5
    valid_thresh: float = 0.0
    topk: int = -1
    coord_start: Annotated[int, Within(0)] = 2
    score_index: Annotated[int, Within(0)] = 1
    id_index: int = -1
    background_id: int = -1
    force_suppress: bool = False
    in_format: Format = "corner"
    out_format: Format = "corner"

    floats_only = True

    def check(self) -> None:
        for name, at in (("score_index", self.score_index), ("id_index", self.id_index)):
            if self.coord_start <= at < self.coord_start + 4:
                raise OperatorError(f"{name} {at} lies among the four coordinates from coord_start; correct either")
        if self.id_index == self.score_index:
            raise OperatorError("id_index equals score_index; use id_index=-1 for rows without a class")

    def output_names(self) -> tuple[str, ...]:
        return ("output0",)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        data = _of_two_axes_or_more(shapes, "data", "(boxes and their numbers)")
        needed = max(self.coord_start + 4, self.score_index + 1, self.id_index + 1)
        if data is not None and exceeds(needed, data[-1]):
            raise OperatorError(
                f"a row has {data[-1]} numbers, but coord_start, score_index and id_index need {needed}; correct them"
            )

    def lower(self, context: Lowering, data: Value) -> Value:
        if self.topk == 0:
            return data
        *leading, count, width = data.shape
        table = prim.reshape(widened(data), (extents.product(leading), count, width))
        scores = column(table, self.score_index)
        eligible = scores > self.valid_thresh
        if self.id_index >= 0:
            eligible = eligible & prim.not_equal(column(table, self.id_index), self.background_id)
        order = best_first(scores, eligible, count if self.topk < 0 else extents.minimum(self.topk, count))

        ranked = rows_at(table, order)
        by_class = self.id_index >= 0 and not self.force_suppress
        classes = prim.cast(column(ranked, self.id_index), np.int32) if by_class else None
        boxes = corners_of(self._boxes_in(ranked), self.in_format)
        kept = positions_of(survivors(boxes, order >= 0, self.overlap_thresh, classes))
        rows = prim.select(stacked([kept >= 0]), self._in_out_format(rows_at(ranked, kept)), -1)
        return prim.cast(prim.reshape(prim.embed(rows, (0, 0, 0), table.shape, fill=-1), data.shape), data.dtype)

    def _boxes_in(self, rows: Value) -> Value:
        return prim.slice_axis(rows, 2, self.coord_start, self.coord_start + 4)

    def _in_out_format(self, rows: Value) -> Value:
        if self.in_format == self.out_format:
            return rows
        convert = corners_of if self.out_format == "corner" else centres_of
        before = prim.slice_axis(rows, 2, 0, self.coord_start)
        after = prim.slice_axis(rows, 2, self.coord_start + 4, rows.shape[2])
        parts = before, stacked(convert(self._boxes_in(rows), self.in_format)), after
        return prim.concat([part for part in parts if part.shape[2] != 0], 2)


class BipartiteMatching(Operator, name="_contrib_bipartite_matching"):
    """Pair off the rows and columns of (..., rows, columns) scores greedily, best remaining pair first.

    The outputs are each row's column and each column's row, or -1. A pair needs a score above `threshold`; with
    `is_ascend`, low scores are best and it needs one below. As in MXNet, a positive `topk` allows `topk + 1` pairs.
    The gradient is zero.
    """

    is_ascend: bool = False
    threshold: float
    topk: int = -1

    floats_only = True

    def output_names(self) -> tuple[str, ...]:
        return ("output0", "output1")

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := _of_two_axes_or_more(shapes, "data", "(rows and columns)")) is not None:
            shapes["output0"], shapes["output1"] = data[:-1], (*data[:-2], data[-1])

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        *leading, rows, count = data.shape
        scores = prim.reshape(widened(data), (extents.product(leading), rows, count))
        sign = -1 if self.is_ascend else 1
        matches = greedy_matches(scores * sign, self.threshold * sign, self.topk + 1 if self.topk > 0 else rows)
        return [prim.cast(prim.reshape(x, (*leading, x.shape[1])), data.dtype) for x in matches]
