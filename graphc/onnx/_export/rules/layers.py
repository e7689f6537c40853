"""Dense layers, embeddings, convolution and pooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc._ir import Shape, Value, Window, prim
from graphc._ops import Operator
from graphc._ops.convolution import Convolution, Deconvolution
from graphc._ops.dense import FullyConnected
from graphc._ops.indexing import Take
from graphc._ops.pooling import Pooling
from graphc._ops.windows import Layout
from graphc.onnx._export.builder import Builder, element_type, rule
from graphc.onnx._export.rules.common import float_rule
from graphc_runtime.extents import concrete, product

_LAST_EXACT_FLOAT = 2**24


@rule("Flatten")
def flatten(b: Builder, op: Operator, data: Value) -> Value | None:
    if data.ndim < 2:
        return None
    shape = data.shape[0], product(data.shape[1:])
    return data if data.ndim == 2 else b.op("Flatten", data, axis=1, shape=shape, dtype=data.dtype)


@rule("FullyConnected")
def fully_connected(
    b: Builder, op: FullyConnected, data: Value, weight: Value, bias: Value | None = None
) -> Value | None:
    shape, dtype = b.outputs[0]
    if op.flatten or data.ndim == 2:
        rows = flatten(b, op, data)
        return None if rows is None else b.op("Gemm", rows, weight, bias, transB=1, shape=shape, dtype=dtype)
    result = b.op("MatMul", data, prim.swap_last_axes(weight), shape=shape, dtype=dtype)
    return result if bias is None else result + bias


def _gather(b: Builder, table: Value, indices: Value, axis: int) -> Value:
    last = table.shape[axis] - 1
    if indices.dtype == np.float32 and isinstance(last, int) and last <= _LAST_EXACT_FLOAT:
        # Clipped first, they need none of the nodes that make a cast saturate.
        inside = prim.select(indices > 0, prim.minimum(indices, last), 0)
        clipped = b.op("Cast", inside, to=element_type(prim.INDEX), shape=indices.shape, dtype=prim.INDEX)
    else:
        clipped = prim.maximum(prim.minimum(prim.cast(indices, prim.INDEX), last), 0)
    return b.op("Gather", table, clipped, axis=axis, shape=b.outputs[0][0], dtype=table.dtype)


@rule("Embedding", "_contrib_SparseEmbedding")
def embedding(b: Builder, op: Operator, data: Value, weight: Value) -> Value:
    return _gather(b, weight, data, 0)


@rule("take")
def take(b: Builder, op: Take, a: Value, indices: Value) -> Value | None:
    return _gather(b, a, indices, op.axis) if op.mode == "clip" else None


def _sliding(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.size, "strides": window.stride, "pads": window.pad_low + window.pad_high}


@float_rule("Convolution", "Convolution_v1")
def convolution(b: Builder, op: Convolution, data: Value, weight: Value, *bias: Value) -> Value:
    layout, window, (shape, dtype) = Layout(op.layout), op.window(), b.outputs[0]
    inputs = layout.enter(data), layout.enter(weight), *bias
    attributes = _sliding(window) | {"dilations": window.dilation, "group": op.num_group}
    return layout.leave(b.op("Conv", *inputs, shape=layout.to_standard(shape), dtype=dtype, **attributes))


def conv_transpose(b: Builder, inputs: Sequence[Value], shape: Shape, window: Window, groups: int) -> Value:
    """`inputs` are the images, the filters and any bias."""
    axes = zip(shape[2:], inputs[0].shape[2:], window.size, window.stride, window.dilation, window.pad_low, strict=True)
    extra = [concrete(new - ((n - 1) * step + (size - 1) * gap + 1 - 2 * pad)) for new, n, size, step, gap, pad in axes]
    attributes = _sliding(window) | {"dilations": window.dilation, "group": groups, "output_padding": extra}
    return b.op("ConvTranspose", *inputs, shape=shape, dtype=inputs[0].dtype, **attributes)


@float_rule("Deconvolution")
def deconvolution(b: Builder, op: Deconvolution, data: Value, weight: Value, *bias: Value) -> Value:
    layout = Layout(op.layout)
    x, shape = layout.enter(data), layout.to_standard(b.outputs[0][0])
    inputs = x, layout.enter(weight), *bias
    return layout.leave(conv_transpose(b, inputs, shape, op.window(x.shape[2:]), op.num_group))


def _pool_node(op: Pooling, image: Shape) -> tuple[str, dict[str, Any]] | None:
    if op.global_pool:
        op_type = {"max": "GlobalMaxPool", "avg": "GlobalAveragePool"}.get(op.pool_type)
        return None if op_type is None else (op_type, {})
    window, overhang = op.window(), op.overhang(image)
    # The overhang is written as padding, since `ceil_mode` drops last windows that MXNet keeps.
    reach = tuple(pad + extra for pad, extra in zip(window.pad_high, overhang, strict=True))
    if any(pad >= size for pad, size in zip(reach, window.size, strict=True)):
        return None  # A window may hold only padding, which ONNX leaves undefined.
    attributes = _sliding(window) | {"pads": window.pad_low + reach}
    if op.pool_type == "max":
        return "MaxPool", attributes
    if op.pool_type == "lp" and op.p_value == 2:  # Odd powers keep their sign in MXNet, and not in ONNX.
        return "LpPool", attributes | {"p": 2}
    counts_padding = op.count_include_pad is not False and any(window.pad_low)
    if op.pool_type == "avg" and not (counts_padding and any(overhang)):  # The overhang never counts.
        return "AveragePool", attributes | {"count_include_pad": int(counts_padding)}
    return None


@float_rule("Pooling")
def pooling(b: Builder, op: Pooling, data: Value) -> Value | None:
    layout = Layout(op.layout)
    x = layout.enter(data)
    if (found := _pool_node(op, x.shape[2:])) is None:
        return None
    op_type, attributes = found
    return layout.leave(b.op(op_type, x, shape=layout.to_standard(b.outputs[0][0]), dtype=x.dtype, **attributes))


@float_rule("_contrib_AdaptiveAvgPooling2D")
def adaptive_pooling(b: Builder, op: Operator, data: Value) -> Value | None:
    shape, dtype = b.outputs[0]
    if shape[2:] == (1, 1):
        return b.op("GlobalAveragePool", data, shape=shape, dtype=dtype)
    pairs = zip(data.shape[2:], shape[2:], strict=True)
    tile = [old // new for old, new in pairs if isinstance(old, int) and old % new == 0]
    if len(tile) < 2:
        return None
    return b.op("AveragePool", data, kernel_shape=tile, strides=tile, shape=shape, dtype=dtype)
