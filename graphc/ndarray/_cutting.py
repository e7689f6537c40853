"""Cutting a network after its operators on sparse arrays, which run one by one and so cost by the stored entries."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from graphc._network.network import Network, Step
from graphc._network.node import Entry, Node, depth_first


class Cut(NamedTuple):
    first: list[Step]
    """Those operators and all that they depend on."""
    rest: Network
    inputs: list[int]
    """For each variable of `rest`, its tensor in the whole network."""


def cut_after(network: Network, steps: Sequence[Step]) -> Cut | None:
    """None if one of the first steps cannot run without knowing its consumers."""
    early: Collection[Node] = set(depth_first(entry for step in steps for entry in step.node.outputs))
    first = [step for step in network.steps if step.node in early]
    if any(step.operator.deduces_shape or step.operator.is_traced for step in first):
        return None
    tensors = dict(network.variables)
    moved: dict[Entry, Entry] = {}
    for node, operator, numbers in first:
        for entry, number in zip(node.outputs, numbers[operator.input_count :], strict=True):
            name = entry.name
            while name in tensors:
                name += "'"
            tensors[name], moved[entry] = number, Entry(Node(None, name, {}, (), node.source), 0)
    for node, operator, _ in network.steps:
        if node not in early:
            twin = Node(operator, node.name, node.attrs, tuple(moved.get(x, x) for x in node.inputs), node.source)
            moved.update(zip(node.outputs, twin.outputs, strict=True))
    rest = Network(tuple(moved.get(head, head) for head in network.heads))
    return Cut(first, rest, [tensors[name] for name in rest.variables])
