"""Sparse arrays, against numpy and scipy."""

import pickle
import struct

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import nd
from graphc.ndarray import sparse

RNG = np.random.default_rng(0)
HUGE = 10**11
"""No dense array of this many rows can be allocated."""


def holey(*shape):
    values = RNG.uniform(0.1, 0.9, shape) * (RNG.random(shape) < 0.5)
    values[1] = 0
    return values.astype(np.float32)


A, B = holey(5, 4), holey(5, 4)[::-1].copy()


def stored(values, stype):
    return nd.array(values).tostype(stype)


@pytest.mark.parametrize(
    "source",
    [
        ([1, 2, 3], [0, 2, 1], [0, 2, 2, 3]),
        ([2, 1, 3], [2, 0, 1], [0, 2, 2, 3]),
        ([3, 0.5, 1, 1.5], ([2, 0, 0, 0], [1, 2, 0, 2])),
        [[1, 0, 2], [0, 0, 0], [0, 3, 0]],
        scipy.sparse.coo_array(np.float32([[1, 0, 2], [0, 0, 0], [0, 3, 0]])),
    ],
)
def test_every_source_gives_the_same_csr_array(source):
    x = sparse.csr_matrix(source)
    assert (x.stype, x.shape, x.dtype) == ("csr", (3, 3), np.float32)
    assert [part.asnumpy().tolist() for part in (x.data, x.indices, x.indptr)] == [[1, 2, 3], [0, 2, 1], [0, 2, 2, 3]]
    assert_array_equal(nd.array(x.asscipy()).asnumpy(), x.asscipy().toarray())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sparse.csr_matrix(([1], [5], [0, 1]), (1, 3)), "column index 5 is out of range"),
        (lambda: sparse.csr_matrix(([1], [0], [0, 2]), (1, 3)), "indptr must run"),
        (lambda: sparse.csr_matrix(([1], [0.5], [0, 1])), "whole numbers"),
        (lambda: sparse.row_sparse_array(([[1], [2]], [1, 1])), "given twice"),
        (lambda: sparse.row_sparse_array(([[1]], [-1]), (2, 1)), "out of range"),
        (lambda: stored(A, "csr") + stored(A.T, "csr"), "do not broadcast"),
        (lambda: nd.dot(stored(A, "csr"), nd.array(A)), "must be equal"),
        (lambda: stored(A, "row_sparse")[0], "only the index"),
    ],
)
def test_bad_input_is_refused(make, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        make()


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize(
    ("function", "stays"),
    [
        (lambda x, y, d: -abs(x) * 2 / 4, True),
        (lambda x, y, d: x + y - x * y, True),
        (lambda x, y, d: x * d, True),
        (lambda x, y, d: x > 0.5, True),
        (lambda x, y, d: x.clip(0, 0.5), True),
        (lambda x, y, d: x < 0.5, False),
        (lambda x, y, d: 1 - x, False),
        (lambda x, y, d: d * x + y, False),
        (lambda x, y, d: x.sum(axis=0), False),
        (lambda x, y, d: x.mean(axis=1, keepdims=True), False),
        (lambda x, y, d: x.sum(), False),
        (lambda x, y, d: x.T, False),
    ],
)
def test_values_and_storage_types_of_results(stype, function, stays):
    result = function(stored(A, stype), stored(B, stype), nd.array(B))
    assert result.stype == (stype if stays else "default")
    assert_allclose(result.asnumpy(), function(A, B, B), atol=1e-6)


@pytest.mark.parametrize("kinds", [("csr", "default"), ("csr", "row_sparse"), ("default", "csr")])
@pytest.mark.parametrize("turn_a", [False, True])
@pytest.mark.parametrize("turn_b", [False, True])
def test_dot(kinds, turn_a, turn_b):
    a, b = holey(5, 4), holey(4, 3)
    result = sparse.dot(stored(a.T if turn_a else a, kinds[0]), stored(b.T if turn_b else b, kinds[1]), turn_a, turn_b)
    assert_allclose(result.asnumpy(), a @ b, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_large_products_of_changing_sizes(dtype):
    for rows, width in (40, 19), (57, 19), (900, 1):
        a, b, c = (holey(*shape).astype(dtype) for shape in ((rows, 30), (30, width), (rows, width)))
        x = sparse.csr_matrix(a)
        assert_allclose(nd.dot(x, nd.array(b, dtype=dtype)).asnumpy(), a.astype(float) @ b, rtol=1e-3)
        assert_allclose(nd.dot(x, nd.array(c, dtype=dtype), True).asnumpy(), a.T.astype(float) @ c, rtol=1e-3)


@pytest.mark.parametrize("key", [np.s_[1:4], np.s_[::-2], np.s_[1:, 1:3], np.s_[:, ::-1], [4, 0, 4]])
def test_indexing_csr(key):
    part = stored(A, "csr")[key]
    assert part.stype == "csr"
    assert_array_equal(part.asnumpy(), A[key])


def test_the_cost_follows_the_stored_entries():
    x = sparse.csr_matrix(([1, 2, 3], [7, HUGE - 1, 7], [0, 2, 3]), (2, HUGE))
    gradient = nd.dot(x * 2 + x, nd.array([[1, 2], [3, 4]]), transpose_a=True)
    assert gradient.indices.asnumpy().tolist() == [7, HUGE - 1]
    assert gradient.data.asnumpy().tolist() == [[30, 42], [6, 12]]
    weight, velocity = (sparse.zeros("row_sparse", (HUGE, 2)) for _ in range(2))
    nd.sgd_mom_update(weight, gradient, velocity, lr=1, momentum=0.5, out=weight)
    assert nd.dot(x, weight).asnumpy().tolist() == [[-42, -66], [-90, -126]]
    assert weight.retain(nd.array([7])).norm(ord=1).asscalar() == 72
    assert pickle.loads(pickle.dumps(weight)).shape == (HUGE, 2)


def test_a_lazy_update_leaves_other_rows_alone():
    gradient = sparse.row_sparse_array(([[1, 1]], [1]), (3, 2))
    for lazy, rest in (True, 1), (False, 0.75):
        weight = nd.ones((3, 2))
        nd.sgd_update(weight, gradient, lr=0.5, wd=0.5, lazy_update=lazy, out=weight)
        assert weight.asnumpy()[:, 0].tolist() == [rest, 0.25, rest]


def test_copies_share_nothing():
    x = stored(A, "row_sparse")
    copies = [x.copy(), x.copyto(sparse.zeros("row_sparse", A.shape)), nd.array(x), x.astype("float32"), x + 0]
    nd.sgd_update(x, x.copy(), lr=1, out=x)
    assert not x.asnumpy().any()
    for copy in copies:
        assert_array_equal(copy.asnumpy(), A)


def test_an_executor_reads_and_writes_sparse_arrays():
    data, weight = mx.sym.var("data", stype="csr"), mx.sym.var("weight", stype="row_sparse")
    executor = mx.sym.sparse.dot(data, weight).simple_bind(mx.cpu(), data=(2, 4), weight=(4, 1))
    for column in 1, 3:
        executor.arg_dict["data"][:] = sparse.csr_matrix(([5], ([0], [column])), (2, 4))
        executor.arg_dict["weight"][:] = 2
        assert executor.forward(is_train=True)[0].asnumpy().tolist() == [[10], [0]]
        executor.backward(nd.ones((2, 1)))
        gradient = executor.grad_dict["weight"]
        assert (gradient.indices.asnumpy().tolist(), gradient.data.asnumpy().tolist()) == ([column], [[5]])


def test_files(tmp_path):
    arrays = {"c": stored(A, "csr"), "r": stored(A, "row_sparse"), "none": sparse.zeros("csr", (2, 3), dtype="int8")}
    nd.save(tmp_path / "x", arrays)
    for name, loaded in nd.load(tmp_path / "x").items():
        assert (loaded.stype, loaded.dtype) == (arrays[name].stype, arrays[name].dtype)
        assert_array_equal(loaded.asnumpy(), arrays[name].asnumpy())
    nd.save(tmp_path / "x", [sparse.row_sparse_array(([[1.5]], [2]), (3, 1))])
    record = struct.pack("<Ii i2q i2q 3i i iq f q", 0xF993FAC9, 1, 2, 1, 1, 2, 3, 1, 1, 0, 0, 6, 1, 1, 1.5, 2)
    assert (tmp_path / "x").read_bytes()[24:-8] == record


def test_batches_of_a_csr_array():
    batches = list(mx.io.NDArrayIter(stored(A, "csr"), batch_size=3))
    assert [batch.data[0].stype for batch in batches] == ["csr", "csr"]
    assert_array_equal(batches[1].data[0].asnumpy(), A[[3, 4, 0]])


def test_adding_into_a_dense_array():
    for stype in "csr", "row_sparse":
        total = nd.array(B)
        total -= stored(A, stype)
        assert_array_equal(total.asnumpy(), B - A)


def test_operators_on_dense_arrays_can_give_sparse_ones():
    assert nd.cast_storage(nd.array(A), "csr").stype == "csr"
    assert nd.dot(nd.array(A), nd.array(A.T), forward_stype="row_sparse").indices.asnumpy().tolist() == [0, 2, 3, 4]


def test_row_sparse_gradients_cost_by_their_rows():
    weight = sparse.row_sparse_array(([[1, 2]], [7]), (HUGE, 2))
    weight.attach_grad()
    x = sparse.csr_matrix(([3, 4], [5, 7], [0, 1, 2]), (2, HUGE))
    with mx.autograd.record():
        looked_up = nd.Embedding(nd.array([[7, 9, 7]]), weight, HUGE, 2)
        loss = nd.dot(x, weight).sum() + (looked_up * looked_up).sum()
    loss.backward()
    assert weight.grad.indices.asnumpy().tolist() == [5, 7, 9]
    assert weight.grad.data.asnumpy().tolist() == [[3, 3], [8, 12], [0, 0]]


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
def test_gradients_pass_through_sparse_operators(stype):
    x = stored(A, stype)
    x.attach_grad(stype="default")
    with mx.autograd.record():
        y = nd.square(x.tostype("csr").astype("float64").astype("float32") * 2)
        y += x
        loss = nd.dot(y, nd.ones((4, 1))).sum()
    loss.backward()
    assert_allclose(x.grad.asnumpy(), 8 * A + 1, rtol=1e-6)
