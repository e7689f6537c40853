"""Elementary functions and float16 conversion, as branch-free expressions of the basic operations.

Each function is within 2 ULP, subnormal results included, and treats NaN, infinities and signed zeros as C99 does.
These are the largest errors found, in ULP, on random and edge arguments against a wider float type:

| | exp | expm1 | log | log1p | tanh | erf | pow |
|---|---|---|---|---|---|---|---|
| float32 | 0.9 | 1.3 | 1.0 | 1.0 | 1.6 | 1.1 | 1.0 |
| float32, fma not fused | 1.2 | 1.3 | 1.1 | 1.1 | 2.0 | 1.4 | 1.2 |
| float64 | 0.9 | 1.1 | 1.2 | 1.2 | 1.3 | 1.1 | 1.1 |
| float64, fma not fused | 1.1 | 1.1 | 1.5 | 1.5 | 1.5 | 1.3 | 1.3 |

No step relies on `fma` being fused, or on a product and a sum staying apart. Sums must not be reordered.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from graphc_kernels import polynomials
from graphc_kernels.expr import DType, Expr, apply, bitcast, cast, constant, select
from graphc_kernels.philox import philox

LN2 = Fraction("0.6931471805599453094172321214581765680755")
LOG2_E = float(1 / LN2)


@dataclass(frozen=True)
class _Format:
    """An IEEE float type."""

    dtype: DType
    bits: DType
    """The unsigned integer type of the same size."""
    mantissa: int
    bias: int
    exp_range: tuple[float, float]
    """Outside this, exp is 0 or infinite."""
    tanh_is_one: float
    erf_is_one: float

    @property
    def sign(self) -> int:
        return 1 << (8 * self.bits.itemsize - 1)

    @property
    def ln2(self) -> tuple[float, float]:
        """ln 2 as a sum. The first part is so short that its product with any exponent is exact."""
        scale = 2 ** (self.mantissa - self.bias.bit_length() - 1)
        high = Fraction(round(LN2 * scale), scale)
        return float(high), float(LN2 - high)

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(self.bits))


_SINGLE = _Format(np.dtype(np.float32), np.dtype(np.uint32), 23, 127, (-105, 89), tanh_is_one=10, erf_is_one=4)
_DOUBLE = _Format(np.dtype(np.float64), np.dtype(np.uint64), 52, 1023, (-746, 710), tanh_is_one=20, erf_is_one=6)
_FORMATS = {form.dtype: form for form in (_SINGLE, _DOUBLE)}


def expand(expr: Expr) -> Expr:
    """`expr` in basic operations if it is an elementary function or philox, and otherwise itself."""
    function = _EXPANSIONS.get(expr.op)
    return function(*expr.operands) if function else expr


# Tools


def _fma(a: Expr | float, b: Expr | float, c: Expr | float) -> Expr:
    return apply("fma", a, b, c)


def _clamp(x: Expr, low: float, high: float) -> Expr:
    return apply("minimum", apply("maximum", x, low), high)


def _bits(x: Expr) -> Expr:
    return bitcast(x, _FORMATS[x.dtype].bits)


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return bitcast(_bits(magnitude) | (_bits(x) & _FORMATS[x.dtype].sign), x.dtype)


def _polynomial(x: Expr, by_dtype: Mapping[str, Sequence[float]]) -> Expr:
    *lower, highest = by_dtype[x.dtype.name]
    total = constant(highest, x.dtype)
    for coefficient in reversed(lower):
        total = _fma(total, x, coefficient)
    return total


def _nearest(x: Expr, factor: float, offset: int) -> tuple[Expr, Expr]:
    """The integer n nearest to `x * factor`: as a float, and as bits whose low end holds `n + offset`."""
    magic = 1.5 * 2.0 ** _FORMATS[x.dtype].mantissa + offset  # Floats of this size have no room for a fraction.
    shifted = x + magic if factor == 1 else _fma(x, factor, magic)
    return shifted - magic, _bits(shifted)


def _power_of_two(biased_exponent: Expr, form: _Format) -> Expr:
    return bitcast(biased_exponent << form.mantissa, form.dtype)


# Exponentials: x = n ln 2 + r with a small r, and exp(x) = 2^n exp(r).


def _exp(x: Expr, tail: Expr | None = None) -> Expr:
    """exp(x + tail), where `tail` holds what `x` has no room for."""
    form = _FORMATS[x.dtype]
    x, (ln2_high, ln2_low) = _clamp(x, *form.exp_range), form.ln2
    n, exponent = _nearest(x, LOG2_E, 2 * form.bias)
    r = _fma(n, -ln2_high, x)
    r = _fma(n, -ln2_low, r) if tail is None else r + _fma(n, -ln2_low, tail)
    near_one = _fma(_fma(_polynomial(r, polynomials.EXP), r, 1), r, 1)
    # 2^n may not be a normal number, but its two halves are. The last product overflows or underflows by itself.
    half = exponent >> 1
    return near_one * _power_of_two(half, form) * _power_of_two(exponent - half, form)


def _expm1(x: Expr) -> Expr:
    form = _FORMATS[x.dtype]
    bounded, (ln2_high, ln2_low) = _clamp(x, -form.mantissa, form.exp_range[1]), form.ln2
    n, exponent = _nearest(bounded, LOG2_E, form.bias - 1)
    r_high, r_low = _fma(n, -ln2_high, bounded), n * -ln2_low
    r = r_high + r_low
    # Half of the result, since 2^n can overflow where the result does not. What cancels is summed first, exactly.
    scale = _power_of_two(exponent, form)
    half = _fma(scale, _fma(r * r, _polynomial(r, polynomials.EXP), r_low), _fma(scale, r_high, scale - 0.5))
    return select(apply("abs", x) < 2.0 ** -(form.mantissa + 2), x, half + half)


def _rough_exp2(x: Expr, factor: float = 1) -> tuple[Expr, Expr]:
    """Two factors of 2^(x * factor), which must be a normal number. For callers that damp its error of a few ULP."""
    form = _FORMATS[x.dtype]
    n, exponent = _nearest(x, factor, form.bias)
    r = x - n if factor == 1 else _fma(x, factor, -n)
    return _fma(_polynomial(r, polynomials.EXP2), r, 1), _power_of_two(exponent, form)


def _tanh(x: Expr) -> Expr:
    a = apply("minimum", apply("abs", x), _FORMATS[x.dtype].tanh_is_one)
    square = a * a
    near_zero = _fma(a * square, _polynomial(square, polynomials.TANH), a)
    near_one = 1 - 2 / _fma(*_rough_exp2(a, 2 * LOG2_E), 1)
    return _with_sign_of(x, select(a < 0.6875, near_zero, near_one))


def _erf(x: Expr) -> Expr:
    a = apply("minimum", apply("abs", x), _FORMATS[x.dtype].erf_is_one)
    near_zero = _fma(a, _polynomial(a * a, polynomials.ERF), a)
    mantissa, scale = _rough_exp2(_polynomial(a - 1, polynomials.LOG2_ERFC))
    return _with_sign_of(x, select(a < 1, near_zero, _fma(-mantissa, scale, 1)))


# Logarithms: x = 2^n (1 + f) with 1 + f between sqrt(1/2) and sqrt(2), and log(1 + f) = 2 atanh(f / (2 + f)).


def _split_exponent(x: Expr, *, maybe_subnormal: bool = True) -> tuple[Expr, Expr]:
    """n and f for a positive, finite x."""
    form = _FORMATS[x.dtype]
    magic, root_half = 2.0**form.mantissa, form.bits_of(math.sqrt(0.5))
    offset = constant(magic + form.bias, x.dtype)
    if maybe_subnormal:
        subnormal = x < 2.0 ** (1 - form.bias)
        x, offset = select(subnormal, x * magic, x), select(subnormal, magic + form.bias + form.mantissa, offset)
    bits = _bits(x) + (form.bits_of(1) - root_half)  # Carries into the exponent from sqrt(2) on.
    n = bitcast((bits >> form.mantissa) | form.bits_of(magic), x.dtype) - offset
    return n, bitcast((bits & ((1 << form.mantissa) - 1)) + root_half, x.dtype) - 1


def _shortfall(f: Expr, atanh: Mapping[str, Sequence[float]]) -> tuple[Expr, Expr]:
    """Two factors of log(1 + f) - f. The rounding of the quotient touches only this small part, as 2 s = f - s f."""
    s = f / (f + 2)
    return s, _fma(s * s, _polynomial(s * s, atanh), -f)


def _log_with_edges(x: Expr, ordinary: Expr) -> Expr:
    """`ordinary` where x is positive and finite, and log(x) elsewhere."""
    not_positive = select(x < 0, constant(math.nan, x.dtype), -math.inf)
    return select(x <= 0, not_positive, select(x < math.inf, ordinary, x))


def _log(x: Expr) -> Expr:
    n, f = _split_exponent(x)
    return _log_with_edges(x, _fma(n, float(LN2), _fma(*_shortfall(f, polynomials.ATANH), f)))


def _log1p(x: Expr) -> Expr:
    total = x + 1
    n, f = _split_exponent(total, maybe_subnormal=False)
    lost = (x - (total - 1)) / total  # What rounding the sum did to its logarithm.
    result = _fma(n, float(LN2), f + _fma(*_shortfall(f, polynomials.ATANH), lost))
    return select(apply("equal", x, 0), x, _log_with_edges(total, result))


# Powers: exp(y log x). The exponential turns the product's absolute error into a relative one, so the product is made
# in more than the working precision, as a head and a tail.


def _leading(x: Expr, count: int) -> Expr:
    """The first `count` significant bits of a float64. Products of such short numbers are exact."""
    return bitcast(_bits(x) & (2**64 - 2 ** (53 - count)), x.dtype)


def _exact_sum(larger: Expr, smaller: Expr) -> tuple[Expr, Expr]:
    total = larger + smaller
    return total, (larger - total) + smaller


def _single_times_log(y: Expr, x: Expr) -> tuple[Expr, Expr]:
    n, f = _split_exponent(cast(x, np.float64), maybe_subnormal=False)
    product = cast(y, np.float64) * _fma(n, float(LN2), _fma(*_shortfall(f, polynomials.ATANH_FOR_SINGLE_POW), f))
    head = _leading(product, 24)
    return cast(head, np.float32), cast(product - head, np.float32)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """log(x) to about 63 bits, as a head of 26 bits and a tail."""
    n, f = _split_exponent(x)
    reciprocal = 1 / (f + 2)
    s_head, f_head = _leading(f * reciprocal, 17), _leading(f, 26)
    s_tail = (((f - 2 * s_head) - s_head * f_head) - s_head * (f - f_head)) * reciprocal
    s = s_head + s_tail
    square, cube_head = s * s, s_head * s_head * s_head
    cube_tail = s_tail * _fma(s_head, s + s_head, square)
    # The series is 2 s + 2/3 s^3 + ..., and only its first two terms need tails.
    second_head = _leading(cube_head * (2 / 3), 26)
    second_tail = ((cube_head - 1.5 * second_head) + cube_tail) * (2 / 3)
    rest = _fma(square * square * s, _polynomial(square, polynomials.ATANH_FOR_DOUBLE_POW), 2 * s_tail + second_tail)
    ln2_high, ln2_low = _DOUBLE.ln2
    series, series_error = _exact_sum(2 * s_head, second_head)
    total, total_error = _exact_sum(n * ln2_high, series)
    tail = rest + _fma(n, ln2_low, series_error + total_error)
    head = _leading(total + tail, 26)
    return head, (total - head) + tail


def _double_times_log(y: Expr, x: Expr) -> tuple[Expr, Expr]:
    (log_head, log_tail), y_head = _long_log(x), _leading(y, 26)
    return y_head * log_head, _fma(y, log_tail, (y - y_head) * log_head)


def _pow(x: Expr, y: Expr) -> Expr:
    form, a = _FORMATS[x.dtype], apply("abs", x)
    head, tail = (_single_times_log if form is _SINGLE else _double_times_log)(y, a)
    ordinary = (a > 0) & (a < math.inf) & (apply("abs", head) < -form.exp_range[0])
    # Any other result is 0, infinite or NaN, and the sign of y (a - 1) tells which.
    magnitude = _exp(select(ordinary, head, y * math.inf * (a - 1)), select(ordinary, tail, 0))
    magnitude = select(apply("equal", y, 0) | apply("equal", a, 1), 1, magnitude)
    whole = apply("rint", y)
    odd = apply("equal", whole, y) & apply("not_equal", apply("rint", y * 0.5), y * 0.5)
    complex_result = (x < 0) & (x > -math.inf) & apply("not_equal", whole, y)
    return select(complex_result, math.nan, select(odd, _with_sign_of(x, magnitude), magnitude))


_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "tanh": _tanh,
    "erf": _erf,
    "pow": _pow,
    "philox": philox,
}


# float16, for targets that cannot convert it. It has 10 bits of mantissa and a bias of 15.

_HALF_INFINITY, _HALF_SMALLEST_NORMAL = 0x7C00, 2.0**-14


def half_to_float(bits: Expr) -> Expr:
    """The float32 that a float16, given as its uint16 bits, stands for."""
    wide = cast(bits, np.int32)  # Signed, which SSE2 and AVX2 can compare.
    unsigned, rebias = wide & 0x7FFF, (_SINGLE.bias - 15) << 23
    normal = (unsigned << 13) + rebias
    # Give a subnormal number the leading 1 that it lacks, then take that away in floating point.
    subnormal = bitcast(bitcast(normal + (1 << 23), np.float32) - _HALF_SMALLEST_NORMAL, np.int32)
    magnitude = select(unsigned < 0x400, subnormal, select(unsigned < _HALF_INFINITY, normal, normal + rebias))
    return bitcast(magnitude | ((wide & 0x8000) << 16), np.float32)


def to_half(x: Expr) -> Expr:
    """The uint16 bits of the float16 nearest to a float32 or float64, with ties to even."""
    form = _FORMATS[x.dtype]
    a, dropped = apply("minimum", apply("abs", x), 2.0**16), form.mantissa - 10
    rebiased = _bits(a) - ((form.bias - 15) << form.mantissa)
    normal = (rebiased + ((1 << (dropped - 1)) - 1) + ((rebiased >> dropped) & 1)) >> dropped
    subnormal = _bits(a + 2.0 ** (form.mantissa - 24))  # The sum's last place is float16's, so adding rounds.
    payload = cast(_bits(x) >> dropped, np.int32) & 0x3FF
    nan = apply("maximum", payload, 1) | _HALF_INFINITY
    number = cast(select(a < _HALF_SMALLEST_NORMAL, subnormal, normal), np.int32)
    sign = cast(_bits(x) >> (8 * form.bits.itemsize - 16), np.int32) & 0x8000
    return cast(select(apply("not_equal", x, x), nan, number) | sign, np.uint16)
