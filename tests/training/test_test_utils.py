"""The helpers must pass what is right and fail what is wrong."""

import os

import numpy as np
import pytest
from scipy import stats

import graphc as mx
from graphc import nd, sym
from graphc import test_utils as utils

X = np.array([[0.5, -1.5], [2.0, 1.0]])
SQUARE = sym.square(sym.var("x"))


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def test_tolerances_follow_the_coarser_dtype():
    assert utils.almost_equal(nd.array(X + 1e-4), X)
    assert not utils.almost_equal(X + 1e-4, X)
    utils.assert_almost_equal_with_err([1.0, 2.0], [1.0, 3.0], etol=0.5)
    utils.assert_almost_equal_ignore_nan([1.0, np.nan], [1.0, 3.0])
    with pytest.raises(AssertionError, match=r"1 of 2 elements(.|\n)*at \(1,\): a=nan, b=3"):
        utils.assert_almost_equal([1.0, np.nan], [1.0, 3.0])


def test_symbols_are_checked_against_values():
    utils.check_symbolic_forward(SQUARE, [X], [X**2])
    utils.check_symbolic_backward(SQUARE, [X], [X], {"x": 2 * X**2}, grad_req="add")
    assert utils.same(utils.simple_forward(SQUARE, x=X), X**2)
    assert utils.check_speed(SQUARE, x=(2, 2), N=2) > 0
    utils.assert_exception(utils.check_symbolic_forward, AssertionError, SQUARE, [X], [X])
    utils.assert_exception(utils.check_symbolic_backward, AssertionError, SQUARE, [X], [X], [X])


def test_finite_differences_expose_a_wrong_gradient():
    utils.check_numeric_gradient(sym.Dropout(SQUARE), [X], dtype=np.float64)
    slopes = utils.numeric_grad(SQUARE.simple_bind(mx.cpu(), x=(2, 2)), {"x": X}, eps=2**-6)
    utils.assert_almost_equal(slopes["x"], 2 * X)
    with pytest.raises(AssertionError, match="gradient of x"):
        utils.check_numeric_gradient(sym.BlockGrad(SQUARE), [X])


def test_the_slope_of_prelu_gets_its_true_gradient_after_a_convolution():
    """MXNet's is too small by the slope itself in this graph, as the recorded super-resolution script shows."""
    net = sym.Convolution(sym.var("x"), kernel=(1,), num_filter=2, no_bias=True)
    net = sym.LeakyReLU(net, sym.var("slope"), act_type="prelu")
    location = [X[None], np.eye(2)[..., None] - 2, np.full(2, 0.25)]
    utils.check_numeric_gradient(net, location, grad_nodes=["slope"], dtype=np.float64)


def test_bindings_are_checked_against_each_other():
    bindings = [{"ctx": mx.cpu(), "x": (2, 2), "type_dict": {"x": dtype}} for dtype in (np.float32, np.float64)]
    assert utils.check_consistency(SQUARE, bindings)["x"].dtype == np.float64
    utils.assert_exception(utils.check_consistency, AssertionError, [SQUARE, -sym.var("x")], bindings)


def test_optimizers_and_blocks_are_compared():
    sgd = mx.optimizer.SGD
    utils.compare_optimizer(sgd(0.9), sgd(0.9), (4, 3), np.float32, "row_sparse", "row_sparse")
    utils.assert_exception(utils.compare_optimizer, AssertionError, sgd(), sgd(wd=1), (4, 3), np.float32)
    relu = lambda: mx.gluon.nn.Activation("relu")  # noqa: E731
    utils.check_gluon_hybridize_consistency(relu, [nd.array(X)], lambda x: x.clip(0))
    utils.assert_exception(utils.check_gluon_hybridize_consistency, AssertionError, relu, [nd.array(X)], abs)


@pytest.mark.parametrize("buckets", [4, 7])
def test_generators_are_judged_by_pearsons_test(buckets):
    law = utils.gen_buckets_probs_with_ppf(stats.norm.ppf, buckets)
    p, observed, expected = utils.chi_square_check(np.random.standard_normal, *law, nsamples=2000)
    assert p == pytest.approx(stats.chisquare(observed, expected).pvalue)
    utils.assert_exception(utils.verify_generator, AssertionError, np.random.random_sample, *law, 2000)
    assert [utils.mean_check(np.random.standard_normal, mean, 1, 2000) for mean in (0, 0.2)] == [True, False]
    assert [utils.var_check(np.random.standard_normal, sigma, 2000) for sigma in (1, 1.2)] == [True, False]


def test_generated_arrays_have_the_asked_form():
    assert utils.rand_ndarray((10, 20), "csr", 0.1).data.shape == (20,)
    skewed = utils.rand_ndarray((4, 20), "csr", 0.15, distribution="powerlaw")
    assert np.diff(skewed.indptr.asnumpy()).tolist() == [2, 4, 5, 1]
    rows = utils.create_sparse_array((3, 1), "row_sparse", 2, [2, 0], modifier_func=lambda x: -x)
    assert rows.asnumpy().tolist() == [[-2], [0], [-2]]
    assert np.isreal(np.linalg.eigvals(utils.new_matrix_with_real_eigvals_nd((2, 4, 4)))).all()
    assert utils.same(utils.np_reduce(X, (0, -1), True, np.sum), [[2]])
    assert utils.same(utils.collapse_sum_like(X, (2,)), X.sum(0))


def test_the_environment_is_restored_and_tests_are_retried():
    tries = []

    @utils.retry(3)
    def flaky():
        with utils.environment("GRAPHC_TEST_VALUE", "1"):
            tries.append(os.environ["GRAPHC_TEST_VALUE"])
            assert len(tries) == 2

    flaky()
    assert (tries, os.environ.get("GRAPHC_TEST_VALUE")) == (["1", "1"], None)
