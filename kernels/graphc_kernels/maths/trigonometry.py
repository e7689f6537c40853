"""Trigonometric functions and their inverses.

An angle is first reduced to x = n pi/2 + r with |r| <= pi/4, by the method of Payne and Hanek: of the endless bits of
1 / (2 pi), the early ones only add whole turns to the product with x and the late ones add nothing, so the exponent of
x picks a short window of them. Every argument takes this one path, however large it is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from graphc_kernels.expr import Expr, apply, bitcast, cast, constant, select
from graphc_kernels.maths import polynomials
from graphc_kernels.maths.floats import (
    DOUBLE,
    exact_sum,
    fma,
    in_two,
    leading,
    nearest,
    polynomial,
    raw,
    times,
    with_sign_flipped,
    with_sign_of,
)

HALF_PI = Fraction("1.570796326794896619231321691639751442099")
_LOW_HALF = 0xFFFFFFFF


def _quarter_turn_bits(skipped: int, count: int) -> float:
    """The part of 2 / pi that `count` bits of 1 / (2 pi) make, after the first `skipped`."""
    bits = sum(word << 64 * place for place, word in enumerate(reversed(polynomials.INVERSE_TURN[:3])))
    return math.ldexp((bits >> (192 - skipped - count)) % 2**count, 2 - skipped - count)


def _reduce_single(a: Expr) -> tuple[Expr, Expr]:
    """In float64, where the product of a float32 and 28 bits is exact."""
    wide = cast(a, np.float64)

    def product(start: int, count: int) -> Expr:
        factor = constant(_quarter_turn_bits(start, count), np.float64)
        for skipped in (28, 56, 84):
            factor = select(wide >= 2.0 ** (23 + skipped), _quarter_turn_bits(skipped + start, count), factor)
        return wide * factor

    first, second, third = product(0, 28), product(28, 28), product(56, 52)
    first = fma(apply("rint", first * 0.25), -4, first)
    n, quadrant = nearest(first + second + third, 1, 0)
    r = (((first - n) + second) + third) * float(HALF_PI)
    return cast(quadrant, np.uint32), cast(r, np.float32)


def _window(words: Sequence[int], start: Expr, count: int) -> list[Expr]:
    """`count` words from the bit `start` on. Vectors have no cheap table, so each bit of `start` shifts the list."""
    kept = [constant(word, np.uint64) for word in words]
    for place in reversed(range((len(words) - count - 1).bit_length())):
        step, is_set = 1 << place, apply("not_equal", start & (64 << place), 0)
        shifted = [select(is_set, later, word) for word, later in zip(kept, kept[step:], strict=False)]
        kept = (shifted + kept[len(shifted) :])[: count + step]
    shift = start & 63
    return [(kept[i] << shift) | ((kept[i + 1] >> 1) >> (63 - shift)) for i in range(count)]


def _reduce_double(a: Expr) -> tuple[Expr, Expr]:
    """In integers: the mantissa times 192 bits, digit by digit in base 2^32."""
    start = (raw(a) >> 52) - (DOUBLE.bias + 52 - 64)  # One word of zeros stands for the bits before the point.
    window = _window((0, *polynomials.INVERSE_TURN), start, 3)
    factors = [half for word in window for half in (word >> 32, word & _LOW_HALF)]
    high, low = ((raw(a) >> 32) & 0xFFFFF) | 0x100000, raw(a) & _LOW_HALF
    digits: list[Expr] = []
    carry = constant(0, np.uint64)
    for place in reversed(range(5)):
        product = low * factors[place]
        total = (product & _LOW_HALF) + high * factors[place + 1] + carry
        digits, carry = [total, *digits], (total >> 32) + (product >> 32)

    def number(digit: Expr, place: int) -> Expr:
        magic = 2.0 ** (52 - 30 - 32 * place)  # Its last bit is worth what the digit's is, in quarter turns.
        return bitcast((digit & _LOW_HALF) | DOUBLE.bits_of(magic), np.float64) - magic

    first, second, third, fourth = map(number, digits, range(4))
    quadrant = ((digits[0] & _LOW_HALF) + (1 << 29)) >> 30
    head, first_error = exact_sum(first - number(quadrant, 0) * 2.0**30, second)
    head, second_error = exact_sum(head, third)
    short = leading(head, 26)
    r = times(short, (head - short) + (first_error + second_error + fourth), HALF_PI)
    small = a < math.pi / 4
    return select(small, 0, quadrant), select(small, a, select(a < math.inf, r, math.nan))


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """For |x|: an integer whose last two bits are those of n, and r."""
    return (_reduce_single if x.dtype == np.float32 else _reduce_double)(apply("abs", x))


def _sine_and_cosine(r: Expr) -> tuple[Expr, Expr]:
    square = r * r
    sine = fma(r * square, polynomial(square, polynomials.SIN), r)
    return sine, fma(square, fma(square, polynomial(square, polynomials.COS), -0.5), 1)


def _is_odd(quadrant: Expr) -> Expr:
    return apply("not_equal", quadrant & 1, 0)


def _sine_in(quadrant: Expr, r: Expr) -> Expr:
    sine, cosine = _sine_and_cosine(r)
    return with_sign_flipped(select(_is_odd(quadrant), cosine, sine), quadrant << (8 * r.dtype.itemsize - 2))


def sin(x: Expr) -> Expr:
    return with_sign_flipped(_sine_in(*_reduce(x)), raw(x))


def cos(x: Expr) -> Expr:
    quadrant, r = _reduce(x)
    return _sine_in(quadrant + 1, r)


def tan(x: Expr) -> Expr:
    quadrant, r = _reduce(x)
    (sine, cosine), odd = _sine_and_cosine(r), _is_odd(quadrant)
    return with_sign_flipped(select(odd, -cosine, sine) / select(odd, sine, cosine), raw(x))


def sin_pi(x: Expr) -> Expr:
    """sin(pi x), which is exactly 0 at whole numbers."""
    turn = fma(apply("rint", x * 0.5), -2, x)
    n, quadrant = nearest(turn, 2, 0)
    return _sine_in(quadrant, fma(n, -0.5, turn) * math.pi)


def _half_pi_minus(angle: Expr) -> Expr:
    high, low = in_two(HALF_PI, angle.dtype)
    return high - (angle - low)


def _small_arcsin(a: Expr) -> Expr:
    """arcsin(a) up to 1/2, and beyond that arccos(a) / 2, which is arcsin(sqrt((1 - a) / 2))."""
    square = select(a > 0.5, fma(a, -0.5, 0.5), a * a)
    s = select(a > 0.5, apply("sqrt", square), a)
    return fma(s * square, polynomial(square, polynomials.ARCSIN), s)


def arcsin(x: Expr) -> Expr:
    a = apply("abs", x)
    angle = _small_arcsin(a)
    return with_sign_of(x, select(a > 0.5, _half_pi_minus(angle + angle), angle))


def arccos(x: Expr) -> Expr:
    a = apply("abs", x)
    angle = _small_arcsin(a)
    return select(
        a > 0.5, 2 * select(x < 0, _half_pi_minus(angle), angle), _half_pi_minus(with_sign_flipped(angle, raw(x)))
    )


def arctan(x: Expr) -> Expr:
    a = apply("abs", x)
    s = select(a > 1, 1 / a, a)
    angle = fma(s * (s * s), polynomial(s * s, polynomials.ARCTAN), s)
    return with_sign_of(x, select(a > 1, _half_pi_minus(angle), angle))
