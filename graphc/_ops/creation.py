"""Operators with no input."""

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import DTypeName, Sizes
from graphc._ops.common import scalar
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Shapes, Types, from_mxnet


class Filled(Operator):
    shape: Sizes = ()
    ctx: str = ""
    dtype: DTypeName = "float32"

    inputs = ()
    deduces_shape = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = from_mxnet(self.shape)

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(self.dtype)

    def fill(self, context: Lowering, number: float) -> Value:
        return prim.broadcast_to(scalar(number, np.dtype(self.dtype)), context.deduced_shape or self.shape)


class Zeros(Filled, name="_zeros"):
    """Zeros. In a graph, an extent of 0 is deduced from the operators that use the result."""

    def lower(self, context: Lowering) -> Value:
        return self.fill(context, 0)


class Ones(Filled, name="_ones"):
    """Ones. In a graph, an extent of 0 is deduced from the operators that use the result."""

    def lower(self, context: Lowering) -> Value:
        return self.fill(context, 1)


class Full(Filled, name="_full"):
    """`value` everywhere. In a graph, an extent of 0 is deduced from the operators that use the result."""

    value: int | float

    def lower(self, context: Lowering) -> Value:
        return self.fill(context, self.value)
