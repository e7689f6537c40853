"""Convolution and its transpose."""

import dataclasses
import math
from typing import Annotated, Literal

from graphc._ir import Shape, Value, Window, prim
from graphc._ops.attributes import Count, Counts, Ints, Sizes, Within
from graphc._ops.common import along
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, Dim, Dims, OperatorError, Shapes, divides, exceeds, known
from graphc._ops.windows import Layout, check_kernel, per_axis, sliding_window, window_positions
from graphc_runtime.extents import concrete, maximum

_MOST_PHASES = 16


def check_filters(filters: int, groups: int) -> None:
    if filters % groups:
        raise OperatorError(f"num_group {groups} must divide num_filter {filters}; change either")


def check_channels(channels: Dim, groups: int, attribute: str = "num_group") -> None:
    if not divides(groups, channels):
        raise OperatorError(f"{attribute} {groups} must divide the data's {channels} channels; change it")


def with_bias(images: Value, bias: Value | None) -> Value:
    return images if bias is None else images + along(bias, 1, images.ndim)


def transposed_convolution(x: Value, filters: Value, shape: Shape, window: Window, groups: int) -> Value:
    """`prim.conv_input_grad`, but without a kernel to compile for each phase of a large stride (1,024 in FCN-32s).

    The phases become channels of one convolution of stride 1, and are interleaved afterwards.
    """
    rank, stride = len(window.size), window.stride
    is_tiled = set(window.dilation) == {1} and not any(n % step for n, step in zip(window.size, stride, strict=True))
    if math.prod(stride) <= _MOST_PHASES or not is_tiled:
        return prim.conv_input_grad(x, filters, shape, window, groups)
    taps = tuple(n // step for n, step in zip(window.size, stride, strict=True))
    split = prim.reshape(filters, (*filters.shape[:2], *(n for pair in zip(taps, stride, strict=True) for n in pair)))
    by_phase = prim.transpose(split, (0, 1, *range(3, split.ndim, 2), *range(2, split.ndim, 2)))
    by_phase = prim.reshape(by_phase, (filters.shape[0], filters.shape[1] * math.prod(stride), *taps))
    cells = [n + count - 1 for n, count in zip(x.shape[2:], taps, strict=True)]
    coarse = (shape[0], shape[1] * math.prod(stride), *cells)
    phases = prim.conv_input_grad(x, by_phase, coarse, sliding_window(taps, (), (), ()), groups)

    order = (0, 1, *(axis for i in range(2, 2 + rank) for axis in (i + rank, i)))
    whole = prim.transpose(prim.reshape(phases, (*shape[:2], *stride, *cells)), order)
    whole = prim.reshape(whole, (*shape[:2], *(n * step for n, step in zip(cells, stride, strict=True))))
    starts = (0, 0, *window.pad_low)
    beyond = [maximum(start + wanted - n, 0) for start, wanted, n in zip(starts, shape, whole.shape, strict=True)]
    return prim.slice(prim.pad(whole, [0] * x.ndim, beyond), starts, shape)


class Convolution(Operator, name="Convolution"):
    """Cross-correlate 1-d, 2-d or 3-d data with `num_filter` learned filters, and add a bias.

    Data is (batch, channels, *spatial) and `weight` is (num_filter, channels / num_group, *kernel). In the layouts
    NHWC and NDHWC both have their channels last. `stride`, `dilate` and `pad` have an entry for each axis of
    `kernel`, and default to 1, 1 and 0. An output extent is `(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1`.
    `workspace`, `cudnn_tune` and `cudnn_off` have no effect.
    """

    kernel: Counts
    stride: Counts = ()
    dilate: Counts = ()
    pad: Sizes = ()
    num_filter: Count
    num_group: Count = 1
    workspace: Annotated[int, Within(0)] = 1024
    no_bias: bool = False
    cudnn_tune: Literal["fastest", "limited_workspace", "off"] | None = None
    cudnn_off: bool = False
    layout: Literal["NCW", "NCHW", "NCDHW", "NHWC", "NDHWC"] | None = None

    inputs = ("data", "weight", "bias")
    learned = ("weight", "bias")
    floats_only = True

    def check(self) -> None:
        check_kernel(self.kernel, self.layout)
        self.window()
        check_filters(self.num_filter, self.num_group)

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_bias else self.inputs

    def window(self) -> Window:
        return sliding_window(self.kernel, self.stride, self.dilate, self.pad)

    def infer_shapes(self, shapes: Shapes) -> None:
        if shapes["data"] is None and shapes["output"] is None:
            return
        layout, window = Layout(self.layout), self.window()
        rank, why = len(self.kernel) + 2, f"(batch, channels and one for each entry of kernel {self.kernel})"
        batch, channels, *image = layout.to_standard(shapes.of_rank("data", rank, why))
        check_channels(channels, self.num_group)
        fix = "check num_filter, num_group, kernel and the number of channels in the data"
        shapes.require("weight", layout.from_standard((self.num_filter, channels // self.num_group, *self.kernel)), fix)
        if not self.no_bias:
            shapes.require("bias", (self.num_filter,), "give it num_filter elements")
        shapes["output"] = layout.from_standard((batch, self.num_filter, *window_positions(window, tuple(image))))

        # Backwards. A stride above 1 maps several input extents to one output extent, so it reveals none.
        batch, _, *positions = layout.to_standard(shapes.of_rank("output", rank))
        channels = layout.to_standard(shapes.of_rank("weight", rank))[1] * self.num_group
        axes = zip(positions, window.size, window.stride, window.dilation, window.pad_low, strict=True)
        image = [n + (size - 1) * gap - 2 * pad if step == 1 else UNKNOWN for n, size, step, gap, pad in axes]
        shapes["data"] = layout.from_standard((batch, channels, *image))

    def lower(self, context: Lowering, data: Value, weight: Value, bias: Value | None = None) -> Value:
        layout = Layout(self.layout)
        result = prim.conv(layout.enter(data), layout.enter(weight), self.window(), self.num_group)
        return layout.leave(with_bias(result, bias))


class ConvolutionV1(Convolution, name="Convolution_v1"):
    """`Convolution`, under the name that some old graphs use."""


class Deconvolution(Operator, name="Deconvolution"):
    """The transpose of `Convolution`: each element adds a scaled copy of the filters to a larger output.

    Data is (batch, channels, *spatial) with 1 to 3 spatial axes, and `weight` is (channels, num_filter / num_group,
    *kernel). In the layouts NHWC and NDHWC both have their channels last. An output extent is
    `stride * (n - 1) + dilate * (kernel - 1) + 1 - 2 * pad + adj`, and `adj` must be below `stride`. A `target_shape`
    chooses `pad` and `adj` so that the output has those extents. There is no bias unless `no_bias` is False.
    `workspace`, `cudnn_tune` and `cudnn_off` have no effect.
    """

    kernel: Counts
    stride: Counts = ()
    dilate: Counts = ()
    pad: Sizes = ()
    adj: Sizes = ()
    target_shape: Sizes = ()
    num_filter: Count
    num_group: Count = 1
    workspace: Annotated[int, Within(0)] = 512
    no_bias: bool = True
    cudnn_tune: Literal["fastest", "limited_workspace", "off"] | None = None
    cudnn_off: bool = False
    layout: Literal["NCW", "NCHW", "NCDHW", "NHWC", "NDHWC"] | None = None

    inputs = ("data", "weight", "bias")
    learned = ("weight", "bias")
    floats_only = True

    def check(self) -> None:
        check_kernel(self.kernel, self.layout)
        check_filters(self.num_filter, self.num_group)
        stride = self._stated_window().stride
        if any(self.target_shape):
            if 0 in per_axis("target_shape", self.target_shape, self.kernel, 0):
                raise OperatorError(f"target_shape is {self.target_shape}; give every extent, or none")
        elif any(extra >= step for extra, step in zip(self._adjustments(), stride, strict=True)):
            raise OperatorError(f"adj {self.adj} must be below stride {stride} on every axis; change either")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_bias else self.inputs

    def _stated_window(self) -> Window:
        return sliding_window(self.kernel, self.stride, self.dilate, () if any(self.target_shape) else self.pad)

    def _adjustments(self) -> Ints:
        return per_axis("adj", self.adj, self.kernel, 0)

    def _reach(self, image: Dims) -> Dims:
        """The output's extents before padding is cut off."""
        window = self._stated_window()
        axes = zip(image, window.size, window.stride, window.dilation, strict=True)
        return tuple((n - 1) * step + (size - 1) * gap + 1 for n, size, step, gap in axes)

    def _padding_for_target(self, image: Dims) -> Ints:
        """Half of what reaches past `target_shape`, rounded up; 0 where that is not known yet."""
        reach, stride = self._reach(image), self._stated_window().stride
        excess = [concrete(n) - target if known(n) else 0 for n, target in zip(reach, self.target_shape, strict=True)]
        if any(n < 0 or n % 2 >= step for n, step in zip(excess, stride, strict=True)):
            raise OperatorError(
                f"target_shape {self.target_shape} is out of reach: it can be at most {reach}, and with a stride of 1 "
                "less only by an even number; change it, or use pad and adj"
            )
        return tuple((n + 1) // 2 for n in excess)

    def _output_extents(self, image: Dims) -> Dims:
        if any(self.target_shape):
            self._padding_for_target(image)
            return self.target_shape
        axes = zip(self._reach(image), self._stated_window().pad_low, self._adjustments(), strict=True)
        extents = tuple(n - 2 * pad + extra for n, pad, extra in axes)
        if any(exceeds(1, n) for n in extents):
            raise OperatorError(f"pad {self.pad} leaves nothing of an output of {self._reach(image)}; use less")
        return extents

    def infer_shapes(self, shapes: Shapes) -> None:
        if shapes["data"] is None and shapes["output"] is None:
            return
        layout = Layout(self.layout)
        rank, why = len(self.kernel) + 2, f"(batch, channels and one for each entry of kernel {self.kernel})"
        batch, channels, *image = layout.to_standard(shapes.of_rank("data", rank, why))
        check_channels(channels, self.num_group)
        fix = "check num_filter, num_group, kernel and the number of channels in the data"
        shapes.require("weight", layout.from_standard((channels, self.num_filter // self.num_group, *self.kernel)), fix)
        if not self.no_bias:
            shapes.require("bias", (self.num_filter,), "give it num_filter elements")
        shapes["output"] = layout.from_standard((batch, self.num_filter, *self._output_extents(tuple(image))))

        batch, _, *extents = layout.to_standard(shapes.of_rank("output", rank))
        if not any(self.target_shape):
            image = list(window_positions(self._stated_window(), tuple(extents)))
        shapes["data"] = layout.from_standard((batch, shapes.of_rank("weight", rank)[0], *image))

    def window(self, image: Dims) -> Window:
        if not any(self.target_shape):
            return self._stated_window()
        pad = self._padding_for_target(image)
        return dataclasses.replace(self._stated_window(), pad_low=pad, pad_high=pad)

    def lower(self, context: Lowering, data: Value, weight: Value, bias: Value | None = None) -> Value:
        layout = Layout(self.layout)
        x = layout.enter(data)
        shape = layout.to_standard(self.output_shape(data, weight, *([] if bias is None else [bias])))
        result = transposed_convolution(x, layout.enter(weight), shape, self.window(x.shape[2:]), self.num_group)
        return layout.leave(with_bias(result, bias))
