"""The one pass that is not optional: it removes what kernels have no code for."""

from __future__ import annotations

import numpy as np

from graphc._ir import Graph, Value, prim
from graphc._ir.compound import COMPOUND
from graphc._ir.dtypes import is_half
from graphc._passes.analysis import is_empty

_ARITHMETIC = (
    prim.CONTRACTIONS | {"reduce", "pool", "unpool", "pool_choice", "scatter"} | prim.ELEMENTWISE - {"select", "cast"}
)


def legalize(graph: Graph) -> Graph:
    """Drop the marks that were for autodiff, empty tensors, and 16-bit arithmetic."""
    return graph.rewritten(_legal)


def _legal(value: Value, _: Value) -> Value:
    if value.op in ("stop_gradient", "with_gradient"):
        return value.inputs[0]
    if is_empty(value):
        return prim.zeros_like(value)
    if value.op not in COMPOUND and any(map(is_empty, value.inputs)):
        return _of_nothing(value)
    if value.op in _ARITHMETIC and is_half(value.inputs[0].dtype):
        # Rounding after every operation gives a value the same bits whether it is stored or recomputed.
        inputs = tuple(prim.cast(x, np.float32) if is_half(x.dtype) else x for x in value.inputs)
        dtype = inputs[0].dtype if is_half(value.dtype) else value.dtype
        return prim.cast(Value(value.op, inputs, value.attrs, value.shape, dtype), value.dtype)
    return value


def _of_nothing(value: Value) -> Value:
    """A result that has elements although an input has none."""
    if value.op == "concat":
        return prim.concat([part for part in value.inputs if not is_empty(part)], value.attrs)
    if value.op == "scatter":
        return value.inputs[0]
    if value.op == "embed":
        return prim.full(value.shape, value.attrs[2].array.item(), value.dtype)
    kind = value.attrs[0] if value.op in ("reduce", "pool") else "add"
    return prim.full(value.shape, prim.neutral(kind, value.dtype), value.dtype)
