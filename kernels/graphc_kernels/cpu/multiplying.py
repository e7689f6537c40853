"""The instructions of one step of a product: an FMA, or four pairs of bytes multiplied and added into each int32 lane.

A sum of bytes never saturates. x86's `pmaddubsw` would, so it runs only on weights that are known to be narrow.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphc_kernels import arithmetic
from graphc_kernels.builder import Function, Reg, integer, split_type, vector_of
from graphc_kernels.expr import DType
from graphc_kernels.target import Target

NARROW = 64  # Two products of a uint8 and a weight of this magnitude still fit int16.

# By the bytes of a vector: the feature that is needed, and the intrinsic.
_WORDS_BY_BYTES = {64: ("avx512vnni", "x86.avx512.vpdpbusd.512"), 32: ("avxvnni", "x86.avx512.vpdpbusd.256")}
_WORDS_BY_BYTES |= {16: ("dotprod", "aarch64.neon.sdot.v4i32.v16i8")}
_HALVES_BY_BYTES = {64: ("avx512bw", "x86.avx512.pmaddubs.w.512"), 32: ("avx2", "x86.avx2.pmadd.ub.sw")}
_HALVES_BY_BYTES |= {16: ("ssse3", "x86.ssse3.pmadd.ub.sw.128")}
_WORDS_BY_HALVES = {64: ("avx512bw", "x86.avx512.pmaddw.d.512"), 32: ("avx2", "x86.avx2.pmadd.wd")}


class Pass(NamedTuple):
    """`total = add(left(a), right(b), total)`. Each operand is prepared once for a whole row or column of a tile."""

    add: Callable[[Reg, Reg, Reg], Reg]
    left: Callable[[Reg], Reg] = lambda x: x
    right: Callable[[Reg], Reg] = lambda x: x


def left_bytes(target: Target) -> DType:
    """What its instructions multiply an int8 by."""
    return np.dtype(np.uint8 if target.triple.startswith("x86") else np.int8)


def _instruction(table: dict[int, tuple[str, str]], target: Target) -> str | None:
    feature, name = table.get(target.vector_bytes, ("", ""))
    return name if f"+{feature}" in target.features.split(",") else None


def has_byte_dots(target: Target) -> bool:
    return _instruction(_WORDS_BY_BYTES, target) is not None


def prefers_narrow(target: Target) -> bool:
    return not has_byte_dots(target) and _instruction(_HALVES_BY_BYTES, target) is not None


def float_passes(fn: Function, dtype: DType) -> Sequence[Pass]:
    return [Pass(partial(arithmetic.operate, fn, "fma", dtype))]


def byte_passes(fn: Function, target: Target, left: DType, *, is_narrow: bool) -> Sequence[Pass]:
    """For whole vectors of words."""
    words, halves, singles = (vector_of(f"i{8 * n}", target.vector_bytes // n) for n in (4, 2, 1))

    def view(type: str, x: Reg) -> Reg:
        return x if x.type == type else fn.pure(type, f"bitcast {x} to {type}", x)

    def call(type: str, name: str, *arguments: Reg) -> Reg:
        return fn.pure(type, fn.call_text(type, f"llvm.{name}", *arguments), *arguments)

    def half(x: Reg, *, is_odd: bool, is_signed: bool) -> Reg:
        """Every second element, in lanes of twice its size."""
        element, width = split_type(x.type)
        bits = fn.splat(integer(int(element[1:]) // 2, element), width)
        return fn.binary("ashr" if is_signed else "lshr", x if is_odd else fn.binary("shl", x, bits), bits)

    def add_halves(a: Reg, b: Reg, total: Reg) -> Reg:
        if name := _instruction(_WORDS_BY_HALVES, target):
            return fn.binary("add", total, call(words, name, a, b))
        if target.vector_bytes == 16 and target.triple.startswith("x86"):
            return fn.binary("add", total, call(words, "x86.sse2.pmadd.wd", a, b))
        products = fn.binary("mul", a, b)
        if target.vector_bytes == 16 and "+neon" in target.features.split(","):
            return fn.binary("add", total, call(words, "aarch64.neon.saddlp.v4i32.v8i16", products))
        even, odd = (half(view(words, products), is_odd=is_odd, is_signed=True) for is_odd in (False, True))
        return fn.binary("add", total, fn.binary("add", even, odd))

    def spread(x: Reg, *, is_odd: bool, is_signed: bool) -> Reg:
        return half(view(halves, x), is_odd=is_odd, is_signed=is_signed)

    as_bytes, is_native = partial(view, singles), left == left_bytes(target)
    if is_native and (dot := _instruction(_WORDS_BY_BYTES, target)):
        return [Pass(lambda a, b, total: call(words, dot, total, a, b), as_bytes, as_bytes)]
    if is_native and is_narrow and (pairs := _instruction(_HALVES_BY_BYTES, target)):
        ones = fn.splat(integer(1, "i16"), target.vector_bytes // 2)
        return [Pass(lambda a, b, total: add_halves(call(halves, pairs, a, b), ones, total), as_bytes, as_bytes)]
    return [
        Pass(
            add_halves,
            partial(spread, is_odd=is_odd, is_signed=left.kind == "i"),
            partial(spread, is_odd=is_odd, is_signed=True),
        )
        for is_odd in (False, True)
    ]
