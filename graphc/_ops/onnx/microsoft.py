"""The normalizations, activations and products that ONNX Runtime's optimizer fuses, in the domain `com.microsoft`."""

from __future__ import annotations

import math

import numpy as np

from graphc._ir import Value, composites, indexing, prim
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import require_broadcast, require_floats, require_integers, require_rank, require_shape
from graphc._ops.onnx.normalization import affine, standardized, unit_root_mean_square
from graphc_runtime.extents import same

DOMAIN = "com.microsoft"
_EPSILON = 1e-12


def _biased(node: OnnxNode, x: Value, bias: Value | None) -> Value:
    require_floats(node, input=x, bias=bias)
    require_shape(node, "bias", bias, x.shape[-1:])
    return widened(x) if bias is None else widened(x) + widened(bias)


@onnx_operator("Gelu", "BiasGelu", domain=DOMAIN)
def gelu(node: OnnxNode, data: Value, bias: Value | None = None) -> Value:
    x = _biased(node, data, bias)
    return prim.cast(0.5 * x * (1 + prim.erf(x * math.sqrt(0.5))), data.dtype)


@onnx_operator("FastGelu", domain=DOMAIN)
def fast_gelu(node: OnnxNode, data: Value, bias: Value | None = None) -> Value:
    x = _biased(node, data, bias)
    return prim.cast(0.5 * x * (1 + prim.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))), data.dtype)


@onnx_operator("QuickGelu", domain=DOMAIN)
def quick_gelu(node: OnnxNode, data: Value) -> Value:
    x = _biased(node, data, None)
    return prim.cast(x * composites.sigmoid(x * node.get("alpha", 1.702)), data.dtype)


def _as_matrices(node: OnnxNode, x: Value, name: str) -> Value:
    """transBatch moves the first axis to the rows, and then trans swaps the last two. A vector stays as it is."""
    require_rank(node, name, x, 1, None, "a vector or matrices")
    rows_first, swapped = node.get(f"transBatch{name}"), node.get(f"trans{name}")
    if x.ndim == 1:
        return prim.reshape(x, (1, x.size) if name == "A" else (x.size, 1))
    x = prim.transpose(x, (*range(1, x.ndim - 1), 0, x.ndim - 1)) if rows_first else x
    return prim.swap_last_axes(x) if swapped else x


@onnx_operator("FusedMatMul", "TransposeMatMul", domain=DOMAIN)
def fused_matmul(node: OnnxNode, a: Value, b: Value) -> Value:
    require_floats(node, A=a, B=b)
    left, right = _as_matrices(node, a, "A"), _as_matrices(node, b, "B")
    batches = zip(left.shape[-3::-1], right.shape[-3::-1], strict=False)
    if not same(left.shape[-1], right.shape[-2]) or not all(1 in (n, m) or same(n, m) for n, m in batches):
        raise node.error(f"after the transposes A is {left.shape} and B is {right.shape}, which cannot be multiplied")
    result = prim.matmul(left, right) * node.get("alpha", 1.0)
    *batch, rows, columns = result.shape
    return prim.reshape(result, [*batch, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)])


def _with_skip(node: OnnxNode, x: Value, skip: Value, gamma: Value, bias: Value | None) -> Value:
    require_floats(node, input=x, skip=skip)
    require_rank(node, "input", x, 2, 3, "(batch, length, features) or (tokens, features)")
    require_broadcast(node, "skip", skip, x.shape)
    require_shape(node, "gamma", gamma, x.shape[-1:])
    return _biased(node, x, bias) + widened(skip)


@onnx_operator("SkipLayerNormalization", domain=DOMAIN)
def skip_layer_normalization(
    node: OnnxNode, x: Value, skip: Value, gamma: Value, beta: Value | None = None, bias: Value | None = None
) -> list[Value]:
    total = _with_skip(node, x, skip, gamma, bias)
    require_shape(node, "beta", beta, gamma.shape)
    unit, mean, inverse = standardized(total, [x.ndim - 1], node.get("epsilon", _EPSILON))
    return [prim.cast(affine(unit, gamma, beta), x.dtype), mean, inverse, prim.cast(total, x.dtype)]


@onnx_operator("SkipSimplifiedLayerNormalization", domain=DOMAIN)
def skip_rms_normalization(
    node: OnnxNode, x: Value, skip: Value, gamma: Value, bias: Value | None = None
) -> list[Value]:
    total = _with_skip(node, x, skip, gamma, bias)
    unit, inverse = unit_root_mean_square(total, [x.ndim - 1], node.get("epsilon", _EPSILON))
    return [prim.cast(affine(unit, gamma, None), x.dtype), prim.zeros_like(inverse), inverse, prim.cast(total, x.dtype)]


@onnx_operator("EmbedLayerNormalization", domain=DOMAIN)
def embed_layer_normalization(
    node: OnnxNode,
    words: Value,
    segments: Value | None,
    word_table: Value,
    position_table: Value,
    segment_table: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    positions: Value | None = None,
) -> list[Value]:
    require_floats(node, word_embedding=word_table, position_embedding=position_table, segment_embedding=segment_table)
    require_integers(node, input_ids=words, segment_ids=segments, mask=mask, position_ids=positions)
    require_rank(node, "input_ids", words, 2, 2, "(batch, length)")
    require_rank(node, "gamma", gamma, 1, 1, "a vector")
    require_shape(node, "beta", beta, gamma.shape)
    require_shape(node, "mask", mask, words.shape)
    if (segments is None) != (segment_table is None):
        raise node.error("give segment_ids and segment_embedding together")
    node.ignore("mask_index_type")  # It says whether the second output is meant to be read.

    def embedded(name: str, ids: Value, table: Value) -> Value:
        require_broadcast(node, f"{name}_ids", ids, words.shape)
        require_shape(node, f"{name}_embedding", table, (None, gamma.size))
        return widened(indexing.take(table, ids, 0))

    total = embedded("word", words, word_table)
    total += embedded("position", prim.iota(words.shape[1:], 0) if positions is None else positions, position_table)
    if positions is None and words.shape[1] > position_table.shape[0]:
        raise node.error(
            f"the input has {words.shape[1]} tokens, but the model only {position_table.shape[0]} positions"
        )
    if segments is not None and segment_table is not None:
        total += embedded("segment", segments, segment_table)
    unit, *_ = standardized(total, [2], node.get("epsilon", _EPSILON))
    counted = prim.full(words.shape, 0, np.int32) if mask is None else prim.cast(prim.equal(mask, 1), np.int32)
    result, total = (prim.cast(x, word_table.dtype) for x in (affine(unit, gamma, beta), total))
    return [result, prim.reduce_sum(counted, [1]), total]
