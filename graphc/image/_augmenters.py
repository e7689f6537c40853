"""Callables that change an image. They return a new array, or the same one unchanged."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc import _pixels, ndarray
from graphc._exceptions import BadValueError
from graphc._pixels import LUMA, Picture
from graphc.image import _functions
from graphc.image._functions import Size, image_of, picture_of
from graphc.ndarray import NDArray

# NTSC's YIQ colour space, in which a change of hue is a rotation.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])


class Described:
    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _keep(self, **settings: Any) -> None:
        """Make these both attributes and what `dumps` shows."""
        self._kwargs = settings
        vars(self).update(settings)

    def dumps(self) -> Any:
        """Its name and settings, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda x: np.asarray(x).tolist())


class Augmenter(Described):
    """A subclass defines `__call__(src)`, and passes its settings to `__init__` for `dumps` to show."""

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(src).")


class SequentialAug(Augmenter):
    """Apply the augmenters `ts` in turn."""

    def __init__(self, ts: Sequence[Any]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [each.dumps() for each in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for each in self.ts:
            src = each(src)
        return src


class RandomOrderAug(SequentialAug):
    """Apply the augmenters `ts` in a random order."""

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Sized(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        self._keep(size=size, interp=interp)


class ResizeAug(_Sized):
    """Resize so that the shorter side is `size`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """Resize to `size`, which is (width, height)."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Sized):
    """`random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Sized):
    """`center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(_Sized):
    """`random_size_crop`."""

    area: Any
    ratio: Sequence[float]

    def __init__(
        self,
        size: Size,
        area: Any = None,
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interp: int = 2,
        *,
        min_area: Any = None,
    ) -> None:
        self._keep(size=size, area=area if min_area is None else min_area, ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


def _floats(src: NDArray) -> Picture:
    picture = picture_of(src)
    return picture.astype(np.promote_types(picture.dtype, np.float32), copy=False)


def _mixed(src: NDArray, matrix: Any) -> NDArray:
    """Each new channel is the sum of the old ones, weighted by a row of `matrix`. One channel is grey, and stays."""
    values = _floats(src)
    return image_of(values @ np.asarray(matrix, values.dtype).T if values.shape[2] > 1 else values.copy(), src)


class BrightnessJitterAug(Augmenter):
    """Multiply by a factor within `brightness` of 1."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        self._keep(brightness=brightness)

    def __call__(self, src: NDArray) -> NDArray:
        return image_of(_floats(src) * (1 + random.uniform(-self.brightness, self.brightness)), src)


class ContrastJitterAug(Augmenter):
    """Scale the distance from the image's mean grey by a factor within `contrast` of 1."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        self._keep(contrast=contrast)

    def __call__(self, src: NDArray) -> NDArray:
        values, change = _floats(src), random.uniform(-self.contrast, self.contrast)
        grey = float((values @ LUMA if values.shape[2] > 1 else values).mean())
        return image_of(values * (1 + change) - change * grey, src)


class SaturationJitterAug(Augmenter):
    """Scale each pixel's distance from its own grey by a factor within `saturation` of 1."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        self._keep(saturation=saturation)

    def __call__(self, src: NDArray) -> NDArray:
        change = random.uniform(-self.saturation, self.saturation)
        return _mixed(src, (1 + change) * np.eye(3) - change * LUMA)


class HueJitterAug(Augmenter):
    """Turn the hue by up to `hue` half turns."""

    hue: float

    def __init__(self, hue: float) -> None:
        self._keep(hue=hue)

    def __call__(self, src: NDArray) -> NDArray:
        angle = random.uniform(-self.hue, self.hue) * math.pi
        cos, sin = math.cos(angle), math.sin(angle)
        return _mixed(src, _FROM_YIQ @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Jitter the brightness, the contrast and the saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = (BrightnessJitterAug, brightness), (ContrastJitterAug, contrast), (SaturationJitterAug, saturation)
        super().__init__([kind(spread) for kind, spread in kinds if spread > 0])


class LightingAug(Augmenter):
    """Add the columns of `eigvec`, each times its `eigval` and normal noise from `numpy.random`."""

    alphastd: float
    eigval: Any
    eigvec: Any

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        self._keep(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: NDArray) -> NDArray:
        shift = np.asarray(self.eigvec) @ (np.random.normal(0, self.alphastd, 3) * np.asarray(self.eigval))
        return image_of(_floats(src) + shift.astype(np.float32), src)


class ColorNormalizeAug(Augmenter):
    """`color_normalize`."""

    mean: NDArray | None
    std: NDArray | None

    def __init__(self, mean: Any, std: Any) -> None:
        self._keep(**{name: x if x is None else ndarray.array(x) for name, x in (("mean", mean), ("std", std))})

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.color_normalize(src, self.mean, self.std)


class _Occasional(Augmenter):
    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)


class RandomGrayAug(_Occasional):
    """With the chance `p`, make all three channels grey."""

    def __call__(self, src: NDArray) -> NDArray:
        return _mixed(src, [[0.21, 0.72, 0.07]] * 3) if random.random() < self.p else src


class HorizontalFlipAug(_Occasional):
    """With the chance `p`, swap left and right."""

    def __call__(self, src: NDArray) -> NDArray:
        return mirrored(src) if random.random() < self.p else src


def mirrored(src: NDArray) -> NDArray:
    picture = picture_of(src)
    return image_of(picture.take(np.arange(picture.shape[1])[::-1], axis=1), src)


class CastAug(Augmenter):
    """Convert to the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=np.dtype(typ).name)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ)


def imagenet_statistics(mean: Any, std: Any) -> tuple[Any, Any]:
    """True stands for ImageNet's, and False for none."""
    mean = [123.68, 116.28, 103.53] if mean is True else None if mean is False else mean
    return mean, [58.395, 57.12, 57.375] if std is True else None if std is False else std


def colour_augmenters(
    brightness: float,
    contrast: float,
    saturation: float,
    hue: float,
    pca_noise: float,
    rand_gray: float,
    mean: Any,
    std: Any,
) -> list[Augmenter]:
    """What both standard lists end with."""
    mean, std = imagenet_statistics(mean, std)
    steps: list[Augmenter] = [CastAug()]
    if brightness or contrast or saturation:
        steps.append(ColorJitterAug(brightness, contrast, saturation))
    if hue:
        steps.append(HueJitterAug(hue))
    if pca_noise > 0:
        steps.append(LightingAug(pca_noise, _pixels.EIGENVALUES, _pixels.EIGENVECTORS))
    if rand_gray > 0:
        steps.append(RandomGrayAug(rand_gray))
    if mean is not None or std is not None:
        steps.append(ColorNormalizeAug(mean, std))
    return steps


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The standard list, which ends in floats of the height and width in `data_shape`.

    `mean=True` and `std=True` stand for ImageNet's.
    """
    if rand_resize and not rand_crop:
        raise BadValueError("rand_resize changes the size of the random crop, so it needs rand_crop=True.")
    size = data_shape[2], data_shape[1]
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    return steps + colour_augmenters(brightness, contrast, saturation, hue, pca_noise, rand_gray, mean, std)
