"""A Gluon training step: hybridized beside the same graph in a Module, and eager beside MXNet's."""

from __future__ import annotations

import argparse
from dataclasses import replace

import harness
from harness import GRAPHC, Engine, Job
from report import SPEED_UP, Report
from sections.training import SHAPES, TOLERANCES

MOST_OVER_MODULE, LEAST_SPEED_UP = 1.1, 1.0

JOBS = {
    name: Job("training", {"network": name, "shape": shape}, {"update": TOLERANCES["update"]})
    for name, shape in SHAPES.items()
}


def in_mode(engine: Engine, mode: str) -> Engine:
    return replace(engine, driver="drivers.gluon_api").with_environment(MODE=mode)


def measure(args: argparse.Namespace, report: Report) -> None:
    table = report.table("hybridized step (ms)", "hybridized", "Module", "ratio")
    for name, job in JOBS.items():
        if harness.wanted(args, f"gluon hybridized {name}"):
            engines = [in_mode(GRAPHC, mode).with_kept_kernels() for mode in ("hybridized", "module")]
            with harness.running(engines) as workers:
                harness.start_and_check(job, workers)
                table.add(name, *harness.slowdown(workers[0], workers[1], args))
    if table.rows:
        report.target("hybridized step over Module's, worst", max(table.column("ratio")), "at most", MOST_OVER_MODULE)

    jobs = {name: job for name, job in JOBS.items() if harness.wanted(args, f"gluon eager {name}")}
    engines = [GRAPHC, *([] if args.alone else harness.mxnet_engines(args.mxnet_python))]
    eager = report.race("eager step", jobs, [in_mode(engine, "eager") for engine in engines], args)
    if speed_ups := eager.column(SPEED_UP):
        report.target("eager step's speed-up over MXNet, least", min(speed_ups), "at least", LEAST_SPEED_UP)
