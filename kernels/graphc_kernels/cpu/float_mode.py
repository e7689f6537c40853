"""The CPU's floating-point mode, and which kernels take subnormal numbers as zero.

The walker runs kernels in IEEE's default mode, whatever its caller's is. Many CPUs take a hundred cycles to multiply a
subnormal number, and trained weights have them, so a kernel that applies weights flushes them for as long as it runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from graphc_kernels.builder import Function, Reg, integer
from graphc_kernels.expr import SUMS, Expr
from graphc_kernels.spec import Kernel

# What these make of zero is far from what they make of a subnormal number. Each has the position of that operand.
_MAGNIFIERS = dict.fromkeys(["log", "log2", "log10", "pow", "sqrt", "cbrt", "gamma", "lgamma"], 0) | {
    "div": 1,
    "rem": 1,
}


class FloatMode:
    """MXCSR on x86-64 and FPCR on aarch64. On other CPUs, these operations do nothing."""

    def __init__(self, fn: Function, triple: str) -> None:
        self._fn, self._is_x86, self._is_arm = fn, triple.startswith("x86"), triple.startswith(("aarch64", "arm64"))
        self.exact = integer(0x1F80, "i32") if self._is_x86 else integer(0)
        self.flushing = integer(0x1F80 | 0x8040, "i32") if self._is_x86 else integer(1 << 24)

    def get(self) -> Reg:
        fn = self._fn
        if self._is_x86:
            mode = fn.variable(self.exact)
            fn.do(fn.call_text("void", "llvm.x86.sse.stmxcsr", Reg("ptr", mode.address)))
            return mode.get()
        return fn.here("i64", fn.call_text("i64", "llvm.aarch64.get.fpcr")) if self._is_arm else self.exact

    def set(self, mode: Reg) -> None:
        fn = self._fn
        if self._is_x86:
            fn.do(fn.call_text("void", "llvm.x86.sse.ldmxcsr", Reg("ptr", fn.variable(mode).address)))
        elif self._is_arm:
            fn.do(fn.call_text("void", "llvm.aarch64.set.fpcr", mode))


@contextmanager
def subnormals_as_zero(fn: Function, triple: str) -> Iterator[None]:
    mode = FloatMode(fn, triple)
    mode.set(mode.flushing)
    yield
    mode.set(mode.exact)


def flushes_subnormals(kernel: Kernel) -> bool:
    """Whether it applies float32 weights, and has no operation that would make the flush visible."""
    if kernel.is_ordered or not any(x.dtype == np.float32 and _applies_weights(x, kernel) for x in kernel.exprs):
        return False
    magnified = (x.operands[_MAGNIFIERS[x.op]] for x in kernel.exprs if x.op in _MAGNIFIERS and x.dtype.kind == "f")
    return all(map(_is_never_tiny, magnified))


def _applies_weights(x: Expr, kernel: Kernel) -> bool:
    """A sum of products of two tensors, or a scale and a shift for each channel."""
    if x.op in SUMS:
        term = x.operands[0]
        return x.op == "product" or (term.op == "mul" and len({y for y in term.operands if y.variables}) == 2)
    if x.op != "fma" or (shift := x.operands[2]).op != "load" or not 0 < len(shift.variables) < len(kernel.variables):
        return False
    return any(scale.op == "load" and scale.indices == shift.indices for scale in x.operands[:2])


def _is_never_tiny(x: Expr) -> bool:
    """A constant or a size; or a sum with a constant, which is zero or no smaller than that constant's last digit."""
    if x.op in ("cast", "sqrt"):
        return x.operands[0].dtype.kind != "f" or _is_never_tiny(x.operands[0])
    if x.op in ("add", "sub", "fma"):
        return any(y.op == "constant" and abs(float(y.number)) > 1e-30 for y in x.operands[2 * (x.op == "fma") :])
    return x.op == "constant" and abs(float(x.number)) > 1e-30
