"""Anchors, matching and suppression, against plain loops over boxes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from bound_operator import run

contrib = mx.sym.contrib
VARIANCES = np.array([0.1, 0.1, 0.2, 0.2])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def boxes(rng, *shape):
    start = rng.uniform(-0.1, 0.6, (*shape, 2))
    return np.concatenate([start, start + rng.uniform(0.1, 0.5, (*shape, 2))], -1)


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared and shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def centred(box):
    return np.concatenate([(box[..., :2] + box[..., 2:]) / 2, box[..., 2:] - box[..., :2]], -1)


def decode(offsets, anchors):
    anchors = centred(anchors)
    middle, size = anchors[..., :2] + offsets[..., :2] * anchors[..., 2:], anchors[..., 2:] * np.exp(offsets[..., 2:])
    return np.concatenate([middle - size / 2, middle + size / 2], -1)


def suppress(rows, order, threshold, by_class):
    """Rows are (class, score, *box)."""
    kept = []
    for i in order:
        if not any(iou(rows[i, 2:], rows[j, 2:]) > threshold for j in kept if not by_class or rows[i, 0] == rows[j, 0]):
            kept.append(i)
    return kept


def match(scores, threshold):
    of_row, of_column = np.full(scores.shape[0], -1), np.full(scores.shape[1], -1)
    for i, j in zip(*np.unravel_index(np.argsort(-scores, None, kind="stable"), scores.shape), strict=True):
        if scores[i, j] > threshold and of_row[i] < 0 and of_column[j] < 0:
            of_row[i], of_column[j] = j, i
    return of_row, of_column


def test_iou_pairs_every_box_with_every_other(rng):
    a, b = boxes(rng, 2, 3), boxes(rng, 5)
    b[0] = a[0, 0] = 0  # Two boxes without an area must not give 0 / 0.
    want = [[[iou(p, q) for q in b] for p in row] for row in a]
    assert_allclose(run(contrib.box_iou, centred(a), centred(b), format="center")[0], want, atol=1e-12)


def test_decoding_undoes_encoding(rng):
    anchors, truths, matches = boxes(rng, 1, 7), boxes(rng, 1, 3), rng.integers(0, 3, (1, 7))
    samples = np.array([[1, 1, 0, 1, -1, 1, 1.0]])
    targets, mask = run(contrib.box_encode, samples, matches * 1.0, anchors, truths, np.zeros(4), VARIANCES)
    chosen = samples > 0
    assert_array_equal(mask, np.repeat(chosen[..., None], 4, -1))
    assert not targets[~chosen].any()
    assert_allclose(decode(targets * VARIANCES, anchors)[chosen], truths[0, matches[chosen]])
    (decoded,) = run(contrib.box_decode, targets, anchors, std0=0.1, std1=0.1, std2=0.2, std3=0.2, format="corner")
    assert_allclose(decoded[chosen], truths[0, matches[chosen]])


@pytest.mark.parametrize(("topk", "force"), [(-1, True), (12, False)])
def test_nms_keeps_the_best_rows_and_sends_their_gradients_back(rng, topk, force):
    for batch, count in ((2, 9), (3, 70), (5, 83)):
        scores = rng.integers(0, 9, (batch, count, 1)) / 8  # With many ties.
        data = np.concatenate([rng.integers(0, 3, scores.shape), scores, boxes(rng, batch, count)], -1)
        data[0, 0, 1], data[1, :, 1] = np.nan, 0
        head, want, want_grad = rng.normal(size=data.shape), np.full(data.shape, -1.0), np.zeros(data.shape)
        for image, rows in enumerate(data):
            order = [i for i in np.argsort(-rows[:, 1], kind="stable") if rows[i, 1] > 0.2 and rows[i, 0] != 1]
            kept = suppress(rows, order if topk < 0 else order[:topk], 0.3, not force)
            want[image, : len(kept)], want_grad[image, kept] = rows[kept], head[image, : len(kept)]
        settings = {"overlap_thresh": 0.3, "valid_thresh": 0.2, "id_index": 0, "background_id": 1}
        (got,), (grad,) = run(
            contrib.box_nms, data, heads=[head], passes=3, topk=topk, force_suppress=force, **settings
        )
        assert_array_equal(got, want)
        assert_allclose(grad, 3 * want_grad)


def test_nms_converts_boxes_that_start_left_of_the_image():
    data = np.array([[-2, -2, 4, 2, 0.5], [-2, -2, 4, 2, 0.25]], np.float16)
    (got,) = run(contrib.box_nms, data, coord_start=0, score_index=4, out_format="center")
    assert_array_equal(got, [[1, 0, 6, 4, 0.5], [-1] * 5])


@pytest.mark.parametrize("sign", [1, -1])
def test_matching_takes_the_best_pairs_first_and_the_first_of_equals(rng, sign):
    for shape in ((2, 9, 4), (3, 5, 11)):
        scores = rng.integers(0, 6, shape).astype(np.float32)
        got = run(contrib.bipartite_matching, scores * sign, threshold=2 * sign, is_ascend=sign < 0)
        for found, want in zip(got, zip(*(match(x, 2) for x in scores), strict=True), strict=True):
            assert_array_equal(found, want)


def test_priors_surround_each_pixel():
    for height, width in ((2, 3), (5, 4)):
        (got,) = run(contrib.MultiBoxPrior, np.zeros((1, 1, height, width)), sizes=(0.5, 0.2), ratios=(1, 4))
        pixels = itertools.product(range(height), range(width), [(0.5, 0.5), (0.2, 0.2), (1, 0.25)])
        want = [((x + 0.5) / width, (y + 0.5) / height, w * height / width, h) for y, x, (w, h) in pixels]
        assert_allclose(centred(got[0]), want)


@pytest.mark.parametrize("least", [0, 30])
def test_targets_match_objects_and_mine_the_hardest_negatives(rng, least):
    anchors, logits = boxes(rng, 1, 90), rng.normal(size=(3, 4, 90))
    label = np.concatenate([rng.integers(0, 3, (3, 5, 1)), boxes(rng, 3, 5)], -1)
    label[0, 0, 0] = label[1, 2, 0] = -1
    settings = {"negative_mining_ratio": 1.5, "minimum_negative_samples": least, "ignore_label": -7}
    targets, mask, classes = run(contrib.MultiBoxTarget, anchors, label, logits, **settings)
    assert_array_equal(classes[0], -7)
    assert not mask[0].any()
    for image, truths in ((1, label[1, :2]), (2, label[2])):
        overlaps = np.array([[iou(anchor, truth[1:]) for truth in truths] for anchor in anchors[0]])
        first = match(overlaps, 1e-6)[0]
        matches = np.where((first < 0) & (overlaps.max(1) > 0.5), overlaps.argmax(1), first)
        found = matches >= 0
        background = np.exp(logits[image, 0]) / np.exp(logits[image]).sum(0)
        want = np.where(found, truths[matches, 0] + 1, -7)
        want[[i for i in np.argsort(background) if not found[i]][: max(int(found.sum() * 1.5), least)]] = 0
        assert_array_equal(classes[image], want)
        assert_array_equal(mask[image], np.repeat(found, 4))
        assert_allclose(
            decode(targets[image].reshape(-1, 4) * VARIANCES, anchors[0])[found], truths[matches[found], 1:]
        )


@pytest.mark.parametrize(("background", "topk"), [(0, -1), (1, 15)])
def test_detections_are_decoded_sorted_and_suppressed(rng, background, topk):
    anchors, chances, offsets = boxes(rng, 1, 40), rng.uniform(size=(2, 4, 40)), rng.normal(size=(2, 160))
    settings = {"threshold": 0.6, "nms_threshold": 0.3, "background_id": background, "nms_topk": topk}
    (got,) = run(contrib.MultiBoxDetection, chances, offsets, anchors, **settings)
    for image, objects in enumerate(np.delete(chances, background, 1)):
        found = decode(offsets[image].reshape(-1, 4) * VARIANCES, anchors[0]).clip(0, 1)
        rows = np.c_[objects.argmax(0), objects.max(0), found]
        order = [i for i in np.argsort(-rows[:, 1]) if rows[i, 1] >= 0.6]
        kept = suppress(rows, order if topk < 0 else order[:topk], 0.3, by_class=True)
        assert_allclose(got[image][got[image, :, 0] >= 0], rows[kept])
        assert_array_equal(got[image, len(order) :], -1)


def test_proposals_are_the_best_separate_boxes_repeated_to_fill_the_output(rng):
    for height, width in ((3, 4), (5, 3)):
        chances, offsets = rng.uniform(size=(2, 4, height, width)), rng.normal(0, 0.2, (2, 8, height, width))
        images = np.array([[height * 16, width * 16, 1.0]] * 2)
        settings = {"rpn_pre_nms_top_n": 20, "rpn_post_nms_top_n": 14, "threshold": 0.3, "rpn_min_size": 1}
        got = run(
            contrib.MultiProposal, chances, offsets, images, scales=(2,), ratios=(0.5, 1), output_score=True, **settings
        )
        for image in range(2):
            rows = []
            for y, x, (a, size) in itertools.product(range(height), range(width), enumerate([(46, 24), (32, 32)])):
                middle, half = np.array([x, y]) * 16 + 8, np.array(size) / 2
                box = decode(offsets[image, 4 * a : 4 * a + 4, y, x], np.r_[middle - half, middle + half])
                pixels = (box - [0, 0, 1, 1]).clip(0, [width * 16 - 1, height * 16 - 1] * 2)
                rows.append([image, chances[image, 2 + a, y, x], *pixels])
            rows = np.array(rows)
            kept = suppress(np.add(rows, [0, 0, 0, 0, 1, 1]), np.argsort(-rows[:, 1])[:20], 0.3, by_class=False)
            want = rows[np.resize(kept, 14)]
            assert_allclose(got[0].reshape(2, 14, 5)[image], np.delete(want, 1, 1))
            assert_array_equal(got[1].reshape(2, 14)[image], want[:, 1])


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("box_nms", [(2, 9, 5)], {}, "a row has 5 numbers"),
        ("box_nms", [(2, 9, 6)], {"score_index": 3}, "among the four coordinates"),
        ("box_iou", [(2, 4), (3, 5)], {}, "four numbers for each box"),
        ("MultiBoxPrior", [(1, 1, 2, 2)], {"steps": (1,)}, r"must be \(y, x\)"),
        ("MultiBoxTarget", [(1, 9, 4), (2, 3, 4), (2, 3, 9)], {}, "a class and four corners"),
        ("MultiBoxDetection", [(2, 3, 9), (2, 35), (1, 9, 4)], {}, "four offsets for each anchor"),
        ("Proposal", [(2, 24, 3, 3), (2, 48, 3, 3), (2, 3)], {}, "use MultiProposal"),
        ("Proposal", [(1, 18, 3, 3), (1, 36, 3, 3), (1, 3)], {}, "there are 12 anchors"),
    ],
)
def test_misfits_are_refused_with_their_cause(name, shapes, attributes, message):
    with pytest.raises(mx.MXNetError, match=message):
        run(getattr(contrib, name), *map(np.zeros, shapes), **attributes)
