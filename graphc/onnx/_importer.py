"""From an ONNX model to a Symbol and its parameters."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray as NumpyArray

from graphc._ir import DType
from graphc._network.declarations import code_of
from graphc._network.network import PARAMETER_MARK
from graphc._network.node import Entry, Node
from graphc._ops.onnx.base import DTYPES
from graphc._ops.onnx.node import OWN_DOMAIN, OnnxOperator, make_operator
from graphc.base import MXNetError
from graphc.ndarray import NDArray
from graphc.onnx._import_file import ModelError, ModelSource, TensorReader, dtype_of, read_model, tensor_type, title_of
from graphc.onnx._import_graph import Flattener, initializers_of
from graphc.onnx._import_wires import Op, Wire
from graphc.symbol import Symbol

MOST_LITERAL = 256
"""A stored tensor with more elements goes with the parameters, and not into the graph's JSON."""

_SETTINGS_FROM = {"Range": 0, "Resize": 1, "Upsample": 1, "OneHot": 1, "Clip": 1, "Dropout": 1, "Pow": 1, "Pad": 1}
_SETTINGS_FROM |= {"NonMaxSuppression": 2, "Reshape": 1, "Expand": 1, "Slice": 1, "Tile": 1, "ConstantOfShape": 0}
_SETTINGS_FROM |= {"TopK": 1, "Split": 1, "MelWeightMatrix": 0}
"""An operator's inputs from this position on are settings. The floats that they are computed from are not learned."""


class TensorInfo(NamedTuple):
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    """A string names a dimension. None is an open extent, or an unknown rank."""


class Imported(NamedTuple):
    symbol: Symbol
    arg_params: dict[str, NDArray]
    aux_params: dict[str, NDArray]
    inputs: dict[str, TensorInfo]
    """All that the model declares. The symbol lacks those that nothing reads."""
    outputs: dict[str, TensorInfo]
    metadata: dict[str, str]
    output_names: list[str]
    """One for each of the symbol's outputs."""


@contextmanager
def _naming(source: ModelSource) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise MXNetError(f"Cannot import {title_of(source)}: {error}.") from None


def import_model(source: ModelSource) -> Imported:
    """`source` is a path, the bytes of a file, or a ModelProto."""
    with _naming(source):
        model, weights = read_model(source)
        flattener = Flattener(model, reader := TensorReader(source, weights))
        inputs, ops, outputs = flattener.flatten()
        declared_inputs, declared_outputs = _interface(model.graph)
        for info in model.graph.input:
            if not tensor_type(info.type).elem_type:
                raise ModelError(f"the input {info.name!r} is no tensor; sequences and maps are not supported")
            dtype_of(tensor_type(info.type).elem_type, f"the input {info.name!r}")
    builder = _Builder(title_of(source), _settings(flattener.everything), _statistics(ops, outputs))
    for wire in inputs:
        builder.entries[wire] = builder.variable(wire.name, declared_inputs[wire.name])
    for op in ops:
        builder.add(op)
    symbol = Symbol(tuple(map(builder.entry, outputs)))
    arg_params, aux_params = (
        {name: NDArray(reader.own(builder.stored[name])) for name in names if name in builder.stored}
        for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    names = [info.name for info in model.graph.output]
    return Imported(symbol, arg_params, aux_params, declared_inputs, declared_outputs, metadata, names)


def read_interface(source: ModelSource) -> tuple[dict[str, TensorInfo], dict[str, TensorInfo]]:
    """The inputs and outputs of a model, whether or not it can be imported."""
    with _naming(source):
        return _interface(read_model(source)[0].graph)


def _interface(graph: onnx.GraphProto) -> tuple[dict[str, TensorInfo], dict[str, TensorInfo]]:
    stored = initializers_of(graph)
    inputs = {info.name: _info(info) for info in graph.input if info.name not in stored}
    return inputs, {info.name: _info(info) for info in graph.output}


def _info(info: onnx.ValueInfoProto) -> TensorInfo:
    tensor = tensor_type(info.type)
    shape = (
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    )
    return TensorInfo(DTYPES.get(tensor.elem_type), tuple(shape) if tensor.HasField("shape") else None)


def _is_small(wire: Wire) -> bool:
    """The zero points of symmetric weights count too: kernels are quicker for knowing them."""
    array = wire.array
    return array is not None and (array.size <= MOST_LITERAL or (array.ndim == array.itemsize == 1 and not array.any()))


def _settings(ops: Sequence[Op]) -> set[Wire]:
    """The tensors that settings are computed from, where only shapes and small stored tensors take part."""
    static: set[Wire] = set()
    for op in ops:
        if op.op_type in ("Shape", "Size") or all(wire in static or _is_small(wire) for wire in op.given):
            static.update(op.outputs)
    found: set[Wire] = set()
    for op in reversed(ops):
        if not found.isdisjoint(op.outputs) and op.op_type not in ("Shape", "Size"):
            found.update(op.given)
        settings = op.inputs[_SETTINGS_FROM.get(op.op_type, len(op.inputs)) :]
        found.update(wire for wire in settings if wire and (wire in static or _is_small(wire)))
    return found


def _statistics(ops: Iterable[Op], outputs: Iterable[Wire]) -> dict[Wire, bool]:
    """The stored tensors that BatchNormalization reads as statistics, each with whether it is the only reader."""
    uses: dict[Wire, list[bool]] = defaultdict(list, {wire: [False] for wire in outputs})
    for op in ops:
        for position, wire in enumerate(op.inputs):
            if wire and wire.array is not None:
                uses[wire].append(op.op_type == "BatchNormalization" and position >= 3)
    return {wire: len(found) == 1 for wire, found in uses.items() if all(found)}


class _Builder:
    """A stored tensor becomes a parameter if it can be learned, and else a literal or an auxiliary state."""

    def __init__(self, source: str, settings: set[Wire], statistics: dict[Wire, bool]) -> None:
        self._source, self._settings, self._statistics = source, settings, statistics
        self.entries: dict[Wire, Entry] = {}
        self.stored: dict[str, NumpyArray[Any]] = {}

    def variable(self, name: str, info: TensorInfo, **notes: str) -> Entry:
        assert info.dtype is not None
        notes["__dtype__"] = code_of(info.dtype)
        if info.shape is not None:
            notes["__dims__"] = json.dumps(info.shape)
        return Entry(Node(None, name, notes, (), self._source), 0)

    def add(self, op: Op) -> None:
        operator = op.operator([wire for wire in op.given if self._statistics.get(wire)])
        node = self._node(operator, op.outputs[0].name, map(self.entry, op.given))
        if layer := next((wire.layer for wire in op.outputs if wire.layer), None):
            node.attrs["__layer__"] = layer
        if len(op.outputs) > 1:
            node.attrs["__outputs__"] = json.dumps([wire.name for wire in op.outputs])
        self.entries.update(zip(op.outputs, node.outputs, strict=True))

    def entry(self, wire: Wire) -> Entry:
        if wire not in self.entries:
            self.entries[wire] = self._stored(wire)
        return self.entries[wire]

    def _node(self, operator: OnnxOperator, name: str, inputs: Iterable[Entry]) -> Node:
        return Node(operator, name, {"onnx": operator.text}, tuple(inputs), self._source)

    def _stored(self, wire: Wire) -> Entry:
        array = wire.array
        assert array is not None
        is_learned = wire.is_initializer and array.dtype.kind == "f" and array.ndim > 0 and array.size > 0
        if _is_small(wire) and wire not in self._statistics and (wire in self._settings or not is_learned):
            literal = make_operator("Literal", OWN_DOMAIN, 1, {"value": array}, {}, [], [array.dtype.name])
            return Entry(self._node(literal, wire.name, ()), 0)
        self.stored[wire.name] = array
        variable = self.variable(wire.name, TensorInfo(array.dtype, array.shape), **{PARAMETER_MARK: "1"})
        if self._statistics.get(wire, is_learned):
            return variable
        holder = make_operator("Stored", OWN_DOMAIN, 1, {}, {}, ["state"], [0])
        return Entry(self._node(holder, f"{wire.name}_stored", [variable]), 0)
