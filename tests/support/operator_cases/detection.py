"""Regions of interest, anchors and boxes."""

import numpy as np

from operator_cases.table import Case, fixed, generates

_CHOOSES = "it chooses or codes boxes, and by definition passes no gradient"


def _boxes(d, *shape):
    corner = d.within(0, 0.55, *shape, 2)
    return np.concatenate([corner, corner + d.within(0.15, 0.45, *shape, 2)], -1)


def _regions(d, channels):
    """Features, regions of which some cross the border, and the scale between them."""
    x, scale, count = d.normal(d.int(1, 2), channels, *d.ints(2, 4, 9)), d.pick(1, 0.5, 0.25), d.int(1, 4)
    boxes = (_boxes(d, count) * 1.4 - 0.15) * np.tile(x.shape[:1:-1], 2) / scale
    return x, fixed(np.hstack([d.indices(0, len(x) - 1, count, 1), boxes])), scale


@generates("ROIPooling")
def roi_pooling(d):
    x, regions, scale = _regions(d, d.int(1, 3))
    return Case(x, regions, pooled_size=d.ints(2, 1, 3), spatial_scale=scale)


@generates("_contrib_ROIAlign")
def roi_align(d):
    size, sensitive = d.ints(2, 1, 3), d.flag()
    x, regions, scale = _regions(d, d.int(1, 2) * (size[0] * size[1] if sensitive else 1))
    attrs = d.some(sample_ratio=d.pick(-1, 1, 2), aligned=d.flag())
    return Case(x, regions, pooled_size=size, spatial_scale=scale, position_sensitive=sensitive, **attrs)


@generates("_contrib_RROIAlign")
def rotated_roi_align(d):
    x, regions, scale = _regions(d, d.int(1, 3))
    low, high = regions[:, 1:3], regions[:, 3:]
    rotated = fixed(np.hstack([regions[:, :1], (low + high) / 2, high - low, d.within(-90, 90, len(regions), 1)]))
    return Case(x, rotated, pooled_size=d.ints(2, 1, 3), spatial_scale=scale, **d.some(sampling_ratio=d.int(1, 2)))


@generates("_contrib_PSROIPooling", "_contrib_DeformablePSROIPooling")
def position_sensitive_pooling(d):
    outputs, group, size = d.int(1, 2), d.int(1, 3), d.int(1, 3)
    x, regions, scale = _regions(d, outputs * group**2)
    attrs = {"spatial_scale": scale, "output_dim": outputs, "group_size": group, "pooled_size": size}
    if "Deformable" not in d.name:
        return Case(x, regions, **attrs)
    attrs |= d.some(sample_per_part=d.int(1, 3))
    if not d.int(0, 3):
        return Case(x, regions, no_trans=True, **attrs)
    parts = d.int(1, 3)
    shifts = d.normal(len(regions), 2 * d.pick(1, outputs), parts, parts)
    return Case(x, regions, shifts, part_size=parts, trans_std=d.real(0.05, 0.2), **attrs)


@generates("_contrib_MultiBoxPrior", no_gradient="it reads only its input's shape")
def priors(d):
    sizes, ratios = (tuple(d.real(low, high) for _ in range(d.int(1, 3))) for low, high in ((0.1, 0.9), (0.4, 2.5)))
    attrs = d.some(clip=d.flag(), steps=(d.real(0.1, 0.3), d.real(0.1, 0.3)), offsets=(d.real(0, 1), d.real(0, 1)))
    return Case(d.data(4, 4), sizes=sizes, ratios=ratios, **attrs)


def _variances(d):
    return d.some(variances=tuple(d.real(0.1, 0.3) for _ in range(4)))


@generates("_contrib_MultiBoxTarget", no_gradient=_CHOOSES)
def targets(d):
    batch, anchors, objects, classes = d.int(1, 3), d.int(6, 24), d.int(1, 4), d.int(2, 4)
    labels = np.concatenate([d.indices(0, classes - 2, batch, objects, 1), _boxes(d, batch, objects)], -1)
    labels[np.arange(objects) >= d.indices(0, objects, batch, 1)] = -1
    attrs = d.some(overlap_threshold=d.real(0.2, 0.6), ignore_label=-2, negative_mining_ratio=d.real(0.5, 3))
    attrs |= d.some(negative_mining_thresh=d.real(0.3, 0.6), minimum_negative_samples=d.int(0, 3))
    return Case(_boxes(d, 1, anchors), np.array(labels), d.normal(batch, classes, anchors), **attrs, **_variances(d))


@generates("_contrib_MultiBoxDetection", no_gradient=_CHOOSES)
def detections(d):
    batch, anchors, classes = d.int(1, 2), d.int(3, 20), d.int(2, 4)
    scores = np.exp(d.normal(batch, classes, anchors))
    attrs = d.some(clip=d.flag(), threshold=d.real(0.01, 0.4), nms_threshold=d.real(0.1, 0.7))
    attrs |= d.some(force_suppress=d.flag(), nms_topk=d.int(1, anchors)) | _variances(d)
    return Case(scores / scores.sum(1, keepdims=True), d.normal(batch, anchors * 4), _boxes(d, 1, anchors), **attrs)


@generates("_contrib_Proposal", "_contrib_MultiProposal", no_gradient=_CHOOSES)
def proposals(d):
    batch, (height, width), stride = d.int(1, 1 + ("Multi" in d.name)), d.ints(2, 2, 5), d.pick(8, 16)
    scales, ratios = (1, 2, 4)[: d.int(1, 3)], (0.5, 1, 2)[d.int(0, 2) :]
    anchors = len(scales) * len(ratios)
    scores, deltas = d.within(0, 1, batch, 2 * anchors, height, width), d.normal(batch, 4 * anchors, height, width) / 4
    sizes = fixed([[height * stride - d.int(0, 5), width * stride - d.int(0, 5), d.pick(1, 0.5)]] * batch)
    attrs = {"rpn_pre_nms_top_n": d.int(4, 40), "rpn_post_nms_top_n": d.int(1, 12), "rpn_min_size": d.int(1, 4)}
    attrs |= d.some(threshold=d.real(0.3, 0.8), output_score=d.flag(), iou_loss=d.flag())
    return Case(scores, deltas, sizes, scales=scales, ratios=ratios, feature_stride=stride, **attrs)


@generates("_contrib_box_nms")
def suppression(d):
    shape = (*d.ints(d.int(0, 2), 1, 2), d.int(1, 12))
    boxes = np.concatenate([d.within(0, 1, *shape, 1), _boxes(d, *shape)], -1)
    attrs = d.some(overlap_thresh=d.real(0.05, 0.5), valid_thresh=d.real(0, 0.4), topk=d.int(1, 8))
    attrs |= d.some(force_suppress=d.flag(), background_id=d.int(0, 1))
    attrs |= d.some(in_format=d.pick("corner", "center"), out_format=d.pick("corner", "center"))
    classes = np.asarray(d.indices(0, 2, *shape, 1)) + 0.25  # Clear of where a class is rounded to the next.
    if d.flag():
        return Case(np.concatenate([classes, boxes], -1), id_index=0, **attrs)
    return Case(boxes, score_index=0, coord_start=1, **attrs)


@generates("_contrib_box_iou", no_gradient=_CHOOSES)
def overlaps(d):
    return Case(_boxes(d, *d.shape(1, 2)), _boxes(d, *d.shape(1, 2)), **d.some(format=d.pick("corner", "center")))


@generates("_contrib_bipartite_matching", no_gradient=_CHOOSES)
def matching(d):
    return Case(d.within(0, 1, *d.shape(2)), threshold=d.real(0.1, 0.8), **d.some(is_ascend=d.flag(), topk=d.int(1, 4)))


@generates("_contrib_box_encode", no_gradient=_CHOOSES)
def encode(d):
    batch, anchors, objects = d.ints(3, 1, 5)
    chosen = d.indices(-1, 1, batch, anchors), d.indices(0, objects - 1, batch, anchors)
    return Case(*chosen, _boxes(d, batch, anchors), _boxes(d, batch, objects), d.normal(4), d.within(0.1, 1, 4))


@generates("_contrib_box_decode")
def decode(d):
    batch, anchors = d.ints(2, 1, 5)
    attrs = d.some(
        **{f"std{i}": d.real(0.1, 1) for i in range(4)}, clip=d.real(0.1, 1), format=d.pick("corner", "center")
    )
    return Case(d.normal(batch, anchors, 4), _boxes(d, 1, anchors), **attrs)
