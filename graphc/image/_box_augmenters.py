"""Callables that change an image together with its objects.

A label is a numpy array with a row for each object: its class, its left, top, right and bottom as fractions of the
image, and anything else.
"""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _pixels
from graphc._exceptions import BadValueError
from graphc.image._augmenters import Described, ForceResizeAug, ResizeAug, colour_augmenters, mirrored
from graphc.image._functions import Box, Size, fixed_crop, image_of, picture_of, size_of
from graphc.ndarray import NDArray

Label: TypeAlias = Array[Any]


class DetAugmenter(Described):
    """A subclass defines `__call__(src, label)`, which returns both."""

    def __call__(self, src: NDArray, label: Label) -> tuple[NDArray, Label]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(src, label).")


class DetBorrowAug(DetAugmenter):
    """Apply an `Augmenter` that moves no object to the image alone."""

    def __init__(self, augmenter: Any) -> None:
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: Label) -> tuple[NDArray, Label]:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Apply one of `aug_list`, or with the chance `skip_prob` none."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__(skip_prob=skip_prob)
        self.aug_list, self.skip_prob = list(aug_list) if isinstance(aug_list, list | tuple) else [aug_list], skip_prob

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [each.dumps() for each in self.aug_list]]

    def __call__(self, src: NDArray, label: Label) -> Any:
        if random.random() < self.skip_prob or not self.aug_list:
            return src, label
        return random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """With the chance `p`, swap left and right."""

    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)

    def __call__(self, src: NDArray, label: Label) -> tuple[NDArray, Label]:
        if random.random() >= self.p:
            return src, label
        flipped = np.array(label)
        flipped[:, [1, 3]] = 1 - flipped[:, [3, 1]]
        return mirrored(src), flipped


def _range(name: str, given: Any) -> tuple[float, float]:
    low, high = (given, given) if np.ndim(given) == 0 else given
    if not 0 <= low <= high or not high:
        raise BadValueError(f"{name} is {given}, but must be a positive number or a range from low to high.")
    return low, high


def _seen_from(label: Label, box: Box, size: Size) -> Label:
    """The objects as fractions of `box`, which is in pixels of an image of `size`."""
    moved = np.array(label)
    moved[:, 1:5] = (moved[:, 1:5] * np.tile(size, 2) - np.tile(box[:2], 2)) / np.tile(box[2:], 2)
    return moved


class _Reframing(DetAugmenter):
    aspect_ratio_range: tuple[float, float]
    area_range: tuple[float, float]
    max_attempts: int

    def _sizes(self, size: Size, *, inside: bool) -> Iterator[tuple[int, int]]:
        """Widths and heights within both ranges, that fit into the image or else around it."""
        for _ in range(self.max_attempts):
            ratio = max(random.uniform(*self.aspect_ratio_range), 1e-6)
            low, high = (math.sqrt(share * size[0] * size[1] / ratio) for share in self.area_range)
            limits = size[1], size[0] / ratio
            low, high = (max(low, 1), min(high, *limits)) if inside else (max(low, *limits), high)
            if math.ceil(low) <= high:
                height = random.randint(math.ceil(low), int(high))
                yield max(round(height * ratio), 1), height


class DetRandomCropAug(_Reframing):
    """Cut out a random part that has more than `min_object_covered` of every object that it touches.

    Objects with no more than `min_eject_coverage` inside are dropped. After `max_attempts` the image stays whole.
    """

    min_object_covered: float
    min_eject_coverage: float

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self._keep(
            min_object_covered=min_object_covered,
            aspect_ratio_range=_range("aspect_ratio_range", aspect_ratio_range),
            area_range=_range("area_range", area_range),
            min_eject_coverage=min_eject_coverage,
            max_attempts=max_attempts,
        )

    def __call__(self, src: NDArray, label: Label) -> tuple[NDArray, Label]:
        size = size_of(src)
        for width, height in self._sizes(size, inside=True):
            box = random.randint(0, size[0] - width), random.randint(0, size[1] - height), width, height
            moved = _seen_from(label, box, size)
            whole = np.maximum(_pixels.box_areas(moved[:, 1:5]), 1e-12)
            moved[:, 1:5] = moved[:, 1:5].clip(0, 1)
            covered = _pixels.box_areas(moved[:, 1:5]) / whole
            kept = covered > self.min_eject_coverage
            if (kept.any() or not len(label)) and (covered[covered > 0] > self.min_object_covered).all():
                return fixed_crop(src, *box), moved[kept]
        return src, label


class DetRandomPadAug(_Reframing):
    """Put the image at a random place on a larger canvas of the colour `pad_val`."""

    pad_val: Any

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        self._keep(
            aspect_ratio_range=_range("aspect_ratio_range", aspect_ratio_range),
            area_range=_range("area_range", area_range),
            max_attempts=max_attempts,
            pad_val=pad_val,
        )

    def __call__(self, src: NDArray, label: Label) -> tuple[NDArray, Label]:
        size = size_of(src)
        for width, height in self._sizes(size, inside=False):
            left, top = random.randint(0, width - size[0]), random.randint(0, height - size[1])
            canvas = _pixels.placed(picture_of(src), left, top, width, height, self.pad_val)
            return image_of(canvas, src), _seen_from(label, (-left, -top, width, height), size)
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among `DetRandomCropAug`s. A setting that is a list has an entry for each of them."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    counts = {len(setting) for setting in given if isinstance(setting, list)} - {1} or {1}
    if len(counts) > 1:
        raise BadValueError(f"The lists of settings have the lengths {sorted(counts)}; make them equally long.")
    (count,) = counts
    columns = [each * (count // max(len(each), 1)) if isinstance(each, list) else [each] * count for each in given]
    return DetRandomSelectAug([DetRandomCropAug(*settings) for settings in zip(*columns, strict=True)], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """The standard list for detection. `rand_crop`, `rand_pad` and `rand_gray` are chances."""
    steps: list[DetAugmenter] = [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        settings = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*settings, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        ratios = float(np.min(aspect_ratio_range)), float(np.max(aspect_ratio_range))
        padding = DetRandomPadAug(ratios, (1.0, max(float(np.max(area_range)), 1)), int(np.max(max_attempts)), pad_val)
        steps.append(DetRandomSelectAug([padding], 1 - rand_pad))
    colours = colour_augmenters(brightness, contrast, saturation, hue, pca_noise, rand_gray, mean, std)
    return [*steps, *map(DetBorrowAug, [ForceResizeAug((data_shape[2], data_shape[1]), inter_method), *colours])]
