"""Reverse-mode differentiation."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce

from graphc._ir import prim
from graphc._ir.compound import COMPOUND, results_of
from graphc._ir.control import Body, Loop, argument, make_loop
from graphc._ir.derivatives import RULES, Gradients
from graphc._ir.dtypes import is_float
from graphc._ir.value import Value, origin, topological_order
from graphc.base import MXNetError
from graphc_runtime.extents import Extent


def gradients(
    results: Sequence[Value], heads: Gradients, sources: Sequence[Value], leaves: Collection[Value] = ()
) -> list[Value]:
    """The gradient of `sum(result * head)`, over all results, by each source.

    Integers pass no gradient on, and neither do `leaves`.
    """
    order = topological_order(results, set(leaves))
    varying = set(sources)
    for value in order:
        if is_float(value.dtype) and not varying.isdisjoint(value.inputs):
            varying.add(value)

    found: defaultdict[Value, list[Value]] = defaultdict(list)
    by_result: dict[Value, dict[int, list[Value]]] = {}  # For primitives with several.

    def send(values: Sequence[Value], grads: Gradients) -> None:
        for value, grad in zip(values, grads, strict=True):
            if grad is not None and value in varying:
                found[value].append(prim.broadcast_to(grad, value.shape))

    send(results, heads)
    for value in reversed(order):
        if (value not in found and value not in by_result) or varying.isdisjoint(value.inputs):
            continue
        with origin(value.origin):
            if value.op == "result":
                by_result.setdefault(value.inputs[0], {}).setdefault(value.attrs, []).extend(found[value])
            elif value.op == "loop":
                send(value.inputs, _through_loop(value, {i: _sum(x) for i, x in by_result[value].items()}, varying))
            elif value.op in COMPOUND:
                raise MXNetError(
                    f"{value.origin or value.attrs.name!r} has no gradient of this order; put BlockGrad on its inputs."
                )
            else:
                send(value.inputs, RULES[value.op](_sum(found[value]), value, *value.inputs))
    return [_sum(found[source]) if source in found else prim.zeros_like(source) for source in sources]


def _sum(grads: Sequence[Value]) -> Value:
    """The gradients of slices are concatenated where they can be. Added up, n of them would cost n whole tensors."""
    whole: list[Value] = []
    slabs: defaultdict[int, defaultdict[tuple[int, int], list[Value]]] = defaultdict(lambda: defaultdict(list))
    for grad in grads:
        if len(grads) > 1 and (slab := _slab(grad)):
            slabs[slab[0]][slab[1:]].append(grad.inputs[0])
        else:
            whole.append(grad)
    for axis, ranges in slabs.items():
        layers: list[tuple[list[Value], int]] = []  # Parts that do not overlap, and where they end.
        for (begin, end), same_range in sorted(ranges.items()):
            place = next((i for i, (_, reached) in enumerate(layers) if reached <= begin), len(layers))
            parts, reached = layers.pop(place) if place < len(layers) else ([], 0)
            parts += _zeros_along(grads[0], axis, begin - reached), reduce(operator.add, same_range)
            layers.append((parts, end))
        for parts, reached in layers:
            whole.append(prim.concat([*parts, _zeros_along(grads[0], axis, grads[0].shape[axis] - reached)], axis))
    return reduce(operator.add, whole)


def _slab(grad: Value) -> tuple[int, int, int] | None:
    """The axis, begin and end, if `grad` is zero outside one fixed range of one axis."""
    if grad.op != "embed":
        return None
    (part,), (starts, steps, fill) = grad.inputs, grad.attrs
    cut = [axis for axis in range(grad.ndim) if part.shape[axis] != grad.shape[axis]]
    if len(cut) != 1 or set(steps) != {1} or fill.array != 0:
        return None
    begin, length = starts[cut[0]], part.shape[cut[0]]
    return (cut[0], begin, begin + length) if isinstance(begin, int) and isinstance(length, int) and length else None


def _zeros_along(like: Value, axis: int, length: Extent) -> Value:
    return prim.full([length if i == axis else n for i, n in enumerate(like.shape)], 0, like.dtype)


def _through_loop(node: Value, grads: Mapping[int, Value], varying: Collection[Value]) -> Gradients:
    """A loop in the other direction, which recomputes each turn from the carries that it started with."""
    loop: Loop = node.attrs
    body, count = loop.body, len(loop.body.carries)
    _, first, _, sequences, outer = loop.inputs_by_role(node.inputs)
    end, *results = results_of(node)
    histories = results[len(results) - count :]

    carried = {i: x for i, x in enumerate(body.carries) if is_float(x.dtype)}
    items = {i: x for i, x in enumerate(body.items) if sequences[i] in varying}
    captured = {i: x for i, x in enumerate(loop.captured) if outer[i] in varying}
    stacked = {i - 1 - count: grad for i, grad in grads.items() if i > count}
    carry_heads, totals = ([argument(x.shape, x) for x in group.values()] for group in (carried, captured))
    stack_heads = [argument(grad.shape[1:], grad) for grad in stacked.values()]
    found = iter(
        gradients(
            [*(body.new_carries[i] for i in carried), *(body.stacked[i] for i in stacked)],
            [*carry_heads, *stack_heads],
            [*carried.values(), *captured.values(), *items.values()],
            leaves=loop.captured,
        )
    )
    backward = Body(
        body.position,
        carries=(*carry_heads, *totals),
        items=(*body.carries, *body.items, *stack_heads),
        new_carries=(*(next(found) for _ in carried), *(total + next(found) for total in totals)),
        outputs=tuple(found),
        go_on=prim.not_equal(body.position, first),
    )
    starts = [grads[1 + i] if 1 + i in grads else prim.zeros_like(x) for i, x in carried.items()]
    inputs = [prim.not_equal(end, first), end - loop.direction, *starts, *map(prim.zeros_like, totals)]
    inputs += [*histories, *sequences, *stacked.values()]
    finished = iter(make_loop(backward, inputs, loop.limit, -loop.direction, fills_stacks=loop.fills_stacks)[1:])
    of_carries, of_captured, of_items = ({i: next(finished) for i in group} for group in (carried, captured, items))
    groups = (of_carries, count), (of_items, len(sequences)), (of_captured, len(outer))
    return [None, None, *(group.get(i) for group, size in groups for i in range(size))]
