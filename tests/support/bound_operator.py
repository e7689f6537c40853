"""One operator, bound to numpy arrays and run forward and backward."""

import numpy as np

import graphc as mx


def run(operator, *arrays, heads=None, of=(0,), passes=1, **attributes):
    """The outputs; or, given `heads`, the outputs and the gradients of the inputs `of`, added up over `passes`."""
    symbol = operator(*(mx.sym.var(f"x{i}") for i in range(len(arrays))), **attributes)
    inputs = {f"x{i}": mx.nd.array(x, dtype=x.dtype) for i, x in enumerate(arrays)}
    grads = {f"x{i}": mx.nd.zeros_like(inputs[f"x{i}"]) for i in (() if heads is None else of)}
    requests = {name: ("add" if passes > 1 else "write") if name in grads else "null" for name in inputs}
    executor = symbol.bind(mx.cpu(), inputs, grads, requests)
    outputs = [x.asnumpy() for x in executor.forward(is_train=heads is not None)]
    if heads is None:
        return outputs
    for _ in range(passes):
        executor.backward([mx.nd.array(np.asarray(x), dtype=y.dtype) for x, y in zip(heads, outputs, strict=True)])
    return outputs, [grad.asnumpy() for grad in grads.values()]
