"""Normalization layers."""

from typing import ClassVar

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.common import along, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Shapes, Types, axis_of


class BatchNorm(Operator, name="BatchNorm"):
    """`(data - mean) / sqrt(variance + eps) * gamma + beta`, for each channel along `axis`.

    A training forward uses the batch's mean and biased variance, and moves the auxiliary states towards them:
    `moving = moving * momentum + batch * (1 - momentum)`. Inference, and `use_global_stats`, use the states instead.
    `fix_gamma`, the default, takes `gamma` as 1 whatever it holds. `output_mean_var` adds two outputs that pass no
    gradient: the mean, and `1 / sqrt(variance + eps)`. With float16 data all other slots are float32. `cudnn_off` and
    the calibration ranges have no effect.
    """

    eps: float = 1e-3
    momentum: float = 0.9
    fix_gamma: bool = True
    use_global_stats: bool = False
    output_mean_var: bool = False
    axis: int = 1
    cudnn_off: bool = False
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    inputs = ("data", "gamma", "beta", "moving_mean", "moving_var")
    learned = ("gamma", "beta")
    auxiliary = ("moving_mean", "moving_var")
    initializers: ClassVar = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}
    floats_only = True

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "var") if self.output_mean_var else ("output",)

    def _per_channel_slots(self) -> tuple[str, ...]:
        return self.inputs[1:] + self.output_names()[1:]

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        if (data := shapes["data"]) is not None:
            channels = data[axis_of(self.axis, len(data))]
            for slot in self._per_channel_slots():
                shapes.require(slot, (channels,), f"give it one element for each channel along axis {self.axis}")

    def infer_types(self, types: Types) -> None:
        types.unify("data", "output")
        if (dtype := types["data"]) is not None and dtype.kind == "f":
            for slot in self._per_channel_slots():
                types[slot] = np.promote_types(dtype, np.float32)

    def lower(
        self, context: Lowering, data: Value, gamma: Value, beta: Value, moving_mean: Value, moving_var: Value
    ) -> list[Value]:
        x, axis = widened(data), self.axis % data.ndim
        if self.fix_gamma:
            gamma = prim.full(gamma.shape, 1, gamma.dtype)

        def spread(vector: Value) -> Value:
            return along(vector, axis, x.ndim)

        if context.is_train and not self.use_global_stats:
            others = [i for i in range(x.ndim) if i != axis]
            result, *moments = prim.normalize(x, spread(gamma), spread(beta), others, self.eps)
            mean, variance = (prim.reshape(moment, gamma.shape) for moment in moments)
            context.update(moving_mean, moving_mean * self.momentum + mean * (1 - self.momentum))
            context.update(moving_var, moving_var * self.momentum + variance * (1 - self.momentum))
        else:
            mean, variance = prim.stop_gradient(moving_mean), prim.stop_gradient(moving_var)
            result = (x - spread(mean)) * spread(gamma / prim.sqrt(variance + self.eps)) + spread(beta)
        statistics = (mean, 1 / prim.sqrt(variance + self.eps)) if self.output_mean_var else ()
        return [prim.cast(result, data.dtype), *map(prim.stop_gradient, statistics)]
