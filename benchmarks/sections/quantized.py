"""Files that ONNX Runtime quantized, beside ONNX Runtime, and beside graphc on the float32 file."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

import numpy as np

import harness
import model_files
from harness import GRAPHC_ONNX, ONNX_RUNTIME
from report import Report
from sections.inference import onnx_job

FILES = {
    "resnet50, QDQ": (model_files.PRETRAINED_RESNET, "qdq"),
    "resnet50, QLinear": (model_files.PRETRAINED_RESNET, "qoperator"),
    "minilm, dynamic": ("minilm", "dynamic"),
    "mobilenetv2, QDQ": ("mobilenetv2", "qdq"),
}
OVER_PEER, OVER_FLOAT = 0.95, 1.15
MOST_ERROR = 1.25  # Times ONNX Runtime's. One tie that rounds the other way spreads, so the two cannot be equal.


def measure(args: argparse.Namespace, report: Report) -> None:
    if args.alone:
        return
    columns = "graphc", "ONNX Runtime", "graphc float32", "over ONNX Runtime", "over float32"
    table, ours = report.table("int8, batch 1 (ms)", *columns), GRAPHC_ONNX.with_kept_kernels()
    for name, (model, form) in FILES.items():
        if not harness.wanted(args, f"quantized {name}"):
            continue
        job = onnx_job(model)
        quantized = replace(job, arguments={**job.arguments, "path": str(model_files.path_of(f"{model}-{form}"))})
        with harness.running([ours, ONNX_RUNTIME, ours]) as workers:
            jobs = zip(workers, (quantized, quantized, job), strict=True)
            *outputs, exact = (worker.start(its_job)["output"] for worker, its_job in jobs)
            our_error, their_error = (np.linalg.norm(output - exact) for output in outputs)
            if not our_error <= MOST_ERROR * their_error:
                sys.exit(f"{name}: graphc is {our_error:.3g} from float32, and ONNX Runtime only {their_error:.3g}")
            small, theirs, large = harness.race(workers, args.rounds, args.seconds)
        table.add(name, small, theirs, large, theirs / small, large / small)
    for column, bound in ("over ONNX Runtime", OVER_PEER), ("over float32", OVER_FLOAT):
        if table.rows:
            report.target(f"int8: least speed-up {column}", min(table.column(column)), "at least", bound)
