"""Facts about a graph that several passes ask for."""

from __future__ import annotations

from collections import Counter

from graphc._ir import Graph, Value, prim
from graphc._ir.compound import COMPOUND
from graphc_runtime.extents import Symbolic


def use_counts(graph: Graph) -> Counter[Value]:
    return Counter([x for value in graph.values() for x in value.inputs] + graph.results)


def fixed_values(graph: Graph) -> set[Value]:
    """The values that depend on nothing but parameters and constants, not even on a run-time size."""
    parameters = graph.parameters.difference(*graph.stages.values())
    fixed: set[Value] = set()
    for value in graph.values():
        if is_static(value) and (value.attrs in parameters if value.op == "input" else fixed.issuperset(value.inputs)):
            fixed.add(value)
    return fixed


def after_products(graph: Graph) -> set[Value]:
    """The values that depend on a matmul or a convolution, whose last bits no order of operations could fix."""
    found: set[Value] = set()
    for value in graph.values():
        if value.op in prim.CONTRACTIONS or not found.isdisjoint(value.inputs):
            found.add(value)
    return found


def is_static(value: Value) -> bool:
    """Whether its shape and attributes are free of symbolic extents."""
    if value.op in COMPOUND:
        return bool(value.attrs.is_static())
    starts = value.attrs[0] if value.op in ("slice", "embed") else ()
    return value.op != "extent" and not any(isinstance(n, Symbolic) for n in (*value.shape, *starts))


def is_empty(value: Value) -> bool:
    return not all(n > 0 for n in value.shape)


def behind_views(value: Value) -> Value:
    while value.op in prim.VIEWS:
        (value,) = value.inputs
    return value


def unrepeated(value: Value) -> Value:
    return value.inputs[0] if value.op == "broadcast" else value


def regroups(value: Value) -> bool:
    """Whether it splits or joins axes, so that reading through it takes divisions."""
    return value.op == "reshape" and [n for n in value.shape if n != 1] != [n for n in value.inputs[0].shape if n != 1]


def uniform_number(value: Value) -> float | None:
    """The number that fills `value`, if it is known to be one constant."""
    source = behind_views(value)
    return source.attrs.array.item() if source.op == "constant" and source.size == 1 else None
