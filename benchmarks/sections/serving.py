"""MiniLM in a server: mixed lengths, several callers, compiling meanwhile, odd weights, a busy machine, and rest."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

import harness
import model_files
from harness import CORES, GRAPHC_ONNX, ONNX_RUNTIME, Engine, Job, Worker
from report import Report
from sections.inference import onnx_job
from sections.startup import BEHAVIOUR

SHORTEST, LONGEST, REQUESTS_PER_SECOND = 5, 256, 300  # The last turns --seconds into the requests of a round.
LONGEST_WAIT = 0.1  # For an answer while another caller compiles, as a share of the time that that takes.
SUBNORMAL_SLOWDOWN = 1.05
BUSY_PROCESSES = 2 * CORES
FAIR_SHARE = CORES / (CORES + BUSY_PROCESSES)
KEPT_OF_FAIR_SHARE = 0.7
IDLE_CORES = 0.001

STAY_BUSY = "import os, sys\nprint(flush=True)\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"


def server_job(*shapes: Sequence[int]) -> Job:
    return Job("server", {"path": str(model_files.path_of("minilm")), "shapes": shapes}, {"output": 1e-4})


def engines(args: argparse.Namespace, *more_peers: Engine) -> list[Engine]:
    return [GRAPHC_ONNX.with_kept_kernels(), *([] if args.alone else [ONNX_RUNTIME, *more_peers])]


def mixed_lengths(args: argparse.Namespace, report: Report) -> None:
    """Most lengths are new to the engines when they come, as in a server's first minutes."""
    table = report.table("mixed lengths (ms)", "median", "99th percentile")
    # Short turns, so that a slow spell of the machine falls on all engines, and not into one's last percentile.
    turns, requests = args.rounds * 4, max(4, round(REQUESTS_PER_SECOND * args.seconds / 4))
    lengths = np.random.default_rng(0).integers(SHORTEST, LONGEST + 1, (turns, requests)).tolist()
    # Callers that outnumber the cores may do better with no pool.
    unpooled = replace(ONNX_RUNTIME, name="ONNX Runtime, no pool", threads=1)
    for callers, name, more_peers in (1, "one caller", []), (4, "four callers", [unpooled]):

        def ask(worker: Worker, number: int, callers: int = callers) -> list[float]:
            return list(worker.call("latencies", lengths=lengths[number], callers=callers))

        with harness.running(engines(args, *more_peers)) as workers:
            harness.start_and_check(server_job((1, 128), (1, SHORTEST), (1, 77), (1, LONGEST)), workers)
            seconds = np.reshape(harness.take_turns(workers, turns, ask), (len(workers), -1))
        figures = 1000 * np.percentile(seconds, [50, 99], axis=1)
        for worker, row in zip(workers, figures.T.tolist(), strict=True):
            table.add(f"{name}, {worker.engine.name}", *row)
        for column, (ours, *theirs) in zip(table.columns, figures.tolist(), strict=True):
            if theirs:
                report.target(f"serving: {name}, {column} (ms)", ours, "below", min(theirs))


def compiling(args: argparse.Namespace, report: Report) -> None:
    with Worker(BEHAVIOUR) as worker:
        path = str(model_files.path_of("minilm"))
        times = worker.call("calls_while_compiling", path=path, shape=(1, 32), new_shape=(2, 48))
    table = report.table("while another compiles (ms)", "compiling", "usual call", "median", "longest")
    table.add("minilm, 32 tokens", *(1000 * seconds for seconds in times.values()))
    share = times["longest"] / times["compiling"]
    report.target("serving: longest wait over another caller's compiling", share, "at most", LONGEST_WAIT)


def subnormal(args: argparse.Namespace, report: Report) -> None:
    table = report.table("a tenth of the weights (ms)", "subnormal", "zero", "slowdown")
    engine, changed_modes = BEHAVIOUR.with_kept_kernels(), 0
    with harness.running([engine.with_environment(SUBNORMAL="1"), engine]) as (small, zero):
        for model in ("minilm", "mobilenetv2"):
            harness.start_and_check(replace(onnx_job(model), function="with_small_weights"), [small, zero])
            table.add(model, *harness.slowdown(small, zero, args))
            changed_modes += not small.call("keeps_subnormals")
    report.target("serving: subnormal weights' slowdown", max(table.column("slowdown")), "at most", SUBNORMAL_SLOWDOWN)
    report.target("serving: models that change the caller's floating-point mode", changed_modes, "at most", 0)


@contextmanager
def busy_processes() -> Iterator[None]:
    with ExitStack() as stack:
        command = [sys.executable, "-S", "-c", STAY_BUSY, str(os.getpid())]
        for _ in range(BUSY_PROCESSES):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout
            process.stdout.readline()
        yield


def busy(args: argparse.Namespace, report: Report) -> None:
    def rates(worker: Worker, _: int) -> tuple[float, float]:
        quiet = worker.ask("rate", seconds=args.seconds)
        with busy_processes():
            return quiet, worker.ask("rate", seconds=2 * args.seconds)

    table = report.table(f"{BUSY_PROCESSES} busy processes (calls/s)", "without", "with", "share kept")
    with harness.running(engines(args)) as workers:
        harness.start_and_check(server_job((1, 128)), workers)
        for worker, rounds in zip(workers, harness.take_turns(workers, args.rounds, rates), strict=True):
            quiet, loaded = np.mean(rounds, axis=0).tolist()
            table.add(worker.engine.name, quiet, loaded, loaded / quiet)
    kept = table.column("share kept")[0]
    report.target("serving: throughput kept on a busy machine", kept, "at least", KEPT_OF_FAIR_SHARE * FAIR_SHARE)


def idle(args: argparse.Namespace, report: Report) -> None:
    with Worker(GRAPHC_ONNX.with_kept_kernels()) as worker:
        worker.start(server_job((1, 128)))
        report.target("serving: cores that an idle pool uses", worker.ask("idle", seconds=1), "at most", IDLE_CORES)


def measure(args: argparse.Namespace, report: Report) -> None:
    for part in mixed_lengths, compiling, subnormal, busy, idle:
        if harness.wanted(args, f"serving {part.__name__}"):
            part(args, report)
