"""The contents of small tensors while a graph is lowered: a partial evaluator over the graph of primitives.

Contents are numpy arrays. One that holds symbolic extents has the dtype object, and integer arithmetic keeps them
symbolic, so that one Program serves all sizes. Anything else that is done to such an extent fixes it with a guard.
"""

import functools
import operator
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphc._ir import Value, topological_order
from graphc._ir.compound import COMPOUND
from graphc._ir.interpreter import RULES
from graphc._ops.operator import Lowering
from graphc_runtime.extents import Extent, Symbolic, concrete, maximum, minimum, same

Array: TypeAlias = NDArray[Any]

_SMALL = 4096
_MOVES = frozenset({"reshape", "transpose", "broadcast", "slice", "concat", "stop_gradient", "with_gradient"})


class _Source(IntEnum):
    CONSTANTS = 0
    SIZES = 1  # Evaluating may cost guards or time, so it is done only where it must be.
    DATA = 2


class _Evaluator:
    """Each value is visited once in a lowering, however many ask about it."""

    def __init__(self) -> None:
        self._sources: dict[Value, _Source] = {}
        self._arrays: dict[Value, Array] = {}
        self._traced: set[Value] = set()
        self._evaluated: set[Value] = set()

    def source(self, value: Value) -> _Source:
        for x in topological_order([value], self._traced):
            self._sources[x] = max([_own_source(x), *(self._sources[operand] for operand in x.inputs)])
        return self._sources[value]

    def evaluate(self, value: Value) -> Array:
        with np.errstate(all="ignore"):
            for x in topological_order([value], self._evaluated):
                self._arrays[x] = _evaluate(x, [self._arrays[operand] for operand in x.inputs])
        return self._arrays[value]


def _evaluator(context: Lowering) -> _Evaluator:
    if _Evaluator not in context.notes:
        context.notes[_Evaluator] = _Evaluator()
    found: _Evaluator = context.notes[_Evaluator]
    return found


def contents(value: Value, context: Lowering) -> Array | None:
    """The contents if they follow from small constants alone. It records no guard."""
    evaluator = _evaluator(context)
    return evaluator.evaluate(value) if evaluator.source(value) == _Source.CONSTANTS else None


def depends_on_data(value: Value, context: Lowering) -> bool:
    return _evaluator(context).source(value) == _Source.DATA


def required(value: Value, context: Lowering) -> Array:
    """The contents, whatever it takes."""
    if not depends_on_data(value, context):
        return _evaluator(context).evaluate(value)
    if same(value.size, 0):
        return np.zeros(_fixed_shape(value), value.dtype)
    return context.questions.contents(value)


def count(value: Value, context: Lowering) -> Extent:
    if depends_on_data(value, context):
        return context.questions.count(value)
    return maximum(required(value, context).item(), 0)


def fixed(array: Array, dtype: np.dtype[Any]) -> Array:
    """Plain numbers, at the price of a guard for each symbolic one."""
    if array.dtype != object:
        return array
    return np.array([concrete(n) for n in array.flat]).astype(dtype).reshape(array.shape)


def _own_source(x: Value) -> _Source:
    if x.op in ("input", "argument") or x.op in COMPOUND:
        return _Source.DATA
    starts = x.attrs[0] if x.op in ("slice", "embed") else ()
    if x.op == "extent" or any(isinstance(n, Symbolic) for n in (*x.shape, *starts)) or x.size > _SMALL:
        return _Source.SIZES
    return _Source.CONSTANTS


def _fixed_shape(x: Value) -> tuple[int, ...]:
    return tuple(map(concrete, x.shape))


def _evaluate(x: Value, operands: list[Array]) -> Array:
    if x.op == "extent":
        return np.array(x.attrs, object)
    attrs = (tuple(map(concrete, x.attrs[0])), *x.attrs[1:]) if x.op in ("slice", "embed") else x.attrs
    x = Value(x.op, x.inputs, attrs, _fixed_shape(x), x.dtype)
    if any(a.dtype == object for a in operands) and (result := _on_extents(x, operands)) is not None:
        array = np.asarray(result, object)
        return array if any(isinstance(n, Symbolic) for n in array.flat) else array.astype(x.dtype)
    plain = (fixed(a, source.dtype) for a, source in zip(operands, x.inputs, strict=True))
    return np.asarray(RULES[x.op](x, *plain), x.dtype)


def _on_extents(x: Value, operands: list[Array]) -> Any:
    """The result of a primitive with symbolic operands, or None if it has no rule for those."""
    if x.op in _MOVES or x.op == "select":
        return RULES[x.op](x, *operands)
    if x.op == "gather":
        return RULES[x.op](x, operands[0], *(fixed(at, np.dtype(np.int64)) for at in operands[1:]))
    if x.op == "cast" and x.dtype.kind == "i" and x.dtype.itemsize >= 4:
        return operands[0]
    if x.op == "cast" and x.dtype.kind == "b":
        return np.frompyfunc(bool, 1, 1)(operands[0])
    if x.op == "reduce":
        kind, axes = x.attrs
        combine = np.frompyfunc(_ARITHMETIC[kind], 2, 1)
        return functools.reduce(lambda array, axis: combine.reduce(array, axis, keepdims=True), axes, operands[0])
    if x.op in _ARITHMETIC:
        return np.frompyfunc(_ARITHMETIC[x.op], len(operands), 1)(*(a.astype(object) for a in operands))
    return None


def _magnitude(n: Extent) -> Extent:
    return n if n >= 0 else -n


def _truncated_quotient(a: Extent, b: Extent) -> Extent:
    if same(b, 0):
        return 0
    quotient = _magnitude(a) // _magnitude(b)
    return quotient if (a >= 0) == (b >= 0) else -quotient


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": _magnitude,
    "div": _truncated_quotient,
    "rem": lambda a, b: 0 if same(b, 0) else a - _truncated_quotient(a, b) * b,
    "maximum": maximum,
    "minimum": minimum,
    "equal": same,
    "not_equal": lambda a, b: not same(a, b),
    "less": operator.lt,
    "less_equal": operator.le,
}
