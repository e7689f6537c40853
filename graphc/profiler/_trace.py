"""A recording in Chrome's trace format, which Perfetto and chrome://tracing open."""

import json
import os
import warnings
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

from graphc._exceptions import BadValueError
from graphc.profiler._recording import MOST_EVENTS, Recording
from graphc_runtime.files import write_atomically


def check_destination(path: str | os.PathLike[str]) -> None:
    """The file is written after the run, which is too late to hear of a mistake."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise BadValueError(f"The trace cannot be written to {path}; give the name of a file in a folder that exists.")


def write_trace(recording: Recording, path: str | os.PathLike[str]) -> None:
    with write_atomically(path) as file:
        file.write(b'{"displayTimeUnit": "ms", "traceEvents": [\n')
        file.write(json.dumps({"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "graphc"}}).encode())
        for event in chain(_python_events(recording), _kernel_events(recording)):
            file.write(f",\n{json.dumps(event)}".encode())
        file.write(b"\n]}\n")
    if recording.room <= 0:
        warnings.warn(f"The trace has only the first {MOST_EVENTS:,} events; the totals have all.", stacklevel=4)


def _event(phase: str, category: str, name: str, thread: int, time: int, **others: Any) -> dict[str, Any]:
    return {"ph": phase, "cat": category, "name": name, "pid": 0, "tid": thread, "ts": time / 1e3, **others}


def _python_events(recording: Recording) -> Iterator[dict[str, Any]]:
    for number, (phase, category, name, thread, time, detail) in enumerate(list(recording.events)):
        if phase == "b":  # A pair of events, which may overlap others.
            yield _event("b", category, name, thread, time, id=number)
            yield _event("e", category, name, thread, time + detail, id=number)
        elif phase == "X":
            yield _event(phase, category, name, thread, time, dur=detail / 1e3)
        else:
            others = {"args": {name: detail}} if phase == "C" else {"s": detail}
            yield _event(phase, category, name, thread, time, **others)


def _kernel_events(recording: Recording) -> Iterator[dict[str, Any]]:
    for stopwatch, laps in list(recording.laps):
        for (_, start), (position, end) in pairwise(laps.tolist()):
            if (kernel := stopwatch.kernels.get(position)) is None:  # A host call started this watch again.
                continue
            span = max(end - start, 1)
            rates = {"GFLOP/s": round(kernel.flops / span, 2), "GB/s": round(kernel.bytes_moved / span, 2)}
            arguments = {"layers": kernel.layers, "kernel": kernel.label, **rates}
            yield _event("X", "operator", kernel.name, stopwatch.thread, start, dur=span / 1e3, args=arguments)
