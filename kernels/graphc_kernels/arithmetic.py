"""The basic operations of `expr` as LLVM instructions, on scalars and vectors alike.

Nothing here may need a compiler's support library, and no operand makes an instruction trap.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc_kernels import maths
from graphc_kernels.builder import Function, Reg, mangled, split_type
from graphc_kernels.expr import BOOL, DType, Expr, bitcast, cast, is_bfloat16, rewrite
from graphc_kernels.maths.halves import bfloat_to_float, to_bfloat

_FLOAT_OPCODES = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_FLOAT_TESTS = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
_FLOAT_INTRINSICS = {"abs": "fabs", "fma": "fmuladd", "sqrt": "sqrt", "floor": "floor", "rint": "rint"}
_BOOLEAN_MEANING = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}


def register_type(dtype: DType) -> str:
    """16-bit floats are only ever moved and converted, so they travel as their bits."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{dtype.itemsize * 8}"


def memory_type(dtype: DType) -> str:
    return "i8" if dtype == BOOL else register_type(dtype)


def literal(number: Any, dtype: DType) -> Reg:
    type, scalar = register_type(dtype), np.array(number, dtype)
    if type in ("float", "double"):
        return Reg(type, "0x" + struct.pack(">d", float(scalar)).hex())
    return Reg(type, str(scalar.view(f"i{dtype.itemsize}")))


def legalize(roots: Sequence[Expr], converts_half: bool) -> list[Expr]:
    """Spell out the functions and the 16-bit conversions that the target lacks."""

    def rule(expr: Expr) -> Expr:
        if expr.op != "cast":
            return maths.expand(expr)
        (x,) = expr.operands
        if is_bfloat16(x.dtype):
            wide = bfloat_to_float(bitcast(x, np.uint16))
            return wide if expr.dtype == np.float32 else rule(cast(wide, expr.dtype))
        if is_bfloat16(expr.dtype):
            return bitcast(to_bfloat(x if x.dtype == np.float32 else rule(cast(x, np.float32))), expr.dtype)
        if x.dtype == np.float16:
            wide = cast(x, np.float32) if converts_half else maths.half_to_float(bitcast(x, np.uint16))
            return cast(wide, expr.dtype)
        if expr.dtype == np.float16:
            x = x if x.dtype.kind == "f" else cast(x, np.float32)
            native = converts_half and x.dtype == np.float32
            return cast(x, np.float16) if native else bitcast(maths.to_half(x), np.float16)
        return maths.as_level(expr)

    return rewrite(roots, rule)


def operate(fn: Function, op: str, dtype: DType, *operands: Reg) -> Reg:
    """`op` on operands of `dtype`, which have one width."""
    return (_on_floats if dtype.kind == "f" else _on_integers)(fn, op, dtype, *operands)


def _on_floats(fn: Function, op: str, dtype: DType, *operands: Reg) -> Reg:
    if op in _FLOAT_OPCODES:
        return fn.binary(_FLOAT_OPCODES[op], *operands)
    if op in _FLOAT_TESTS:
        return fn.compare(f"fcmp {_FLOAT_TESTS[op]}", *operands)
    if op in _FLOAT_INTRINSICS:
        return fn.intrinsic(_FLOAT_INTRINSICS[op], *operands)
    if op == "neg":
        return fn.pure(operands[0].type, f"fneg {operands[0]}", *operands)
    # This select is one instruction, and keeps a NaN in `a`. Where `b` is a constant, LLVM drops the second.
    a, b = operands if "%" in operands[0].text else reversed(operands)
    winner = fn.select(fn.compare({"maximum": "fcmp ogt", "minimum": "fcmp olt"}[op], b, a), b, a)
    return fn.select(fn.compare("fcmp uno", b, b), b, winner)


def _on_integers(fn: Function, op: str, dtype: DType, *operands: Reg) -> Reg:
    op = _BOOLEAN_MEANING.get(op, op) if dtype == BOOL else op
    sign, a = "s" if dtype.kind == "i" else "u", operands[0]
    zero = Reg(a.type, "zeroinitializer")
    tests = {"less": f"{sign}lt", "less_equal": f"{sign}le", "equal": "eq", "not_equal": "ne"}
    if op in tests:
        return fn.compare(f"icmp {tests[op]}", *operands)
    if op in ("maximum", "minimum"):
        return fn.intrinsic(sign + op[:3], *operands)
    if op == "neg":
        return fn.binary("sub", zero, a)
    if op == "abs":
        return fn.intrinsic("abs", a, Reg("i1", "false")) if sign == "s" else a
    if op in ("div", "rem"):
        return _divide(fn, op, sign, *operands)
    opcodes = {"shift_left": "shl", "shift_right": "ashr" if sign == "s" else "lshr"}
    return fn.binary(opcodes.get(op, op), *operands)


def _divide(fn: Function, op: str, sign: str, a: Reg, b: Reg) -> Reg:
    """The hardware traps on x / 0 and on the least integer / -1, so both divide by 1 instead."""
    element, width = split_type(a.type)
    zero, one, minus_one = (fn.splat(Reg(element, str(n)), width) for n in (0, 1, -1))
    if sign == "s":
        negating = fn.compare("icmp eq", b, minus_one)
        a, b = fn.select(negating, fn.binary("sub", zero, a), a), fn.select(negating, one, b)
    by_zero = fn.compare("icmp eq", b, zero)
    return fn.select(by_zero, zero, fn.binary(sign + op, a, fn.select(by_zero, one, b)))


def convert(fn: Function, x: Reg, source: DType, target: DType) -> Reg:
    """A `cast` that `legalize` has left."""
    type = register_type(target)
    if source == np.float16:
        return fn.convert("fpext", fn.convert("bitcast", x, "half"), type)
    if target == np.float16:
        return fn.convert("bitcast", fn.convert("fptrunc", x, "half"), type)
    if target == BOOL:
        return operate(fn, "not_equal", source, x, Reg(x.type, "zeroinitializer"))
    if source.kind == "f" and target.kind == "f":
        return fn.convert("fpext" if target.itemsize > source.itemsize else "fptrunc", x, type)
    if source.kind == "f":
        wide = np.dtype(np.int64 if target.itemsize == 8 or target == np.uint32 else np.int32)
        return fn.convert("trunc", _truncated(fn, x, source, wide), type)
    if target.kind == "f":
        return fn.convert("sitofp" if source.kind == "i" else "uitofp", x, type)
    narrowing = source != BOOL and target.itemsize < source.itemsize
    return fn.convert("trunc" if narrowing else "sext" if source.kind == "i" else "zext", x, type)


def _truncated(fn: Function, x: Reg, source: DType, target: DType) -> Reg:
    """It saturates, and NaN gives 0. On x86, LLVM's own intrinsic for that takes a vector apart."""
    limits, width = np.iinfo(target), split_type(x.type)[1]
    if width == 1:
        type = register_type(target)
        return fn.pure(type, fn.call_text(type, f"llvm.fptosi.sat.{type}.{mangled(x.type)}", x), x)
    whole = fn.convert("fptosi", x, register_type(target))
    for test, bound, result in ("uno", 0, 0), ("olt", limits.min, limits.min), ("oge", -limits.min, limits.max):
        beyond = fn.compare(f"fcmp {test}", x, fn.splat(literal(bound, source), width))
        whole = fn.select(beyond, fn.splat(literal(result, target), width), whole)
    return whole
