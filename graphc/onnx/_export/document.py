"""An ONNX graph while it is written. Tensors get their names last, once the dead nodes are gone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from numpy.typing import NDArray

from graphc._ir import Value
from graphc.onnx._export.builder import Measured, element_type
from graphc_runtime.extents import Extent, Symbolic, variables_of


@dataclass(eq=False)
class Tensor:
    depth: int
    """How many loops lie around the place where it is made."""
    hint: str
    name: str | None = None
    """The name that the user knows it by, if any."""
    contents: NDArray[Any] | None = None


@dataclass(eq=False)
class Node:
    op_type: str
    inputs: Sequence[Tensor | None]
    outputs: list[Tensor]
    layer: str
    attributes: Sequence[onnx.AttributeProto] = ()
    domain: str = ""
    body: Scope | None = None


@dataclass(eq=False)
class Scope:
    """The main graph, or the body of a Loop. Each input and output comes with a Value of its shape and dtype."""

    inputs: list[tuple[Tensor, Value]] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[tuple[Tensor, Value]] = field(default_factory=list)

    def prune(self) -> set[Tensor]:
        """Drop what no output needs, and return all that is still read."""
        live, kept = {tensor for tensor, _ in self.outputs}, []
        for node in reversed(self.nodes):
            if live.isdisjoint(node.outputs):
                continue
            if node.body is not None:
                for i in reversed(range(len(node.inputs) - 2, len(node.outputs))):
                    if node.outputs[i] not in live:
                        del node.outputs[i], node.body.outputs[1 + i]
                live |= node.body.prune()
            live.update(x for x in node.inputs if x is not None)
            kept.append(node)
        self.nodes = kept[::-1]
        return live

    def all_nodes(self) -> Iterable[Node]:
        for node in self.nodes:
            yield node
            yield from node.body.all_nodes() if node.body else ()


class _Names:
    def __init__(self) -> None:
        self._taken: set[str] = {""}
        self._tries: Counter[str] = Counter()

    def new(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._tries[wish] += 1
            name = f"{wish}_{self._tries[wish]}"
        self._taken.add(name)
        return name


def fill(graph: onnx.GraphProto, main: Scope) -> None:
    """Write a pruned Scope into `graph`."""
    nodes, tensor_names, node_names = list(main.all_nodes()), _Names(), _Names()
    reads = [x for node in nodes for x in node.inputs if x is not None]
    made = [x for node in nodes for x in (*node.outputs, *(x for x, _ in (node.body.inputs if node.body else ())))]
    tensors = dict.fromkeys([*(x for x, _ in (*main.inputs, *main.outputs)), *reads, *made])
    names = {x: tensor_names.new(x.name or x.hint) for x in sorted(tensors, key=lambda x: x.name is None)}
    # A layer's own name goes to the node that makes its output.
    titles = {node: node_names.new(node.layer) for node in nodes if node.layer and any(x.name for x in node.outputs)}

    def write(proto: onnx.GraphProto, scope: Scope) -> None:
        proto.input.extend(_described(names[x], value) for x, value in scope.inputs)
        proto.output.extend(_described(names[x], value) for x, value in scope.outputs)
        for node in scope.nodes:
            entry = proto.node.add(
                op_type=node.op_type,
                name=titles.get(node) or node_names.new(f"{node.layer}/{node.op_type}".lstrip("/")),
                input=["" if x is None else names[x] for x in node.inputs],
                output=[names[x] for x in node.outputs],
                attribute=node.attributes,
                domain=node.domain or None,
            )
            if node.body is not None:
                body = entry.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
                body.name = f"{entry.name}/body"
                write(body, node.body)

    write(graph, main)
    for x in tensors:
        if x.contents is not None:
            # Made in place, since protobuf copies a message by serializing it, which fails above 2 GB.
            tensor = graph.initializer.add(name=names[x], dims=x.contents.shape)
            tensor.data_type = element_type(x.contents.dtype)
            tensor.raw_data = x.contents.astype(x.contents.dtype.newbyteorder("<"), copy=False).tobytes()


def _described(name: str, value: Value) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, element_type(value.dtype), [_dimension(n) for n in value.shape])


def _dimension(n: Extent) -> int | str | None:
    if not isinstance(n, Symbolic):
        return int(n)
    return None if any(isinstance(x, Measured) for x in variables_of(n)) else repr(n)
