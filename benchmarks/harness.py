"""Engines in processes of their own, checked against each other and timed in alternating rounds."""

from __future__ import annotations

import argparse
import gzip
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
RECORDED_MODELS = HERE.parents[1] / "shared" / "conformance" / "models"
CORES = len(os.sched_getaffinity(0))
SETTLE_SECONDS = 0.25  # Lets the last engine's threads stop spinning.

Results = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Engine:
    """A framework with its settings. `driver` names a module here, which has a function for each kind of job."""

    name: str
    python: str
    driver: str
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """A call of a driver's function, and the relative error that each of its results may have."""

    function: str
    arguments: Mapping[str, Any]
    tolerances: Mapping[str, float]


GRAPHC = Engine("graphc", sys.executable, "mxnet_api", {"FRAMEWORK": "graphc"})


def mxnet_engines(python: str) -> list[Engine]:
    """MXNet with its fusion on, under both schedulers, since neither is always the faster."""
    settings = {"FRAMEWORK": "mxnet", "OMP_NUM_THREADS": str(CORES), "MXNET_SUBGRAPH_BACKEND": "MKLDNN"}
    return [
        Engine(name, python, "mxnet_api", settings | {"MXNET_ENGINE_TYPE": scheduler})
        for name, scheduler in [("MXNet", "ThreadedEnginePerDevice"), ("MXNet naive", "NaiveEngine")]
    ]


class Worker:
    """A process that runs `worker.py` for one engine. It starts with an empty kernel cache."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._folder = tempfile.TemporaryDirectory(prefix="graphc-benchmark-")
        self.cache, self._log = Path(self._folder.name, "cache"), Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [engine.python, HERE / "worker.py", engine.driver],
                env={**os.environ, "GRAPHC_CACHE_DIR": str(self.cache), **engine.environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._folder.cleanup()

    def ask(self, request: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # The missing answer is reported below.
            print(json.dumps([request, arguments]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            sys.exit(f"{self.engine.name} ended with status {self._process.wait()}:\n{self._log.read_text()[-4000:]}")
        return json.loads(answer)

    def start(self, job: Job) -> Results:
        """Make `job` the one to be timed, and return its first results."""
        path = Path(self._folder.name, "results.npz")
        self.ask("start", function=job.function, arguments=job.arguments, path=str(path))
        with np.load(path) as results:
            return dict(results)


def start_and_check(job: Job, workers: Sequence[Worker]) -> None:
    """Start `job` everywhere, and stop the benchmark unless the first worker's results agree with all others'."""
    results = [worker.start(job) for worker in workers]
    for worker, theirs in zip(workers, results, strict=True):
        for name, tolerance in job.tolerances.items():
            got, want = results[0][name], theirs[name]
            error = np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf
            if not error <= tolerance:  # Results that are NaN or all zero fail even against themselves.
                sys.exit(
                    f"{job.function} {dict(job.arguments)}: the {name} of {workers[0].engine.name} differs from that "
                    f"of {worker.engine.name} by {error:.1e}, where {tolerance:.0e} is allowed"
                )


def race(workers: Sequence[Worker], rounds: int, seconds: float) -> list[float]:
    """Each worker's milliseconds for a call: the median of a round, and the best of its rounds."""
    return [min(times) for times in alternate(workers, rounds, seconds)]


def alternate(workers: Sequence[Worker], rounds: int, seconds: float) -> list[list[float]]:
    """Each worker's median milliseconds in every round."""
    medians: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for number in range(rounds):
        for worker in reversed(workers) if number % 2 else workers:
            time.sleep(min(SETTLE_SECONDS, seconds))
            medians[worker].append(1000 * worker.ask("time", seconds=seconds))
    return list(medians.values())


def inference_job(model: str, shape: Sequence[int], mxnet_python: str | None) -> Job:
    """A forward pass of a network of MXNet's model zoo, with seeded weights."""
    graph = HERE.parent / "build" / "benchmarks" / f"{model}-symbol.json"
    graph.parent.mkdir(parents=True, exist_ok=True)
    if (recorded := RECORDED_MODELS / f"{graph.name}.gz").exists():
        graph.write_bytes(gzip.decompress(recorded.read_bytes()))
    elif mxnet_python:
        with Worker(mxnet_engines(mxnet_python)[0]) as worker:
            graph.write_text(worker.ask("call", function="model_zoo_graph", arguments={"model": model}))
    elif not graph.exists():
        sys.exit(f"The graph of {model} comes from MXNet's model zoo: run `make bench` once, or give --mxnet-python")
    return Job("inference", {"graph": str(graph), "shape": shape}, {"output": 1e-4})


def parse_arguments(description: str | None) -> argparse.Namespace:
    own = HERE.parent / ".venv-mxnet" / "bin" / "python"
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-k", default="", metavar="TEXT", help="only workloads whose name contains this")
    parser.add_argument("--alone", action="store_true", help="run graphc without its peers, and so unchecked")
    parser.add_argument("--rounds", type=int, default=5, help="rounds for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=1.0, help="length of a round (default: %(default)s)")
    parser.add_argument(
        "--mxnet-python",
        default=os.environ.get("MXNET_PYTHON") or (str(own) if own.exists() else None),
        metavar="PATH",
        help="an interpreter with MXNet 1.9.1 (default: $MXNET_PYTHON, or the one that `make bench` made)",
    )
    args = parser.parse_args()
    if args.rounds < 1 or args.seconds < 0:
        parser.error("--rounds must be at least 1, and --seconds at least 0")
    if not (args.alone or args.mxnet_python):
        parser.error("no MXNet to compare with: run `make bench`, or give --mxnet-python or --alone")
    return args


def describe_method(args: argparse.Namespace) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{cpu}, {CORES} cores, float32. Times are the best median of {args.rounds} rounds of {args.seconds:g} s."


def print_row(name: str, *cells: object) -> None:
    """A line of a Markdown table, printed as soon as it is known."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {name:<28} |", *(f"{text:>14} |" for text in texts), flush=True)


def print_header(name: str, *columns: str) -> None:
    print()
    print_row(name, *columns)
    print_row("-" * 28, *["-" * 13 + ":"] * len(columns))


def report_target(text: str, met: bool) -> bool:
    print(f"\n{text}: {'met' if met else 'MISSED'}", flush=True)
    return met
