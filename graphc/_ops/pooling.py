"""Pooling."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np

from graphc._ir import Shape, Value, Window, prim
from graphc._ops.attributes import Counts, Ints, Sizes, Within
from graphc._ops.common import along, first_position_of, positions_in, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.patches import fold, patches
from graphc._ops.resampling import adaptive_mean
from graphc._ops.slots import UNKNOWN, Dims, OperatorError, Shapes
from graphc._ops.windows import Layout, check_kernel, keep_batch_and_channels, per_axis, window_positions


def global_maximum(x: Value) -> Value:
    axes = range(2, x.ndim)

    def to_the_first(grad: Value, result: Value) -> list[Value]:
        first = first_position_of(result, x, axes)
        return [prim.select(prim.equal(positions_in(x, axes, first.dtype), first), grad, 0)]

    return prim.with_gradient(prim.reduce_max(x, axes, keepdims=True), [x], to_the_first)


def _norm(x: Value, p: int, total: Callable[[Value], Value]) -> Value:
    """As in MXNet, odd powers keep their sign. A window of zeros gets a zero gradient, where the root has none."""
    if p == 1:
        return total(x)
    powers = total(x * x if p == 2 else x * x * x)
    is_zero = prim.equal(powers, 0)
    size = prim.select(is_zero, 1, prim.absolute(powers))
    root = prim.sqrt(size) if p == 2 else prim.power(size, 1 / 3)
    return prim.select(is_zero, 0, prim.select(powers < 0, -root, root))


class Pooling(Operator, name="Pooling"):
    """Reduce each window of 1-d, 2-d or 3-d data to its maximum, mean, sum or `p_value`-norm.

    `stride` defaults to 1, not to the kernel. `pooling_convention` rounds the output extent,
    `(n + 2 * pad - kernel) / stride + 1`, down ("valid") or up ("full"). "same", for 1-d maxima without padding, gives
    `n / stride` rounded up. Padding never wins a maximum, and counts towards a mean unless `count_include_pad` is
    False. The first maximum of a window gets its gradient. `global_pool` makes each whole image one window, whatever
    `kernel`, `stride` and `pad` say. `cudnn_off` has no effect.
    """

    kernel: Sizes = ()
    pool_type: Literal["avg", "lp", "max", "sum"] = "max"
    global_pool: bool = False
    cudnn_off: bool = False
    pooling_convention: Literal["full", "same", "valid"] = "valid"
    stride: Sizes = ()
    pad: Sizes = ()
    p_value: Annotated[int, Within(1, 3)] | None = None
    count_include_pad: bool | None = None
    layout: Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"] | None = None

    floats_only = True

    def check(self) -> None:
        if self.pool_type == "lp" and self.p_value is None:
            raise OperatorError("pool_type 'lp' needs p_value; set it to 1, 2 or 3")
        if self.global_pool:
            return
        check_kernel(self.kernel, self.layout)
        if 0 in self.kernel + self.stride:
            raise OperatorError(f"kernel {self.kernel} and stride {self.stride} must have no entry below 1")
        if self.pooling_convention == "same" and (len(self.kernel) > 1 or self.pool_type != "max" or any(self.pad)):
            raise OperatorError("pooling_convention 'same' is for 1-d max pooling without pad; use 'valid' and pad")
        self.window()

    def window(self) -> Window:
        ones, stride = (1,) * len(self.kernel), per_axis("stride", self.stride, self.kernel, 1)
        if self.pooling_convention == "same":
            return Window(self.kernel, stride, ones, (0,), (self.kernel[0] - 1,))
        pad = per_axis("pad", self.pad, self.kernel, 0)
        return Window(self.kernel, stride, ones, pad, pad)

    def overhang(self, image: Dims) -> Ints:
        """How far "full" lets windows reach past the padding. For an extent that varies, the most that it can be."""
        window = self.window()
        if self.pooling_convention != "full":
            return (0,) * len(image)
        axes = zip(image, window.size, window.stride, window.pad_low, strict=True)
        return tuple((size - n - 2 * pad) % step if isinstance(n, int) else step - 1 for n, size, step, pad in axes)

    def infer_shapes(self, shapes: Shapes) -> None:
        if (dims := shapes["data"] or shapes["output"]) is None:
            return
        layout = Layout(self.layout)
        if self.global_pool:
            rank = len(self.layout) if self.layout else min(max(len(dims), 3), 5)
            why = "(batch, channels and 1 to 3 spatial ones)"
        else:
            rank, why = len(self.kernel) + 2, f"(batch, channels and one for each entry of kernel {self.kernel})"
        data = layout.to_standard(shapes.of_rank("data", rank, why))
        if self.global_pool:
            positions: Dims = (1,) * (rank - 2)
        else:
            positions = window_positions(self.window(), data[2:], overhang=self.overhang(data[2:]))
        shapes["output"] = layout.from_standard(data[:2] + positions)
        kept = layout.to_standard(shapes.of_rank("output", rank))[:2]
        shapes["data"] = layout.from_standard(kept + (UNKNOWN,) * (rank - 2))

    def lower(self, context: Lowering, data: Value) -> Value:
        layout = Layout(self.layout)
        x = layout.enter(data if self.pool_type == "max" else widened(data))
        return layout.leave(prim.cast(self._whole_images(x) if self.global_pool else self._windows(x), data.dtype))

    def _whole_images(self, x: Value) -> Value:
        axes = range(2, x.ndim)
        if self.pool_type == "max":
            return global_maximum(x)
        if self.pool_type == "avg":
            return prim.reduce_mean(x, axes, keepdims=True)
        return _norm(x, self._power(), lambda y: prim.reduce_sum(y, axes, keepdims=True))

    def _windows(self, x: Value) -> Value:
        window = self.window()
        reach = tuple(map(sum, zip(window.pad_high, self.overhang(x.shape[2:]), strict=True)))
        window = dataclasses.replace(window, pad_high=reach)
        if self.pool_type == "max":
            result = prim.pool("maximum", x, window)
            # A window that holds only padding gives the lowest finite number, as in MXNet.
            may_be_empty = any(pad >= size for pad, size in zip(reach, window.size, strict=True))
            return prim.maximum(result, float(np.finfo(x.dtype).min)) if may_be_empty else result
        if self.pool_type == "avg":
            total = prim.pool("add", x, window)
            return total / self._divisor(window, x.shape, total)
        return _norm(x, self._power(), lambda y: prim.pool("add", y, window))

    def _power(self) -> int:
        return self.p_value if self.pool_type == "lp" and self.p_value else 1

    def _divisor(self, window: Window, image: Shape, total: Value) -> Value | int:
        """How many elements of each window count. The overhang never does."""
        counts: list[Value | int] = []
        axes = zip(image[2:], window.size, window.stride, window.pad_low, window.pad_high, strict=True)
        for axis, (n, size, step, pad, reach) in enumerate(axes, 2):
            counted = 0 if self.count_include_pad is False else pad
            if counted == reach:
                counts.append(size)
                continue
            start = prim.iota([total.shape[axis]], 0) * step - pad
            inside = prim.minimum(start + size, n + counted) - prim.maximum(start, -counted)
            counts.append(along(prim.cast(prim.maximum(inside, 1), total.dtype), axis, total.ndim))
        return math.prod(counts)


class PoolingV1(Operator, name="Pooling_v1"):
    """`Pooling` in its first form, which differs in three ways.

    Padding holds zeros, which can win a maximum. A mean always divides by the size of `kernel`. Every maximum of a
    window gets its gradient.
    """

    kernel: Sizes = ()
    pool_type: Literal["avg", "max", "sum"] = "max"
    global_pool: bool = False
    pooling_convention: Literal["full", "valid"] = "valid"
    stride: Sizes = ()
    pad: Sizes = ()

    floats_only = True

    def _successor(self) -> Pooling:
        return Pooling(**vars(self))

    def check(self) -> None:
        self._successor()

    def infer_shapes(self, shapes: Shapes) -> None:
        self._successor().infer_shapes(shapes)

    def lower(self, context: Lowering, data: Value) -> Value:
        pooling, axes = self._successor(), range(2, data.ndim)
        if self.global_pool:
            return prim.reduce_max(data, axes, True) if self.pool_type == "max" else pooling.lower(context, data)
        window, overhang = pooling.window(), pooling.overhang(data.shape[2:])
        padded = prim.pad(widened(data), (0, 0, *window.pad_low), (0, 0, *window.pad_high))
        window = dataclasses.replace(window, pad_low=(0,) * len(axes), pad_high=overhang)
        if self.pool_type == "max":
            return prim.cast(_maximum_shared_by_ties(padded, window), data.dtype)
        total = prim.pool("add", padded, window)
        return prim.cast(total / math.prod(self.kernel) if self.pool_type == "avg" else total, data.dtype)


def _maximum_shared_by_ties(x: Value, window: Window) -> Value:
    def to_every_tie(grad: Value, result: Value) -> list[Value]:
        over_taps = (*result.shape[:2], *[1] * len(window.size), *result.shape[2:])
        is_maximum = prim.equal(patches(x, window), prim.reshape(result, over_taps))
        return [fold(prim.select(is_maximum, prim.reshape(grad, over_taps), 0), x.shape, window)]

    return prim.with_gradient(prim.pool("maximum", x, window), [x], to_every_tie)


class AdaptiveAvgPooling2D(Operator, name="_contrib_AdaptiveAvgPooling2D"):
    """Average (batch, channels, height, width) data over windows that give an output of `output_size`.

    That is (height, width), one number for both, or by default 1. Of `m` outputs along an axis of extent `n`, the one
    at `i` averages from `i * n / m` rounded down to `(i + 1) * n / m` rounded up.
    """

    output_size: Counts = ()

    floats_only = True

    def check(self) -> None:
        if len(self.output_size) > 2:
            raise OperatorError(f"output_size is {self.output_size}, but must be (height, width) or one number")

    def infer_shapes(self, shapes: Shapes) -> None:
        size = self.output_size or (1,)
        keep_batch_and_channels(shapes, size[0], size[-1])

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.cast(adaptive_mean(widened(data), self.output_shape(data)[2:]), data.dtype)
