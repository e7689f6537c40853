"""Running a small computation on the numpy interpreter, with all that can be decided ahead decided once."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from graphc._ir import Value, prim, topological_order
from graphc._ir.interpreter import RULES, UFUNCS
from graphc._ops import RANDOM_KEY
from graphc.ndarray._computation import Trace
from graphc.ndarray._writing import require_writable, write
from graphc_runtime import Tensor
from graphc_runtime.pages import require_memory

_MARKS = frozenset({"stop_gradient", "with_gradient"})
_MOVES = prim.VIEWS | {"concat", "embed"}
_FRESH = prim.ELEMENTWISE | {"concat", "embed", "matmul", "reduce"}
_WINDOWS = frozenset({"conv", "conv_input_grad", "conv_weight_grad", "pool", "unpool", "pool_choice"})

# Rough microseconds for a step, and nanoseconds for each element that it reads or writes.
_STEP_COSTS = {"reduce": 2.5, "matmul": 1.2, "embed": 3, "gather": 12, "scatter": 20, "philox": 80}
_ELEMENT_COSTS = dict.fromkeys(prim.FLOAT_FUNCTIONS | {"select", "reduce"}, 1.5) | dict.fromkeys(_MOVES, 0.03)
_ELEMENT_COSTS |= {"gather": 3, "scatter": 8, "philox": 15} | dict.fromkeys(("erf", "erfinv", "gamma", "lgamma"), 15)

# numpy keeps its error state in a context variable. Running in a copy of this is ten times as quick as `errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


class Cost(NamedTuple):
    """An estimate of the interpreter's time, in microseconds."""

    overhead: float
    work: float


def _count(shape: Any) -> int:
    return math.prod(map(int, shape))


def cost_of(values: Sequence[Value]) -> Cost:
    overhead = work = 0.0
    for value in values:
        if value.op in ("routine", "loop", "host_call"):  # The interpreter crawls through these.
            return Cost(math.inf, math.inf)
        if not value.inputs or value.op in _MARKS or value.op == "broadcast":
            continue
        elements = _count(value.shape)
        if value.op in _WINDOWS:
            window = value.attrs if value.op in ("unpool", "pool_choice") else value.attrs[value.op == "pool"]
            overhead += 8 * _count(window.size)
            work += 1e-3 * _count(window.size) * min(elements, _count(value.inputs[0].shape))
        else:
            is_truncation = value.op == "cast" and value.inputs[0].dtype.kind == "f" and value.dtype.kind in "iu"
            overhead += _STEP_COSTS.get(value.op, 5 if is_truncation else 0.7)
            read = _count(value.inputs[value.op == "scatter"].shape) if value.op in ("reduce", "scatter") else elements
            work += 1e-3 * _ELEMENT_COSTS.get(value.op, 0.3) * max(read, elements / 16)
        if value.op in prim.CONTRACTIONS:
            work += 1e-4 * _products(value)
    return Cost(overhead, work)


def _products(value: Value) -> int:
    """The multiplications of a contraction."""
    if value.op == "matmul":
        return _count((*value.shape, value.inputs[0].shape[-1]))
    if value.op == "conv_weight_grad":
        return _count((*value.inputs[1].shape, *value.shape[1:]))
    result = value if value.op == "conv" else value.inputs[0]
    return _count((*result.shape, *value.inputs[1].shape[1:]))


def unmarked(value: Value) -> Value:
    while value.op in _MARKS:
        value = value.inputs[0]
    return value


def _unrepeated(value: Value) -> Value:
    """What numpy would broadcast to `value` by itself."""
    value = unmarked(value)
    if value.op == "broadcast":
        value = unmarked(value.inputs[0])
    if value.op == "reshape":
        source = value.inputs[0]
        if value.shape == (1,) * (value.ndim - source.ndim) + source.shape:
            return unmarked(source)
    return value


def _operands(value: Value) -> list[Value]:
    if value.op in UFUNCS or value.op in ("div", "select"):
        lean = [_unrepeated(x) for x in value.inputs]
        if prim.broadcast_shapes(*(x.shape for x in lean)) == value.shape:
            return lean
    return [unmarked(x) for x in value.inputs]


def _function(value: Value) -> Callable[..., Any]:
    """What the interpreter does for `value`, in as few Python calls as may be."""
    op, dtype, rule = value.op, value.dtype, RULES[value.op]
    is_float = bool(value.inputs) and value.inputs[0].dtype in (np.float32, np.float64)
    if op == "reshape":
        return methodcaller("reshape", value.shape)
    if op == "transpose":
        return methodcaller("transpose", value.attrs)
    if op == "cast" and value.ndim and value.dtype.kind not in "iu":
        return methodcaller("astype", dtype)
    if op == "select":
        return np.where
    if op in prim.COMPARISONS and value.ndim:
        return UFUNCS[op]
    if is_float and value.ndim:
        if op in UFUNCS or op in ("div", "matmul"):
            return UFUNCS.get(op) or (np.divide if op == "div" else np.matmul)
        if op == "reduce" and value.inputs[0].size:
            kind, axes = value.attrs
            if kind in ("maximum", "minimum"):
                return partial(UFUNCS[kind].reduce, axis=axes, keepdims=True)
            return lambda x: UFUNCS[kind].reduce(x, axes, np.float64, keepdims=True).astype(dtype)
    return lambda *arrays: np.asarray(rule(value, *arrays), dtype)


class Script:
    """Steps over a list of arrays: the inputs, the key, the constants, and then each step's result."""

    def __init__(self, trace: Trace) -> None:
        self.updated = tuple(trace.updates)
        results = [unmarked(x) for x in (*trace.outputs, *trace.updates.values())]
        order, needed = [], set(results)
        for value in reversed(topological_order(results)):
            if value in needed:
                order.append((value, operands := _operands(value)))
                needed.update(operands)

        names = {x.attrs: i for i, x in enumerate(trace.inputs)} | {RANDOM_KEY: len(trace.inputs)}
        places = {x: names[x.attrs] for x in needed if x.op == "input"}
        self.is_random = len(trace.inputs) in places.values()
        constants: dict[Value, Any] = {}
        computed = []
        for value, operands in reversed(order):
            if value.op != "input" and all(x in constants for x in operands):
                constants[value] = _QUIET.copy().run(_function(value), *(constants[x] for x in operands))
            elif value.op != "input":
                computed.append((value, operands))
        places |= {x: i for i, x in enumerate([*constants, *(x for x, _ in computed)], len(names))}
        self._constants = list(constants.values())
        self._steps = [(_function(x), _getter([places[each] for each in operands])) for x, operands in computed]

        owners: set[Value] = set()  # No two results may share memory, nor one with an input or a constant.
        self._results: list[tuple[int, bool]] = []
        for value in results:
            owner = value
            while owner.op == "reshape":
                owner = unmarked(owner.inputs[0])
            self._results.append((places[value], owner.op in _FRESH and not (owner in constants or owner in owners)))
            owners.add(owner)

    def _evaluate(self, arrays: list[Any]) -> None:
        for function, operands in self._steps:
            arrays.append(function(*operands(arrays)))

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        """Update the states and return the outputs. Those with an entry in `out` go there; it may overlap inputs."""
        arrays: list[Any] = [tensor.array for tensor in inputs]
        arrays.append(key and key.array)
        arrays += self._constants
        _QUIET.copy().run(self._evaluate, arrays)
        results = []
        for place, is_own in self._results:
            array = arrays[place]
            if not (is_own and array.flags.c_contiguous):
                require_memory(array.nbytes)
                array = array.copy()
            results.append(Tensor(array))
        if self.updated:
            for position in self.updated:
                require_writable(inputs[position])
            for position in reversed(self.updated):
                write(inputs[position], results.pop().array)
        for position, target in enumerate(out):
            if target is not None:
                results[position] = write(target, results[position].array)
        return results


def _getter(places: Sequence[int]) -> Callable[[list[Any]], Any]:
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
