"""From ONNX's nodes, names and scopes to operators that point at their inputs. Functions are expanded in place."""

from __future__ import annotations

import functools
import graphlib
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import defs

from graphc._ir import DType
from graphc._ops.onnx.base import DTYPES, lowering_of
from graphc._ops.onnx.node import Body, Call, OnnxOperator, make_operator
from graphc.onnx._import_file import ModelError, TensorReader, tensor_type

OLDEST_OPSET = 7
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
_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
_CODES = {dtype: code for code, dtype in DTYPES.items()}


@dataclass(eq=False)
class Wire:
    """A tensor. Its name is unique in the whole model."""

    name: str
    dtype: DType | None = None
    array: NDArray[Any] | None = None
    """The contents of an initializer or a Constant."""
    is_initializer: bool = False
    declared: onnx.TypeProto | None = None
    layer: str = ""
    """The name of the main graph's node that makes it."""


@dataclass(eq=False)
class Op:
    op_type: str
    domain: str
    opset: int
    attributes: dict[str, Any]
    defaults: Mapping[str, Any]
    inputs: list[Wire | None]
    outputs: list[Wire] = field(default_factory=list)
    types: list[str | int | None] = field(default_factory=list)

    @property
    def given(self) -> list[Wire]:
        return [wire for wire in self.inputs if wire]

    def operator(self, states: Iterable[Wire] = ()) -> OnnxOperator:
        roles = [None if wire is None else "state" if wire in states else "input" for wire in self.inputs]
        return make_operator(self.op_type, self.domain, self.opset, self.attributes, self.defaults, roles, self.types)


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
        opset = _meaning(op_type, domain, scope.opsets.get(domain, 1))
        schema = _schema(op_type, domain, opset)
        if schema and not schema.min_input <= len(node.input) <= schema.max_input:
            raise ModelError(f"{title} has {len(node.input)} inputs, which opset {opset} does not allow")
        if (domain, op_type) == ("", "Constant"):
            return self._stored(scope, node.output[0], self._constant(attributes, title), is_initializer=False)
        if (domain, op_type) == ("", "Identity") and (twin := inputs[0]) and _is_merged_parameter(twin):
            return self._stored(scope, node.output[0], np.array(twin.array), is_initializer=True)
        is_defined = domain or op_type in _WITHOUT_SCHEMA or (schema and opset >= OLDEST_OPSET)
        if is_defined and lowering_of(domain, op_type, opset):
            return self._add(Op(op_type, domain, opset, {}, {}, inputs), node, attributes, scope)
        if schema and (body := _function_body(schema, opset, node, inputs, attributes)):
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
        return np.asarray(_value_of(attribute, self._tensors), _CONSTANT_DTYPES.get(name))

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
        op.defaults = _defaults(op.op_type, op.domain, op.opset)
        bodies, captured, body_outputs = self._subgraphs(given, scope)
        for name, attribute in given.items():
            value = bodies[name] if name in bodies else _value_of(attribute, self._tensors)
            if isinstance(value, np.ndarray) or name not in op.defaults or value != op.defaults[name]:
                op.attributes[name] = value
        op.defaults = {name: value for name, value in op.defaults.items() if name not in op.attributes}
        count = max(i for i, name in enumerate(node.output) if name) + 1
        if bodies:
            results = body_outputs[len(body_outputs) - len(node.output) :][:count]
            op.types = [wire.dtype and wire.dtype.name for wire in results]
            op.inputs += [None] * (len(node.input) - len(op.inputs)) + captured
        if len(op.types) != count:
            op.types = [_type_rule(op, position) for position in range(count)]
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


@functools.lru_cache(maxsize=1024)
def _schema(op_type: str, domain: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def _meaning(op_type: str, domain: str, opset: int) -> int:
    """An older opset is read as the oldest that we support, if the operator did not change between them."""
    if not domain and opset < OLDEST_OPSET and (schema := _schema(op_type, domain, OLDEST_OPSET)):
        return OLDEST_OPSET if schema.since_version <= opset else opset
    return opset


@functools.lru_cache(maxsize=1024)
def _defaults(op_type: str, domain: str, opset: int) -> dict[str, Any]:
    schema = _schema(op_type, domain, opset)
    attributes = schema.attributes.items() if schema else ()
    return {name: _value_of(a.default_value, TensorReader(b"")) for name, a in attributes if a.default_value.type}


def _value_of(attribute: onnx.AttributeProto, tensors: TensorReader) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(plain, value)]
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return tensors.read(value)
        if not isinstance(value, int | float | bytes):
            raise ModelError(f"the attribute {attribute.name!r} is of a kind that is not supported")
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return plain(onnx.helper.get_attribute_value(attribute))


def _type_rule(op: Op, position: int) -> str | int | None:
    """An output's dtype as far as the schema tells it, so that `infer_type` needs no shapes."""
    if (schema := _schema(op.op_type, op.domain, op.opset)) is None:
        return None
    output = schema.outputs[min(position, len(schema.outputs) - 1)]
    if not output.is_homogeneous:
        return None
    if len(output.types) == 1:
        name = next(iter(output.types)).removeprefix("tensor(").removesuffix(")").upper()
        return dtype.name if (dtype := DTYPES.get(getattr(onnx.TensorProto, name, 0))) else None
    formal = [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i, wire in enumerate(op.inputs) if wire]
    if output.type_str in formal:
        return formal.index(output.type_str)
    settings = {**op.defaults, **op.attributes}
    if op.op_type == "ConstantOfShape":
        return settings["value"].dtype.name if isinstance(settings.get("value"), np.ndarray) else "float32"
    codes = (settings[name] for name in _DTYPE_ATTRIBUTES if isinstance(settings.get(name), int))
    return next((DTYPES[code].name for code in codes if code in DTYPES), None)


def _function_body(
    schema: defs.OpSchema,
    opset: int,
    node: onnx.NodeProto,
    inputs: Sequence[Wire | None],
    attributes: Mapping[str, onnx.AttributeProto],
) -> onnx.FunctionProto | None:
    """The standard's own definition of an operator in terms of others, if it has one."""

    def newest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=versions[0])

    native: Any = schema  # Its stubs lack these methods.
    if versions := native.function_opset_versions:
        return _parsed(native.get_function_with_opset_version(newest(versions)))
    if not (versions := native.context_dependent_function_opset_versions):
        return None
    call = onnx.NodeProto(op_type=node.op_type, domain=node.domain, output=node.output)
    call.input.extend(wire.name if wire else "" for wire in inputs)
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    types = [_type_proto(wire).SerializeToString() for wire in inputs]
    try:
        body = native.get_context_dependent_function_with_opset_version(
            newest(versions), call.SerializeToString(), types
        )
    except (RuntimeError, ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return _parsed(body)


def _parsed(body: bytes) -> onnx.FunctionProto | None:
    function = onnx.FunctionProto()
    function.ParseFromString(body)
    return function if body else None


def _type_proto(wire: Wire | None) -> onnx.TypeProto:
    if wire is None or wire.dtype is None:
        return onnx.TypeProto()
    shape = None if wire.array is None else wire.array.shape
    return wire.declared or onnx.helper.make_tensor_type_proto(_CODES[wire.dtype], shape)
