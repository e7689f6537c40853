"""Atomics, busy waits and calls to libc, as LLVM IR."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from graphc_kernels.builder import Function, Reg, Variable, integer

SPINS_PER_LOOK = 1 << 6  # At the clock.
YIELD_NS = 200_000  # From then on a wait offers its core. Sooner, busy processes would get most of our share.
MOVE_NS = 2_000_000  # A thread changes its core at most this often.

_MASK_BITS = 1024  # In a cpu_set_t.


class Concurrency:
    """Operations for one function. A record is an address, and its fields are words at byte offsets."""

    def __init__(self, fn: Function, triple: str) -> None:
        self.fn, self.triple = fn, triple

    def field(self, record: Reg, offset: int) -> Reg:
        return self.fn.advance(record, "i8", integer(offset))

    def get(self, record: Reg, offset: int, type: str = "i64") -> Reg:
        return self.fn.here(type, f"load atomic {type}, {self.field(record, offset)} acquire, align 8")

    def set(self, record: Reg, offset: int, value: Reg, order: str = "monotonic") -> None:
        self.fn.do(f"store atomic {value}, {self.field(record, offset)} {order}, align 8")

    def update(self, operation: str, record: Reg, offset: int, value: Reg) -> Reg:
        """Returns the old value."""
        return self.fn.here("i64", f"atomicrmw {operation} {self.field(record, offset)}, {value} seq_cst")

    def replace(self, record: Reg, offset: int, old: Reg, new: Reg) -> Reg:
        """Returns whether the field was still `old`."""
        swap = self.fn.here("{i64, i1}", f"cmpxchg {self.field(record, offset)}, {old}, {new} seq_cst seq_cst")
        return self.fn.here("i1", f"extractvalue {swap}, 1")

    def call(self, name: str, *arguments: Reg) -> Reg:
        return self.fn.here("i32", self.fn.call_text("i32", name, *arguments))

    def word(self, array: Reg, position: Reg | int, type: str = "i64") -> Reg:
        position = integer(position) if isinstance(position, int) else position
        return self.fn.here(type, f"load {type}, {self.fn.advance(array, 'i64', position)}")

    def test(self, a: Reg, relation: str, b: Reg | int) -> Reg:
        return self.fn.compare(f"icmp {relation}", a, integer(b) if isinstance(b, int) else b)

    def has(self, word: Reg, flag: int) -> Reg:
        return self.test(self.fn.binary("and", word, integer(flag)), "ne", 0)

    def negated(self, condition: Reg) -> Reg:
        return self.fn.binary("xor", condition, Reg("i1", "true"))

    def stack(self, words: int) -> Reg:
        """Only for a function's first lines."""
        return self.fn.here("ptr", f"alloca [{words} x i64], align 64")

    @contextmanager
    def spinning(self, patience_ns: int) -> Iterator[str]:
        """Repeat the block until it leaves by the label that it gets, or the time is up."""
        fn = self.fn
        spins, since = fn.variable(integer(0)), fn.variable(integer(0))
        with fn.forever() as done:
            yield done
            if self.triple.startswith("x86"):
                fn.do(fn.call_text("void", "llvm.x86.sse2.pause"))
            elif self.triple.startswith(("aarch64", "arm64")):
                fn.do(fn.call_text("void", "llvm.aarch64.isb", integer(15, "i32")))
            spins.set(count := fn.binary("add", spins.get(), integer(1)))
            with fn.when(self.test(fn.binary("and", count, integer(SPINS_PER_LOOK - 1)), "eq", 0)):
                now = self.nanoseconds()
                since.set(fn.select(self.test(count, "eq", SPINS_PER_LOOK), now, since.get()))
                waited = fn.binary("sub", now, since.get())
                fn.leave_if(self.test(waited, "sge", patience_ns), done)
                with fn.when(self.test(waited, "sge", YIELD_NS)):
                    self.call("sched_yield")

    def core(self) -> Reg:
        """The one that this thread is on, or -1 where the system does not tell."""
        return self.fn.convert("sext", self.call("sched_getcpu"), "i64") if "linux" in self.triple else integer(-1)

    def nanoseconds(self, coarse: bool = False) -> Reg:
        """The `coarse` clock is cheaper, and ticks every few milliseconds."""
        time = Reg("ptr", self.fn.variable(Reg("[2 x i64]", "zeroinitializer")).address)
        clock = 6 if coarse or "apple" in self.triple else 1  # CLOCK_MONOTONIC, or on Linux CLOCK_MONOTONIC_COARSE.
        self.call("clock_gettime", integer(clock, "i32"), time)
        return self.fn.binary("add", self.fn.binary("mul", self.word(time, 0), integer(10**9)), self.word(time, 1))

    def avoid_core(self, core: Reg, next_move: Variable) -> None:
        """Linux tends to wake a thread on its waker's core, and can leave both there for seconds."""
        if "linux" not in self.triple:
            return
        fn, mask_type = self.fn, f"[{_MASK_BITS // 64} x i64]"
        is_there = fn.binary("and", self.test(self.core(), "eq", core), self.test(core, "ult", _MASK_BITS))
        with (
            fn.when(is_there),
            fn.when(self.test(self.nanoseconds(), "sge", next_move.get())),
        ):
            mask = Reg("ptr", fn.variable(Reg(mask_type, "undef")).address)
            arguments = integer(0, "i32"), integer(_MASK_BITS // 8), mask
            with fn.when(fn.compare("icmp eq", self.call("sched_getaffinity", *arguments), integer(0, "i32"))):
                word = fn.advance(mask, "i64", fn.binary("lshr", core, integer(6)))
                allowed, bit = self.get(word, 0), fn.binary("shl", integer(1), fn.binary("and", core, integer(63)))
                for cores in fn.binary("and", allowed, fn.binary("xor", bit, integer(-1))), allowed:
                    self.set(word, 0, cores)
                    self.call("sched_setaffinity", *arguments)
            next_move.set(fn.binary("add", self.nanoseconds(), integer(MOVE_NS)))
