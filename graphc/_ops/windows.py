"""What convolution and pooling share: layouts, and attributes with an entry for each spatial axis."""

from typing import TypeVar

from graphc._ir import Value, Window, prim
from graphc._ops.attributes import Ints
from graphc._ops.slots import UNKNOWN, Dim, Dims, OperatorError, Shapes, exceeds

T = TypeVar("T")


def per_axis(attribute: str, values: Ints, kernel: Ints, default: int) -> Ints:
    if values and len(values) != len(kernel):
        raise OperatorError(f"{attribute} {values} and kernel {kernel} differ in length; give one entry for each axis")
    return values or (default,) * len(kernel)


def check_kernel(kernel: Ints, layout: str | None) -> None:
    if not 1 <= len(kernel) <= 3:
        raise OperatorError(f"kernel is {kernel}, but must have 1, 2 or 3 entries, as in kernel=(3, 3)")
    if layout is not None and len(layout) != len(kernel) + 2:
        raise OperatorError(f"layout {layout} does not fit the {len(kernel)}-d kernel {kernel}; change either")


class Layout:
    """Converts between a layout such as NHWC and the channels-first order of the primitives."""

    def __init__(self, name: str | None) -> None:
        self.channels_last = name is not None and name.endswith("C")

    def to_standard(self, dims: tuple[T, ...]) -> tuple[T, ...]:
        return (dims[0], dims[-1], *dims[1:-1]) if self.channels_last else dims

    def from_standard(self, dims: tuple[T, ...]) -> tuple[T, ...]:
        return (dims[0], *dims[2:], dims[1]) if self.channels_last else dims

    def enter(self, x: Value) -> Value:
        return prim.transpose(x, self.to_standard(tuple(range(x.ndim))))

    def leave(self, x: Value) -> Value:
        return prim.transpose(x, self.from_standard(tuple(range(x.ndim))))


def window_positions(window: Window, image: Dims, *, overhang: Ints | None = None) -> Dims:
    """How often a window fits along each axis. It must fit once, and may then reach `overhang` past the padding."""
    positions: list[Dim] = []
    for axis, extent in enumerate(image):
        span = (window.size[axis] - 1) * window.dilation[axis] + 1
        padded = extent + window.pad_low[axis] + window.pad_high[axis]
        if exceeds(span, padded):
            raise OperatorError(
                f"its window spans {span} along spatial axis {axis}, but the input has only {padded} there, "
                "padding included; use a larger input, more padding or a smaller kernel"
            )
        positions.append((padded + (overhang[axis] if overhang else 0) - span) // window.stride[axis] + 1)
    return tuple(positions)


def sliding_window(kernel: Ints, stride: Ints, dilate: Ints, pad: Ints) -> Window:
    """The window that these attributes describe, of which all but `kernel` may be empty."""
    pad = per_axis("pad", pad, kernel, 0)
    return Window(kernel, per_axis("stride", stride, kernel, 1), per_axis("dilate", dilate, kernel, 1), pad, pad)


def image_of(shapes: Shapes, slot: str) -> Dims:
    return shapes.of_rank(slot, 4, "(batch, channels, height and width)")


def keep_batch_and_channels(shapes: Shapes, *image: Dim) -> None:
    """The shape rule of an operator that gives each plane of `data` the extents `image`."""
    shapes["output"] = (*image_of(shapes, "data")[:2], *image)
    shapes["data"] = (*image_of(shapes, "output")[:2], UNKNOWN, UNKNOWN)
