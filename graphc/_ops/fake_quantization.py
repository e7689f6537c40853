"""Rounding to 8-bit levels that stays in floating point, so that a network can be trained with it."""

from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.attributes import Within
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Shapes, Types, axis_of

LevelType: TypeAlias = Literal["uint8", "int8"]


def top_weight_level(bits: int) -> int:
    """For 7 bits it is 64: two products of that with 255 still fit the 16 bits in which AVX2 sums them."""
    return min(1 << (bits - 1), 127)


def scale_and_zero_point(low: Value, high: Value, level_type: LevelType) -> tuple[Value, Value]:
    """The levels span the range and 0, which is one of them. An empty range gets the scale 1."""
    low, high = prim.minimum(low, 0), prim.maximum(high, 0)
    step = (high - low) / 255 if level_type == "uint8" else prim.maximum(-low, high) / 127
    scale = prim.select(step > float(np.finfo(np.float32).tiny), step, 1)
    return scale, prim.rint(-low / scale) if level_type == "uint8" else prim.zeros_like(scale)


class FakeQuantize(Operator, name="_contrib_fake_quantize"):
    """Round `data` to the nearest of 256 levels, and keep its dtype. The gradient passes wherever nothing is clipped.

    The state `range` holds the least value, the greatest, and the number of batches seen. A training forward first
    moves it towards the batch's: by `1 - momentum`, or by `1 / batches` while that is more. Until then `data` passes
    unchanged. uint8 levels span the range and 0, and int8 levels are symmetric about 0.
    """

    level_type: LevelType = "uint8"
    momentum: Annotated[float, Within(0, 1)] = 0.99

    inputs = ("data", "range")
    auxiliary = ("range",)
    initializers: ClassVar = {"range": '["zero", {}]'}
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        shapes["range"] = (3,)

    def infer_types(self, types: Types) -> None:
        types.unify("data", "output")
        types["range"] = np.dtype(np.float32)

    def lower(self, context: Lowering, data: Value, state: Value) -> Value:
        x = prim.stop_gradient(widened(data))
        held = prim.cast(prim.stop_gradient(state), x.dtype)
        low, high, batches = (prim.slice_axis(held, 0, i, i + 1) for i in range(3))
        if context.is_train:
            batches = batches + 1
            share = prim.maximum(1 / batches, 1 - self.momentum)
            low = low + share * (prim.reduce_min(x, range(x.ndim)) - low)
            high = high + share * (prim.reduce_max(x, range(x.ndim)) - high)
            context.update(state, prim.cast(prim.concat([low, high, batches], 0), state.dtype))
        low, high, batches = (prim.reshape(number, ()) for number in (low, high, batches))
        scale, zero_point = scale_and_zero_point(low, high, self.level_type)
        limits = np.iinfo(self.level_type)
        levels = prim.rint(x / scale) + zero_point
        clipped = composites.clip(levels, limits.min, limits.max)
        result = prim.cast(prim.select(batches > 0, (clipped - zero_point) * scale, x), data.dtype)
        passes = prim.select(batches > 0, prim.equal(levels, clipped), True)
        return prim.with_gradient(result, [data], lambda grad, _: [prim.select(passes, grad, 0)])


class FakeQuantizeWeight(Operator, name="_contrib_fake_quantize_weight"):
    """Round `data` to levels that are symmetric about 0, and keep its dtype. The gradient passes unchanged.

    The largest magnitude, at each index of `axis` or for None in the whole array, is level `min(2 ** (bits - 1), 127)`.
    """

    bits: Annotated[int, Within(2, 8)] = 7
    axis: int | None = 0

    learned = ("data",)
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if self.axis is not None and (shape := shapes["data"]) is not None:
            axis_of(self.axis, len(shape))

    def lower(self, context: Lowering, data: Value) -> Value:
        x = prim.stop_gradient(widened(data))
        others = [axis for axis in range(x.ndim) if self.axis is None or axis != self.axis % x.ndim]
        step = prim.reduce_max(prim.absolute(x), others, keepdims=True) / top_weight_level(self.bits)
        scale = prim.select(step > float(np.finfo(np.float32).tiny), step, 1)
        return prim.with_gradient(prim.cast(prim.rint(x / scale) * scale, data.dtype), [data], lambda grad, _: [grad])
