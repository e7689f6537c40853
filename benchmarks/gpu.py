"""Inference and a training step on the first GPU, beside PyTorch, eager and compiled. Exits with 1 if eager is faster.

All engines work in float32 without TF32, take their inputs from the host and return their outputs to it.
The workloads are: inference resnet50, minilm; training mlp, resnet20.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

import harness
import model_files
from harness import GRAPHC, GRAPHC_ONNX, Job
from report import Report
from sections import training

INFERENCE = (
    ("resnet50", (1, *model_files.IMAGE)),
    ("resnet50", (32, *model_files.IMAGE)),
    ("minilm", (1, 32)),
    ("minilm", (32, 128)),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", metavar="WORDS", help="workloads named with these words; a comma is or")
    parser.add_argument("--rounds", type=int, default=5, help="rounds for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a round (default: %(default)s)")
    parser.add_argument("--peer-device", default="cuda", help="with 'cpu' and the simulator, results are still checked")
    parser.add_argument("--eager-only", action="store_true", help="leave torch.compile out")
    args, report = parser.parse_args(), Report()
    peers = [training.PYTORCH, *[training.TORCH_COMPILE] * (not args.eager_only)]
    peers = [peer.with_environment(DEVICE=args.peer_device) for peer in peers]

    passes = {
        name: Job("inference", {"path": str(model_files.path_of(model)), "shape": shape}, {"output": 1e-4})
        for model, shape in INFERENCE
        if harness.wanted(args, f"inference {(name := f'{model} batch{shape[0]}')}")
    }
    steps = {name: training.JOBS[name] for name in ("mlp", "resnet20") if harness.wanted(args, f"training {name}")}
    for title, jobs, ours, theirs in (
        ("inference", passes, GRAPHC_ONNX, [replace(peer, driver="drivers.pytorch_models") for peer in peers]),
        ("training step", steps, GRAPHC, peers),
    ):
        table = report.race(title, jobs, [ours.with_environment(DEVICE="cuda"), *theirs], args)
        for name, own, eager in zip(table.rows, table.column("graphc"), table.column("PyTorch"), strict=True):
            report.target(f"{title}, {name}: speed-up over eager PyTorch", eager / own, "at least", 1.0)
    print()
    for target in report.targets:
        print(target.name, *target.cells(), sep="   ")
    sys.exit(not all(target.met for target in report.targets))


if __name__ == "__main__":
    main()
