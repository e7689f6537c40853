"""Time a model: loading, compiling, and each call.

Inputs are random unless --input gives them. Compiling is quicker once its
kernels are in the cache, which `graphc cache clear` empties.
"""

import argparse
import time

import numpy as np

from graphc._cli import feeding, options, runnable
from graphc._cli.console import Report, duration, shape_text, table, working
from graphc._models.feeds import as_feed
from graphc_runtime.c_api import is_binary
from graphc_runtime.threads import thread_count

EXAMPLES = """
graphc bench resnet-symbol.json --shape data=1,3,224,224
graphc bench bert.onnx --shape input_ids=1,128 --threads 1 --json
graphc bench bert.onnx --input batch.npz --runs 100
"""

_FEWEST_RUNS, _WARM_UP_SECONDS = 5, 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, also=runnable.ALSO)
    feeding.add_input_option(parser, "a .npy, .npz or image file in place of random numbers")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=options.positive_number, default=2.0, metavar="S", help="default: 2")
    length.add_argument("--runs", type=options.whole_number(1), metavar="N", help="time this many calls instead")
    parser.add_argument("--threads", type=options.whole_number(1), metavar="N", help="default: all cores")


def execute(args: argparse.Namespace) -> Report:
    clock = time.perf_counter
    start = clock()
    model = runnable.open_runnable(args)
    report: Report = {"load_seconds": clock() - start}
    inputs = model.inputs
    arrays = feeding.with_random_inputs(inputs, feeding.read_inputs(args.input, inputs, args))
    arrays = {x.name: as_feed(x.name, arrays[x.name], np.dtype(x.dtype)) for x in inputs}  # Not to be timed.

    start = clock()
    compiled = model.ready_for(arrays)
    with working("Timing"):
        compiled(**arrays)
        report["first_result_seconds"] = clock() - start
        start = clock()
        while clock() - start < min(_WARM_UP_SECONDS, args.seconds):
            compiled(**arrays)
        times: list[float] = []
        runs, end = (args.runs, 0.0) if args.runs else (_FEWEST_RUNS, clock() + args.seconds)
        while len(times) < runs or clock() < end:
            start = clock()
            compiled(**arrays)
            times.append(clock() - start)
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
    return [line.removeprefix("  ") for line in table(rows)]
