"""Deciding what is rounded, and marking it with fake-quantize nodes.

Every layer reads levels. A convolution's result is rounded too, after its BatchNorm and ReLU, and sums, averages and
concatenations of such results are rounded again, so tensors stay in 8 bits between layers. That is where ONNX Runtime
expects quantizers. What follows the last layer stays float32.
"""

from typing import NamedTuple

import numpy as np

from graphc._exceptions import BadValueError
from graphc._models.model import Model
from graphc._network.node import Entry, Node
from graphc.quantization._graph import (
    FAKE,
    FAKE_WEIGHT,
    VIEWS,
    Array,
    Builder,
    Graph,
    is_relu,
    kind_of,
    model_like,
    pooling_of,
    setting,
)
from graphc.quantization._layers import Layer, layers_of
from graphc.quantization._settings import Choices, Settings

_JOINS = "elemwise_add", "broadcast_add", "add_n", "Concat", "_onnx_Add", "_onnx_Sum", "_onnx_Concat"


class Placed(NamedTuple):
    heads: tuple[Entry, ...]
    states: dict[str, Array]
    """The ranges, which are still empty."""
    ranges: dict[str, tuple[Entry, Settings]]
    """For each of those, the tensor of the old graph whose range it is."""
    layers: dict[str, tuple[Layer, Settings]]
    """The layers of the old graph, by the name of their weight's fake-quantize node."""


def keeps_levels(node: Node) -> bool:
    """Whether in inference each value of its output is 0 or one of its first input's."""
    kind = kind_of(node)
    if kind in ("Dropout", "_onnx_Dropout"):
        return setting(node, "mode") != "always" and len(node.inputs) < 3
    return kind in VIEWS or pooling_of(node) == "max" or is_relu(node)


def _activated(entry: Entry, graph: Graph) -> Entry:
    """Rounding after a clamp spends no levels on what that removes."""
    while (reader := graph.only_reader(entry)) and (is_relu(reader) or kind_of(reader) in ("clip", "_onnx_Clip")):
        entry = Entry(reader, 0)
    return entry


def _chosen_layers(graph: Graph, choices: Choices) -> dict[Node, Layer]:
    if any(kind_of(node) in (FAKE, FAKE_WEIGHT) for node in graph.network.nodes):
        raise BadValueError("The model has fake-quantize nodes already; train it, and give it to convert.")
    layers = {x.node: x for x in layers_of(graph) if choices.includes(x.node, x.norm)}
    if not layers:
        raise BadValueError(
            "There is nothing to quantize: no convolution, dense layer or embedding with float32 parameters"
            + (
                " is left after those that are excluded."
                if choices.excluded
                else "; is it quantized already, or in 16 bits?"
            )
        )
    return layers


class _Rounding:
    """Which tensors are rounded, and for whom."""

    def __init__(self, graph: Graph, products: dict[Node, Layer], choices: Choices) -> None:
        self.readers = set(products)
        """The nodes that read only levels."""
        self.makers: dict[Entry, Node] = {}
        """The tensors that are rounded for all their readers, and the node that decides that."""
        self.origins: dict[Entry, Entry] = {}
        """Those, and the tensors that keep their levels, each with the one that is rounded."""

        upstream = set(products)
        for node in reversed(graph.network.nodes):
            upstream.update(x.node for x in node.inputs if node in upstream)
        layer_inputs = {layer.data for layer in products.values()}
        for node in graph.network.nodes:
            are_levels = [x in self.origins for x in node.inputs]
            if keeps_levels(node) and are_levels[0]:
                self.origins[Entry(node, 0)] = self.origins[node.inputs[0]]
                continue
            if node in products and products[node].kind == "convolution":
                result = _activated(products[node].output, graph)
            elif (
                (kind_of(node) in _JOINS or pooling_of(node) == "avg")
                and choices.includes(node)
                and any(are_levels)
                and all(x in self.origins or x in layer_inputs for x in node.inputs)
            ):
                result = _activated(Entry(node, 0), graph)
            else:
                continue
            if not upstream.isdisjoint(graph.readers[result]):
                self.readers.add(node)
                self.makers[result], self.origins[result] = node, result


def place(graph: Graph, choices: Choices, *, activations: bool = True) -> Placed:
    layers, build = _chosen_layers(graph, choices), Builder(graph.network)
    products = {node: layer for node, layer in layers.items() if layer.kind != "table" and activations}
    rounding = _Rounding(graph, products, choices)
    # A layer's own settings hold for the tensor that it reads, and else for the one that it makes.
    deciders = {rounding.origins.get(x.data, x.data): node for node, x in products.items() if node in choices.special}
    placed = Placed((), build.arrays, {}, {})
    new: dict[Entry, Entry] = {}
    rounded: dict[Entry, Entry] = {}

    def read(entry: Entry, needs_levels: bool) -> Entry:
        if entry not in rounding.makers and (entry in rounding.origins or not needs_levels):
            return new[entry]
        if entry not in rounded:
            settings = choices.of(deciders.get(entry), rounding.makers.get(entry))
            state = build.variable(f"{entry.node.name}_range", np.zeros(3, np.float32), {"__shape__": "(3,)"})
            options = {"level_type": settings.activations, "momentum": settings.momentum}
            rounded[entry] = build.mxnet(FAKE, f"{entry.node.name}_fake", new[entry], state, **options)
            placed.ranges[state.name] = entry, settings
        return rounded[entry]

    for node in graph.network.nodes:
        inputs = [read(x, node in rounding.readers and x.node not in graph.constants) for x in node.inputs]
        if layer := layers.get(node):
            settings = choices.of(node)
            # 7 bits serve only to multiply faster, and a table is not multiplied.
            bits = 8 if layer.kind == "table" and settings.weight_bits == 7 else settings.weight_bits
            options = {"bits": bits, "axis": layer.weight_axis if settings.per_channel else None}
            weight = build.mxnet(FAKE_WEIGHT, f"{node.name}_fake_weight", new[layer.weight], **options)
            inputs[layer.weight_position], placed.layers[weight.node.name] = weight, (layer, settings)
        new.update(zip(node.outputs, node.with_inputs(inputs).outputs, strict=True))
    return placed._replace(heads=tuple(new[head] for head in graph.network.heads))


def with_fakes(model: Model, choices: Choices, *, activations: bool = True) -> Model:
    placed = place(Graph.of(model), choices, activations=activations)
    return model_like(model, placed.heads, placed.states)
