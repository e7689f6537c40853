"""Convolution."""

from typing import Annotated, Literal

from graphc._ir import Value, Window, prim
from graphc._ops.attributes import Count, Counts, Sizes, Within
from graphc._ops.common import along
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, divides
from graphc._ops.windows import Layout, check_kernel, per_axis, window_positions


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
        if self.num_filter % self.num_group:
            raise OperatorError(f"num_group {self.num_group} must divide num_filter {self.num_filter}; change either")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_bias else self.inputs

    def window(self) -> Window:
        stride = per_axis("stride", self.stride, self.kernel, 1)
        dilation = per_axis("dilate", self.dilate, self.kernel, 1)
        pad = per_axis("pad", self.pad, self.kernel, 0)
        return Window(self.kernel, stride, dilation, pad, pad)

    def infer_shapes(self, shapes: Shapes) -> None:
        if shapes["data"] is None and shapes["output"] is None:
            return
        layout, window = Layout(self.layout), self.window()
        rank, why = len(self.kernel) + 2, f"(batch, channels and one for each entry of kernel {self.kernel})"
        batch, channels, *image = layout.to_standard(shapes.of_rank("data", rank, why))
        if not divides(self.num_group, channels):
            raise OperatorError(f"num_group {self.num_group} must divide the data's {channels} channels; change it")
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
        return layout.leave(result if bias is None else result + along(bias, 1, result.ndim))
