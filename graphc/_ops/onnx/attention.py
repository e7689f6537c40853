"""Attention and rotary position embeddings. Heads are (batch, heads, length, head size) throughout."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import (
    require_broadcast,
    require_floats,
    require_integers,
    require_rank,
    require_shape,
    share,
)
from graphc_runtime.extents import Extent, same


def split_heads(node: OnnxNode, name: str, x: Value, heads: Extent) -> Value:
    require_rank(node, name, x, 3, 3, "(batch, length, heads x head size)")
    size = share(node, x.shape[2], heads, name + " has {} features and the number of heads is {}")
    return prim.transpose(prim.reshape(x, (*x.shape[:2], heads, size)), (0, 2, 1, 3))


def merge_heads(x: Value) -> Value:
    batch, heads, length, size = x.shape
    return prim.reshape(prim.transpose(x, (0, 2, 1, 3)), (batch, length, heads * size))


def repeat_heads(x: Value, heads: Extent) -> Value:
    """Repeat each entry of axis 1 in place, until there are `heads`."""
    batch, held, *rest = x.shape
    copies = prim.broadcast_to(prim.reshape(x, (batch, held, 1, *rest)), (batch, held, heads // held, *rest))
    return prim.reshape(copies, (batch, heads, *rest))


def require_heads(node: OnnxNode, query: Value, key: Value, value: Value) -> None:
    require_shape(node, "the key, by heads,", key, (query.shape[0], None, None, query.shape[3]))
    require_shape(node, "the value, by heads,", value, (*key.shape[:3], None))
    share(node, query.shape[1], key.shape[1], "the query has {} heads and the key has {}")


def with_past(node: OnnxNode, name: str, past: Value | None, new: Value) -> Value:
    require_floats(node, input=new, **{name: past})
    require_shape(node, name, past, (*new.shape[:2], None, new.shape[3]))
    return new if past is None else prim.concat([past, new], 2)


def _by_shared_heads(x: Value, shared: Value) -> Value:
    """The product, for which the heads of `x` that use one head of `shared` are rows of one matrix."""
    batch, heads, length, size = x.shape
    rows = prim.reshape(x, (batch, shared.shape[1], heads // shared.shape[1] * length, size))
    return prim.reshape(prim.matmul(rows, shared), (batch, heads, length, shared.shape[3]))


def scaled(x: Value, scale: float | None, size: Extent) -> Value:
    """By default the scale is one over the root of the head `size`."""
    return x * (1 / prim.sqrt(prim.full((), size, x.dtype)) if scale is None else scale)


def scores_of(query: Value, key: Value, scale: float | None) -> Value:
    """(batch, heads, queries, keys), in float32 at least."""
    return scaled(_by_shared_heads(widened(query), prim.swap_last_axes(widened(key))), scale, query.shape[3])


def capped(scores: Value, cap: float) -> Value:
    return prim.tanh(scores / cap) * cap if cap > 0 else scores


def restricted(scores: Value, conditions: Iterable[Value]) -> Value:
    """Minus infinity, except where all conditions hold."""
    conditions = list(conditions)
    return prim.select(functools.reduce(operator.and_, conditions), scores, -math.inf) if conditions else scores


def probabilities(scores: Value) -> Value:
    """Softmax over the keys, but a query that may see none of them gets zeros."""
    top = prim.stop_gradient(prim.reduce_max(scores, [-1], keepdims=True))
    weights = prim.exp(scores - prim.maximum(top, float(np.finfo(scores.dtype).min)))
    result = weights / prim.maximum(prim.reduce_sum(weights, [-1], keepdims=True), 1)  # The top one weighs 1.
    return prim.with_gradient(
        result, [scores], lambda grad, out: [out * (grad - prim.reduce_sum(grad * out, [-1], keepdims=True))]
    )


def mixed(weights: Value, value: Value) -> Value:
    return _by_shared_heads(weights, prim.cast(value, weights.dtype))


def places(scores: Value) -> tuple[Value, Value]:
    """The position of each query and of each key, shaped to broadcast against the scores."""
    queries, keys = (along(prim.iota([scores.shape[axis]], 0, np.int32), axis, 4) for axis in (2, 3))
    return queries, keys


def per_sample(numbers: Value) -> Value:
    """Positions or lengths, one for each sample, shaped to broadcast against scores."""
    return along(prim.cast(numbers, np.int32), 0, 4)


def _as_heads(node: OnnxNode, name: str, x: Value, attribute: str, rank: int) -> Value:
    require_rank(node, name, x, rank, rank, f"of rank {rank}, as Q is")
    if rank == 3:
        return split_heads(node, name, x, node[attribute])
    require_shape(node, name, x, (None, node.get(attribute), None, None))
    return x


def _full_mask(node: OnnxNode, mask: Value, scores: Value) -> Value:
    """A mask that is shorter than the keys hides the rest."""
    if mask.dtype != bool:
        mask = prim.cast(mask, scores.dtype)
    if mask.ndim and not same(missing := scores.shape[3] - mask.shape[-1], 0) and missing > 0:
        high = [0] * (mask.ndim - 1) + [missing]
        mask = prim.pad(mask, [0] * mask.ndim, high, False if mask.dtype == bool else -math.inf)
    require_broadcast(node, "attn_mask", mask, scores.shape)
    return mask


def _visible(node: OnnxNode, scores: Value, past: Extent, lengths: Value | None) -> list[Value]:
    """The conditions on the positions of a query and a key."""
    queries, keys = places(scores)
    queries += past if lengths is None else per_sample(lengths) - scores.shape[2]
    conditions = [] if lengths is None else [keys < per_sample(lengths)]
    if node["is_causal"]:
        conditions.append(keys <= queries)
    for name, distance in {"left_window_size": queries - keys, "right_window_size": keys - queries}.items():
        if (size := node.get(name, -1)) < -1:
            raise node.error(f"{name} is {size}, but must be -1 for no bound, or not negative")
        if size >= 0:
            conditions.append(distance <= min(size, np.iinfo(np.int32).max))
    return conditions


@onnx_operator("Attention")
def attention(
    node: OnnxNode,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
) -> list[Value]:
    require_floats(node, Q=query, K=key)
    require_rank(node, "Q", query, 3, 4, "(batch, length, features) or (batch, heads, length, head size)")
    if (past_key is None) != (past_value is None) or not (past_key is None or lengths is None):
        raise node.error("give past_key and past_value together, and not with nonpad_kv_seqlen")
    require_integers(node, nonpad_kv_seqlen=lengths)
    require_shape(node, "nonpad_kv_seqlen", lengths, query.shape[:1])
    heads = _as_heads(node, "Q", query, "q_num_heads", query.ndim)
    key = with_past(node, "past_key", past_key, _as_heads(node, "K", key, "kv_num_heads", query.ndim))
    value = with_past(node, "past_value", past_value, _as_heads(node, "V", value, "kv_num_heads", query.ndim))
    require_heads(node, heads, key, value)

    raw = scores_of(heads, key, node.get("scale"))
    scores = limited = capped(raw, node["softcap"])
    conditions = _visible(node, raw, 0 if past_key is None else past_key.shape[2], lengths)
    if mask is not None and (mask := _full_mask(node, mask, raw)).dtype == bool:
        conditions.append(mask)
    elif mask is not None:
        scores = prim.select(prim.equal(mask, -math.inf), mask, scores + mask)
    scores = restricted(scores, conditions)
    precise = prim.cast(scores, np.float64) if node.get("softmax_precision") == 11 else scores
    weights = prim.cast(probabilities(precise), scores.dtype)
    result = prim.cast(mixed(weights, value), query.dtype)
    stages, mode = (raw, limited, scores, weights), node["qk_matmul_output_mode"]
    if not 0 <= mode < len(stages):
        raise node.error(f"qk_matmul_output_mode is {mode}, but must be 0, 1, 2 or 3")
    return [merge_heads(result) if query.ndim == 3 else result, key, value, prim.cast(stages[mode], query.dtype)]


@onnx_operator("FlexAttention", domain="ai.onnx.preview")
def flex_attention(node: OnnxNode, query: Value, key: Value, value: Value, *captured: Value) -> Value:
    """Subgraphs may change the scores and the probabilities."""
    require_floats(node, Q=query, K=key, V=value)
    require_rank(node, "Q", query, 4, 4, "(batch, heads, length, head size)")
    require_heads(node, query, key, value)

    def modified(name: str, x: Value) -> Value:
        if name not in node:
            return x
        result: Value = node[name].lower(node.context, [x, *captured])[0]
        require_shape(node, f"the result of {name}", result, x.shape)
        return result

    scores = scores_of(query, key, node.get("scale"))
    if "softmax_precision" in node:
        scores = prim.cast(scores, node.dtype(node["softmax_precision"]))
    weights = prim.cast(probabilities(widened(modified("score_mod", scores))), scores.dtype)
    return prim.cast(mixed(widened(modified("prob_mod", weights)), value), query.dtype)


def rotated(node: OnnxNode, x: Value, cos: Value, sin: Value, interleaved: bool) -> Value:
    """Turn pairs of each head's first features. `cos` and `sin` are (batch or 1, length, pairs)."""
    *leading, size = x.shape
    pairs = cos.shape[2]
    if 2 * pairs > size:
        raise node.error(f"{2 * pairs} features are to be rotated, but a head has only {size}; check cos_cache")
    split, axis = ((pairs, 2), 4) if interleaved else ((2, pairs), 3)
    parts = prim.reshape(widened(prim.slice_axis(x, 3, 0, 2 * pairs)), (*leading, *split))
    first, second = (prim.slice_axis(parts, axis, i, i + 1) for i in range(2))
    cos, sin = (prim.reshape(prim.cast(of, parts.dtype), (of.shape[0], 1, *first.shape[2:])) for of in (cos, sin))
    turned = prim.concat([first * cos - second * sin, first * sin + second * cos], axis)
    turned = prim.cast(prim.reshape(turned, (*leading, 2 * pairs)), x.dtype)
    return turned if same(2 * pairs, size) else prim.concat([turned, prim.slice_axis(x, 3, 2 * pairs, size)], 3)


def angles_at(node: OnnxNode, x: Value, cos: Value, sin: Value, positions: Value) -> tuple[Value, Value]:
    """The rows of both tables at `positions`, which are (batch or 1, length)."""
    require_rank(node, "cos_cache", cos, 2, 2, "(positions, rotated features / 2)")
    require_shape(node, "sin_cache", sin, cos.shape)
    require_integers(node, position_ids=positions)
    require_shape(node, "position_ids", positions, (None, x.shape[2]))
    require_broadcast(node, "position_ids", positions, (x.shape[0], x.shape[2]))
    return indexing.take(cos, positions, 0), indexing.take(sin, positions, 0)


@onnx_operator("RotaryEmbedding")
def rotary_embedding(node: OnnxNode, x: Value, cos: Value, sin: Value, positions: Value | None = None) -> Value:
    require_floats(node, X=x, cos_cache=cos, sin_cache=sin)
    require_rank(node, "X", x, 3, 4, "(batch, length, features) or (batch, heads, length, head size)")
    node.ignore("num_heads")  # Four axes show it.
    heads = split_heads(node, "X", x, node["num_heads"]) if x.ndim == 3 else x
    if positions is not None:
        cos, sin = angles_at(node, heads, cos, sin, positions)
    pairs = share(node, node["rotary_embedding_dim"] or heads.shape[3], 2, "{} features are rotated in groups of {}")
    require_shape(node, "cos_cache, at the positions,", cos, (None, heads.shape[2], pairs))
    require_broadcast(node, "cos_cache", cos, (x.shape[0], heads.shape[2], pairs))
    require_shape(node, "sin_cache", sin, cos.shape)
    result = rotated(node, heads, cos, sin, node["interleaved"])
    return merge_heads(result) if x.ndim == 3 else result
