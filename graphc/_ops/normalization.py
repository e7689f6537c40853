"""Normalization layers."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ir.dtypes import is_float, is_half
from graphc._launcher import is_launched
from graphc._ops.across_workers import mean_over_workers
from graphc._ops.attributes import Count, Within
from graphc._ops.common import along, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dims, OperatorError, Shapes, Types, axis_of, divides, replaced
from graphc._world import world
from graphc_runtime.extents import product


class _BatchNormalization(Operator):
    eps: float = 1e-3
    momentum: float = 0.9
    fix_gamma: bool = True
    use_global_stats: bool = False
    output_mean_var: bool = False

    inputs: ClassVar[tuple[str, ...]] = ("data", "gamma", "beta", "moving_mean", "moving_var")
    learned = ("gamma", "beta")
    auxiliary = ("moving_mean", "moving_var")
    initializers: ClassVar = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}
    floats_only = True

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "var") if self.output_mean_var else ("output",)

    def channel_axis(self) -> int:
        return 1

    def third_output(self, variance: Value) -> Value:
        return variance

    def pooling(self, context: Lowering) -> composites.Pooling | None:
        return None

    def _per_channel_slots(self) -> tuple[str, ...]:
        return self.input_names()[1:] + self.output_names()[1:]

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        if (data := shapes["data"]) is not None:
            axis = axis_of(self.channel_axis(), len(data))
            for slot in self._per_channel_slots():
                shapes.require(slot, (data[axis],), f"give it one element for each channel along axis {axis}")

    def infer_types(self, types: Types) -> None:
        types.unify("data", "output")
        if (dtype := types["data"]) is not None and is_float(dtype):
            for slot in self._per_channel_slots():
                types[slot] = np.dtype(np.float32) if is_half(dtype) else dtype

    def lower(
        self, context: Lowering, data: Value, gamma: Value, beta: Value, moving_mean: Value, moving_var: Value
    ) -> list[Value]:
        x, axis = widened(data), self.channel_axis() % data.ndim
        if self.fix_gamma:
            gamma = prim.full(gamma.shape, 1, gamma.dtype)

        def spread(vector: Value) -> Value:
            return along(vector, axis, x.ndim)

        if context.is_train and not self.use_global_stats:
            others = [i for i in range(x.ndim) if i != axis]
            result, *moments = composites.normalize(
                x, spread(gamma), spread(beta), others, self.eps, self.pooling(context)
            )
            mean, variance = (prim.reshape(moment, gamma.shape) for moment in moments)
            context.update(moving_mean, moving_mean * self.momentum + mean * (1 - self.momentum))
            context.update(moving_var, moving_var * self.momentum + variance * (1 - self.momentum))
        else:
            mean, variance = prim.stop_gradient(moving_mean), prim.stop_gradient(moving_var)
            result = (x - spread(mean)) * spread(gamma / prim.sqrt(variance + self.eps)) + spread(beta)
        statistics = (mean, self.third_output(variance)) if self.output_mean_var else ()
        return [prim.cast(result, data.dtype), *map(prim.stop_gradient, statistics)]


class BatchNorm(_BatchNormalization, name="BatchNorm"):
    """`(data - mean) / sqrt(variance + eps) * gamma + beta`, for each channel along `axis`.

    A training forward uses the batch's mean and biased variance, and moves the auxiliary states towards them:
    `moving = moving * momentum + batch * (1 - momentum)`. Inference, and `use_global_stats`, use the states instead.
    `fix_gamma`, the default, takes `gamma` as 1 whatever it holds. `output_mean_var` adds two outputs that pass no
    gradient: the mean, and `1 / sqrt(variance + eps)`. With 16-bit data all other slots are float32. `cudnn_off` and
    the calibration ranges have no effect.
    """

    axis: int = 1
    cudnn_off: bool = False
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def channel_axis(self) -> int:
        return self.axis

    def third_output(self, variance: Value) -> Value:
        return 1 / prim.sqrt(variance + self.eps)


class BatchNormWithReLU(BatchNorm, name="_contrib_BatchNormWithReLU"):
    """`relu` of `BatchNorm`."""

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        result, *statistics = super().lower(context, *inputs)
        return [composites.relu(result), *statistics]


class BatchNormV1(_BatchNormalization, name="BatchNorm_v1"):
    """`BatchNorm` along axis 1, as early graphs spell it. Its third output is the variance itself.

    The states `moving_mean` and `moving_var` can be given by name only.
    """

    inputs = ("data", "gamma", "beta")

    def input_names(self) -> tuple[str, ...]:
        return *self.inputs, *self.auxiliary


class SyncBatchNorm(_BatchNormalization, name="_contrib_SyncBatchNorm"):
    """`BatchNorm` over the batches of all workers that mpiexec started, with the variance as its third output.

    All workers must run its training passes together. In one process, the statistics are those of the batch that the
    executor holds, so `ndev` and `key`, which name the devices that share a batch in MXNet, have no effect. MXNet's has
    no `axis`.
    """

    ndev: Count = 1
    key: str = ""
    axis: int = 1

    def channel_axis(self) -> int:
        return self.axis

    def pooling(self, context: Lowering) -> composites.Pooling | None:
        if not is_launched() or world().size == 1:
            return None
        return partial(mean_over_workers, f"the statistics of SyncBatchNorm {context.new_identity()}")


def _data_of_rank(shapes: Shapes, least: int, layout: str) -> Dims | None:
    """The shape that the data and the output share, if it is known."""
    shapes.unify("data", "output")
    if (data := shapes["data"]) is not None and len(data) < least:
        raise OperatorError(f"data has shape {data}, but needs at least {least} axes, {layout}; reshape it")
    return data


class _SampleNormalization(Operator):
    """Normalizes each sample by its own statistics, so training and inference are alike."""

    inputs = ("data", "gamma", "beta")
    learned = ("gamma", "beta")
    floats_only = True

    @staticmethod
    def normalized(
        data: Value, gamma: Value, beta: Value, *, axis: int, over: Sequence[int], eps: float
    ) -> list[Value]:
        """The result, the mean and the deviation. `gamma` and `beta` lie along `axis`."""
        x = widened(data)
        kept = [1 if i in over else n for i, n in enumerate(x.shape)]
        unit, mean, variance = composites.normalize(
            x, prim.full(kept, 1, x.dtype), prim.full(kept, 0, x.dtype), over, eps
        )
        result = unit * along(widened(gamma), axis, x.ndim) + along(widened(beta), axis, x.ndim)
        statistics = map(prim.stop_gradient, (mean, prim.sqrt(variance + eps)))
        return [prim.cast(value, data.dtype) for value in (result, *statistics)]


class LayerNorm(_SampleNormalization, name="LayerNorm"):
    """`(data - mean) / sqrt(variance + eps) * gamma + beta`, with the statistics, `gamma` and `beta` along `axis`.

    `output_mean_var` adds two outputs that pass no gradient: the mean and `sqrt(variance + eps)`, with `axis` kept.
    """

    axis: int = -1
    eps: float = 1e-5
    output_mean_var: bool = False

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "std") if self.output_mean_var else ("output",)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        if (data := shapes["data"]) is not None:
            axis = axis_of(self.axis, len(data))
            for slot in self.learned:
                shapes.require(slot, (data[axis],), f"give it one element for each position along axis {axis}")
            for slot in self.output_names()[1:]:
                shapes[slot] = replaced(data, axis, 1)

    def lower(self, context: Lowering, data: Value, gamma: Value, beta: Value) -> list[Value]:
        axis = self.axis % data.ndim
        return self.normalized(data, gamma, beta, axis=axis, over=[axis], eps=self.eps)[: self.output_count]


class InstanceNorm(_SampleNormalization, name="InstanceNorm"):
    """`(data - mean) / sqrt(variance + eps) * gamma + beta` for each channel of each sample.

    `data` is (batch, channels, *spatial); `gamma` and `beta` have one element for each channel.
    """

    eps: float = 1e-3

    def infer_shapes(self, shapes: Shapes) -> None:
        if (data := _data_of_rank(shapes, 3, "(batch, channels, *spatial)")) is not None:
            for slot in self.learned:
                shapes.require(slot, (data[1],), "give it one element for each channel")

    def lower(self, context: Lowering, data: Value, gamma: Value, beta: Value) -> Value:
        return self.normalized(data, gamma, beta, axis=1, over=range(2, data.ndim), eps=self.eps)[0]


class GroupNorm(_SampleNormalization, name="GroupNorm"):
    """`(data - mean) / sqrt(variance + eps) * gamma + beta` for each of `num_groups` runs of channels in each sample.

    `data` is (batch, channels, *spatial); `gamma` and `beta` have one element for each group. `output_mean_var` adds
    two outputs of shape (batch, num_groups) that pass no gradient: the mean and `sqrt(variance + eps)`.
    """

    num_groups: Count = 1
    eps: float = 1e-5
    output_mean_var: bool = False

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "std") if self.output_mean_var else ("output",)

    def infer_shapes(self, shapes: Shapes) -> None:
        for slot in self.learned:
            shapes.require(slot, (self.num_groups,), "give it one element for each group")
        if (data := _data_of_rank(shapes, 3, "(batch, channels, *spatial)")) is not None:
            if not divides(self.num_groups, data[1]):
                raise OperatorError(f"{data[1]} channels do not split into {self.num_groups} groups; change num_groups")
            for slot in self.output_names()[1:]:
                shapes[slot] = (data[0], self.num_groups)

    def lower(self, context: Lowering, data: Value, gamma: Value, beta: Value) -> list[Value]:
        groups = data.shape[0], self.num_groups
        grouped = prim.reshape(data, (*groups, data.shape[1] // self.num_groups * product(data.shape[2:])))
        result, *statistics = self.normalized(grouped, gamma, beta, axis=1, over=[2], eps=self.eps)
        return [prim.reshape(result, data.shape), *(prim.reshape(x, groups) for x in statistics)][: self.output_count]


class L2Normalization(Operator, name="L2Normalization"):
    """`data / sqrt(sum(data ** 2) + eps)`.

    The sum is over each sample (`mode="instance"`), over axis 1 ("channel") or over the axes after it ("spatial").
    """

    eps: float = 1e-10
    mode: Literal["channel", "instance", "spatial"] = "instance"

    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        _data_of_rank(shapes, {"instance": 1, "channel": 2, "spatial": 3}[self.mode], f"for mode {self.mode!r}")

    def lower(self, context: Lowering, data: Value) -> Value:
        x = widened(data)
        axes = {"instance": range(1, x.ndim), "channel": range(1, 2), "spatial": range(2, x.ndim)}[self.mode]
        return prim.cast(x * (1 / prim.sqrt(prim.reduce_sum(x * x, axes, keepdims=True) + self.eps)), data.dtype)


class LocalResponseNorm(Operator, name="LRN"):
    """`data / (knorm + alpha / nsize * s) ** beta`, where `s` sums the squares of `nsize` neighbouring channels.

    The window is centred, so `nsize` is odd, and channels beyond the ends count as 0.
    """

    alpha: float = 1e-4
    beta: float = 0.75
    knorm: float = 2
    nsize: Annotated[int, Within(1, 255)]

    floats_only = True

    def check(self) -> None:
        if self.nsize % 2 == 0:
            raise OperatorError(f"nsize is {self.nsize}, but a centred window needs an odd size")

    def infer_shapes(self, shapes: Shapes) -> None:
        _data_of_rank(shapes, 2, "(batch, channels, *spatial)")

    def lower(self, context: Lowering, data: Value) -> Value:
        x = widened(data)
        margin = replaced([0] * x.ndim, 1, self.nsize // 2)
        squares = prim.pad(x * x, margin, margin)
        first, *others = (prim.slice_axis(squares, 1, start, start + x.shape[1]) for start in range(self.nsize))
        base = self.knorm + sum(others, first) * (self.alpha / self.nsize)
        # Two square roots cost far less than a power, and nearly every network uses this exponent.
        factor = (
            1 / (prim.sqrt(base) * prim.sqrt(prim.sqrt(base))) if self.beta == 0.75 else prim.power(base, -self.beta)
        )
        return prim.cast(x * factor, data.dtype)
