"""Rounding a float32 to a level of 8 or 16 bits, which quantized networks do to every activation."""

from __future__ import annotations

import numpy as np

from graphc_kernels.expr import Expr, apply, bitcast, cast, constant, select

_SHIFTER = 1.5 * 2**23  # A sum with it has no fraction left, and its low bits are the other term, rounded to even.
_LARGEST = 1 << 16


def as_level(expr: Expr) -> Expr:
    """`cast(clip(rint(x) + zero, low, high))` in four instructions, with the same results. Any other cast stays."""
    (clipped,) = expr.operands
    if expr.dtype.kind not in "iu" or expr.dtype.itemsize > 2 or clipped.dtype != np.float32:
        return expr
    if clipped.op != "maximum" or clipped.operands[0].op != "minimum":
        return expr
    (whole, high), low = clipped.operands[0].operands, clipped.operands[1]
    whole, zero = whole.operands if whole.op == "add" else (whole, constant(0, np.float32))
    are_bounds = all(x.op == "constant" and _small_integer(x) is not None for x in (low, high))
    if whole.op != "rint" or not are_bounds or low.number > high.number or (offset := _small_integer(zero)) is None:
        return expr
    (x,), least, most = whole.operands, low - zero, high - zero
    held = select(x > least, x, least)
    held = select(held < most, held, most)
    level = cast(bitcast(held + _SHIFTER, np.int32) + offset, expr.dtype)
    return level if low.number == 0 else select(apply("equal", x, x), level, 0)  # NaN took the least level.


def _small_integer(x: Expr) -> Expr | None:
    if x.op == "constant" and abs(x.number) <= _LARGEST and float(x.number).is_integer():
        return constant(x.number, np.int32)
    is_widened = x.op == "cast" and x.operands[0].dtype.kind in "iu" and x.operands[0].dtype.itemsize <= 2
    return cast(x.operands[0], np.int32) if is_widened else None
