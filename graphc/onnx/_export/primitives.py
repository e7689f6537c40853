"""One step from a primitive towards ONNX: an equal Value made of ONNX nodes and simpler primitives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add, mul

import numpy as np

from graphc._ir import Value, prim
from graphc._ir.compound import COMPOUND
from graphc._passes.legalize import _of_nothing
from graphc.onnx._export import elementwise, gathering, images, irregular, loops, views
from graphc.onnx._export.builder import Measured, assume, like, node, vector
from graphc_runtime.extents import Atom, Dimension, Extent, Extremum, Quotient, Symbolic, never_negative


@dataclass(frozen=True)
class Target:
    opset: int
    axes: Mapping[Dimension, Value]
    """Each named axis, as an int64 scalar."""
    compounds: dict[Value, Sequence[Value] | None] = field(default_factory=dict)
    """The results of the loops and routines that were expanded."""


def _iota(opset: int, value: Value) -> Value:
    bounds = [_scalar(n) for n in (0, value.shape[0], 1)]
    return prim.cast(node("Range", bounds, [(value.shape, prim.INDEX)])[0], value.dtype)


def _first_input(opset: int, value: Value) -> Value:
    return value.inputs[0]


_EXPANSIONS: dict[str, Callable[[int, Value], Value]] = {
    **dict.fromkeys(prim.ELEMENTWISE, elementwise.expanded),
    **dict.fromkeys(("assume", "stop_gradient", "with_gradient"), _first_input),
    "iota": _iota,
    "reshape": views.reshape,
    "transpose": views.transpose,
    "broadcast": views.broadcast,
    "slice": views.sliced,
    "embed": views.embed,
    "concat": views.concat,
    "reduce": views.reduce,
    "gather": gathering.gather,
    "scatter": gathering.scatter,
    "matmul": images.matmul,
    "conv": images.conv,
    "conv_input_grad": images.conv_input_grad,
    "conv_weight_grad": images.conv_weight_grad,
    "pool": images.pool,
    "unpool": images.unpool,
    "pool_choice": images.pool_choice,
}


def expanded(target: Target, value: Value) -> Value:
    """It gives `value` back if ONNX cannot express it."""
    if 0 in value.shape:
        blank = np.zeros([n if isinstance(n, int) else 1 for n in value.shape], value.dtype)
        return like(value, "Expand", blank, vector(value.shape))
    if value.op == "extent":
        return _extent(target, value.attrs)
    if value.op == "result":
        (call,) = value.inputs
        assert call.op in COMPOUND
        if call not in target.compounds:
            target.compounds[call] = (loops if call.op == "loop" else irregular).results_of(call)
        results = target.compounds[call]
        return value if results is None else assume(results[value.attrs], value.shape)
    if _EXPANSIONS[value.op] is not _first_input and any(0 in x.shape for x in value.inputs):
        return _of_nothing(value)
    return _EXPANSIONS[value.op](target.opset, value)


def _scalar(n: Extent) -> Value:
    return prim.full((), n, prim.INDEX)


def _extent(target: Target, n: Symbolic) -> Value:
    if not isinstance(n, Atom):
        return reduce(add, (reduce(mul, [*map(_scalar, atoms), _scalar(factor)]) for atoms, factor in n.terms.items()))
    if isinstance(n, Extremum):
        return (prim.maximum if n.larger else prim.minimum)(*map(_scalar, n.operands))
    if isinstance(n, Quotient):
        dividend, divisor = map(_scalar, n.operands)
        if not never_negative(n.operands[1] - 1):
            divisor = prim.maximum(divisor, 1)
        if not never_negative(n.operands[0]):  # Div truncates, and Mod has the divisor's sign.
            dividend = dividend - like(dividend, "Mod", dividend, divisor)
        return like(dividend, "Div", dividend, divisor)
    assert isinstance(n, Dimension)
    source = n.source if isinstance(n, Measured) else target.axes[n]
    assert source is not None
    return source
