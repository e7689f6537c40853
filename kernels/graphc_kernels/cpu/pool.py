"""The thread pool and the walker of a Program's steps, as LLVM IR that needs only POSIX threads.

A launch is cut into parts. The caller publishes how many are unclaimed, runs the first, and then claims parts like
any worker, so it never waits for a worker that is asleep or has lost its core before claiming. The job's fields are
read only after a claim, and the job cannot end before that part does, so they need no lock. Workers spin for a moment
after each job, then sleep. While one caller has the pool, others run their steps alone.
"""

from __future__ import annotations

from graphc_kernels.builder import Function, Module, Reg, integer
from graphc_runtime.abi import JUMP, POOL_BYTES, SCRATCH_BYTES, SCRATCH_SLOT, STEP_WORDS, STOP

SYMBOLS = ("graphc_pool_start", "graphc_run")
SPINS_BEFORE_SLEEP = 1 << 15
SPINS_PER_YIELD = 1 << 9

# Byte offsets in the pool's memory. What different threads write lies in different cache lines.
_UNCLAIMED, _STEP, _BASES = 0, 8, 16
_FINISHED, _SLEEPERS, _TAKEN, _STARTED, _MUTEX, _WAKE = range(128, POOL_BYTES - 128, 128)

_ZERO, _ONE, _NULL = integer(0), integer(1), Reg("ptr", "null")


class _Pool:
    """Operations on the pool that a function got as its first argument."""

    def __init__(self, fn: Function, triple: str) -> None:
        self.fn, self.triple = fn, triple

    def field(self, offset: int) -> Reg:
        return self.fn.advance(self.fn.parameters[0], "i8", integer(offset))

    def get(self, offset: int, type: str = "i64") -> Reg:
        return self.fn.here(type, f"load atomic {type}, {self.field(offset)} seq_cst, align 8")

    def set(self, offset: int, value: Reg, order: str = "monotonic") -> None:
        self.fn.do(f"store atomic {value}, {self.field(offset)} {order}, align 8")

    def update(self, operation: str, offset: int, value: Reg) -> Reg:
        """Returns the old value."""
        return self.fn.here("i64", f"atomicrmw {operation} {self.field(offset)}, {value} seq_cst")

    def call(self, name: str, *arguments: Reg) -> Reg:
        return self.fn.here("i32", self.fn.call_text("i32", name, *arguments))

    def word(self, array: Reg, position: int, type: str) -> Reg:
        return self.fn.here(type, f"load {type}, {self.fn.advance(array, 'i64', integer(position))}")

    def launch(self, step: Reg, bases: Reg, part: Reg, parts: Reg, thread: Reg) -> None:
        fn = self.fn
        scratch = fn.advance(self.word(bases, SCRATCH_SLOT, "ptr"), f"[{SCRATCH_BYTES} x i8]", thread)
        kernel, arguments = self.word(step, 0, "ptr"), self.word(step, 1, "ptr")
        fn.do(f"call void {kernel.text}({arguments}, {bases}, {part}, {parts}, {scratch})")

    def run_unclaimed(self, thread: Reg) -> None:
        fn = self.fn
        with fn.forever() as done:
            left = self.get(_UNCLAIMED)
            fn.leave_if(fn.compare("icmp eq", left, _ZERO), done)
            fewer = fn.binary("sub", left, _ONE)
            swap = fn.here("{i64, i1}", f"cmpxchg {self.field(_UNCLAIMED)}, {left}, {fewer} seq_cst seq_cst")
            with fn.when(fn.here("i1", f"extractvalue {swap}, 1")):
                step = self.get(_STEP, "ptr")
                parts = self.word(step, 2, "i64")
                self.launch(step, self.get(_BASES, "ptr"), fn.binary("sub", parts, left), parts, thread)
                self.update("add", _FINISHED, _ONE)

    def pause(self, spins: Reg) -> None:
        """One turn of a busy wait. Now and then it offers the core to whoever else needs it."""
        fn = self.fn
        if self.triple.startswith("x86"):
            fn.do(fn.call_text("void", "llvm.x86.sse2.pause"))
        elif self.triple.startswith(("aarch64", "arm64")):
            fn.do(fn.call_text("void", "llvm.aarch64.isb", integer(15, "i32")))
        last = integer(SPINS_PER_YIELD - 1)
        with fn.when(fn.compare("icmp eq", fn.binary("and", spins, last), last)):
            self.call("sched_yield")


def pool_module(triple: str) -> Module:
    module = Module()
    _worker(_Pool(module.function("graphc_worker", ["ptr"], "ptr"), triple))
    _start(_Pool(module.function("graphc_pool_start", ["ptr", "i64"]), triple))
    _run(_Pool(module.function("graphc_run", ["ptr", "ptr", "i64", "ptr"], "i64"), triple))
    return module


def _worker(pool: _Pool) -> None:
    fn = pool.fn
    thread = fn.binary("add", pool.update("add", _STARTED, _ONE), _ONE)
    with fn.forever():
        pool.run_unclaimed(thread)
        spins = fn.variable(_ZERO)
        with fn.forever() as wanted:
            fn.leave_if(fn.compare("icmp ne", pool.get(_UNCLAIMED), _ZERO), wanted)
            pool.pause(count := spins.get())
            spins.set(fn.binary("add", count, _ONE))
            with fn.when(fn.compare("icmp eq", count, integer(SPINS_BEFORE_SLEEP))):
                # The caller publishes, then looks for sleepers. Here the order is reversed, so one sees the other.
                pool.call("pthread_mutex_lock", pool.field(_MUTEX))
                pool.update("add", _SLEEPERS, _ONE)
                with fn.when(fn.compare("icmp eq", pool.get(_UNCLAIMED), _ZERO)):
                    pool.call("pthread_cond_wait", pool.field(_WAKE), pool.field(_MUTEX))
                pool.update("sub", _SLEEPERS, _ONE)
                pool.call("pthread_mutex_unlock", pool.field(_MUTEX))
                spins.set(_ZERO)


def _start(pool: _Pool) -> None:
    """graphc_pool_start(zeroed memory, workers). If a thread cannot be made, the others do its share."""
    fn = pool.fn
    pool.call("pthread_mutex_init", pool.field(_MUTEX), _NULL)
    pool.call("pthread_cond_init", pool.field(_WAKE), _NULL)
    handle = Reg("ptr", fn.variable(_NULL).address)
    with fn.loop(_ZERO, fn.parameters[1]):
        pool.call("pthread_create", handle, _NULL, Reg("ptr", "@graphc_worker"), fn.parameters[0])


def _run(pool: _Pool) -> None:
    """graphc_run(pool, steps, first, bases) walks from the step `first`, and returns the position of a STOP."""
    fn = pool.fn
    _, steps, first, bases = fn.parameters
    mine = fn.compare("icmp eq", pool.update("xchg", _TAKEN, _ONE), _ZERO)
    position = fn.variable(first)
    with fn.forever() as stopped:
        step = fn.advance(steps, f"[{STEP_WORDS} x i64]", current := position.get())
        kind = pool.word(step, 0, "i64")
        fn.leave_if(fn.compare("icmp eq", kind, integer(STOP)), stopped)
        position.set(fn.binary("add", current, _ONE))
        with fn.when(fn.compare("icmp eq", kind, integer(JUMP))):
            slot, offset, wanted = (pool.word(pool.word(step, 1, "ptr"), i, "i64") for i in range(3))
            base = fn.here("ptr", f"load ptr, {fn.advance(bases, 'ptr', slot)}")
            flag = fn.here("i8", f"load i8, {fn.advance(base, 'i8', offset)}")
            with fn.when(fn.compare("icmp eq", fn.convert("zext", flag, "i64"), wanted)):
                position.set(pool.word(step, 2, "i64"))
        with fn.when(fn.compare("icmp ne", kind, integer(JUMP))):
            _share(pool, step, bases, fn.select(mine, pool.word(step, 2, "i64"), _ONE))
    with fn.when(mine):
        pool.set(_TAKEN, _ZERO, "release")
    fn.returned = position.get()


def _share(pool: _Pool, step: Reg, bases: Reg, parts: Reg) -> None:
    fn = pool.fn
    others = fn.binary("sub", parts, _ONE)
    shared = fn.compare("icmp ne", others, _ZERO)
    with fn.when(shared):
        pool.set(_STEP, step)
        pool.set(_BASES, bases)
        pool.set(_FINISHED, _ZERO)
        pool.set(_UNCLAIMED, others, "seq_cst")
        with fn.when(fn.compare("icmp ne", pool.get(_SLEEPERS), _ZERO)):
            pool.call("pthread_mutex_lock", pool.field(_MUTEX))
            pool.call("pthread_cond_broadcast", pool.field(_WAKE))
            pool.call("pthread_mutex_unlock", pool.field(_MUTEX))
    pool.launch(step, bases, _ZERO, parts, _ZERO)
    with fn.when(shared):
        pool.run_unclaimed(_ZERO)
        spins = fn.variable(_ZERO)
        with fn.forever() as finished:
            fn.leave_if(fn.compare("icmp eq", pool.get(_FINISHED), others), finished)
            pool.pause(turn := spins.get())
            spins.set(fn.binary("add", turn, _ONE))
