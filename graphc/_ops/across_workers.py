"""Sums over the workers of an MPI job, inside a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc._ir import Value, host_call, prim
from graphc._world import world
from graphc_runtime.extents import Extent


def _summed(x: Value, action: str) -> Value:
    def add_up(state: object, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> None:
        outputs[0][...] = inputs[0]
        world().reduce(action, outputs[0])

    (total,) = host_call("sum over the workers", add_up, [x], [(x.shape, x.dtype)])
    return prim.with_gradient(prim.stop_gradient(total), [x], lambda grad, _: [_summed(grad, f"{action}, backward")])


def mean_over_workers(action: str, means: Sequence[Value], count: Extent) -> list[Value]:
    """From each worker's `means` of its `count` elements, those of all elements, in one exchange."""
    columns = [prim.reshape(prim.cast(mean, np.float64), (mean.size,)) for mean in means]
    totals = _summed(prim.concat([*columns, prim.full((1,), 1, np.float64)], 0) * count, action)
    overall = totals / prim.slice(totals, [totals.size - 1], [1])
    found: list[Value] = []
    start: Extent = 0
    for mean in means:
        found.append(prim.cast(prim.reshape(prim.slice(overall, [start], [mean.size]), mean.shape), mean.dtype))
        start += mean.size
    return found
