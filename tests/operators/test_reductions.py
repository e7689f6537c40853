"""Reductions, sorting, running sums and histograms, against numpy."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, integers, normal, outputs

nd, sym = mx.nd, mx.sym
x, y = sym.var("x"), sym.var("y")


def plain(n):
    return [normal(3, n, 2)]


def with_nan(n):
    return [np.where(integers(0, 4, 3, n, 2) == 0, np.float32("nan"), normal(3, n, 2))]


def with_ties(n):
    return [integers(-3, 3, 2, n * n, 3)]


def falling(a, axis):
    return np.argsort(-a, axis, kind="stable")


def mask_of_smallest(a, k):
    return np.argsort(np.argsort(a, None, kind="stable")).reshape(a.shape) < k


CASES = {
    "prod": (x.prod(1), lambda a: a.prod(1), plain),
    "nansum": (x.nansum(1, exclude=True), lambda a: np.nansum(a, (0, 2)), with_nan),
    "nanprod": (x.nanprod(1, keepdims=True), lambda a: np.nanprod(a, 1, keepdims=True), with_nan),
    "square_sum": (sym._internal._square_sum(x, 1), lambda a: (a * a).sum(1), plain),
    "norm": (x.norm(axis=(0, 1)), lambda a: np.linalg.norm(a, axis=(0, 1)), plain),
    "norm 1": (x.norm(1, out_dtype="float64"), lambda a: np.abs(a).sum().reshape(1), plain),
    "moments": (sym.moments(x, (0, 1)), lambda a: (a.mean((0, 1)), a.var((0, 1))), plain),
    "argmax_channel": (x.argmax_channel(), lambda a: a.argmax(1), with_ties),
    "cumsum": (sym.cumsum(x, 1), lambda a: a.cumsum(1), plain),
    "cumsum flat": (sym.cumsum(x * 3, dtype="int32"), lambda a: (a * 3).astype(int).cumsum(), plain),
    "sort": (x.sort(1), lambda a: np.sort(a, 1), with_nan),
    "sort down": (x.sort(None, is_ascend=False), lambda a: np.sort(a, None)[::-1], with_nan),
    "argsort": (x.argsort(1), lambda a: np.argsort(a, 1, kind="stable"), with_ties),
    "argsort down": (x.argsort(1, False, "int64"), lambda a: falling(a, 1), with_ties),
    "topk": (x.topk(1, 9), lambda a: falling(a, 1)[:, :9], with_ties),
    "topk of all": (x.topk(1, 0), lambda a: falling(a, 1), with_ties),
    "topk values": (x.topk(None, 3, "value"), lambda a: np.sort(a, None)[:-4:-1], with_nan),
    "topk of many": (
        x.topk(None, 100, "both"),
        lambda a: (np.sort(a, None)[:-101:-1], falling(a, None)[:100]),
        with_ties,
    ),
    "topk mask": (x.topk(None, 7, "mask", True), lambda a: mask_of_smallest(a, 7), with_ties),
    "histogram": (sym.histogram(x, 4, (-2, 2)), lambda a: np.histogram(a, 4, (-2, 2)), with_ties),
    "histogram of edges": (sym.histogram(x, y), np.histogram, lambda n: [*with_nan(n), np.sort(normal(n))]),
}


@pytest.mark.parametrize("name", CASES)
def test_values_at_several_sizes(name):
    check_at_sizes(*CASES[name], tolerance=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int64"])
def test_ordering_and_running_sums_in_other_dtypes(dtype):
    data = integers(0, 256, 37).astype(np.int64).astype(dtype)
    got = outputs(sym.Group([x.sort(), x.topk(k=2, ret_typ="value"), sym.cumsum(x)]), data)
    sums = data.astype(np.int64).cumsum().astype(dtype)
    for result, want in zip(got, [np.sort(data), np.sort(data)[:-3:-1], sums], strict=True):
        np.testing.assert_array_equal(result, want, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_of_either_sign_tie_and_so_does_every_nan(dtype):
    data = np.array([0.0, np.nan, -0.0, np.inf, -np.nan, -1e-40, -np.inf, 0.0, -2], dtype)
    up, down = outputs(sym.Group([x.argsort(), x.argsort(is_ascend=False)]), data)
    assert up.tolist() == [6, 8, 5, 0, 2, 7, 3, 1, 4]
    assert down.tolist() == [1, 4, 3, 0, 2, 7, 5, 8, 6]


def test_the_gradient_of_a_product_with_zeros():
    data = np.float32([[4, 0, 1], [0, 5, 0], [2, 3, 4]])
    assert gradients(x.prod(1), np.ones(3, np.float32), data)[0].tolist() == [[0, 4, 0], [0, 0, 0], [12, 8, 6]]


def test_nan_gets_no_gradient_and_spoils_none():
    assert gradients(x.nanprod(), np.float32([1]), np.float32([np.nan, 2, 3]))[0].tolist() == [0, 3, 2]


def test_gradients_of_sorting_and_running_sums():
    data, head = np.float32([3, 1, 2]), np.float32([10, 20, 40])
    assert gradients(x.sort(), head, data)[0].tolist() == [40, 10, 20]
    assert gradients(x.topk(k=2, ret_typ="value"), head[:2], data)[0].tolist() == [10, 0, 20]
    assert gradients(sym.cumsum(x), head, data)[0].tolist() == [70, 60, 40]


@pytest.mark.parametrize(("dtype", "far"), [("float32", 1e30), ("float64", 1e300)])
def test_a_norm_neither_overflows_nor_vanishes(dtype, far):
    data = np.array([[3 * far, 4 * far], [3 / far, -4 / far], [0, 0]], dtype)
    np.testing.assert_allclose(outputs(x.norm(axis=1), data)[0], [5 * far, 5 / far, 0], rtol=1e-6)
    (grad,) = gradients(x.norm(axis=1), np.ones(3, dtype), data)
    np.testing.assert_allclose(grad, [[0.6, 0.8], [0.6, -0.8], [0, 0]], rtol=1e-6)
    assert outputs(x.norm(axis=1), np.array([[np.inf, 1]] * 3, dtype))[0][0] == np.inf


def test_variance_survives_a_large_mean():
    np.testing.assert_allclose(outputs(sym.moments(x), np.float32([10000, 10001]))[1], [0.25])


@pytest.mark.parametrize("equal_nan", [True, False])
def test_allclose(equal_nan):
    net = sym.contrib.allclose(x, y, rtol=0.1, atol=0, equal_nan=equal_nan)
    for pair in [(10, 11), (11.05, 10), (np.inf, np.inf), (1, np.inf), (np.nan, np.nan), (np.nan, 1)]:
        a, b = (np.float32([1, number]) for number in pair)
        assert outputs(net, a, b)[0].tolist() == [np.allclose(a, b, 0.1, 0, equal_nan)]


@pytest.mark.parametrize("k", [1, 2, 37, 100])
def test_a_few_of_many_come_in_the_order_of_a_stable_sort(k):
    def scores(n):
        tied = integers(0, 40 * n, 200 * n)
        return [np.stack([tied, np.sort(tied), -np.sort(tied), np.where(tied > 5, -np.inf, tied)])]

    check_at_sizes(x.topk(k=k), lambda a: falling(a, 1)[:, :k], scores)


def test_the_histogram_of_an_image_covers_all_its_levels():
    image = integers(0, 256, 40, 40).astype(np.uint8)
    counts, edges = outputs(sym.histogram(x, 5, (0, 256)), image)
    np.testing.assert_array_equal(counts, np.histogram(image, 5, (0, 256))[0])
    assert edges.tolist() == [0, 51, 102, 153, 204, 255]


def test_the_histogram_of_an_array_spans_its_values_by_default():
    data = normal(50)
    for got, want in zip(nd.histogram(nd.array(data), 6), np.histogram(data.astype(float), 6), strict=True):
        np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.ones(3).topk(k=4), "lower k"),
        (lambda: nd.ones(3).norm(ord=3), "from 1 to 2"),
        (lambda: nd.ones(300).argsort(dtype="uint8"), "cannot hold every index"),
        (lambda: nd.histogram(nd.ones(3), 2, (1, 0)), "the smaller first"),
        (lambda: nd.histogram(nd.ones(3), nd.ones(1)), "at least 2"),
        (lambda: sym.histogram(x, 3), "give range"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()
