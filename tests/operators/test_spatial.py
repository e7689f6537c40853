"""Resizing, cropping, warping and correlation."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, normal, outputs

sym = mx.sym
x, y = sym.var("x"), sym.var("y")


def tents(places, extent):
    """The weight of each element at each place, with zeros outside."""
    return np.maximum(1 - abs(places[..., None] - np.arange(extent)), 0)


def resize_matrix(old, new, align_corners):
    places = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
    return tents(places.clip(0, old - 1), old)


@pytest.mark.parametrize("align_corners", [True, False])
def test_bilinear_resize(align_corners):
    layer = sym.contrib.BilinearResize2D(x, scale_height=2.5, scale_width=0.5, align_corners=align_corners)

    def matrices(data):
        return [resize_matrix(n, int(n * by), align_corners) for n, by in zip(data.shape[2:], (2.5, 0.5), strict=True)]

    def reference(data):
        return np.einsum("ncyx,iy,jx->ncij", data, *matrices(data), optimize=True)

    check_at_sizes(layer, reference, lambda n: [normal(2, 3, n, n + 4)], 1e-5)
    data, head = normal(2, 3, 5, 9), normal(2, 3, 12, 4)
    want = np.einsum("ncij,iy,jx->ncyx", head, *matrices(data))
    np.testing.assert_allclose(gradients(layer, head, data, grad_req="add", passes=3)[0], 3 * want, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"mode": "to_even_down"}, (4, 10)),
        ({"mode": "to_even_up"}, (6, 10)),
        ({"mode": "to_odd_down"}, (5, 9)),
        ({"mode": "to_odd_up"}, (5, 11)),
        ({"mode": "odd_scale", "scale_height": 2, "scale_width": 2}, (9, 20)),
        ({"height": 3, "scale_width": 0.7}, (3, 7)),
    ],
)
def test_bilinear_resize_modes(settings, size):
    assert sym.contrib.BilinearResize2D(x, **settings).infer_shape(x=(1, 2, 5, 10))[1] == [(1, 2, *size)]


def test_nearest_upsampling_brings_all_inputs_to_one_size():
    def reference(a, b):
        return np.concatenate([np.kron(a, np.ones((4, 4))), np.kron(b, np.ones((2, 2)))], 1)

    layer = sym.UpSampling(x, y, scale=4, sample_type="nearest")
    check_at_sizes(layer, reference, lambda n: [normal(2, 3, n, 2), normal(2, 1, 2 * n, 4)])


@pytest.mark.parametrize("scale", [2, 8])
def test_bilinear_upsampling_starts_out_interpolating(scale):
    layer = sym.UpSampling(x, scale=scale, sample_type="bilinear", num_filter=2, name="up")
    assert layer.list_arguments() == ["x", "up_weight"]
    weight, data = mx.nd.zeros(layer.infer_shape(x=(1, 2, 3, 3))[0][1]), normal(1, 2, 3, 3)
    mx.init.Zero()(mx.init.InitDesc("up_weight", layer.attr_dict()["up_weight"]), weight)
    matrix = tents((np.arange(3 * scale) + 0.5) / scale - 0.5, 3)
    np.testing.assert_allclose(outputs(layer, data, weight.asnumpy())[0], matrix @ data @ matrix.T, atol=1e-5)


def test_crop_like_another_input():
    def reference(a, b):
        top = (a.shape[2] - b.shape[2]) // 2
        return a[:, :, top : top + b.shape[2], 1:4]

    check_at_sizes(sym.Crop(x, y, center_crop=True), reference, lambda n: [normal(1, 2, 2 * n, 6), normal(1, 1, n, 3)])


def sample(data, across, down):
    height, width = data.shape[2:]
    rows, columns = tents((down + 1) * (height - 1) / 2, height), tents((across + 1) * (width - 1) / 2, width)
    return np.einsum("ncyx,nijy,nijx->ncij", data, rows, columns, optimize=True)


def test_sampling_along_a_flow():
    def reference(data, flow):
        down, across = np.indices(data.shape[2:])
        return sample(data, (across + flow[:, 0]) * 2 / across.max() - 1, (down + flow[:, 1]) * 2 / down.max() - 1)

    layer = sym.BilinearSampler(x, sym.GridGenerator(y, "warp"))
    check_at_sizes(layer, reference, lambda n: [normal(2, 3, n, 6), 2 * normal(2, 2, n, 6)], 2e-5)


def test_spatial_transformer():
    def reference(data, loc):
        points = np.stack([*np.meshgrid(np.linspace(-1, 1, 6), np.linspace(-1, 1, 4)), np.ones((4, 6))])
        return sample(data, *np.einsum("nab,bij->anij", loc.reshape(-1, 2, 3), points))

    layer = sym.SpatialTransformer(x, y, (4, 6), "affine", "bilinear")
    check_at_sizes(layer, reference, lambda n: [normal(n, 3, n, 5), normal(n, 6) / 2], 2e-5)


def test_points_far_outside_sample_zeros():
    grid = np.array([1e30, -1e30, 3, 0, 0, 0], np.float32).reshape(1, 2, 1, 3)
    assert not outputs(sym.BilinearSampler(x, y), np.full((1, 1, 3, 3), np.inf, np.float32), grid)[0].any()


@pytest.mark.parametrize(
    ("kernel", "reach", "step", "gap", "pad", "multiply"), [(3, 3, 1, 2, 2, True), (1, 2, 2, 1, 3, False)]
)
def test_correlation(kernel, reach, step, gap, pad, multiply):
    def reference(a, b):
        a, b = (np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)]) for image in (a, b))
        rows, columns = (range(reach, n - reach - kernel + 1, step) for n in a.shape[2:])
        shifts = range(-(reach // gap) * gap, reach + 1, gap)

        def cost(i, j, down, across):
            p = a[..., i : i + kernel, j : j + kernel]
            q = b[..., i + down : i + down + kernel, j + across : j + across + kernel]
            return (p * q if multiply else abs(p - q)).mean((1, 2, 3))

        costs = [[[cost(i, j, d, e) for j in columns] for i in rows] for d in shifts for e in shifts]
        return np.moveaxis(costs, -1, 0)

    layer = sym.Correlation(x, y, kernel, reach, step, gap, pad, multiply)
    check_at_sizes(layer, reference, lambda n: list(normal(2, 2, 3, n + 1, n + 2)), 1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sym.Crop(x, h_w=(3, 3), offset=(2, 0)), "leaves the image"),
        (lambda: sym.Crop(x), "h_w"),
        (lambda: sym.UpSampling(x, x.slice_axis(2, 0, 3), scale=2, sample_type="nearest"), "no whole factor"),
        (lambda: sym.UpSampling(x, scale=2, sample_type="bilinear", num_filter=5), "num_filter"),
        (lambda: sym.contrib.BilinearResize2D(x, scale_height=0.1, scale_width=1), "would resize"),
        (lambda: sym.Correlation(x, x, max_displacement=2), "pad_size"),
        (lambda: sym.BilinearSampler(x, x), "x and a y"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make().infer_shape(x=(1, 3, 4, 4))
