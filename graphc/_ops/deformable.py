"""Convolutions whose taps are moved by learned offsets. The taps are sampled first, and then convolved as usual."""

import math
from typing import Annotated, Literal

from graphc._ir import Value, Window, prim
from graphc._ops.attributes import Count, Counts, Sizes, Within
from graphc._ops.common import along, widened
from graphc._ops.convolution import check_channels, check_filters, with_bias
from graphc._ops.operator import Lowering, Operator
from graphc._ops.sampling import channels_last, interpolate
from graphc._ops.slots import OperatorError, Shapes
from graphc._ops.windows import image_of, sliding_window, window_positions


class _Deformable(Operator):
    """Tensors with an entry for each tap are (batch, rows, columns, *kernel, deformable group, channel in it)."""

    kernel: Counts
    stride: Counts = ()
    dilate: Counts = ()
    pad: Sizes = ()
    num_filter: Count
    num_group: Count = 1
    num_deformable_group: Count = 1
    workspace: Annotated[int, Within(0)] = 1024
    no_bias: bool = False

    learned = ("weight", "bias")
    floats_only = True

    def check(self) -> None:
        if len(self.kernel) != 2:
            raise OperatorError(f"kernel is {self.kernel}, but must be (height, width): only 2-d data is supported")
        check_filters(self.num_filter, self.num_group)
        self.window()

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:-1] if self.no_bias else self.inputs

    def window(self) -> Window:
        return sliding_window(self.kernel, self.stride, self.dilate, self.pad)

    def infer_shapes(self, shapes: Shapes) -> None:
        batch, channels, *image = image_of(shapes, "data")
        check_channels(channels, self.num_group)
        check_channels(channels, self.num_deformable_group, "num_deformable_group")
        positions = window_positions(self.window(), tuple(image))
        taps = self.num_deformable_group * math.prod(self.kernel)
        fix = "at each output position it needs {} for each element of kernel and each deformable group"
        shapes.require("offset", (batch, 2 * taps, *positions), fix.format("a y and an x"))
        if "mask" in shapes:
            shapes.require("mask", (batch, taps, *positions), fix.format("a factor"))
        fix = "check num_filter, num_group, kernel and the number of channels in the data"
        shapes.require("weight", (self.num_filter, channels // self.num_group, *self.kernel), fix)
        if not self.no_bias:
            shapes.require("bias", (self.num_filter,), "give it num_filter elements")
        shapes["output"] = (batch, self.num_filter, *positions)

    def _by_tap(self, x: Value, width: int) -> Value:
        """Rearrange an input that has `width` channels for each tap."""
        split = prim.reshape(widened(x), (x.shape[0], self.num_deformable_group, *self.kernel, width, *x.shape[2:]))
        return prim.transpose(split, (0, 5, 6, 2, 3, 1, 4))

    def _places(self, offset: Value) -> list[Value]:
        """The y and the x of each tap."""
        shifts, window = self._by_tap(offset, 2), self.window()
        places = []
        for axis in range(2):
            position, tap = (along(prim.iota([shifts.shape[i]], 0), i, shifts.ndim) for i in (1 + axis, 3 + axis))
            regular = position * window.stride[axis] + tap * window.dilation[axis] - window.pad_low[axis]
            places.append(prim.cast(regular, shifts.dtype) + prim.slice_axis(shifts, 6, axis, axis + 1))
        return places

    def _sample(self, data: Value, y: Value, x: Value) -> Value:
        batch, channels, *image = data.shape
        groups = (self.num_deformable_group, channels // self.num_deformable_group)
        pixels = prim.reshape(channels_last(widened(data)), (batch, *image, *groups))
        group, channel = (prim.iota(groups, axis, prim.INDEX) for axis in range(2))
        return interpolate(pixels, [prim.iota(y.shape, 0, prim.INDEX), y, x, group, channel])

    def _convolve(self, samples: Value, weight: Value, bias: Value | None) -> Value:
        """Each position's taps lie side by side along the width, where a strided window meets them."""
        batch, rows, columns, *_, groups, members = samples.shape
        taps = math.prod(self.kernel)
        images = prim.transpose(prim.reshape(samples, (batch, rows, columns * taps, groups * members)), (0, 3, 1, 2))
        filters = prim.reshape(widened(weight), (*weight.shape[:2], 1, taps))
        result = prim.conv(images, filters, sliding_window((1, taps), (1, taps), (), ()), self.num_group)
        return with_bias(prim.cast(result, weight.dtype), bias)


class DeformableConvolution(_Deformable, name="_contrib_DeformableConvolution"):
    """A 2-d `Convolution` that reads each tap at an offset, by bilinear interpolation (Dai et al., 2017).

    `offset` is (batch, num_deformable_group * size of `kernel` * 2, output height, output width): for each group of
    channels and each tap, a y and then an x, in pixels. A tap reads 0 unless `0 <= y < height` and `0 <= x < width`,
    and past the last row or column it reads that one. `workspace` has no effect.
    """

    layout: Literal["NCHW"] | None = None

    inputs = ("data", "offset", "weight", "bias")

    def lower(self, context: Lowering, data: Value, offset: Value, weight: Value, bias: Value | None = None) -> Value:
        places = [
            prim.select((at >= 0) & (at < n), prim.select(at < n - 1, at, n - 1), -2)  # No pixel neighbours -2.
            for at, n in zip(self._places(offset), data.shape[2:], strict=True)
        ]
        return self._convolve(self._sample(data, *places), weight, bias)


class ModulatedDeformableConvolution(_Deformable, name="_contrib_ModulatedDeformableConvolution"):
    """`DeformableConvolution` that also multiplies each tap by `mask` (Zhu et al., 2019).

    `mask` is (batch, num_deformable_group * size of `kernel`, output height, output width). Zeros surround the image,
    and take part in the interpolation. `workspace` and `im2col_step` have no effect.
    """

    im2col_step: Annotated[int, Within(0)] = 64
    layout: Literal["NCHW"] | None = None

    inputs = ("data", "offset", "mask", "weight", "bias")

    def lower(
        self, context: Lowering, data: Value, offset: Value, mask: Value, weight: Value, bias: Value | None = None
    ) -> Value:
        return self._convolve(self._sample(data, *self._places(offset)) * self._by_tap(mask, 1), weight, bias)
