"""An imported ONNX node as an operator of a Symbol, and its form in graph JSON.

The operator of an ONNX `Conv` is named `_onnx_Conv`. Its one attribute, `onnx`, is a JSON object:

    version     1
    domain      left out for ONNX's own
    opset       the version of that domain, which decides what the operator means
    attributes  those that differ from their defaults; a tensor or a subgraph is an object, see `encode`
    defaults    the other attributes that have a value
    inputs      for each of ONNX's inputs "input", "state" (an auxiliary state) or null (absent)
    outputs     for each output the name of its dtype, the number of the given input whose dtype it has, or null
"""

import base64
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from graphc._ir import Value
from graphc._ops.onnx.base import DTYPES, OnnxNode, lowering_of
from graphc._ops.operator import ONNX_PREFIX, Lowering, Operator, is_annotation
from graphc._ops.slots import OperatorError, Shapes, Types

VERSION = 1
OWN_DOMAIN = "graphc"


class OnnxOperator(Operator):
    """It has no rules for shapes: inference runs its lowering."""

    is_traced = True

    def __init__(self, op_type: str, text: str) -> None:
        vars(self)["name"] = ONNX_PREFIX + op_type
        self.op_type, self.text = op_type, text
        try:
            self._read(json.loads(text))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise OperatorError(f"its attribute onnx is damaged ({error!r:.100}); import the model again") from None
        super().__init__()
        self._identity = op_type, text
        roles = zip(self.slots, filter(None, self.roles), strict=False)
        self.specialize(auxiliary=tuple(slot for slot, role in roles if role == "state"))

    def _read(self, record: dict[str, Any]) -> None:
        if record["version"] != VERSION:
            raise OperatorError(f"it is stored in version {record['version']!r:.20} of the format; upgrade graphc")
        self.domain, self.opset = str(record.get("domain", "")), int(record["opset"])
        self.attributes = {name: _decode(value) for name, value in record.get("attributes", {}).items()}
        self.defaults = {name: _decode(value) for name, value in record.get("defaults", {}).items()}
        self.roles: list[str | None] = list(record["inputs"])
        given = range(len([*filter(None, self.roles)]))
        self._types = [t if t is None else given[t] if isinstance(t, int) else _dtype(t) for t in record["outputs"]]
        if (lower := lowering_of(self.domain, self.op_type, self.opset)) is None:
            raise OperatorError(f"graphc does not support it at opset {self.opset}; docs/onnx.md lists what it has")
        self._lower = lower

    @classmethod
    def stored(cls, name: str, texts: Mapping[str, str]) -> "OnnxOperator":
        """The operator of a node in graph JSON."""
        if [key for key in texts if not is_annotation(key)] != ["onnx"]:
            raise OperatorError("it must have one attribute, onnx; a note of your own needs a name like __note__")
        return operator_for(name.removeprefix(ONNX_PREFIX), texts["onnx"])

    def parse(self, texts: Mapping[str, str]) -> Self:  # type: ignore[override]
        return self.stored(self.name, texts)  # type: ignore[return-value]

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"input{i}" for i, role in enumerate(self.roles) if role)

    def output_names(self) -> tuple[str, ...]:
        return ("output",) if len(self._types) == 1 else tuple(f"output{i}" for i in range(len(self._types)))

    def infer_shapes(self, shapes: Shapes) -> None:
        pass

    def infer_types(self, types: Types) -> None:
        for slot, rule in zip(self.slots[self.input_count :], self._types, strict=True):
            if isinstance(rule, int):
                types.unify(self.slots[rule], slot)
            else:
                types[slot] = rule

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        node = OnnxNode(self.op_type, self.opset, self.attributes, self.defaults, self.output_count, context)
        given = iter(inputs)
        try:
            results = self._lower(node, *(next(given) if role else None for role in self.roles))
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            # The primitives check what they are given, and a lowering need not repeat their checks.
            raise OperatorError(f"its inputs or attributes do not fit ({error})") from error
        outputs = [results] if isinstance(results, Value) else list(results)
        if node.unread:
            settings = ", ".join(f"{name}={self.attributes[name]!r:.60}" for name in sorted(node.unread))
            raise OperatorError(f"{settings} is not supported")
        if len(outputs) < self.output_count:
            raise OperatorError(f"it has {self.output_count} outputs, but only {len(outputs)} are supported")
        return outputs[: self.output_count]


@functools.lru_cache(maxsize=1024)
def operator_for(op_type: str, text: str) -> OnnxOperator:
    return OnnxOperator(op_type, text)


def make_operator(
    op_type: str,
    domain: str,
    opset: int,
    attributes: Mapping[str, Any],
    defaults: Mapping[str, Any],
    inputs: Sequence[str | None],
    outputs: Sequence[str | int | None],
) -> OnnxOperator:
    optional = {"domain": domain, "attributes": attributes, "defaults": defaults}
    record = {"version": VERSION, "opset": opset, "inputs": inputs, "outputs": outputs}
    record |= {key: value for key, value in optional.items() if value}
    return operator_for(op_type, json.dumps(record, default=encode, sort_keys=True, separators=(",", ":")))


class Call(NamedTuple):
    operator: OnnxOperator
    name: str
    inputs: tuple[int, ...]


@dataclass(frozen=True)
class Body:
    """A subgraph. Its tensors are numbered: its inputs, what it takes from outside, then each call's outputs.

    What it takes from outside are the last `captured` inputs of the node that holds it.
    """

    inputs: int
    captured: int
    calls: tuple[Call, ...]
    outputs: tuple[int, ...]

    def lower(self, context: Lowering, inputs: Sequence[Value]) -> list[Value]:
        if len(inputs) != self.inputs + self.captured:
            raise OperatorError(f"its subgraph takes {self.inputs} inputs, not {len(inputs) - self.captured}")
        values = list(inputs)
        for operator, name, reads in self.calls:
            try:
                values += operator.lowered(context, [values[i] for i in reads])
            except OperatorError as error:
                raise OperatorError(f"in {operator.op_type} {name!r}, {error}") from error.__cause__
        return [values[i] for i in self.outputs]


def encode(value: np.ndarray[Any, Any] | Body) -> dict[str, Any]:
    if isinstance(value, Body):
        calls = [
            [call.operator.op_type, json.loads(call.operator.text), call.name, call.inputs] for call in value.calls
        ]
        return {"inputs": value.inputs, "captured": value.captured, "calls": calls, "outputs": value.outputs}
    data = value.astype(value.dtype.newbyteorder("<")).tobytes()
    return {"dtype": value.dtype.name, "shape": value.shape, "base64": base64.b64encode(data).decode()}


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "calls" not in value:
        dtype, data = _dtype(value["dtype"]), base64.b64decode(value["base64"], validate=True)
        return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(value["shape"])
    calls = (Call(operator_for(op, json.dumps(text)), name, tuple(reads)) for op, text, name, reads in value["calls"])
    return Body(int(value["inputs"]), int(value["captured"]), tuple(calls), tuple(value["outputs"]))


def _dtype(name: str) -> np.dtype[Any]:
    return {dtype.name: dtype for dtype in DTYPES.values()}[name]
