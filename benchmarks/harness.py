"""Engines in processes of their own, checked against each other and timed in alternating rounds."""

from __future__ import annotations

import argparse
import gzip
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
RECORDED_MODELS = HERE.parents[1] / "shared" / "conformance" / "models"
CORES = len(os.sched_getaffinity(0))
# Model files and compiled code, which later runs reuse.
KEPT = Path(os.environ.get("BENCH_CACHE") or HERE.parent / "build" / "benchmarks").resolve()
# They would hold a peer's BLAS to the code of another processor.
UNSET = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"

T = TypeVar("T")
Results = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Engine:
    """A framework with its settings. `driver` names a module here, which has a function for each kind of job."""

    name: str
    python: str
    driver: str
    environment: Mapping[str, str] = field(default_factory=dict)
    threads: int = CORES

    def with_environment(self, **variables: str) -> Engine:
        return replace(self, environment={**self.environment, **variables})

    def with_kept_kernels(self) -> Engine:
        """For measures in which compiling has no part."""
        return self.with_environment(GRAPHC_CACHE_DIR=str(KEPT / "kernels"))


@dataclass(frozen=True)
class Job:
    """A call of a driver's function, and the relative error that each of its results may have."""

    function: str
    arguments: Mapping[str, Any]
    tolerances: Mapping[str, float]


GRAPHC = Engine("graphc", sys.executable, "drivers.mxnet_api", {"FRAMEWORK": "graphc"})
GRAPHC_ONNX, ONNX_RUNTIME, OPENVINO = (
    Engine(name, sys.executable, "drivers.onnx_files", {"FRAMEWORK": module})
    for name, module in [("graphc", "graphc"), ("ONNX Runtime", "onnxruntime"), ("OpenVINO", "openvino")]
)


def mxnet_engines(python: str) -> list[Engine]:
    """MXNet with its fusion on, under both schedulers, since neither is always the faster."""
    settings = {"FRAMEWORK": "mxnet", "MXNET_SUBGRAPH_BACKEND": "MKLDNN"}
    return [
        Engine(name, python, "drivers.mxnet_api", settings | {"MXNET_ENGINE_TYPE": scheduler})
        for name, scheduler in [("MXNet", "ThreadedEnginePerDevice"), ("MXNet naive", "NaiveEngine")]
    ]


class Worker:
    """A process that runs `worker.py` for one engine. It starts with an empty kernel cache."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._folder = tempfile.TemporaryDirectory(prefix="graphc-benchmark-")
        self.cache, self._log = Path(self._folder.name, "cache"), Path(self._folder.name, "log")
        inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
        threads = {f"{name}_NUM_THREADS": str(engine.threads) for name in ("GRAPHC", "OMP", "OPENBLAS", "MKL")}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [engine.python, HERE / "worker.py", engine.driver],
                env={**inherited, **threads, "GRAPHC_CACHE_DIR": str(self.cache), **engine.environment},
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

    def call(self, function: str, **arguments: Any) -> Any:
        """Call a function of the driver, whose result must fit in JSON."""
        return self.ask("call", function=function, arguments=arguments)

    def start(self, job: Job) -> Results:
        """Make `job` the one to be timed, and return its first results."""
        path = Path(self._folder.name, "results.npz")
        self.ask("start", function=job.function, arguments=job.arguments, path=str(path))
        with np.load(path) as results:
            return dict(results)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Idle thread pools spin, and would take cores from the engine whose turn it is."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


@contextmanager
def running(engines: Sequence[Engine]) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        yield [stack.enter_context(Worker(engine)) for engine in engines]


def start_and_check(job: Job, workers: Sequence[Worker]) -> list[Results]:
    """Start `job` everywhere, and stop the benchmark unless the first worker's results agree with all others'."""
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(lambda worker: worker.start(job), workers))
    for worker, theirs in zip(workers, results, strict=True):
        check(job, results[0], theirs, workers[0].engine.name, worker.engine.name)
    return results


def check(job: Job, ours: Results, theirs: Results, our_name: str, their_name: str) -> None:
    for name, tolerance in job.tolerances.items():
        got, want = ours[name], theirs[name]
        error = np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf
        if not error <= tolerance:  # Results that are NaN or all zero fail even against themselves.
            sys.exit(
                f"{job.function} {dict(job.arguments)}: the {name} of {our_name} differs from that "
                f"of {their_name} by {error:.1e}, where {tolerance:.0e} is allowed"
            )


def take_turns(workers: Sequence[Worker], rounds: int, measure: Callable[[Worker, int], T]) -> list[list[T]]:
    """Each worker's result in every round. `measure` also gets the round's number."""
    results: dict[Worker, list[T]] = {worker: [] for worker in workers}
    for number in range(rounds):
        for worker in reversed(workers) if number % 2 else workers:
            with ExitStack() as stack:
                for other in set(workers) - {worker}:
                    stack.enter_context(other.frozen())
                results[worker].append(measure(worker, number))
    return list(results.values())


def alternate(workers: Sequence[Worker], rounds: int, seconds: float) -> list[list[float]]:
    """Each worker's median milliseconds in every round."""
    return take_turns(workers, rounds, lambda worker, _: 1000 * worker.ask("time", seconds=seconds))


def race(workers: Sequence[Worker], rounds: int, seconds: float) -> list[float]:
    """Each worker's milliseconds for a call: the median of a round, and the best of its rounds."""
    return [min(times) for times in alternate(workers, rounds, seconds)]


def slowdown(worker: Worker, baseline: Worker, args: argparse.Namespace) -> tuple[float, float, float]:
    """The milliseconds of each, and their ratio.

    A shared machine's speed drifts by 10% within seconds, so these are medians over many short, adjacent rounds.
    """

    def milliseconds(worker: Worker, _: int) -> float:
        return 1000 * float(worker.ask("time", seconds=args.seconds / 8, fewest=1))

    times = np.array(take_turns([worker, baseline], args.rounds * 8, milliseconds))
    return float(np.median(times[0])), float(np.median(times[1])), float(np.median(times[0] / times[1]))


def inference_job(model: str, shape: Sequence[int], mxnet_python: str | None) -> Job:
    """A forward pass of a network of MXNet's model zoo, with seeded weights."""
    graph = KEPT / f"{model}-symbol.json"
    graph.parent.mkdir(parents=True, exist_ok=True)
    if (recorded := RECORDED_MODELS / f"{graph.name}.gz").exists():
        graph.write_bytes(gzip.decompress(recorded.read_bytes()))
    elif mxnet_python and not graph.exists():
        with Worker(mxnet_engines(mxnet_python)[0]) as worker:
            graph.write_text(worker.call("model_zoo_graph", model=model))
    elif not graph.exists():
        sys.exit(f"The graph of {model} comes from MXNet's model zoo: run `make bench` once, or give --mxnet-python")
    return Job("inference", {"graph": str(graph), "shape": shape}, {"output": 1e-4})


def wanted(args: argparse.Namespace, name: str) -> bool:
    return any(all(word in name for word in choice.split()) for choice in args.k.split(","))


def parse_arguments(description: str | None, parser: argparse.ArgumentParser | None = None) -> argparse.Namespace:
    """`parser` may have a script's own flags."""
    own = HERE.parent / ".venv-mxnet" / "bin" / "python"
    parser = parser or argparse.ArgumentParser()
    parser.description, parser.formatter_class = description, argparse.RawDescriptionHelpFormatter
    parser.add_argument("-k", default="", metavar="WORDS", help="workloads named with these words; a comma is or")
    parser.add_argument("--alone", action="store_true", help="run graphc without its peers, and so unchecked")
    parser.add_argument("--rounds", type=int, default=5, help="rounds for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.2, help="length of a round (default: %(default)s)")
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
    flags = {flag for line in lines if line.startswith(("flags", "Features")) for flag in line.split()}
    vectors = [name for flag, name in [("avx512f", "AVX-512"), ("avx2", "AVX2"), ("asimd", "NEON")] if flag in flags]
    cpu = ", ".join([cpu, *vectors[:1]])
    return f"{cpu}, {CORES} cores, float32. Times are the best median of {args.rounds} rounds of {args.seconds:g} s."


def cpu_seconds_of_others() -> float:
    """A running count of the time that the cores gave to anything but this process and its finished children."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (row for row in map(str.split, Path("/proc/stat").read_text().splitlines()) if row[0] in cores)
    ticks = sum(int(count) for row in rows for count in row[1:4])  # In user mode, niced, and in the system.
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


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
