"""Preparing pictures, which are (height, width, channels) or a batch of those."""

from typing import Annotated, ClassVar

import numpy as np

from graphc._ir import DType, Shape, Value, composites, indexing, prim
from graphc._ops import resampling
from graphc._ops.attributes import Count, Counts, Within
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dim, Dims, OperatorError, Shapes, Types, differ, exceeds, known
from graphc_runtime.extents import Extent, maximum, minimum

_NEAREST, _LINEAR, _CUBIC, _AREA, _LANCZOS = range(5)


def picture_shape(shapes: Shapes, axes: str = "height, width, channels") -> Dims | None:
    dims = shapes["data"]
    if dims is not None and len(dims) not in (3, 4):
        raise OperatorError(f"data has shape {dims}, but must be ({axes}) or a batch of those")
    return dims


def as_real(x: Value) -> Value:
    """In floats that are wide enough to compute in."""
    return prim.cast(x, np.promote_types(x.dtype, np.float32))


def as_pixels(x: Value, dtype: DType) -> Value:
    """Back from `as_real`. Bytes saturate, and all integers truncate."""
    if dtype.kind in "iu" and dtype.itemsize == 1:
        x = composites.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return prim.cast(x, dtype)


class ToTensor(Operator, name="_image_to_tensor"):
    """Turn a (height, width, channels) picture, or a batch, into float32 (channels, height, width), divided by 255."""

    def infer_shapes(self, shapes: Shapes) -> None:
        if dims := picture_shape(shapes):
            shapes["output"] = (*dims[:-3], dims[-1], *dims[-3:-1])

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(np.float32)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.transpose(prim.cast(data, np.float32) / 255, (*range(data.ndim - 3), -1, -3, -2))


class Normalize(Operator, name="_image_normalize"):
    """`(data - mean) / std` for (channels, height, width) data, or a batch. Each is one number, or one per channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if dims := picture_shape(shapes, "channels, height, width"):
            for name, numbers in (("mean", self.mean), ("std", self.std)):
                if len(numbers) != 1 and differ(len(numbers), dims[-3]):
                    raise OperatorError(f"{name} is {numbers}; give one number, or one for each of {dims[-3]} channels")

    def lower(self, context: Lowering, data: Value) -> Value:
        x = as_real(data)
        mean, std = (prim.constant(np.reshape(numbers, (-1, 1, 1)), x.dtype) for numbers in (self.mean, self.std))
        return prim.cast((x - mean) / std, data.dtype)


class CropPicture(Operator, name="_image_crop"):
    """Cut `width` by `height` pixels, from column `x` and row `y` on, out of (height, width, channels) or a batch."""

    x: Annotated[int, Within(0)]
    y: Annotated[int, Within(0)]
    width: Count
    height: Count

    def infer_shapes(self, shapes: Shapes) -> None:
        if dims := picture_shape(shapes):
            *batch, height, width, channels = dims
            if exceeds(self.y + self.height, height) or exceeds(self.x + self.width, width):
                raise OperatorError(
                    f"the crop ends at x {self.x + self.width} and y {self.y + self.height}, but the picture has "
                    f"width {width} and height {height}; move or shrink it"
                )
            shapes["output"] = (*batch, self.height, self.width, channels)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.slice(data, (0, self.y, self.x, 0)[-data.ndim :], self.output_shape(data))


class ResizePicture(Operator, name="_image_resize"):
    """Resize a (height, width, channels) picture, or a batch, to `size`: (width, height), or one number for both.

    With one number and `keep_ratio`, that is the shorter side. `interp` is a method as OpenCV numbers them: 0 nearest,
    1 bilinear, 2 bicubic, 3 the mean over each new pixel's area, 4 Lanczos. Integers are rounded.
    """

    size: Counts = ()
    keep_ratio: bool = False
    interp: Annotated[int, Within(_NEAREST, _LANCZOS)] = _LINEAR

    def check(self) -> None:
        if len(self.size) not in (1, 2):
            raise OperatorError(f"size is {self.size}, but must be (width, height) or one number")

    def _new_size(self, height: Dim, width: Dim) -> Dims:
        if len(self.size) == 2 or not self.keep_ratio:
            return self.size[-1], self.size[0]
        shorter = maximum(minimum(height, width), 1) if known(height) and known(width) else height * width
        return height * self.size[0] // shorter, width * self.size[0] // shorter

    def infer_shapes(self, shapes: Shapes) -> None:
        if dims := picture_shape(shapes):
            shapes["output"] = (*dims[:-3], *self._new_size(*dims[-3:-1]), dims[-1])

    def lower(self, context: Lowering, data: Value) -> Value:
        return resized(data, self.output_shape(data), self.interp)


def resized(data: Value, shape: Shape, interp: int) -> Value:
    sizes = {axis: (data.shape[axis], shape[axis]) for axis in (data.ndim - 3, data.ndim - 2)}
    if interp == _NEAREST:
        for axis, (old, new) in sizes.items():
            data = indexing.take(data, _nearest(old, new), axis)
        return data
    grows = interp == _AREA and any(new > old for old, new in sizes.values())
    taps = {axis: _taps(interp, old, new, grows) for axis, (old, new) in sizes.items() if old != new}
    result = resampling.resample(as_real(data), taps)
    return as_pixels(result if data.dtype.kind == "f" else prim.rint(result), data.dtype)


def _taps(interp: int, old: Extent, new: Extent, grows: bool) -> resampling.Taps:
    if interp == _AREA:
        return _two_cells(old, new) if grows else resampling.area_taps(old, new)
    at = resampling.centre_coordinates(old, new)
    if interp == _LANCZOS:
        return resampling.lanczos_taps(at)
    return resampling.cubic_taps(at) if interp == _CUBIC else resampling.linear_taps(at)


def _nearest(old: Extent, new: Extent) -> Value:
    # The reciprocal of the enlargement rounds as OpenCV's does, which decides the ties.
    step = 1 / (prim.full((), new, np.float64) / old)
    return prim.cast(prim.iota([new], 0, np.float64) * step, np.int32)


def _two_cells(old: Extent, new: Extent) -> resampling.Taps:
    """OpenCV's area method once either axis grows. It is the true mean on an axis that does."""
    first = prim.cast(_nearest(old, new), np.float64)
    beyond = prim.maximum(prim.iota([new], 0, np.float64) + 1 - (first + 1) * (prim.full((), new, np.float64) / old), 0)
    return resampling.linear_taps(first + beyond - prim.floor(beyond))


class _Flip(Operator):
    axis: ClassVar[int]

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        picture_shape(shapes)

    def lower(self, context: Lowering, data: Value) -> Value:
        starts: list[Extent] = [0] * data.ndim
        steps = [1] * data.ndim
        starts[self.axis], steps[self.axis] = data.shape[self.axis] - 1, -1
        return prim.slice(data, starts, data.shape, steps)


class _RandomFlip(_Flip):
    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.select(context.uniform((*data.shape[:-3], 1, 1, 1)) < 0.5, super().lower(context, data), data)


class FlipLeftRight(_Flip, name="_image_flip_left_right"):
    """Reverse the columns of a (height, width, channels) picture, or of each in a batch."""

    axis = -2


class FlipTopBottom(_Flip, name="_image_flip_top_bottom"):
    """Reverse the rows of a (height, width, channels) picture, or of each in a batch."""

    axis = -3


class RandomFlipLeftRight(_RandomFlip, name="_image_random_flip_left_right"):
    """`flip_left_right` each picture with a probability of one half."""

    axis = -2


class RandomFlipTopBottom(_RandomFlip, name="_image_random_flip_top_bottom"):
    """`flip_top_bottom` each picture with a probability of one half."""

    axis = -3
