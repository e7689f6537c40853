"""The functions that ONNX lacks, or that ONNX Runtime has only for float32, in terms of those that they have."""

import math
from collections.abc import Callable

import numpy as np

from graphc._ir import Value, composites, prim, special

_STIRLING_SHIFT = 10
_STIRLING_TERMS = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156  # B(2k) / (2k (2k - 1))
_ERF_SPLIT, _ERF_SERIES_TERMS, _ERF_FRACTION_TERMS = 2.0, 32, 48


def _in_float64(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: prim.cast(function(prim.cast(x, np.float64)), x.dtype)


def _odd(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """An odd function, from its half for positive numbers."""
    return lambda x: special.sign(x) * function(prim.absolute(x))


def _expm1(x: Value) -> Value:
    # exp(x) - 1 cancels near 0, and tanh does not.
    half = prim.tanh(x * 0.5)
    return prim.select(prim.absolute(x) < 0.5, 2 * half / (1 - half), prim.exp(x) - 1)


def _log1p(x: Value) -> Value:
    # The last factor undoes the rounding of the sum.
    rounded = 1 + x
    plain = prim.log(rounded)
    return prim.select(prim.equal(rounded, 1), x, prim.select(x < 1, plain * (x / (rounded - 1)), plain))


def _hypot(a: Value, b: Value) -> Value:
    a, b = prim.absolute(a), prim.absolute(b)
    large = prim.maximum(a, b)
    ratio = prim.select(prim.equal(large, 0), 0, prim.minimum(a, b) / large)
    return prim.select(
        prim.equal(a, math.inf) | prim.equal(b, math.inf), math.inf, large * prim.sqrt(1 + ratio * ratio)
    )


def _arctan(x: Value) -> Value:
    """The float32 angle, plus the tangent of what it misses."""
    x = composites.clip(x, -1e30, 1e30)
    angle = prim.cast(prim.arctan(prim.cast(x, np.float32)), x.dtype)
    sin, cos = prim.sin(angle), prim.cos(angle)
    return angle + (x * cos - sin) / (cos + x * sin)


def _arcsinh(x: Value) -> Value:
    return prim.select(x > 1e9, prim.log(x) + math.log(2), prim.log1p(x + x * x / (1 + prim.sqrt(1 + x * x))))


def _arccosh(x: Value) -> Value:
    return prim.select(x > 1e9, prim.log(x) + math.log(2), prim.log1p(x - 1 + prim.sqrt(x - 1) * prim.sqrt(x + 1)))


def _sinh(x: Value) -> Value:
    root = prim.exp(x * 0.5)
    return prim.select(x < 1, (prim.expm1(x) - prim.expm1(-x)) * 0.5, root * 0.5 * root - 0.5 / root / root)


def _cosh(x: Value) -> Value:
    root = prim.exp(prim.absolute(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


def _erf_and_complement(x: Value) -> tuple[Value, Value]:
    """For positive numbers: a series of positive terms for small ones, and a continued fraction for large ones."""
    bell, series, fraction = prim.exp(-x * x) / math.sqrt(math.pi), prim.full((), 1, x.dtype), x
    square = 2 * x * x
    for n in range(_ERF_SERIES_TERMS, 0, -1):
        series = 1 + series * square / (2 * n + 1)
    for n in range(_ERF_FRACTION_TERMS, 0, -1):
        fraction = x + (n / 2) / fraction
    head, tail, small = 2 * x * bell * series, bell / fraction, x < _ERF_SPLIT
    return prim.select(small, head, 1 - tail), prim.select(small, 1 - head, tail)


def _erfinv(x: Value) -> Value:
    """Winitzki's estimate, good to 2e-3, and two of Halley's steps."""
    logarithm, a = prim.log1p(-x) + prim.log1p(x), 0.147
    middle = 2 / (math.pi * a) + logarithm / 2
    y = prim.select(x < 1e-3, x, prim.sqrt(prim.sqrt(middle * middle - logarithm / a) - middle))
    for _ in range(2):
        erf, complement = _erf_and_complement(y)
        step = prim.select(x < 0.5, erf - x, (1 - x) - complement) * prim.exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return prim.select(prim.equal(x, 1), math.inf, y)


def _lgamma(x: Value) -> Value:
    """Stirling's series, where the recurrence has moved the argument far enough for it."""
    y = prim.select(x < 0, 1 - x, x)
    near = y < _STIRLING_SHIFT
    far, passed = prim.select(near, y + _STIRLING_SHIFT, y), y
    for k in range(1, _STIRLING_SHIFT):
        passed = passed * (y + k)
    square, series = 1 / (far * far), prim.full((), 0, x.dtype)
    for term in reversed(_STIRLING_TERMS):
        series = series * square + term
    direct = (far - 0.5) * (prim.log(far) - 1) + (math.log(2 * math.pi) - 1) / 2 + series / far
    direct = direct - prim.log(prim.select(near, passed, 1))
    reflected = math.log(math.pi) - prim.log(prim.absolute(prim.sin(math.pi * (x - prim.rint(x))))) - direct
    return prim.select(x < 0, reflected, direct)


def _gamma(x: Value) -> Value:
    size, below = prim.exp(_lgamma(x)), prim.floor(x)
    signed = prim.select(prim.equal(prim.remainder(below, 2), 0), size, -size)
    return prim.select(x < 0, prim.select(prim.equal(below, x), math.nan, signed), prim.select(x > 0, size, 1 / x))


FOR_ALL: dict[str, Callable[..., Value]] = {
    "expm1": _in_float64(_expm1),
    "log1p": _log1p,
    "log2": lambda x: prim.log(x) / math.log(2),
    "log10": lambda x: prim.log(x) / math.log(10),
    "cbrt": _in_float64(_odd(lambda x: prim.power(x, 1 / 3))),
    "hypot": _hypot,
    "erfinv": _in_float64(_odd(_erfinv)),
    "gamma": _in_float64(_gamma),
    "lgamma": _in_float64(_lgamma),
}
FOR_FLOAT64: dict[str, Callable[..., Value]] = {
    "tan": lambda x: prim.sin(x) / prim.cos(x),
    "arctan": _arctan,
    "arcsin": lambda x: _arctan(x / prim.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * _arctan(prim.sqrt((1 - x) / (1 + x))),
    "sinh": _odd(_sinh),
    "cosh": _cosh,
    "arcsinh": _odd(_arcsinh),
    "arccosh": _arccosh,
    "arctanh": lambda x: (prim.log1p(x) - prim.log1p(-x)) * 0.5,
    "erf": _odd(lambda x: _erf_and_complement(x)[0]),
}
