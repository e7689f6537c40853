"""A training step of resnet50_v1 at batch 32, with a memory budget and without. Exits with 1 if a target is missed."""

from __future__ import annotations

import argparse
import statistics
import sys
import time

import numpy as np

import graphc as mx
from drivers.workloads import SGD, seeded
from graphc_runtime.abi import ARENA_SLOT
from report import Report

MB = 1 << 20
MOST_TIME = 1.35


def bound(symbol: mx.sym.Symbol, shape: tuple[int, ...], budget: int | None) -> mx.mod.Module:
    module = mx.mod.Module(symbol)
    module.bind([("data", shape)], [("softmax_label", shape[:1])], memory_budget=budget)
    mx.random.seed(0)
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer="sgd", optimizer_params=SGD)
    return module


def seconds_for_step(module: mx.mod.Module, batch: mx.io.DataBatch) -> float:
    start = time.perf_counter()
    module.forward_backward(batch)
    module.update()
    return time.perf_counter() - start


def arena(module: mx.mod.Module) -> int:
    instance = module._bound("measuring").execs[0]._runners["training"].instance
    return instance.program.plans[ARENA_SLOT].lay_out(instance.sizes)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="resnet50_v1", help="one of the model zoo (default: %(default)s)")
    parser.add_argument("--batch", type=int, default=32, help="(default: %(default)s)")
    parser.add_argument("--megabytes", type=int, default=900, help="the budget (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="timed steps of each, in turns (default: %(default)s)")
    args, report = parser.parse_args(), Report()
    shape = args.batch, 3, 224, 224
    symbol = mx.sym.SoftmaxOutput(mx.gluon.model_zoo.vision.get_model(args.model)(mx.sym.var("data")), name="softmax")
    batch = mx.io.DataBatch([mx.nd.array(seeded("data", shape))], [mx.nd.arange(args.batch)])
    modules = [bound(symbol, shape, budget) for budget in (None, args.megabytes * MB)]

    turns = [[seconds_for_step(module, batch) for module in modules] for _ in range(1 + args.rounds)]
    seconds = [statistics.median(column) for column in zip(*turns[1:], strict=True)]
    plain, fitted = (group.grads | group.aux for group in (module._bound("measuring") for module in modules))
    difference = np.max([abs(plain[name].asnumpy() - fitted[name].asnumpy()).max() for name in plain])

    table = report.table(f"{args.model} batch {args.batch}", "arena (MB)", "step (s)")
    for name, module, step in zip(("no budget", "budget"), modules, seconds, strict=True):
        table.add(name, arena(module) / MB, step)
    report.target("arena (MB)", arena(modules[1]) / MB, "at most", args.megabytes)
    report.target("time over that with no budget", seconds[1] / seconds[0], "at most", MOST_TIME)
    report.target("largest difference of a gradient or a statistic", float(difference), "at most", 0)
    print()
    for target in report.targets:
        print(target.name, *target.cells(), sep="   ")
    sys.exit(not all(target.met for target in report.targets))


if __name__ == "__main__":
    main()
