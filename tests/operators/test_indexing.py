"""Operators that index by data, against numpy."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, integers, normal, outputs

nd, sym = mx.nd, mx.sym
x, y, z = sym.var("x"), sym.var("y"), sym.var("z")


def written(base, key, values):
    result = base.copy()
    result[key] = values
    return result


def whole(indices):
    return indices.astype(int)


def rows(a):
    return np.arange(len(a))


CASES = {
    "take": (
        x.take(y, axis=1),
        lambda a, i: a.take(whole(i), 1, mode="clip"),
        lambda n: [normal(2, n, 3), integers(-9, 30, n, 2)],
    ),
    "take, wrapping": (
        x.take(y, axis=-1, mode="wrap"),
        lambda a, i: a.take(whole(i), -1, mode="wrap"),
        lambda n: [normal(2, n), integers(-50, 50, 11) + 0.5],
    ),
    "take, checking": (
        x.take(y, mode="raise"),
        lambda a, i: a[whole(i)],
        lambda n: [normal(n, 2), integers(0, n, n)],
    ),
    "Embedding": (
        sym.Embedding(x, y, 6, 9),
        lambda i, weight: weight[whole(i).clip(0, 5)],
        lambda n: [integers(-2, 8, n, 3), normal(6, 9)],
    ),
    "pick": (
        x.pick(y, axis=0, mode="wrap", keepdims=True),
        lambda a, i: np.take_along_axis(a, whole(i)[None] % len(a), 0),
        lambda n: [normal(n, 2, n), integers(-30, 30, 2, n)],
    ),
    "batch_take": (
        sym.batch_take(x, y),
        lambda a, i: a[rows(a), i.clip(0, 3)],
        lambda n: [normal(n, 4), integers(-1, 6, n).astype(np.int32)],
    ),
    "fill_element_0index": (
        sym.fill_element_0index(x, y, z),
        lambda a, values, i: written(a, (rows(a), whole(i)), values),
        lambda n: [normal(n, 4), normal(n), integers(0, 4, n)],
    ),
    "gather_nd": (
        sym.gather_nd(x, y),
        lambda a, i: a[tuple(whole(i))],
        lambda n: [normal(n, 4, 3), integers(-4, 4, 2, n, 2)],
    ),
    "scatter_nd": (
        sym.scatter_nd(x, y, (3, 4, 2)),
        lambda a, i: written(np.zeros((3, 4, 2)), tuple(whole(i)), a),
        lambda n: [normal(n, 2), integers(-3, 3, 2, n)],
    ),
    "scatter_set_nd": (
        sym._internal._scatter_set_nd(x, y, z, (3, 4)),
        lambda base, a, i: written(base, tuple(whole(i)), a),
        lambda n: [normal(3, 4), normal(n), integers(0, 3, 2, n)],
    ),
    "index_copy": (
        sym.contrib.index_copy(x, y, z),
        lambda old, i, new: written(old, whole(i), new),
        lambda n: [normal(n, 3), integers(0, n, n - 2), normal(n - 2, 3)],
    ),
    "one_hot": (
        x.one_hot(4, on_value=3, off_value=-1, dtype="int8"),
        lambda i: np.where(i[..., None] == np.arange(4), 3, -1),
        lambda n: [integers(-1, 6, 2, n)],
    ),
    "index_array": (
        sym.contrib.index_array(x, (-1, 0)),
        lambda a: np.stack(np.indices(a.shape)[[2, 0]], -1),
        lambda n: [normal(n, 2, 3)],
    ),
    "ravel_multi_index": (
        sym.ravel_multi_index(x, (-1, 4, 5)),
        lambda i: np.ravel_multi_index(whole(i), (4, 4, 5)),
        lambda n: [integers(0, 4, 3, n)],
    ),
    "unravel_index": (
        sym.unravel_index(x, (3, 4, 5)),
        lambda i: np.stack(np.unravel_index(whole(i), (3, 4, 5))),
        lambda n: [integers(0, 60, n, 2)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_at_several_sizes(name):
    check_at_sizes(*CASES[name])


def test_wild_indices_stay_inside_the_data():
    data, wild = np.float32([10, 20, 30]), np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30])
    assert outputs(x.take(y), data, wild)[0].tolist() == [10, 30, 10, 30, 10]


@pytest.mark.parametrize("index", [-1, 3])
def test_take_raises_on_an_index_out_of_range(index):
    data, indices = normal(3), np.float32([0, index])
    with pytest.raises(mx.MXNetError, match=f"take: the index {index} is out of range for 3 elements"):
        outputs(x.take(y, mode="raise"), data, indices)
    with pytest.raises(mx.MXNetError, match="out of range"):
        nd.take(nd.array(data), nd.array(indices), mode="raise")


def test_a_repeated_word_adds_up_its_gradients_over_three_passes():
    words, head = np.float32([2, 0, 2, 9]), normal(4, 5)
    of_words, of_weight = gradients(sym.Embedding(x, y, 4, 5), head, words, normal(4, 5), grad_req="add", passes=3)
    np.testing.assert_allclose(of_weight, 3 * np.stack([head[1], np.zeros(5), head[0] + head[2], head[3]]), rtol=1e-5)
    assert not of_words.any()


def test_an_overwritten_element_gets_no_gradient():
    net = sym.scatter_nd(x, y, (2,))
    assert gradients(net, np.float32([5, 7]), normal(3), np.float32([[1, 0, 1]]))[0].tolist() == [0, 5, 7]


def test_the_weight_of_an_embedding_overrides_its_dtype_attribute():
    net = sym.Embedding(x, y, 3, 2, dtype="float16")
    assert net.infer_type(x="int32")[1] == [np.float16]
    assert net.infer_type(x="int32", y="float64")[1] == [np.float64]


def test_onehot_encode_fills_its_argument():
    out = nd.ones((2, 3))
    assert nd.onehot_encode(nd.array([2, 0]), out) is out
    assert out.asnumpy().tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.pick(nd.ones(3)), "one entry for each line"),
        (lambda a: a.pick(nd.ones(2), axis=None), "axis is None"),
        (lambda a: nd.gather_nd(a, nd.ones((3, 1))), "3 coordinates"),
        (lambda a: nd.scatter_nd(a, nd.ones((1, 2)), (4, 4)), "gather_nd would take"),
        (lambda a: nd.Embedding(a, a, 3, 3), "input_dim, output_dim"),
        (lambda a: nd.unravel_index(a, (3, 0)), "positive extents"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(nd.ones((2, 3)))


@pytest.mark.parametrize("index", [3, -4])
def test_a_coordinate_out_of_range_is_refused(index):
    data, indices = mx.nd.ones((3,)), mx.nd.array([[0, index, -3]])
    with pytest.raises(mx.MXNetError, match=f"gather_nd: the index {index} is out of range for 3"):
        mx.nd.gather_nd(data, indices)
    with pytest.raises(mx.MXNetError, match=f"scatter_nd: the index {index} is out of range for 3"):
        mx.nd.scatter_nd(data, indices, shape=(3,))
