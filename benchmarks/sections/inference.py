"""A forward pass: of ONNX files beside ONNX Runtime and OpenVINO, and of the model zoo's graphs beside MXNet."""

from __future__ import annotations

import argparse
from dataclasses import replace

import harness
import model_files
from harness import CORES, GRAPHC, GRAPHC_ONNX, ONNX_RUNTIME, OPENVINO, Job
from model_files import IMAGE, LISTED, UNLISTED
from report import Report

TOKENS = 128
# The word for -k: the title, the models, the batch, the threads, and the targets for the mean and the least speed-up.
TABLES = {
    "single": ("batch 1", LISTED, 1, CORES, 1.3, 1.0),
    "batch16": ("batch 16", LISTED, 16, CORES, 1.2, None),
    "onethread": ("batch 1, one thread", LISTED, 1, 1, 1.2, None),
    "others": ("other networks, batch 1", UNLISTED, 1, CORES, 1.0, None),
}
ZOO = "resnet18_v1", "resnet50_v1", "mobilenetv2_1.0"
ZOO_TARGET = 1.0


def onnx_job(model: str, batch: int = 1) -> Job:
    shape = (batch, TOKENS) if model == "minilm" else (batch, *IMAGE)
    return Job("inference", {"path": str(model_files.path_of(model)), "shape": shape}, {"output": 1e-4})


def measure(args: argparse.Namespace, report: Report) -> None:
    engines = [GRAPHC_ONNX] if args.alone else [GRAPHC_ONNX, ONNX_RUNTIME, OPENVINO]
    for word, (title, models, batch, threads, mean, least) in TABLES.items():
        jobs = {model: onnx_job(model, batch) for model in models if harness.wanted(args, f"inference {word} {model}")}
        table = report.race(title, jobs, [replace(engine, threads=threads) for engine in engines], args)
        report.speed_targets(table, mean, least)

    chosen = (model for model in ZOO if harness.wanted(args, f"inference zoo {model}"))
    jobs = {model: harness.inference_job(model, (1, *IMAGE), args.mxnet_python) for model in chosen}
    peers = [] if args.alone else harness.mxnet_engines(args.mxnet_python)
    report.speed_targets(report.race("model zoo, batch 1", jobs, [GRAPHC, *peers], args), ZOO_TARGET)
