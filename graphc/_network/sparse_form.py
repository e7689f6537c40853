"""Restating a network so that csr inputs and row-sparse gradients cost by their stored entries.

A csr variable becomes three vectors: its values, rows and columns. Its product with a dense matrix then looks up rows
of that matrix, as `Embedding` does. A variable of zeros, the tap, is added to what a lookup gives. The tap's gradient
has one row for each id looked up, and those rows make the row-sparse gradient of the table.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from graphc._ir import Value, indexing, prim
from graphc._network.network import Network
from graphc._network.node import Entry, Node
from graphc._ops import REGISTRY, Lowering, Operator
from graphc._ops.slots import Shapes, Types

# These act on a csr matrix's values alone.
_ZERO_KEEPING = frozenset(("abs", "square", "sqrt", "negative", "relu", "sign", "tanh", "log1p", "_copy"))
_EMBEDDINGS = ("Embedding", "_contrib_SparseEmbedding")


class _SumIntoRows(Operator):
    """Row `r` sums `values[k] * taken[k]` where `rows[k]` is `r`. Rows from `extent` on are dropped."""

    name = "dot"
    extent: int
    inputs = ("values", "rows", "taken")

    def infer_shapes(self, shapes: Shapes) -> None:
        if (taken := shapes["taken"]) is not None:
            shapes["output"] = (self.extent, *taken[1:])

    def infer_types(self, types: Types) -> None:
        types.unify("values", "taken", "output")

    def lower(self, context: Lowering, values: Value, rows: Value, taken: Value) -> Value:
        column = (taken.shape[0], *[1] * (taken.ndim - 1))
        terms = prim.cast(prim.reshape(values, column) * taken, "float64" if taken.dtype == "float64" else "float32")
        places = [prim.reshape(rows, column), *(prim.iota(taken.shape, i, prim.INDEX) for i in range(1, taken.ndim))]
        sums = indexing.scatter("add", prim.full((self.extent + 1, *taken.shape[1:]), 0, terms.dtype), places, terms)
        return prim.cast(prim.slice_axis(sums, 0, 0, self.extent), taken.dtype)


class Lookup(NamedTuple):
    table: str
    tap: str
    source: str | None
    """The csr variable whose entries it looks up for, if it is a product."""
    tensor: int
    """Its output in the original network."""


class SparseForm(NamedTuple):
    network: Network
    """After the original outputs come the ids of each lookup."""
    lookups: list[Lookup]


def part_name(variable: str, part: str) -> str:
    return f"{variable} ({part})"


def _csr_sources(network: Network, csr: Collection[str]) -> dict[Node, str]:
    """The nodes whose output has the pattern of a csr variable."""
    sources = {node: node.name for node in network.nodes if node.operator is None and node.name in csr}
    for node, operator, _ in network.steps:
        if operator.name in _ZERO_KEEPING and node.inputs[0].node in sources:
            sources[node] = sources[node.inputs[0].node]
    return sources


def _is_product(node: Node, sources: Mapping[Node, str]) -> bool:
    operator = node.operator
    is_dot = operator is not None and operator.name == "dot" and not vars(operator)["transpose_b"]
    return is_dot and node.inputs[0].node in sources


def tables(network: Network, csr: Collection[str], declared: bool) -> set[str]:
    """The variables that are only ever looked up in. With `declared`, only those whose gradient MXNet makes sparse."""
    sources = _csr_sources(network, csr)
    verdicts: dict[str, list[bool]] = defaultdict(list, {node.name: [False] for node, _ in network.heads})
    for node, operator, _ in network.steps:
        if operator.name in _EMBEDDINGS:
            looks_up = not declared or vars(operator)["sparse_grad"] or operator.name != "Embedding"
        else:
            looks_up = _is_product(node, sources) and not vars(operator)["transpose_a"]
        for position, (source, _) in enumerate(node.inputs):
            if source.operator is None:
                verdicts[source.name].append(looks_up and position == 1)
    return {name for name, uses in verdicts.items() if all(uses)}


def restate(network: Network, csr: Mapping[str, tuple[int, ...]], tapped: Collection[str]) -> SparseForm:
    """`csr` has the shapes of the csr variables, and `tapped` names some of `tables`."""
    sources, outputs = _csr_sources(network, csr), {step.node: step.tensors[-1] for step in network.steps}
    new: dict[Node, Node] = {}
    values: dict[Node, Entry] = {}  # Of each csr matrix.
    parts: dict[str, Entry] = {}
    lookups: list[Lookup] = []
    ids: list[Entry] = []

    def make(node: Node, operator: Operator | str, name: str, *inputs: Entry) -> Entry:
        parsed = REGISTRY[operator].parse({}) if isinstance(operator, str) else operator
        return Entry(Node(parsed, name, {}, inputs, node.source), 0)

    def variable(name: str) -> Entry:
        return parts.setdefault(name, Entry(Node(None, name, {}, (), "a sparse array"), 0))

    def with_tap(node: Node, found: Entry, wanted: Entry, source: str | None) -> Entry:
        table = node.inputs[1].node
        if table.operator is not None or table.name not in tapped:
            return found
        lookups.append(Lookup(table.name, part_name(table.name, f"tap {len(lookups)}"), source, outputs[node]))
        ids.append(make(node, "BlockGrad", part_name(node.name, "ids"), wanted))
        return make(node, "elemwise_add", part_name(node.name, "tapped"), found, variable(lookups[-1].tap))

    for node in network.nodes:
        inputs = tuple(Entry(new[source], output) for source, output in node.inputs)
        new[node] = node.with_inputs(inputs)
        if node.operator is None:
            if node in sources:
                values[node] = variable(part_name(node.name, "values"))
        elif node in sources:
            values[node] = make(node, node.operator, node.name, values[node.inputs[0].node])
        elif node.operator.name in _EMBEDDINGS:
            new[node] = with_tap(node, Entry(new[node], 0), inputs[0], None).node
        elif _is_product(node, sources):
            source, axis = sources[node.inputs[0].node], int(vars(node.operator)["transpose_a"])
            kept, summed = (variable(part_name(source, ("rows", "columns")[i])) for i in (axis, 1 - axis))
            taken = with_tap(node, make(node, "take", part_name(node.name, "rows"), inputs[1], summed), summed, source)
            summing = _SumIntoRows(extent=csr[source][axis])
            new[node] = make(node, summing, node.name, values[node.inputs[0].node], kept, taken).node
    return SparseForm(Network((*(Entry(new[node], output) for node, output in network.heads), *ids)), lookups)
