"""Conversions between dtypes and between kinds of storage."""

from typing import Annotated, Literal

import numpy as np

from graphc._ir import DType, Value, prim
from graphc._ops.attributes import DTypeName, Within
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import Shapes, Types


class Cast(Operator, name="Cast", aliases=("cast",)):
    """Convert to another dtype. A float becomes an integer by truncation."""

    dtype: DTypeName

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(self.dtype)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.cast(data, self.dtype)


class AmpCast(Operator, name="amp_cast"):
    """`Cast` for mixed precision: floats are converted, and other data is left as it is."""

    dtype: DTypeName

    def infer_types(self, types: Types) -> None:
        if (dtype := types["data"]) is not None:
            types["output"] = np.dtype(self.dtype) if dtype.kind == "f" else dtype

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.cast(data, self.dtype) if data.dtype.kind == "f" else data


class AmpMulticast(Operator, name="amp_multicast"):
    """Convert the floats among `num_outputs` inputs to their widest dtype, or with `cast_narrow` their narrowest."""

    num_outputs: Annotated[int, Within(1, MOST_SLOTS)]
    cast_narrow: bool = False

    variadic = True

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"data_{i}" for i in range(self.num_outputs))

    def output_names(self) -> tuple[str, ...]:
        return ("output",) if self.num_outputs == 1 else tuple(f"output{i}" for i in range(self.num_outputs))

    def infer_shapes(self, shapes: Shapes) -> None:
        for pair in zip(self.input_names(), self.output_names(), strict=True):
            shapes.unify(*pair)

    def infer_types(self, types: Types) -> None:
        given = [dtype for slot in self.input_names() if (dtype := types[slot]) is not None]
        if len(given) == self.num_outputs:
            for slot, dtype in zip(self.output_names(), self._converted(given), strict=True):
                types[slot] = dtype

    def lower(self, context: Lowering, *data: Value) -> list[Value]:
        return list(map(prim.cast, data, self._converted([x.dtype for x in data])))

    def _converted(self, dtypes: list[DType]) -> list[DType]:
        floats = sorted((dtype for dtype in dtypes if dtype.kind == "f"), key=lambda dtype: dtype.itemsize)
        return [floats[0 if self.cast_narrow else -1] if dtype.kind == "f" else dtype for dtype in dtypes]


class CastStorage(Operator, name="cast_storage"):
    """The input in another storage type, where "default" is dense. Inside a bound graph all values are dense."""

    stype: Literal["csr", "default", "row_sparse"]

    def lower(self, context: Lowering, data: Value) -> Value:
        return data
