"""The layers that have a weight to quantize, in MXNet's operators and in ONNX's."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from graphc._models.model import Model
from graphc._network import inference
from graphc._network.network import Network
from graphc._network.node import Entry, Node
from graphc._ops.onnx.node import OnnxOperator, make_operator
from graphc._ops.slots import Dims
from graphc.quantization._graph import Array, Graph, kind_of, setting

Kind = Literal["convolution", "dense", "table"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["Convolution", "Convolution_v1", "_onnx_Conv"], "convolution"),
    **dict.fromkeys(["FullyConnected", "_onnx_Gemm", "_onnx_MatMul"], "dense"),
    **dict.fromkeys(["Embedding", "_onnx_Gather"], "table"),
}
_NORMS = "BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_onnx_BatchNormalization"


class Layer(NamedTuple):
    node: Node
    norm: Node | None = None
    """The BatchNorm that is folded into it."""

    @property
    def kind(self) -> Kind:
        return _KINDS[kind_of(self.node)]

    @property
    def weight_position(self) -> int:
        return 0 if kind_of(self.node) == "_onnx_Gather" else 1

    @property
    def data(self) -> Entry:
        return self.node.inputs[1 - self.weight_position]

    @property
    def weight(self) -> Entry:
        return self.node.inputs[self.weight_position]

    @property
    def bias(self) -> Entry | None:
        return self.node.inputs[2] if len(self.node.inputs) > 2 else None

    @property
    def takes_bias(self) -> bool:
        return self.kind != "table" and kind_of(self.node) != "_onnx_MatMul"

    @property
    def output(self) -> Entry:
        return Entry(self.norm or self.node, 0)

    @property
    def weight_axis(self) -> int:
        """The axis of the weight that counts output channels, or a table's rows."""
        return int(kind_of(self.node) in ("_onnx_MatMul", "_onnx_Gemm") and not setting(self.node, "transB"))

    @property
    def has_channels_last(self) -> bool:
        return self.kind == "dense" or (setting(self.node, "layout") or "").endswith("C")

    @property
    def flattens(self) -> bool:
        return bool(setting(self.node, "flatten"))

    def folded(self, graph: Graph, weight: Array) -> tuple[Array, Array | None]:
        """The weight as (channels, ...) and the bias, in float64, that give `output`."""
        weight = np.moveaxis(weight, self.weight_axis, 0).astype(np.float64)
        bias = None if self.bias is None else graph.array(self.bias).astype(np.float64).ravel()
        if self.norm is None:
            return weight, bias
        gamma, beta, mean, variance = (graph.array(x).astype(np.float64) for x in self.norm.inputs[1:])
        factor = 1 / np.sqrt(variance + setting(self.norm, "eps", setting(self.norm, "epsilon")))
        factor = factor if setting(self.norm, "fix_gamma") else factor * gamma
        return (weight.T * factor).T, ((0 if bias is None else bias) - mean) * factor + beta

    def padding(self, spans: Sequence[int]) -> list[tuple[int, int]]:
        """Before and after each spatial axis of a convolution. What depends on the input's size is estimated."""
        if setting(self.node, "auto_pad", "").startswith("SAME"):
            return [(span // 2, span // 2) for span in spans]
        pads = setting(self.node, "pads") or setting(self.node, "pad", ()) * 2 or [0] * (2 * len(spans))
        return list(zip(pads[: len(spans)], pads[len(spans) :], strict=True))

    def reading(self, inputs: Sequence[Entry]) -> Node:
        """The same layer on these inputs, which may include a bias that it lacked."""
        operator, attrs = self.node.operator, dict(self.node.attrs)
        assert operator is not None
        if len(inputs) > len(self.node.inputs):
            if isinstance(operator, OnnxOperator):
                settings = operator.attributes, operator.defaults
                attrs["onnx"] = make_operator(operator.op_type, "", operator.opset, *settings, ["input"] * 3, [0]).text
            else:
                attrs["no_bias"] = "False"
        return Node(operator.parse(attrs), self.node.name, attrs, tuple(inputs), self.node.source)


def layers_of(graph: Graph) -> list[Layer]:
    """In the order in which they run. Their weights and biases are float32 parameters."""
    layers = [Layer(node) for node in graph.network.nodes if kind_of(node) in _KINDS]
    layers = [x for x in layers if x.data.node not in graph.constants and _constants(x) <= graph.constants]
    stored = Network(tuple(dict.fromkeys(Entry(node, 0) for layer in layers for node in _constants(layer))))
    arrays = graph.arrays.items()
    known = inference.survey(stored, {name: x.shape for name, x in arrays}, {name: x.dtype for name, x in arrays})
    shapes: dict[Entry | None, Dims | None] = {
        entry: known.shapes[tensor]
        for entry, tensor in zip(stored.heads, stored.outputs, strict=True)
        if known.dtypes[tensor] is None or known.dtypes[tensor] == np.float32
    }
    layers = [x for x in layers if x.weight in shapes and _is_plain(x, shapes[x.weight], shapes.get(x.bias))]
    return [layer._replace(norm=_norm_after(layer, graph)) for layer in layers]


def _constants(layer: Layer) -> set[Node]:
    return {entry.node for entry in (layer.weight, layer.bias) if entry is not None}


def _is_plain(layer: Layer, weight: Dims | None, bias: Dims | None) -> bool:
    """ONNX's operators can do more than a layer does."""
    if not isinstance(layer.node.operator, OnnxOperator) or layer.kind == "convolution":
        return True
    if weight is None or len(weight) != 2 or 0 in weight:
        return False
    channels = weight[layer.weight_axis]
    usual = {"alpha": 1, "beta": 1, "transA": 0, "axis": 0}
    is_usual = all(setting(layer.node, name, value) == value for name, value in usual.items())
    return is_usual and (layer.bias is None or bias in ((channels,), (1, channels)))


def _norm_after(layer: Layer, graph: Graph) -> Node | None:
    norm = graph.only_reader(layer.output)
    if norm is None or kind_of(norm) not in _NORMS or not layer.takes_bias or len(norm.outputs) > 1:
        return None
    if setting(norm, "training_mode") or not setting(norm, "spatial", 1):
        return None
    axes: tuple[Any, ...] = (1,)
    if layer.kind == "dense":
        axes = (1, -1) if setting(layer.node, "flatten", True) else (-1,)
    elif layer.has_channels_last:
        axes = -1, len(setting(layer.node, "kernel")) + 1
    fits = setting(norm, "axis", 1) in axes and all(x.node in graph.constants for x in norm.inputs[1:])
    return norm if fits else None


def counterparts(model: Model, quantized: Model) -> list[tuple[Layer, Node]]:
    """A quantized layer keeps its name. One that is still among the layers with float weights was excluded."""
    graph = Graph.of(quantized)
    floats = {layer.node for layer in layers_of(graph)}
    namesakes: dict[str, list[Node]] = defaultdict(list)
    for step in graph.network.steps:
        namesakes[step.node.name].append(step.node)
    layers = {layer.node: layer for layer in layers_of(Graph.of(model))}
    norms = {x.norm for x in layers.values()}
    nodes = [node for node, _, _ in model.symbol._network.steps if node not in norms]
    pairs = [(node, namesakes[node.name].pop(0)) for node in nodes if namesakes[node.name]]
    return [(layers[old], new) for old, new in pairs if old in layers and new not in floats]
