"""The operators of `sym.image`."""

import colorsys

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, normal, outputs

image = mx.sym.image
x = mx.sym.var("x")
LUMA = np.array([0.299, 0.587, 0.114])


def picture(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def test_the_usual_preparation():
    mean, std = np.array([0.5, 0.4, 0.3]), np.array([0.2, 0.3, 0.25])
    net = image.normalize(image.to_tensor(image.crop(x, 1, 2, 4, 3)), tuple(mean), tuple(std))
    check_at_sizes(
        net, lambda a: np.moveaxis((a[:, 2:5, 1:5] / 255 - mean) / std, 3, 1), lambda n: [picture(2, n, n, 3)], 1e-5
    )


def test_flips_of_odd_size():
    net = mx.sym.Group([image.flip_left_right(x), image.flip_top_bottom(x)])
    check_at_sizes(net, lambda a: [a[:, ::-1], a[::-1]], lambda n: [picture(n, n + 2, 3)])


def test_each_picture_of_a_batch_flips_by_itself():
    (got,) = outputs(image.random_flip_left_right(x), np.tile(np.float32([[[0], [1]]]), (1000, 1, 1, 1)))
    assert (got.sum(2) == 1).all()
    assert 400 < got[:, 0, 0, 0].sum() < 600


@pytest.mark.parametrize(
    ("interp", "row"),
    [
        (0, [0, 1, 9]),
        (1, [1 / 3, 4, 41 / 3]),
        (2, [0.148148, 4, 14.07407]),
        (3, [0.4, 4.4, 13.2]),
        (4, [0.182912, 4, 14.170939]),
    ],
)
def test_resizing_agrees_with_recorded_opencv_results(interp, row):
    (got,) = outputs(image.resize(x, (3, 1), interp=interp), np.arange(5, dtype=np.float32).reshape(1, 5, 1) ** 2)
    np.testing.assert_allclose(got.ravel(), row, atol=1e-5)


@pytest.mark.parametrize("size", [4, 40])
def test_resizing_by_area_keeps_the_ratio(size):
    def reference(a):
        height, width = a.shape[:2]
        columns = width * size // height
        rows_done = a.repeat(size, 0).reshape(size, height, width, 3).mean(1)
        return rows_done.repeat(columns, 1).reshape(size, columns, width, 3).mean(2)

    check_at_sizes(image.resize(x, size, True, 3), reference, lambda n: [normal(n, n + 3, 3)], 1e-5)


def test_resized_bytes_are_rounded_and_saturate():
    row = np.uint8([0, 0, 255, 255]).reshape(1, 4, 1)
    (exact,), (got,) = (outputs(image.resize(x, (9, 1), interp=2), a) for a in (row.astype(np.float64), row))
    assert exact.min() < -1 < 256 < exact.max()
    np.testing.assert_array_equal(got, exact.round().clip(0, 255))


def contrast(a, factor):
    return a * factor + (a @ LUMA).mean() * (1 - factor)


def saturation(a, factor):
    return a * factor + (a @ LUMA)[..., None] * (1 - factor)


def hue(a, turns):
    def turned(pixel):
        angle, *rest = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((angle + turns) % 1, *rest)

    return np.apply_along_axis(turned, -1, a)


@pytest.mark.parametrize(
    ("name", "reference"),
    [("brightness", np.multiply), ("contrast", contrast), ("saturation", saturation), ("hue", hue)],
)
def test_colour_changes(name, reference):
    net, data = getattr(image, f"random_{name}")(x, 1.3, 1.3), picture(5, 7, 3)
    data[0, 0] = 77
    want = reference(data.astype(np.float64), 1.3)
    np.testing.assert_allclose(outputs(net, data.astype(np.float32))[0], want, atol=1e-3)
    assert abs(outputs(net, data)[0] + 0.5 - want.clip(0, 255)).max() < 0.501


def test_jitter_draws_each_factor_in_its_range():
    data = np.tile(np.float32([[[60, 60, 60], [140, 140, 140]]]), (2000, 1, 1, 1))
    (got,) = outputs(image.random_color_jitter(x, 0.2, 0.5, 0.3, 0.1), data)
    dark, light = got[:, 0, 0, 0], got[:, 0, 1, 0]
    brightness = (dark + light) / 200
    for factors, spread in ((brightness, 0.2), ((light - dark) / 80 / brightness, 0.5)):
        np.testing.assert_allclose([factors.min(), factors.max()], [1 - spread, 1 + spread], atol=0.02)


def test_jitter_takes_its_steps_in_either_order():
    # Turning the hue changes a pixel's grey, so the order shows in the grey that saturation works from.
    pixel = np.float64([[[200, 0, 0]]])
    (got,) = outputs(image.random_color_jitter(x, 0, 0, 0.9, 0.5), np.tile(pixel, (400, 1, 1, 1)))
    low, high = got.min(-1).ravel(), got.max(-1).ravel()
    saturation_was_first = np.isclose(low, (pixel @ LUMA).item() * (1 - (high - low) / 200))
    assert 140 < saturation_was_first.sum() < 260


def test_lighting():
    basis = np.array(
        [[-31.47355, -32.211166, -32.366455], [3.447845, -0.021573, -3.330871], [0.460233, -0.934472, 0.482504]]
    )
    data = normal(2, 3, 3)
    np.testing.assert_allclose(
        outputs(image.adjust_lighting(x, (1, 2, 3)), data)[0], data + [1, 2, 3] @ basis, atol=1e-4
    )
    alphas = outputs(image.random_lighting(x, 0.1), np.zeros((4000, 1, 1, 3)))[0].reshape(-1, 3) @ np.linalg.inv(basis)
    np.testing.assert_allclose(alphas.mean(0), 0, atol=0.01)
    np.testing.assert_allclose(np.cov(alphas.T), np.eye(3) / 100, atol=0.0015)


def test_grey_pictures_have_no_colour_to_change():
    data = picture(4, 5, 1)
    net = mx.sym.Group([image.random_hue(x, 0, 1), image.random_saturation(x, 0, 2), image.random_lighting(x)])
    assert all(np.array_equal(got, data) for got in outputs(net, data))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (image.crop(x, 2, 0, 4, 1), "move or shrink"),
        (image.normalize(x, (1, 2)), "one for each"),
        (image.random_hue(x, 0, 1), "1 or 3 channels"),
        (image.to_tensor(x.flatten()), "height, width, channels"),
    ],
)
def test_refusals(net, message):
    with pytest.raises(mx.MXNetError, match=message):
        net.infer_shape(x=(4, 5, 2))
