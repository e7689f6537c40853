"""Code that measures: a kernel that reads the clock between other kernels, and the machine's peak rate of FMAs."""

from __future__ import annotations

import ctypes
import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from graphc_kernels import llvm
from graphc_kernels.builder import Function, Module, Reg, integer, mangled, vector_of
from graphc_kernels.target import Target, host_target

COUNT, TOTAL, SHORTEST, LONGEST = range(4)  # The words of a tally.
LAST_READING, LOGGED, CAPACITY, FIRST_ENTRY = range(4)  # The words of a log. An entry is a tag and a reading.

_ENTRY = "graphc_meter"
_TURNS_OF_A_BURST = 1 << 22  # About 10 ms.


def now() -> int:
    """Nanoseconds, on the clock that the lap kernel reads."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def lap_kernel() -> int:
    """The address of a kernel whose arguments are a log's address, a tally's address and a tag.

    It adds the nanoseconds since the log's last reading to the tally, and makes an entry while the log has room.
    """
    return _lap_code().addresses[_ENTRY]


@functools.cache
def _lap_code() -> llvm.LoadedCode:
    fn = Module().function(_ENTRY, ["ptr", "ptr", "i64", "i64", "ptr"])

    def get(array: Reg, position: int, type: str = "i64") -> Reg:
        return fn.here(type, f"load {type}, {fn.advance(array, 'i64', integer(position))}")

    def put(array: Reg, position: int, value: Reg) -> None:
        fn.do(f"store {value}, {fn.advance(array, 'i64', integer(position))}")

    log, tally, tag = get(fn.parameters[0], 0, "ptr"), get(fn.parameters[0], 1, "ptr"), get(fn.parameters[0], 2)
    timespec = fn.here("ptr", "alloca [2 x i64]")
    fn.do(fn.call_text("i32", "clock_gettime", integer(time.CLOCK_MONOTONIC, "i32"), timespec))
    reading = fn.binary("add", fn.binary("mul", get(timespec, 0), integer(10**9)), get(timespec, 1))
    lap = fn.binary("sub", reading, get(log, LAST_READING))
    put(log, LAST_READING, reading)
    put(tally, COUNT, fn.binary("add", get(tally, COUNT), integer(1)))
    put(tally, TOTAL, fn.binary("add", get(tally, TOTAL), lap))
    put(tally, SHORTEST, fn.intrinsic("smin", get(tally, SHORTEST), lap))
    put(tally, LONGEST, fn.intrinsic("smax", get(tally, LONGEST), lap))
    with fn.when(fn.compare("icmp slt", logged := get(log, LOGGED), get(log, CAPACITY))):
        entry = fn.advance(log, "[2 x i64]", logged)
        put(entry, FIRST_ENTRY, tag)
        put(entry, FIRST_ENTRY + 1, reading)
        put(log, LOGGED, fn.binary("add", logged, integer(1)))
    return _load(fn)


def peak_flops(threads: int, bursts: int = 10) -> float:
    """The float32 operations a second that `threads` reach together on registers alone: the best of a few bursts."""
    target, together = host_target(), threading.Barrier(threads)
    spin = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_int64, ctypes.c_float)(_spin_code().addresses[_ENTRY])

    def burst(_: int) -> float:
        together.wait()
        start = time.thread_time()  # Unlike the wall's clock, it is not fooled by a busy machine.
        spin(_TURNS_OF_A_BURST, 0.5)
        return time.thread_time() - start

    with ThreadPoolExecutor(threads) as pool:
        seconds = min(max(pool.map(burst, range(threads))) for _ in range(bursts))
    return threads * _TURNS_OF_A_BURST * _chains(target) * 2 * (target.vector_bytes // 4) / seconds


def _chains(target: Target) -> int:
    """Independent sums: enough to hide the latency of every FMA unit, and few enough to stay in registers."""
    return target.registers * 3 // 4


@functools.cache
def _spin_code() -> llvm.LoadedCode:
    target = host_target()
    fn = Module().function(_ENTRY, ["i64", "float"], "float")
    turns, seed = fn.parameters
    type = vector_of("float", lanes := target.vector_bytes // 4)
    factor = fn.splat(seed, lanes)
    # Each chain starts at another number, or LLVM would compute just one.
    sums = [fn.variable(fn.splat(Reg("float", f"{i + 1}.0"), lanes)) for i in range(_chains(target))]
    with fn.loop(integer(0), turns):
        for chain in sums:
            chain.set(fn.here(type, fn.call_text(type, f"llvm.fmuladd.{mangled(type)}", chain.get(), factor, factor)))
    total = functools.reduce(functools.partial(fn.binary, "fadd"), (chain.get() for chain in sums))
    fn.returned = fn.here("float", fn.call_text("float", f"llvm.vector.reduce.fadd.{mangled(type)}", seed, total))
    return _load(fn)


def _load(fn: Function) -> llvm.LoadedCode:
    target = host_target()
    return llvm.LoadedCode(llvm.object_code(str(fn.module), target.triple, target.cpu, target.features), [_ENTRY])
