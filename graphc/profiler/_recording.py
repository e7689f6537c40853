"""What the profiler has seen: totals, which are complete, and a bounded list of events for the trace."""

import os
import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray as Array

from graphc.profiler._stopwatch import Kernel, Stopwatch
from graphc_kernels.cpu.meters import lap_kernel, now
from graphc_runtime import tracing
from graphc_runtime.binding import BoundProgram
from graphc_runtime.instance import Instance
from graphc_runtime.program import Program
from graphc_runtime.tables import Table
from graphc_runtime.tracing import COMPILING, DATA, KERNELS, OPERATORS

if TYPE_CHECKING:
    from graphc_runtime.cuda.instance import DeviceInstance

MOST_EVENTS = 500_000  # About the most that trace viewers open.
MEMORY, MEMORY_COUNTER = "Device Storage", "Memory: cpu/0"
ACTIVITIES = DATA, COMPILING, KERNELS, OPERATORS

_MEMORY_PERIOD = 5_000_000  # Nanoseconds.

# Nobody would read a child's recording, and another thread may have held its lock at the fork.
os.register_at_fork(after_in_child=lambda: setattr(tracing, "recorder", None))


@dataclass
class Tally:
    count: int = 0
    total: float = 0
    least: float = float("inf")
    most: float = float("-inf")

    def add(self, count: int, total: float, least: float, most: float) -> None:
        self.count, self.total = self.count + count, self.total + total
        self.least, self.most = min(self.least, least), max(self.most, most)


class Event(NamedTuple):
    """`phase` is that of Chrome's format, and `detail` the duration, the counter's value or the marker's scope."""

    phase: str
    category: str
    name: str
    thread: int
    time: int
    detail: Any


class _Thread(threading.local):
    """What a thread is doing, and since when."""

    activity: str | None = None
    since = 0
    operator = ""


class Recording:
    """Any thread may report to it. Times are nanoseconds."""

    def __init__(self) -> None:
        lap_kernel()  # Compiled now, so that it is in nobody's time.
        self.kernels_wanted = self.operators_wanted = self.memory_wanted = True
        self._lock = threading.RLock()
        self._thread = _Thread()
        self._owner = threading.get_ident()
        self._started: int | None = None
        self._memory_read = 0
        self._stopwatches: list[Stopwatch] = []
        self._by_program: WeakKeyDictionary[Program, dict[Hashable, Stopwatch]] = WeakKeyDictionary()
        self._by_instance: WeakKeyDictionary[Instance, dict[Hashable, tuple[Stopwatch, Table]]] = WeakKeyDictionary()
        self.clear_events()
        self.clear_totals()

    def clear_events(self) -> None:
        self.events: list[Event] = []
        self.laps: list[tuple[Stopwatch, Array[np.int64]]] = []
        self.room = MOST_EVENTS

    def clear_totals(self) -> None:
        self.spans: dict[tuple[str, str], Tally] = {}
        self.counters: dict[tuple[str, str], Tally] = {}
        self._split: Counter[str] = Counter()
        self._elapsed, self._started = 0, self._started and now()
        for stopwatch in list(self._stopwatches):
            stopwatch.clear()

    def start(self) -> None:
        if self._started is None:
            self._owner, self._started = threading.get_ident(), now()

    def stop(self) -> None:
        if self._started is not None:
            self._elapsed, self._started = self._elapsed + now() - self._started, None

    # Reports from the rest of graphc, and from users

    @contextmanager
    def span(self, activity: str, name: str) -> Iterator[None]:
        """The innermost activity gets the time, except that kernels and operators are part of what called them."""
        outer, operator = self._thread.activity, self._thread.operator
        if activity == outer == DATA or (activity == OPERATORS and not self.operators_wanted):
            yield
            return
        start = self._switch(outer if outer in (DATA, OPERATORS) and activity in (KERNELS, OPERATORS) else activity)
        self._thread.operator = name if activity == OPERATORS else operator
        try:
            yield
        finally:
            self._thread.operator = operator
            self.add_span(activity, name, start, self._switch(outer))
            if self.memory_wanted and start - self._memory_read > _MEMORY_PERIOD:
                self._read_memory()

    def walk(self, instance: Instance, stage: str) -> None:
        stopwatch, table = self._stopwatch(instance, stage)
        with self.span(KERNELS, stage):
            laps = stopwatch.run(instance, table)
        self._log(stopwatch, laps)

    def walk_on_gpu(self, instance: "DeviceInstance", stage: str) -> None:
        laps: list[tuple[int, float]] = []
        with self.span(KERNELS, stage):
            instance.walk(stage, laps)
        stopwatch = self._shared_stopwatch(instance, stage)
        self._log(stopwatch, stopwatch.count(now() - round(1e9 * sum(seconds for _, seconds in laps)), laps))

    def _log(self, stopwatch: Stopwatch, laps: Array[np.int64]) -> None:
        if self.kernels_wanted and self.room > 0:
            with self._lock:
                self.laps.append((stopwatch, laps.copy()))
                self.room -= len(laps)

    def add_span(self, category: str, name: str, start: int, end: int, phase: str = "X") -> None:
        with self._lock:
            self.spans.setdefault((category, name), Tally()).add(1, *[end - start] * 3)
            self.add_event(phase, category, name, start, end - start)

    def add_count(self, category: str, name: str, value: float) -> None:
        with self._lock:
            self.counters.setdefault((category, name), Tally()).add(1, value, value, value)
            self.add_event("C", category, name, now(), value)

    def add_event(self, phase: str, category: str, name: str, time: int, detail: Any) -> None:
        with self._lock:
            if self.room > 0:
                self.events.append(Event(phase, category, name, threading.get_native_id(), time, detail))
                self.room -= 1

    def _switch(self, activity: str | None) -> int:
        thread, time = self._thread, now()
        if thread.activity is not None and threading.get_ident() == self._owner:
            self._split[thread.activity] += time - thread.since
        thread.activity, thread.since = activity, time
        return time

    def _read_memory(self) -> None:
        self._memory_read = now()
        with suppress(OSError):  # Only Linux has this file.
            pages = int(Path("/proc/self/statm").read_bytes().split()[1])
            self.add_count(MEMORY, MEMORY_COUNTER, pages * os.sysconf("SC_PAGE_SIZE"))

    def _stopwatch(self, instance: Instance, stage: str) -> tuple[Stopwatch, Table]:
        place = stage, threading.get_native_id()
        with self._lock:
            known = self._by_instance.setdefault(instance, {})
            if place not in known:
                stopwatch = self._shared_stopwatch(instance, stage)
                known[place] = stopwatch, instance.table(stopwatch.steps)
            return known[place]

    def _shared_stopwatch(self, instance: BoundProgram, stage: str) -> Stopwatch:
        """Instances that do the same work share one, or else a loop of `mx.nd` calls would make one for each call."""
        place = stage, threading.get_native_id()
        key = place, instance.threads, tuple(instance.sizes.items()), tuple(instance.layer_names.items())
        with self._lock:
            alike = self._by_program.setdefault(instance.program, {})
            if key not in alike:
                alike[key] = Stopwatch(instance, stage, self._thread.operator)
                self._stopwatches.append(alike[key])
            return alike[key]

    # Results

    def split(self) -> dict[str, int]:
        """Where the time of the thread that started the recording went."""
        elapsed = self._elapsed + (0 if self._started is None else now() - self._started)
        parts = {activity: self._split[activity] for activity in ACTIVITIES}
        return parts | {"other": max(0, elapsed - sum(parts.values()))}

    def step_times(self, program: Program, stage: str) -> Counter[int]:
        """The total of each step, by its position in the stage."""
        times: Counter[int] = Counter()
        for stopwatch in self._by_program.get(program, {}).values():
            times.update(stopwatch.totals() if stopwatch.stage == stage else {})
        return times

    def kernels(self) -> dict[Kernel, Tally]:
        """In the order in which they first ran."""
        tallies: dict[Kernel, Tally] = {}
        for stopwatch in list(self._stopwatches) if self.kernels_wanted else ():
            for kernel, tally in stopwatch.tallies():
                tallies.setdefault(kernel, Tally()).add(*tally)
        return tallies
