"""Users' own entries in a profile. They record only while the profiler runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from graphc._exceptions import BadValueError
from graphc.profiler._recording import Recording
from graphc_kernels.cpu.meters import now
from graphc_runtime import tracing

_scope: ContextVar[str] = ContextVar("scope", default="")


def _recording() -> Recording | None:
    return tracing.recorder if isinstance(tracing.recorder, Recording) else None


class _Named:
    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A group of tasks, frames, counters and markers, which has its own section in the table."""

    def new_task(self, name: str) -> "Task":
        return Task(self, name)

    def new_frame(self, name: str) -> "Frame":
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> "Counter":
        return Counter(self, name, value)

    def new_marker(self, name: str) -> "Marker":
        return Marker(self, name)


class _Stretch(_Named):
    def __init__(self, category: str, name: str) -> None:
        super().__init__(name)
        self._category = category
        self._start: int | None = None

    def start(self) -> None:
        self._start = now()

    def stop(self) -> None:
        start, self._start = self._start, None
        if start is not None and (recording := _recording()):
            recording.add_span(self._category, str(self.name), start, now(), phase="b")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Task(_Stretch):
    """A piece of work, timed from `start` to `stop` or by a `with` block. Tasks may overlap."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(str(domain), name)


class Frame(_Stretch):
    """One turn of something that repeats, such as a batch, timed as a `Task` is."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(f"{domain},frame", name)


class Event(_Stretch):
    """A `Task` that belongs to no domain."""

    def __init__(self, name: str) -> None:
        super().__init__("event", name)


class Counter(_Named):
    """A whole number, drawn as a graph over time."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(name)
        self._category, self._value = str(domain), 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        self._value = int(value)
        if recording := _recording():
            recording.add_count(self._category, str(self.name), self._value)

    def increment(self, delta: int = 1) -> None:
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        self.set_value(self._value - delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Named):
    """A moment in the trace."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain

    def mark(self, scope: str = "process") -> None:
        """`scope` is how far its line reaches: "global", "process", or just the "thread", "task" or "marker"."""
        reaches = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}
        if scope not in reaches:
            raise BadValueError(f"scope is {scope!r}; use one of {', '.join(map(repr, reaches))}.")
        if recording := _recording():
            recording.add_event("i", f"{self.domain},instant_marker", str(self.name), now(), reaches[scope])


@contextmanager
def scope(name: str = "<unk>:", append_mode: bool = True) -> Iterator[None]:
    """Time a block or a decorated function. With `append_mode`, its name follows those of the scopes around it."""
    name = (_scope.get() if append_mode else "") + name.removesuffix(":") + ":"
    token, start = _scope.set(name), now()
    try:
        yield
    finally:
        _scope.reset(token)
        if recording := _recording():
            recording.add_span("scope", name.removesuffix(":"), start, now())
