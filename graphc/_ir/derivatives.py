"""The derivative of each primitive. Every rule emits differentiable primitives, so gradients come in any order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate

from graphc._ir import prim
from graphc._ir.indexing import gather, scatter
from graphc._ir.special import digamma
from graphc._ir.value import Value

Gradients = Sequence[Value | None]
Rule = Callable[..., Gradients]  # (gradient, result, *inputs) -> a gradient for each input

RULES: dict[str, Rule] = {
    "add": lambda grad, out, a, b: (grad, grad),
    "sub": lambda grad, out, a, b: (grad, -grad),
    "mul": lambda grad, out, a, b: (grad * b, grad * a),
    # Reuse the quotient: b * b overflows long before the true gradient does.
    "div": lambda grad, out, a, b: (grad / b, -(grad / b) * out),
    "rem": lambda grad, out, a, b: (grad, -grad * prim.rint((a - out) / b)),
    "neg": lambda grad, out, x: (-grad,),
    "abs": lambda grad, out, x: (prim.select(x > 0, grad, prim.select(x < 0, -grad, 0)),),
    "maximum": lambda grad, out, a, b: _route(a >= b, grad),
    "minimum": lambda grad, out, a, b: _route(a <= b, grad),
    "select": lambda grad, out, condition, a, b: (None, *_route(condition, grad)),
    "exp": lambda grad, out, x: (grad * out,),
    "expm1": lambda grad, out, x: (grad * prim.exp(x),),
    "log": lambda grad, out, x: (grad / x,),
    "log1p": lambda grad, out, x: (grad / (1 + x),),
    "tanh": lambda grad, out, x: (grad * (1 - out * out),),
    "erf": lambda grad, out, x: (grad * (2 / math.sqrt(math.pi)) * prim.exp(-(x * x)),),
    "erfinv": lambda grad, out, x: (grad * (math.sqrt(math.pi) / 2) * prim.exp(out * out),),
    "gamma": lambda grad, out, x: (grad * out * digamma(x),),
    "lgamma": lambda grad, out, x: (grad * digamma(x),),
    "log2": lambda grad, out, x: (grad / x * math.log2(math.e),),
    "log10": lambda grad, out, x: (grad / x * math.log10(math.e),),
    "sin": lambda grad, out, x: (grad * prim.cos(x),),
    "cos": lambda grad, out, x: (-grad * prim.sin(x),),
    "tan": lambda grad, out, x: (grad * (1 + out * out),),
    "arcsin": lambda grad, out, x: (grad / prim.sqrt((1 - x) * (1 + x)),),
    "arccos": lambda grad, out, x: (-grad / prim.sqrt((1 - x) * (1 + x)),),
    "arctan": lambda grad, out, x: (grad / (1 + x * x),),
    "sinh": lambda grad, out, x: (grad * prim.cosh(x),),
    "cosh": lambda grad, out, x: (grad * prim.sinh(x),),
    "arcsinh": lambda grad, out, x: (grad / prim.hypot(x, 1),),
    "arccosh": lambda grad, out, x: (grad / (prim.sqrt(x - 1) * prim.sqrt(x + 1)),),
    "arctanh": lambda grad, out, x: (grad / ((1 - x) * (1 + x)),),
    # At the origin, as for abs, the gradient is 0.
    "hypot": lambda grad, out, *sides: [grad * (x / prim.select(prim.equal(out, 0), 1, out)) for x in sides],
    "cbrt": lambda grad, out, x: (grad / (3 * out * out),),
    "sqrt": lambda grad, out, x: (grad * 0.5 / out,),
    "floor": lambda grad, out, x: (None,),
    "rint": lambda grad, out, x: (None,),
    "cast": lambda grad, out, x: (prim.cast(grad, x.dtype),),
    "reshape": lambda grad, out, x: (prim.reshape(grad, x.shape),),
    "transpose": lambda grad, out, x: (prim.transpose(grad, sorted(range(x.ndim), key=out.attrs.__getitem__)),),
    "broadcast": lambda grad, out, x: (prim.reduce_sum(grad, [i for i, n in enumerate(x.shape) if n == 1], True),),
    "slice": lambda grad, out, x: (prim.embed(grad, out.attrs[0], x.shape, out.attrs[1]),),
    "embed": lambda grad, out, x: (prim.slice(grad, out.attrs[0], x.shape, out.attrs[1]),),
    "matmul": lambda grad, out, a, b: (
        prim.matmul(grad, prim.swap_last_axes(b)),
        prim.matmul(prim.swap_last_axes(a), grad),
    ),
    "conv": lambda grad, out, x, filters: (
        prim.conv_input_grad(grad, filters, x.shape, *out.attrs),
        prim.conv_weight_grad(x, grad, *out.attrs),
    ),
    "conv_input_grad": lambda grad, out, y, filters: (
        prim.conv(grad, filters, *out.attrs),
        prim.conv_weight_grad(grad, y, *out.attrs),
    ),
    "conv_weight_grad": lambda grad, out, x, y: (
        prim.conv_input_grad(y, grad, x.shape, *out.attrs),
        prim.conv(x, grad, *out.attrs),
    ),
    "unpool": lambda grad, out, y, *chosen: (prim.pool("add", grad, out.attrs, *chosen), *(None for _ in chosen)),
    "stop_gradient": lambda grad, out, x: (None,),
    "with_gradient": lambda grad, out, *_: (None, *out.attrs(grad, out)),
}


def _rule(op: str) -> Callable[[Rule], Rule]:
    return lambda rule: RULES.setdefault(op, rule)


def _route(to_first: Value, grad: Value) -> Gradients:
    return prim.select(to_first, grad, 0), prim.select(to_first, 0, grad)


@_rule("pow")
def _power(grad: Value, out: Value, base: Value, exponent: Value) -> Gradients:
    # x**0 and 0**y are flat, though the formulas give 0 * infinity there.
    by_base = prim.select(prim.equal(exponent, 0), 0, exponent * prim.power(base, exponent - 1))
    by_exponent = prim.select(prim.equal(out, 0), 0, out * prim.log(base))
    return grad * by_base, grad * by_exponent


@_rule("concat")
def _concat(grad: Value, out: Value, *parts: Value) -> Gradients:
    ends = accumulate(part.shape[out.attrs] for part in parts)
    return [prim.slice_axis(grad, out.attrs, end - x.shape[out.attrs], end) for x, end in zip(parts, ends, strict=True)]


@_rule("reduce")
def _reduce(grad: Value, out: Value, x: Value) -> Gradients:
    if out.attrs[0] == "mul":
        return [grad * _product_of_others(x, out.attrs[1])]
    return [prim.broadcast_to(grad, x.shape) if out.attrs[0] == "add" else prim.select(prim.equal(x, out), grad, 0)]


def _product_of_others(x: Value, axes: Sequence[int]) -> Value:
    """Dividing the whole product by each factor would give NaN at a zero, so zeros are set apart and counted."""
    is_zero = prim.equal(x, 0)
    safe, flags = prim.select(is_zero, 1, x), prim.cast(is_zero, prim.INDEX)
    other_zeros = prim.reduce_sum(flags, axes, keepdims=True) - flags
    # A single other zero enters as itself, which keeps the second derivative right.
    zeros = prim.select(is_zero, x, 0)
    zero = prim.select(prim.equal(other_zeros, 1), prim.reduce_sum(zeros, axes, keepdims=True) - zeros, 0)
    return prim.reduce("mul", safe, axes, keepdims=True) / safe * prim.select(prim.equal(other_zeros, 0), 1, zero)


@_rule("gather")
def _gather(grad: Value, out: Value, x: Value, *coordinates: Value) -> Gradients:
    return scatter("add", prim.zeros_like(x), coordinates, grad), *(None for _ in coordinates)


@_rule("scatter")
def _scatter(grad: Value, out: Value, base: Value, updates: Value, *coordinates: Value) -> Gradients:
    base_grad, updates_grad = grad, gather(grad, coordinates)
    if out.attrs == "set":  # Only the last write to a place counts.
        turn = prim.reshape(prim.iota([updates.size], 0, prim.INDEX), updates.shape)
        last = scatter("set", prim.full(base.shape, -1, prim.INDEX), coordinates, turn)
        base_grad = prim.select(last < 0, grad, 0)
        updates_grad = prim.select(prim.equal(gather(last, coordinates), turn), updates_grad, 0)
    return base_grad, updates_grad, *(None for _ in coordinates)


@_rule("pool")
def _pool(grad: Value, out: Value, x: Value, *chosen: Value) -> Gradients:
    kind, window = out.attrs
    places = (prim.pool_choice(x, out, window),) if kind == "maximum" else chosen
    return prim.unpool(grad, x.shape, window, *places), *(None for _ in chosen)
