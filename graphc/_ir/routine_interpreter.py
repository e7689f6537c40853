"""Runs a routine one scalar at a time. It is slow, and serves as a reference."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc._ir.routine import Traced
from graphc_kernels.expr import Expr, walk
from graphc_runtime.extents import Atom, Extent, evaluate, substitute, typical

_BITWISE = {"xor": operator.xor, "shift_left": operator.lshift, "shift_right": operator.rshift}


def run_routine(
    routine: Traced, inputs: Sequence[NDArray[Any]], rules: Mapping[str, Callable[..., Any]]
) -> list[NDArray[Any]]:
    """`rules` are those of the element-wise primitives."""

    def size(n: Extent) -> int:
        return typical(substitute(n, routine.sizes))

    memory = {buffer: np.zeros(size(buffer.size), buffer.dtype) for buffer in routine.inputs + routine.outputs}
    for buffer, array in zip(routine.inputs, inputs, strict=True):
        memory[buffer][: array.size] = array.ravel()
    slots: dict[int, Any] = {}
    counters: dict[Atom, int] = dict(routine.sizes)

    def compute(expr: Expr, *operands: Any) -> Any:
        match expr.op:
            case "constant":
                return expr.number
            case "index":
                return evaluate(expr.indices[0], counters)
            case "local":
                return slots.get(expr.detail, 0)
            case "load":
                return memory[expr.detail][operands[0]]
            case "bitcast":
                return operands[0].view(expr.dtype)
        return _BITWISE[expr.op](*operands) if expr.op in _BITWISE else rules[expr.op](expr, *operands)

    def value(root: Expr) -> Any:
        known: dict[Expr, Any] = {}
        for expr in walk([root]):
            known[expr] = np.asarray(compute(expr, *(known[x] for x in expr.operands)), expr.dtype)
        return known[root]

    def leaves(statement: Expr) -> bool:
        """Run a statement, and say whether it broke out of a loop."""
        operands = statement.operands
        match statement.op:
            case "block":
                return any(map(leaves, operands))
            case "if":
                return bool(value(operands[0])) and leaves(operands[1])
            case "leave":
                return bool(value(operands[0]))
            case "assign":
                slots[statement.detail] = value(operands[0])
            case "store":
                memory[statement.detail][value(operands[1])] = value(operands[0])
            case "for":
                for turn in range(value(operands[0]), value(operands[1])):
                    counters[statement.indices[0]] = turn
                    if leaves(operands[2]):
                        break
        return False

    for point in np.ndindex(*(size(axis.extent) for axis in routine.kernel.axes)):
        counters.update(zip(routine.kernel.axes, point, strict=True))
        leaves(routine.kernel.stores[0])
    shapes = [tuple(map(size, shape)) for shape, _ in routine.specs]
    return [memory[b][: math.prod(shape)].reshape(shape) for b, shape in zip(routine.outputs, shapes, strict=True)]
