"""Transforms that move pixels. Each can move a mask along, through `_with_mask`."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import _pixels, autograd, image, ndarray
from graphc._exceptions import BadValueError
from graphc._pixels import Picture
from graphc.gluon.block import Block, HybridBlock
from graphc.image import _functions
from graphc.image._functions import Box, Size, image_of, picture_of, size_of
from graphc.ndarray import NDArray


def _pair(size: Any) -> tuple[int, int]:
    width, height = np.broadcast_to(size, 2).tolist()
    return width, height


def _resized_mask(mask: Picture, height: int, width: int) -> Picture:
    """The class under the centre of each new pixel. OpenCV's nearest method would shift the mask against its image."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(mask.shape, (height, width), strict=False)
    )
    resized: Picture = mask[rows[:, None], columns]
    return resized


def _cropped_mask(mask: Picture, box: Box, result: NDArray) -> Picture:
    left, top, width, height = box
    return _resized_mask(mask[top : top + height, left : left + width], result.shape[0], result.shape[1])


def _is_plain_image(x: Any) -> bool:
    """Such an image goes through `mx.image`, which compiles nothing for a new size."""
    return isinstance(x, NDArray) and x.ndim == 3 and not autograd.is_recording()


class Resize(HybridBlock):
    """Resize a (height, width, channels) image, or a batch. With `keep_ratio`, one number is the shorter side."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._keep, self._interpolation = size, keep_ratio and np.size(size) == 1, interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if not _is_plain_image(x):
            return F.image.resize(x, self._size, self._keep, self._interpolation)
        size = _pair(self._size)
        return (
            image.resize_short(x, size[0], self._interpolation)
            if self._keep
            else image.imresize(x, *size, self._interpolation)
        )

    def _with_mask(self, x: NDArray, mask: Picture, fill: float) -> tuple[NDArray, Picture]:
        result = self(x)
        return result, _resized_mask(mask, *result.shape[:2])


class CropResize(HybridBlock):
    """Cut `width` by `height` pixels from column `x` and row `y` on, and resize them to `size` if that is given."""

    def __init__(
        self, x: int, y: int, width: int, height: int, size: Any = None, interpolation: int | None = None
    ) -> None:
        super().__init__()
        self._box, self._size = (x, y, width, height), size
        self._interpolation = _pixels.LINEAR if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        part = F.image.crop(x, *self._box)
        return part if self._size is None else F.image.resize(part, self._size, False, self._interpolation)

    def _with_mask(self, x: NDArray, mask: Picture, fill: float) -> tuple[NDArray, Picture]:
        result = self(x)
        return result, _cropped_mask(mask, self._box, result)


class _Crop(Block):
    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = _pair(size), interpolation

    def _box_in(self, size: Size) -> Box:
        raise NotImplementedError

    def _cut(self, x: NDArray) -> tuple[NDArray, Box]:
        box = self._box_in(size_of(x))
        return image.fixed_crop(x, *box, self._size, self._interpolation), box

    def forward(self, x: NDArray) -> NDArray:
        return self._cut(x)[0]

    def _with_mask(self, x: NDArray, mask: Picture, fill: float) -> tuple[NDArray, Picture]:
        result, box = self._cut(x)
        return result, _cropped_mask(mask, box, result)


class CenterCrop(_Crop):
    """Cut out the centre. From too small an image, less is cut and then enlarged."""

    def _box_in(self, size: Size) -> Box:
        return _functions.central_box(size, self._size)


class RandomResizedCrop(_Crop):
    """Resize a random part to `size`. Its share of the area is within `scale`, and its aspect within `ratio`."""

    def __init__(
        self, size: Any, scale: Any = (0.08, 1.0), ratio: Sequence[float] = (3 / 4, 4 / 3), interpolation: int = 1
    ) -> None:
        super().__init__(size, interpolation)
        self._scale, self._ratio = scale, ratio

    def _box_in(self, size: Size) -> Box:
        return _functions.random_sized_box(size, self._size, self._scale, self._ratio)


class RandomCrop(_Crop):
    """Cut at a random place, after adding `pad` pixels of `pad_value` on every side, or more if the image is small."""

    def __init__(self, size: Any, pad: int = 0, pad_value: Any = 0) -> None:
        super().__init__(size)
        self._pad, self._pad_value = pad, pad_value

    def _box_in(self, size: Size) -> Box:
        return _functions.random_box(size, self._size)

    def _padded(self, picture: Picture, fill: Any) -> Picture:
        height, width, _ = picture.shape
        left, top = max(self._pad, self._size[0] - width), max(self._pad, self._size[1] - height)
        return _pixels.placed(picture, left, top, width + 2 * left, height + 2 * top, fill) if left or top else picture

    def _cut(self, x: NDArray) -> tuple[NDArray, Box]:
        return super()._cut(image_of(self._padded(picture_of(x), self._pad_value), x))

    def _with_mask(self, x: NDArray, mask: Picture, fill: float) -> tuple[NDArray, Picture]:
        return super()._with_mask(x, self._padded(mask, fill), fill)


class _RandomFlip(HybridBlock):
    _axis: int

    def __init__(self) -> None:
        super().__init__()

    def _with_mask(self, x: NDArray, mask: Picture, fill: float) -> tuple[NDArray, Picture]:
        if random.random() < 0.5:
            return x, mask
        return image_of(np.flip(picture_of(x), self._axis).copy(), x), np.flip(mask, self._axis)


class RandomFlipLeftRight(_RandomFlip):
    """Swap left and right, half of the time."""

    _axis = 1

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_left_right(x)


class RandomFlipTopBottom(_RandomFlip):
    """Swap top and bottom, half of the time."""

    _axis = 0

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_top_bottom(x)


class _Rotation(Block):
    def __init__(self, zoom_in: bool, zoom_out: bool) -> None:
        super().__init__()
        self._zoom = zoom_in, zoom_out

    def _degrees(self, count: int) -> Any:
        """An angle or `count` of them, or None to leave the images as they are."""
        raise NotImplementedError

    def forward(self, x: NDArray) -> NDArray:
        degrees = self._degrees(len(x) if x.ndim == 4 else 1)
        return x if degrees is None else self._turned(x, degrees, channels_last=x.dtype == np.uint8 and x.ndim == 3)

    def _turned(self, x: NDArray, degrees: Any, *, channels_last: bool) -> NDArray:
        if not channels_last:
            return image.imrotate(x, degrees, *self._zoom)
        turned = image.imrotate(ndarray.array(picture_of(x).transpose(2, 0, 1)), degrees, *self._zoom).asnumpy()
        rounded = turned if np.dtype(x.dtype).kind == "f" else np.rint(turned)
        return image_of(rounded.transpose(1, 2, 0).astype(x.dtype, order="C"), x)

    def _with_mask(self, x: NDArray, mask: Picture, fill: float) -> tuple[NDArray, Picture]:
        if (degrees := self._degrees(1)) is None:
            return x, mask
        height, width, _ = mask.shape
        columns, rows = np.rint(_functions.rotation_grid(height, width, degrees, *self._zoom)[0]).astype(np.int64)
        framed = _pixels.placed(mask, 1, 1, width + 2, height + 2, fill)
        turned_mask = framed[rows.clip(-1, height) + 1, columns.clip(-1, width) + 1]
        return self._turned(x, degrees, channels_last=True), turned_mask


class Rotate(_Rotation):
    """`mx.image.imrotate`. It takes the floats that `ToTensor` gives, or a (height, width, channels) image of bytes."""

    def __init__(self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(zoom_in, zoom_out)
        self._angle = rotation_degrees

    def _degrees(self, count: int) -> Any:
        return self._angle


class RandomRotation(_Rotation):
    """With the chance `rotate_with_proba`, `Rotate` by an angle that `numpy.random` draws within `angle_limits`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__(zoom_in, zoom_out)
        if not (angle_limits[0] < angle_limits[1] and 0 <= rotate_with_proba <= 1):
            raise BadValueError("angle_limits must run from low to high, and rotate_with_proba be from 0 to 1.")
        self._limits, self._chance = angle_limits, rotate_with_proba

    def _degrees(self, count: int) -> Any:
        return np.random.uniform(self._limits[0], self._limits[1], count) if np.random.random() < self._chance else None
