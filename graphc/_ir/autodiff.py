"""Reverse-mode differentiation."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from graphc._ir import prim
from graphc._ir.compound import COMPOUND, results_of
from graphc._ir.control import Body, Loop, argument, make_loop
from graphc._ir.derivatives import RULES, Gradients
from graphc._ir.value import Value, origin, topological_order
from graphc.base import MXNetError


def gradients(
    results: Sequence[Value], heads: Gradients, sources: Sequence[Value], leaves: Collection[Value] = ()
) -> list[Value]:
    """The gradient of `sum(result * head)`, over all results, by each source.

    Integers pass no gradient on, and neither do `leaves`.
    """
    order = topological_order(results, set(leaves))
    varying = set(sources)
    for value in order:
        if value.dtype.kind == "f" and not varying.isdisjoint(value.inputs):
            varying.add(value)

    found: dict[Value, Value] = {}
    by_result: dict[Value, dict[int, Value]] = {}  # For primitives with several.

    def send(values: Sequence[Value], grads: Gradients) -> None:
        for value, grad in zip(values, grads, strict=True):
            if grad is not None and value in varying:
                grad = prim.broadcast_to(grad, value.shape)
                found[value] = found[value] + grad if value in found else grad

    send(results, heads)
    for value in reversed(order):
        if (value not in found and value not in by_result) or varying.isdisjoint(value.inputs):
            continue
        with origin(value.origin):
            if value.op == "result":
                grads = by_result.setdefault(value.inputs[0], {})
                grads[value.attrs] = grads[value.attrs] + found[value] if value.attrs in grads else found[value]
            elif value.op == "loop":
                send(value.inputs, _through_loop(value, by_result[value], varying))
            elif value.op in COMPOUND:
                raise MXNetError(
                    f"{value.origin or value.attrs.name!r} has no gradient of this order; put BlockGrad on its inputs."
                )
            else:
                send(value.inputs, RULES[value.op](found[value], value, *value.inputs))
    return [found[source] if source in found else prim.zeros_like(source) for source in sources]


def _through_loop(node: Value, grads: Mapping[int, Value], varying: Collection[Value]) -> Gradients:
    """A loop in the other direction, which recomputes each turn from the carries that it started with."""
    loop: Loop = node.attrs
    body, count = loop.body, len(loop.body.carries)
    _, first, _, sequences, outer = loop.inputs_by_role(node.inputs)
    end, *results = results_of(node)
    histories = results[len(results) - count :]

    carried = {i: x for i, x in enumerate(body.carries) if x.dtype.kind == "f"}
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
