"""Configuring, starting and stopping the profiler, and getting its results."""

import atexit
import functools
import json
import os
from dataclasses import dataclass, fields, replace
from typing import Any

from graphc._exceptions import BadValueError, UnsupportedError
from graphc.profiler._recording import Recording
from graphc.profiler._summary import SORT_KEYS, as_table, summarize
from graphc.profiler._trace import check_destination, write_trace
from graphc_runtime import tracing


@dataclass(frozen=True)
class _Config:
    filename: str | os.PathLike[str] = "profile.json"
    profile_all: bool = False
    profile_symbolic: bool = True
    profile_imperative: bool = True
    profile_memory: bool = True
    profile_api: bool = True  # There is no C API between Python and the kernels.
    continuous_dump: bool = True
    dump_period: float = 1.0
    aggregate_stats: bool = False  # The totals cost nothing, so they are always kept.
    profile_process: str = "worker"


class _Profiler:
    def __init__(self) -> None:
        self.config, self.recording = _Config(), Recording()
        self.is_running = self.has_news = False
        atexit.register(self._save_at_exit, os.getpid())

    def switch(self, on: bool) -> None:
        config, recording = self.config, self.recording
        recording.kernels_wanted = config.profile_all or config.profile_symbolic
        recording.operators_wanted = config.profile_all or config.profile_imperative
        recording.memory_wanted = config.profile_all or config.profile_memory
        (recording.start if on else recording.stop)()
        tracing.recorder = recording if on else None
        self.has_news |= on

    def save(self) -> None:
        write_trace(self.recording, self.config.filename)
        self.has_news = tracing.recorder is self.recording

    def _save_at_exit(self, process: int) -> None:
        if self.has_news and process == os.getpid():  # A forked child must not replace its parent's file.
            self.save()


_profiler = functools.cache(_Profiler)


def _choose(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise BadValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}.")


def _check_process(profile_process: str) -> None:
    _choose("profile_process", profile_process, "worker", "server")
    if profile_process == "server":
        raise UnsupportedError("There is no parameter server to profile; leave profile_process at 'worker'.")


def set_config(**kwargs: Any) -> None:
    """Choose the trace's `filename` and what is recorded. A setting that is not given returns to its default.

    `profile_symbolic` is for kernels, `profile_imperative` for `mx.nd` calls and `profile_memory` for the process's
    resident memory. All are on by default. With `continuous_dump`, the default, stopping writes the file too.
    """
    for name, value in kwargs.items():
        _choose("A setting of the profiler", name, *(field.name for field in fields(_Config)))
        if isinstance(getattr(_Config, name), bool):
            _choose(name, str(value).lower(), "true", "false", "1", "0")
            kwargs[name] = str(value).lower() in ("true", "1")
    config, profiler = _Config(**kwargs), _profiler()
    _check_process(config.profile_process)
    check_destination(config.filename)
    profiler.config = replace(config, filename=os.path.abspath(config.filename))
    if tracing.recorder is profiler.recording:
        profiler.switch(True)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start recording with "run", and end with "stop"."""
    _choose("state", state, "run", "stop")
    _check_process(profile_process)
    profiler = _profiler()
    profiler.is_running = state == "run"
    profiler.switch(profiler.is_running)
    if not profiler.is_running and profiler.has_news and profiler.config.continuous_dump:
        profiler.save()


def pause(profile_process: str = "worker") -> None:
    """Record nothing until `resume`."""
    _check_process(profile_process)
    _profiler().switch(False)


def resume(profile_process: str = "worker") -> None:
    """Record again after `pause`. A profiler that is stopped stays so."""
    _check_process(profile_process)
    _profiler().switch(_profiler().is_running)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the Chrome trace. With `finished`, also stop; the next run then starts a new trace."""
    _check_process(profile_process)
    profiler = _profiler()
    if finished:
        profiler.is_running = False
        profiler.switch(False)
    if profiler.has_news or profiler.recording.events or not os.path.exists(profiler.config.filename):
        profiler.save()
    if finished:
        profiler.recording.clear_events()


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """Return the totals so far as a "table" or as "json". `reset` then clears them.

    `sort_by` is "total", "avg", "min", "max" or "count".
    """
    _choose("format", format, "table", "json")
    _choose("sort_by", sort_by, *SORT_KEYS)
    profiler = _profiler()
    was_on = tracing.recorder is profiler.recording
    profiler.recording.stop()  # Measuring the peak is not the script's time.
    summary = summarize(profiler.recording, sort_by, ascending)
    if reset:
        profiler.recording.clear_totals()
    if was_on:
        profiler.recording.start()
    return as_table(summary) if format == "table" else json.dumps(summary, indent=4)


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The older `set_config`. `mode` is "symbolic" or "all"."""
    _choose("mode", mode, "symbolic", "all")
    set_config(filename=filename, profile_all=mode == "all", profile_imperative=False, profile_memory=False)


def profiler_set_state(state: str = "stop") -> None:
    """The older `set_state`."""
    set_state(state)


def dump_profile() -> None:
    """The older `dump`."""
    dump()
