"""Symbols called on arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import autograd, nd
from graphc._program import build


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def marked(values):
    array = nd.array(values)
    array.attach_grad()
    return array


@pytest.fixture(scope="module")
def dense():
    return nd.CachedOp(mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=3, no_bias=True)) * 2)


def test_each_recorded_call_keeps_its_own_values(dense):
    x, w = normal(2, 3), normal(3, 3, seed=1)
    data, weight = marked(x), marked(w)
    with autograd.record():
        y = dense(dense(data, weight), weight)
    dense(data * 7, weight)
    hidden = 2 * np.tanh(x @ w.T)
    outer = 2 / np.cosh(hidden @ w.T) ** 2
    inner = outer @ w * 2 / np.cosh(x @ w.T) ** 2
    for _ in range(2):
        y.backward(retain_graph=True)
        assert_allclose(weight.grad.asnumpy(), outer.T @ hidden + inner.T @ x, rtol=1e-4, atol=1e-5)
        assert_allclose(data.grad.asnumpy(), inner @ w, rtol=1e-4, atol=1e-5)


def test_inference_sees_new_weights_and_a_third_shape_compiles_nothing(dense, monkeypatch):
    weight = nd.array(normal(3, 3))
    for rows in 2, 5, 6, 7:
        if rows == 6:
            monkeypatch.setattr(build, "build_program", None)
            weight = weight.copy()
        weight *= 0.5
        x = normal(rows, 3)
        assert_allclose(dense(nd.array(x), weight).asnumpy(), 2 * np.tanh(x @ weight.asnumpy().T), atol=1e-5)


def test_threads_share_one(dense):
    weight, batches = nd.array(normal(3, 3)), [nd.array(normal(2, 3, seed=i)) for i in range(200)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda x: dense(x, weight).asnumpy(), batches))
    assert_array_equal(results, [dense(x, weight).asnumpy() for x in batches])


def test_states_are_updated_in_training_alone_and_masks_are_per_call():
    x = mx.sym.var("x")
    op = nd.CachedOp(mx.sym.Group([mx.sym.BatchNorm(x, momentum=0.5), mx.sym.Dropout(x), x]))
    data, mean = marked(np.ones((20, 2))), nd.zeros(2)
    arrays = data, nd.ones(2), nd.zeros(2), mean, nd.ones(2)
    op(*arrays)
    assert_array_equal(mean.asnumpy(), [0, 0])
    with autograd.record():
        (_, first, same), (_, second, _) = op(*arrays), op(*arrays)
    assert_array_equal(mean.asnumpy(), [0.75, 0.75])
    assert (first.asnumpy() != second.asnumpy()).any()
    autograd.backward([first, same])
    assert_array_equal(data.grad.asnumpy(), first.asnumpy() + 1)


def test_a_size_that_depends_on_data():
    x = mx.sym.var("x")
    op = nd.CachedOp(mx.sym.contrib.boolean_mask(x, x > 0) * 3)
    for values in [1, -1, 2], [-1, -1, 2]:
        data = marked(values)
        with autograd.record():
            y = op(data)
        y.backward()
        assert y.asnumpy().tolist() == [3 * n for n in values if n > 0]
        assert data.grad.asnumpy().tolist() == [3 * (n > 0) for n in values]


def test_sparse_inputs_and_gradients_are_never_made_dense(monkeypatch):
    ids, table, rows, weight = map(mx.sym.var, ("ids", "table", "rows", "weight"))
    looked_up = mx.sym.Embedding(ids + 1, table, input_dim=5, output_dim=2, sparse_grad=True)
    op = nd.CachedOp(looked_up * mx.sym.dot(rows, weight))
    arrays = nd.array([0, 2]), nd.array(normal(5, 2)), nd.eye(2, 3, 1).tostype("csr"), marked(np.zeros((3, 2)))
    arrays[1].attach_grad(stype="row_sparse")
    monkeypatch.setattr(type(arrays[2]), "_tensor", None)
    monkeypatch.setattr(type(arrays[2]), "_held", None)
    with autograd.record():
        y = op(*arrays)
    y.backward()
    assert_array_equal(arrays[1].grad.indices.asnumpy(), [1, 3])  # Stored, although they are zeros.
    assert_array_equal(arrays[3].grad.asnumpy(), [[0, 0], *normal(5, 2)[[1, 3]]])


def test_wrong_arguments_are_named(dense):
    with pytest.raises(mx.MXNetError, match="takes 2 arrays"):
        dense(nd.ones((2, 3)))
    with pytest.raises(mx.MXNetError, match="FullyConnected"):
        dense(nd.ones((2, 4)), nd.ones((3, 3)))
    with pytest.raises(TypeError, match="'x' is of type ndarray"):
        dense(np.ones((2, 3)), nd.ones((3, 3)))
