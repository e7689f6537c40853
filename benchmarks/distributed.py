"""ResNet-20 on one worker and on two, with one thread each, and an estimate for more hosts. Needs two idle cores.

Both workers stay alive, and steps of each kind alternate, so that a drift of the machine's speed cancels.
"""

from __future__ import annotations

import argparse
import itertools
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import graphc as mx
from drivers.workloads import SGD, batches

TARGET = 1.7
HOSTS = 2, 4, 8, 16, 32, 64
NETWORKS = {"1 Gbit/s, 100 us": (1e9 / 8, 100e-6), "10 Gbit/s, 30 us": (10e9 / 8, 30e-6)}
"""Assumed bytes a second and latencies."""
MEETINGS = 3  # Of a Trainer's step. Each is a sum of a few bytes.


def training(kvstore: str, batch: int) -> tuple[Callable[[], None], Any]:
    """A step, and the Trainer that takes it."""
    os.environ["FRAMEWORK"] = "graphc"
    from drivers.gluon_api import resnet20

    net, loss = resnet20(), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    net.initialize(mx.init.Xavier())
    for block in net, loss:
        block.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", SGD, kvstore=kvstore)
    workers = mx.kv.create(kvstore)
    own = itertools.cycle(batches("resnet20", (batch, 3, 32, 32))[workers.rank :: workers.num_workers])

    def step() -> None:
        data, labels = map(mx.nd.array, next(own))
        with mx.autograd.record():
            losses = loss(net(data), labels)
        losses.backward()
        trainer.step(batch * workers.num_workers)

    for _ in range(3):
        step()
    return step, trainer


def seconds_of(step: Callable[[], None]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def exchange_seconds(hosts: int, size: int, buckets: int, bandwidth: float, latency: float) -> float:
    """A bucket takes a barrier, then Rabenseifner's sum: halving and doubling, each in log2(hosts) rounds."""
    return 2 * (hosts - 1) / hosts * size / bandwidth + (3 * buckets + MEETINGS) * math.log2(hosts) * latency


def report(batch: int, alone: float, apart: float, together: float, sizes: list[int]) -> None:
    print(f"ResNet-20, a batch of {batch} and one thread for each worker")
    for name, workers, seconds in ("one worker", 1, alone), ("two workers", 2, together):
        print(f"  {name}: {seconds * 1e3:.1f} ms a step, {workers * batch / seconds:.0f} images/s")
    print(f"  speed-up: {2 * alone / together:.2f} (target {TARGET})")
    print(f"  this machine's ceiling, two workers that wait for each other but send nothing: {2 * alone / apart:.2f}")
    print(f"  each step sums {sum(sizes):,} bytes in {len(sizes)} buckets\n")
    print("An ESTIMATE of the speed-up over one worker, with one such worker on each host and no overlap:\n")
    print("| hosts | MB sent by each, a step | " + " | ".join(NETWORKS) + " |\n" + "|--:" * (2 + len(NETWORKS)) + "|")
    for hosts in HOSTS:
        steps = (together + exchange_seconds(hosts, sum(sizes), len(sizes), *link) for link in NETWORKS.values())
        sent = 2 * (hosts - 1) / hosts * sum(sizes) / 1e6
        print(f"| {hosts} | {sent:.2f} | " + " | ".join(f"{hosts * alone / seconds:.1f}" for seconds in steps) + " |")


def work(batch: int, rounds: int) -> None:
    is_first = mx.distributed.rank() == 0
    lone_step, _ = training("local", batch)
    shared_step, trainer = training("dist_sync", batch)

    def lone_step_then_wait() -> None:
        lone_step()
        mx.distributed.barrier()

    alone, apart, together = [], [], []
    for _ in range(rounds):
        alone.append(seconds_of(lone_step) if is_first else 0)
        mx.distributed.barrier()  # The second worker sleeps here meanwhile.
        apart.append(seconds_of(lone_step_then_wait))
        together.append(seconds_of(shared_step))
    if is_first:
        sizes = [bucket.memory.nbytes for bucket in trainer._shared._sum._buckets]
        report(batch, median(alone), median(apart), median(together), sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64, help="of each worker (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=21, help="steps of each kind (default: %(default)s)")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        work(args.batch, args.rounds)
        return
    if not (launcher := shutil.which("mpiexec", path=Path(sys.executable).parent)):
        sys.exit("This needs the mpiexec of MPICH's wheel: pip install '.[dist]'")
    local = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    settings = {"GRAPHC_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
    command = [launcher, *local, "-n", "2", sys.executable, *sys.argv, "--worker"]
    sys.exit(subprocess.run(command, env=os.environ | settings, stdin=subprocess.DEVNULL, check=False).returncode)


if __name__ == "__main__":
    main()
