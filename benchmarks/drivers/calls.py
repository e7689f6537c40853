"""Small calls on arrays, for every engine with MXNet's API."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from drivers.mxnet_api import mx
from drivers.workloads import Started, seeded

nd = mx.nd

CALLS_TIMED = 100
CALLS_TO_WARM = 300
OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "a + b": lambda a, b: a + b,
    "a * 2": lambda a, b: a * 2,
    "relu": lambda a, b: nd.relu(a),
    "sum": lambda a, b: a.sum(axis=1),
    "dot": lambda a, b: nd.dot(a, b),
    "softmax": lambda a, b: nd.softmax(a),
    "FullyConnected": lambda a, b: nd.FullyConnected(a, b, num_hidden=8, no_bias=True),
    "argmax": lambda a, b: a.argmax(axis=1),
}


def operation(name: str) -> Started:
    """A step is CALLS_TIMED calls on 8 by 8 arrays."""
    function, a, b = OPERATIONS[name], nd.array(seeded("data0", (8, 8))), nd.array(seeded("data1", (8, 8)))

    def step() -> None:
        for _ in range(CALLS_TIMED):
            function(a, b)
        nd.waitall()

    for _ in range(CALLS_TO_WARM):
        output = function(a, b)
    return {"output": output.asnumpy()}, step
