"""Functions that are written in element-wise primitives, and so have derivatives of every order."""

from __future__ import annotations

import math

import numpy as np

from graphc._ir import prim
from graphc._ir.value import Value

_SHIFT = 10
_BERNOULLI_TERMS = 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12  # B(2k) / 2k


def digamma(argument: Value) -> Value:
    """The derivative of lgamma. It is computed in float64, to about 1e-15 of the larger of itself and 1."""
    x = prim.cast(argument, np.float64)
    reflected = x < -0.5
    y = prim.select(reflected, 1 - x, x)
    # The recurrence moves y to where the asymptotic series is good.
    far = y + _SHIFT
    square, series = 1 / (far * far), prim.zeros_like(y)
    for term in reversed(_BERNOULLI_TERMS):
        series = (series + term) * square
    direct = prim.log(far) - sum((1 / (y + k) for k in reversed(range(_SHIFT))), 0.5 / far + series)
    # The side that is not taken stays finite, or its zero gradient would turn into NaN.
    angle = math.pi * prim.select(reflected, x - prim.rint(x), 0.25)
    return prim.cast(prim.select(reflected, direct - math.pi / prim.tan(angle), direct), argument.dtype)


def ceil(x: Value) -> Value:
    return -prim.floor(-x)


def trunc(x: Value) -> Value:
    return prim.select(x < 0, ceil(x), prim.floor(x))


def round_half_away(x: Value) -> Value:
    # Adding a half first would round the number just below a half up.
    whole = trunc(x)
    return prim.select(prim.absolute(x - whole) >= 0.5, whole + sign(x), whole)


def sign(x: Value) -> Value:
    """-1, 0 or 1. NaN stays NaN."""
    return prim.stop_gradient(prim.select(x > 0, prim.constant(1, x.dtype), prim.select(x < 0, -1, x)))
