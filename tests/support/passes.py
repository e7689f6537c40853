"""A symbol as primitives, for the interpreter and for guarded runs."""

import numpy as np

from graphc._network.lowering import Task, head_key, lower, output_key, variable_key
from graphc._ops import RANDOM_KEY


def training_pass(symbol, arrays, differentiated):
    """The primitives of a forward and backward pass, and inputs for them."""
    network = symbol._network
    names = list(network.variables)
    requests = tuple((name, "write") for name in names if name in differentiated)
    graph = lower(
        network,
        {variable_key(name): arrays[name].shape for name in names},
        {name: arrays[name].dtype for name in names},
        Task(is_train=True, results=tuple(network.outputs), requests=requests),
    )
    inputs = {variable_key(name): arrays[name] for name in names} | {RANDOM_KEY: np.int64([5, 7])}
    for position in range(len(symbol)):
        y = graph.stages["forward"][output_key(position)]
        inputs[head_key(position)] = np.cos(np.arange(y.size) + position).reshape(y.shape).astype(y.dtype)
    return graph, inputs
