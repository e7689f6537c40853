"""Reading a graph with its parameters, and building another from it."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as NumpyArray

from graphc._ir import evaluate, prim
from graphc._models.description import Description
from graphc._models.interface import TensorInfo
from graphc._models.model import Model, described
from graphc._network.declarations import code_of
from graphc._network.lowering import lower_steps
from graphc._network.network import PARAMETER_MARK, Network
from graphc._network.node import Entry, Node
from graphc._ops import REGISTRY, Lowering
from graphc._ops.onnx.node import OWN_DOMAIN, OnnxOperator, make_operator
from graphc.symbol import Symbol

Array: TypeAlias = NumpyArray[Any]

VIEWS = frozenset().union(
    {"Flatten", "Reshape", "SwapAxis", "_copy", "expand_dims", "squeeze", "transpose"},
    {"_onnx_Flatten", "_onnx_Identity", "_onnx_Reshape", "_onnx_Squeeze", "_onnx_Transpose", "_onnx_Unsqueeze"},
)
FAKE, FAKE_WEIGHT = "_contrib_fake_quantize", "_contrib_fake_quantize_weight"

_KEEP_CONSTANT = VIEWS | {"Cast", "_onnx_Cast", "_onnx_Literal", "_onnx_Stored", FAKE_WEIGHT}
_POOLINGS = {
    **dict.fromkeys(["_onnx_MaxPool", "_onnx_GlobalMaxPool"], "max"),
    **dict.fromkeys(["_onnx_AveragePool", "_onnx_GlobalAveragePool", "_contrib_AdaptiveAvgPooling2D"], "avg"),
}
_SOURCE = "quantization"
_OPSET, _OLDEST_OPSET = 18, 13  # The exporter's default, and the first with a scale for each channel.


def kind_of(node: Node) -> str:
    return node.operator.name if node.operator else "null"


def setting(node: Node, name: str, default: Any = None) -> Any:
    """An attribute of an MXNet or an ONNX operator."""
    if isinstance(operator := node.operator, OnnxOperator):
        return (operator.defaults | operator.attributes).get(name, default)
    return getattr(operator, name, default)


def is_relu(node: Node) -> bool:
    kind = kind_of(node)
    return kind in ("relu", "_onnx_Relu") or (kind == "Activation" and setting(node, "act_type") == "relu")


def pooling_of(node: Node) -> str | None:
    """The `pool_type`, as MXNet names it."""
    return setting(node, "pool_type") if kind_of(node) in ("Pooling", "Pooling_v1") else _POOLINGS.get(kind_of(node))


def title_of(node: Node) -> str:
    """An imported node is named after its output, but users know it by its name in the file."""
    return node.attrs.get("__layer__", node.name)


class Graph:
    """`arrays` holds the values of the parameters, where those are known."""

    def __init__(self, network: Network, parameters: Container[str], arrays: Mapping[str, Array] | None = None) -> None:
        self.network, self.arrays = network, arrays or {}
        self.readers: dict[Entry, list[Node]] = defaultdict(list)
        self.constants: set[Node] = set()
        """The parameters, and views and casts of them."""
        self.uses = Counter(x.name for x in (*network.heads, *(x for node in network.nodes for x in node.inputs)))
        """By name, as variables of one name are one tensor."""
        for node in network.nodes:
            for entry in node.inputs:
                self.readers[entry].append(node)
            is_derived = kind_of(node) in _KEEP_CONSTANT and all(x.node in self.constants for x in node.inputs)
            if is_derived or (node.operator is None and node.name in parameters):
                self.constants.add(node)

    @classmethod
    def of(cls, model: Model) -> "Graph":
        arrays = {name: x._tensor.array for name, x in model._arrays().items()}
        return cls(model.symbol._network, arrays, arrays)

    def only_reader(self, entry: Entry) -> Node | None:
        readers = self.readers[entry]
        is_private = len(readers) == 1 and entry not in self.network.heads
        return readers[0] if is_private and readers[0].inputs[0] == entry else None

    def array(self, constant: Entry) -> Array:
        network = Network((constant,))
        arrays = {name: self.arrays[name] for name in network.variables}
        variables = {name: prim.placeholder(name, x.shape, x.dtype) for name, x in arrays.items()}
        return evaluate([lower_steps(network, variables, Lowering(is_train=False))[network.outputs[0]]], arrays)[0]


class Builder:
    """Makes nodes and parameters whose names are new to a network."""

    def __init__(self, network: Network) -> None:
        self.arrays: dict[str, Array] = {}
        self._taken = {node.name for node in network.nodes}
        self._parameters: dict[str, list[Entry]] = defaultdict(list)
        imported = [x.opset for _, x, _ in network.steps if isinstance(x, OnnxOperator) and not x.domain]
        self._opset = max(*imported, _OLDEST_OPSET) if imported else _OPSET

    def _name(self, wish: str) -> str:
        name, tries = wish, 0
        while name in self._taken:
            name = f"{wish}{(tries := tries + 1)}"
        self._taken.add(name)
        return name

    def parameter(self, wish: str, array: Array) -> Entry:
        """Layers that shared a parameter go on sharing it, where they need the same numbers."""
        for entry in self._parameters[wish]:
            if np.array_equal(self.arrays[entry.name], array):
                return entry
        notes = {"__dtype__": code_of(array.dtype), "__dims__": json.dumps(array.shape), PARAMETER_MARK: "1"}
        self._parameters[wish].append(entry := self.variable(wish, array, notes))
        return entry

    def variable(self, wish: str, array: Array, notes: dict[str, str]) -> Entry:
        self.arrays[name := self._name(wish)] = array
        return Entry(Node(None, name, notes, (), _SOURCE), 0)

    def literal(self, wish: str, array: Array) -> Entry:
        operator = make_operator("Literal", OWN_DOMAIN, 1, {"value": array}, {}, [], [array.dtype.name])
        return Entry(Node(operator, self._name(wish), {"onnx": operator.text}, (), _SOURCE), 0)

    def mxnet(self, kind: str, wish: str, *inputs: Entry, **settings: object) -> Entry:
        texts = {key: str(value) for key, value in settings.items()}
        node = Node(REGISTRY[kind].parse(texts), self._name(wish), texts, inputs, _SOURCE)
        node.set_default_initializers()
        return Entry(node, 0)

    def onnx(self, kind: str, wish: str, *inputs: Entry, gives: Sequence[str] = ("float32",), **settings: Any) -> Entry:
        """The first output. `gives` are the dtypes of all."""
        operator = make_operator(kind, "", self._opset, settings, {}, ["input"] * len(inputs), gives)
        return Entry(Node(operator, self._name(wish), {"onnx": operator.text}, inputs, _SOURCE), 0)


def model_like(model: Model, heads: Sequence[Entry], arrays: Mapping[str, Array]) -> Model:
    """Another graph with the inputs, the outputs' names and the metadata of `model`, and further parameters."""
    symbol, outputs = Symbol(tuple(heads)), model._declared_outputs
    if not outputs and symbol.list_outputs() != model._output_names:
        outputs = tuple(TensorInfo(name, None, None) for name in model._output_names)
    return described(
        symbol, {**model._arrays(), **arrays}, Description(model.metadata, model._declared_inputs, outputs)
    )
