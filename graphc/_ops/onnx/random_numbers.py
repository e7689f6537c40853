"""Random tensors and Dropout.

A node without a `seed` draws new numbers on each run. One with a seed draws the same on each run, as in ONNX's
reference. ONNX names no generator, so the numbers themselves differ between runtimes.
"""

import numpy as np

from graphc._ir import DType, Shape, Value, composites, prim
from graphc._ops import distributions
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_kind, single, sizes
from graphc._ops.operator import Lowering


def _source(node: OnnxNode) -> Lowering:
    if "seed" not in node:
        return node.context
    return Lowering(node.context.is_train, prim.constant(np.array([node["seed"], 0], np.float64).view(np.int64)))


def _shape_and_dtype(node: OnnxNode, like: Value | None) -> tuple[Shape, DType]:
    dtype = node.dtype(node["dtype"]) if like is None or "dtype" in node else like.dtype
    if dtype.kind != "f":
        raise node.error(f"it draws floating-point numbers, not {dtype}; set dtype")
    return sizes(node, "shape", None) if like is None else like.shape, dtype


@onnx_operator("RandomUniform", "RandomUniformLike")
def uniform(node: OnnxNode, like: Value | None = None) -> Value:
    low, high = prim.constant(node["low"]), prim.constant(node["high"])
    return distributions.uniform(_source(node), *_shape_and_dtype(node, like), low, high)


@onnx_operator("RandomNormal", "RandomNormalLike")
def normal(node: OnnxNode, like: Value | None = None) -> Value:
    mean, deviation = prim.constant(node["mean"]), prim.constant(node["scale"])
    return distributions.normal(_source(node), *_shape_and_dtype(node, like), mean, deviation)


@onnx_operator("Bernoulli")
def bernoulli(node: OnnxNode, chance: Value) -> Value:
    require_kind(node, "f", chance)
    happens = distributions.unit(_source(node), chance.shape, chance.dtype) < widened(chance)
    return prim.cast(happens, node.dtype(node["dtype"]) if "dtype" in node else chance.dtype)


@onnx_operator("Multinomial")
def multinomial(node: OnnxNode, logits: Value) -> Value:
    require_kind(node, "f", logits)
    if logits.ndim != 2 or node["sample_size"] < 0:
        raise node.error(
            f"it cannot draw {node['sample_size']} classes from {logits.shape}, which must be (batch, classes)"
        )
    chosen = distributions.categories(_source(node), composites.softmax(widened(logits), [1]), node["sample_size"])
    return prim.cast(chosen, node.dtype(node["dtype"]))


@onnx_operator("Dropout")
def dropout(node: OnnxNode, x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    """From opset 12 the graph says whether to drop. Before that, it drops whenever the model is trained."""
    require_kind(node, "f", x)
    source, mask_dtype = _source(node), prim.BOOL if node.opset >= 10 else x.dtype
    ratio = prim.constant(node.get("ratio", 0.5)) if ratio is None else single(node, "ratio", ratio)
    if training is None:
        training = prim.constant(node.opset < 12 and node.context.is_train)
    training = prim.cast(single(node, "training_mode", training), prim.BOOL)
    if (is_on := node.known(training)) is not None and not is_on:
        return [x, prim.full(x.shape, 1, mask_dtype)]
    if (fixed := node.known(ratio)) is not None and not 0 <= fixed < 1:
        raise node.error(f"ratio is {fixed}, but must be at least 0 and below 1")
    chance, wide = prim.select(training, prim.stop_gradient(ratio), 0), widened(x)
    kept = source.uniform(x.shape) >= prim.cast(chance, np.float32)
    result = prim.select(kept, wide * (1 / (1 - prim.cast(chance, wide.dtype))), 0)
    return [prim.cast(result, x.dtype), prim.cast(kept, mask_dtype)]
