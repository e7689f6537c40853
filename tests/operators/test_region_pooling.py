"""Pooling over regions of interest, against one bin at a time in numpy."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from bound_operator import run

contrib = mx.sym.contrib
# Inside, across the border, wholly outside, smaller than a pixel, and on images that the batch lacks.
ROIS = np.array(
    [
        [0, 1.2, 2.7, 13.1, 11.3],
        [1, -6.2, 5, 25.4, 19.9],
        [1, 60, 60, 70, 70],
        [0, 5, 5, 5.2, 5.2],
        [-1, 1, 1, 9, 9],
        [7, 1, 1, 9, 9],
    ]
)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def nearest(x):
    return np.sign(x) * np.floor(np.abs(x) + 0.5)


def bilinear(plane, y, x):
    along_x = [np.interp(x, range(plane.shape[1]), row) for row in plane]
    return np.interp(y, range(plane.shape[0]), along_x)


def by_bins(data, rois, shape, pool):
    """`pool(image, roi, n, channel, row, column)` gives one bin."""
    want = np.zeros((len(rois), *shape))
    for n, channel, row, column in np.ndindex(want.shape):
        if 0 <= rois[n, 0] < len(data):
            want[n, channel, row, column] = pool(data[int(rois[n, 0])], rois[n, 1:], n, channel, row, column)
    return want


def check(operator, data, *others, want, **attributes):
    """Each pooling is linear in the pixels that it reads, so its gradient must give the same inner product."""
    head = normal(*want.shape)
    (got,), (grad,) = run(operator, data, *others, heads=[head], passes=3, spatial_scale=0.5, **attributes)
    assert_allclose(got, want, atol=1e-12)
    assert_allclose((grad * data).sum(), 3 * (head * want).sum())


def window(plane, origin, size, row, column):
    begin, end = np.floor(origin + size * [column, row]), np.ceil(origin + size * [column + 1, row + 1])
    (left, top), (right, bottom) = begin.clip(0).astype(int), end.clip(0).astype(int)
    return plane[top:bottom, left:right]


def test_max_pooling():
    def pool(image, roi, n, channel, row, column):
        roi = nearest(roi * 0.5)
        pixels = window(image[channel], roi[:2], (roi[2:] - roi[:2] + 1) / [4, 2], row, column)
        return pixels.max() if pixels.size else 0

    for data in (normal(2, 3, 9, 11) - 9, normal(3, 5, 7, 8)):
        check(mx.sym.ROIPooling, data, ROIS, want=by_bins(data, ROIS, (data.shape[1], 2, 4), pool), pooled_size=(2, 4))


def test_the_first_maximum_of_a_bin_gets_its_gradient():
    data, rois = np.ones((1, 1, 2, 2), np.float16), np.array([[0, 0, 0, 1, 1]], np.float16)
    _, (grad,) = run(mx.sym.ROIPooling, data, rois, heads=[[[[[5]]]]], pooled_size=(1, 1), spatial_scale=1)
    assert_array_equal(grad[0, 0], [[5, 0], [0, 0]])


def sampled(plane, size, place, samples, to_image):
    counts = [samples if samples > 0 else math.ceil(side) for side in size]
    steps = itertools.product(*((np.arange(count) + 0.5) / count for count in counts))
    points = [to_image(np.add(place, step) * size) for step in steps]
    inside = [(x, y) for x, y in points if -1 <= x <= plane.shape[1] and -1 <= y <= plane.shape[0]]
    return sum(bilinear(plane, y, x) for x, y in inside) / len(points)


@pytest.mark.parametrize("samples", [-1, 2])
@pytest.mark.parametrize(("aligned", "sensitive"), [(False, True), (True, False)])
def test_aligned_pooling(samples, aligned, sensitive):
    def pool(image, roi, n, channel, row, column):
        size = np.maximum((roi[2:] - roi[:2]) * 0.5, 0 if aligned else 1) / [3, 2]
        plane = image[channel * 6 + row * 3 + column if sensitive else channel]
        return sampled(plane, size, (column, row), samples, lambda at: at + roi[:2] * 0.5 - 0.5 * aligned)

    for data in (normal(2, 6, 9, 11), normal(3, 36, 5, 4)):
        want = by_bins(data, ROIS, (data.shape[1] // (6 if sensitive else 1), 2, 3), pool)
        settings = {"sample_ratio": samples, "aligned": aligned, "position_sensitive": sensitive}
        check(contrib.ROIAlign, data, ROIS, want=want, pooled_size=(2, 3), **settings)


@pytest.mark.parametrize("samples", [-1, 2])
def test_rotated_pooling(samples):
    def pool(image, roi, n, channel, row, column):
        size, cos, sin = roi[2:4] * 0.5, math.cos(math.radians(roi[4])), math.sin(math.radians(roi[4]))
        turn = np.array([[cos, sin], [-sin, cos]])
        return sampled(
            image[channel], size / 2, (column, row), samples, lambda at: turn @ (at - size / 2) + roi[:2] / 2
        )

    data, rois = normal(2, 3, 9, 11), np.array([[0, 9, 8, 12, 5, 30], [1, 70, -20, 190, 41, 200.0]])
    want = by_bins(data, rois, (3, 2, 2), pool)
    check(contrib.RROIAlign, data, rois, want=want, pooled_size=(2, 2), sampling_ratio=samples)


def test_vast_and_undefined_regions_finish():
    rois = np.array([[0, -1e15, -1e15, 1e15, 1e15], [0, np.nan, 0, np.inf, 4], [np.nan, -np.inf, 0, 3, np.nan]])
    (got,) = run(contrib.ROIAlign, np.ones((1, 2, 5, 5)), rois, pooled_size=(2, 3), spatial_scale=0.5, aligned=True)
    assert_allclose(got, 0, atol=1e-20)


def test_position_sensitive_pooling():
    def pool(image, roi, n, channel, row, column):
        roi = np.add(nearest(roi), [0, 0, 1, 1]) * 0.5
        plane = image[channel * 4 + row // 2 * 2 + column // 2]
        pixels = window(plane, roi[:2], (roi[2:] - roi[:2]) / 4, row, column)
        return pixels.mean() if pixels.size else 0

    data = normal(2, 12, 9, 11)
    want = by_bins(data, ROIS, (3, 4, 4), pool)
    check(contrib.PSROIPooling, data, ROIS, want=want, output_dim=3, pooled_size=4, group_size=2)


def test_deformable_pooling():
    def pool(image, roi, n, channel, row, column):
        roi = np.add(nearest(roi), [0, 0, 1, 1]) * 0.5 - 0.5
        size, kind = roi[2:] - roi[:2], channel // 2
        first = (
            roi[:2] + size / 4 * [column, row] + shifts[n, 2 * kind : 2 * kind + 2, row // 2, column // 2] * size / 8
        )
        points = [first + size / 8 * step for step in itertools.product(range(2), repeat=2)]
        plane = image[channel * 4 + row // 2 * 2 + column // 2]
        inside = [bilinear(plane, y, x) for x, y in points if -0.5 <= x <= 10.5 and -0.5 <= y <= 8.5]
        return np.mean(inside or 0)

    data, shifts = normal(2, 16, 9, 11), normal(len(ROIS), 4, 2, 2)
    settings = {"output_dim": 4, "group_size": 2, "pooled_size": 4, "part_size": 2, "sample_per_part": 2}
    want = by_bins(data, ROIS, (4, 4, 4), pool)
    check(contrib.DeformablePSROIPooling, data, ROIS, shifts, want=want, trans_std=0.125, **settings)


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("ROIAlign", {"pooled_size": (2,)}, r"must be \(height, width\)"),
        ("ROIAlign", {"pooled_size": (2, 2), "position_sensitive": True}, "a multiple of 4 bins"),
        ("RROIAlign", {"pooled_size": (2, 2)}, "width, height, degrees"),
        ("PSROIPooling", {"pooled_size": 2, "output_dim": 2}, "group_size channels"),
    ],
)
def test_misfits_are_refused_with_their_cause(name, attributes, message):
    with pytest.raises(mx.MXNetError, match=message):
        run(getattr(contrib, name), normal(1, 6, 4, 4), ROIS, spatial_scale=1, **attributes)
