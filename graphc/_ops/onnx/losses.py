"""The two classification losses. Unlike MXNet's loss heads, they are ordinary functions with ordinary gradients."""

from __future__ import annotations

from graphc._ir import Value, indexing, prim
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import choice, require_floats, require_integers, require_rank, require_shape
from graphc._ops.onnx.normalization import log_softmax


def _checked(node: OnnxNode, x: Value, labels: Value, weights: Value | None) -> Value:
    require_floats(node, input=x, weight=weights)
    require_integers(node, target=labels)
    require_rank(node, "the input", x, 2, None, "(batch, classes and any further axes)")
    require_shape(node, "the target", labels, (x.shape[0], *x.shape[2:]))
    require_shape(node, "the weight", weights, x.shape[1:2])
    return widened(x)


def _loss(node: OnnxNode, logs: Value, labels: Value, weights: Value | None) -> Value:
    labels = prim.cast(labels, prim.INDEX)
    chosen = indexing.take_along(logs, prim.reshape(labels, (labels.shape[0], 1, *labels.shape[1:])), 1)
    shares = prim.full(labels.shape, 1, logs.dtype) if weights is None else indexing.take(widened(weights), labels, 0)
    losses = -prim.reshape(chosen, labels.shape) * shares
    if (ignored := node.get("ignore_index")) is not None:
        losses, shares = (prim.select(prim.equal(labels, ignored), 0, x) for x in (losses, shares))
    reduction, axes = choice(node, "reduction", "mean", "sum", "none"), range(labels.ndim)
    if reduction == "none":
        return losses
    total = prim.reduce_sum(losses, axes)
    return total if reduction == "sum" else total / prim.reduce_sum(shares, axes)


@onnx_operator("NegativeLogLikelihoodLoss")
def negative_log_likelihood(node: OnnxNode, logs: Value, labels: Value, weights: Value | None = None) -> Value:
    return prim.cast(_loss(node, _checked(node, logs, labels, weights), labels, weights), logs.dtype)


@onnx_operator("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(node: OnnxNode, scores: Value, labels: Value, weights: Value | None = None) -> list[Value]:
    logs = log_softmax(_checked(node, scores, labels, weights), [1])
    return [prim.cast(x, scores.dtype) for x in (_loss(node, logs, labels, weights), logs)]
