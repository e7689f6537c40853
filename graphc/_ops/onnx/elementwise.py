"""Element-wise arithmetic, comparisons and conversions."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from graphc._ir import DType, Value, prim
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import common_shape, require_alike, require_kind, require_one_dtype, single
from graphc._ops.unary import in_reals


def ceil(x: Value) -> Value:
    return -prim.floor(-x)


def _sign(x: Value) -> Value:
    return prim.stop_gradient(prim.select(x > 0, 1 + prim.zeros_like(x), prim.select(x < 0, -1, x)))


_OF_REALS: dict[str, Callable[[Value], Value]] = {
    "Acos": prim.arccos,
    "Acosh": prim.arccosh,
    "Asin": prim.arcsin,
    "Asinh": prim.arcsinh,
    "Atan": prim.arctan,
    "Atanh": prim.arctanh,
    "Ceil": ceil,
    "Cos": prim.cos,
    "Cosh": prim.cosh,
    "Erf": prim.erf,
    "Exp": prim.exp,
    "Expm1": prim.expm1,
    "Floor": prim.floor,
    "Log": prim.log,
    "Log1p": prim.log1p,
    "Reciprocal": lambda x: 1 / x,
    "Round": prim.rint,
    "Sin": prim.sin,
    "Sinh": prim.sinh,
    "Sqrt": prim.sqrt,
    "Tan": prim.tan,
    "Tanh": prim.tanh,
}
_OF_NUMBERS: dict[str, Callable[..., Value]] = {
    "Abs": prim.absolute,
    "Neg": operator.neg,
    "Sign": _sign,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
_OF_MANY: dict[str, Callable[[Value, Value], Value]] = {"Max": prim.maximum, "Min": prim.minimum, "Sum": operator.add}


@onnx_operator(*_OF_REALS)
def real_function(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "fiu", x)
    return in_reals(_OF_REALS[node.op_type], x)


@onnx_operator("Abs", "Neg", "Sign")
def of_one_number(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "fiu", x)
    return _OF_NUMBERS[node.op_type](x)


@onnx_operator("Add", "Sub", "Mul", "Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def of_two_numbers(node: OnnxNode, a: Value, b: Value) -> Value:
    require_alike(node, "fiu", a, b)
    return _OF_NUMBERS[node.op_type](a, b)


@onnx_operator(*_OF_MANY)
def of_many_numbers(node: OnnxNode, first: Value, *others: Value) -> Value:
    require_alike(node, "fiu", first, *others)
    return functools.reduce(_OF_MANY[node.op_type], others, first)


@onnx_operator("Mean")
def mean(node: OnnxNode, first: Value, *others: Value) -> Value:
    require_alike(node, "f", first, *others)
    total = functools.reduce(operator.add, map(widened, others), widened(first))
    return prim.cast(total / (1 + len(others)), first.dtype)


@onnx_operator("Equal")
def equal(node: OnnxNode, a: Value, b: Value) -> Value:
    require_one_dtype(node, a, b)
    common_shape(node, a.shape, b.shape)
    return prim.equal(a, b)


@onnx_operator("Where")
def where(node: OnnxNode, condition: Value, if_true: Value, if_false: Value) -> Value:
    require_kind(node, "b", condition)
    require_one_dtype(node, if_true, if_false)
    common_shape(node, condition.shape, if_true.shape, if_false.shape)
    return prim.select(condition, if_true, if_false)


def floor_remainder(a: Value, b: Value) -> Value:
    """The remainder with the sign of the divisor."""
    rest = prim.remainder(a, b)
    rest = prim.select(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)
    if a.dtype.kind != "f":
        return rest
    return prim.select(prim.equal(rest, 0), prim.select(b < 0, -0.0, prim.zeros_like(rest)), rest)


@onnx_operator("Mod")
def mod(node: OnnxNode, a: Value, b: Value) -> Value:
    require_alike(node, "fiu", a, b)
    return prim.remainder(a, b) if node["fmod"] else floor_remainder(a, b)


def _whole_power(base: Value, exponent: Value) -> Value:
    """Exact, by repeated squaring. Beyond 63 all but 0, 1 and -1 overflow, so only the exponent's parity counts."""
    exponent = prim.cast(exponent, np.int64)
    bits = prim.select((exponent < 0) | (exponent > 63), (exponent & 1) + 62, exponent)
    result, square = prim.full((), 1, base.dtype), base
    for place in range(6):
        result, square = prim.select(prim.not_equal(bits & 2**place, 0), result * square, result), square * square
    return prim.select((exponent < 0) & prim.not_equal(prim.absolute(base), 1), 0, result)


@onnx_operator("Pow")
def power(node: OnnxNode, base: Value, exponent: Value) -> Value:
    require_kind(node, "fiu", base, exponent)
    shape = common_shape(node, base.shape, exponent.shape)
    if exponent.size == 1 and (fixed := node.known(exponent)) is not None and fixed.item() in (2, 3):
        product = functools.reduce(operator.mul, [widened(base)] * int(fixed.item()))
        return prim.broadcast_to(prim.cast(product, base.dtype), shape)
    if base.dtype.kind == "f":
        wide = widened(base)
        return prim.cast(prim.power(wide, prim.cast(exponent, wide.dtype)), base.dtype)
    if exponent.dtype.kind != "f":
        return _whole_power(base, exponent)
    # A power that is whole must not be truncated to the number below, for an error in its last bits.
    real = prim.power(prim.cast(base, np.float64), prim.cast(exponent, np.float64))
    nearest = prim.rint(real)
    return prim.cast(
        prim.select(prim.absolute(real - nearest) <= prim.absolute(real) * 2.0**-46, nearest, real), base.dtype
    )


@onnx_operator("Clip")
def clip(node: OnnxNode, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    require_kind(node, "fiu", x)
    require_one_dtype(node, x, low, high)
    # Where the bounds cross, the upper one wins.
    for name, bound, limit in (("min", low, prim.maximum), ("max", high, prim.minimum)):
        if bound is not None:
            x = limit(x, single(node, name, bound))
        elif name in node:
            x = limit(x, node[name])
    return x


@onnx_operator("IsNaN")
def is_nan(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "f", x)
    return prim.not_equal(x, x)


@onnx_operator("IsInf")
def is_infinite(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "f", x)
    positive, negative = bool(node["detect_positive"]), bool(node["detect_negative"])
    return (prim.equal(x, math.inf) & positive) | (prim.equal(x, -math.inf) & negative)


def _converted(node: OnnxNode, x: Value, dtype: DType) -> Value:
    node.ignore("saturate", "round_mode")  # They concern 8-bit floats only.
    if x.dtype in (np.float32, np.float64) and dtype == np.uint64:  # The primitive stops at the largest int64.
        return prim.select(x < 2.0**63, prim.cast(x, dtype), prim.cast(x * 0.5, dtype) * 2)
    return prim.cast(x, dtype)


@onnx_operator("Cast")
def cast(node: OnnxNode, x: Value) -> Value:
    return _converted(node, x, node.dtype(node["to"]))


@onnx_operator("CastLike")
def cast_like(node: OnnxNode, x: Value, like: Value) -> Value:
    return _converted(node, x, like.dtype)
