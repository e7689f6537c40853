"""The wait for a first result, for `import graphc`, and for a call that does next to nothing."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace

import harness
from harness import GRAPHC, GRAPHC_ONNX, ONNX_RUNTIME, Engine, Job, Results, Worker
from model_files import IMAGE
from report import Report
from sections.inference import onnx_job

COLD_SECONDS, WARM_SECONDS, COLD_SECONDS_FROM_BIND = 3.0, 1.0, 5.0
IMPORT_SECONDS, CALL_MICROSECONDS = 0.3, 10.0
MOST_TRIES = 2

BEHAVIOUR = replace(GRAPHC, driver="drivers.behaviour")
TIME_THE_IMPORT = "from time import perf_counter as now; start = now(); import graphc; print(now() - start)"


def first_results(job: Job, engine: Engine, args: argparse.Namespace) -> tuple[list[Results], list[Results]]:
    """Those of new processes with an empty cache, and of new processes with the cache that each of these left."""
    cold, warm = [], []
    for _ in range(min(args.rounds, MOST_TRIES)):
        with Worker(engine) as first:
            cold.append(first.start(job))
            with first.frozen(), Worker(engine.with_environment(GRAPHC_CACHE_DIR=str(first.cache))) as second:
                warm.append(second.start(job))
    return cold, warm


def checked(job: Job, ours: Sequence[Results], peer: Engine) -> Results:
    with Worker(peer) as worker:
        theirs = worker.start(job)
    for results in ours:
        harness.check(job, results, theirs, "graphc", peer.name)
    return theirs


def least(results: Sequence[Results], name: str) -> float:
    return min(float(result[name]) for result in results)


def measure(args: argparse.Namespace, report: Report) -> None:
    table = report.table("to the first result (s)", "empty cache", "full cache", "imports", "ONNX Runtime")
    for model in ("resnet50", "minilm"):
        if harness.wanted(args, f"startup {model}"):
            cold, warm = first_results(job := onnx_job(model), GRAPHC_ONNX, args)
            peer = [] if args.alone else [least([checked(job, cold + warm, ONNX_RUNTIME)], "seconds_from_file")]
            empty, full = least(cold, "seconds_from_file"), least(warm, "seconds_from_file")
            table.add(f"{model}.onnx", empty, full, least(cold + warm, "import_seconds"), *peer)
            report.target(f"start-up: {model}.onnx, empty cache (s)", empty, "at most", COLD_SECONDS)
            report.target(f"start-up: {model}.onnx, full cache (s)", full, "at most", WARM_SECONDS)

    if harness.wanted(args, "startup zoo resnet50_v1"):
        job = harness.inference_job("resnet50_v1", (1, *IMAGE), args.mxnet_python)
        cold, warm = first_results(job, GRAPHC, args)
        if not args.alone:
            checked(job, cold + warm, harness.mxnet_engines(args.mxnet_python)[0])
        empty, full = least(cold, "seconds_from_bind"), least(warm, "seconds_from_bind")
        table.add("resnet50_v1, from bind", empty, full)
        report.target("start-up: resnet50_v1 from bind, empty cache (s)", empty, "at most", COLD_SECONDS_FROM_BIND)

    if harness.wanted(args, "startup import"):
        tries = (subprocess.check_output([sys.executable, "-c", TIME_THE_IMPORT]) for _ in range(args.rounds))
        report.target("start-up: import graphc (s)", min(map(float, tries)), "at most", IMPORT_SECONDS)

    if harness.wanted(args, "startup call"):
        with Worker(BEHAVIOUR) as worker:
            results = worker.start(job := Job("tiny_call", {}, {"output": 1e-6}))
            harness.check(job, results, {"output": results["expected"]}, "graphc", "numpy")
            (milliseconds,) = harness.race([worker], args.rounds, args.seconds)
        report.target("start-up: a call of a tiny Compiled (us)", 1000 * milliseconds, "at most", CALL_MICROSECONDS)
