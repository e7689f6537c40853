"""Converting 16-bit floats. float16 has 10 bits of mantissa and a bias of 15; bfloat16 is half of a float32."""

from __future__ import annotations

import numpy as np

from graphc_kernels.expr import Expr, apply, bitcast, cast, select
from graphc_kernels.maths.floats import FORMATS, SINGLE, raw

_HALF_INFINITY, _HALF_SMALLEST_NORMAL = 0x7C00, 2.0**-14


def half_to_float(bits: Expr) -> Expr:
    """The float32 that a float16, given as its uint16 bits, stands for."""
    wide = cast(bits, np.int32)  # Signed, which SSE2 and AVX2 can compare.
    unsigned, rebias = wide & 0x7FFF, (SINGLE.bias - 15) << 23
    normal = (unsigned << 13) + rebias
    # Give a subnormal number the leading 1 that it lacks, then take that away in floating point.
    subnormal = bitcast(bitcast(normal + (1 << 23), np.float32) - _HALF_SMALLEST_NORMAL, np.int32)
    magnitude = select(unsigned < 0x400, subnormal, select(unsigned < _HALF_INFINITY, normal, normal + rebias))
    return bitcast(magnitude | ((wide & 0x8000) << 16), np.float32)


def to_half(x: Expr) -> Expr:
    """The uint16 bits of the float16 nearest to a float32 or float64, with ties to even."""
    form = FORMATS[x.dtype]
    a, dropped = apply("minimum", apply("abs", x), 2.0**16), form.mantissa - 10
    rebiased = raw(a) - ((form.bias - 15) << form.mantissa)
    normal = (rebiased + ((1 << (dropped - 1)) - 1) + ((rebiased >> dropped) & 1)) >> dropped
    subnormal = raw(a + 2.0 ** (form.mantissa - 24))  # The sum's last place is float16's, so adding rounds.
    payload = cast(raw(x) >> dropped, np.int32) & 0x3FF
    nan = apply("maximum", payload, 1) | _HALF_INFINITY
    number = cast(select(a < _HALF_SMALLEST_NORMAL, subnormal, normal), np.int32)
    sign = cast(raw(x) >> (8 * form.bits.itemsize - 16), np.int32) & 0x8000
    return cast(select(apply("not_equal", x, x), nan, number) | sign, np.uint16)


def bfloat_to_float(bits: Expr) -> Expr:
    """The float32 that a bfloat16, given as its uint16 bits, stands for."""
    return bitcast(cast(bits, np.int32) << 16, np.float32)


def to_bfloat(x: Expr) -> Expr:
    """The uint16 bits of the bfloat16 nearest to a float32, with ties to even."""
    bits = bitcast(x, np.uint32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return cast(select(apply("not_equal", x, x), bits | 0x400000, rounded) >> 16, np.uint16)
