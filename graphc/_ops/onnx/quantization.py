"""Linear quantization to 8 and 16 bits, and products of quantized matrices."""

import numpy as np

from graphc._ir import DType, Value, composites, prim
from graphc._ops.common import along, widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_kind, require_one_dtype, stretched
from graphc._ops.onnx.products import matmul
from graphc._ops.slots import replaced
from graphc_runtime.extents import ceil_divide, same


def saturated(steps: Value, zero_point: Value | None, dtype: DType) -> Value:
    """Real `steps`, rounded to even, moved by the zero point, and held within an integer dtype."""
    whole, limits = prim.rint(widened(steps)), np.iinfo(dtype)
    if zero_point is not None:
        whole = whole + prim.cast(zero_point, whole.dtype)
    return prim.cast(composites.clip(whole, limits.min, limits.max), dtype)


def _spread(node: OnnxNode, name: str, parameter: Value, x: Value) -> Value:
    """A scale or a zero point for the tensor, for each index of an axis or for each block, to broadcast against `x`."""
    block = node.get("block_size", 0)
    if same(parameter.size, 1) and not block:
        node.ignore("axis")
        return prim.reshape(parameter, ())
    axis = node.axis(node.get("axis", 1), x.ndim)
    extent = x.shape[axis]
    wanted = replaced(x.shape, axis, ceil_divide(extent, block)) if block > 0 else (extent,)
    if block < 0 or not prim.same_shape(parameter.shape, wanted):
        raise node.error(
            f"{name} is {parameter.shape}, but axis {axis} of {x.shape} with block_size {block} needs {wanted}"
        )
    if not block:
        return along(parameter, axis, x.ndim)
    blocks = wanted[axis]
    spaced = prim.reshape(parameter, replaced(wanted, axis, blocks, 1))
    copies = prim.broadcast_to(spaced, replaced(wanted, axis, blocks, block))
    return prim.slice_axis(prim.reshape(copies, replaced(wanted, axis, blocks * block)), axis, 0, extent)


def _attribute_dtype(node: OnnxNode, name: str, default: DType) -> DType:
    return node.dtype(code) if (code := node.get(name)) else default


@onnx_operator("QuantizeLinear")
def quantize(node: OnnxNode, x: Value, scale: Value, zero_point: Value | None = None) -> Value:
    node.ignore("saturate")  # It concerns 8-bit floats only.
    dtype = _attribute_dtype(node, "output_dtype", np.dtype(np.uint8) if zero_point is None else zero_point.dtype)
    if dtype.kind not in "iu" or dtype.itemsize > 2 or (zero_point is not None and zero_point.dtype != dtype):
        raise node.error(f"it cannot give {dtype}: the result is an integer of 8 or 16 bits, like the zero point")
    precision = _attribute_dtype(node, "precision", scale.dtype if scale.dtype.kind == "f" else np.dtype(np.float64))
    steps = prim.cast(x, precision) / prim.cast(_spread(node, "the scale", scale, x), precision)
    require_kind(node, "f", steps)
    return saturated(steps, None if zero_point is None else _spread(node, "the zero point", zero_point, x), dtype)


@onnx_operator("DequantizeLinear")
def dequantize(node: OnnxNode, x: Value, scale: Value, zero_point: Value | None = None) -> Value:
    zero_point = None if zero_point is None else _spread(node, "the zero point", zero_point, x)
    real = dequantized(node, x, _spread(node, "the scale", scale, x), zero_point)
    return prim.cast(real, _attribute_dtype(node, "output_dtype", scale.dtype))


def dequantized(node: OnnxNode, x: Value, scale: Value, zero_point: Value | None) -> Value:
    require_kind(node, "f", scale)
    factor = widened(scale)
    return prim.cast(_centred(node, x, zero_point), factor.dtype) * factor


@onnx_operator("DynamicQuantizeLinear")
def quantize_by_range(node: OnnxNode, x: Value) -> list[Value]:
    require_kind(node, "f", x)
    x, byte = prim.stop_gradient(x), np.dtype(np.uint8)
    low, high = prim.minimum(prim.reduce_min(x, range(x.ndim)), 0), prim.maximum(prim.reduce_max(x, range(x.ndim)), 0)
    scale = prim.select(high > low, (high - low) / 255, 1)
    zero_point = saturated(-low / scale, None, byte)
    return [saturated(x / scale, zero_point, byte), scale, zero_point]


def _for_rows(parameter: Value) -> Value:
    """A vector that belongs to the left matrix has one number for each row."""
    if same(parameter.size, 1):
        return prim.reshape(parameter, ())
    return prim.reshape(parameter, (parameter.size, 1)) if parameter.ndim == 1 else parameter


def _centred(node: OnnxNode, x: Value, zero_point: Value | None) -> Value:
    require_kind(node, "iu", x)
    require_one_dtype(node, x, zero_point)
    whole = prim.cast(x, np.int32)
    if zero_point is None:
        return whole
    return whole - stretched(node, "the zero point", prim.cast(zero_point, np.int32), x.shape)


@onnx_operator("MatMulInteger")
def matmul_integer(
    node: OnnxNode, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return matmul(node, _centred(node, a, None if a_zero is None else _for_rows(a_zero)), _centred(node, b, b_zero))


@onnx_operator("QLinearMatMul")
def matmul_quantized(
    node: OnnxNode,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    require_kind(node, "iu", zero)
    sums = matmul_integer(node, a, b, a_zero, b_zero)
    a_scale, b_scale, scale, offset = (
        stretched(
            node, "a scale or zero point", prim.cast(prim.reshape(x, ()) if x.size == 1 else x, np.float32), sums.shape
        )
        for x in (_for_rows(a_scale), b_scale, scale, zero)
    )
    return saturated(prim.cast(sums, np.float32) * (a_scale * b_scale / scale), offset, zero.dtype)
