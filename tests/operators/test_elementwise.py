"""Element-wise operators of one and two inputs, and the casts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import graphc as mx
from bound_runs import check_at_sizes, gradients, integers, normal, outputs
from graphc import sym

x, y, z = map(sym.var, "xyz")

LIKE_NUMPY = ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh"]
LIKE_NUMPY += ["log2", "log10", "log1p", "expm1", "cbrt", "degrees", "radians", "reciprocal"]
FUNCTIONS = {name: getattr(np, name) for name in LIKE_NUMPY}
FUNCTIONS |= {name: getattr(special, name) for name in ["erf", "erfinv", "gamma", "gammaln"]}
FUNCTIONS |= {"rsqrt": lambda a: a**-0.5, "rcbrt": lambda a: 1 / np.cbrt(a), "softsign": lambda a: a / (1 + abs(a))}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 5e-4), (np.float32, 4e-7), (np.float64, 1e-14)])
def test_functions_of_real_numbers(dtype, tolerance):
    a = normal(3, 37).astype(dtype)
    results = outputs(sym.Group([getattr(sym, name)(x) for name in FUNCTIONS]), a)
    for (name, reference), got in zip(FUNCTIONS.items(), results, strict=True):
        want = reference(a.astype(np.float64))
        assert got.dtype == dtype
        assert_allclose(got, want, rtol=tolerance, atol=tolerance / 10, err_msg=name)
        assert_allclose(getattr(mx.nd, name)(mx.nd.array(a, dtype=dtype)).asnumpy(), want, 2 * tolerance, tolerance)


def test_functions_of_integers_truncate():
    a = np.array([1, 8, 27, 1000], np.int32)
    results = outputs(sym.Group([sym.cbrt(x), sym.log10(x), sym.degrees(x), sym.round(x)]), a)
    assert_array_equal(results, [[1, 2, 3, 10], [0, 0, 1, 3], [57, 458, 1546, 57295], a])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_roundings_at_halves_and_beside_them(dtype):
    below_half, odd = np.nextafter(dtype(0.5), dtype(0)), 2 ** np.finfo(dtype).nmant + 1
    a = np.array([-2.5, -1.5, -0.5, -below_half, below_half, 0.5, 1.5, 2.5, odd, np.inf, np.nan], dtype)
    want = {
        "round": [-3, -2, -1, 0, 0, 1, 2, 3, *a[-3:]],
        "rint": [-3, -2, -1, 0, 0, 0, 1, 2, *a[-3:]],
        **{name: getattr(np, name)(a) for name in ["floor", "ceil", "trunc", "sign"]},
        "fix": np.trunc(a),
    }
    assert_array_equal(outputs(sym.Group([getattr(sym, name)(x) for name in want]), a), list(want.values()))


@pytest.mark.parametrize(
    ("symbol", "values", "slopes"),
    [
        (sym.hard_sigmoid(x, 0.25), [0, 0, 0.375, 0.5, 1], [0, 0, 0.25, 0.25, 0]),
        (sym.smooth_l1(x, 0.5), [3, 0.5, 1 / 32, 0, 0.5], [-1, -0.5, -0.125, 0, 0.5]),
        (sym.contrib.quadratic(x, 1, 2, 3), [18, 3, 2.25, 3, 11], [-8, -2, 1, 2, 6]),
        (sym.contrib.round_ste(x), [-5, -2, -1, 0, 2], [1] * 5),
        (sym.contrib.sign_ste(x), [-1, -1, -1, 0, 1], [1] * 5),
        (sym.contrib.gradientmultiplier(x, -3), [-5, -2, -0.5, 0, 2], [-3] * 5),
        (sym.sign(x), [-1, -1, -1, 0, 1], [0] * 5),
        (sym.logical_not(x), [0, 0, 0, 1, 0], [0] * 5),
        (sym._internal._hypot_scalar(x, 0), [5, 2, 0.5, 0, 2], [-1, -1, -1, 0, 1]),
    ],
    ids=lambda value: getattr(value, "name", "").rstrip("0123456789"),
)
def test_piecewise_function_and_its_gradient_added_three_times(symbol, values, slopes):
    a = np.array([-5, -2, -0.5, 0, 2], np.float32)
    assert_array_equal(outputs(symbol, a), [values])
    assert_array_equal(gradients(symbol, np.ones_like(a), a, grad_req="add", passes=3), [np.multiply(slopes, 3)])


def test_broadcast_functions_at_several_sizes():
    names = ["hypot", "logical_and", "logical_or", "logical_xor"]
    check_at_sizes(
        sym.Group([getattr(sym, f"broadcast_{name}")(x, y) for name in names]),
        lambda a, b: [getattr(np, name)(a, b) for name in names],
        lambda n: (integers(-1, 2, n, 1), integers(-2, 2, 1, 2 * n)),
        tolerance=2e-7,
    )


def test_where_chooses_elements_or_rows():
    check_at_sizes(sym.where(x, y, z), np.where, lambda n: (integers(-1, 2, n, 3), normal(n, 3), -normal(n, 3)))
    rows, a = np.array([0, -7], np.int8), np.full((2, 2), np.nan)
    assert_array_equal(outputs(sym.where(x, y, z), rows, a, np.eye(2)), [[[1, 0], a[1]]])
    _, first, second = gradients(sym.where(x, y, z), np.ones((2, 2)), rows.astype(float), a, a)
    assert_array_equal([first, second], [[[0, 0], [1, 1]], [[1, 1], [0, 0]]])


@pytest.mark.parametrize("condition", [(3,), (2, 1)])
def test_where_refuses_a_condition_that_does_not_fit(condition):
    with pytest.raises(mx.MXNetError, match="one number for each row"):
        sym.where(x, y, z).infer_shape(x=condition, y=(2, 3))


def test_mixed_precision_casts_leave_integers_alone():
    arrays = [np.array([1.5, 2], dtype) for dtype in (np.float16, np.float64, np.int32)]
    for narrow, common in (False, np.float64), (True, np.float16):
        symbol = sym.load_json(sym.amp_multicast(x, y, z, num_outputs=3, cast_narrow=narrow).tojson())
        for got, a, dtype in zip(outputs(symbol, *arrays), arrays, [common, common, np.int32], strict=True):
            assert_array_equal(got, a.astype(dtype), strict=True)
    assert [outputs(sym.amp_cast(x, "float32"), a)[0].dtype for a in arrays] == [np.float32, np.float32, np.int32]


def test_an_unknown_storage_type_is_refused():
    with pytest.raises(mx.MXNetError, match="row_sparse"):
        sym.cast_storage(x, "coo")


@pytest.mark.parametrize(
    "function", [lambda a: -a, lambda a: a - a, lambda a: 1 - a, lambda a: a / a, lambda a: a % a, lambda a: a.exp()]
)
def test_arithmetic_without_meaning_on_bool_is_refused(function):
    with pytest.raises(mx.MXNetError, match=r"no meaning on bool.*astype"):
        function(x).infer_type(x="bool")
    with pytest.raises(mx.MXNetError, match=r"no meaning on bool.*astype"):
        function(mx.nd.ones(2, dtype="bool"))


def test_scalar_that_is_no_truth_value_is_refused_on_bool():
    with pytest.raises(mx.MXNetError, match=r"0\.5 has no meaning on bool"):
        (x > 0.5).infer_type(x="bool")


def test_logic_on_bool():
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    results = outputs(sym.Group([sym.broadcast_logical_xor(x, y), x + y, x * y, sym.logical_not(x), sym.sign(x)]), a, b)
    assert_array_equal(np.array(results), np.array([a ^ b, a | b, a & b, ~a, a]), strict=True)
