"""Operators that came from ONNX are written back as themselves, where the target opset means the same by them."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import onnx

from graphc._ir import DType, Value
from graphc._ops.onnx import known
from graphc._ops.onnx.node import Body, OnnxOperator
from graphc._ops.questions import UnansweredError
from graphc.onnx._export import guards
from graphc.onnx._export.builder import Builder, Measured, element_type
from graphc_runtime.extents import recording_guards, typical

_SOFTMAXES = frozenset({"Softmax", "LogSoftmax", "Hardmax"})
_ONLY_EXTENDED = frozenset().union(
    {
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Pow",
        "Relu",
        "LeakyRelu",
        "PRelu",
        "Clip",
        "Cast",
        "Where",
        "Equal",
        "Less",
        "Greater",
    },
    {"Gather", "GatherElements", "GatherND", "Reshape", "Flatten", "Transpose", "Concat", "Slice", "Pad", "Expand"},
    {"Conv", "Gemm", "MatMul", "MaxPool", "AveragePool", "BatchNormalization", "LSTM", "GRU", "RNN", "TopK"},
    {"QuantizeLinear", "DequantizeLinear"},
    {"Squeeze", "Unsqueeze", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "NonMaxSuppression"},
)
"""Their later versions are reworded or have more options, but a node that fits two means the same in both."""

_ARITHMETIC = frozenset({"Min", "Max", "Pow", "Clip", "Where", "ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"})
_RARE_DTYPES = frozenset({"int16", "uint16", "uint32", "uint64"})

Schema: TypeAlias = onnx.defs.OpSchema


@functools.cache
def _schemas(op_type: str, source: int, target: int) -> tuple[Schema, bool] | None:
    """The schema at the target opset, and whether it differs from the source's in nothing but dtypes."""
    try:
        old, new = (onnx.defs.get_schema(op_type, opset) for opset in (source, target))
    except onnx.defs.SchemaError:
        return None

    def meaning(schema: Schema) -> object:
        slots = [(x.name, x.description, x.option) for x in (*schema.inputs, *schema.outputs)]
        settings = {name: (x.type, x.description, x.default_value) for name, x in schema.attributes.items()}
        return schema.doc, slots, settings

    return None if new.deprecated else (new, meaning(old) == meaning(new))


def _restated(op: OnnxOperator, inputs: Sequence[Value | None], opset: int) -> tuple[Schema, dict[str, Any]] | None:
    """The schema and the attributes that say the same at `opset`, if there are such."""
    has_body = any(isinstance(x, Body) for x in op.attributes.values())
    if op.domain or has_body or (schemas := _schemas(op.op_type, op.opset, opset)) is None:
        return None
    new, alike = schemas
    settings = op.defaults | op.attributes
    if op.op_type in _ARITHMETIC and any(x is not None and x.dtype.name in _RARE_DTYPES for x in inputs):
        return None  # ONNX Runtime lacks many of these kernels, and the primitives work round that.
    if op.op_type == "Gemm" and any(x is not None and x.ndim > 2 for x in inputs):
        return None  # Only the newest Gemm takes a batch.
    if op.op_type.endswith("uantizeLinear") and opset < 13 and any(x is not None and x.ndim for x in inputs[1:]):
        return None  # A scale for each channel came later.
    if alike:
        return new, op.attributes
    if op.op_type in _SOFTMAXES:  # Older ones take all axes from `axis` on as one, which for the last is no matter.
        return (new, {"axis": -1}) if inputs[0] is not None and settings["axis"] in (-1, inputs[0].ndim - 1) else None
    fits = op.attributes.keys() <= new.attributes.keys() and new.min_input <= len(inputs) <= new.max_input
    # Versions differ on pools that round up, on training's further outputs, and in the modes that they know.
    doubtful = settings.get("ceil_mode") or (op.op_type == "BatchNormalization" and op.output_count > 1)
    doubtful = doubtful or (opset < op.opset and any(isinstance(x, str) for x in op.attributes.values()))
    return (new, op.attributes) if op.op_type in _ONLY_EXTENDED and fits and not doubtful else None


def _accepts(slots: Sequence[Schema.FormalParameter], values: Sequence[Value | None]) -> bool:
    """Whether each dtype is allowed in its slot, and slots of one type variable agree."""
    bound: dict[str, DType] = {}
    for i, x in enumerate(values):
        if x is not None:
            slot, name = slots[min(i, len(slots) - 1)], onnx.TensorProto.DataType.Name(element_type(x.dtype))
            if f"tensor({name.lower()})" not in slot.types or bound.setdefault(slot.type_str, x.dtype) != x.dtype:
                return False
    return True


def written_back(b: Builder, op: OnnxOperator, *given: Value) -> list[Value] | None:
    """Arithmetic on shapes and constants stays in primitives, where later operators can see through it."""
    remaining = iter(given)
    inputs = [next(remaining) if role else None for role in op.roles]
    if (restated := _restated(op, inputs, b.opset)) is None or not _accepts(restated[0].inputs, inputs):
        return None
    schema, settings = restated[0], dict(restated[1])
    for name, value in settings.items():
        if isinstance(value, list):  # Its elements do not tell their type if it is empty.
            kind: Any = schema.attributes[name].type
            settings[name] = onnx.helper.make_attribute(name, value, attr_type=kind.value)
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
