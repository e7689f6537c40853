"""The cost of a small call on arrays, beside MXNet's."""

from __future__ import annotations

import argparse
from dataclasses import replace

import harness
from harness import GRAPHC, Job
from report import Report

MOST_MICROSECONDS = 15
OPERATIONS = "a + b", "a * 2", "relu", "sum", "dot", "softmax", "FullyConnected", "argmax"
MICROSECONDS_PER_CALL = 1000 / 100  # For each millisecond of the driver's step.


def measure(args: argparse.Namespace, report: Report) -> None:
    if not harness.wanted(args, "eager calls"):
        return
    engines = [GRAPHC, *([] if args.alone else harness.mxnet_engines(args.mxnet_python))]
    table = report.table("a small call (µs)", *(engine.name for engine in engines))
    with harness.running([replace(engine, driver="drivers.calls") for engine in engines]) as workers:
        for name in OPERATIONS:
            harness.start_and_check(Job("operation", {"name": name}, {"output": 1e-5}), workers)
            times = harness.race(workers, args.rounds, args.seconds / 5)
            table.add(name, *(MICROSECONDS_PER_CALL * time for time in times))
    report.target("a small call in µs, slowest", max(table.column(GRAPHC.name)), "at most", MOST_MICROSECONDS)
