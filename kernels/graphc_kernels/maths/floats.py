"""The IEEE formats, and the steps that the functions share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from graphc_kernels.expr import DType, Expr, apply, bitcast, constant

LN2 = Fraction("0.6931471805599453094172321214581765680755")
LOG2_E = float(1 / LN2)


@dataclass(frozen=True)
class Format:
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
        return in_two(LN2, self.dtype, self.mantissa - self.bias.bit_length() - 1)

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(self.bits))


SINGLE = Format(np.dtype(np.float32), np.dtype(np.uint32), 23, 127, (-105, 89), tanh_is_one=10, erf_is_one=4)
DOUBLE = Format(np.dtype(np.float64), np.dtype(np.uint64), 52, 1023, (-746, 710), tanh_is_one=20, erf_is_one=6)
FORMATS = {form.dtype: form for form in (SINGLE, DOUBLE)}


def fma(a: Expr | float, b: Expr | float, c: Expr | float) -> Expr:
    return apply("fma", a, b, c)


def clamp(x: Expr, low: float, high: float) -> Expr:
    return apply("minimum", apply("maximum", x, low), high)


def raw(x: Expr) -> Expr:
    return bitcast(x, FORMATS[x.dtype].bits)


def with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return bitcast(raw(magnitude) | (raw(x) & FORMATS[x.dtype].sign), x.dtype)


def polynomial(x: Expr, by_dtype: Mapping[str, Sequence[float]]) -> Expr:
    *lower, highest = by_dtype[x.dtype.name]
    total = constant(highest, x.dtype)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def nearest(x: Expr, factor: float, offset: int) -> tuple[Expr, Expr]:
    """The integer n nearest to `x * factor`: as a float, and as bits whose low end holds `n + offset`."""
    magic = 1.5 * 2.0 ** FORMATS[x.dtype].mantissa + offset  # Floats of this size have no room for a fraction.
    shifted = x + magic if factor == 1 else fma(x, factor, magic)
    return shifted - magic, raw(shifted)


def power_of_two(biased_exponent: Expr, form: Format) -> Expr:
    return bitcast(biased_exponent << form.mantissa, form.dtype)


def leading(x: Expr, count: int) -> Expr:
    """The first `count` significant bits. Products of such short numbers are exact."""
    form = FORMATS[x.dtype]
    return bitcast(raw(x) & (2 * form.sign - 2 ** (form.mantissa + 1 - count)), x.dtype)


def exact_sum(larger: Expr, smaller: Expr) -> tuple[Expr, Expr]:
    total = larger + smaller
    return total, (larger - total) + smaller


def in_two(number: Fraction, dtype: DType, places: int | None = None) -> tuple[float, float]:
    """A constant as a head and a tail. The head ends `places` bits after the point, or fills the dtype."""
    head = float(dtype.type(float(number))) if places is None else round(number * 2**places) / 2**places
    return head, float(number - Fraction(head))


def times(head: Expr, tail: Expr, factor: Fraction) -> Expr:
    """`(head + tail) * factor` in float64, rounded about once. `head` has at most 26 bits, and `factor` is below 2."""
    high, low = in_two(factor, head.dtype, 26)
    return fma(head, high, fma(tail, float(factor), head * low))


def with_sign_flipped(x: Expr, sign: Expr) -> Expr:
    """`x`, negated where the top bit of the integer `sign` is set."""
    return bitcast(raw(x) ^ (sign & FORMATS[x.dtype].sign), x.dtype)
