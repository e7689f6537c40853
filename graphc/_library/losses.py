"""The number that a training step reports. MXNet's loss heads send a gradient, and never compute their loss."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._network.network import Network
from graphc._ops import Operator, losses
from graphc._ops.common import positions_in, widened
from graphc_runtime.extents import product, same


def reported_loss(network: Network, values: Mapping[int, Value]) -> Value:
    """The sum over the heads of each one's mean, as float64. `grad_scale` and `normalization` do not count."""
    total = prim.constant(0, np.float64)
    for step in network.steps:
        if step.operator.is_loss:
            data, *label = (values[tensor] for tensor in step.tensors[: step.operator.input_count])
            total += prim.cast(_mean_loss(step.operator, _floats(data), list(map(_floats, label))), np.float64)
    return total


def _floats(x: Value) -> Value:
    return widened(x) if x.dtype.kind == "f" else prim.cast(x, np.float32)


def _sum(x: Value) -> Value:
    return prim.reduce_sum(x, range(x.ndim))


def _mean_loss(head: Operator, data: Value, labels: Sequence[Value]) -> Value:
    if not labels:
        return _sum(data) / data.size
    label = prim.cast(labels[0], data.dtype)
    if isinstance(head, losses.SoftmaxOutput):
        return _cross_entropy(head, data, label)
    if isinstance(head, losses.SVMOutput):
        hit = prim.equal(prim.iota(data.shape, -1), prim.reshape(prim.cast(label, np.int32), (*label.shape, 1)))
        shortfall = composites.relu(head.margin - prim.select(hit, data, -data))
        return _sum(shortfall if head.use_linear else shortfall * shortfall) / label.size
    label = prim.reshape(label, data.shape)
    if isinstance(head, losses.LogisticRegressionOutput):
        return _sum(composites.relu(data) - data * label + prim.log1p(prim.exp(-prim.absolute(data)))) / data.size
    error = data - label
    return _sum(prim.absolute(error) if isinstance(head, losses.MAERegressionOutput) else error * error) / data.size


def _cross_entropy(head: losses.SoftmaxOutput, data: Value, label: Value) -> Value:
    axes = head.class_axes(data.ndim)
    surprise = -composites.log_softmax(data, axes)
    rows = [1 if axis in axes else n for axis, n in enumerate(data.shape)]
    if label.ndim == data.ndim and all(map(same, label.shape, data.shape)):
        return _sum(prim.select(label > 0, label * surprise, 0)) / product(rows)
    first = prim.slice_axis(prim.reshape(prim.cast(label, np.int32), [label.size]), 0, 0, product(rows))
    classes = prim.reshape(first, rows)
    hit = prim.equal(positions_in(data, axes), classes)
    if not head.use_ignore:
        return _sum(prim.select(hit, surprise, 0)) / product(rows)
    counted = prim.not_equal(classes, int(head.ignore_label))
    return _sum(prim.select(hit & counted, surprise, 0)) / prim.maximum(_sum(prim.cast(counted, data.dtype)), 1)
