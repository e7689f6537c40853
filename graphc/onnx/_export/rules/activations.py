"""Activation functions, and softmax with its relatives."""

import functools
from collections.abc import Sequence

from graphc._ir import Value, prim
from graphc._ops import Operator
from graphc._ops.activations import Activation, LeakyReLU, LogSoftmax, Softmax
from graphc._ops.common import along
from graphc._ops.losses import SoftmaxOutput
from graphc._ops.softmax_kin import SoftmaxActivation, Softmin
from graphc._ops.unary import Clip, HardSigmoid
from graphc.onnx._export.builder import Builder, rule
from graphc.onnx._export.rules.common import alike, along_last_axis, float_rule
from graphc_runtime.extents import product

_FUNCTIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "softrelu": "Softplus", "softsign": "Softsign", "tanh": "Tanh"}


@float_rule("Activation")
def activation(b: Builder, op: Activation, data: Value) -> Value:
    return alike(b, _FUNCTIONS[op.act_type], data)


@float_rule("relu", "sigmoid", "softsign")
def function(b: Builder, op: Operator, data: Value) -> Value:
    return alike(b, _FUNCTIONS[op.name], data)


@float_rule("LogisticRegressionOutput")
def logistic_output(b: Builder, op: Operator, data: Value, label: Value) -> Value:
    return alike(b, "Sigmoid", data)


@float_rule("hard_sigmoid")
def hard_sigmoid(b: Builder, op: HardSigmoid, data: Value) -> Value:
    return alike(b, "HardSigmoid", data, alpha=float(op.alpha), beta=float(op.beta))


@float_rule("clip")
def clip(b: Builder, op: Clip, data: Value) -> Value | None:
    if not op.a_min <= op.a_max:  # The lower bound then wins, and in ONNX the upper one.
        return None
    return alike(b, "Clip", data, prim.constant(op.a_min, data.dtype), prim.constant(op.a_max, data.dtype))


@float_rule("LeakyReLU")
def leaky_relu(b: Builder, op: LeakyReLU, data: Value, gamma: Value | None = None) -> Value | None:
    if gamma is not None:
        # ONNX aligns the slopes with the last axes, so a bare vector would follow the width.
        return alike(b, "PRelu", data, gamma if gamma.ndim == data.ndim else along(gamma, 0, data.ndim - 1))
    if op.act_type == "gelu":
        return alike(b, "Gelu", data) if b.opset >= 20 else None
    if op.act_type == "selu":
        return alike(b, "Selu", data)
    slope = (op.lower_bound + op.upper_bound) / 2 if op.act_type == "rrelu" else op.slope
    return alike(b, "Elu" if op.act_type == "elu" else "LeakyRelu", data, alpha=float(slope))


def _softmax(b: Builder, op_type: str, x: Value, axes: Sequence[int]) -> Value:
    (axis,) = axes
    if b.opset >= 13:
        return alike(b, op_type, x, axis=axis)
    # Before that, ONNX normalizes over `axis` and all later axes together.
    return along_last_axis(lambda rows: alike(b, op_type, rows, axis=-1), x, axis)


@rule("softmax")
def softmax(b: Builder, op: Softmax, data: Value, length: Value | None = None) -> Value:
    kept = None if length is None else op.taking_part(data, length)
    return op.normalize(functools.partial(_softmax, b, "Softmax"), data, kept)


@rule("log_softmax")
def log_softmax(b: Builder, op: LogSoftmax, data: Value) -> Value:
    return op.normalize(functools.partial(_softmax, b, "LogSoftmax"), data, None)


@rule("softmin")
def softmin(b: Builder, op: Softmin, data: Value) -> Value:
    return op.normalize(lambda x, axes: _softmax(b, "Softmax", -x, axes), data, None)


@rule("SoftmaxActivation")
def softmax_activation(b: Builder, op: SoftmaxActivation, data: Value) -> Value:
    return _softmax(b, "Softmax", data, [1 if op.mode == "channel" else -1])


@rule("SoftmaxOutput")
def softmax_output(b: Builder, op: SoftmaxOutput, data: Value, label: Value) -> Value:
    axes = op.class_axes(data.ndim)
    if len(axes) == 1:
        return _softmax(b, "Softmax", data, axes)
    rows = prim.reshape(data, (data.shape[0], product(data.shape[1:])))
    return prim.reshape(_softmax(b, "Softmax", rows, [1]), data.shape)
