"""Guessing from parameters alone which features of a transformer's tensors are large.

Dynamic quantization divides them down and multiplies the weights up. Any sizes give the same product, so a wrong guess
costs only precision.
"""

from collections.abc import Mapping

import numpy as np

from graphc._network.node import Entry, Node
from graphc.quantization._graph import Array, Graph, kind_of, setting
from graphc.quantization._layers import Layer

_WIDEST_RATIO = 100
_DROPOUTS = "Dropout", "_onnx_Dropout"
# GELU and a bias are often spelled out.
_ACTIVATIONS = frozenset(["Activation", "LeakyReLU", "relu", *_DROPOUTS]).union(
    f"_onnx_{name}" for name in ("Add", "Div", "Erf", "Gelu", "Mul", "Relu")
)


def feature_sizes(graph: Graph, layer: Layer, layers: Mapping[Node, Layer]) -> Array | None:
    """What to divide each input feature by, after a LayerNorm or in the block that follows one."""
    if (terms := _normalized(graph, layer.data)) is not None:
        sizes = np.sqrt(3 * np.abs(terms[0]) + np.abs(terms[1]))  # The root shares the outliers with the weights.
    else:
        node = layer.data.node
        while kind_of(node) in _ACTIVATIONS:
            node = node.inputs[node.inputs[0].node in graph.constants and len(node.inputs) > 1].node
        if node not in layers or layers[node].kind != "dense":
            return None
        weight, terms = _weight(graph, layers[node]), _normalized(graph, layers[node].data)
        if terms is None or terms[0].shape != weight.shape[1:]:
            return None
        sizes = np.linalg.norm(weight * terms[0], axis=1)
    if sizes.shape != _weight(graph, layer).shape[1:] or not 0 < sizes.max() < np.inf:
        return None
    return np.asarray(np.maximum(sizes, sizes.max() / _WIDEST_RATIO), np.float32)


def _weight(graph: Graph, layer: Layer) -> Array:
    """As (outputs, inputs), before its fake-quantize node."""
    return np.moveaxis(graph.array(layer.weight.node.inputs[0]), layer.weight_axis, 0)


def _normalized(graph: Graph, entry: Entry) -> tuple[Array, Array] | None:
    """The scale and the shift of the LayerNorm that makes a tensor."""
    node = entry.node
    while kind_of(node) in _DROPOUTS:
        node = node.inputs[0].node
    if kind_of(node) in ("LayerNorm", "_onnx_LayerNormalization") and setting(node, "axis") == -1:
        terms = node.inputs[1:]
    elif kind_of(node) == "_onnx_Add" and kind_of(scaling := node.inputs[0].node) == "_onnx_Mul":
        terms = scaling.inputs[1], node.inputs[1]  # Before opset 17 it is spelled out, and ends so.
    else:
        return None
    if len(terms) != 2 or not all(x.node in graph.constants for x in terms):
        return None
    gamma, beta = map(graph.array, terms)
    return (gamma, beta) if gamma.shape == beta.shape else None
