"""Changing the height and width of (batch, channels, height, width) data."""

import functools
import operator
from typing import Annotated, ClassVar, Literal

import numpy as np

from graphc._ir import Value, Window, prim
from graphc._ops.attributes import Count, Sizes, Within
from graphc._ops.common import widened
from graphc._ops.convolution import transposed_convolution
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.resampling import Taps, centre_coordinates, corner_coordinates, linear_taps, repeat_pixels, resample
from graphc._ops.slots import UNKNOWN, Dim, Dims, OperatorError, Shapes, divides, exceeds, known
from graphc._ops.windows import image_of, keep_batch_and_channels
from graphc_runtime.extents import Extent, concrete, minimum

Scale = Annotated[float, Within(0, 2**31)]


class UpSampling(Operator, name="UpSampling"):
    """Enlarge (batch, channels, height, width) data by the whole factor `scale`.

    "nearest" repeats each element. Further inputs are enlarged to the same size as the first, and then joined along
    the channels or added, as `multi_input_mode` says.

    "bilinear" takes `data` and `weight`, and is a `Deconvolution` of each channel by itself. `weight` is (channels, 1,
    k, k) with `k = 2 * scale - scale % 2`, and is initialized to interpolate. `num_filter`, if given, is the number of
    channels. `workspace` has no effect.
    """

    scale: Count
    num_filter: Annotated[int, Within(0)] = 0
    sample_type: Literal["bilinear", "nearest"]
    multi_input_mode: Literal["concat", "sum"] = "concat"
    num_args: Annotated[int, Within(1, MOST_SLOTS)]
    workspace: Annotated[int, Within(0)] = 512

    variadic = True
    learned = ("weight",)
    initializers: ClassVar = {"weight": '["bilinear", {}]'}
    floats_only = True

    def input_names(self) -> tuple[str, ...]:
        return ("data", "weight") if self.sample_type == "bilinear" else super().input_names()

    def window(self) -> Window:
        size, pad = 2 * self.scale - self.scale % 2, self.scale // 2
        return Window((size, size), (self.scale, self.scale), (1, 1), (pad, pad), (pad, pad))

    def infer_shapes(self, shapes: Shapes) -> None:
        first, *others = self.input_names()
        batch, channels, *image = image_of(shapes, first)
        size = tuple(n * self.scale for n in image)
        if self.sample_type == "bilinear":
            shapes.require("data", (batch, self.num_filter or channels, *image), "set num_filter to its channels")
            shapes["weight"] = (channels, 1, *self.window().size)
            others = []
        for slot in others:
            _, more, *extents = image_of(shapes, slot)
            if not all(divides(n, target) for n, target in zip(extents, size, strict=True)):
                raise OperatorError(f"{slot} is {tuple(extents)}, which no whole factor enlarges to {size}; resize it")
            is_added = self.multi_input_mode == "sum"
            shapes[slot] = (batch, channels if is_added else more, *extents)
            channels = channels if is_added else channels + more
        shapes["output"] = (batch, channels, *size)

    def lower(self, context: Lowering, *inputs: Value) -> Value:
        shape = self.output_shape(*inputs)
        if self.sample_type == "bilinear":
            return transposed_convolution(inputs[0], inputs[1], shape, self.window(), concrete(shape[1]))
        parts = [repeat_pixels(x, [shape[axis] // x.shape[axis] for axis in (2, 3)]) for x in inputs]
        return prim.concat(parts, 1) if self.multi_input_mode == "concat" else functools.reduce(operator.add, parts)


def _scaled(n: Dim, factor: float) -> Dim:
    """`n * factor` in float32, rounded down, as in MXNet. Only a factor that rounds needs the value of `n`."""
    numerator, denominator = factor.as_integer_ratio()
    if denominator <= 256 or not known(n):
        return n * numerator // denominator
    return int(np.float32(concrete(n)) * np.float32(factor))


class BilinearResize2D(Operator, name="_contrib_BilinearResize2D"):
    """Resize (batch, channels, height, width) data by linear interpolation. `mode` chooses each new extent:

    - "size": `height` and `width`, or where `scale_height` or `scale_width` is given, `n * scale` rounded down;
    - "odd_scale": `n * scale` for an even `n`, and `(n - 1) * scale + 1` for an odd one;
    - "like": that of the input `like`;
    - "to_even_down", "to_even_up", "to_odd_down", "to_odd_up": the nearest such number, which may be `n`.

    With `align_corners` the centres of the corner pixels stay in place, and without it the edges of the image do.
    A new extent of 1 takes the first row or column.
    """

    height: Count = 1
    width: Count = 1
    scale_height: Scale | None = None
    scale_width: Scale | None = None
    mode: Literal["like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"] = "size"
    align_corners: bool = True

    inputs = ("data", "like")
    floats_only = True

    def check(self) -> None:
        if self.mode == "odd_scale" and None in (self.scale_height, self.scale_width):
            raise OperatorError("mode 'odd_scale' needs scale_height and scale_width; give both")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.mode == "like" else self.inputs[:1]

    def _new_extent(self, n: Dim, stated: int, scale: float | None) -> Dim:
        odd = n - n // 2 * 2
        if self.mode.startswith("to_"):
            step = odd if "even" in self.mode else 1 - odd
            return n + step if self.mode.endswith("up") else n - step
        if scale is None:
            return stated
        return _scaled(n - odd, scale) + odd if self.mode == "odd_scale" else _scaled(n, scale)

    def infer_shapes(self, shapes: Shapes) -> None:
        height, width = image_of(shapes, "data")[2:]
        size: Dims = (
            self._new_extent(height, self.height, self.scale_height),
            self._new_extent(width, self.width, self.scale_width),
        )
        if self.mode == "like":
            size = image_of(shapes, "like")[2:]
        if any(exceeds(1, n) for n in size):
            raise OperatorError(f"it would resize {(height, width)} to {size}; use a larger input or scale")
        keep_batch_and_channels(shapes, *size)

    def _taps(self, old: Extent, new: Extent) -> Taps:
        if self.align_corners:
            return linear_taps(corner_coordinates(old, new))
        return linear_taps(centre_coordinates(old, new) * minimum(new - 1, 1))

    def lower(self, context: Lowering, data: Value, *like: Value) -> Value:
        shape = self.output_shape(data, *like)
        taps = {axis: self._taps(data.shape[axis], shape[axis]) for axis in (2, 3) if data.shape[axis] != shape[axis]}
        return prim.cast(resample(widened(data), taps), data.dtype)


class Crop(Operator, name="Crop"):
    """Cut a rectangle out of (batch, channels, height, width) data.

    Its size is `h_w`, or the height and width of a second input. It starts at `offset`, which is (y, x), or with
    `center_crop` lies in the middle.
    """

    num_args: Annotated[int, Within(1, 2)]
    offset: Sizes = (0, 0)
    h_w: Sizes = (0, 0)
    center_crop: bool = False

    variadic = True

    def check(self) -> None:
        if len(self.offset) != 2:
            raise OperatorError(f"offset is {self.offset}, but must be (y, x)")
        if self.num_args == 1 and (len(self.h_w) != 2 or 0 in self.h_w):
            raise OperatorError(f"h_w is {self.h_w}; give it as (height, width), or give a second input of that size")

    def infer_shapes(self, shapes: Shapes) -> None:
        batch, channels, *image = image_of(shapes, "arg0")
        size = self.h_w if self.num_args == 1 else image_of(shapes, "arg1")[2:]
        offset = (0, 0) if self.center_crop else self.offset
        if any(exceeds(start + count, n) for start, count, n in zip(offset, size, image, strict=True)):
            raise OperatorError(f"a crop of {size} at {offset} leaves the image of {tuple(image)}; use a smaller one")
        shapes["output"] = (batch, channels, *size)
        shapes["arg0"] = (*image_of(shapes, "output")[:2], UNKNOWN, UNKNOWN)

    def lower(self, context: Lowering, data: Value, *like: Value) -> Value:
        shape = self.output_shape(data, *like)
        middle = [(data.shape[axis] - shape[axis]) // 2 for axis in (2, 3)]
        return prim.slice(data, (0, 0, *(middle if self.center_crop else self.offset)), shape)
