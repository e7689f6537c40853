"""From ONNX's nodes, names and scopes to operators that point at their inputs. Functions are expanded in place."""

from __future__ import annotations

import graphlib
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import defs

from graphc._ops.onnx.base import DTYPES, lowering_of
from graphc._ops.onnx.node import Body, Call
from graphc.onnx._import_file import ModelError, TensorReader, tensor_type
from graphc.onnx._import_schemas import (
    OLDEST_OPSET,
    defaults_of,
    function_body,
    opset_to_read,
    schema_of,
    type_rule,
    value_of,
)
from graphc.onnx._import_wires import Op, Wire

MOST_NESTING = 32
MOST_NODES = 1_000_000

_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}
# ONNX Runtime's optimizer writes these into ONNX's own domain, at any opset.
_WITHOUT_SCHEMA = ("LayerNormalization", "SimplifiedLayerNormalization")


@dataclass(frozen=True)
class _Scope:
    wires: ChainMap[str, Wire | None]
    ops: list[Op]
    opsets: Mapping[str, int]
    arguments: Mapping[str, onnx.AttributeProto]
    """The attributes of the function that is being expanded."""
    prefix: str = ""
    depth: int = 0

    def find(self, name: str, reader: str) -> Wire | None:
        if name and name not in self.wires:
            raise ModelError(f"{reader} reads {name!r}, which nothing makes")
        return self.wires[name] if name else None

    def results(self, names: Iterable[str], reader: str) -> list[Wire]:
        wires = [self.find(name, reader) for name in names]
        if None in wires:
            raise ModelError(f"{reader} has an output without a name")
        return [wire for wire in wires if wire]


class Flattener:
    def __init__(self, model: onnx.ModelProto, tensors: TensorReader) -> None:
        self._tensors, self._model = tensors, model
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._names: set[str] = set()
        self._count = 0
        self._unsupported: Counter[str] = Counter()
        self.everything: list[Op] = []
        """Those in subgraphs too, each after what it reads."""

    def flatten(self) -> tuple[list[Wire], list[Op], list[Wire]]:
        """The inputs, the operators in order, and the outputs."""
        graph, opsets = self._model.graph, _opsets(self._model.opset_import)
        if opsets.get("", 0) > (newest := defs.onnx_opset_version()):
            raise ModelError(f"it uses opset {opsets['']}, and the onnx package knows up to {newest}; upgrade that")
        scope = _Scope(ChainMap(), [], opsets, {})
        inputs, outputs = self._graph(graph, scope)
        if self._unsupported:
            listed = ", ".join(f"{op} ({n} node{'s' * (n > 1)})" for op, n in sorted(self._unsupported.items()))
            raise ModelError(f"graphc does not support these operators: {listed}. docs/onnx.md lists those it has")
        return inputs, scope.ops, outputs

    def _wire(self, scope: _Scope, name: str, **fields: Any) -> Wire:
        if name in scope.wires.maps[0]:
            raise ModelError(f"the tensor {name!r} is made twice")
        unique = scope.prefix + name
        while unique in self._names or not unique:
            unique += f"~{len(self._names)}"
        self._names.add(unique)
        wire = Wire(unique, **fields)
        if name:
            scope.wires[name] = wire
        return wire

    def _stored(self, scope: _Scope, name: str, array: NDArray[Any], is_initializer: bool) -> None:
        self._wire(scope, name, dtype=array.dtype, array=array, is_initializer=is_initializer)

    def _graph(self, graph: onnx.GraphProto, scope: _Scope) -> tuple[list[Wire], list[Wire]]:
        stored = initializers_of(graph)
        inputs = [
            self._wire(scope, info.name, dtype=DTYPES.get(tensor_type(info.type).elem_type), declared=info.type)
            for info in graph.input
            if info.name not in stored
        ]
        for name, tensor in stored.items():
            self._stored(scope, name, self._tensors.read(tensor), is_initializer=True)
        self._nodes(graph.node, scope, {info.name: info.type for info in (*graph.value_info, *graph.output)})
        return inputs, scope.results([info.name for info in graph.output], f"the graph {graph.name!r}")

    def _nodes(self, nodes: Sequence[onnx.NodeProto], scope: _Scope, declared: Mapping[str, onnx.TypeProto]) -> None:
        self._count += len(nodes)
        if scope.depth > MOST_NESTING or self._count > MOST_NODES:
            raise ModelError(f"its functions and subgraphs nest over {MOST_NESTING} deep or make {MOST_NODES:,} nodes")
        for node in _in_order(nodes):
            self._node(node, scope)
            for name in node.output:
                wire = scope.wires.get(name)
                if wire and scope.depth == 0:
                    wire.layer = wire.layer or node.name
                if wire and name in declared and wire.declared is None:
                    wire.declared = declared[name]
                    wire.dtype = wire.dtype or DTYPES.get(declared[name].tensor_type.elem_type)

    def _node(self, node: onnx.NodeProto, scope: _Scope) -> None:
        op_type, domain = node.op_type, _domain(node.domain)
        title = f"{op_type} {node.name or next(iter(node.output), '')!r}"
        inputs = [scope.find(name, title) for name in node.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        given = {a.name: scope.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        attributes = {name: attribute for name, attribute in given.items() if attribute is not None}
        if not any(node.output):
            return
        if function := self._functions.get((domain, op_type, node.overload)):
            return self._expand(function, node, inputs, attributes, scope)
        opset = opset_to_read(op_type, domain, scope.opsets.get(domain, 1))
        schema = schema_of(op_type, domain, opset)
        if schema and not schema.min_input <= len(node.input) <= schema.max_input:
            raise ModelError(f"{title} has {len(node.input)} inputs, which opset {opset} does not allow")
        if (domain, op_type) == ("", "Constant"):
            return self._stored(scope, node.output[0], self._constant(attributes, title), is_initializer=False)
        if (domain, op_type) == ("", "Identity") and (twin := inputs[0]) and _is_merged_parameter(twin):
            return self._stored(scope, node.output[0], np.array(twin.array), is_initializer=True)
        is_defined = domain or op_type in _WITHOUT_SCHEMA or (schema and opset >= OLDEST_OPSET)
        if is_defined and lowering_of(domain, op_type, opset):
            return self._add(Op(op_type, domain, opset, {}, {}, inputs), node, attributes, scope)
        if schema and (body := function_body(schema, opset, node, inputs, attributes)):
            defaults = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}
            return self._expand(body, node, inputs, defaults | attributes, scope)
        old = f" at opset {opset}" if not domain and opset < OLDEST_OPSET else ""
        self._unsupported[f"{domain}{'.' * bool(domain)}{op_type}{old}"[:120]] += 1
        self._subgraphs(attributes, scope)
        for name in node.output:
            self._wire(scope, name)

    def _constant(self, attributes: Mapping[str, onnx.AttributeProto], title: str) -> NDArray[Any]:
        if len(attributes) != 1 or next(iter(attributes)) not in ("value", "sparse_value", *_CONSTANT_DTYPES):
            raise ModelError(f"{title} must have one value, made of numbers")
        ((name, attribute),) = attributes.items()
        return np.asarray(value_of(attribute, self._tensors), _CONSTANT_DTYPES.get(name))

    def _expand(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: list[Wire | None],
        attributes: Mapping[str, onnx.AttributeProto],
        scope: _Scope,
    ) -> None:
        if len(inputs) > len(function.input) or any(node.output[len(function.output) :]):
            raise ModelError(f"the function {function.name!r} is called with too many inputs or outputs")
        wires = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        arguments = {a.name: a for a in function.attribute_proto} | dict(attributes)
        opsets = {**scope.opsets, **_opsets(function.opset_import)}
        prefix = f"{scope.prefix}{next(filter(None, node.output))}/"
        inner = _Scope(ChainMap(wires), scope.ops, opsets, arguments, prefix, scope.depth + 1)
        self._nodes(function.node, inner, {})
        for name, result in zip(node.output, function.output, strict=False):
            if name:
                (wire,) = inner.results([result], f"the function {function.name!r}")
                outer = self._wire(scope, name)
                if wire not in inputs:
                    wire.name = outer.name
                scope.wires[name] = wire

    def _add(self, op: Op, node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto], scope: _Scope) -> None:
        op.defaults = defaults_of(op.op_type, op.domain, op.opset)
        bodies, captured, body_outputs = self._subgraphs(given, scope)
        for name, attribute in given.items():
            value = bodies[name] if name in bodies else value_of(attribute, self._tensors)
            if isinstance(value, np.ndarray) or name not in op.defaults or value != op.defaults[name]:
                op.attributes[name] = value
        op.defaults = {name: value for name, value in op.defaults.items() if name not in op.attributes}
        count = max(i for i, name in enumerate(node.output) if name) + 1
        if bodies:
            results = body_outputs[len(body_outputs) - len(node.output) :][:count]
            op.types = [wire.dtype and wire.dtype.name for wire in results]
            op.inputs += [None] * (len(node.input) - len(op.inputs)) + captured
        if len(op.types) != count:
            op.types = [type_rule(op, position) for position in range(count)]
        for name, rule in zip(node.output, op.types, strict=False):
            dtype = op.given[rule].dtype if isinstance(rule, int) else np.dtype(rule) if rule else None
            op.outputs.append(self._wire(scope, name, dtype=dtype))
        scope.ops.append(op)
        self.everything.append(op)

    def _subgraphs(
        self, attributes: Mapping[str, onnx.AttributeProto], scope: _Scope
    ) -> tuple[dict[str, Body], list[Wire | None], list[Wire]]:
        """A node's subgraphs, what they take from outside, and the outputs of the last one."""
        parts = {}
        captured: dict[Wire, None] = {}
        outputs: list[Wire] = []
        for name, attribute in attributes.items():
            if attribute.type == onnx.AttributeProto.GRAPH:
                prefix = f"{scope.prefix}{name}/"
                inner = replace(scope, wires=scope.wires.new_child(), ops=[], prefix=prefix, depth=scope.depth + 1)
                inputs, outputs = self._graph(attribute.g, inner)
                own = {*inputs, *(wire for op in inner.ops for wire in op.outputs)}
                read = *(wire for op in inner.ops for wire in op.given), *outputs
                captured |= dict.fromkeys(wire for wire in read if wire not in own)
                parts[name] = inputs, inner.ops, outputs
        return {name: _body(*part, list(captured)) for name, part in parts.items()}, list(captured), outputs


def initializers_of(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    return {**{t.name: t for t in graph.initializer}, **{t.values.name: t for t in graph.sparse_initializer}}


def _body(inputs: list[Wire], ops: list[Op], outputs: list[Wire], captured: list[Wire]) -> Body:
    number = {wire: i for i, wire in enumerate([*inputs, *captured, *(wire for op in ops for wire in op.outputs)])}
    calls = tuple(Call(op.operator(), op.outputs[0].name, tuple(number[wire] for wire in op.given)) for op in ops)
    return Body(len(inputs), len(captured), calls, tuple(number[wire] for wire in outputs))


def _is_merged_parameter(wire: Wire) -> bool:
    """PyTorch stores equal vectors once, such as fresh biases, and names the others with Identity. They train apart."""
    return wire.is_initializer and wire.array is not None and wire.array.ndim == 1


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {*initializers_of(graph), *(info.name for info in graph.input)}
        own.update(name for inner in graph.node for name in inner.output)
        yield from {*(name for inner in graph.node for name in _reads(inner)), *(x.name for x in graph.output)} - own


def _in_order(nodes: Sequence[onnx.NodeProto]) -> Iterable[onnx.NodeProto]:
    """The standard wants nodes sorted, but tools that edit graphs do not always comply."""
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = {i: [makers[name] for name in _reads(node) if name in makers] for i, node in enumerate(nodes)}
    if all(maker < i for i, needed in needs.items() for maker in needed):
        return nodes
    try:
        return [nodes[i] for i in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise ModelError(f"it has a cycle, for {nodes[error.args[1][0]].output[0]!r} depends on itself") from None
