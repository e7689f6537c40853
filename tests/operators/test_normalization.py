"""Normalization layers against numpy."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, normal, outputs

DATA = mx.sym.var("data")


def standardized(x, axes, eps):
    x = x.astype(np.float64)
    mean, deviation = x.mean(axes, keepdims=True), np.sqrt(x.var(axes, keepdims=True) + eps)
    return (x - mean) / deviation, mean, deviation


def test_layer_norm_and_its_statistics():
    def reference(x, gamma, beta):
        unit, mean, deviation = standardized(x, 1, 0.1)
        return [unit * gamma[:, None] + beta[:, None], mean, deviation]

    symbol = mx.sym.LayerNorm(DATA, axis=-2, eps=0.1, output_mean_var=True)
    check_at_sizes(symbol, reference, lambda n: [normal(n, n + 1, 3), normal(n + 1), normal(n + 1) + 1], 1e-5)


@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [(np.float32, 1e3, 1e-3), (np.float16, 300, 1e-2)])
def test_layer_norm_of_data_far_from_zero(dtype, offset, tolerance):
    x = (normal(2, 768) + offset).astype(dtype)
    (got,) = outputs(mx.sym.LayerNorm(DATA), x, np.ones(768, dtype), np.zeros(768, dtype))
    assert got.dtype == dtype
    np.testing.assert_allclose(got, standardized(x, 1, 1e-5)[0], atol=tolerance)


def test_instance_and_group_norm():
    def by_groups(count, eps):
        def reference(x, gamma, beta):
            unit = standardized(x.reshape(len(x), count, -1), 2, eps)[0]
            return (unit * gamma[:, None] + beta[:, None]).reshape(x.shape)

        return reference, lambda n: [normal(n, 6, 2, n), normal(count), normal(count) + 1], 1e-5

    check_at_sizes(mx.sym.InstanceNorm(DATA), *by_groups(6, 1e-3))
    check_at_sizes(mx.sym.GroupNorm(DATA, num_groups=2), *by_groups(2, 1e-5))


@pytest.mark.parametrize(("mode", "axes"), [("instance", (1, 2, 3)), ("channel", 1), ("spatial", (2, 3))])
def test_l2_normalization(mode, axes):
    symbol = mx.sym.L2Normalization(DATA, mode=mode, eps=0.1)
    check_at_sizes(
        symbol, lambda x: x / np.sqrt((x * x).sum(axes, keepdims=True) + 0.1), lambda n: [normal(2, 3, n, n)], 1e-5
    )


@pytest.mark.parametrize(("nsize", "beta"), [(3, 0.75), (13, 0.4)])
def test_local_response_norm(nsize, beta):
    def reference(x):
        sums = [(x[:, max(c - nsize // 2, 0) : c + nsize // 2 + 1] ** 2).sum(1) for c in range(x.shape[1])]
        return x / (2 + 0.5 / nsize * np.stack(sums, 1)) ** beta

    check_at_sizes(mx.sym.LRN(DATA, nsize=nsize, alpha=0.5, beta=beta), reference, lambda n: [normal(2, n, 3, 2)], 1e-5)


@pytest.mark.parametrize(
    ("layer", "activation"),
    [
        (mx.sym.BatchNorm_v1, lambda y: y),
        (mx.sym.contrib.SyncBatchNorm, lambda y: y),
        (mx.sym.contrib.BatchNormWithReLU, lambda y: np.maximum(y, 0)),
    ],
)
def test_relatives_of_batch_norm_fix_gamma_and_move_their_states(layer, activation):
    x = normal(4, 3, 5)
    executor = layer(DATA, momentum=0.75, name="bn").simple_bind(mx.cpu(), data=x.shape)
    executor.arg_dict["bn_gamma"][:] = 0.5
    (got,) = executor.forward(is_train=True, data=mx.nd.array(x))
    np.testing.assert_allclose(got.asnumpy(), activation(standardized(x, (0, 2), 1e-3)[0]), atol=1e-5)
    np.testing.assert_allclose(executor.aux_dict["bn_moving_var"].asnumpy(), x.var((0, 2)) / 4, atol=1e-6)


def test_gradients_add_up():
    symbol, arrays = mx.sym.LayerNorm(DATA), (normal(3, 5) * 2, normal(3, 5), normal(5), normal(5))
    thrice = gradients(symbol, *arrays, grad_req="add", passes=3)
    for got, once in zip(thrice, gradients(symbol, *arrays), strict=True):
        np.testing.assert_allclose(got, 3 * once, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mx.sym.LRN(DATA, nsize=4), "odd"),
        (lambda: mx.sym.GroupNorm(DATA, num_groups=2).infer_shape(data=(2, 3, 4)), "3 channels"),
        (lambda: mx.sym.InstanceNorm(DATA).infer_shape(data=(2, 3)), "at least 3 axes"),
    ],
)
def test_misuse_is_refused(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make()
