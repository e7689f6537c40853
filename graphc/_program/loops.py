"""The body of a loop as a graph of its own, which is compiled like any other."""

from __future__ import annotations

from graphc._ir import Graph, Value, indexing, prim
from graphc._ir.control import Loop
from graphc._ir.value import substituted

TURN = "turn"


def input_name(position: int) -> str:
    return f"input {position}"


def stack_name(position: int) -> str:
    return f"stack {position}"


def body_graph(node: Value) -> Graph:
    """One stage, which updates the flag, the position and the carries in place, and writes one row of each stack.

    Values from outside are its parameters, so packing them, say, is done once before the loop.
    """
    loop: Loop = node.attrs
    body = loop.body
    inputs = [prim.placeholder(input_name(i), x.shape, x.dtype) for i, x in enumerate(node.inputs)]
    _, position, carries, sequences, outer = loop.inputs_by_role(inputs)
    items = [indexing.take(x, position, 0) for x in sequences]
    arguments = body.position, *body.carries, *body.items, *loop.captured
    replacements = dict(zip(arguments, (position, *carries, *items, *outer), strict=True))
    go_on, *results = substituted([body.go_on, *body.new_carries, *body.stacked], replacements)

    state = go_on, position + loop.direction, *results[: len(carries)]
    destinations = {input_name(i): new for i, new in enumerate(state) if new is not inputs[i]}
    for i, row in enumerate(results[len(carries) :]):
        # `insert` stands only here: it writes one row of its destination, and leaves the rest.
        destinations[stack_name(i)] = Value("insert", (row, position), None, (loop.limit, *row.shape), row.dtype)
    return Graph({TURN: destinations}, frozenset(x.attrs for x in outer))
