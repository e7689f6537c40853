"""Inference and a training step on the first GPU, beside PyTorch, eager and compiled. Exits with 1 if eager is faster.

All engines work in float32 without TF32, take their inputs from the host and return their outputs to it.
The workloads are: training mlp, resnet20; inference minilm, resnet50. One that fails does not stop the others.
With few minutes on the GPU, run `model_files.py resnet50 minilm` beforehand, and give --eager-only.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

import harness
import model_files
from harness import GRAPHC, GRAPHC_ONNX, Engine, Job
from report import Report
from sections import training

INFERENCE = (
    ("minilm", (1, 32)),
    ("minilm", (32, 128)),
    ("resnet50", (1, *model_files.IMAGE)),
    ("resnet50", (32, *model_files.IMAGE)),
)
ON_GPU = {"DEVICE": "cuda", "GRAPHC_TF32": "0"}
FIRST_CALL = "import graphc; graphc.nd.ones(1, graphc.gpu()).wait_to_read()"


def workloads(args: argparse.Namespace) -> Iterator[tuple[str, str, tuple[int, ...] | None]]:
    """The name, the model, and for inference its input's shape. The quickest come first."""
    steps = [(f"training {model}", model, None) for model in ("mlp", "resnet20")]
    passes = [(f"inference {model} batch{shape[0]}", model, shape) for model, shape in INFERENCE]
    return (workload for workload in [*steps, *passes] if harness.wanted(args, workload[0]))


def race(model: str, shape: tuple[int, ...] | None, peers: list[Engine], args: argparse.Namespace) -> list[float]:
    if shape is None:
        job, ours = training.JOBS[model], GRAPHC
    else:
        job = Job("inference", {"path": str(model_files.path_of(model)), "shape": shape}, {"output": 1e-4})
        ours, peers = GRAPHC_ONNX, [replace(peer, driver="drivers.pytorch_models") for peer in peers]
    with harness.running([ours.with_environment(**ON_GPU).with_kept_kernels(), *peers]) as workers:
        harness.start_and_check(job, workers)
        return harness.race(workers, args.rounds, args.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", metavar="WORDS", help="workloads named with these words; a comma is or")
    parser.add_argument("--rounds", type=int, default=5, help="rounds for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a round (default: %(default)s)")
    parser.add_argument("--peer-device", default="cuda", help="with 'cpu' and the simulator, results are still checked")
    parser.add_argument("--eager-only", action="store_true", help="leave torch.compile out")
    args, report = parser.parse_args(), Report()
    peers = [training.PYTORCH, *[training.TORCH_COMPILE] * (not args.eager_only)]
    settings = {"DEVICE": args.peer_device, "TORCHINDUCTOR_COMPILE_THREADS": str(harness.CORES)}
    peers = [peer.with_environment(**settings) for peer in peers]
    if subprocess.run([sys.executable, "-c", FIRST_CALL], check=False).returncode:
        sys.exit("graphc cannot use the first GPU")

    table, failed = report.table("workload (ms)", "graphc", *(peer.name for peer in peers)), False
    for name, model, shape in workloads(args):
        try:
            own, eager, *others = race(model, shape, peers, args)
        except (SystemExit, subprocess.CalledProcessError) as failure:
            print(f"{name} failed: {failure}", file=sys.stderr, flush=True)
            failed = True
            continue
        table.add(name, own, eager, *others)
        report.target(f"{name}: speed-up over eager PyTorch", eager / own, "at least", 1.0)
    print()
    for target in report.targets:
        print(target.name, *target.cells(), sep="   ")
    sys.exit(failed or not all(target.met for target in report.targets))


if __name__ == "__main__":
    main()
