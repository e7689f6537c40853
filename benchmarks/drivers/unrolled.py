"""An unrolled recurrent network, timed from JSON to gradients."""

from __future__ import annotations

import sys
from time import perf_counter

import numpy as np

import graphc as mx

NODES_PER_STEP, BATCH, WIDTH = 5, 4, 16


def unrolled(steps: int) -> str:
    data, state, weight, bias = map(mx.sym.var, ("data", "state", "weight", "bias"))
    for t in range(steps):
        item = mx.sym.reshape(mx.sym.slice_axis(data, axis=0, begin=t, end=t + 1), shape=(BATCH, WIDTH))
        state = mx.sym.tanh(mx.sym.FullyConnected(state, weight, bias, num_hidden=WIDTH) + item)
    return state.tojson()


def seconds_by_phase(nodes: int) -> list[float]:
    """To load, infer, bind, run forward and run backward."""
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
