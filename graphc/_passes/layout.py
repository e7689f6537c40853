"""The order in which each value's axes lie in memory.

A layout is not part of the graph: kernels address memory through index expressions, so any order is correct and there
are no transposes to insert or cancel. Image operators want channels innermost, and everything after them inherits
that. Bound tensors are row-major, so a network converts only at its edges, inside the loads and stores there.
"""

from __future__ import annotations

from graphc._ir import Graph, Value, prim
from graphc_runtime.extents import Extent, product, typical

Order = tuple[int, ...]  # Axes, outermost first.

_IMAGES = frozenset({"conv", "conv_input_grad", "pool", "unpool", "pool_choice"})
_KEEPING_AXES = prim.ELEMENTWISE | {"slice", "embed", "concat", "reduce"}


def channels_last(ndim: int) -> Order:
    return (0, *range(2, ndim), 1)


def choose_layouts(graph: Graph) -> dict[Value, Order]:
    """The values that have a reason for their order. All others are row-major."""
    orders: dict[Value, Order] = {}
    for value in graph.values():
        inherited = next((orders[x] for x in value.inputs if x in orders), None)
        if value.op in _IMAGES:
            orders[value] = channels_last(value.ndim)
        elif value.op == "transpose":
            orders[value] = tuple(map(value.attrs.index, inherited or range(value.ndim)))
        elif inherited and value.op in _KEEPING_AXES:
            orders[value] = inherited
        elif inherited and value.op == "reshape" and (order := _through_reshape(value, inherited)):
            orders[value] = order
    return orders


def _through_reshape(value: Value, order: Order) -> Order | None:
    """The same memory order in the new axes, if the reshape only splits axes, or joins those that lie together."""
    old = [axis for axis, n in enumerate(value.inputs[0].shape) if n != 1]
    new = [axis for axis, n in enumerate(value.shape) if n != 1]
    place = {axis: i for i, axis in enumerate(axis for axis in order if axis in old)}
    groups: dict[int, list[int]] = {}  # The new axes that cover the same elements as a run of old ones, by its place.
    while old and new:
        sources, targets = [old.pop(0)], [new.pop(0)]
        while (have := _size(value.inputs[0], sources)) != (want := _size(value, targets)):
            shorter, remaining = (sources, old) if typical(have) < typical(want) else (targets, new)
            if not remaining:
                return None
            shorter.append(remaining.pop(0))
        if [place[axis] for axis in sources] != list(range(place[sources[0]], place[sources[0]] + len(sources))):
            return None
        groups[place[sources[0]]] = targets
    ordered = [axis for _, targets in sorted(groups.items()) for axis in targets]
    return (*(axis for axis in range(value.ndim) if axis not in ordered), *ordered)


def _size(value: Value, axes: list[int]) -> Extent:
    return product(value.shape[axis] for axis in axes)
