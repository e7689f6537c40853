"""Filled tensors, ranges, and tensors that describe a shape."""

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.creation import on_diagonal
from graphc._ops.onnx import known
from graphc._ops.onnx.base import OnnxNode, from_extents, onnx_operator
from graphc._ops.onnx.checks import require_kind, require_one_dtype, single, sizes
from graphc._ops.onnx.elementwise import ceil
from graphc_runtime.extents import Extent, ceil_divide


@onnx_operator("ConstantOfShape")
def constant_of_shape(node: OnnxNode, shape: Value) -> Value:
    fill = single(node, "value", prim.constant(node.get("value", np.float32(0))))
    return prim.broadcast_to(fill, sizes(node, "the shape", shape))


@onnx_operator("EyeLike")
def eye_like(node: OnnxNode, x: Value) -> Value:
    if x.ndim != 2:
        raise node.error(f"its input must be a matrix, but has the shape {x.shape}")
    return prim.cast(on_diagonal(x.shape, node["k"]), node.dtype(node["dtype"]) if "dtype" in node else x.dtype)


def _range_length(node: OnnxNode, start: Value, limit: Value, delta: Value) -> Extent:
    if (step := node.known(delta)) is not None and step == 0:
        raise node.error("delta is 0, so the range would never end")
    if start.dtype.kind == "f":
        count = prim.cast(ceil(prim.cast(limit - start, np.float64) / prim.cast(delta, np.float64)), prim.INDEX)
        return node.count(prim.select(prim.equal(delta, 0), 0, prim.maximum(count, 0)))
    if not any(known.depends_on_data(x, node.context) for x in (start, limit, delta)):
        (first,), (last,), (stride,) = map(node.extents, (start, limit, delta))
        span, stride = (last - first, stride) if stride > 0 else (first - last, -stride)
        return ceil_divide(span, stride) if span >= 0 else 0
    start, limit, delta = (prim.cast(x, prim.INDEX) for x in (start, limit, delta))
    distance, pace = prim.select(delta < 0, start - limit, limit - start), prim.absolute(delta)
    return node.count(prim.maximum((distance + pace - 1) / pace, 0))


@onnx_operator("Range")
def arange(node: OnnxNode, start: Value, limit: Value, delta: Value) -> Value:
    require_kind(node, "fiu", start)
    require_one_dtype(node, start, limit, delta)
    dtype, stash = start.dtype, node.dtype(node.get("stash_type", 1))
    start, limit, delta = (
        prim.cast(single(node, name, x), stash if dtype == np.float16 else dtype)
        for name, x in (("start", start), ("limit", limit), ("delta", delta))
    )
    steps = prim.iota([_range_length(node, start, limit, delta)], 0, prim.INDEX)
    return prim.cast(start + prim.cast(steps, start.dtype) * delta, dtype)


@onnx_operator("Shape")
def shape_of(node: OnnxNode, x: Value) -> Value:
    return from_extents(x.shape[node.get("start") : node.get("end")])


@onnx_operator("Size")
def size_of(node: OnnxNode, x: Value) -> Value:
    return prim.full((), x.size, prim.INDEX)


@onnx_operator("Identity")
def identity(node: OnnxNode, x: Value) -> Value:
    return x
