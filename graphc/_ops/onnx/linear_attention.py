"""Attention as a recurrence on one (key size, value size) matrix for each head."""

from __future__ import annotations

from graphc._ir import Value, control, prim
from graphc._ops.common import widened
from graphc._ops.onnx.attention import merge_heads, repeat_heads, scaled, split_heads
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import choice, positive, require_floats, require_shape, share
from graphc_runtime.extents import same


def _rates(node: OnnxNode, key: Value, decay: Value | None, beta: Value | None) -> tuple[Value, Value]:
    """What each step keeps of the state, and how much it writes, as heads. A rule without one of them has 1 there."""
    rule = choice(node, "update_rule", "gated_delta", "linear", "gated", "delta")
    batch, heads, length, size = key.shape
    for name, given, word in (("decay", decay, "gated"), ("beta", beta, "delta")):
        if (given is None) == (word in rule):
            raise node.error(f"update_rule {rule!r} {'needs' if given is None else 'takes no'} {name}")
        require_shape(node, name, given, (batch, length, None))
    kept = written = prim.full((batch, 1, length, 1), 1, key.dtype)
    if decay is not None:
        require_shape(node, "decay", decay, (None, None, heads if same(decay.shape[2], heads) else heads * size))
        kept = prim.exp(split_heads(node, "decay", widened(decay), heads))
    if beta is not None:
        require_shape(node, "beta", beta, (None, None, 1 if same(beta.shape[2], 1) else heads))
        written = split_heads(node, "beta", widened(beta), beta.shape[2])
    return kept, written


@onnx_operator("LinearAttention")
def linear_attention(
    node: OnnxNode,
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
) -> list[Value]:
    require_floats(node, query=query, key=key, value=value, decay=decay, beta=beta)
    node.ignore("chunk_size")
    query_heads, key_heads = positive(node, "q_num_heads"), positive(node, "kv_num_heads")
    heads = node.get("v_num_heads") or key_heads
    if heads != key_heads != query_heads:
        raise node.error(f"with v_num_heads, q_num_heads ({query_heads}) must equal kv_num_heads ({key_heads})")
    result_heads = max(heads, query_heads)
    share(node, result_heads, key_heads, "the output has {} heads and kv_num_heads is {}")
    q = repeat_heads(split_heads(node, "query", widened(query), query_heads), result_heads)
    v = split_heads(node, "value", widened(value), heads)
    k = repeat_heads(split_heads(node, "key", widened(key), key_heads), heads)
    batch, _, length, size = q.shape
    require_shape(node, "key", key, (batch, length, key_heads * size))
    require_shape(node, "value", value, (batch, length, None))
    held = (batch, heads, size, v.shape[3])
    require_shape(node, "past_state", past, held)

    def turn(_: Value, states: list[Value], items: list[Value]) -> control.Turn:
        queries = prim.reshape(items[0], (batch, heads, result_heads // heads, size))
        k, v, kept, written = (prim.reshape(x, (*x.shape[:2], 1, x.shape[2])) for x in items[1:])
        state = states[0] * prim.swap_last_axes(kept)
        state += prim.swap_last_axes(k) * (v if beta is None else written * (v - prim.matmul(k, state)))
        return control.Turn([state], [prim.matmul(queries, state), state])

    first = prim.full(held, 0, q.dtype) if past is None else prim.cast(past, q.dtype)
    steps = [prim.transpose(x, (2, 0, 1, 3)) for x in (q, k, v, *_rates(node, k, decay, beta))]
    (last,), (read, history) = control.loop(turn, length, [first], steps)
    result = prim.transpose(prim.reshape(read, (length, batch, result_heads, held[3])), (1, 2, 0, 3))
    result = prim.cast(merge_heads(scaled(result, node["scale"] or None, size)), query.dtype)
    states = last, prim.transpose(history, (1, 0, 2, 3, 4))
    return [result, *(prim.cast(x, (query if past is None else past).dtype) for x in states)]
