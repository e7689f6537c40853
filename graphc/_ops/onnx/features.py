"""Operators that prepare features for classical models."""

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.indexing import positions
from graphc_runtime.extents import maximum

_DOMAIN = "ai.onnx.ml"


@onnx_operator("Binarizer", domain=_DOMAIN)
def binarizer(node: OnnxNode, x: Value) -> Value:
    return prim.cast((x if x.dtype.kind == "f" else prim.cast(x, np.float64)) > node["threshold"], x.dtype)


@onnx_operator("ArrayFeatureExtractor", domain=_DOMAIN)
def array_feature_extractor(node: OnnxNode, x: Value, indices: Value) -> Value:
    rows = prim.reshape(x, (1, *x.shape)) if x.ndim == 1 else x
    return indexing.take(rows, positions(node, prim.reshape(indices, (indices.size,)), x.shape[-1]), -1)


def _occurrences(rows: Value, grams: np.ndarray[tuple[int, ...], np.dtype[np.int64]], gap: int) -> Value:
    """How often each row holds each of `grams`, with its items `gap` apart."""
    places = maximum(rows.shape[1] - (grams.shape[1] - 1) * gap, 0)
    if places < 1:
        return prim.full((rows.shape[0], len(grams)), 0, np.float32)
    matches = prim.constant(True)
    for i, items in enumerate(grams.T):
        seen = prim.reshape(prim.slice_axis(rows, 1, i * gap, i * gap + places), (rows.shape[0], places, 1))
        matches = matches & prim.equal(seen, prim.constant(items))
    return prim.reduce_sum(prim.cast(matches, np.float32), [1])


@onnx_operator("TfIdfVectorizer")
def tf_idf(node: OnnxNode, x: Value) -> Value:
    if x.ndim not in (1, 2) or x.dtype.kind != "i" or node["mode"] not in ("TF", "IDF", "TFIDF"):
        raise node.error("it needs a vector or a matrix of integers, and the mode TF, IDF or TFIDF")
    rows = prim.cast(x if x.ndim == 2 else prim.reshape(x, (1, *x.shape)), np.int64)
    lengths, most_skipped = range(node["min_gram_length"], node["max_gram_length"] + 1), node["max_skip_count"]
    parts = []
    for length, items in enumerate(np.split(np.array(node["pool_int64s"], np.int64), node["ngram_counts"][1:]), 1):
        grams = items.reshape(-1, length)
        gaps = range(1, 2 if length == 1 else most_skipped + 2) if length in lengths else ()
        none = prim.full((rows.shape[0], len(grams)), 0, np.float32)
        parts.append(sum((_occurrences(rows, grams, gap) for gap in gaps), none))
    columns = np.array(node["ngram_indexes"], np.int64)
    counts = prim.concat(parts, 1)
    if node["mode"] == "IDF":
        counts = prim.minimum(counts, 1)
    if (weights := node.get("weights")) and node["mode"] != "TF":
        counts = counts * prim.constant(weights, np.float32)
    places = [prim.iota(counts.shape, 0, prim.INDEX), prim.constant(columns)]
    counts = indexing.scatter("add", prim.full((rows.shape[0], columns.max() + 1), 0, np.float32), places, counts)
    return prim.reshape(counts, (*x.shape[:-1], counts.shape[1]))
