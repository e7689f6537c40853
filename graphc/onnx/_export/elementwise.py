"""Element-wise primitives as ONNX nodes, in the dtypes for which ONNX Runtime has kernels."""

from typing import Any

import numpy as np

from graphc._ir import DType, Value, prim
from graphc._passes.analysis import uniform_number
from graphc.onnx._export import maths
from graphc.onnx._export.builder import assume, element_type, like, node

_NAMES = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "neg": "Neg", "abs": "Abs", "pow": "Pow"}
_NAMES |= {"maximum": "Max", "minimum": "Min", "equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"}
_NAMES |= {"and": "And", "or": "Or", "select": "Where", "floor": "Floor", "rint": "Round"}
_NAMES |= {name: name.title() for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")}
_FLOAT32_NAMES = {name: name.replace("arc", "a").title() for name in maths.FOR_FLOAT64}


def computed_in(dtype: DType) -> DType:
    """A dtype that holds all values of `dtype`, and has the kernels that the narrow integers and booleans lack."""
    if dtype.kind == "f" or dtype in (np.int64, np.uint64):
        return dtype
    return np.dtype(np.int64 if dtype == np.uint32 else np.int32)


def recomputed(value: Value, old: DType, new: DType) -> Value:
    """The same primitive, on operands that are converted from `old` to `new`."""
    inputs = tuple(_converted(x, new) if x.dtype == old else x for x in value.inputs)
    if value.op == "select":
        inputs = value.inputs[0], *inputs[1:]
    keeps_dtype = value.dtype != old or value.op in prim.COMPARISONS
    result = Value(value.op, inputs, value.attrs, value.shape, value.dtype if keeps_dtype else new)
    return prim.cast(result, value.dtype)


def _converted(x: Value, dtype: DType) -> Value:
    return prim.broadcast_to(prim.cast(unrepeated(x), dtype), x.shape)


def unrepeated(x: Value) -> Value:
    while x.op == "broadcast":
        (x,) = x.inputs
    return x


def broadcasting(op_type: str, value: Value, *operands: Value, **attributes: Any) -> Value:
    """A node in place of `value`, which broadcasts its operands by itself."""
    small = [unrepeated(x) for x in operands]
    shape = tuple(n if any(x.shape[axis] != 1 for x in small) else 1 for axis, n in enumerate(value.shape))
    bare = [_without_leading_ones(x) for x in small]
    if all(x.ndim < len(shape) for x in bare):
        bare[0] = small[0]
    (result,) = node(op_type, bare, [(shape, value.dtype)], **attributes)
    return result if shape == value.shape else Value("broadcast", (result,), None, value.shape, value.dtype)


def _without_leading_ones(x: Value) -> Value:
    while x.op == "reshape" and x.shape == (1,) * (x.ndim - x.inputs[0].ndim) + x.inputs[0].shape:
        (x,) = x.inputs
    return x


def expanded(opset: int, value: Value) -> Value:
    op, operands, dtype = value.op, value.inputs, value.inputs[-1].dtype
    if op == "cast":
        return _cast(value)
    if op == "philox":
        return _random_bits(value)
    if op == "fma":
        return operands[0] * operands[1] + operands[2]
    if op == "not_equal":
        return like(value, "Not", prim.equal(*operands))
    if (same := _unchanged(value)) is not None:
        return same
    if dtype == prim.BOOL and op in ("and", "or", "equal"):
        return broadcasting(_NAMES[op], value, *operands)
    if dtype != computed_in(dtype):
        return recomputed(value, dtype, computed_in(dtype))
    if dtype == np.uint64 and op in ("select", "neg", "and", "or"):
        return recomputed(value, dtype, prim.INDEX)
    if op == "less_equal" and opset < 12:
        return (operands[0] < operands[1]) | prim.equal(*operands)
    if dtype.kind != "f":
        return _of_integers(opset, value)
    if op == "rem":
        return broadcasting("Mod", value, *operands, fmod=1)
    if op in _NAMES:
        return broadcasting(_NAMES[op], value, *operands)
    if op in _FLOAT32_NAMES and dtype != np.float64:
        return broadcasting(_FLOAT32_NAMES[op], value, *operands)
    if dtype == np.float16:
        return recomputed(value, dtype, np.dtype(np.float32))
    return (maths.FOR_FLOAT64 | maths.FOR_ALL)[op](*operands)


def _unchanged(value: Value) -> Value | None:
    """The operand that is the result, where the other is 1, or an integer's 0."""
    if value.op in ("mul", "div", "pow"):
        neutral = 1
    elif value.op in ("add", "sub") and value.dtype.kind != "f":
        neutral = 0
    else:
        return None
    pairs = (value.inputs, value.inputs[::-1])[: 2 if value.op in ("add", "mul") else 1]
    return next((kept for kept, other in pairs if uniform_number(other) == neutral), None)


def _of_integers(opset: int, value: Value) -> Value:
    op, operands = value.op, value.inputs
    a, b = operands[0], operands[-1]
    if op in ("maximum", "minimum") and opset < 12:
        return prim.select(a < b, *((b, a) if op == "maximum" else (a, b)))
    if op == "rem":  # Runtimes compute Mod with the dividend's sign in floating point.
        rest = a - a / b * b
        return rest if uniform_number(b) else prim.select(prim.equal(b, 0), 0, rest)
    if op == "div" and uniform_number(b) in (None, 0, -1):  # A runtime fails on these two divisors, or can.
        odd = prim.equal(b, 0) | prim.equal(b, -1) if b.dtype.kind == "i" else prim.equal(b, 0)
        return prim.select(odd, a * b, broadcasting("Div", value, a, prim.select(odd, 1, b)))
    if op in ("and", "or"):
        if opset >= 18:
            return broadcasting(f"Bitwise{_NAMES[op]}", value, a, b)
        return _common_bits(a, b) if op == "and" else a + b - _common_bits(a, b)
    return broadcasting(_NAMES[op], value, *operands)


def _common_bits(a: Value, b: Value) -> Value:
    """`a & b`, for the opsets that have no such operator."""
    mask, lowest = uniform_number(b), -(1 << a.dtype.itemsize * 8 - 1)
    if isinstance(mask, int) and 0 <= mask < -lowest - 1 and not mask & (mask + 1):
        return like(a, "Mod", a, prim.constant(mask + 1, a.dtype))
    result = prim.select((a < 0) & (b < 0), lowest, prim.zeros_like(a))
    a, b = (prim.select(x < 0, x - lowest, x) for x in (a, b))
    for bit in range(a.dtype.itemsize * 8 - 1):
        first, second = (like(x, "Mod", x / (1 << bit), prim.constant(2, x.dtype)) for x in (a, b))
        result = result + first * second * (1 << bit)
    return result


def plain_cast(x: Value, dtype: DType) -> Value:
    """ONNX's Cast, whose result is undefined for a float that the integer cannot hold."""
    return node("Cast", [x], [(x.shape, dtype)], to=element_type(dtype))[0]


def _cast(value: Value) -> Value:
    (x,), dtype = value.inputs, value.dtype
    if x.op == "broadcast":
        return _converted(x, dtype)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return plain_cast(x, dtype)
    if x.op == "cast" and x.inputs[0].dtype == prim.BOOL:
        return plain_cast(x.inputs[0], dtype)
    whole: DType = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    x, limits = prim.cast(x, np.promote_types(x.dtype, np.float32)), np.iinfo(whole)
    fits = x < -float(limits.min)  # Not so for NaN.
    inside = plain_cast(prim.select(fits, prim.maximum(x, float(limits.min)), 0), whole)
    return prim.cast(prim.select(x >= -float(limits.min), int(limits.max), inside), dtype)


def _random_bits(value: Value) -> Value:
    """The runtime's own generator stands in for ours. Reading the count of calls keeps the draw inside its loop."""
    calls = assume(prim.cast(value.inputs[1], np.float64), value.shape)
    return plain_cast(prim.floor(like(calls, "RandomUniformLike", calls, low=-(2.0**31), high=2.0**31)), value.dtype)
