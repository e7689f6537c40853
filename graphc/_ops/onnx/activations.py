"""Element-wise activation functions. float16 is computed in float32 and rounded once."""

import math
from collections.abc import Callable

from graphc._ir import Value, composites, prim
from graphc._ops.activations import elu, softrelu
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_kind, require_one_dtype, stretched
from graphc._ops.onnx.fitting import choice
from graphc._ops.unary import in_reals, softsign


def gelu(x: Value, approximate: bool = False) -> Value:
    if approximate:
        return 0.5 * x * (1 + prim.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + prim.erf(x * math.sqrt(0.5)))


def _celu(node: OnnxNode, x: Value) -> Value:
    alpha = node["alpha"]
    return prim.select(x > 0, x, alpha * prim.expm1(prim.minimum(x, 0) / alpha))


def _shrink(node: OnnxNode, x: Value) -> Value:
    bias, threshold = node["bias"], node["lambd"]
    return prim.select(x < -threshold, x + bias, prim.select(x > threshold, x - bias, 0))


_FUNCTIONS: dict[str, Callable[[OnnxNode, Value], Value]] = {
    "Celu": _celu,
    "Elu": lambda node, x: elu(x, node["alpha"]),
    "Gelu": lambda node, x: gelu(x, choice(node, "approximate", "none", "tanh") == "tanh"),
    "HardSigmoid": lambda node, x: composites.clip(x * node["alpha"] + node["beta"], 0, 1),
    "HardSwish": lambda node, x: x * composites.clip(x * (1 / 6) + 0.5, 0, 1),
    "LeakyRelu": lambda node, x: prim.select(x < 0, x * node["alpha"], x),
    "Mish": lambda node, x: x * prim.tanh(softrelu(x)),
    "Selu": lambda node, x: elu(x, node["alpha"]) * node["gamma"],
    "Shrink": _shrink,
    "Sigmoid": lambda node, x: composites.sigmoid(x),
    "Softplus": lambda node, x: softrelu(x),
    "Softsign": lambda node, x: softsign(x),
    "Swish": lambda node, x: x * composites.sigmoid(x * node["alpha"]),
    "ThresholdedRelu": lambda node, x: prim.select(x > node["alpha"], x, 0),
}
_GATES = {"GeGLU": "Gelu", "SwiGLU": "Swish"}


@onnx_operator(*_FUNCTIONS)
def activation(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "fiu", x)
    return in_reals(lambda real: _FUNCTIONS[node.op_type](node, real), x)


@onnx_operator(*_GATES)
def gated(node: OnnxNode, gate: Value, x: Value) -> Value:
    require_kind(node, "f", gate)
    require_one_dtype(node, gate, x)
    if not prim.same_shape(gate.shape, x.shape):
        raise node.error(f"its inputs must have one shape, but are {gate.shape} and {x.shape}")
    return prim.cast(_FUNCTIONS[_GATES[node.op_type]](node, widened(gate)) * widened(x), x.dtype)


@onnx_operator("Relu")
def relu(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "fiu", x)
    return composites.relu(x)


@onnx_operator("PRelu")
def parametric_relu(node: OnnxNode, x: Value, slope: Value) -> Value:
    require_kind(node, "fiu", x)
    require_one_dtype(node, x, slope)
    return prim.select(x < 0, x * stretched(node, "slope", slope, x.shape), x)
