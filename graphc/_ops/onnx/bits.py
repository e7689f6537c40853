"""Logic, and operations on the bits of numbers."""

import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from graphc._ir import Routine, Value, indexing, prim
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_alike, require_kind
from graphc._ops.onnx.fitting import choice
from graphc_kernels import expr


def inverted(x: Value) -> Value:
    return prim.equal(x, False) if x.dtype == prim.BOOL else -1 - x


def _exclusive_or(a: Value, b: Value) -> Value:
    return prim.not_equal(a, b) if a.dtype == prim.BOOL else (a | b) - (a & b)


_OF_TWO: dict[str, Callable[[Value, Value], Value]] = {"And": operator.and_, "Or": operator.or_, "Xor": _exclusive_or}


@onnx_operator(*_OF_TWO)
def logical(node: OnnxNode, a: Value, b: Value) -> Value:
    require_alike(node, "b", a, b)
    return _OF_TWO[node.op_type](a, b)


@onnx_operator(*(f"Bitwise{name}" for name in _OF_TWO))
def bitwise(node: OnnxNode, a: Value, b: Value) -> Value:
    require_alike(node, "iu", a, b)
    return _OF_TWO[node.op_type.removeprefix("Bitwise")](a, b)


@onnx_operator("Not", "BitwiseNot")
def invert(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "b" if node.op_type == "Not" else "iu", x)
    return inverted(x)


@onnx_operator("BitShift")
def bit_shift(node: OnnxNode, x: Value, places: Value) -> Value:
    require_alike(node, "iu", x, places)
    width, unsigned = 8 * x.dtype.itemsize, np.dtype(f"u{x.dtype.itemsize}")
    # A shift that is too far or negative finds the last entry, and both multiplying and dividing by 0 give 0.
    powers = prim.constant(np.array([*(2**n for n in range(width)), 0], unsigned))
    factor = indexing.gather(powers, [prim.minimum(prim.cast(places, unsigned), width)])
    bits = prim.cast(x, unsigned)
    if choice(node, "direction", "LEFT", "RIGHT") == "LEFT":
        return prim.cast(bits * factor, x.dtype)
    return prim.cast(prim.select(x < 0, inverted(inverted(bits) / factor), bits / factor), x.dtype)


def reinterpreted(x: Value, dtype: DTypeLike) -> Value:
    """The same bits as another dtype of the same size."""
    if x.dtype == dtype or "f" not in (x.dtype.kind, np.dtype(dtype).kind):
        return prim.cast(x, dtype)
    r = Routine("bit cast", parallel=x.size)
    source = r.input(prim.reshape(prim.stop_gradient(x), [x.size]))
    r.output([x.size], dtype)[r.index] = expr.bitcast(source[r.index], dtype)
    return prim.reshape(r.results()[0], x.shape)


@onnx_operator("BitCast")
def bit_cast(node: OnnxNode, x: Value) -> Value:
    dtype = node.dtype(node["to"])
    if dtype.itemsize != x.dtype.itemsize:
        raise node.error(f"{x.dtype} and {dtype} differ in width; use Cast to convert the numbers")
    return reinterpreted(x, dtype)
