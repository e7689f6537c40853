import copy
import operator
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import _seeds, nd
from graphc._ops import FLUENT_METHODS, REGISTRY
from graphc._program import build


def sample(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(np.float32)


def test_creation_follows_mxnets_dtype_rules():
    assert nd.array(np.arange(3)).dtype is np.float32
    assert nd.array(nd.ones(2, dtype="int64")).dtype is np.int64
    assert nd.array([2**60 + 1], dtype="int64").asscalar() == 2**60 + 1
    assert_array_equal(nd.full((2, 1), 3, dtype=np.uint8).asnumpy(), np.uint8([[3], [3]]), strict=True)
    assert nd.arange(1, 2, 0.5, repeat=2).asnumpy().tolist() == [1, 1, 1.5, 1.5]
    assert nd.arange(5, 0, -2, dtype="int32").asnumpy().tolist() == [5, 3, 1]
    assert nd.eye(2, 3, 1).asnumpy().tolist() == [[0, 1, 0], [0, 0, 1]]
    assert nd.array(np.arange(6, dtype=">f8").reshape(2, 3).T).asnumpy().tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("values", [[1, None], ["one"], [1j], None])
def test_what_is_not_a_real_number_is_refused(values):
    with pytest.raises(TypeError, match="real numbers"):
        nd.array(values)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"])
def test_arithmetic_matches_numpy(name, eager_mode):
    function, a, b = getattr(operator, name), sample(3, 5), sample(5, seed=1)
    a[1] = b
    for got, want in [
        (function(nd.array(a), nd.array(b)), function(a, b)),
        (function(nd.array(a), 1.25), function(a, 1.25)),
        (function(np.float64(1.25), nd.array(a)), function(1.25, a)),
    ]:
        assert got.dtype is np.float32
        assert_allclose(got.asnumpy(), want, rtol=1e-6)


def test_integers_truncate_and_wrap(eager_mode):
    ints = nd.array([7, -7], dtype="int32")
    assert (ints / 2).asnumpy().tolist() == [3, -3]
    assert (ints * 2.9).asnumpy().tolist() == [14, -14]
    assert (ints % 3).asnumpy().tolist() == [1, 2]
    assert (nd.array([250], dtype="uint8") + 10).asscalar() == 4
    assert nd.array([np.nan, 1e20, -2.7]).astype("int32").asnumpy().tolist() == [0, 2**31 - 1, -2]


def test_writes_may_overlap_their_inputs(eager_mode):
    x = nd.arange(40)
    x[1:] += x[:-1]
    assert_array_equal(x.asnumpy(), np.convolve(np.arange(40), [1, 1])[:40])
    square = nd.array(sample(6, 6))
    assert nd.transpose(square, out=square) is square
    assert_array_equal(square.asnumpy(), sample(6, 6).T)


def test_operators_run_as_functions_and_methods(eager_mode):
    x, w, b = sample(3, 5), sample(4, 5, seed=1), sample(4, seed=2)
    dense = nd.FullyConnected(nd.array(x), nd.array(w), nd.array(b), num_hidden=4)
    assert_allclose(dense.asnumpy(), x @ w.T + b, rtol=1e-6)
    assert_allclose(nd.array(x).sum(axis=1).asnumpy(), x.sum(axis=1), rtol=1e-6)
    assert nd.array(x).max().shape == (1,)
    halves = [nd.zeros((2, 5)), nd.zeros((2, 5))]
    assert nd.split(nd.array(w), 2, axis=0, out=halves) is halves
    assert_array_equal(nd.concat(*halves, dim=0).asnumpy(), w)
    assert_array_equal(nd.maximum(1, nd.array(x)).asnumpy(), np.maximum(1, x))


def test_random_operators_draw_afresh_and_repeat_after_a_seed(eager_mode):
    def masks():
        mx.random.seed(3)
        return [nd.Dropout(nd.ones(200), mode="always").asnumpy() for _ in range(2)]

    first, second = masks()
    assert set(first) == {0, 2}
    assert (first != second).any()
    assert_array_equal(masks(), [first, second])


def test_large_calls_are_compiled_and_a_new_number_compiles_nothing(monkeypatch):
    monkeypatch.delenv("GRAPHC_EAGER", raising=False)
    built, compile_one = [], build.build_program
    monkeypatch.setattr(build, "build_program", lambda *arguments: built.append(1) or compile_one(*arguments))
    assert nd.broadcast_hypot(nd.ones(10) * 3, nd.ones(10) * 4).asnumpy().sum() == 50
    assert not built
    big = nd.ones((1025, 1024))
    assert [(big * factor).asnumpy().mean() for factor in (2, 3, 4)] == [2, 3, 4]
    assert len(built) == 1


def test_a_size_that_keeps_changing_stops_compiling(monkeypatch):
    for rows in range(300, 308):
        if rows == 303:
            monkeypatch.setattr(build, "build_program", None)
        assert_array_equal(nd.arctan(nd.zeros((rows, 257))).asnumpy(), np.zeros((rows, 257)))


def test_a_hot_call_moves_to_generated_code_with_the_same_results():
    table, rows = nd.array(sample(5, 3)), nd.array([4, 0])
    assert_array_equal([nd.take(table, rows).asnumpy() for _ in range(300)], [sample(5, 3)[[4, 0]]] * 300)


def test_calls_that_differ_only_in_an_attributes_sign_or_in_which_array_is_which():
    a, b = nd.array([6]), nd.array([2])
    assert [nd.elemwise_div(rhs=x, lhs=y).asscalar() for x, y in [(a, a), (b, a)]] == [1, 3]
    assert [nd._internal._div_scalar(a, zero).asscalar() for zero in (0.0, -0.0)] == [np.inf, -np.inf]


def test_every_operator_has_a_function():
    assert all(getattr(nd, name).__doc__ for name in REGISTRY)
    assert all(callable(getattr(nd.ones(1), name)) for name in FLUENT_METHODS)
    assert all(hasattr(nd, name) for name in nd.__all__)


@pytest.mark.parametrize(
    ("derive", "shares"),
    [
        (lambda a: a[1], True),
        (lambda a: a[1:3], True),
        (lambda a: a[1, 2], True),
        (lambda a: a.reshape(2, -1), True),
        (lambda a: a.reshape((0, -4, 2, -1)), True),
        (lambda a: a.expand_dims(0, inplace=True), True),
        (lambda a: a.astype("float32", copy=False), True),
        (lambda a: a.as_in_context(mx.cpu()), True),
        (lambda a: a[:, 1], False),
        (lambda a: a[[0, 1]], False),
        (lambda a: a.T, False),
        (lambda a: a.flatten(), False),
        (lambda a: nd.reshape(a, (2, -1)), False),
        (lambda a: a.as_in_context(mx.cpu(1)), False),
        (lambda a: a.asnumpy(), False),
        (np.asarray, False),
        (copy.copy, False),
    ],
)
def test_views_share_memory_and_version(derive, shares):
    base = nd.zeros((3, 4))
    before = base._tensor.version.count
    derive(base)[:] = 1
    assert base.asnumpy().any() == shares
    assert (base._tensor.version.count > before) == shares


@pytest.mark.parametrize(
    "write",
    [
        lambda a: operator.iadd(a, 1),
        lambda a: nd.ones(4).copyto(a),
        lambda a: nd.relu(nd.ones(4), out=a),
        lambda a: nd.random.uniform(1, 2, out=a),
        lambda a: nd.full(4, 1, out=a),
        lambda a: operator.setitem(a, [0, 2], 1),
    ],
)
def test_every_write_bumps_the_version(write, eager_mode):
    base = nd.zeros((2, 4))
    write(base[1])
    assert base.asnumpy()[1, 0] >= 1
    assert base._tensor.version.count > 0


@pytest.mark.parametrize(
    "key", [-1, (1, 2, 3), np.s_[:, ::-1, 3:0:-2], np.s_[..., 1], np.s_[:, None, 1], [1, 0], np.s_[[0, 1], :, [3, 0]]]
)
def test_indexing_matches_numpy(key):
    want = sample(2, 3, 4)
    got = nd.array(want)
    assert_array_equal(got[key].asnumpy(), np.atleast_1d(want[key]), strict=True)
    got[key] = -got[key]
    want[key] = -want[key]
    assert_array_equal(got.asnumpy(), want)


def test_indices_may_be_float_arrays_or_masks():
    x = nd.arange(4) * 10
    assert x[nd.array([3, 1])].asnumpy().tolist() == [30, 10]
    assert x[np.array([True, False, False, True])].asnumpy().tolist() == [0, 30]
    with pytest.raises(IndexError):
        x[nd.array([4])]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: nd.ones(2) + nd.ones(2, dtype="int32"), "dtype"),
        (lambda: nd.ones(2) + nd.ones(3), "broadcast"),
        (lambda: operator.iadd(nd.ones(2), nd.ones((3, 2))), "cannot be written"),
        (lambda: operator.setitem(nd.ones(2), slice(None), np.ones(3)), r"\(3,\).*\(2,\)"),
        (lambda: nd.ones(6).reshape(4), "6"),
        (lambda: nd.ones(2).copyto(nd.ones((2, 2))), "shape"),
        (lambda: bool(nd.ones(2)), "neither true nor false"),
        (lambda: nd.FullyConnected(nd.ones((1, 2)), num_hidden=2), "weight, bias"),
        (lambda: nd.ones(2, mx.gpu(99)), r"gpu\(99\)"),
        (lambda: nd.ones(2).as_in_context(mx.gpu(99)), r"gpu\(99\)"),
        (lambda: nd.zeros(2, stype="csr"), "two axes"),
        (lambda: nd.zeros(2, dtype="complex64"), "dtype"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(mx.MXNetError, match=message):
        attempt()


def test_repr_and_pickle():
    x = nd.array([[1, 2], [3, 4]], mx.cpu(1), "int8")
    assert repr(x) == "\n[[1 2]\n [3 4]]\n<NDArray 2x2 @cpu(1)>"
    assert repr(pickle.loads(pickle.dumps(x[1]))) == repr(x[1])
    assert pickle.loads(pickle.dumps(x)).dtype is np.int8


def test_a_context_block_applies_to_its_own_thread():
    seen = []
    with mx.cpu(2):
        thread = threading.Thread(target=lambda: seen.append(mx.current_context()))
        thread.start()
        thread.join()
        seen.append(nd.ones(1).context)
    assert [*seen, mx.current_context()] == [mx.cpu(0), mx.cpu(2), mx.cpu(0)]


def test_random_arrays_have_their_distribution():
    mx.random.seed(1)
    uniform, normal = nd.random.uniform(-1, 3, 50_000).asnumpy(), nd.random.normal(2, 3, 50_000).asnumpy()
    assert_allclose([uniform.mean(), uniform.std(), normal.mean(), normal.std()], [1, 4 / 12**0.5, 2, 3], atol=0.05)
    assert nd.random.uniform(shape=50_000, dtype="float16").asnumpy().max() < 1
    assert set(nd.random.randint(-1, 2, 100).asnumpy()) == {-1, 0, 1}
    rows = nd.random.uniform(nd.array([0, 5]), nd.array([1, 6]), shape=3).asnumpy()
    assert_array_equal(np.floor(rows), [[0] * 3, [5] * 3])
    mx.random.seed(1)
    assert_array_equal(nd.random.uniform(-1, 3, 50_000).asnumpy(), uniform)


def test_threads_never_get_the_same_key():
    keys = []
    threads = [
        threading.Thread(target=lambda: keys.extend(tuple(_seeds.next_key()) for _ in range(500))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(keys)) == 2000
