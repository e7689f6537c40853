"""Reductions over axes, and running ones along an axis. float16 is computed in float32 and rounded once."""

import math
import operator
from collections.abc import Callable

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.common import first_position_of, in_floats, widened
from graphc._ops.layout import flipped
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import named_axes, require_kind, single
from graphc._ops.reductions import euclidean_norm
from graphc._ops.slots import replaced
from graphc._ops.sorting import cumsum, running
from graphc_kernels import expr
from graphc_kernels.expr import Expr
from graphc_runtime.extents import same


def _sum(x: Value, axes: list[int]) -> Value:
    return prim.reduce_sum(x, axes, keepdims=True)


def _mean(x: Value, axes: list[int]) -> Value:
    return prim.reduce_mean(x if x.dtype.kind == "f" else prim.cast(x, f"{x.dtype.kind}8"), axes, keepdims=True)


def _extreme(kind: str, x: Value, axes: list[int]) -> Value:
    def gradient(grad: Value, out: Value) -> list[Value]:
        wins = prim.equal(x, out)
        return [prim.select(wins, grad / _sum(prim.cast(wins, x.dtype), axes), 0)]  # Ties share it.

    result = prim.reduce(kind, x, axes, keepdims=True)
    return prim.with_gradient(result, [x], gradient) if x.dtype.kind == "f" else result


def _log_sum_exp(x: Value, axes: list[int]) -> Value:
    largest = prim.stop_gradient(prim.reduce_max(x, axes, keepdims=True))
    shift = prim.select(prim.absolute(largest) < math.inf, largest, 0)
    return prim.log(_sum(prim.exp(x - shift), axes)) + shift


# Each keeps the axes.
_REDUCTIONS: dict[str, Callable[[Value, list[int]], Value]] = {
    "ReduceL1": lambda x, axes: _sum(prim.absolute(x), axes),
    "ReduceL2": lambda x, axes: in_floats(lambda real: euclidean_norm(real, axes), x),
    "ReduceLogSum": lambda x, axes: in_floats(prim.log, _sum(x, axes)),
    "ReduceLogSumExp": lambda x, axes: in_floats(lambda real: _log_sum_exp(real, axes), x),
    "ReduceMax": lambda x, axes: _extreme("maximum", x, axes),
    "ReduceMean": _mean,
    "ReduceMin": lambda x, axes: _extreme("minimum", x, axes),
    "ReduceProd": lambda x, axes: prim.reduce("mul", x, axes, keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


def _finished(node: OnnxNode, result: Value, axes: list[int]) -> Value:
    return prim.reshape(result, [n for axis, n in enumerate(result.shape) if node["keepdims"] or axis not in axes])


@onnx_operator(*_REDUCTIONS)
def reduce(node: OnnxNode, x: Value, axes: Value | None = None) -> Value:
    if node.op_type not in ("ReduceMax", "ReduceMin"):
        require_kind(node, "fiu", x)
    node.ignore("keepdims")  # With no axes to reduce, it is not read.
    unnamed = [] if node.get("noop_with_empty_axes") else list(range(x.ndim))
    chosen = named_axes(node, axes, x.ndim) or unnamed
    return _finished(node, prim.cast(_REDUCTIONS[node.op_type](widened(x), chosen), x.dtype), chosen)


@onnx_operator("ArgMax", "ArgMin")
def position_of_extreme(node: OnnxNode, x: Value) -> Value:
    axis, from_end = node.axis(node["axis"], x.ndim), node.get("select_last_index")
    if same(x.shape[axis], 0):
        raise node.error(f"axis {axis} of the shape {x.shape} is empty, so no position can be chosen")
    x = prim.stop_gradient(x)
    extreme = prim.reduce("maximum" if node.op_type == "ArgMax" else "minimum", x, [axis], keepdims=True)
    found = prim.cast(first_position_of(extreme, flipped(x, [axis]) if from_end else x, [axis]), np.int64)
    return _finished(node, x.shape[axis] - 1 - found if from_end else found, [axis])


def _delayed(x: Value, axis: int, reverse: bool, fill: float) -> Value:
    """Each element's predecessor along `axis`, or with `reverse` its successor."""
    if same(n := x.shape[axis], 0):
        return x
    kept = prim.slice_axis(x, axis, int(reverse), n - 1 + reverse)
    return prim.embed(kept, replaced([0] * x.ndim, axis, 1 - reverse), x.shape, fill=fill)


def _recurrence(factors: Value, terms: Value, axis: int, reverse: bool) -> Value:
    """`state = factor * state + term` along `axis`, from 0."""

    def gradients(grad: Value, out: Value) -> list[Value]:
        back = _recurrence(_delayed(factors, axis, not reverse, 0), grad, axis, not reverse)
        return [back * _delayed(out, axis, reverse, 0), back]

    result = running(
        "recurrence", lambda state, factor, term: factor * state + term, 0, [factors, terms], axis, reverse
    )
    return prim.with_gradient(result, [factors, terms], gradients)


def _cumprod(x: Value, axis: int, reverse: bool) -> Value:
    def gradient(grad: Value, out: Value) -> list[Value]:
        # All factors before it times what comes after it. Nothing is divided, so zeros are safe.
        return [
            _delayed(out, axis, reverse, 1) * _recurrence(_delayed(x, axis, not reverse, 0), grad, axis, not reverse)
        ]

    return prim.with_gradient(running("cumprod", operator.mul, 1, [x], axis, reverse), [x], gradient)


@onnx_operator("CumSum", "CumProd")
def cumulative(node: OnnxNode, x: Value, axis: Value) -> Value:
    require_kind(node, "fiu", x)
    require_kind(node, "iu", axis)
    along, reverse = node.axis(int(node.array(single(node, "axis", axis))), x.ndim), bool(node["reverse"])
    accumulate, neutral = (cumsum, 0) if node.op_type == "CumSum" else (_cumprod, 1)
    result = accumulate(x, along, reverse)
    return _delayed(result, along, reverse, neutral) if node["exclusive"] else result


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    gap = expr.select(expr.apply("equal", a, b), 0, expr.apply("abs", a - b))  # Equal infinities have no difference.
    return expr.apply("maximum", a, b) + expr.apply("log1p", expr.apply("exp", -gap))


@onnx_operator("LogCumSumExp")
def log_cum_sum_exp(node: OnnxNode, x: Value) -> Value:
    require_kind(node, "f", x)
    axis, wide = node.axis(node["axis"], x.ndim), widened(x)

    def gradient(grad: Value, out: Value) -> list[Value]:
        def share(part: Value, whole: Value) -> Value:
            return prim.select(part > -math.inf, prim.exp(part - whole), 0)

        return [share(wide, out) * _recurrence(share(out, _delayed(out, axis, True, math.inf)), grad, axis, True)]

    result = running("log cumsum exp", _log_add_exp, -math.inf, [wide], axis, is_associative=True)
    return prim.cast(prim.with_gradient(result, [wide], gradient), x.dtype)
