"""Conversions between dtypes and between kinds of storage."""

from typing import Annotated, Literal, TypeAlias

import numpy as np

from graphc._ir import DType, Value, prim
from graphc._ir.dtypes import dtype_of, is_float, is_half
from graphc._ops.attributes import Within
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import Shapes, Types

CastName: TypeAlias = Literal["bfloat16", "float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]


class Cast(Operator, name="Cast", aliases=("cast",)):
    """Convert to another dtype. A float becomes an integer by truncation."""

    dtype: CastName

    def infer_types(self, types: Types) -> None:
        types["output"] = dtype_of(self.dtype)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.cast(data, dtype_of(self.dtype))


class AmpCast(Operator, name="amp_cast"):
    """`Cast` for mixed precision: floats are converted, and other data is left as it is."""

    dtype: CastName

    def infer_types(self, types: Types) -> None:
        if (dtype := types["data"]) is not None:
            types["output"] = dtype_of(self.dtype) if is_float(dtype) else dtype

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.cast(data, dtype_of(self.dtype)) if is_float(data.dtype) else data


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
        floats = sorted((dtype for dtype in dtypes if is_float(dtype)), key=lambda dtype: dtype.itemsize)
        if not self.cast_narrow and len(set(floats)) > 1 and is_half(floats[-1]):
            floats.append(np.dtype(np.float32))  # Neither kind of half holds the other.
        return [floats[0 if self.cast_narrow else -1] if is_float(dtype) else dtype for dtype in dtypes]


class CastStorage(Operator, name="cast_storage"):
    """The input in another storage type, where "default" is dense. Inside a bound graph all values are dense."""

    stype: Literal["csr", "default", "row_sparse"]

    def lower(self, context: Lowering, data: Value) -> Value:
        return data
