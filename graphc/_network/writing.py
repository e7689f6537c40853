"""Writing graph JSON, as MXNet 1.9.1 does."""

import json
from collections import Counter
from itertools import accumulate
from typing import Any

from graphc._network.network import Network
from graphc._network.node import Node
from graphc._network.subgraph import subgraphs_of

FORMAT_VERSION = 10901


def to_json(network: Network) -> str:
    """One line for each node, so that files compare well."""
    graph = _graph(network) | {"attrs": {"mxnet_version": ["int", FORMAT_VERSION]}}
    # MXNet reads UTF-8, but no \u escapes.
    nodes = ",\n".join(f"    {json.dumps(record, ensure_ascii=False)}" for record in graph.pop("nodes"))
    fields = [f'"nodes": [\n{nodes}\n  ]', *(f'"{key}": {json.dumps(value)}' for key, value in graph.items())]
    return "{\n  " + ",\n  ".join(fields) + "\n}\n"


def _graph(network: Network) -> dict[str, Any]:
    number = {node: i for i, node in enumerate(network.nodes)}
    writes: Counter[Node] = Counter()

    def record(node: Node) -> dict[str, Any]:
        writes.update(node.inputs_in(node.operator.auxiliary if node.operator else ()))
        return {
            "op": node.operator.name if node.operator else "null",
            "name": node.name,
            **({"attrs": dict(sorted(node.attrs.items()))} if node.attrs else {}),
            "inputs": [[number[source], output, writes[source]] for source, output in node.inputs],
            **({"subgraphs": [_graph(inner.network) for inner in subgraphs_of(node)]} if subgraphs_of(node) else {}),
        }

    return {
        "nodes": [record(node) for node in network.nodes],
        "arg_nodes": [number[node] for node in network.nodes if node.operator is None],
        "node_row_ptr": [0, *accumulate(len(node.outputs) for node in network.nodes)],
        "heads": [[number[node], output, 0] for node, output in network.heads],
    }
