"""An ONNX graph once its names are resolved: operators that point at their inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx
from numpy.typing import NDArray

from graphc._ir import DType
from graphc._ops.onnx.node import OnnxOperator, make_operator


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
