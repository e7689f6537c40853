"""One step of SGD with momentum, beside MXNet, PyTorch and `torch.compile`."""

from __future__ import annotations

import argparse
import sys

import harness
from harness import GRAPHC, KEPT, Engine, Job
from report import Report

MEAN_SPEED_UP, LEAST_SPEED_UP = 1.6, 1.0

SHAPES = {"mlp": (128, 784), "lenet": (64, 1, 28, 28), "resnet20": (64, 3, 32, 32), "lstm": (32, 35)}
# A ReLU that rounds to the other side changes a whole term of the gradient: MXNet's two back ends give updates of
# ResNet-20 that are 1e-2 apart.
TOLERANCES = {"output": 1e-3, "update": 4e-2}
JOBS = {name: Job("training", {"network": name, "shape": shape}, TOLERANCES) for name, shape in SHAPES.items()}

PYTORCH = Engine("PyTorch", sys.executable, "drivers.pytorch")
COMPILED = {"COMPILED": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_CACHE_DIR": str(KEPT / "inductor")}
TORCH_COMPILE = Engine("torch.compile", sys.executable, "drivers.pytorch", COMPILED)


def measure(args: argparse.Namespace, report: Report) -> None:
    jobs = {name: job for name, job in JOBS.items() if harness.wanted(args, f"training {name}")}
    peers = [] if args.alone else [*harness.mxnet_engines(args.mxnet_python), PYTORCH, TORCH_COMPILE]
    report.speed_targets(report.race("training step", jobs, [GRAPHC, *peers], args), MEAN_SPEED_UP, LEAST_SPEED_UP)
