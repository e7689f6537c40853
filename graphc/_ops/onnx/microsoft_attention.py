"""The attention operators of the domain `com.microsoft`, with the meaning that ONNX Runtime gives them on a CPU."""

from __future__ import annotations

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import along
from graphc._ops.onnx import attention
from graphc._ops.onnx.attention import merge_heads, per_sample, places, split_heads, with_past
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import (
    positive,
    refuse_attributes,
    refuse_inputs,
    require_broadcast,
    require_floats,
    require_integers,
    require_rank,
    require_scalar,
    require_shape,
    share,
)
from graphc._ops.onnx.microsoft import DOMAIN
from graphc_runtime.extents import Extent, maximum, same

_FEATURES = "(batch, length, features)"


def _cut(x: Value, axis: int, sizes: list[Extent]) -> list[Value]:
    return [prim.slice_axis(x, axis, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]


def _unstacked(x: Value, count: int, axis: int) -> list[Value]:
    return [prim.reshape(part, x.shape[:axis] + x.shape[axis + 1 :]) for part in _cut(x, axis, [1] * count)]


def _unpadded(node: OnnxNode, mask: Value, scores: Value) -> Value:
    """Which keys a padding mask keeps. A vector holds each sample's end, and then perhaps each sample's start."""
    require_integers(node, mask=mask)
    (batch, _, queries, count), (_, keys) = scores.shape, places(scores)
    if mask.ndim != 1:
        require_rank(node, "the mask", mask, 2, 3, "(batch), (2 x batch), (batch, keys) or (batch, queries, keys)")
        require_broadcast(node, "the mask", mask, (batch, count) if mask.ndim == 2 else (batch, queries, count))
        return prim.reshape(mask, (mask.shape[0], *[1] * (4 - mask.ndim), *mask.shape[1:])) > 0
    if same(mask.size, batch):
        return keys < per_sample(mask)
    require_shape(node, "the mask", mask, (2 * batch,))
    ends, starts = map(per_sample, _cut(mask, 0, [batch, batch]))
    return (starts <= keys) & (keys < ends)


def _scores(node: OnnxNode, query: Value, key: Value, value: Value, bias: Value | None, cap: float = 0) -> Value:
    attention.require_heads(node, query, key, value)
    scores = attention.capped(attention.scores_of(query, key, node.get("scale") or None), cap)
    require_broadcast(node, "attention_bias", bias, scores.shape)
    return scores if bias is None else scores + prim.cast(bias, scores.dtype)


def _masked(node: OnnxNode, scores: Value, mask: Value | None, past: Extent) -> Value:
    """Padding lowers a score by a finite amount, so a sample that is all padding still attends to it."""
    penalty = node.get("mask_filter_value", -10000.0)
    if mask is not None:
        scores += prim.select(_unpadded(node, mask, scores), 0, prim.constant(penalty, scores.dtype))
    if not node.get("unidirectional"):
        return scores
    queries, keys = places(scores)
    return attention.restricted(
        scores, [(keys <= queries + past) | prim.equal(prim.full((), scores.shape[2], np.int32), 1)]
    )


def _attended(weights: Value, value: Value) -> Value:
    return merge_heads(prim.cast(attention.mixed(weights, value), value.dtype))


@onnx_operator("Attention", domain=DOMAIN)
def projected_attention(
    node: OnnxNode,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
) -> list[Value]:
    refuse_attributes(node, do_rotary=0, past_present_share_buffer=0)
    node.ignore("rotary_embedding_dim")
    refuse_inputs(node, past_sequence_length=past_length)
    require_floats(node, input=x, weights=weights, bias=bias, past=past)
    require_rank(node, "input", x, 3, 3, _FEATURES)
    require_shape(node, "weights", weights, (x.shape[2], None))
    require_shape(node, "bias", bias, weights.shape[1:])
    require_shape(node, "past", past, (2, None, None, None, None))
    sizes = node.get("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
    if len(sizes) != 3 or min(sizes) < 1 or not same(sum(sizes), weights.shape[1]):
        raise node.error(f"weights has {weights.shape[1]} columns, which are not three parts of the sizes {sizes}")
    projected = prim.matmul(x, weights) if bias is None else prim.matmul(x, weights) + bias
    query, key, value = (split_heads(node, "weights", part, node["num_heads"]) for part in _cut(projected, 2, sizes))
    past_key, past_value = (None, None) if past is None else _unstacked(past, 2, 0)
    key, value = with_past(node, "past", past_key, key), with_past(node, "past", past_value, value)
    scores = _masked(node, _scores(node, query, key, value, score_bias), mask, key.shape[2] - query.shape[2])
    result = _attended(attention.probabilities(scores), value)
    if node.outputs < 2:
        return [result]
    require_shape(node, "the value in present", value, key.shape)
    return [result, prim.concat([prim.reshape(part, (1, *part.shape)) for part in (key, value)], 0)]


def _unpacked(node: OnnxNode, name: str, x: Value, count: int) -> list[Value]:
    require_shape(node, name, x, (None, None, node["num_heads"], count, None))
    return [prim.reshape(part, (*x.shape[:2], x.shape[2] * x.shape[4])) for part in _unstacked(x, count, 3)]


@onnx_operator("MultiHeadAttention", domain=DOMAIN)
def multi_head_attention(
    node: OnnxNode,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_length: Value | None = None,
    indirection: Value | None = None,
) -> list[Value]:
    refuse_inputs(node, past_sequence_length=past_length, cache_indirection=indirection)
    require_floats(node, query=query, key=key, value=value, bias=bias)
    if key is None:
        query, key, value = _unpacked(node, "a query without a key", query, 3)
    elif value is None:
        key, value = _unpacked(node, "a key without a value", key, 2)
    require_rank(node, "query", query, 3, 3, _FEATURES)
    require_rank(node, "value", value, 3, 4, f"{_FEATURES} or (batch, heads, length, head size)")
    heads = positive(node, "num_heads")
    parts = [x if x.ndim == 4 else split_heads(node, "an input", x, heads) for x in (query, key, value)]
    if bias is not None:  # A key and a value that come as heads were projected earlier, bias and all.
        sizes = [heads * x.shape[3] for x in parts]
        require_shape(node, "bias", bias, (sum(sizes),))
        for i, shift in enumerate(_cut(bias, 0, sizes)[: 1 if key.ndim == 4 else 3]):
            parts[i] += prim.reshape(shift, (heads, 1, parts[i].shape[3]))
    key, value = with_past(node, "past_key", past_key, parts[1]), with_past(node, "past_value", past_value, parts[2])
    scores = _masked(node, _scores(node, parts[0], key, value, score_bias), mask, key.shape[2] - parts[1].shape[2])
    return [_attended(attention.probabilities(scores), value), key, value, prim.cast(scores, query.dtype)]


def _positions_from(starts: Value, length: Extent) -> Value:
    """(samples, length), counting up from each sample's start."""
    return prim.reshape(starts, (starts.size, 1)) + prim.iota((1, length), 1, starts.dtype)


@onnx_operator("RotaryEmbedding", domain=DOMAIN)
def rotary_embedding(node: OnnxNode, x: Value, positions: Value, cos: Value, sin: Value) -> Value:
    refuse_attributes(node, is_packed_batching=0, scale=1.0)
    require_floats(node, input=x, cos_cache=cos, sin_cache=sin)
    require_rank(node, "input", x, 3, 4, f"{_FEATURES} or (batch, heads, length, head size)")
    require_rank(node, "cos_cache", cos, 2, 2, "(positions, rotated features / 2)")
    count, rotating, heads = node.get("num_heads"), node.get("rotary_embedding_dim"), x
    if x.ndim == 3:
        count = count or share(node, x.shape[2], 2 * cos.shape[1], "input has {} features and cos_cache rotates {}")
        heads = split_heads(node, "input", x, count)
    if positions.ndim < 2:
        require_scalar(node, "position_ids, unless it is (batch, length),", positions)
        positions = _positions_from(positions, heads.shape[2])
    cos, sin = attention.angles_at(node, heads, cos, sin, positions)
    if not 0 < (pairs := (rotating or heads.shape[3]) // 2) <= cos.shape[2]:
        raise node.error(f"cos_cache has {cos.shape[2]} columns, but {pairs} pairs of features are to be rotated")
    cos, sin = (prim.slice_axis(table, 2, 0, pairs) for table in (cos, sin))
    result = attention.rotated(node, heads, cos, sin, node.get("interleaved"))
    return merge_heads(result) if x.ndim == 3 else result


def _cache(node: OnnxNode, name: str, past: Value | None, new: Value, starts: Value, total: Extent) -> Value:
    """Each sample's past up to its start, then the `new` entries, then zeros. A longer past keeps its length."""
    require_floats(node, query=new, **{name: past})
    require_shape(node, name, past, (*new.shape[:2], None, new.shape[3]))
    shape = (*new.shape[:2], total if past is None else maximum(past.shape[2], total), new.shape[3])
    place = prim.iota(shape, 2)
    written = indexing.take_along(new, place - starts, 2)
    written = prim.select((place >= starts) & (place < starts + new.shape[2]), written, 0)
    return written if past is None else prim.select(place < starts, indexing.take_along(past, place, 2), written)


def _with_sinks(node: OnnxNode, scores: Value, sinks: Value | None) -> Value:
    """The probabilities, if each head also has a key of a fixed score whose value is zero."""
    require_shape(node, "head_sink", sinks, scores.shape[1:2])
    if node.get("smooth_softmax") != 1 and sinks is None:
        return attention.probabilities(scores)
    sink = prim.constant(0, scores.dtype) if sinks is None else along(prim.cast(sinks, scores.dtype), 1, 4)
    extended = prim.concat([scores, prim.broadcast_to(sink, (*scores.shape[:3], 1))], 3)
    return prim.slice_axis(attention.probabilities(extended), 3, 0, scores.shape[3])


def _grouped_heads(node: OnnxNode, query: Value, key: Value | None, value: Value | None) -> list[Value]:
    counts: list[Extent] = [positive(node, "num_heads"), *[positive(node, "kv_num_heads")] * 2]
    if key is None and value is None:
        return _cut(split_heads(node, "the packed query", query, sum(counts)), 1, counts)
    if key is None or value is None:
        raise node.error("give key and value together, or pack both into query")
    inputs = {"query": query, "key": key, "value": value}
    return [split_heads(node, name, x, count) for (name, x), count in zip(inputs.items(), counts, strict=True)]


@onnx_operator("GroupQueryAttention", domain=DOMAIN)
def group_query_attention(
    node: OnnxNode,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Value,
    total_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    positions: Value | None = None,
    score_bias: Value | None = None,
    sinks: Value | None = None,
    *others: Value | None,
) -> list[Value]:
    """A first prompt is padded on the right. Later tokens go after each sample's own past."""
    refuse_attributes(node, qk_output=0, sliding_window_cache=0, causal=1, k_quant_type="NONE", v_quant_type="NONE")
    names = ("k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens")
    refuse_inputs(node, **dict(zip(names, others, strict=False)))
    require_floats(node, query=query, key=key, value=value, cos_cache=cos, sin_cache=sin)
    require_integers(node, seqlens_k=last_places, total_sequence_length=total_length)
    require_scalar(node, "total_sequence_length", total_length)
    query, key, value = _grouped_heads(node, query, key, value)
    batch, _, length, _ = query.shape
    require_shape(node, "the key, by heads,", key, (batch, None, length, None))
    require_shape(node, "the value, by heads,", value, key.shape)
    require_shape(node, "seqlens_k", prim.reshape(last_places, [last_places.size]), (batch,))
    ends = per_sample(last_places) + 1
    starts, interleaved = prim.maximum(ends - length, 0), node.get("rotary_interleaved")
    if node.get("do_rotary"):
        if cos is None or sin is None:
            raise node.error("do_rotary needs the inputs cos_cache and sin_cache")
        angles = attention.angles_at(
            node, query, cos, sin, _positions_from(starts, length) if positions is None else positions
        )
        query, key = (attention.rotated(node, x, *angles, interleaved) for x in (query, key))
    total = node.count(prim.maximum(prim.reshape(prim.cast(total_length, prim.INDEX), ()), 0))
    key = _cache(node, "past_key", past_key, key, starts, total)
    value = _cache(node, "past_value", past_value, value, starts, total)
    if score_bias is not None:
        require_shape(node, "attention_bias", score_bias, (None, None, length, None))
        score_bias = indexing.take(score_bias, prim.iota(key.shape[2:3], 0), 3)
    scores = _scores(node, query, key, value, score_bias, node.get("softcap", 0))
    queries, keys = places(scores)
    conditions = [keys <= queries + starts, keys < ends]
    if (window := node.get("local_window_size", -1)) > 0:
        conditions.append(queries + starts - keys < window)
    return [_attended(_with_sinks(node, attention.restricted(scores, conditions), sinks), value), key, value]
