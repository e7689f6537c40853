"""Softmax and the normalization layers."""

from collections.abc import Sequence

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.common import along, first_position_of, positions_in, widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import positive, require_broadcast, require_floats, require_rank, require_shape, share
from graphc._ops.onnx.pooling import norm
from graphc._ops.slots import replaced
from graphc_runtime.extents import product, same

_CHANNELS_SECOND = "(batch, channels and any spatial axes)"


def log_softmax(x: Value, axes: Sequence[int]) -> Value:
    """Unlike the composite, it keeps the digits of a result near 0: the top term, 1, stays out of the sum."""
    shifted = x - prim.stop_gradient(prim.reduce_max(x, axes, keepdims=True))
    is_top = prim.equal(shifted, 0)
    ties = prim.reduce_sum(prim.cast(is_top, x.dtype), axes, keepdims=True)
    others = prim.reduce_sum(prim.select(is_top, 0, prim.exp(shifted)), axes, keepdims=True)
    return prim.with_gradient(
        shifted - prim.log1p(others + (ties - 1)),
        [x],
        lambda grad, out: [grad - prim.exp(out) * prim.reduce_sum(grad, axes, keepdims=True)],
    )


@onnx_operator("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: OnnxNode, x: Value) -> Value:
    """Before opset 13, all axes from `axis` on count as one."""
    require_floats(node, input=x)
    axis = node.axis(node["axis"], x.ndim)
    axes = range(axis, x.ndim if node.opset < 13 else axis + 1)
    if node.op_type == "Hardmax":
        first = first_position_of(prim.reduce_max(x, axes, keepdims=True), x, axes)
        return prim.cast(prim.equal(positions_in(x, axes, first.dtype), first), x.dtype)
    return prim.cast((composites.softmax if node.op_type == "Softmax" else log_softmax)(widened(x), axes), x.dtype)


@onnx_operator("BatchNormalization")
def batch_normalization(
    node: OnnxNode, data: Value, scale: Value, shift: Value, old_mean: Value, old_variance: Value
) -> list[Value]:
    """The node, not the executor's `is_train`, says which statistics are used. Training keeps the new ones."""
    require_floats(node, X=data)
    require_rank(node, "X", data, 1, None, _CHANNELS_SECOND)
    x = widened(data if data.ndim > 1 else prim.reshape(data, (*data.shape, 1)))
    per_channel = node.get("spatial", 1)
    held = x.shape[1:2] if per_channel else x.shape[1:]
    for name, given in {"scale": scale, "B": shift, "mean": old_mean, "var": old_variance}.items():
        require_shape(node, name, given, held)
    gamma, beta, mean, variance = (
        prim.reshape(prim.cast(given, x.dtype), (1, *held, *[1] * (x.ndim - 1 - len(held))))
        for given in (scale, shift, prim.stop_gradient(old_mean), prim.stop_gradient(old_variance))
    )
    epsilon, momentum, statistics = node["epsilon"], node["momentum"], []
    if node.get("training_mode", node.outputs > 1):
        result, *batch = composites.normalize(x, gamma, beta, [0, *range(1 + len(held), x.ndim)], epsilon)
        running = [old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), batch, strict=True)]
        statistics = [prim.cast(prim.reshape(prim.stop_gradient(s), held), old_mean.dtype) for s in running + batch]
        if node.context.is_train:
            node.context.update(old_mean, statistics[0])
            node.context.update(old_variance, prim.cast(statistics[1], old_variance.dtype))
    else:
        result = (x - mean) * (gamma / prim.sqrt(variance + epsilon)) + beta
    return [prim.reshape(prim.cast(result, data.dtype), data.shape), *statistics]


def standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """`x` with a mean of 0 and a variance of 1 over `axes`, then the mean and the inverse deviation that it had."""
    kept = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    unit, mean, variance = composites.normalize(
        x, prim.full(kept, 1, x.dtype), prim.full(kept, 0, x.dtype), axes, epsilon
    )
    return unit, mean, 1 / prim.sqrt(variance + epsilon)


def unit_root_mean_square(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value]:
    """`x` with a mean square of 1 over `axes`, and the factor that made it so."""
    inverse = 1 / prim.sqrt(prim.reduce_mean(x * x, axes, keepdims=True) + epsilon)
    return x * inverse, inverse


def affine(unit: Value, scale: Value, shift: Value | None) -> Value:
    scaled = unit * prim.cast(scale, unit.dtype)
    return scaled if shift is None else scaled + prim.cast(shift, unit.dtype)


def _stashed(node: OnnxNode, x: Value) -> Value:
    """`x` in the type that the statistics are computed in, which is never narrower than its own or than float32."""
    return prim.cast(x, np.float64) if node.get("stash_type") == 11 else widened(x)


def _trailing_axes(node: OnnxNode, x: Value) -> range:
    return range(node.axis(node.get("axis", -1), x.ndim), x.ndim)


@onnx_operator("LayerNormalization")
def layer_normalization(node: OnnxNode, x: Value, scale: Value, shift: Value | None = None) -> list[Value]:
    """ONNX Runtime's optimizer writes this operator into files of any opset, so the defaults are stated here."""
    require_floats(node, X=x)
    require_broadcast(node, "Scale", scale, x.shape)
    require_broadcast(node, "B", shift, x.shape)
    unit, *statistics = standardized(_stashed(node, x), _trailing_axes(node, x), node.get("epsilon", 1e-5))
    results = [prim.cast(affine(unit, scale, shift), x.dtype)]
    return results + [prim.cast(s, node.dtype(node.get("stash_type", 1))) for s in statistics[: node.outputs - 1]]


@onnx_operator("RMSNormalization", "SimplifiedLayerNormalization")
@onnx_operator("SimplifiedLayerNormalization", domain="com.microsoft")
def rms_normalization(node: OnnxNode, x: Value, scale: Value) -> list[Value]:
    require_floats(node, X=x)
    require_broadcast(node, "scale", scale, x.shape)
    unit, inverse = unit_root_mean_square(_stashed(node, x), _trailing_axes(node, x), node.get("epsilon", 1e-5))
    return [prim.cast(affine(unit, scale, None), scale.dtype), prim.cast(inverse, np.float32)]


@onnx_operator("InstanceNormalization")
def instance_normalization(node: OnnxNode, x: Value, scale: Value, shift: Value) -> Value:
    require_floats(node, input=x, scale=scale, B=shift)
    require_rank(node, "input", x, 2, None, _CHANNELS_SECOND)
    require_shape(node, "scale", scale, x.shape[1:2])
    require_shape(node, "B", shift, x.shape[1:2])
    unit, *_ = standardized(widened(x), range(2, x.ndim), node["epsilon"])
    return prim.cast(affine(unit, along(scale, 1, x.ndim), along(shift, 1, x.ndim)), x.dtype)


@onnx_operator("GroupNormalization")
def group_normalization(node: OnnxNode, x: Value, scale: Value, shift: Value) -> Value:
    """Before opset 21, `scale` and `bias` have an element for each group instead of each channel."""
    require_floats(node, X=x, scale=scale, bias=shift)
    require_rank(node, "X", x, 2, None, _CHANNELS_SECOND)
    groups = positive(node, "num_groups")
    members = share(node, x.shape[1], groups, "X has {} channels and num_groups is {}")
    grouped = prim.reshape(_stashed(node, x), (x.shape[0], groups, members, *x.shape[2:]))
    held = (groups, 1 if node.opset < 21 else members, *[1] * (x.ndim - 2))
    require_shape(node, "scale", scale, (product(held),))
    require_shape(node, "bias", shift, (product(held),))
    unit, *_ = standardized(grouped, range(2, grouped.ndim), node["epsilon"])
    result = affine(unit, prim.reshape(scale, held), prim.reshape(shift, held))
    return prim.reshape(prim.cast(result, x.dtype), x.shape)


@onnx_operator("MeanVarianceNormalization")
def mean_variance_normalization(node: OnnxNode, data: Value) -> Value:
    require_floats(node, X=data)
    x = widened(data)
    mean, variance = composites.moments(x, sorted({node.axis(axis, x.ndim) for axis in node["axes"] or range(x.ndim)}))
    return prim.cast((x - mean) / (prim.sqrt(variance) + node.get("epsilon", 1e-9)), data.dtype)


@onnx_operator("LpNormalization")
def lp_normalization(node: OnnxNode, x: Value) -> Value:
    axis = node.axis(node["axis"], x.ndim)
    length = norm(node, x, lambda powers: prim.reduce_sum(powers, [axis], keepdims=True))
    return prim.cast(widened(x) / prim.select(prim.equal(length, 0), 1, length), x.dtype)


@onnx_operator("LRN")
def local_response_normalization(node: OnnxNode, data: Value) -> Value:
    require_floats(node, X=data)
    require_rank(node, "X", data, 2, None, _CHANNELS_SECOND)
    x, size = widened(data), positive(node, "size")
    before, after = ((size - 1) // 2, size // 2)
    if isinstance(channels := x.shape[1], int) and not same(channels, 0):  # No window reaches further than this.
        before, after = min(before, channels - 1), min(after, channels - 1)
    squares = prim.pad(x * x, replaced([0] * x.ndim, 1, before), replaced([0] * x.ndim, 1, after))
    first, *others = (prim.slice_axis(squares, 1, start, start + channels) for start in range(before + after + 1))
    base = node["bias"] + sum(others, first) * (node["alpha"] / size)
    return prim.cast(x * prim.power(base, -node["beta"]), data.dtype)
