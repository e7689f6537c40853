"""What several rules share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphc._ir import Value, prim
from graphc._ops import Operator
from graphc.onnx._export.builder import Builder, Input, R, rule


def float_rule(*names: str) -> Callable[[R], R]:
    """`rule`, for float32 and float16 data alone. Runtimes have few kernels for other dtypes."""

    def register(function: R) -> R:
        @functools.wraps(function)
        def guarded(b: Builder, op: Operator, data: Value, *others: Value) -> Value | Sequence[Value | None] | None:
            return function(b, op, data, *others) if data.dtype in (np.float32, np.float16) else None

        rule(*names)(guarded)
        return function

    return register


def alike(b: Builder, op_type: str, data: Value, *others: Input, **attributes: Any) -> Value:
    """A node whose output has the shape and dtype of its first input."""
    return b.op(op_type, data, *others, shape=data.shape, dtype=data.dtype, **attributes)


def along_last_axis(function: Callable[[Value], Value], x: Value, axis: int) -> Value:
    """Apply a function of the last axis along another."""
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    return prim.transpose(function(prim.transpose(x, order)), order)
