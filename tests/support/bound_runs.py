"""Running a symbol as generated code on numpy arrays, which go to its arguments in order."""

import numpy as np

import graphc as mx

SIZES = (5, 7, 19)  # The second is compiled with symbolic extents, and the third reuses that.


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape).astype(np.float32)


def _nd(arrays):
    return [mx.nd.array(a, dtype=a.dtype) for a in arrays]


def outputs(symbol, *arrays):
    return [y.asnumpy() for y in symbol.bind(mx.cpu(), _nd(arrays), grad_req="null").forward()]


def gradients(symbol, head, *arrays, grad_req="write", passes=1):
    executor = symbol.bind(mx.cpu(), _nd(arrays), _nd(map(np.zeros_like, arrays)), grad_req)
    for _ in range(passes):
        executor.forward(is_train=True)
        executor.backward(_nd([head]))
    return [grad.asnumpy() for grad in executor.grad_arrays]


def check_at_sizes(symbol, reference, make_inputs, tolerance=0):
    for n in SIZES:
        arrays = make_inputs(n)
        expected = reference(*arrays)
        expected = expected if isinstance(expected, list | tuple) else [expected]
        for got, want in zip(outputs(symbol, *arrays), expected, strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
