"""What size costs the compiler: new sizes of one network's input, and very large graphs."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import harness
from harness import GRAPHC, Worker
from report import Report

LARGEST_SLOWDOWN = 1.10
LARGEST_GROWTH = 1.5  # Of the time per node.

# (batch, height, width)
FIRST_SIZES = [(1, 224, 224), (2, 224, 224), (2, 160, 160)]
FURTHER_SIZES = [(1, 256, 256), (3, 224, 224), (8, 128, 128), (1, 240, 320), (2, 299, 299), (1, 197, 131)]
NODES = 2_000, 20_000


def cached_files(worker: Worker) -> set[Path]:
    return {path for path in worker.cache.rglob("*") if path.is_file()}


def images(args: argparse.Namespace, report: Report) -> None:
    """One process meets every size. At each further size it races a new process that has met no other."""
    table = report.table("resnet18_v1, batch x image", "new files", "bind (s)", "shared (ms)", "alone (ms)", "slowdown")
    compiled = 0
    peers = [] if args.alone else harness.mxnet_engines(args.mxnet_python)[:1]
    with harness.running([GRAPHC, *peers]) as (shared, *checkers):
        for size in FIRST_SIZES + FURTHER_SIZES:
            job = harness.inference_job("resnet18_v1", (size[0], 3, *size[1:]), args.mxnet_python)
            name, known = "x".join(map(str, size)), cached_files(shared)
            seconds = float(shared.start(job)["seconds_from_bind"])
            new_files = len(cached_files(shared) - known)
            if size in FIRST_SIZES:
                table.add(name, new_files, seconds)
                continue
            with Worker(GRAPHC.with_kept_kernels()) as alone:
                harness.start_and_check(job, [shared, alone, *checkers])
                table.add(name, new_files, seconds, *harness.slowdown(shared, alone, args))
            compiled += new_files
        if not cached_files(shared):
            sys.exit("Nothing reached the kernel cache, so its files do not count what was compiled")
    report.target("sizes: files compiled for further sizes", compiled, "at most", 0)
    report.target("sizes: largest slowdown", max(table.column("slowdown")), "at most", LARGEST_SLOWDOWN)


def unrolled(args: argparse.Namespace, report: Report) -> None:
    table = report.table("unrolled network (s)", "load", "infer", "bind", "forward", "backward", "total")
    with Worker(replace(GRAPHC, driver="drivers.unrolled")) as worker:
        worker.call("seconds_by_phase", nodes=50)  # Loads LLVM, which would flatter the growth.
        for nodes in NODES:
            seconds = worker.call("seconds_by_phase", nodes=nodes)
            table.add(f"{nodes:,} nodes", *seconds, sum(seconds))
    small, large = (seconds / nodes for seconds, nodes in zip(table.column("total"), NODES, strict=True))
    report.target("sizes: growth of the time per node", large / small, "at most", LARGEST_GROWTH)


def measure(args: argparse.Namespace, report: Report) -> None:
    for part in images, unrolled:
        if harness.wanted(args, f"sizes {part.__name__}"):
            part(args, report)
