"""Code for expressions in one thread of a GPU, and for what threads do together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from graphc_kernels import arithmetic
from graphc_kernels.axes import coordinates, volume
from graphc_kernels.builder import Function, Reg, integer, vector_of
from graphc_kernels.cuda.target import THREADS, WARP
from graphc_kernels.expr import Buffer, DType, Expr, index
from graphc_kernels.point import Point
from graphc_runtime.extents import Atom, Axis, Extent, Quotient, interval

GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
THREAD = Axis("thread", THREADS)


@dataclass(frozen=True)
class Thread(Point):
    """A point without a lane: its arithmetic is scalar, and `runs.py` moves several elements at once."""

    starts: Mapping[Buffer, int] = field(default_factory=dict)  # Elements by which a pointer is past an aligned one.

    def in_grid(self, units: Sequence[Axis]) -> Self:
        """With its values of `THREAD` and of `units`, which has a block at each point."""
        block = Axis("block", volume(units))
        placed = self.bind(block, _special_register(self.fn, "ctaid.x"))
        return placed.bind(THREAD, _special_register(self.fn, "tid.x")).at(coordinates(block, units))

    def sharing(self, *buffers: Buffer) -> Self:
        """With new shared memory for each."""
        return replace(self, buffers={**self.buffers, **{x: _shared_memory(self.fn, x) for x in buffers}})

    def knowing(self, values: Mapping[Expr, Reg]) -> Self:
        """With these values, and no others remembered."""
        return replace(self, known=dict(values))

    def pointer(self, access: Expr) -> Reg:
        """The address of a load or a store whose offset does not depend on data."""
        return self.address(self.buffers[access.detail], access.dtype, access.indices[0])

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
        if expr.op == "from_lane":
            return _shuffle(self.fn, "idx", operands[0], self.fn.convert("trunc", operands[1], "i32"))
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


def _special_register(fn: Function, name: str) -> Reg:
    """`tid.x`, say, as an index."""
    return fn.convert("zext", fn.here("i32", fn.call_text("i32", f"llvm.nvvm.read.ptx.sreg.{name}")), "i64")


def _shared_memory(fn: Function, buffer: Buffer) -> Reg:
    name = f"@{buffer.name}{len(fn.module.declarations)}"
    type = f"[{buffer.size} x {arithmetic.memory_type(buffer.dtype)}]"
    fn.module.declarations[f"{name} = internal addrspace(3) global {type} undef, align 16"] = None
    return Reg(SHARED, name)


def barrier(fn: Function) -> None:
    """All threads of the block must come here."""
    fn.do(fn.call_text("void", "llvm.nvvm.barrier.cta.sync.aligned.all", integer(0, "i32")))


def from_other_lane(fn: Function, x: Reg, distance: int) -> Reg:
    """`x` of the thread whose number differs in the bit `distance`. All threads of the warp must come here."""
    return _shuffle(fn, "bfly", x, integer(distance, "i32"))


def from_lane(x: Expr, lane: Extent) -> Expr:
    """`x` of that lane of the warp, all of whose threads must evaluate it together."""
    return Expr("from_lane", x.dtype, (x, index(lane)))


def _shuffle(fn: Function, mode: str, x: Reg, source: Reg) -> Reg:
    def exchanged(word: Reg) -> Reg:
        everyone, last = integer(-1, "i32"), integer(WARP - 1, "i32")
        return fn.here("i32", fn.call_text("i32", f"llvm.nvvm.shfl.sync.{mode}.i32", everyone, word, source, last))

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
