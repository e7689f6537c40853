"""Operators that came from ONNX are written back as themselves, where the target opset means the same by them."""

import functools
from collections.abc import Sequence

import onnx

from graphc._ir import Value
from graphc._ops.onnx import known
from graphc._ops.onnx.node import Body, OnnxOperator
from graphc._ops.questions import UnansweredError
from graphc.onnx._export import guards
from graphc.onnx._export.builder import Builder, Measured, element_type
from graphc_runtime.extents import recording_guards, typical


@functools.cache
def _shared_schema(op_type: str, source: int, target: int) -> onnx.defs.OpSchema | None:
    """The schema at the target opset, if its description differs from the source's in nothing but dtypes."""
    try:
        old, new = (onnx.defs.get_schema(op_type, opset) for opset in (source, target))
    except onnx.defs.SchemaError:
        return None

    def meaning(schema: onnx.defs.OpSchema) -> object:
        slots = [(x.name, x.description, x.option) for x in (*schema.inputs, *schema.outputs)]
        settings = {name: (x.type, x.description, x.default_value) for name, x in schema.attributes.items()}
        return schema.doc, slots, settings

    return new if not new.deprecated and meaning(old) == meaning(new) else None


def _accepts(slots: Sequence[onnx.defs.OpSchema.FormalParameter], values: Sequence[Value | None]) -> bool:
    names = {i: onnx.TensorProto.DataType.Name(element_type(x.dtype)) for i, x in enumerate(values) if x is not None}
    return all(f"tensor({name.lower()})" in slots[min(i, len(slots) - 1)].types for i, name in names.items())


def written_back(b: Builder, op: OnnxOperator, *given: Value) -> list[Value] | None:
    """Arithmetic on shapes and constants stays in primitives, where later operators can see through it."""
    has_body = any(isinstance(x, Body) for x in op.attributes.values())
    schema = None if op.domain or has_body else _shared_schema(op.op_type, op.opset, b.opset)
    remaining = iter(given)
    inputs = [next(remaining) if role else None for role in op.roles]
    if schema is None or not _accepts(schema.inputs, inputs):
        return None
    attributes = [
        onnx.helper.make_attribute(name, value, attr_type=schema.attributes[name].type.value)
        if isinstance(value, list)
        else value
        for name, value in op.attributes.items()
    ]
    settings = dict(zip(op.attributes, attributes, strict=True))
    with recording_guards() as recorded:
        try:
            lowered = b.lowered
        except UnansweredError:
            recorded.clear()
            results = b.ops(op.op_type, *inputs, outputs=op.output_count, **settings)
            return results if all(map(b.has_rank, results)) else None
        on_data = any(known.depends_on_data(x, b.context) for x in lowered)
        if not on_data or op.op_type == "Identity" or not _accepts(schema.outputs, lowered):
            return None
        specs = [(x.shape, x.dtype) for x in lowered]
        if guards.pinned(recorded):  # The lowering's shapes hold for one size only, but the node has no such limit.
            kept = dict(enumerate(given[0].shape))
            specs = [
                (tuple(n if kept.get(axis) == n else Measured(typical(n)) for axis, n in enumerate(shape)), dtype)
                for shape, dtype in specs
            ]
        recorded.clear()
    return b.ops(op.op_type, *inputs, outputs=specs, **settings)
