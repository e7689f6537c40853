"""What compiling costs: the wait for a first result, and the price of new sizes. Exits with 1 if a target is missed."""

from __future__ import annotations

import argparse
import statistics
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import harness
from harness import GRAPHC, Worker

TARGET_SECONDS_FROM_BIND = 5.0
TARGET_SLOWDOWN = 1.10
# A shared machine's speed drifts by more than that within seconds, so the slowdown is the median ratio of many short,
# adjacent rounds.
SHORTER_ROUNDS = 8

# (batch, height, width)
FIRST_SIZES = [(1, 224, 224), (2, 224, 224), (2, 160, 160)]
FURTHER_SIZES = [(1, 256, 256), (3, 224, 224), (8, 128, 128), (1, 240, 320), (2, 299, 299), (1, 197, 131)]


def cached_files(worker: Worker) -> set[Path]:
    return {path for path in worker.cache.rglob("*") if path.is_file()}


def cold_start(model: str, args: argparse.Namespace) -> bool:
    job = harness.inference_job(model, (1, 3, 224, 224), args.mxnet_python)
    harness.print_header(f"{model}, bind to result", "seconds", "cached files")
    with Worker(GRAPHC) as first:
        seconds = float(first.start(job)["seconds_from_bind"])
        harness.print_row("empty cache", seconds, len(cached_files(first)))
        environment = {**GRAPHC.environment, "GRAPHC_CACHE_DIR": str(first.cache)}
        with Worker(replace(GRAPHC, environment=environment)) as second:
            again = float(second.start(job)["seconds_from_bind"])
        harness.print_row("full cache, new process", again, len(cached_files(first)))
    text = f"{seconds:.2f} s with an empty cache, target {TARGET_SECONDS_FROM_BIND:g} s"
    return harness.report_target(text, seconds <= TARGET_SECONDS_FROM_BIND)


def new_sizes(model: str, args: argparse.Namespace) -> bool:
    """One process meets every size. At each further size it races a new process that has met no other."""
    harness.print_header(f"{model}, batch x image", "new files", "bind (s)", "shared (ms)", "alone (ms)", "slowdown")
    compiled, worst = 0, 0.0
    with ExitStack() as stack:
        shared = stack.enter_context(Worker(GRAPHC))
        peers = [] if args.alone else [stack.enter_context(Worker(harness.mxnet_engines(args.mxnet_python)[0]))]
        for size in FIRST_SIZES + FURTHER_SIZES:
            job = harness.inference_job(model, (size[0], 3, *size[1:]), args.mxnet_python)
            name, known = "x".join(map(str, size)), cached_files(shared)
            seconds = float(shared.start(job)["seconds_from_bind"])
            new_files = len(cached_files(shared) - known)
            if size in FIRST_SIZES:
                harness.print_row(name, new_files, seconds, "", "", "")
                continue
            with Worker(GRAPHC) as alone:
                harness.start_and_check(job, [shared, alone, *peers])
                times = harness.alternate([shared, alone], args.rounds * SHORTER_ROUNDS, args.seconds / SHORTER_ROUNDS)
            slowdown = statistics.median(a / b for a, b in zip(*times, strict=True))
            harness.print_row(name, new_files, seconds, *map(statistics.median, times), slowdown)
            compiled, worst = compiled + new_files, max(worst, slowdown)
        if not cached_files(shared):
            sys.exit("Nothing reached the kernel cache, so its files do not count what was compiled")
    reused = harness.report_target(f"{compiled} files compiled for further sizes, target 0", compiled == 0)
    fast = harness.report_target(
        f"Largest slowdown {worst:.2f}, target {TARGET_SLOWDOWN:.2f}", worst <= TARGET_SLOWDOWN
    )
    return reused and fast


def main() -> None:
    args = harness.parse_arguments(__doc__)
    workloads = [(cold_start, "resnet50_v1"), (new_sizes, "resnet18_v1")]
    met = [run(model, args) for run, model in workloads if args.k in f"{run.__name__} {model}"]
    method = f"Times and slowdowns are medians over {args.rounds * SHORTER_ROUNDS} pairs of adjacent rounds."
    print(f"\n{method}" if met else f"No measure of compilation matches {args.k!r}.")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
