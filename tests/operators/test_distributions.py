"""Random operators, `sym.random` and `nd.random`, and the densities."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import graphc as mx
from bound_runs import SIZES, check_at_sizes, gradients, outputs
from graphc import nd, sym

x, y, z = map(sym.var, "xyz")
COUNT = 40_000

# Each distribution's parameters from tiny to huge, and what they mean to scipy.
LAWS = {
    "uniform": ([(-2, 3), (0, 1e-30), (-3e38, 3e38)], lambda low, high: stats.uniform(low, high - low)),
    "normal": ([(1, 2), (0, 1e-30), (-1e30, 1e30)], stats.norm),
    "exponential": ([(1e-20,), (4,), (1e20,)], lambda rate: stats.expon(scale=1 / rate)),
    "gamma": ([(0.1, 1), (0.9, 3), (1, 1e-9), (2.5, 2), (1e6, 1)], lambda alpha, beta: stats.gamma(alpha, scale=beta)),
    "poisson": ([(1e-3,), (0.7,), (9.99,), (10,), (35,), (1e4,), (1e7,)], stats.poisson),
    "negative_binomial": ([(1, 0.999), (3, 0.25), (0.5, 1e-4), (1e5, 0.5)], stats.nbinom),
    "generalized_negative_binomial": (
        [(2, 0.25), (6, 0), (1e4, 8), (30, 1e-9)],
        lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + mu * alpha)) if alpha else stats.poisson(mu),
    ),
}


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


def assert_follows(samples, law):
    """Kolmogorov's test, which right samples fail once in ten thousand times."""
    points, counts = np.unique(samples.astype(np.float64), return_counts=True)
    assert abs(np.cumsum(counts) / samples.size - law.cdf(points)).max() < 2.23 / np.sqrt(samples.size)


def sampler(name, count, **attributes):
    return getattr(sym, f"sample_{name}")(*(x, y)[:count], **attributes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LAWS)
def test_samples_follow_their_law(name, dtype):
    settings, law = LAWS[name]
    (rows,) = outputs(sampler(name, len(settings[0]), shape=COUNT, dtype=dtype), *np.array(settings, float).T)
    assert rows.dtype == dtype
    for row, parameters in zip(rows, settings, strict=True):
        assert_follows(row, law(*parameters))
        assert abs(np.corrcoef(stats.rankdata([row[1:], row[:-1]], axis=1))[0, 1]) < 0.03


@pytest.mark.parametrize("name", ["gamma", "poisson"])
def test_huge_means_keep_their_spread(name):
    means = np.array([1e12, 1e18, 1e24])
    parameters = [means, np.ones(3)][: len(LAWS[name][0][0])]
    (rows,) = outputs(sampler(name, len(parameters), shape=COUNT, dtype="float64"), *parameters)
    for row, mean in zip(rows, means, strict=True):
        assert_follows((row - mean) / np.sqrt(mean), stats.norm())


def test_gamma_with_a_tiny_shape_underflows_as_often_as_it_should():
    samples = nd.random.gamma(1e-3, shape=COUNT, dtype="float64").asnumpy()
    for bound in 1e-300, 1e-100, 1e-10:
        assert_allclose(np.mean(samples <= bound), stats.gamma(1e-3).cdf(bound), atol=0.01)


def test_tensor_parameters_out_of_range_give_nan():
    bad, one = nd.array([-1, np.nan]), nd.ones(2)
    draws = [nd.random.normal(one, bad), nd.random.exponential(bad), nd.random.poisson(bad)]
    for function in nd.random.gamma, nd.random.negative_binomial, nd.random.generalized_negative_binomial:
        draws += [function(bad, one / 2), function(one, bad)]
    assert np.isnan([draw.asnumpy() for draw in draws]).all()
    assert_array_equal(nd.random.poisson(nd.array([0, np.inf])).asnumpy(), [0, np.inf])


@pytest.mark.parametrize("random", [nd.random, sym.random])
@pytest.mark.parametrize(
    ("name", "parameters", "complaint"),
    [
        ("uniform", (2, 1), "at most high"),
        ("normal", (0, -1), "scale is"),
        ("exponential", (0,), "above 0"),
        ("gamma", (0, 1), "above 0"),
        ("poisson", (np.nan,), "lam is"),
        ("negative_binomial", (1, 0), "above 0"),
        ("randint", (1, 1), "below high"),
        ("randint", (0, 2**31 + 1), "does not hold"),
    ],
)
def test_numbers_out_of_range_are_refused(random, name, parameters, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        getattr(random, name)(*parameters, shape=2)


@pytest.mark.parametrize("name", [*LAWS, "randint"])
def test_arrays_and_symbols_draw_the_same_numbers(name):
    parameters = {"exponential": (4,), "poisson": (4,), "negative_binomial": (3, 0.5)}.get(name, (2, 7))
    eager = getattr(mx.random, name)(*parameters, (3, 5)).asnumpy()
    mx.random.seed(0)
    assert_allclose(outputs(getattr(sym.random, name)(*parameters, (3, 5)))[0], eager, rtol=1e-5, strict=True)


def test_thread_count_changes_no_number():
    script = (
        "import graphc as mx, zlib; mx.random.seed(1); r = mx.sym.random; n = 300_000\n"
        "draws = mx.sym.Group([r.normal(shape=n), r.negative_binomial(3, 0.1, n)]).eval()\n"
        "print([zlib.crc32(a.asnumpy()) for a in draws])"
    )
    one, three = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"GRAPHC_NUM_THREADS": threads})
        for threads in "13"
    )
    assert one == three


def test_each_operator_and_each_forward_draws_anew():
    executor = sym.Group([sym.random.gamma(shape=9), sym.random.gamma(shape=9)]).bind(mx.cpu(), {})
    assert len(np.unique([[draw.asnumpy() for draw in executor.forward()] for _ in range(2)])) == 36


def test_shape_comes_from_an_input_or_a_user_and_no_gradient_passes():
    symbol = sym.random.gamma_like(x, 2) + sym.random.normal() + sym.random.gamma(x, x)
    for n in SIZES:
        ones = np.ones((n, 3), np.float32)
        assert len(np.unique(outputs(symbol, ones))) == ones.size
    assert not gradients(symbol, ones, ones)[0].any()


def test_uniform_never_reaches_high():
    samples = nd.random.uniform(1000, 1001, COUNT, "float16").asnumpy()
    assert_array_equal(np.unique(samples), [1000, 1000.5])
    assert_allclose(samples.astype(float).mean(), 1000.25, atol=0.01)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(-3, 4, "int32"), (0, 256, "uint8"), (-(2**31), 2**31, "int32"), (-(2**63), 2**62, "int64")],
)
def test_randint_is_even_over_any_range(low, high, dtype):
    (samples,) = outputs(sym.random.randint(low, high, COUNT, dtype))
    assert samples.dtype == dtype
    assert low <= samples.min() <= samples.max() < high
    assert_follows(samples, stats.uniform(float(low) - 1, float(high - low)))
    assert len(np.unique(samples % 4)) == 4


def test_out_gives_the_shape_and_dtype():
    whole = nd.zeros((3, 2, 50), dtype="float64")
    nd.random.normal(nd.array([10, 20]), nd.array([0.1, 0.1]), out=whole[1])
    assert_allclose(whole.asnumpy().mean(axis=2), [[0, 0], [10, 20], [0, 0]], atol=0.1)
    assert nd.random.poisson(shape=(0, 3)).shape == (0, 3)


def test_multinomial_draws_in_proportion_and_has_the_policy_gradient():
    chances = np.array([[0, 0.1, 0, 0.9, 0], [0.2, 0.2, 0.4, 0, 0.2]], np.float32)
    executor = sym.random.multinomial(x, COUNT).bind(mx.cpu(), [nd.array(chances)], [nd.zeros(chances.shape)])
    chosen, logarithms = (result.asnumpy() for result in executor.forward(is_train=True))
    executor.backward([nd.zeros(chosen.shape, dtype="int32"), nd.ones(chosen.shape)])
    counts = np.array([np.bincount(row, minlength=5) for row in chosen])
    assert_allclose(counts / COUNT, chances, rtol=0.05)
    assert_allclose(logarithms, np.log(np.take_along_axis(chances, chosen, 1)), rtol=1e-6)
    assert_allclose(executor.grad_arrays[0].asnumpy() * chances, counts, rtol=1e-3)


def test_multinomial_shapes_and_dtypes():
    check_at_sizes(sym.random.multinomial(x, get_prob=False), lambda a: a.argmax(1), lambda n: [np.eye(n)[::-2]])
    assert nd.random.multinomial(nd.array([0.5, 0.5])).shape == (1,)
    with pytest.raises(mx.MXNetError, match="uint8 cannot number 300 categories"):
        nd.random.multinomial(nd.ones(300), dtype="uint8")


def test_unique_zipfian_gives_distinct_classes_with_their_chances():
    samples, tries = outputs(sym._internal._sample_unique_zipfian(50, (4000, 50)))
    assert (np.sort(samples) == np.arange(50)).all()
    assert tries.min() > 50
    assert_follows(samples[:, 0] + 2, stats.loguniform(1, 51))


def test_shuffle_moves_whole_rows_and_favours_no_order():
    check_at_sizes(sym.sort(sym.random.shuffle(x), 0), lambda a: a, lambda n: [np.arange(n * 2.0).reshape(n, 2)])
    executor = sym.random.shuffle(x).bind(mx.cpu(), [nd.arange(6).reshape(3, 2)])
    orders, counts = np.unique([executor.forward()[0].asnumpy() for _ in range(1200)], axis=0, return_counts=True)
    assert (np.diff(orders) == 1).all()
    assert_allclose(counts, [200] * 6, atol=55)


def test_rrelu_draws_slopes_in_training_and_its_gradient_uses_them():
    symbol = sym.LeakyReLU(x, act_type="rrelu", lower_bound=0.1, upper_bound=0.3)[0]
    executor = symbol.bind(mx.cpu(), [-nd.ones(COUNT)], [nd.zeros(COUNT)])
    slopes = -executor.forward(is_train=True)[0].asnumpy()
    executor.backward(nd.ones(COUNT))
    assert_follows(slopes, stats.uniform(0.1, 0.2))
    assert_array_equal(executor.grad_arrays[0].asnumpy(), slopes)
    assert_allclose(executor.forward()[0].asnumpy(), -0.2, rtol=1e-6)


@pytest.mark.parametrize("name", LAWS)
def test_density_matches_scipy_inside_and_outside_its_range(name):
    parameters = np.array([[1, 2.5], [0.25, 1] if "binomial" in name else [3, 40]])[: len(LAWS[name][0][0])]
    sample = np.tile([-1.5, 0, 2, 3, 30.0], (2, 1))
    law = stats.gamma(parameters[0, :, None], scale=1 / parameters[1, :, None]) if name == "gamma" else None
    laws = [LAWS[name][1](*row) for row in parameters.T]
    want = law.logpdf(sample) if law else [(getattr(one, "logpmf", None) or one.logpdf)(sample[0]) for one in laws]
    density, inputs = getattr(sym, f"random_pdf_{name}"), (x, y, z)[: 1 + len(parameters)]
    plain, logarithm = outputs(sym.Group([density(*inputs), density(*inputs, True)]), sample, *parameters)
    assert_allclose(logarithm, want, rtol=1e-12, atol=1e-14)
    assert_allclose(plain, np.exp(want), rtol=1e-11)
    assert all(np.isfinite(g).all() for g in gradients(density(*inputs), sample[:, :1], sample[:, :1], *parameters))


def test_dirichlet_density_at_several_sizes():
    rng = np.random.default_rng(0)
    check_at_sizes(
        sym.random_pdf_dirichlet(x, y),
        lambda sample, alpha: np.array([stats.dirichlet(a).pdf(s.T) for s, a in zip(sample, alpha, strict=True)]),
        lambda n: (rng.dirichlet(np.ones(n), (2, n + 1)), rng.uniform(0.5, 3, (2, n))),
        tolerance=1e-11,
    )


def test_density_of_a_large_count_keeps_its_digits_in_float32():
    (got,) = outputs(sym.random_pdf_poisson(x, y), *np.array([[1_000_500], [1e6]], np.float32))
    assert_allclose(got, stats.poisson(1e6).pmf(1_000_500), rtol=1e-6)


def test_density_refuses_parameters_that_do_not_fit():
    with pytest.raises(mx.MXNetError, match="must start with the parameters' shape"):
        sym.random_pdf_poisson(x, y).infer_shape(x=(2, 5), y=(5,))
