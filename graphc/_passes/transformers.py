"""Attention and GELU, however a model spells them, in forms that take fewer passes over memory and fewer steps."""

from __future__ import annotations

from collections import Counter

import numpy as np

from graphc._ir import Graph, Value, prim
from graphc._passes.analysis import fixed_values, uniform_number, use_counts

MILD_FACTOR = 1024  # Moving one that is no larger changes where a product overflows by next to nothing.


def rewrite_transformers(graph: Graph) -> Graph:
    uses, fixed = use_counts(graph), fixed_values(graph)

    def rule(value: Value, old: Value) -> Value:
        if value.dtype != np.float32:
            return value
        if value.op == "add":
            return _one_plus_erf(value, old, uses)
        if value.op == "div" and value.inputs[0].op == "matmul":
            return _by_reciprocal(value)
        if value.op == "matmul" and fixed.isdisjoint(old.inputs):
            return _scaled_afterwards(value, old, uses)
        return value

    return graph.rewritten(rule)


def _one_plus_erf(total: Value, old: Value, uses: Counter[Value]) -> Value:
    for side, term in enumerate(total.inputs):
        if term.op == "erf" and uses[old.inputs[side]] == 1 and uniform_number(total.inputs[1 - side]) == 1:
            return prim.elementwise("one_plus_erf", _by_reciprocal(term.inputs[0]))
    return total


def _by_reciprocal(x: Value) -> Value:
    """It rounds once more, which is lost in the error of the sum or the polynomial beside it."""
    divisor = _mild_operand(x, "div")
    return x if divisor is None else x.inputs[0] * (1 / divisor)


def _mild_operand(x: Value, op: str) -> float | None:
    """The second operand, if `x` is an `op` by a mild constant."""
    number = uniform_number(x.inputs[1]) if x.op == op else None
    return number if number is not None and 1 / MILD_FACTOR <= abs(number) <= MILD_FACTOR else None


def _scaled_afterwards(product: Value, old: Value, uses: Counter[Value]) -> Value:
    """A scale costs an operand a pass of its own, and the product's epilogue nothing."""
    operands, factor = list(product.inputs), 1.0
    for side, x in enumerate(operands):
        if uses[old.inputs[side]] == 1 and (number := _mild_operand(x, "mul")) is not None:
            operands[side], factor = x.inputs[0], factor * number
    divisor = None
    if uses[old.inputs[0]] == 1 and _is_softmax(operands[0]):
        operands[0], divisor = operands[0].inputs[0], operands[0].inputs[1].inputs[0]
    result = product.with_inputs(tuple(operands))
    result = result if factor == 1 else result * factor
    return result if divisor is None else result / divisor


def _is_softmax(x: Value) -> bool:
    """Along the last axis. Its numerators are at most 1, so they cannot make a product overflow."""

    def numerator(value: Value, op: str, kind: str) -> Value | None:
        if value.op != op or value.inputs[1].op != "broadcast":
            return None
        first, (total,) = value.inputs[0], value.inputs[1].inputs
        is_of_rows = total.op == "reduce" and total.attrs == (kind, (x.ndim - 1,))
        return first if is_of_rows and total.inputs[0] is first else None

    weights = numerator(x, "div", "add")
    return weights is not None and weights.op == "exp" and numerator(weights.inputs[0], "sub", "maximum") is not None
