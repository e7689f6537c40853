"""Code for expressions in one thread of a GPU, and for what threads do together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from graphc_kernels import arithmetic
from graphc_kernels.builder import Function, Reg, integer, vector_of
from graphc_kernels.cuda.target import WARP
from graphc_kernels.expr import Buffer, DType, Expr
from graphc_kernels.point import Point
from graphc_runtime.extents import Atom, Quotient, interval

GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"


@dataclass(frozen=True)
class Thread(Point):
    """A point without a lane: its arithmetic is scalar, and `runs.py` moves several elements at once."""

    starts: Mapping[Buffer, int] = field(default_factory=dict)  # Elements by which a pointer is past an aligned one.

    def _atom(self, atom: Atom) -> Reg:
        if not isinstance(atom, Quotient) or not isinstance(divisor := atom.operands[1], int):
            return super()._atom(atom)
        low, high = interval(atom.operands[0])
        if low < 0 or max(high, divisor) >= 2**31:
            return super()._atom(atom)
        dividend = self.fn.convert("trunc", self.index(atom.operands[0]), "i32")  # A GPU has no 64-bit multiplier.
        return self.fn.convert("zext", self.fn.binary("udiv", dividend, integer(divisor, "i32")), "i64")

    def _compute(self, expr: Expr, operands: list[Reg]) -> Reg:
        if expr.op == "rem" and expr.dtype.kind == "f":
            return _remainder(self.fn, expr.dtype, *operands)
        return super()._compute(expr, operands)

    def _load(self, expr: Expr, further: Sequence[Reg], lane: int = 0) -> Reg:
        return self.fetch(expr, further)

    def fetch(self, load: Expr, further: Sequence[Reg] = (), count: int = 1) -> Reg:
        """`count` elements from the load's own on, which must be aligned to as many."""
        fn, (offset, *conditions) = self.fn, load.indices
        type, address = vector_of(arithmetic.memory_type(load.dtype), count), self._base(load, further)
        address = self.address(address, load.dtype, offset)
        instruction = f"load {type}, {address}, align {alignment(load.dtype, count)}"
        if not conditions:
            is_changing = self.ordered or address.type == SHARED
            return fn.here(type, instruction) if is_changing else fn.read(type, instruction, address)
        loaded = fn.variable(Reg(type, "zeroinitializer"))
        with fn.when(self.holds(conditions)):  # The assembler makes it a predicated load.
            loaded.set(fn.here(type, instruction))
        return loaded.get()


def alignment(dtype: DType, count: int) -> int:
    return min(16, count * dtype.itemsize)


def special_register(fn: Function, name: str) -> Reg:
    """`tid.x`, say, as an index."""
    return fn.convert("zext", fn.here("i32", fn.call_text("i32", f"llvm.nvvm.read.ptx.sreg.{name}")), "i64")


def shared_memory(fn: Function, buffer: Buffer) -> Reg:
    type = f"[{buffer.size} x {arithmetic.memory_type(buffer.dtype)}]"
    fn.module.declarations[f"@{buffer.name} = internal addrspace(3) global {type} undef, align 16"] = None
    return Reg(SHARED, f"@{buffer.name}")


def barrier(fn: Function) -> None:
    """All threads of the block must come here."""
    fn.do(fn.call_text("void", "llvm.nvvm.barrier.cta.sync.aligned.all", integer(0, "i32")))


def from_other_lane(fn: Function, x: Reg, distance: int) -> Reg:
    """`x` of the thread whose number differs in the bit `distance`. All threads of the warp must come here."""

    def exchanged(word: Reg) -> Reg:
        everyone, *rest = (integer(n, "i32") for n in (-1, distance, WARP - 1))
        return fn.here("i32", fn.call_text("i32", "llvm.nvvm.shfl.sync.bfly.i32", everyone, word, *rest))

    if x.type in ("i64", "double"):
        bits, half = fn.convert("bitcast", x, "i64"), integer(32)
        words = (fn.convert("trunc", part, "i32") for part in (bits, fn.binary("lshr", bits, half)))
        low, high = (fn.convert("zext", exchanged(word), "i64") for word in words)
        return fn.convert("bitcast", fn.binary("or", low, fn.binary("shl", high, half)), x.type)
    there, back = ("bitcast", "bitcast") if x.type == "float" else ("zext", "trunc")
    return fn.convert(back, exchanged(fn.convert(there, x, "i32")), x.type)


def _remainder(fn: Function, dtype: DType, x: Reg, y: Reg) -> Reg:
    """C's fmod by long division, whose every step is exact. LLVM's own for PTX rounds the quotient."""
    zero, half, one, two, infinity, nan = (arithmetic.literal(n, dtype) for n in (0, 0.5, 1, 2, "inf", "nan"))
    dividend, divisor = fn.intrinsic("fabs", x), fn.intrinsic("fabs", y)
    is_defined = fn.binary("and", fn.compare("fcmp olt", dividend, infinity), fn.compare("fcmp ogt", divisor, zero))
    dividend, divisor = fn.select(is_defined, dividend, zero), fn.select(is_defined, divisor, one)
    rest, multiple = fn.variable(dividend), fn.variable(divisor)
    with fn.forever() as done:
        doubled = fn.binary("fmul", multiple.get(), two)
        fn.leave_if(fn.compare("fcmp ogt", doubled, dividend), done)
        multiple.set(doubled)
    with fn.forever() as done:
        left, step = rest.get(), multiple.get()
        fn.leave_if(fn.compare("fcmp olt", left, divisor), done)
        rest.set(fn.select(fn.compare("fcmp olt", left, step), left, fn.binary("fsub", left, step)))
        multiple.set(fn.binary("fmul", step, half))
    return fn.select(is_defined, fn.intrinsic("copysign", rest.get(), x), nan)
