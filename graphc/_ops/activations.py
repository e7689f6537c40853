"""Activation functions, softmax and dropout."""

import math
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.attributes import Ints, Within
from graphc._ops.common import along, in_floats, positions_in, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import OperatorError, Shapes, Types, axis_of, differ, replaced
from graphc._ops.unary import softsign

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def softrelu(x: Value) -> Value:
    result = prim.maximum(x, 0) + prim.log1p(prim.exp(-prim.absolute(x)))  # exp(x) itself would overflow.
    return prim.with_gradient(result, [x], lambda grad, _: [grad * composites.sigmoid(x)])


def elu(x: Value, alpha: float) -> Value:
    # The branch that is not taken must stay finite, or its zero gradient would turn into NaN.
    return prim.select(x > 0, x, alpha * prim.expm1(prim.minimum(x, 0)))


class Activation(Operator, name="Activation"):
    """Apply `act_type` to each element. softrelu is `log(1 + exp(x))` and softsign is `x / (1 + abs(x))`."""

    act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]

    def lower(self, context: Lowering, data: Value) -> Value:
        smooth = {"sigmoid": composites.sigmoid, "softrelu": softrelu, "softsign": softsign, "tanh": prim.tanh}
        return composites.relu(data) if self.act_type == "relu" else in_floats(smooth[self.act_type], data)


class LeakyReLU(Operator, name="LeakyReLU"):
    """Relatives of ReLU that let negative inputs through.

    For `x <= 0`, leaky gives `slope * x`, elu `slope * (exp(x) - 1)`, and prelu `gamma * x`, where `gamma` is learned:
    one number for each channel (axis 1), one in all, or a tensor that broadcasts. rrelu draws each slope between
    `lower_bound` and `upper_bound` in training, takes their mean otherwise, and gives the slopes as a second output.
    selu is the self-normalizing elu, and gelu is `x` times the normal distribution function of `x`.
    """

    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky"
    slope: float = 0.25
    lower_bound: float = 0.125
    upper_bound: float = 0.334

    inputs = ("data", "gamma")
    learned = ("gamma",)
    initializers: ClassVar = {"gamma": '["Constant", {"value": 0.25}]'}
    floats_only = True

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.act_type == "prelu" else ("data",)

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mask") if self.act_type == "rrelu" else ("output",)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", *self.output_names())
        if self.act_type != "prelu" or (data := shapes["data"]) is None:
            return
        gamma = shapes["gamma"]
        if gamma is not None and len(gamma) == len(data) > 1:
            if any(differ(g, n) and differ(g, 1) for g, n in zip(gamma, data, strict=True)):
                raise OperatorError(f"gamma {gamma} does not broadcast to data {data}; give it one slope per channel")
        elif gamma != (1,):
            shapes.require("gamma", data[1:2] or data, "give it one slope per channel")

    def lower(self, context: Lowering, data: Value, gamma: Value | None = None) -> Value | tuple[Value, Value]:
        if gamma is not None:
            slopes = gamma if gamma.ndim == data.ndim else along(gamma, 1, data.ndim)
            return prim.select(data > 0, data, data * slopes)
        if self.act_type == "rrelu":
            share = context.uniform(data.shape) if context.is_train else prim.full(data.shape, 0.5, data.dtype)
            slopes = self.lower_bound + prim.cast(share, data.dtype) * (self.upper_bound - self.lower_bound)
            return prim.select(data > 0, data, data * slopes), slopes
        if self.act_type == "gelu":
            x = widened(data)
            return prim.cast(0.5 * x * (1 + prim.erf(x * math.sqrt(0.5))), data.dtype)
        if self.act_type == "selu":
            return _SELU_SCALE * elu(data, _SELU_ALPHA)
        return elu(data, self.slope) if self.act_type == "elu" else prim.select(data > 0, data, data * self.slope)


class _Normalized(Operator):
    axis: int = -1
    temperature: float | None = None
    dtype: Literal["float16", "float32", "float64"] | None = None
    use_length: bool | None = False

    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        if (data := shapes["data"]) is not None:
            axis = axis_of(self.axis, len(data))
            if self.use_length:
                shapes["length"] = replaced(data, axis) or (1,)

    def infer_types(self, types: Types) -> None:
        if self.dtype is None:
            types.unify("data", "output")
        else:
            types["output"] = np.dtype(self.dtype)

    def normalize(self, function: Callable[[Value, list[int]], Value], data: Value, kept: Value | None) -> Value:
        dtype = np.dtype(self.dtype or data.dtype)
        x = prim.cast(data, np.result_type(data.dtype, dtype, np.float32))
        if self.temperature not in (None, 1):
            x = x / self.temperature
        if kept is None:
            return prim.cast(function(x, [self.axis]), dtype)
        # The lowest finite number, not -inf, so that a row of length 0 holds no NaN.
        result = function(prim.select(kept, x, float(np.finfo(x.dtype).min)), [self.axis])
        return prim.cast(prim.select(kept, result, 0), dtype)


class Softmax(_Normalized, name="softmax"):
    """`exp(x / temperature)`, scaled to sum to 1 along `axis`. `dtype` is the output's.

    With `use_length`, `length` has the data's shape without `axis`. Only that many leading elements of each row take
    part, and the others come out as 0.
    """

    inputs = ("data", "length")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.use_length else ("data",)

    def lower(self, context: Lowering, data: Value, length: Value | None = None) -> Value:
        return self.normalize(composites.softmax, data, None if length is None else self.taking_part(data, length))

    def taking_part(self, data: Value, length: Value) -> Value:
        axis = self.axis % data.ndim
        ends = prim.reshape(prim.cast(length, np.int32), replaced(data.shape, axis, 1))
        return positions_in(data, [axis]) < ends


class LogSoftmax(_Normalized, name="log_softmax"):
    """The logarithm of `softmax`, without its underflow."""

    def check(self) -> None:
        if self.use_length:
            raise OperatorError("it takes no length input; use log(softmax(data, length, use_length=True))")

    def lower(self, context: Lowering, data: Value) -> Value:
        return self.normalize(composites.log_softmax, data, None)


class Dropout(Operator, name="Dropout"):
    """In training, zero each element with probability `p` and scale the rest by `1 / (1 - p)`.

    `mode="always"` does so in inference too. One draw is shared along each of `axes`. `cudnn_off` has no effect.
    """

    p: Annotated[float, Within(0, 1)] = 0.5
    mode: Literal["always", "training"] = "training"
    axes: Ints = ()
    cudnn_off: bool | None = False

    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if (data := shapes["data"]) is not None:
            for axis in self.axes:
                axis_of(axis, len(data))

    def lower(self, context: Lowering, data: Value) -> Value:
        if self.p == 0 or not (context.is_train or self.mode == "always"):
            return data
        shared = {axis % data.ndim for axis in self.axes}
        kept = context.uniform(tuple(1 if axis in shared else n for axis, n in enumerate(data.shape))) >= self.p
        return data * prim.select(kept, prim.constant(1 / (1 - self.p) if self.p < 1 else 0, data.dtype), 0)
