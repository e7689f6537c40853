"""The contents of sliding windows, laid side by side, and the transpose of that."""

import math

from graphc._ir import Shape, Value, Window, indexing, prim
from graphc._ops.attributes import Counts, Sizes
from graphc._ops.common import along, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, divides, product
from graphc._ops.windows import check_kernel, per_axis, sliding_window, window_positions


def _coordinates(image: Shape, window: Window) -> list[Value]:
    """Where in the padded image each element of `patches` lies."""
    rank = len(window.size)
    shape = (*image[:2], *window.size, *window.positions(image[2:]))
    counters = [along(prim.iota([n], 0, prim.INDEX), axis, len(shape)) for axis, n in enumerate(shape)]
    axes = zip(counters[2 : 2 + rank], window.dilation, counters[2 + rank :], window.stride, strict=True)
    return [*counters[:2], *(tap * gap + position * step for tap, gap, position, step in axes)]


def _padded(x: Value, window: Window) -> Value:
    return prim.pad(x, (0, 0, *window.pad_low), (0, 0, *window.pad_high))


def patches(x: Value, window: Window) -> Value:
    """(batch, channels, *window.size, *positions) from images, which are padded with zeros."""
    return indexing.gather(_padded(x, window), _coordinates(x.shape, window))


def fold(parts: Value, image: Shape, window: Window) -> Value:
    """The transpose of `patches`: images of the shape `image`, in which overlapping parts add up."""
    zeros = prim.full(_padded(prim.full(image, 0, parts.dtype), window).shape, 0, parts.dtype)
    total = indexing.scatter("add", zeros, _coordinates(image, window), parts)
    return prim.slice(total, (0, 0, *window.pad_low), image)


class ImageToColumns(Operator, name="im2col"):
    """Copy each window of 1-d, 2-d or 3-d data into a column, so that a convolution becomes a product of matrices.

    (batch, channels, *spatial) becomes (batch, channels * size of `kernel`, number of windows). The attributes are
    those of `Convolution`.
    """

    kernel: Counts
    stride: Counts = ()
    dilate: Counts = ()
    pad: Sizes = ()

    def check(self) -> None:
        check_kernel(self.kernel, None)
        self.window()

    def window(self) -> Window:
        return sliding_window(self.kernel, self.stride, self.dilate, self.pad)

    def infer_shapes(self, shapes: Shapes) -> None:
        why = f"(batch, channels and one for each entry of kernel {self.kernel})"
        batch, channels, *image = shapes.of_rank("data", len(self.kernel) + 2, why)
        windows = product(window_positions(self.window(), tuple(image)))
        shapes["output"] = (batch, channels * math.prod(self.kernel), windows)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.reshape(patches(data, self.window()), self.output_shape(data))


class ColumnsToImage(Operator, name="col2im"):
    """Add each column to its window of an image with the spatial extents `output_size`.

    This is the transpose of `im2col`. It is the inverse only where every element lies in exactly one window.
    """

    output_size: Counts
    kernel: Counts
    stride: Counts = ()
    dilate: Counts = ()
    pad: Sizes = ()

    def check(self) -> None:
        check_kernel(self.kernel, None)
        if not per_axis("output_size", self.output_size, self.kernel, 0)[0]:
            raise OperatorError("output_size is empty; give it one entry for each axis of kernel")
        window_positions(self.window(), self.output_size)

    def window(self) -> Window:
        return sliding_window(self.kernel, self.stride, self.dilate, self.pad)

    def infer_shapes(self, shapes: Shapes) -> None:
        batch, rows, _ = shapes.of_rank("data", 3, "(batch, rows and columns)")
        taps, windows = math.prod(self.kernel), product(window_positions(self.window(), self.output_size))
        if not divides(taps, rows):
            raise OperatorError(f"data has {rows} rows, but needs {taps} for each channel; check kernel")
        shapes.require("data", (UNKNOWN, UNKNOWN, windows), "it needs a column for each window; check output_size")
        shapes["output"] = (batch, rows // taps, *self.output_size)

    def lower(self, context: Lowering, data: Value) -> Value:
        image, window = self.output_shape(data), self.window()
        parts = prim.reshape(widened(data), (*image[:2], *self.kernel, *window.positions(self.output_size)))
        return prim.cast(fold(parts, image, window), data.dtype)
