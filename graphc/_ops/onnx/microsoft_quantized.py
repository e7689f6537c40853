"""What ONNX Runtime's quantizer writes in the domain `com.microsoft`: float operators between two conversions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.onnx import pooling, quantization
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import common_shape, require_kind, require_one_dtype, stretched
from graphc._ops.onnx.fitting import require_floats, require_rank, require_scalar
from graphc._ops.onnx.microsoft import DOMAIN
from graphc._ops.onnx.quantization import matmul_integer, quantize_by_range, saturated

onnx_operator("QuantizeLinear", domain=DOMAIN)(quantization.quantize)
onnx_operator("DequantizeLinear", domain=DOMAIN)(quantization.dequantize)


def _number(node: OnnxNode, x: Value) -> Value:
    require_scalar(node, "a scale or zero point", x)
    return prim.reshape(x, ())


def _real(node: OnnxNode, x: Value, scale: Value, zero: Value | None) -> Value:
    return quantization.dequantized(node, x, _number(node, scale), None if zero is None else _number(node, zero))


def _levels(node: OnnxNode, x: Value, scale: Value, zero: Value | None, like: Value) -> Value:
    require_kind(node, "iu", like)
    require_one_dtype(node, like, zero)
    return saturated(x / _number(node, scale), None if zero is None else _number(node, zero), like.dtype)


@onnx_operator("QLinearAdd", "QLinearMul", domain=DOMAIN)
def binary(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
) -> Value:
    common_shape(node, a.shape, b.shape)
    op = "add" if node.op_type == "QLinearAdd" else "mul"
    result = prim.elementwise(op, _real(node, a, a_scale, a_zero), _real(node, b, b_scale, b_zero))
    return _levels(node, result, scale, zero, a)


@onnx_operator("QLinearWhere", domain=DOMAIN)
def where(node: OnnxNode, condition: Value, *inputs: Value) -> Value:
    require_kind(node, "b", condition)
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    common_shape(node, condition.shape, a.shape, b.shape)
    result = prim.select(condition, _real(node, a, a_scale, a_zero), _real(node, b, b_scale, b_zero))
    return _levels(node, result, scale, zero, a)


@onnx_operator("QLinearConcat", domain=DOMAIN)
def concat(node: OnnxNode, scale: Value, zero: Value, *inputs: Value) -> Value:
    if not inputs or len(inputs) % 3:
        raise node.error("each tensor must come with its scale and its zero point")
    parts = (_real(node, *inputs[i : i + 3]) for i in range(0, len(inputs), 3))
    return prim.concat([_levels(node, x, scale, zero, zero) for x in parts], node.axis(node["axis"], inputs[0].ndim))


def _leaky_relu(node: OnnxNode, x: Value) -> Value:
    return prim.select(x < 0, x * node.get("alpha", 0.01), x)


def _softmax(node: OnnxNode, x: Value) -> Value:
    axis = node.axis(node.get("axis", -1), x.ndim)
    return composites.softmax(x, [axis] if node["opset"] >= 13 else range(axis, x.ndim))


def _in_either_layout(pool: Callable[[OnnxNode, Value], Value]) -> Callable[[OnnxNode, Value], Value]:
    def pooled(node: OnnxNode, x: Value) -> Value:
        require_rank(node, "X", x, 3, None, "images")
        if not node.get("channels_last"):
            return pool(node, x)
        result = pool(node, prim.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1))))
        return prim.transpose(result, (0, *range(2, x.ndim), 1))

    return pooled


_UNARY: dict[str, Callable[[OnnxNode, Value], Value]] = {
    "QLinearSigmoid": lambda _, x: composites.sigmoid(x),
    "QLinearLeakyRelu": _leaky_relu,
    "QLinearSoftmax": _softmax,
    "QLinearAveragePool": _in_either_layout(pooling.average_pool),
    "QLinearGlobalAveragePool": _in_either_layout(pooling.global_average_pool),
}


@onnx_operator(*_UNARY, domain=DOMAIN)
def unary(
    node: OnnxNode, x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value | None = None
) -> Value:
    return _levels(node, _UNARY[node.op_type](node, _real(node, x, x_scale, x_zero)), scale, zero, x)


def _scaled(node: OnnxNode, sums: Value, a_scale: Value, b_scale: Value) -> Value:
    require_floats(node, a_scale=a_scale, b_scale=b_scale)
    return prim.cast(sums, a_scale.dtype) * stretched(node, "b_scale", _number(node, a_scale) * b_scale, sums.shape)


@onnx_operator("QGemm", domain=DOMAIN)
def gemm(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
) -> Value:
    require_rank(node, "A", a, 2, 2, "a matrix")
    require_rank(node, "B", b, 2, 2, "a matrix")
    a, b = (prim.swap_last_axes(x) if node.get(flag) else x for x, flag in ((a, "transA"), (b, "transB")))
    sums = matmul_integer(node, a, b, _number(node, a_zero), b_zero)
    if bias is not None:
        sums += stretched(node, "C", prim.cast(bias, np.int32), sums.shape)
    result = _scaled(node, sums, a_scale * node.get("alpha", 1.0), b_scale)
    return result if scale is None else _levels(node, result, scale, zero, a if zero is None else zero)


@onnx_operator("MatMulIntegerToFloat", domain=DOMAIN)
def matmul_to_float(
    node: OnnxNode,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = matmul_integer(node, a, b, None if a_zero is None else _number(node, a_zero), b_zero)
    result = _scaled(node, sums, a_scale, b_scale)
    return result if bias is None else result + stretched(node, "bias", bias, result.shape)


@onnx_operator("DynamicQuantizeMatMul", domain=DOMAIN)
def dynamic_matmul(
    node: OnnxNode, a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    levels, scale, zero = quantize_by_range(node, a)
    return matmul_to_float(node, levels, b, scale, b_scale, zero, b_zero, bias)
