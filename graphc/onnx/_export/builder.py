"""What a rule writes with. ONNX nodes are Values in the graph of primitives, so a rule mixes the two freely:

    @rule("Convolution")
    def convolution(b: Builder, op: Convolution, data: Value, weight: Value) -> Value | None:
        if data.dtype == np.float64:
            return None  # Declines, and the operator's primitives are written instead.
        return b.op("Conv", prim.transpose(data, ...), weight, strides=op.stride)

`prim`, `indexing`, `control.loop` and `sorting` all export, at every opset and with symbolic extents, so leave Reshape,
Slice, Squeeze, Cast, reductions and arithmetic to them. Work on parameters alone is folded into an initializer, and
what no output reads is dropped. A Python test on a symbolic extent records a guard, which may refuse the export.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray

from graphc._ir import Value, compound, prim
from graphc._ir.compound import Compound, Spec
from graphc._ops import Lowering, Operator, OperatorError
from graphc._ops.slots import Shapes, Types, known
from graphc_kernels.expr import is_bfloat16
from graphc_runtime.extents import Dimension, Extent, Symbolic
from graphc_runtime.forking import cached_property

Input: TypeAlias = "Value | ArrayLike | None"
Rule: TypeAlias = Callable[..., Value | Sequence[Value | None] | None]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}

_MEASURED_TYPICAL = 840  # Most small numbers divide it.
_numbers = count()


def rule(*names: str) -> Callable[[R], R]:
    """Register `function(builder, operator, *inputs)` for the operators of these names (not aliases).

    It returns the outputs, or None to decline. Outputs that are None or left off come from the primitives. Each is
    taken to have the shape that the operator gives it, and is cast to its dtype.
    """

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


class Measured(Dimension):
    """An extent that data decides. Its `source`, an int64 scalar, is by default read off the first node that has it."""

    def __init__(self, typical: int = _MEASURED_TYPICAL) -> None:
        super().__init__(f"?{next(_numbers)}", typical, least=0)
        self.source: Value | None = None


@dataclass(frozen=True, eq=False, repr=False)
class OnnxNode(Compound):
    """The attributes of the primitive "onnx". `name` is its op_type, and `present` says which inputs it has."""

    domain: str
    attributes: tuple[onnx.AttributeProto, ...]
    present: tuple[bool, ...]


def node(
    op_type: str,
    inputs: Sequence[Input],
    specs: Sequence[tuple[Sequence[Extent], DTypeLike]],
    domain: str = "",
    **attributes: Any,
) -> list[Value]:
    """The outputs of an ONNX node, of these shapes and dtypes. An input or attribute that is None is left out."""
    values = _values(inputs)
    typed = tuple((tuple(shape), np.dtype(dtype)) for shape, dtype in specs)
    attrs = OnnxNode(op_type, typed, domain, encoded(attributes), tuple(x is not None for x in values))
    return [_measured(x) for x in compound.make("onnx", [x for x in values if x is not None], attrs)]


def extent_of(x: Value, axis: int) -> Value:
    """The size of an axis as the model runs, as an int64 scalar."""
    (shape,) = node("Shape", [x], [((x.ndim,), prim.INDEX)])
    return node("Gather", [shape, np.int64(axis)], [((), prim.INDEX)])[0]


def _measured(x: Value) -> Value:
    for axis, n in enumerate(x.shape):
        if isinstance(n, Measured) and n.source is None:
            n.source = extent_of(x, axis)
    return x


def assume(x: Value, shape: Sequence[Extent]) -> Value:
    """`x`, known to have `shape`. It writes no node."""
    return x if tuple(shape) == x.shape else _measured(Value("assume", (x,), None, tuple(shape), x.dtype))


def vector(extents: Sequence[Extent]) -> Value:
    """Extents as an int64 vector, such as the `sizes` of Resize."""
    parts: list[Value] = []
    for symbolic, run in groupby(extents, lambda n: isinstance(n, Symbolic)):
        numbers: list[Any] = list(run)
        parts += [prim.full((1,), n, prim.INDEX) for n in numbers] if symbolic else [prim.constant(numbers, prim.INDEX)]
    return prim.concat(parts or [prim.constant([], prim.INDEX)], 0)


def element_type(dtype: DTypeLike) -> int:
    if is_bfloat16(np.dtype(dtype)):  # onnx knows numpy's name for it only from 1.19 on.
        return onnx.TensorProto.BFLOAT16
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def encoded(attributes: Mapping[str, Any]) -> tuple[onnx.AttributeProto, ...]:
    def encode(key: str, value: Any) -> onnx.AttributeProto:
        if isinstance(value, onnx.AttributeProto):
            return value
        if isinstance(value, tuple | list) and not value:
            return onnx.helper.make_attribute(key, [], attr_type=onnx.AttributeProto.INTS)
        return onnx.helper.make_attribute(
            key, onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        )

    return tuple(encode(key, value) for key, value in attributes.items() if value is not None)


def _values(inputs: Sequence[Input]) -> list[Value | None]:
    values = [x if x is None or isinstance(x, Value) else prim.constant(x) for x in inputs]
    while values and values[-1] is None:
        values.pop()
    return values


def like(x: Value, op_type: str, *inputs: Input, **attributes: Any) -> Value:
    """An ONNX node whose output has the shape and dtype of `x`."""
    return node(op_type, inputs, [(x.shape, x.dtype)], **attributes)[0]


class Builder:
    """One operator that is being exported."""

    assume, vector = staticmethod(assume), staticmethod(vector)

    def __init__(
        self,
        opset: int,
        context: Lowering,
        operator: Operator,
        inputs: Sequence[Value],
        contents: Callable[[Value], NDArray[Any] | None],
    ) -> None:
        self.opset, self.context = opset, context
        self.known = contents
        """The contents of a Value that depends on parameters and constants alone, and otherwise None."""
        self._operator, self._inputs = operator, inputs
        self._rankless: set[Value] = set()

    @cached_property
    def lowered(self) -> list[Value]:
        """The operator's outputs in primitives. Asking for them records their guards."""
        return Lowering.apply(self.context, self._operator, self._inputs)

    @cached_property
    def outputs(self) -> list[Spec]:
        """The shape and dtype of each of the operator's outputs. An extent that data decides is `Measured`."""
        operator, first, blank = self._operator, len(self._inputs), [None] * self._operator.output_count
        shapes = Shapes(operator.positions, [*(x.shape for x in self._inputs), *blank])
        types = Types(operator.positions, [*(x.dtype for x in self._inputs), *blank])
        operator.infer_shapes(shapes)
        operator.infer_types(types)
        specs = []
        for i, (dims, dtype) in enumerate(zip(shapes.values[first:], types.values[first:], strict=True)):
            if dims is None or dtype is None or (operator.counted_axis is None and not all(map(known, dims))):
                specs.append((self.lowered[i].shape, self.lowered[i].dtype))
            else:
                specs.append((tuple(n if known(n) else Measured() for n in dims), dtype))
        return specs

    def has_rank(self, x: Value) -> bool:
        """False for an output of `op` whose number of axes ONNX could not infer. Only further nodes can read it."""
        return x not in self._rankless

    @staticmethod
    def unknown() -> Extent:
        """A new extent for the `shape` of a node's output, whose size data decides."""
        return Measured()

    def op(
        self,
        op_type: str,
        *inputs: Input,
        shape: Sequence[Extent] | None = None,
        dtype: DTypeLike | None = None,
        **attributes: Any,
    ) -> Value:
        """An ONNX node of one output. Arrays and lists become constants, in numpy's default dtype for them.

        ONNX's inference supplies a `shape` or `dtype` that is not given. Each extent that it cannot work out is a new
        unknown, so state the shape where primitives go on to combine the result with other Values.
        """
        if shape is not None and dtype is not None:
            return node(op_type, inputs, [(shape, dtype)], **attributes)[0]
        (result,) = self.ops(op_type, *inputs, outputs=1, **attributes)
        if shape is None and dtype is None:
            return result
        spec = result.shape if shape is None else shape, result.dtype if dtype is None else dtype
        return node(op_type, inputs, [spec], **attributes)[0]

    def ops(
        self,
        op_type: str,
        *inputs: Input,
        outputs: int | Sequence[tuple[Sequence[Extent], DTypeLike]],
        domain: str = "",
        **attributes: Any,
    ) -> list[Value]:
        """An ONNX node of several outputs: either their number, or the shape and dtype of each."""
        if not isinstance(outputs, int):
            return node(op_type, inputs, outputs, domain, **attributes)
        values = _values(inputs)
        types = self._inferred(op_type, values, outputs, domain, attributes)
        extents = {n.key: n for x in values if x is not None for n in x.shape if isinstance(n, Symbolic)}
        specs = [
            (
                [
                    dim.dim_value if dim.HasField("dim_value") else extents.get(dim.dim_param, Measured())
                    for dim in tensor.shape.dim
                ],
                onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
            )
            for tensor in types
        ]
        results = node(op_type, values, specs, domain, **attributes)
        self._rankless.update(x for x, tensor in zip(results, types, strict=True) if not tensor.HasField("shape"))
        return results

    def _inferred(
        self, op_type: str, inputs: Sequence[Value | None], outputs: int, domain: str, attributes: Mapping[str, Any]
    ) -> list[onnx.TypeProto.Tensor]:
        reads = ["" if x is None else f"input{i}" for i, x in enumerate(inputs)]
        proto = onnx.helper.make_node(op_type, reads, [f"output{i}" for i in range(outputs)], domain=domain)
        proto.attribute.extend(encoded(attributes))
        types, data = {}, {}
        for name, x in zip(reads, inputs, strict=True):
            if x is not None:
                dims = None if x in self._rankless else [n.key if isinstance(n, Symbolic) else n for n in x.shape]
                types[name] = onnx.helper.make_tensor_type_proto(element_type(x.dtype), dims)
                if x.op == "constant" and x.ndim < 2:
                    data[name] = onnx.numpy_helper.from_array(x.attrs.array, name)
        try:
            schema = onnx.defs.get_schema(op_type, self.opset, domain)
            found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data)
        except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            cause = " ".join(str(error).split())
            raise OperatorError(f"its converter wrote a {op_type} that opset {self.opset} rejects: {cause}") from None
        if any(name not in found or not found[name].tensor_type.elem_type for name in proto.output):
            raise OperatorError(f"ONNX cannot infer what its converter's {op_type} gives; state the shape and dtype")
        return [found[name].tensor_type for name in proto.output]
