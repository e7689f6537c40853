"""The elementary functions, float16 conversion and Philox, as generated code, against wider arithmetic."""

import mpmath
import numpy as np
import pytest

from graphc._ir import Graph, Value, evaluate, prim
from graphc._program import compile_graph, instantiate
from graphc_runtime import Tensor

MAX_ULP = 2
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


def assert_within_bound(got, exact, *arguments):
    """Zeros, infinities and NaNs must be just that, and all else within MAX_ULP."""
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    ulp = np.ldexp(exact.dtype.type(1), np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    close = np.where((exact == 0) | np.isinf(rounded), got == rounded, np.abs(got - exact) <= MAX_ULP * ulp)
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
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_function_is_within_its_bound(name, dtype):
    x = arguments_of(dtype)
    assert_within_bound(run(getattr(prim, name), x), getattr(np, name)(widened(x)), x)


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
