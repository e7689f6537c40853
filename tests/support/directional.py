"""Running a symbol in float64, and checking it against a numpy function and that function's finite differences."""

import numpy as np

import graphc as mx


def bound(symbol, inputs, wanted=(), aux=None):
    args = {name: mx.nd.array(x, dtype=np.asarray(x).dtype) for name, x in inputs.items()}
    grads = {name: mx.nd.ones_like(args[name]) for name in wanted}
    return symbol.bind(mx.cpu(), args, grads, aux_states=aux)


def assert_matches(symbol, reference, inputs, wanted):
    """`reference(**inputs)` gives the outputs. Each gradient is checked along one random direction."""
    rng = np.random.default_rng(7)
    executor = bound(symbol, inputs, wanted)
    expected = reference(**inputs)
    for got, want in zip(executor.forward(is_train=True), expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got.asnumpy(), want, atol=1e-11)
    heads = [rng.normal(size=x.shape) for x in expected]
    executor.backward(heads)
    for name in wanted:
        step = rng.normal(size=inputs[name].shape) * 1e-6
        ahead, behind = (reference(**inputs | {name: inputs[name] + sign * step}) for sign in (1, -1))
        change = sum(((a - b) * head).sum() for a, b, head in zip(ahead, behind, heads, strict=True)) / 2
        np.testing.assert_allclose((executor.grad_dict[name].asnumpy() * step).sum(), change, rtol=1e-6, atol=1e-14)
