"""Each network's arena, beside the largest set of its blocks that are live at one time."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace

import harness
from harness import GRAPHC, GRAPHC_ONNX, Job, Worker
from model_files import IMAGE, LISTED
from report import Report
from sections import inference, training
from sections.startup import BEHAVIOUR

MB = 1 << 20  # As MXNet counts them.
LARGEST_RATIO = 1.10
MOST_MEGABYTES = {"resnet50_v1 batch 32": 240, "resnet50_v1 batch 32 backward": 2772}


def workloads(args: argparse.Namespace) -> Iterator[tuple[str, str, Job]]:
    """The name, the driver and the job of each."""
    for model in LISTED:
        if harness.wanted(args, f"memory {model}"):
            yield model, GRAPHC_ONNX.driver, inference.onnx_job(model)
    for network, job in training.JOBS.items():
        if harness.wanted(args, f"memory {network} backward"):
            yield f"{network} backward", GRAPHC.driver, job
    for name, function in zip(MOST_MEGABYTES, ("inference", "gradients"), strict=True):
        if harness.wanted(args, f"memory {name}"):
            job = harness.inference_job("resnet50_v1", (32, *IMAGE), args.mxnet_python)
            yield name, GRAPHC.driver, replace(job, function=function)


def measure(args: argparse.Namespace, report: Report) -> None:
    if not (chosen := list(workloads(args))):
        return
    table = report.table("memory (MB)", "arena", "live set", "ratio", "one backward")
    with Worker(BEHAVIOUR.with_kept_kernels()) as worker:
        for name, driver, job in chosen:
            arena, live, once = worker.call(
                "arena_and_live_set", driver=driver, job=job.function, settings=job.arguments
            )
            table.add(name, arena / MB, live / MB, arena / live, once / MB)
            if name in MOST_MEGABYTES:
                report.target(f"memory: {name} (MB)", arena / MB, "at most", MOST_MEGABYTES[name])
    report.target("memory: largest arena over live set", max(table.column("ratio")), "at most", LARGEST_RATIO)
