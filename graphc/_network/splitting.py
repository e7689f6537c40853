"""Placing a network's nodes by their `ctx_group`, and cutting it into parts that each run on one device."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from graphc._network.network import Network
from graphc._network.node import Entry, Node
from graphc.context import Context, _device_of, _usable

Groups = Mapping[str, Context] | None


class Part(NamedTuple):
    ctx: Context
    network: Network
    """Its outputs are those of the whole network at the positions `heads`, and then the tensors in `sends`."""
    heads: list[int]
    sends: list[str]
    """The names that later parts have for them, as variables."""


def places(network: Network, ctx: Context, groups: Groups) -> dict[Node, Context]:
    """A node in no listed group goes with its first input that has a place, else with a consumer, else on `ctx`."""
    known = {group: _usable(placed) for group, placed in (groups or {}).items()}
    found: dict[Node, Context] = {}
    for node in network.nodes if known else ():
        inherited = (found[source] for source, _ in node.inputs if source in found)
        if placed := known.get(node.attrs.get("__ctx_group__", "")) or next(inherited, None):
            found[node] = placed
    for node in reversed(network.nodes):
        placed = found.setdefault(node, ctx)
        for source, _ in node.inputs:
            found.setdefault(source, placed)
    return found


def variable_places(network: Network, ctx: Context, groups: Groups) -> dict[str, Context]:
    if not groups:
        return dict.fromkeys(network.variables, ctx)
    found = places(network, ctx, groups)
    return {name: found[network.entries[tensor].node] for name, tensor in network.variables.items()}


def _part_numbers(devices: Mapping[Node, int | None]) -> dict[Node, int]:
    """Operators are ordered by the crossings behind them, and each run of one device's is a part."""
    keys: dict[Node, tuple[int, int | None]] = {}
    for node, device in devices.items():
        before = [keys[source] for source, _ in node.inputs if source.operator]
        keys[node] = max((crossings + (other != device) for crossings, other in before), default=0), device
    runs = groupby(sorted(dict.fromkeys(keys.values()), key=itemgetter(0)), itemgetter(1))
    numbers = {key: number for number, (_, run) in enumerate(runs) for key in run}
    return {node: numbers[key] for node, key in keys.items()}


def split(network: Network, ctx: Context, groups: Groups) -> list[Part] | None:
    """The parts in an order in which they can run. None if all operators are on the device of `ctx`."""
    if not groups:
        return None
    placed = places(network, ctx, groups)
    devices = {step.node: _device_of(placed[step.node]) for step in network.steps}
    if set(devices.values()) <= {_device_of(ctx)}:
        return None

    numbers = _part_numbers(devices)
    count = max(numbers.values()) + 1
    twins: dict[Node, Node] = {}
    crossing: dict[Entry, Node] = {}
    taken = set(network.variables)

    def twin(entry: Entry) -> Entry:
        return Entry(twins.get(entry.node, entry.node), entry.output)

    def variable_for(entry: Entry) -> Entry:
        if entry not in crossing:
            name = entry.name
            while name in taken:
                name += "'"
            taken.add(name)
            crossing[entry] = Node(None, name, {}, (), entry.node.source)
        return Entry(crossing[entry], 0)

    for node, number in numbers.items():
        inputs = tuple(twin(x) if numbers.get(x.node, number) == number else variable_for(x) for x in node.inputs)
        twins[node] = Node(node.operator, node.name, node.attrs, inputs, node.source)

    parts = []
    for number in range(count):
        heads = [i for i, head in enumerate(network.heads) if numbers.get(head.node, count - 1) == number]
        sent = [entry for entry in crossing if numbers[entry.node] == number]
        outputs = tuple(map(twin, [*(network.heads[i] for i in heads), *sent]))
        where = next(placed[node] for node in numbers if numbers[node] == number)
        parts.append(Part(where, Network(outputs), heads, [crossing[entry].name for entry in sent]))
    return parts
