"""The first form of pooling, and adaptive pooling."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, normal, outputs

sym = mx.sym
x = sym.var("x")


@pytest.mark.parametrize("kind", ["max", "avg", "sum"])
def test_pooling_v1_pads_with_zeros_and_divides_by_the_kernel(kind):
    def reference(data):
        padded = np.pad(data, [(0, 0), (0, 0), (1, 1), (0, 0)])
        reduce = {"max": np.max, "sum": np.sum, "avg": lambda a, axes: a.sum(axes) / 6}[kind]
        rows, columns = range(0, padded.shape[2] - 1, 2), range(0, padded.shape[3], 2)
        result = [[reduce(padded[..., i : i + 3, j : j + 2], (2, 3)) for j in columns] for i in rows]
        return np.transpose(result, (2, 3, 0, 1))

    layer = sym.Pooling_v1(x, kernel=(3, 2), stride=(2, 2), pad=(1, 0), pool_type=kind, pooling_convention="full")
    check_at_sizes(layer, reference, lambda n: [normal(2, 3, n + 1, n) - 2], 1e-5)


def test_pooling_v1_gives_every_tie_the_gradient():
    data, head = np.array([[[[1.0, 1, 0], [1, 0, 0]]]]), np.array([[[[2.0, 3]]]])
    assert gradients(sym.Pooling_v1(x, kernel=(2, 2)), head, data)[0].tolist() == [[[[2, 5, 0], [2, 0, 0]]]]


def adaptive_matrix(old, new):
    matrix = np.zeros((new, old))
    for i in range(new):
        matrix[i, i * old // new : -(-(i + 1) * old // new)] = 1
    return matrix / matrix.sum(1, keepdims=True)


@pytest.mark.parametrize("size", [(1, 1), (5, 2), (3, 11)])
def test_adaptive_pooling(size):
    layer = sym.contrib.AdaptiveAvgPooling2D(x, output_size=size)

    def matrices(data):
        return map(adaptive_matrix, data.shape[2:], size)

    def reference(data):
        return np.einsum("ncyx,iy,jx->ncij", data, *matrices(data))

    check_at_sizes(layer, reference, lambda n: [normal(2, 3, n, n + 3)], 1e-5)
    data, head = normal(2, 3, 13, 9), normal(2, 3, *size)
    want = np.einsum("ncij,iy,jx->ncyx", head, *matrices(data))
    np.testing.assert_allclose(gradients(layer, head, data)[0], want, atol=1e-5)


def test_an_infinity_stays_in_its_adaptive_window():
    data = np.array([[[[1, 2, 3, 4, np.inf]]]], np.float32)
    (got,) = outputs(sym.contrib.AdaptiveAvgPooling2D(x, output_size=(1, 2)), data)
    np.testing.assert_allclose(got.ravel(), [2, np.inf], rtol=1e-6)
