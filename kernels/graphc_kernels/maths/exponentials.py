"""Exponentials, logarithms, powers, and the functions that are a few steps from them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from graphc_kernels.expr import Expr, apply, bitcast, cast, constant, select
from graphc_kernels.maths import polynomials
from graphc_kernels.maths.floats import (
    DOUBLE,
    FORMATS,
    LN2,
    LOG2_E,
    SINGLE,
    clamp,
    exact_sum,
    fma,
    leading,
    nearest,
    polynomial,
    power_of_two,
    raw,
    times,
    with_sign_of,
)

LN10 = Fraction("2.302585092994045684017991454684364207601")

# Exponentials: x = n ln 2 + r with a small r, and exp(x) = 2^n exp(r).


def exp(x: Expr, tail: Expr | None = None, *, halved: bool = False) -> Expr:
    """exp(x + tail), where `tail` holds what `x` has no room for. Half of it may be finite where the whole is not."""
    form = FORMATS[x.dtype]
    x, (ln2_high, ln2_low) = clamp(x, form.exp_range[0], form.exp_range[1] + halved), form.ln2
    n, exponent = nearest(x, LOG2_E, 2 * form.bias - halved)
    r = fma(n, -ln2_high, x)
    r = fma(n, -ln2_low, r) if tail is None else r + fma(n, -ln2_low, tail)
    near_one = fma(fma(polynomial(r, polynomials.EXP), r, 1), r, 1)
    # 2^n may not be a normal number, but its two halves are. The last product overflows or underflows by itself.
    half = exponent >> 1
    return near_one * power_of_two(half, form) * power_of_two(exponent - half, form)


def expm1(x: Expr) -> Expr:
    form = FORMATS[x.dtype]
    bounded, (ln2_high, ln2_low) = clamp(x, -form.mantissa, form.exp_range[1]), form.ln2
    n, exponent = nearest(bounded, LOG2_E, form.bias - 1)
    r_high, r_low = fma(n, -ln2_high, bounded), n * -ln2_low
    r = r_high + r_low
    # Half of the result, since 2^n can overflow where the result does not. What cancels is summed first, exactly.
    scale = power_of_two(exponent, form)
    half = fma(scale, fma(r * r, polynomial(r, polynomials.EXP), r_low), fma(scale, r_high, scale - 0.5))
    return select(apply("abs", x) < 2.0 ** -(form.mantissa + 2), x, half + half)


def _rough_exp2(x: Expr, factor: float = 1) -> tuple[Expr, Expr]:
    """Two factors of 2^(x * factor), which must be a normal number. For callers that damp its error of a few ULP."""
    form = FORMATS[x.dtype]
    n, exponent = nearest(x, factor, form.bias)
    r = x - n if factor == 1 else fma(x, factor, -n)
    return fma(polynomial(r, polynomials.EXP2), r, 1), power_of_two(exponent, form)


def tanh(x: Expr) -> Expr:
    a = apply("minimum", apply("abs", x), FORMATS[x.dtype].tanh_is_one)
    square = a * a
    near_zero = fma(a * square, polynomial(square, polynomials.TANH), a)
    near_one = 1 - 2 / fma(*_rough_exp2(a, 2 * LOG2_E), 1)
    return with_sign_of(x, select(a < 0.6875, near_zero, near_one))


def erf(x: Expr) -> Expr:
    a = apply("minimum", apply("abs", x), FORMATS[x.dtype].erf_is_one)
    near_zero = fma(a, polynomial(a * a, polynomials.ERF), a)
    mantissa, scale = _rough_exp2(polynomial(a - 1, polynomials.LOG2_ERFC))
    return with_sign_of(x, select(a < 1, near_zero, fma(-mantissa, scale, 1)))


def one_plus_erf(x: Expr) -> Expr:
    """For float32, and about as exact as that sum would be, in half the steps. It is the heart of GELU."""
    a = apply("abs", x)
    # Past its range the polynomial keeps falling, and at this floor the scale is zero.
    mantissa, scale = _rough_exp2(apply("maximum", a * polynomial(a, polynomials.ROUGH_LOG2_ERFC), -SINGLE.bias))
    return select(x < 0, mantissa * scale, 2 - mantissa * scale)


# Logarithms: x = 2^n (1 + f) with 1 + f between sqrt(1/2) and sqrt(2), and log(1 + f) = 2 atanh(f / (2 + f)).


def _split_exponent(x: Expr, *, maybe_subnormal: bool = True) -> tuple[Expr, Expr]:
    """n and f for a positive, finite x."""
    form = FORMATS[x.dtype]
    magic, root_half = 2.0**form.mantissa, form.bits_of(math.sqrt(0.5))
    offset = constant(magic + form.bias, x.dtype)
    if maybe_subnormal:
        subnormal = x < 2.0 ** (1 - form.bias)
        x, offset = select(subnormal, x * magic, x), select(subnormal, magic + form.bias + form.mantissa, offset)
    bits = raw(x) + (form.bits_of(1) - root_half)  # Carries into the exponent from sqrt(2) on.
    n = bitcast((bits >> form.mantissa) | form.bits_of(magic), x.dtype) - offset
    return n, bitcast((bits & ((1 << form.mantissa) - 1)) + root_half, x.dtype) - 1


def _shortfall(f: Expr, atanh: Mapping[str, Sequence[float]]) -> tuple[Expr, Expr]:
    """Two factors of log(1 + f) - f. The rounding of the quotient touches only this small part, as 2 s = f - s f."""
    s = f / (f + 2)
    return s, fma(s * s, polynomial(s * s, atanh), -f)


def _log_with_edges(x: Expr, ordinary: Expr) -> Expr:
    """`ordinary` where x is positive and finite, and log(x) elsewhere."""
    not_positive = select(x < 0, constant(math.nan, x.dtype), -math.inf)
    return select(x <= 0, not_positive, select(x < math.inf, ordinary, x))


def log(x: Expr) -> Expr:
    n, f = _split_exponent(x)
    return _log_with_edges(x, fma(n, float(LN2), fma(*_shortfall(f, polynomials.ATANH), f)))


def log1p(x: Expr) -> Expr:
    total = x + 1
    n, f = _split_exponent(total, maybe_subnormal=False)
    lost = (x - (total - 1)) / total  # What rounding the sum did to its logarithm.
    result = fma(n, float(LN2), f + fma(*_shortfall(f, polynomials.ATANH), lost))
    return select(apply("equal", x, 0), x, _log_with_edges(total, result))


# Powers: exp(y log x). The exponential turns the product's absolute error into a relative one, so the product is made
# in more than the working precision, as a head and a tail.


def _wide_log(x: Expr) -> Expr:
    """The logarithm of a float32 to about 37 bits, as a float64."""
    n, f = _split_exponent(cast(x, np.float64), maybe_subnormal=False)
    return fma(n, float(LN2), fma(*_shortfall(f, polynomials.ATANH_FOR_SINGLE_POW), f))


def _single_times_log(y: Expr, x: Expr) -> tuple[Expr, Expr]:
    product = cast(y, np.float64) * _wide_log(x)
    head = leading(product, 24)
    return cast(head, np.float32), cast(product - head, np.float32)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """log(x) to about 63 bits, as a head of 26 bits and a tail."""
    n, f = _split_exponent(x)
    reciprocal = 1 / (f + 2)
    s_head, f_head = leading(f * reciprocal, 17), leading(f, 26)
    s_tail = (((f - 2 * s_head) - s_head * f_head) - s_head * (f - f_head)) * reciprocal
    s = s_head + s_tail
    square, cube_head = s * s, s_head * s_head * s_head
    cube_tail = s_tail * fma(s_head, s + s_head, square)
    # The series is 2 s + 2/3 s^3 + ..., and only its first two terms need tails.
    second_head = leading(cube_head * (2 / 3), 26)
    second_tail = ((cube_head - 1.5 * second_head) + cube_tail) * (2 / 3)
    rest = fma(square * square * s, polynomial(square, polynomials.ATANH_FOR_DOUBLE_POW), 2 * s_tail + second_tail)
    ln2_high, ln2_low = DOUBLE.ln2
    series, series_error = exact_sum(2 * s_head, second_head)
    total, total_error = exact_sum(n * ln2_high, series)
    tail = rest + fma(n, ln2_low, series_error + total_error)
    head = leading(total + tail, 26)
    return head, (total - head) + tail


def double_times_log(y: Expr, x: Expr) -> tuple[Expr, Expr]:
    (log_head, log_tail), y_head = _long_log(x), leading(y, 26)
    return y_head * log_head, fma(y, log_tail, (y - y_head) * log_head)


def power(x: Expr, y: Expr) -> Expr:
    form, a = FORMATS[x.dtype], apply("abs", x)
    head, tail = (_single_times_log if form is SINGLE else double_times_log)(y, a)
    ordinary = (a > 0) & (a < math.inf) & (apply("abs", head) < -form.exp_range[0])
    # Any other result is 0, infinite or NaN, and the sign of y (a - 1) tells which.
    magnitude = exp(select(ordinary, head, y * math.inf * (a - 1)), select(ordinary, tail, 0))
    magnitude = select(apply("equal", y, 0) | apply("equal", a, 1), 1, magnitude)
    whole = apply("rint", y)
    odd = apply("equal", whole, y) & apply("not_equal", apply("rint", y * 0.5), y * 0.5)
    complex_result = (x < 0) & (x > -math.inf) & apply("not_equal", whole, y)
    return select(complex_result, math.nan, select(odd, with_sign_of(x, magnitude), magnitude))


def _log_in_base(x: Expr, log_of_base: Fraction) -> Expr:
    """The extra precision makes the logarithm of a power of the base a whole number."""
    if x.dtype == np.float32:
        return _log_with_edges(x, cast(_wide_log(x) * float(1 / log_of_base), np.float32))
    return _log_with_edges(x, times(*_long_log(x), 1 / log_of_base))


def log2(x: Expr) -> Expr:
    return _log_in_base(x, LN2)


def log10(x: Expr) -> Expr:
    return _log_in_base(x, LN10)


def cbrt(x: Expr) -> Expr:
    """An estimate so short that its square is exact, then two terms of the series of cbrt(1 + t)."""
    a = apply("abs", x)
    root = leading(exp(log(a) * (1 / 3)), (FORMATS[x.dtype].mantissa + 1) // 2)
    excess = a / (root * root) - root
    root = fma(excess, fma(excess / root, -1 / 9, 1 / 3), root)
    return select((a > 0) & (a < math.inf), with_sign_of(x, root), x)


def hypot(x: Expr, y: Expr) -> Expr:
    """Scaling by a power of two keeps the squares from overflowing or vanishing."""
    bias, a, b = FORMATS[x.dtype].bias, apply("abs", x), apply("abs", y)
    limit, step = 2.0 ** (bias * 4 // 10), constant(2.0 ** (bias * 7 // 10), x.dtype)
    huge, tiny = a + b > limit, a + b < 1 / limit
    scale, back = select(huge, 1 / step, select(tiny, step, 1)), select(huge, step, select(tiny, 1 / step, 1))
    length = apply("sqrt", fma(a * scale, a * scale, (b * scale) * (b * scale))) * back
    return select(apply("equal", a, math.inf) | apply("equal", b, math.inf), math.inf, length)


# Hyperbolic functions


def sinh(x: Expr) -> Expr:
    a = apply("abs", x)
    half = exp(a, halved=True)
    near_zero = fma(a * (a * a), polynomial(a * a, polynomials.SINH), a)
    return with_sign_of(x, select(a < 1, near_zero, half - 0.25 / half))


def cosh(x: Expr) -> Expr:
    half = exp(apply("abs", x), halved=True)
    return half + 0.25 / half


def _log1p_or_of_twice(a: Expr, ordinary: Expr) -> Expr:
    """log1p(ordinary), which is log(2 a) long before the squares in `ordinary` overflow."""
    huge = a > 2.0 ** (FORMATS[a.dtype].mantissa + 1)
    return log1p(select(huge, a, ordinary)) + select(huge, constant(float(LN2), a.dtype), 0)


def arcsinh(x: Expr) -> Expr:
    a = apply("abs", x)
    return with_sign_of(x, _log1p_or_of_twice(a, a + a * a / (1 + apply("sqrt", fma(a, a, 1)))))


def arccosh(x: Expr) -> Expr:
    t = x - 1
    return select(x < 1, math.nan, _log1p_or_of_twice(x, t + apply("sqrt", fma(t, t, t + t))))


def arctanh(x: Expr) -> Expr:
    a = apply("abs", x)
    return with_sign_of(x, 0.5 * log1p((a + a) / (1 - a)))
