"""Evening out a tensor's channels, which share one scale, so that the small ones keep more levels.

Where only ReLU and pooling lie between convolutions, the first can multiply a channel by a power of two and the others
divide by it. That changes parameters alone, and no output.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from graphc._models.model import Model
from graphc._network.node import Entry, Node
from graphc.quantization._batches import Probe
from graphc.quantization._graph import Array, Graph, is_relu, kind_of, model_like, pooling_of, setting
from graphc.quantization._layers import Layer, layers_of
from graphc.quantization._settings import Choices

EXPONENTS = "__exponents__"
"""The annotation of a quantized layer whose channels were multiplied: one digit for each."""

_MOST_DOUBLINGS = 3


class _Link(NamedTuple):
    maker: Layer
    readers: list[Layer]
    seen: Entry
    """What the first of them reads."""

    @property
    def multiplied(self) -> list[Entry]:
        """The maker's weight and bias, and its BatchNorm's shift and mean."""
        return [*self.maker.node.inputs[1:], *(self.maker.norm.inputs[2:4] if self.maker.norm else ())]


def _links(graph: Graph) -> dict[Node, _Link]:
    layers = {x.node: x for x in layers_of(graph) if x.kind == "convolution"}
    links = (_link(graph, layer, layers) for layer in layers.values())
    return {link.maker.node: link for link in links if link}


def _link(graph: Graph, maker: Layer, layers: Mapping[Node, Layer]) -> _Link | None:
    readers, pending = [], [maker.output]
    while pending:
        if (entry := pending.pop()) in graph.network.heads:
            return None
        for node in graph.readers[entry]:
            if (setting(node, "layout") or "").endswith("C") != maker.has_channels_last and not is_relu(node):
                return None
            if node in layers:
                readers.append(layers[node])
            elif (is_relu(node) or pooling_of(node) in ("max", "avg")) and len(node.outputs) == 1:
                pending.append(Entry(node, 0))
            else:
                return None
    link = _Link(maker, readers, readers[0].data)
    changed = [*link.multiplied, *(reader.weight for reader in readers)]
    return link if all(kind_of(x.node) == "null" and graph.uses[x.name] == 1 for x in changed) else None


def exponents_for(model: Model, choices: Choices, batches: Iterable[Mapping[str, Array]]) -> dict[Node, Array]:
    """A channel gains about the root of what it lacks, which leaves room for values that the samples did not have."""
    links = [
        link
        for link in _links(Graph.of(model)).values()
        if all(choices.includes(x.node, x.norm) and choices.of(x.node).equalize for x in (link.maker, *link.readers))
    ]
    peaks: dict[Node, Array] = {}
    for found in map(Probe(model, [link.seen for link in links]), batches) if links else ():
        for maker, _, seen in links:
            x = np.moveaxis(found[seen], -1 if maker.has_channels_last else 1, 0)
            peaks[maker.node] = np.maximum(peaks.get(maker.node, 0), np.abs(x).max(tuple(range(1, x.ndim)), initial=0))
    with np.errstate(all="ignore"):
        wanted = {node: np.nan_to_num(np.log2(x.max() / x) / 2 + 0.25, posinf=0) for node, x in peaks.items()}
    return {node: x.clip(0, _MOST_DOUBLINGS).astype(int) for node, x in wanted.items() if x.max() >= 1}


def equalized(model: Model, exponents: Mapping[Node, Array]) -> Model:
    graph = Graph.of(model)
    links, arrays = _links(graph), dict[str, Array]()
    for node, exponent in exponents.items():
        gains = np.float32(2) ** exponent.astype(np.float32)
        for entry in links[node].multiplied:
            arrays[entry.name] = (arrays.get(entry.name, graph.arrays[entry.name]).T * gains).T
        for reader in links[node].readers:
            name, axis = reader.weight.name, -1 if reader.has_channels_last else 1
            weight = np.moveaxis(arrays.get(name, graph.arrays[name]), axis, -1)
            by_group = gains.reshape(-1, 1, weight.shape[-1])
            divided = weight.reshape(len(by_group), -1, weight.shape[-1]) / by_group
            arrays[name] = np.moveaxis(divided.reshape(weight.shape), -1, axis)
    return model_like(model, model.symbol._heads, arrays)
