"""The thread pool and the walker of a Program's steps, as LLVM IR that needs only POSIX threads.

Each worker watches a cache line of its own, its lane. A caller hires an equal share of the workers as its team, and
deals each launch's parts out in runs, in the same order every time, so that a part finds its data in its core's cache.
A thread takes parts from the front of its lane, and then from the back of the others'. So nobody waits for a thread
that is asleep or has lost its core, unless that thread is in the middle of a part.

A worker reads a lane's job only once it has claimed a part there, and the caller does not go on before that worker has
cleared its BUSY bit, so neither the job nor the caller's stack needs a lock.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from graphc_kernels.builder import Module, Reg, integer
from graphc_kernels.cpu.concurrency import Concurrency
from graphc_kernels.cpu.float_mode import FloatMode
from graphc_runtime.abi import LANE_BYTES, MOST_THREADS, REPEAT, SCRATCH_BYTES, SCRATCH_SLOT, STEP_WORDS, STOP

SYMBOLS = ("graphc_pool_start", "graphc_run")
WORKER_PATIENCE_NS = 1_000_000  # Long enough for the Python between two calls.
CALLER_PATIENCE_NS = 200_000
PAUSE_NS = 100_000_000  # Loops return to the caller this often.

# Byte offsets. The pool's memory has the size of a lane for these, and then the workers' lanes.
_WORKERS, _CALLERS = 0, 128
# In a lane: what changes with every launch, then what seldom does.
_CLAIMS, _KERNEL, _ARGUMENTS, _BASES, _PARTS, _TEAM, _MEMBERS, _CALLERS_CORE = range(0, 64, 8)
_HIRED, _ASLEEP, _STOPPED, _THREAD, _HANDLE = range(128, 168, 8)
_MUTEX, _WAKE = 256, 384

# The word _CLAIMS holds the first unclaimed part, the end of the unclaimed ones, and two flags.
_END_SHIFT, _PART_MASK, _BUSY, _AWAITED = 24, (1 << 24) - 1, 1 << 48, 1 << 49

_ZERO, _ONE, _NULL = integer(0), integer(1), Reg("ptr", "null")


class _Code(Concurrency):
    """Operations on lanes."""

    def lane(self, pool: Reg, thread: Reg) -> Reg:
        return self.fn.advance(pool, f"[{LANE_BYTES} x i8]", thread)

    def launch(self, job: Reg, part: Reg, thread: Reg) -> None:
        """Run one part of the job in the lane `job`."""
        kernel, arguments, bases = (self.get(job, offset, "ptr") for offset in (_KERNEL, _ARGUMENTS, _BASES))
        scratch = self.fn.advance(self.word(bases, SCRATCH_SLOT, "ptr"), f"[{SCRATCH_BYTES} x i8]", thread)
        self.fn.do(f"call void {kernel.text}({arguments}, {bases}, {part}, {self.get(job, _PARTS)}, {scratch})")

    def unclaimed(self, claims: Reg) -> tuple[Reg, Reg]:
        fn, mask = self.fn, integer(_PART_MASK)
        return fn.binary("and", claims, mask), fn.binary("and", fn.binary("lshr", claims, integer(_END_SHIFT)), mask)

    def has_parts(self, lane: Reg) -> Reg:
        first, end = self.unclaimed(self.get(lane, _CLAIMS))
        return self.test(first, "ne", end)

    def drain(self, lane: Reg, job: Reg, thread: Reg) -> None:
        """Run parts until the lane has none: from the front if it is the thread's own, `job`."""
        fn = self.fn
        with fn.forever() as empty:
            first, end = self.unclaimed(claims := self.get(lane, _CLAIMS))
            fn.leave_if(self.test(first, "eq", end), empty)
            if lane is job:
                part, rest = first, fn.binary("or", fn.binary("add", claims, _ONE), integer(_BUSY))
            else:
                part, rest = fn.binary("sub", end, _ONE), fn.binary("sub", claims, integer(1 << _END_SHIFT))
            with fn.when(self.replace(lane, _CLAIMS, claims, rest)):
                self.launch(job, part, thread)

    def help_team(self, job: Reg, thread: Reg, members: Reg) -> None:
        """Threads start at different members, so that they seldom meet."""
        fn = self.fn
        with fn.when(self.test(members, "ne", 0)), fn.loop(_ZERO, members) as turn:
            member = fn.here("i64", f"urem {fn.binary('add', turn, thread)}, {members.text}")
            self.drain(self.word(self.get(job, _TEAM, "ptr"), member, "ptr"), job, thread)

    @contextmanager
    def locked(self, lane: Reg) -> Iterator[None]:
        self.call("pthread_mutex_lock", self.field(lane, _MUTEX))
        yield
        self.call("pthread_mutex_unlock", self.field(lane, _MUTEX))

    def sleep(self, lane: Reg) -> None:
        self.call("pthread_cond_wait", self.field(lane, _WAKE), self.field(lane, _MUTEX))

    def wake(self, lane: Reg) -> None:
        with self.locked(lane):  # Whoever has decided to sleep does so before this.
            self.set(lane, _ASLEEP, _ZERO)
        self.call("pthread_cond_broadcast", self.field(lane, _WAKE))


def pool_module(triple: str) -> Module:
    module = Module()
    _worker(_Code(module.function("graphc_worker", ["ptr"], "ptr"), triple))
    _start(_Code(module.function("graphc_pool_start", ["ptr", "i64"]), triple))
    _stop(_Code(module.function("graphc_pool_stop", ["ptr"]), triple))
    _run(_Code(module.function("graphc_run", ["ptr", "ptr", "i64", "ptr"], "i64"), triple))
    return module


def _worker(code: _Code) -> None:
    fn = code.fn
    (lane,) = fn.parameters
    thread = code.get(lane, _THREAD)
    pool = code.lane(lane, fn.binary("sub", _ZERO, thread))
    mode = FloatMode(fn, code.triple)
    mode.set(mode.exact)
    next_move = fn.variable(_ZERO)
    with fn.forever() as stopped:
        fn.leave_if(code.test(code.get(lane, _STOPPED), "ne", 0), stopped)
        code.avoid_core(code.get(lane, _CALLERS_CORE), next_move)
        code.drain(lane, lane, thread)
        was_busy = code.has(code.get(lane, _CLAIMS), _BUSY)
        with fn.when(was_busy):
            code.help_team(lane, thread, code.get(lane, _MEMBERS))
            with fn.when(code.has(code.update("xchg", lane, _CLAIMS, _ZERO), _AWAITED)):
                code.wake(lane)
        has_work = fn.variable(Reg("i1", "false"))
        with code.spinning(WORKER_PATIENCE_NS) as done:
            has_work.set(code.has_parts(lane))
            fn.leave_if(has_work.get(), done)
            with fn.when(code.test(code.get(lane, _HIRED), "eq", 0)):  # Callers that left it out need its core.
                fn.leave_if(code.test(code.get(pool, _CALLERS), "sgt", 1), done)
        with fn.when(code.negated(has_work.get())), code.locked(lane):
            # A caller that misses this by a hair does the parts itself, and wakes the worker at its next launch.
            code.set(lane, _ASLEEP, _ONE, "seq_cst")
            is_wanted = fn.binary("or", code.has_parts(lane), code.test(code.get(lane, _STOPPED), "ne", 0))
            with fn.when(code.negated(is_wanted)):
                code.sleep(lane)
            code.set(lane, _ASLEEP, _ZERO)


def _start(code: _Code) -> None:
    """graphc_pool_start(zeroed memory, workers). If a thread cannot be made, the others do its share."""
    fn = code.fn
    pool, workers = fn.parameters
    with fn.loop(_ONE, fn.binary("add", workers, _ONE)) as thread:
        lane, failed = code.lane(pool, thread), fn.exit_label
        code.set(lane, _THREAD, thread)
        code.call("pthread_mutex_init", code.field(lane, _MUTEX), _NULL)
        code.call("pthread_cond_init", code.field(lane, _WAKE), _NULL)
        error = code.call("pthread_create", code.field(lane, _HANDLE), _NULL, Reg("ptr", "@graphc_worker"), lane)
        fn.leave_if(fn.compare("icmp ne", error, integer(0, "i32")), failed)
        code.set(pool, _WORKERS, thread, "release")


def _stop(code: _Code) -> None:
    """graphc_pool_stop(pool) returns once the workers have gone. Callers carry on alone."""
    fn = code.fn
    (pool,) = fn.parameters
    end = fn.binary("add", code.update("xchg", pool, _WORKERS, _ZERO), _ONE)
    with fn.loop(_ONE, end) as thread:
        code.set(code.lane(pool, thread), _STOPPED, _ONE)
        code.wake(code.lane(pool, thread))
    with fn.loop(_ONE, end) as thread:
        code.call("pthread_join", code.get(code.lane(pool, thread), _HANDLE, "ptr"), _NULL)


class _Team:
    """The lanes of one caller: its own, on its stack, and those of the workers that it has hired."""

    def __init__(self, code: _Code, pool: Reg) -> None:
        self.code, self.pool = code, pool
        self.own, self.lanes = code.stack(8), code.stack(MOST_THREADS)
        code.set(self.lanes, 0, self.own)
        self.size = code.fn.variable(_ZERO)  # 0 until a launch has several parts; tiny Programs never count as callers.

    def member(self, position: Reg) -> Reg:
        return self.code.word(self.lanes, position, "ptr")

    def resize(self, parts: Reg) -> Reg:
        """Hire or dismiss until it has its share of the threads. Returns how many can work on `parts`."""
        code, fn = self.code, self.code.fn
        with fn.when(code.test(self.size.get(), "eq", 0)):
            code.update("add", self.pool, _CALLERS, _ONE)
            self.size.set(_ONE)
        threads = fn.binary("add", code.get(self.pool, _WORKERS), _ONE)
        share = fn.intrinsic("umax", fn.here("i64", f"udiv {threads}, {code.get(self.pool, _CALLERS).text}"), _ONE)
        self._dismiss(share)
        wanted = fn.intrinsic("umin", share, parts)
        with fn.loop(_ONE, threads) as thread:
            fn.leave_if(code.test(size := self.size.get(), "sge", wanted), fn.exit_label)
            lane = code.lane(self.pool, thread)
            with fn.when(code.test(code.get(lane, _HIRED), "eq", 0)), fn.when(code.replace(lane, _HIRED, _ZERO, _ONE)):
                fn.do(f"store {lane}, {fn.advance(self.lanes, 'ptr', size)}")
                self.size.set(fn.binary("add", size, _ONE))
        return fn.intrinsic("umin", self.size.get(), parts)

    def disband(self) -> None:
        with self.code.fn.when(self.code.test(self.size.get(), "ne", 0)):
            self.code.update("sub", self.pool, _CALLERS, _ONE)
            self._dismiss(_ONE)

    def _dismiss(self, kept: Reg) -> None:
        fn, size = self.code.fn, self.size.get()
        with fn.loop(kept, size) as position:
            self.code.set(self.member(position), _HIRED, _ZERO, "release")
        self.size.set(fn.intrinsic("umin", size, kept))


def _run(code: _Code) -> None:
    """graphc_run(pool, steps, first, bases) walks from the step `first`, and returns where it stopped or paused."""
    fn = code.fn
    pool, steps, first, bases = fn.parameters
    team = _Team(code, pool)
    mode = FloatMode(fn, code.triple)
    callers_mode = mode.get()
    mode.set(mode.exact)
    position, pause = fn.variable(first), fn.variable(_ZERO)
    with fn.forever() as stopped:
        step = fn.advance(steps, f"[{STEP_WORDS} x i64]", current := position.get())
        kind = code.word(step, 0)
        fn.leave_if(code.test(kind, "eq", STOP), stopped)
        position.set(fn.binary("add", current, _ONE))
        with fn.when(code.test(kind, "ule", REPEAT)):
            slot, offset, wanted = (code.word(code.word(step, 1, "ptr"), i) for i in range(3))
            flag = fn.here("i8", f"load i8, {fn.advance(code.word(bases, slot, 'ptr'), 'i8', offset)}")
            with fn.when(code.test(fn.convert("zext", flag, "i64"), "eq", wanted)):
                position.set(target := code.word(step, 2))
                with fn.when(code.test(kind, "eq", REPEAT)):
                    now, is_first = code.nanoseconds(coarse=True), code.test(pause.get(), "eq", 0)
                    pause.set(fn.select(is_first, fn.binary("add", now, integer(PAUSE_NS)), pause.get()))
                    with fn.when(is_due := code.test(now, "sge", pause.get())):
                        position.set(fn.binary("sub", target, _ONE))
                    fn.leave_if(is_due, stopped)
        with fn.when(code.test(kind, "ugt", REPEAT)):
            _launch(code, team, step, bases)
    team.disband()
    mode.set(callers_mode)
    fn.returned = position.get()


def _launch(code: _Code, team: _Team, step: Reg, bases: Reg) -> None:
    fn = code.fn
    job = {_KERNEL: code.word(step, 0, "ptr"), _ARGUMENTS: code.word(step, 1, "ptr"), _BASES: bases}
    most_parts, available = code.word(step, 2), fn.variable(_ONE)
    with fn.when(code.test(most_parts, "sgt", 1)):
        available.set(team.resize(most_parts))
    members = available.get()
    with fn.when(code.test(members, "eq", 1)):
        for offset, value in (job | {_PARTS: _ONE}).items():
            code.set(team.own, offset, value)
        code.launch(team.own, _ZERO, _ZERO)
    with fn.when(code.test(members, "ne", 1)):
        each = fn.here("i64", f"udiv {most_parts}, {members.text}")
        # In a short launch only the caller helps others, since it must look at every lane anyway.
        helped = fn.select(code.test(each, "sgt", 1), members, _ZERO)
        job |= {
            _PARTS: fn.binary("mul", each, members),
            _TEAM: team.lanes,
            _MEMBERS: helped,
            _CALLERS_CORE: code.core(),
        }
        with fn.loop(_ZERO, members) as position:
            lane, start = team.member(position), fn.binary("mul", position, each)
            for offset, value in job.items():
                code.set(lane, offset, value)
            end = fn.binary("shl", fn.binary("add", start, each), integer(_END_SHIFT))
            code.set(lane, _CLAIMS, fn.binary("or", start, end), "release")
        with fn.loop(_ONE, members) as position:
            lane = team.member(position)
            with fn.when(code.test(code.get(lane, _ASLEEP), "ne", 0)):
                code.wake(lane)
        code.drain(team.own, team.own, _ZERO)
        code.help_team(team.own, _ZERO, members)
        with fn.loop(_ONE, members) as position:
            _await(code, team.member(position))


def _await(code: _Code, lane: Reg) -> None:
    """Return once the lane's worker is in the middle of no part."""
    fn = code.fn
    with code.spinning(CALLER_PATIENCE_NS) as done:
        fn.leave_if(code.negated(code.has(code.get(lane, _CLAIMS), _BUSY)), done)
    with fn.when(code.has(code.get(lane, _CLAIMS), _BUSY)), code.locked(lane), fn.forever() as done:
        claims = code.update("or", lane, _CLAIMS, integer(_AWAITED))
        fn.leave_if(code.negated(code.has(claims, _BUSY)), done)
        code.sleep(lane)
