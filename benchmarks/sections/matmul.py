"""Matrix products whose operands are both inputs, beside the measured peak and numpy's BLAS."""

from __future__ import annotations

import argparse
import math
import sys

import harness
from harness import Engine, Job
from report import SPEED_UP, Report

SHARE_OF_PEAK, LEAST_SPEED_UP = 0.90, 0.95
SHORTER_ROUNDS = 4  # For all shapes but the cube.

CUBE = "1024x1024x1024"
# MxKxN, after any batch. A T is for an operand that is stored transposed.
SHAPES = {
    "square": ["64x64x64", "128x128x128", "256x256x256", "512x512x512", CUBE, "1536x1536x1536"],
    "skinny": [
        *("1x1024x1024", "1x4096x1000 NT", "2048x2048x1", "4x768x3072", "16x2048x512"),
        *("4096x64x16", "2048x16x2048", "32x16384x32"),
    ],
    "odd": ["97x101x103", "255x257x253", "197x384x1152", "1001x333x77", "33x1031x517"],
    "transposed": [
        *("512x512x512 TN", "512x512x512 NT", "512x512x512 TT"),
        *("128x784x512 NT", "784x128x512 TN", "64x12544x147 TN"),
    ],
    "batched": ["12x128x32x128 NT", "6x197x197x64", "256x16x16x16", "8x256x256x256", "32x49x64x49 TN"],
}

GRAPHC, NUMPY = (Engine(name, sys.executable, "drivers.products", {"FRAMEWORK": name}) for name in ("graphc", "numpy"))


def measure(args: argparse.Namespace, report: Report) -> None:
    shapes = [s for kind, shapes in SHAPES.items() for s in shapes if harness.wanted(args, f"matmul {kind} {s}")]
    if not shapes:
        return
    table = report.table("[batch x] MxKxN (GFLOP/s)", "graphc", *([] if args.alone else ["numpy", SPEED_UP]))
    peaks = []
    with harness.running([GRAPHC.with_kept_kernels(), *[NUMPY] * (not args.alone)]) as workers:

        def time_and_peak(worker: harness.Worker, _: int) -> float:
            if worker is workers[0]:
                peaks.append(worker.call("peak_gflops"))
            return 1000 * float(worker.ask("time", seconds=args.seconds))

        for shape in shapes:
            text, _, transposes = shape.partition(" ")
            sizes = list(map(int, text.split("x")))
            job = Job("product", {"sizes": sizes, "transposes": transposes or "NN"}, {"output": 1e-5})
            harness.start_and_check(job, workers)
            if shape == CUBE:
                times = [min(times) for times in harness.take_turns(workers, args.rounds, time_and_peak)]
            else:
                times = harness.race(workers, args.rounds, args.seconds / SHORTER_ROUNDS)
            ours, *theirs = (2 * math.prod(sizes) / milliseconds / 1e6 for milliseconds in times)
            table.add(shape, ours, *theirs, *(ours / rate for rate in theirs))
            if shape == CUBE:
                report.target(f"matmul: share of the peak at {CUBE}", ours / max(peaks), "at least", SHARE_OF_PEAK)
    if peaks:
        table.add("multiply-adds alone", max(peaks))
    if not args.alone:
        report.target("matmul: least speed-up", min(table.column(SPEED_UP)), "at least", LEAST_SPEED_UP)
