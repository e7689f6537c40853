"""Batched products and the transformer operators against einsum."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, normal, outputs

A, B = mx.sym.var("a"), mx.sym.var("b")
HEADS, WIDTH = 2, 3


def parts(x):
    return np.moveaxis(x.reshape(*x.shape[:2], HEADS, -1, WIDTH), 3, 0)


def attend(queries, keys, values):
    scores = np.einsum("qbhd,kbhd->bhqk", queries, keys) / np.sqrt(WIDTH)
    mixed = np.einsum("bhqk,kbhd->qbhd", scores, values)
    return [scores.reshape(-1, *scores.shape[2:]), mixed.reshape(*mixed.shape[:2], -1)]


def test_self_attention():
    scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(A, heads=HEADS)
    symbol = mx.sym.Group([scores, mx.sym.contrib.interleaved_matmul_selfatt_valatt(A, scores, heads=HEADS)])
    check_at_sizes(symbol, lambda x: attend(*parts(x)), lambda n: [normal(n, n - 2, HEADS * 3 * WIDTH)], 1e-4)


def test_cross_attention():
    scores = mx.sym.contrib.interleaved_matmul_encdec_qk(A, B, heads=HEADS)
    symbol = mx.sym.Group([scores, mx.sym.contrib.interleaved_matmul_encdec_valatt(B, scores, heads=HEADS)])
    check_at_sizes(
        symbol,
        lambda q, kv: attend(*parts(q), *parts(kv)),
        lambda n: [normal(n, 2, HEADS * WIDTH), normal(n + 3, 2, HEADS * 2 * WIDTH)],
        1e-4,
    )


def test_batch_dot():
    symbol = mx.sym.batch_dot(A, B, transpose_a=True, transpose_b=True)
    check_at_sizes(symbol, lambda a, b: a.mT @ b.mT, lambda n: [normal(2, n, 3, n), normal(2, n, 4, 3)], 1e-5)


def test_sizes_enter_as_numbers():
    check_at_sizes(mx.sym.contrib.div_sqrt_dim(A), lambda x: x / np.sqrt(x.shape[1]), lambda n: [normal(2, n)], 1e-6)
    symbol = mx.sym.contrib.arange_like(A, start=1, step=0.5, repeat=2, axis=-1)
    check_at_sizes(symbol, lambda x: 1 + np.arange(x.shape[1]) // 2 * 0.5, lambda n: [normal(2, n)])


def test_softmax_leaves_out_what_lies_past_each_length():
    x = normal(3, 4)
    x[:, 3] = np.nan
    (got,) = outputs(mx.sym.softmax(A, B, use_length=True), x, np.array([0, 1, 3], np.int32))
    weights = np.exp(x[2, :3])
    np.testing.assert_allclose(got, [[0] * 4, [1, 0, 0, 0], [*weights / weights.sum(), 0]], atol=1e-6)


def test_features_must_split_into_heads():
    with pytest.raises(mx.MXNetError, match="2 heads of 3 equal parts"):
        mx.sym.contrib.interleaved_matmul_selfatt_qk(A, heads=2).infer_shape(a=(4, 1, 9))
