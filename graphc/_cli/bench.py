"""Time a model: loading, compiling, and each call.

Inputs are random unless --input gives them. Compiling is quicker once its
kernels are in the cache, which `graphc cache clear` empties. With --callers, it
also measures the throughput of so many threads that call the model at once.
"""

import argparse
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from graphc._cli import feeding, options, runnable
from graphc._cli.console import Report, duration, shape_text, table, working
from graphc_runtime.abi import MOST_THREADS
from graphc_runtime.c_api import is_binary
from graphc_runtime.threads import thread_count

EXAMPLES = """
graphc bench resnet-symbol.json --shape data=1,3,224,224
graphc bench bert.onnx --shape input_ids=1,128 --threads 1 --json
graphc bench bert.onnx --input batch.npz --runs 100
graphc bench resnet.onnx --shape 1,3,224,224 --callers 2,4,8
"""

_FEWEST_RUNS, _WARM_UP_SECONDS = 5, 0.2


def _caller_counts(text: str) -> list[int]:
    counts = [options.whole_number(1)(word.strip()) for word in text.split(",")]
    if max(counts) > MOST_THREADS:
        raise argparse.ArgumentTypeError(f"{max(counts)} is too many; give at most {MOST_THREADS}")
    return counts


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, also=runnable.ALSO)
    feeding.add_input_option(parser, feeding.IN_PLACE_OF_RANDOM)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=options.positive_number, default=2.0, metavar="S", help="default: 2")
    length.add_argument("--runs", type=options.whole_number(1), metavar="N", help="time this many calls instead")
    parser.add_argument("--threads", type=options.whole_number(1), metavar="N", help="default: all cores")
    several = "also time this many threads that call at once, each as long as the one caller"
    parser.add_argument("--callers", type=_caller_counts, default=[], metavar="N[,N]", help=several)


def _warm_up(call: Callable[[], object], args: argparse.Namespace) -> None:
    end = time.perf_counter() + min(_WARM_UP_SECONDS, args.seconds)
    call()
    while time.perf_counter() < end:
        call()


def _time_calls(call: Callable[[], object], args: argparse.Namespace, stop: threading.Event) -> list[float]:
    clock, times = time.perf_counter, list[float]()
    runs, end = (args.runs, 0.0) if args.runs else (_FEWEST_RUNS, clock() + args.seconds)
    while (len(times) < runs or clock() < end) and not stop.is_set():
        start = clock()
        call()
        times.append(clock() - start)
    return times


def _throughput(call: Callable[[], object], callers: int, args: argparse.Namespace) -> Report:
    starts, stop = list[float](), threading.Event()
    ready = threading.Barrier(callers, lambda: starts.append(time.perf_counter()))

    def caller() -> list[float]:
        try:
            _warm_up(call, args)  # Each caller gets an arena of its own.
        finally:
            ready.wait()
        return _time_calls(call, args, stop)

    with ThreadPoolExecutor(callers) as pool:
        try:
            times = [t for each in [pool.submit(caller) for _ in range(callers)] for t in each.result()]
        finally:  # On Ctrl-C or an error, the others must not run to the end.
            stop.set()
            ready.abort()
        seconds = time.perf_counter() - starts[0]
    median, p90, p99 = map(float, np.percentile(times, (50, 90, 99)))
    latencies = {"median_seconds": median, "p90_seconds": p90, "p99_seconds": p99}
    return {"callers": callers, "runs": len(times), "calls_per_second": len(times) / seconds, **latencies}


def execute(args: argparse.Namespace) -> Report:
    clock = time.perf_counter
    start = clock()
    model = runnable.open_runnable(args)
    report: Report = {"load_seconds": clock() - start}
    arrays = feeding.arrays_for(model.inputs, args)

    start = clock()
    call = partial(model.ready_for(arrays), **arrays)
    with working("Timing"):
        call()
        report["first_result_seconds"] = clock() - start
        _warm_up(call, args)
        times = _time_calls(call, args, threading.Event())
        throughput = [_throughput(call, callers, args) for callers in args.callers]
    most = thread_count()  # For the JIT. A library starts as many as it is asked to.
    return report | {
        "inputs": [{"name": name, "shape": x.shape, "dtype": x.dtype.name} for name, x in arrays.items()],
        "threads": args.threads if args.threads and is_binary(args.model) else min(args.threads or most, most),
        "runs": len(times),
        "min_seconds": min(times),
        "median_seconds": float(np.median(times)),
        "p90_seconds": float(np.percentile(times, 90)),
        "max_seconds": max(times),
        "calls_per_second": len(times) / sum(times),
        "throughput": throughput,
    }


def describe(report: Report) -> list[str]:
    spread = ", ".join(f"{key} {duration(report[f'{key}_seconds'])}" for key in ("min", "p90", "max"))
    rows = [
        *(("input", f"{x['name']}: {x['dtype']} {shape_text(x['shape'])}") for x in report["inputs"]),
        ("threads", report["threads"]),
        ("load", duration(report["load_seconds"])),
        ("compile, first call", duration(report["first_result_seconds"])),
        ("call", f"median {duration(report['median_seconds'])} ({spread}; {report['runs']:,} runs)"),
        ("calls per second", f"{report['calls_per_second']:,.1f}"),
    ]
    lines = [line.removeprefix("  ") for line in table(rows)]
    if not report["throughput"]:
        return lines
    shares = "median", "p90", "p99"
    several = [
        (x["callers"], f"{x['calls_per_second']:,.1f}", *(duration(x[f"{key}_seconds"]) for key in shares))
        for x in report["throughput"]
    ]
    return [*lines, "", *table([("callers", "calls per second", *shares), *several], right=range(5))]
