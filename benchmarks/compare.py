"""Time graphc beside its peers: batch-1 inference, and a training step. Exits with 1 if a target is missed.

A call takes numpy in and gives numpy out. The speed-up is the fastest peer's time over graphc's.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import harness
from harness import Engine, Job, Worker

TARGET_SPEED_UP = 1.0  # For the geometric mean of each table.

INFERENCE = dict.fromkeys(("resnet18_v1", "resnet50_v1", "mobilenetv2_1.0"), (1, 3, 224, 224))
TRAINING = {"mlp": (128, 784), "lenet": (64, 1, 28, 28), "resnet20": (64, 3, 32, 32)}
# A ReLU that rounds to the other side changes a whole term of the gradient: MXNet's two back ends give updates of
# ResNet-20 that are 1e-2 apart.
TRAINING_TOLERANCES = {"output": 1e-3, "update": 4e-2}


def measure(job: Job, engines: Sequence[Engine], args: argparse.Namespace) -> list[float]:
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(engine)) for engine in engines]
        harness.start_and_check(job, workers)
        return harness.race(workers, args.rounds, args.seconds)


def run_table(title: str, jobs: Mapping[str, Job], peers: Sequence[Engine], args: argparse.Namespace) -> bool:
    """Print one table, and say whether it meets the target."""
    engines = [harness.GRAPHC, *peers]
    harness.print_header(f"{title} (ms)", *(engine.name for engine in engines), *(["speed-up"] if peers else []))
    speed_ups = []
    for name, job in jobs.items():
        ours, *theirs = measure(job, engines, args)
        speed_up = [min(theirs) / ours] if peers else []
        harness.print_row(name, ours, *theirs, *speed_up)
        speed_ups += speed_up
    if not peers:
        return True
    mean = statistics.geometric_mean(speed_ups)
    return harness.report_target(f"Geometric mean {mean:.2f}, target {TARGET_SPEED_UP:.2f}", mean >= TARGET_SPEED_UP)


def main() -> None:
    args = harness.parse_arguments(__doc__)
    peers = [] if args.alone else harness.mxnet_engines(args.mxnet_python)
    tables = {
        "inference": {
            model: harness.inference_job(model, shape, args.mxnet_python)
            for model, shape in INFERENCE.items()
            if args.k in f"inference {model}"
        },
        "training": {
            network: Job("training", {"network": network, "shape": shape}, TRAINING_TOLERANCES)
            for network, shape in TRAINING.items()
            if args.k in f"training {network}"
        },
    }
    met = [run_table(title, jobs, peers, args) for title, jobs in tables.items() if jobs]
    print(f"\n{harness.describe_method(args)}" if met else f"No comparison matches {args.k!r}.")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
