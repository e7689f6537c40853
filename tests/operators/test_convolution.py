"""Deconvolution, im2col and deformable convolution against their definitions."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, normal, outputs

sym = mx.sym
x, w = sym.var("x"), sym.var("w")


def deconvolve(data, weight, stride, pad, adj, dilate, groups):
    axes = list(zip(data.shape[2:], weight.shape[2:], stride, dilate, strict=True))
    reach = [(n - 1) * s + (k - 1) * d + 1 + a for (n, k, s, d), a in zip(axes, adj, strict=True)]
    full = np.zeros((len(data), groups * weight.shape[1], *reach))
    for tap in np.ndindex(weight.shape[2:]):
        pairs = zip(np.split(data, groups, 1), np.split(weight[(..., *tap)], groups), strict=True)
        places = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, (n, _, s, d) in zip(tap, axes, strict=True)]
        full[(..., *places)] += np.concatenate([np.einsum("nc...,co->no...", *pair) for pair in pairs], 1)
    return full[(..., *(slice(p, n - p) for p, n in zip(pad, reach, strict=True)))]


@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "adj", "dilate", "groups"),
    [
        ((3,), (2,), (1,), (1,), (3,), 1),
        ((3, 2), (2, 1), (1, 0), (1, 0), (2, 2), 2),
        ((10, 4), (5, 4), (1, 2), (3, 1), (1, 1), 2),
        ((2, 2, 1), (1, 2, 1), (0, 1, 0), (0, 0, 0), (1, 1, 1), 1),
    ],
)
def test_deconvolution(kernel, stride, pad, adj, dilate, groups):
    settings = {"kernel": kernel, "stride": stride, "pad": pad, "adj": adj, "dilate": dilate}
    check_at_sizes(
        sym.Deconvolution(x, w, num_filter=6, num_group=groups, **settings),
        lambda data, weight: deconvolve(data, weight, stride, pad, adj, dilate, groups),
        lambda n: [normal(2, 4, *(n, 3, 2)[: len(kernel)]), normal(4, 6 // groups, *kernel)],
        1e-5,
    )


def test_deconvolution_with_stride_and_dilation():
    layer = sym.Deconvolution(x, w, kernel=(2, 2), stride=(2, 2), dilate=(2, 2), num_filter=1)
    data, weight = np.arange(9.0).reshape(1, 1, 3, 3), np.arange(4.0).reshape(1, 1, 2, 2)
    image = outputs(layer, data, weight)[0][0, 0]
    assert image.shape == (7, 7)
    assert not image[1::2].any()
    assert image[2].tolist() == [0, 0, 5, 0, 11, 0, 11]


def test_deconvolution_with_channels_last_and_a_target_shape():
    layer = sym.Deconvolution(x, w, kernel=(3, 3), stride=(2, 2), target_shape=(6, 7), num_filter=5, layout="NHWC")
    data, weight = normal(1, 2, 3, 4), normal(2, 5, 3, 3)
    (got,) = outputs(layer, np.moveaxis(data, 1, -1), np.moveaxis(weight, 1, -1))
    want = deconvolve(data, weight, (2, 2), (1, 1), (1, 0), (1, 1), 1)
    np.testing.assert_allclose(np.moveaxis(got, -1, 1), want, atol=1e-5)


def test_deconvolution_deduces_its_input():
    layer = sym.Deconvolution(x, w, kernel=(4, 4), stride=(2, 2), pad=(1, 1), num_filter=3) + sym.var("y")
    assert layer.infer_shape(w=(5, 3, 4, 4), y=(2, 3, 8, 6))[0][0] == (2, 5, 4, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adj": (1, 0)}, "below stride"),
        ({"target_shape": (4, 4)}, "out of reach"),
        ({"pad": (3, 0)}, "leaves nothing"),
    ],
)
def test_deconvolution_refusals(settings, message):
    with pytest.raises(mx.MXNetError, match=message):
        sym.Deconvolution(x, kernel=(3, 3), num_filter=1, **settings).infer_shape(x=(1, 1, 3, 3))


def test_im2col_and_its_transpose():
    settings = {"kernel": (3, 2), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}

    def columns(data):
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(data, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 3), (2, 3)
        )
        return windows[:, :, ::2, :, :, ::2].transpose(0, 1, 4, 5, 2, 3).reshape(2, 18, -1)

    check_at_sizes(sym.im2col(x, **settings), columns, lambda n: [normal(2, 3, n, n + 1)])
    data, head = normal(2, 3, 5, 6), normal(2, 18, 12)
    (folded,) = outputs(sym.col2im(x, output_size=(5, 6), **settings), head)
    np.testing.assert_allclose((folded * data).sum(), (columns(data) * head).sum(), rtol=1e-4)
    np.testing.assert_allclose(gradients(sym.im2col(x, **settings), head, data)[0], folded, atol=1e-6)


def deform(data, offset, mask, weight, clamps):
    """Two deformable groups of two channels, a 2 x 1 kernel, stride 2 and one row of padding."""
    height, width = data.shape[2:]
    result = np.zeros((len(data), len(weight), *offset.shape[2:]))
    for n, group, tap, i, j in np.ndindex(len(data), 2, 2, *offset.shape[2:]):
        entry = group * 2 + tap
        y, x = 2 * i - 1 + tap + offset[n, 2 * entry, i, j], 2 * j + offset[n, 2 * entry + 1, i, j]
        if clamps:
            if not (0 <= y < height and 0 <= x < width):
                continue
            y, x = min(y, height - 1), min(x, width - 1)
        rows, columns = (np.maximum(1 - abs(np.arange(size) - at), 0) for size, at in ((height, y), (width, x)))
        channels = slice(2 * group, 2 * group + 2)
        result[n, :, i, j] += weight[:, channels, tap, 0] @ (rows @ data[n, channels] @ columns) * mask[n, entry, i, j]
    return result


@pytest.mark.parametrize("is_modulated", [False, True])
def test_deformable_convolution(is_modulated):
    kind = sym.contrib.ModulatedDeformableConvolution if is_modulated else sym.contrib.DeformableConvolution
    layer = kind(x, kernel=(2, 1), stride=(2, 2), pad=(1, 0), num_filter=3, num_deformable_group=2, no_bias=True)

    def inputs(n):
        positions = (n // 2 + 1, 3)
        mask = [normal(2, 4, *positions)] * is_modulated
        return [normal(2, 4, n, 5), normal(2, 8, *positions), *mask, normal(3, 4, 2, 1)]

    def reference(data, offset, *rest):
        return deform(data, offset, rest[0] if is_modulated else np.ones_like(offset), rest[-1], not is_modulated)

    check_at_sizes(layer, reference, inputs, 2e-5)
