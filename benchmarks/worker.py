"""Serves one engine to the harness, a JSON line for a JSON line. It runs in the peer's interpreter too.

A driver's job function returns a dict of arrays to check, and the call to be timed, which must finish its work.
"""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
from collections.abc import Callable
from time import perf_counter, process_time, sleep
from typing import Any

import numpy as np

FEWEST_CALLS = 3
LONG_CALL_SECONDS = 0.2  # Waking threads and refilling caches are no part of so long a call.


class Server:
    step: Callable[[], object]

    def __init__(self, driver: str) -> None:
        self.driver = importlib.import_module(driver)

    def call(self, function: str, arguments: dict[str, Any]) -> Any:
        return getattr(self.driver, function)(**arguments)

    def start(self, function: str, arguments: dict[str, Any], path: str) -> None:
        results, self.step = self.call(function, arguments)
        np.savez(path, **results)

    def time(self, seconds: float, fewest: int = FEWEST_CALLS) -> float:
        """The median seconds of a call, over about `seconds`."""
        start = perf_counter()
        self.step()
        if (first := perf_counter() - start) > max(seconds / FEWEST_CALLS, LONG_CALL_SECONDS):
            return first
        times: list[float] = []
        end = perf_counter() + seconds
        while (start := perf_counter()) < end or len(times) < fewest:
            self.step()
            times.append(perf_counter() - start)
        return statistics.median(times)

    def rate(self, seconds: float) -> float:
        """Calls a second, over about `seconds`."""
        self.step()
        calls, start = 0, perf_counter()
        while (elapsed := perf_counter() - start) < seconds or calls < FEWEST_CALLS:
            self.step()
            calls += 1
        return calls / elapsed

    def idle(self, seconds: float) -> float:
        """The cores that this process uses while it sleeps, from a tenth of a second after a call."""
        self.step()
        sleep(0.1)
        start = process_time()
        sleep(seconds)
        return (process_time() - start) / seconds


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What an engine prints goes to the log.
    server = Server(sys.argv[1])
    for line in sys.stdin:
        request, arguments = json.loads(line)
        print(json.dumps(getattr(server, request)(**arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
