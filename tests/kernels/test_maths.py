"""The elementary functions, float16 conversion and Philox, as generated code, against wider arithmetic."""

import functools

import mpmath
import numpy as np
import pytest

from graphc._ir import Graph, Value, evaluate, gradients, prim
from graphc._program import compile_graph, instantiate
from graphc_runtime import Tensor

MAX_ULP = dict.fromkeys(["log2", "log10", "cbrt"], 1)
MAX_ULP |= dict.fromkeys(["exp", "expm1", "log", "log1p", "arccos", "sin", "cos", "arctan", "sinh", "cosh", "tanh"], 2)
MAX_ULP |= dict.fromkeys(["arcsin", "arcsinh", "arccosh", "arctanh"], 3) | {"tan": 4}
SAMPLES = 20_001  # Odd, so that vector loops have a remainder.
FLOATS = [np.float32, np.float64]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(function, *arrays):
    tensors = {f"x{i}": Tensor.copy_of(array) for i, array in enumerate(arrays)}
    result = function(*(prim.placeholder(name, x.array.shape, x.array.dtype) for name, x in tensors.items()))
    tensors["result"] = Tensor.zeros(result.shape, result.dtype)
    instantiate(compile_graph(Graph({"forward": {"result": result}})), tensors).run("forward")
    return tensors["result"].array


def widened(x):
    wider = np.float64 if x.dtype == np.float32 else np.longdouble
    if np.finfo(wider).nmant < np.finfo(x.dtype).nmant + 8:
        pytest.skip("the reference needs a long double that is wider than float64")
    return x.astype(wider)


def wide_erf(x):
    with mpmath.workdps(30):
        exact = [mpmath.erf(float(v)) for v in np.clip(np.nan_to_num(x), -10, 10)]
        return np.copysign(np.where(np.isnan(x), x, np.array([str(v) for v in exact]).astype(x.dtype)), x)


def assert_within_bound(got, exact, *arguments, bound=2):
    """Zeros, infinities and NaNs must be just that, and all else within `bound` ULP."""
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    ulp = np.ldexp(exact.dtype.type(1), np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    close = np.where((exact == 0) | np.isinf(rounded), got == rounded, np.abs(got - exact) <= bound * ulp)
    good = np.where(np.isnan(exact), np.isnan(got), close & (np.signbit(got) == np.signbit(exact)))
    wrong = [([x[i] for x in arguments], got[i], exact[i]) for i in np.flatnonzero(~good)[:5]]
    assert not wrong, f"{np.sum(~good)} wrong; (arguments, result, exact) are {wrong}"


def edges(dtype):
    info = np.finfo(dtype)
    limits = [info.max, info.tiny, info.smallest_subnormal]
    ordinary = [0, 0.5, 0.6875, 0.5**0.5, 1, 2**0.5, 2, 2.5, 3, 4, 6, 10, 20, 2**info.nmant, 2 ** (info.nmant + 1)]
    middle = np.array([*limits, *np.log(limits), *ordinary, np.inf, np.nan], dtype)
    around = np.concatenate([middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)])
    return np.concatenate([around, -around])


def any_bits(rng, dtype, count=SAMPLES):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def arguments_of(dtype, count=SAMPLES):
    rng = np.random.default_rng(0)
    spans = [rng.uniform(-span, span, count) for span in (1, 3, 20, 1.2 * np.log(np.finfo(dtype).max))]
    small = np.exp(rng.uniform(-40, 0, count)) * rng.choice([-1, 1], count)
    return np.concatenate([edges(dtype), any_bits(rng, dtype, count), *spans, small, 1 + small], dtype=dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", MAX_ULP)
def test_function_is_within_its_bound(name, dtype):
    x = arguments_of(dtype)
    assert_within_bound(run(getattr(prim, name), x), getattr(np, name)(widened(x)), x, bound=MAX_ULP[name])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angle_next_to_a_multiple_of_half_pi_keeps_its_digits(name, dtype):
    nearest_of_all = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]  # In float32, and in float64.
    x = np.concatenate([np.arange(SAMPLES) * np.pi / 2, nearest_of_all], dtype=dtype)
    assert_within_bound(run(getattr(prim, name), x), getattr(np, name)(widened(x)), x, bound=MAX_ULP[name])


@pytest.mark.parametrize("dtype", FLOATS)
def test_hypot_neither_overflows_nor_underflows(dtype):
    x, (first, second) = arguments_of(dtype), np.meshgrid(edges(dtype), edges(dtype))
    y = np.concatenate([x * np.random.default_rng(0).uniform(0, 3, len(x)), second.ravel()], dtype=dtype)
    x = np.concatenate([x, first.ravel()])
    assert_within_bound(run(prim.hypot, x, y), np.hypot(widened(x), widened(y)), x, y)


def precisely(function, x):
    with mpmath.workdps(30):
        return np.array([mpmath.nstr(function(mpmath.mpf(float(v))), 25) for v in x]).astype(widened(x).dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_erfinv_is_within_its_bound(dtype):
    rng = np.random.default_rng(0)
    gaps = np.exp(rng.uniform(np.log(np.finfo(dtype).eps), 0, 200))
    x = np.concatenate([rng.uniform(-1, 1, 200), gaps - 1, gaps, [1 - np.finfo(dtype).epsneg]], dtype=dtype)
    for engine in run, interpreted:
        assert_within_bound(engine(prim.erfinv, x), precisely(mpmath.erfinv, x), x, bound=4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_gamma_and_lgamma_are_within_their_bound(dtype):
    rng = np.random.default_rng(0)
    tiny = np.exp(rng.uniform(-40, 0, 200)) * rng.choice([-1, 1], 200)
    spans = [rng.uniform(-span, span, 400) for span in (3, 12, 40, 190)]
    x = np.concatenate([*spans, tiny, 1 + tiny, 2 + tiny, tiny - 7], dtype=dtype)
    x = x[(x > 0) | (x != np.rint(x))]
    assert_within_bound(run(prim.gamma, x), precisely(mpmath.gamma, x), x, bound=8)
    x = np.concatenate([x, 10.0 ** rng.uniform(2, 35, 100)], dtype=dtype)
    got, exact = run(prim.lgamma, x), precisely(lambda v: mpmath.loggamma(v).real, x)
    near_a_zero = (x < 0) & (abs(exact) < 1)
    assert_within_bound(got[~near_a_zero], exact[~near_a_zero], x[~near_a_zero], bound=8)
    assert abs(got - exact)[near_a_zero].max() <= 8 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["gamma", "lgamma", "erfinv"])
def test_special_function_treats_poles_and_infinities_as_c99_does(name, dtype):
    inf, nan = np.inf, np.nan
    x = np.array([0.0, -0.0, 1, -1, 2, -3, inf, -inf, nan], dtype)
    want = {
        "gamma": [inf, -inf, 1, nan, 1, nan, inf, nan, nan],
        "lgamma": [inf, inf, 0, inf, 0, inf, inf, inf, nan],
        "erfinv": [0.0, -0.0, inf, -inf, nan, nan, nan, nan, nan],
    }
    for engine in run, interpreted:
        assert_within_bound(engine(getattr(prim, name), x), np.array(want[name]), x, bound=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_results_are_exact(dtype):
    n = np.arange(1, 11)
    cases = [(prim.log2, 2**n, n), (prim.log10, 10**n, n), (prim.cbrt, (17 * n) ** 3, 17 * n)]
    for function, x, want in [*cases, (prim.gamma, n + 1, np.cumprod(n))]:
        np.testing.assert_array_equal(run(function, x.astype(dtype)), want)


def test_lgamma_has_derivatives_of_any_order():
    x = np.array([-7.3, -0.75, -0.25, 1e-9, 0.5, 1, 2, 9.5, 1e12])

    def derivative(x, order):
        y = prim.lgamma(x)
        for _ in range(order):
            (y,) = gradients([y], [prim.full(y.shape, 1, y.dtype)], [x])
        return y

    for order in 1, 2:
        want = precisely(functools.partial(mpmath.psi, order - 1), x).astype(float)
        np.testing.assert_allclose(run(functools.partial(derivative, order=order), x), want, rtol=1e-13)


@pytest.mark.parametrize("dtype", FLOATS)
def test_erf_is_within_its_bound(dtype):
    x = arguments_of(dtype, count=1001)
    assert_within_bound(run(prim.erf, x), wide_erf(widened(x)), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "low", "high"), [("tanh", -1, 1), ("erf", -1, 1), ("expm1", -1, np.inf)])
def test_saturating_function_reaches_its_limits_and_never_passes_them(name, low, high, dtype):
    y = run(getattr(prim, name), np.concatenate([[-np.inf], np.linspace(-50, 50, SAMPLES), [np.inf]], dtype=dtype))
    assert y[0] == y.min() == low
    assert y[-1] == y.max() == high


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_is_within_its_bound_over_the_whole_range_of_results(dtype):
    rng = np.random.default_rng(0)
    bases = np.concatenate([np.abs(arguments_of(dtype)), rng.uniform(0.68, 1.45, SAMPLES)], dtype=dtype)
    exponents = rng.uniform(-1.2, 1.2, len(bases)) * np.log(np.finfo(dtype).max) / np.log(bases)
    x = np.concatenate([bases, any_bits(rng, dtype), rng.normal(size=SAMPLES)], dtype=dtype)
    y = np.concatenate([exponents, any_bits(rng, dtype), rng.integers(-30, 30, SAMPLES)], dtype=dtype)
    assert_within_bound(run(prim.power, x, y), np.power(widened(x), widened(y)), x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_treats_edges_as_c99_does(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
    assert_within_bound(run(prim.power, x, y), np.power(widened(x), widened(y)), x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_of_whole_numbers_is_exact_where_the_result_fits(dtype):
    cases = [(x, y) for x in range(-20, 21) for y in range(12) if abs(x) ** y < 2**24]
    x, y = np.array(cases, dtype).T
    np.testing.assert_array_equal(run(prim.power, x, y), [base**power for base, power in cases])


def assert_same_numbers(got, want):
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(want))


EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_float16_widens_as_in_numpy(dtype):
    assert_same_numbers(run(lambda x: prim.cast(x, dtype), EVERY_HALF), EVERY_HALF.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_narrowing_to_float16_rounds_once_and_to_even(dtype):
    halves = EVERY_HALF.astype(dtype)
    ties = np.concatenate([(halves[:-1] + halves[1:]) / 2, [65520, -65520]], dtype=dtype)
    x = np.concatenate([halves, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), arguments_of(dtype)])
    assert_same_numbers(run(lambda x: prim.cast(x, np.float16), x), x.astype(np.float16))


def philox(*operands):
    return Value("philox", operands, None, operands[0].shape, np.dtype(np.int32))


def interpreted(function, *arrays):
    return evaluate([function(*map(prim.constant, arrays))], {})[0]


@pytest.mark.parametrize("engine", [run, interpreted])
def test_philox_gives_the_known_answers_of_random123(engine):
    keys_and_counters = [[0, 0, 0], [2**64 - 1] * 3, [0x299F31D0_A4093822, 0x03707344_13198A2E, 0x85A308D3_243F6A88]]
    words = engine(philox, *np.array(keys_and_counters, np.uint64).view(np.int64).T)
    assert words.view(np.uint32).tolist() == [0x6627E8D5, 0x408F276D, 0xD16CFE09]


def test_philox_matches_the_interpreter():
    operands = any_bits(np.random.default_rng(0), np.int64, 3 * 1001).reshape(3, -1)
    np.testing.assert_array_equal(run(philox, *operands), interpreted(philox, *operands))
