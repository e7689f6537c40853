"""The gamma function, its logarithm, and the inverse of erf.

Gamma is computed in float64. Near 0 its recurrence leads to gamma(2 + t) with |t| <= 1/2, from 8.5 on Stirling's series
holds, and below -1/2 it is reflected: gamma(x) = -pi / (x sin(pi x) gamma(-x)).
"""

from __future__ import annotations

import math

import numpy as np

from graphc_kernels.expr import Expr, apply, cast, constant, select
from graphc_kernels.maths import polynomials
from graphc_kernels.maths.exponentials import double_times_log, exp, log
from graphc_kernels.maths.floats import exact_sum, fma, polynomial
from graphc_kernels.maths.trigonometry import sin_pi

_STIRLING_FROM = 8.5
_GAMMA_IS_SETTLED = 200  # Beyond this, gamma(x) is infinite and gamma(-x) is 0.


def _by_recurrence(y: Expr) -> tuple[Expr, Expr, Expr]:
    """gamma(y) as exp(first) times the second, or where the third holds, divided by it."""
    n = apply("rint", y)
    t, divides = y - n, n < 2
    factor = select(n < 1, fma(y, y, y), select(divides, y, 1))
    for k in range(2, int(_STIRLING_FROM)):
        factor = select(n > k, factor * (t + k), factor)
    return t * polynomial(t, polynomials.LGAMMA), select(apply("equal", y, 0), y, factor), divides


def _stirling_rest(y: Expr) -> Expr:
    inverse = 1 / y
    return inverse * polynomial(inverse * inverse, polynomials.STIRLING)


def lgamma(argument: Expr) -> Expr:
    """log |gamma(x)|."""
    x = cast(argument, np.float64)
    reflected = x < -0.5
    y = select(reflected, -x, x)
    small, (near_two, factor, divides) = y < _STIRLING_FROM, _by_recurrence(y)
    logarithm = log(select(small, apply("abs", factor), y))
    stirling = fma(y - 0.5, logarithm - 1, _stirling_rest(y) + (math.log(2 * math.pi) - 1) / 2)
    direct = select(small, near_two + select(divides, 0 - logarithm, logarithm), stirling)
    sine = apply("abs", sin_pi(x))
    mirrored = select(sine > 0, -log(y * sine * (1 / math.pi)) - direct, math.inf)
    return cast(select(reflected, mirrored, direct), argument.dtype)


def gamma(argument: Expr) -> Expr:
    x = cast(argument, np.float64)
    reflected = x < -0.5
    y = apply("minimum", select(reflected, -x, x), _GAMMA_IS_SETTLED)
    small, (near_two, factor, divides) = y < _STIRLING_FROM, _by_recurrence(y)
    # Stirling's y^(y - 1/2) e^-y enters as its root, twice, since it overflows where the reflected result is finite.
    head, tail = double_times_log(y - 0.5, y)
    head, error = exact_sum(head, -y)
    half = select(reflected, constant(-0.5, np.float64), 0.5)
    root = select(small, 1, exp(head * half, (tail + error) * half))
    rest = exp(select(small, near_two, _stirling_rest(y)))
    rest = select(divides, rest / factor, rest * select(small, factor, math.sqrt(2 * math.pi)))
    sine = sin_pi(x)
    mirrored = select(apply("equal", sine, 0), math.nan, math.pi / (y * sine * rest))
    result = root * select(reflected, mirrored, rest) * root
    is_factorial = apply("equal", apply("rint", x), x)
    return cast(select(is_factorial, apply("rint", result), result), argument.dtype)


def erfinv(x: Expr) -> Expr:
    """Polynomials in w = -log(1 - x^2) and its root, the variables that Giles proposed (GPU Computing Gems, 2011)."""
    w = -log((1 - x) * (1 + x))
    root = apply("sqrt", w)
    tail = polynomial(root - 3.25, polynomials.ERFINV_TAIL)
    if x.dtype == np.float64:
        tail = select(root < 4, tail, polynomial(root - 5, polynomials.ERFINV_FAR_TAIL))
    return x * select(w < 6.25, polynomial(w - 3, polynomials.ERFINV), select(w < math.inf, tail, w))
