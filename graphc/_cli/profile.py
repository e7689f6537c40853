"""Time each kernel of a model, or of a Python script.

A model is called again and again, and its times are for one call. Inputs are
random unless --input gives them. A script runs once, with the words after --
as its arguments, and its time is split into data, compiling and kernels.
"""

import argparse
import errno
import os
import runpy
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING

from graphc._cli import feeding, options, saving
from graphc._cli.console import Report, UsageError, duration, note, table, working
from graphc_runtime import tracing

if TYPE_CHECKING:  # The profiler loads LLVM, which most commands can do without.
    from graphc.profiler._recording import Recording, Tally
    from graphc.profiler._stopwatch import Kernel

EXAMPLES = """
graphc profile resnet.onnx --shape 1,3,224,224
graphc profile bert.onnx --shape input_ids=1,128 --by kind --trace bert.json
graphc profile train.py -- --epochs 1
"""

_GROUPS: dict[str, Callable[["Kernel"], str]] = {
    "kernel": lambda kernel: kernel.label,
    "layer": lambda kernel: "",
    "kind": lambda kernel: kernel.label.partition(" [")[0],
}
_DEFAULT_SECONDS, _FEWEST_RUNS, _WIDEST_TEXT = 1.0, 3, 48


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, also="; or a script that ends in .py")
    parser.add_argument("arguments", nargs="*", metavar="-- ARGUMENT", help="what the script gets")
    feeding.add_input_option(parser, feeding.IN_PLACE_OF_RANDOM)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=options.positive_number, metavar="S", help="call a model so long; default: 1")
    length.add_argument("--runs", type=options.whole_number(1), metavar="N", help="call it this many times instead")
    parser.add_argument("--threads", type=options.whole_number(1), metavar="N", help="default: all cores")
    add = parser.add_argument_group("the report").add_argument
    add("--by", choices=_GROUPS, default="kernel", help="what a row sums up (default: kernel)")
    add("--top", type=options.whole_number(1), default=25, metavar="N", help="rows to print (default: 25)")
    add("--in-order", action="store_true", help="print all rows, in the order in which they run")
    add("--trace", metavar="FILE", help="also write a Chrome trace, for ui.perfetto.dev")


def execute(args: argparse.Namespace) -> Report:
    from graphc.profiler._recording import Recording
    from graphc.profiler._summary import peak_flops
    from graphc.profiler._trace import write_trace

    if args.trace:
        saving.check_destination(args.trace, args)
    recording = Recording()
    report = (_profile_script if args.model.endswith(".py") else _profile_model)(recording, args)
    kernels, runs = recording.kernels(), report["runs"]
    threads = max((kernel.threads for kernel in kernels), default=0)
    rows = _rows(kernels, args.by, runs)
    if args.trace:
        write_trace(recording, args.trace)
    return report | {
        "split_seconds": {activity: time / 1e9 / runs for activity, time in recording.split().items()},
        "threads": threads,
        "peak_gflops": threads and peak_flops(threads) / 1e9,
        "all_kernels": _totals(list(kernels.items()), runs),
        "kernels": rows if args.in_order else sorted(rows, key=lambda row: -row["seconds"]),
        "shown": len(rows) if args.in_order else min(args.top, len(rows)),
    }


@contextmanager
def _running(recording: "Recording") -> Iterator[None]:
    recording.start()
    tracing.recorder = recording
    try:
        yield
    finally:
        recording.stop()
        if tracing.recorder is recording:
            tracing.recorder = None
        else:
            note("The script uses mx.profiler itself. From there on, its time counts as `other` here.")


def _profile_model(recording: "Recording", args: argparse.Namespace) -> Report:
    if args.arguments:
        raise UsageError(f"{args.arguments[0]} is one word too many; only a script takes arguments.")
    model = options.load_model(args)
    arrays = feeding.arrays_for(options.stated_inputs(model, args), args)
    compiled = feeding.compile_for(model, arrays, args, args.threads)
    return {"runs": record_calls(recording, partial(compiled, **arrays), args.runs, args.seconds)}


def record_calls(recording: "Recording", call: Callable[[], object], count: int | None, seconds: float | None) -> int:
    """Warm up, then record `count` calls, or else calls for `seconds`. Returns how many there were."""
    with working("Profiling"):
        call()
        with _running(recording):
            call()  # Sets the profiler's own tables up.
            recording.clear_totals()
            recording.clear_events()
            least, seconds = (count, 0) if count else (_FEWEST_RUNS, seconds or _DEFAULT_SECONDS)
            runs, end = 0, time.perf_counter() + seconds
            while runs < least or time.perf_counter() < end:
                call()
                runs += 1
    return runs


def _profile_script(recording: "Recording", args: argparse.Namespace) -> Report:
    ours = "model", "arguments", "json", "by", "top", "in_order", "trace"
    if stray := [name for name, value in vars(args).items() if name not in ours and value not in (None, False, [])]:
        flag = "--" + stray[0].replace("_", "-")
        raise UsageError(f"{flag} is for models. To give it to the script, put -- before the script's arguments.")
    if not os.path.isfile(args.model):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args.model)
    args.trace = args.trace and os.path.abspath(args.trace)  # The script may move to another folder.
    before = sys.argv, sys.path
    sys.argv, sys.path = [args.model, *args.arguments], [os.path.dirname(os.path.abspath(args.model)), *sys.path]
    try:
        with redirect_stdout(sys.stderr if args.json else sys.stdout), _running(recording):
            runpy.run_path(args.model, run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            return {"runs": 1, "error": f"{args.model} exited with {stop.code!r}."}
    except KeyboardInterrupt:
        note("The script was interrupted; this is its profile so far.")
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        return {"runs": 1, "error": f"{args.model} raised {type(error).__name__}: {error}"}
    finally:
        sys.argv, sys.path = before
    return {"runs": 1}


def _rows(kernels: "dict[Kernel, Tally]", by: str, runs: int) -> list[Report]:
    groups: dict[tuple[str, tuple[str, ...], str], list[tuple[Kernel, Tally]]] = {}
    for kernel, tally in kernels.items():
        key = kernel.stage, () if by == "kind" else kernel.layers, _GROUPS[by](kernel)
        groups.setdefault(key, []).append((kernel, tally))
    return [
        {"stage": stage, "layers": layers, "kernel": label, **_totals(work, runs)}
        for (stage, layers, label), work in groups.items()
    ]


def _totals(work: "list[tuple[Kernel, Tally]]", runs: int) -> Report:
    from graphc.profiler._summary import rates

    gflops, gigabytes, share = rates(work).values()
    return {
        "launches": sum(tally.count for _, tally in work) / runs,
        "seconds": sum(tally.total for _, tally in work) / 1e9 / runs,
        "best_seconds": sum(tally.least * tally.count for _, tally in work) / 1e9 / runs,
        "flops": sum(kernel.flops * tally.count for kernel, tally in work) / runs,
        "gflops_per_second": gflops,
        "gigabytes_per_second": gigabytes,
        "share_of_peak": share,
    }


def describe(report: Report) -> list[str]:
    from graphc.profiler._summary import shortened

    whole, total = sum(report["split_seconds"].values()), report["all_kernels"]
    lines = [f"One call, the mean of {report['runs']:,}:" if report["runs"] > 1 else "One run:"]
    split = [(name, duration(time), f"{time / whole:.1%}") for name, time in report["split_seconds"].items() if time]
    lines += table([*split, ("in all", duration(whole), "")], right=(1, 2))
    if not report["kernels"]:
        return [*lines, "", "No kernel ran."]

    def numbers(row: Report) -> list[str]:
        times = [duration(row["seconds"]), f"{row['seconds'] / total['seconds']:.1%}", duration(row["best_seconds"])]
        rates = [f"{row['gflops_per_second']:.1f}", f"{row['share_of_peak']:.0%}", f"{row['gigabytes_per_second']:.1f}"]
        return [*times, f"{row['launches']:,.0f}", *rates]

    def texts(row: Report) -> list[str]:
        layers, kernel = ", ".join(row["layers"]), row["kernel"].partition(" -> ")[0]
        return [row["stage"], shortened(layers, _WIDEST_TEXT), shortened(kernel, _WIDEST_TEXT)]

    shown, rest = report["kernels"][: report["shown"]], report["kernels"][report["shown"] :]
    rows = [["time", "share", "at best", "launches", "GFLOP/s", "of peak", "GB/s", "stage", "layers", "kernel"]]
    rows += [*(numbers(row) + texts(row) for row in shown), [*numbers(total), "all", "", ""]]
    lines += ["", *table(rows, right=range(7)), ""]
    if rest:
        lines.append(f"{len(rest):,} more rows take {duration(sum(row['seconds'] for row in rest))}; see --top.")
    threads = f"{report['threads']} thread{'s' * (report['threads'] > 1)}"
    return [*lines, f"The measured float32 peak on {threads} is {report['peak_gflops']:.0f} GFLOP/s."]
