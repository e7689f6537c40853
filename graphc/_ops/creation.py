"""Operators with no input."""

import math
from typing import Annotated

import numpy as np

from graphc._ir import Shape, Value, prim
from graphc._ops.attributes import Count, DTypeName, Sizes, Within
from graphc._ops.common import scalar
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, Types, from_mxnet

_DTYPES_BY_CODE = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")
_MOST_ELEMENTS = 2**62


def on_diagonal(shape: Shape, k: int) -> Value:
    """A boolean matrix that is true on diagonal `k`."""
    return prim.equal(prim.iota(shape, 1, prim.INDEX) - prim.iota(shape, 0, prim.INDEX), k)


def evenly_spaced(start: float, stop: float, count: int, endpoint: bool = True) -> Value:
    """float64 numbers, of which the last is exactly `stop` if that is included."""
    position, intervals = prim.iota([count], 0, prim.INDEX), max(count - endpoint, 1)
    numbers = prim.cast(position, np.float64) * (stop - start) / intervals + start
    return prim.select(prim.equal(position, intervals), prim.constant(stop, np.float64), numbers)


class Source(Operator):
    inputs = ()

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(vars(self)["dtype"])


class Filled(Source):
    shape: Sizes = ()
    ctx: str = ""
    dtype: DTypeName = "float32"

    deduces_shape = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = from_mxnet(self.shape)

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


class ZerosWithoutDType(Source, name="_zeros_without_dtype"):
    """`_zeros`, with the dtype given by the number that MXNet's files use for it. -1 is float32."""

    shape: Sizes = ()
    ctx: str = ""
    dtype: Annotated[int, Within(-1, len(_DTYPES_BY_CODE) - 1)] = -1

    deduces_shape = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = from_mxnet(self.shape)

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(_DTYPES_BY_CODE[max(self.dtype, 0)])

    def lower(self, context: Lowering) -> Value:
        return prim.full(context.deduced_shape or self.shape, 0, _DTYPES_BY_CODE[max(self.dtype, 0)])


class Arange(Source, name="_arange"):
    """Numbers `step` apart from `start` up to but not including `stop`, each `repeat` times.

    With no `stop` they run from 0 to `start`, or with `infer_range`, from `start` for as long as the operators that use
    them need. For an integer dtype, `start` and `step` are truncated once the numbers have been counted.
    """

    start: int | float
    stop: int | float | None = None
    step: int | float = 1
    repeat: Count = 1
    infer_range: bool = False
    ctx: str = ""
    dtype: DTypeName = "float32"

    deduces_shape = True

    def check(self) -> None:
        span = self.start if self.stop is None else self.stop - self.start
        if self.step == 0 or not math.isfinite(self.step) or not abs(span / self.step) < _MOST_ELEMENTS:
            raise OperatorError(
                f"start {self.start}, stop {self.stop} and step {self.step} never end; "
                "give finite numbers, and a step other than 0"
            )

    def first_and_length(self) -> tuple[float, int | None]:
        if self.stop is None and self.infer_range:
            return self.start, None
        start, stop = (0, self.start) if self.stop is None else (self.start, self.stop)
        return start, max(math.ceil((stop - start) / self.step), 0) * self.repeat

    def infer_shapes(self, shapes: Shapes) -> None:
        _, length = self.first_and_length()
        shapes["output"] = (UNKNOWN if length is None else length,)

    def lower(self, context: Lowering) -> Value:
        first, length = self.first_and_length()
        if (shape := context.deduced_shape if length is None else (length,)) is None:
            raise OperatorError("nothing decides how many numbers infer_range should make; give stop")
        wide = np.dtype(np.float64 if np.dtype(self.dtype).kind == "f" else np.int64)
        steps = prim.cast(prim.iota(shape, 0, prim.INDEX) / self.repeat, wide)
        return prim.cast(steps * scalar(self.step, wide) + scalar(first, wide), self.dtype)


class Linspace(Source, name="_linspace"):
    """`num` evenly spaced numbers from `start` to `stop`, which is left out unless `endpoint`."""

    start: float
    stop: float
    num: Annotated[int, Within(0)]
    endpoint: bool = True
    ctx: str = ""
    dtype: DTypeName = "float32"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = (self.num,)

    def lower(self, context: Lowering) -> Value:
        return prim.cast(evenly_spaced(self.start, self.stop, self.num, self.endpoint), self.dtype)


class Eye(Source, name="_eye"):
    """An `N` by `M` matrix with ones on diagonal `k` and zeros elsewhere. It is square if `M` is 0."""

    N: Annotated[int, Within(0)]
    M: Annotated[int, Within(0)] = 0
    k: int = 0
    ctx: str = ""
    dtype: DTypeName = "float32"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = (self.N, self.M or self.N)

    def lower(self, context: Lowering) -> Value:
        return prim.cast(on_diagonal(self.output_shape(), self.k), self.dtype)
