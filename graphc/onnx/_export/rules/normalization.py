"""Normalization layers. Statistics that a layer also outputs come from its primitives."""

from graphc._ir import Value, prim
from graphc._ops.common import widened
from graphc._ops.normalization import (
    BatchNorm,
    BatchNormWithReLU,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    LocalResponseNorm,
)
from graphc.onnx._export.builder import Builder
from graphc.onnx._export.rules.common import alike, along_last_axis, float_rule
from graphc_runtime.extents import product


@float_rule("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_contrib_BatchNormWithReLU")
def batch_norm(b: Builder, op: BatchNorm, data: Value, gamma: Value, *others: Value) -> Value | None:
    if op.channel_axis() % data.ndim != 1:
        return None
    if op.fix_gamma:
        gamma = prim.full(gamma.shape, 1, gamma.dtype)
    # With float16 data the other inputs are float32, which ONNX allows only in later opsets.
    result = alike(b, "BatchNormalization", widened(data), gamma, *others, epsilon=float(op.eps))
    return alike(b, "Relu", result) if isinstance(op, BatchNormWithReLU) else result


@float_rule("LayerNorm")
def layer_norm(b: Builder, op: LayerNorm, data: Value, gamma: Value, beta: Value) -> Value:
    def mean(x: Value) -> Value:
        return b.op("ReduceMean", x, axes=[-1], shape=(*x.shape[:-1], 1), dtype=x.dtype)

    def normalized(rows: Value) -> Value:
        if b.opset >= 17:
            return alike(b, "LayerNormalization", rows, gamma, beta, axis=-1, epsilon=float(op.eps))
        # The spelling that runtimes recognize and fuse.
        rows = widened(rows)
        centred = rows - mean(rows)
        variance = mean(alike(b, "Pow", centred, prim.constant(2, rows.dtype)))
        return centred / prim.sqrt(variance + op.eps) * widened(gamma) + widened(beta)

    return along_last_axis(normalized, data, op.axis)


@float_rule("InstanceNorm")
def instance_norm(b: Builder, op: InstanceNorm, *inputs: Value) -> Value:
    return alike(b, "InstanceNormalization", *inputs, epsilon=float(op.eps))


@float_rule("GroupNorm")
def group_norm(b: Builder, op: GroupNorm, data: Value, gamma: Value, beta: Value) -> Value:
    """MXNet has one `gamma` for each group, so a group is an instance's channel."""
    size = data.shape[1] // op.num_groups * product(data.shape[2:])
    groups = prim.reshape(data, (data.shape[0], op.num_groups, size))
    return prim.reshape(alike(b, "InstanceNormalization", groups, gamma, beta, epsilon=float(op.eps)), data.shape)


@float_rule("LRN")
def local_response_norm(b: Builder, op: LocalResponseNorm, data: Value) -> Value | None:
    if data.ndim != 4 or min(op.alpha, op.beta) <= 0:  # Runtimes refuse these.
        return None
    return alike(b, "LRN", data, alpha=float(op.alpha), beta=float(op.beta), bias=float(op.knorm), size=op.nsize)
