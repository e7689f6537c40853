"""Time an unrolled recurrent network from JSON to gradients, at 2,000 and 20,000 nodes.

Exits with 1 if the time per node grows by more than the target allows.
"""

from __future__ import annotations

import os
import sys
import tempfile
from time import perf_counter

import numpy as np

import graphc as mx

NODES = 2_000, 20_000
LARGEST_GROWTH = 1.5  # Of the time per node.
NODES_PER_STEP, BATCH, WIDTH = 5, 4, 16
PHASES = "load", "infer", "bind", "forward", "backward"


def unrolled(steps: int) -> str:
    data, state, weight, bias = map(mx.sym.var, ("data", "state", "weight", "bias"))
    for t in range(steps):
        item = mx.sym.reshape(mx.sym.slice_axis(data, axis=0, begin=t, end=t + 1), shape=(BATCH, WIDTH))
        state = mx.sym.tanh(mx.sym.FullyConnected(state, weight, bias, num_hidden=WIDTH) + item)
    return state.tojson()


def seconds_by_phase(nodes: int) -> list[float]:
    steps = nodes // NODES_PER_STEP
    text, shapes = unrolled(steps), {"data": (steps, BATCH, WIDTH), "state": (BATCH, WIDTH)}
    times = [perf_counter()]
    net = mx.sym.load_json(text)
    times.append(perf_counter())
    net.infer_shape(**shapes)
    times.append(perf_counter())
    executor = net.simple_bind(mx.cpu(), **shapes)  # type: ignore[arg-type]
    times.append(perf_counter())
    executor.forward(is_train=True)  # Compiles both passes.
    times.append(perf_counter())
    executor.backward(mx.nd.ones((BATCH, WIDTH)))
    times.append(perf_counter())
    if not np.array_equal(executor.grad_dict["data"][-1].asnumpy(), np.ones((BATCH, WIDTH))):
        sys.exit("The gradient is wrong.")
    return [float(seconds) for seconds in np.diff(times)]


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHC_CACHE_DIR"] = cache
        seconds_by_phase(10 * NODES_PER_STEP)  # Loads LLVM, which would flatter the growth.
        print("".join(f"{title:>10}" for title in ("nodes", *PHASES, "total (s)")))
        per_node = []
        for nodes in NODES:
            seconds = seconds_by_phase(nodes)
            print(f"{nodes:10}" + "".join(f"{n:10.2f}" for n in (*seconds, sum(seconds))), flush=True)
            per_node.append(sum(seconds) / nodes)
    growth = per_node[-1] / per_node[0]
    print(f"The time per node grows {growth:.2f} times; the target is at most {LARGEST_GROWTH}.")
    sys.exit(growth > LARGEST_GROWTH)


if __name__ == "__main__":
    main()
