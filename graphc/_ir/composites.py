"""Activations and normalization, written in primitives. Most state their gradient, which then fuses better."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from graphc._ir import prim
from graphc._ir.value import Value
from graphc_runtime.extents import Extent, product


def relu(x: Value) -> Value:
    # The gradient reads the result, so the input need not be kept.
    return prim.with_gradient(prim.maximum(x, 0), [x], lambda grad, out: [prim.select(out > 0, grad, 0)])


def clip(x: Value, low: float, high: float) -> Value:
    """The gradient passes at the bounds too."""
    return prim.maximum(prim.minimum(x, high), low)


def sigmoid(x: Value) -> Value:
    return prim.with_gradient(1 / (1 + prim.exp(-x)), [x], lambda grad, out: [grad * out * (1 - out)])


def _sum(x: Value, axes: Sequence[int]) -> Value:
    return prim.reduce_sum(x, axes, keepdims=True)


def _below_maximum(x: Value, axes: Sequence[int]) -> Value:
    return x - prim.stop_gradient(prim.reduce_max(x, axes, keepdims=True))


def softmax(x: Value, axes: Sequence[int]) -> Value:
    weights = prim.exp(_below_maximum(x, axes))
    result = weights / _sum(weights, axes)
    return prim.with_gradient(result, [x], lambda grad, out: [out * (grad - _sum(grad * out, axes))])


def log_softmax(x: Value, axes: Sequence[int]) -> Value:
    shifted = _below_maximum(x, axes)
    result = shifted - prim.log(_sum(prim.exp(shifted), axes))
    return prim.with_gradient(result, [x], lambda grad, out: [grad - prim.exp(out) * _sum(grad, axes)])


def moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean and the biased variance, with the axes kept."""
    if x.dtype == np.float64:
        mean = prim.reduce_mean(x, axes, keepdims=True)
        return mean, prim.reduce_mean((x - mean) * (x - mean), axes, keepdims=True)
    # One pass over the data. In float64 the subtraction keeps all that a float32 input can tell.
    wide = prim.cast(x, np.float64)
    mean, square = prim.reduce_mean(wide, axes, keepdims=True), prim.reduce_mean(wide * wide, axes, keepdims=True)
    return prim.cast(mean, x.dtype), prim.cast(prim.maximum(square - mean * mean, 0), x.dtype)


Pooling = Callable[[Sequence[Value], Extent], list[Value]]
"""From means over one part of a batch, and the number of their elements, to the means over the whole batch."""


def normalize(
    x: Value, scale: Value, shift: Value, axes: Sequence[int], eps: float, pooled: Pooling | None = None
) -> tuple[Value, Value, Value]:
    """`(x - mean) / sqrt(variance + eps) * scale + shift`, then the `moments` over `axes`.

    `scale` and `shift` have the moments' shape. With `pooled`, `x` is one part of a batch, whose moments these are.
    """
    (mean, variance), count = moments(x, axes), product(x.shape[axis] for axis in axes)
    if pooled is not None:
        wide = prim.cast(mean, np.float64)
        wide, square = pooled([wide, prim.cast(variance, np.float64) + wide * wide], count)
        mean, variance = prim.cast(wide, x.dtype), prim.cast(prim.maximum(square - wide * wide, 0), x.dtype)
    inverse = 1 / prim.sqrt(variance + eps)
    centred, gain = x - mean, scale * inverse

    def gradients(grad: Value, _: Value) -> list[Value]:
        shift_grad = _sum(grad, axes)
        scale_grad = _sum(grad * centred, axes) * inverse
        means = [shift_grad / count, scale_grad * inverse / count]
        offset, slope = means if pooled is None else pooled(means, count)
        return [(grad - offset - centred * slope) * gain, scale_grad, shift_grad]

    return prim.with_gradient(centred * gain + shift, [x, scale, shift], gradients), mean, variance
