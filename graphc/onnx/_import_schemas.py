"""What the standard's schemas say of an operator: its defaults, its outputs' dtypes, and its definition by others."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import defs

from graphc._ops.onnx.base import DTYPES
from graphc.onnx._import_file import ModelError, TensorReader
from graphc.onnx._import_wires import Op, Wire

OLDEST_OPSET = 7

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
_CODES = {dtype: code for code, dtype in DTYPES.items()}


@functools.lru_cache(maxsize=1024)
def schema_of(op_type: str, domain: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def opset_to_read(op_type: str, domain: str, opset: int) -> int:
    """An older opset is read as the oldest that we support, if the operator did not change between them."""
    if not domain and opset < OLDEST_OPSET and (schema := schema_of(op_type, domain, OLDEST_OPSET)):
        return OLDEST_OPSET if schema.since_version <= opset else opset
    return opset


@functools.lru_cache(maxsize=1024)
def defaults_of(op_type: str, domain: str, opset: int) -> dict[str, Any]:
    schema = schema_of(op_type, domain, opset)
    attributes = schema.attributes.items() if schema else ()
    return {name: value_of(a.default_value, TensorReader(b"")) for name, a in attributes if a.default_value.type}


def value_of(attribute: onnx.AttributeProto, tensors: TensorReader) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(plain, value)]
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return tensors.read(value)
        if not isinstance(value, int | float | bytes):
            raise ModelError(f"the attribute {attribute.name!r} is of a kind that is not supported")
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return plain(onnx.helper.get_attribute_value(attribute))


def type_rule(op: Op, position: int) -> str | int | None:
    """An output's dtype as far as the schema tells it, so that `infer_type` needs no shapes."""
    if (schema := schema_of(op.op_type, op.domain, op.opset)) is None:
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


def function_body(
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
