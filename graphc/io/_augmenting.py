"""The changes that the iterators over image records make to a picture. Fields are the iterators' arguments."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from graphc import _pixels
from graphc._exceptions import BadValueError
from graphc._pixels import Picture


def resized(picture: Picture, width: int, height: int, inter_method: int, rng: Generator) -> Picture:
    if picture.shape[:2] == (height, width):
        return picture
    method = _pixels.method_for(inter_method, picture.shape[:2], (height, width), rng.integers)
    return _pixels.resize(picture, width, height, method)


def as_bytes(values: Picture) -> Picture:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def shifted_in_hls(picture: Picture, hue: float, lightness: float, saturation: float) -> Picture:
    """Add to each channel of HLS, where hue goes round at 180 and the others end at 255."""
    if not (hue or lightness or saturation):
        return picture
    rgb = np.broadcast_to(picture[..., :3], (*picture.shape[:2], 3)).transpose(2, 0, 1).astype(np.float32) / 255
    (red, green, blue), high, low = rgb, rgb.max(0), rgb.min(0)
    span, light = np.maximum(high - low, 1e-9), (high + low) / 2
    sixths = np.select(
        [high == red, high == green], [(green - blue) / span, (blue - red) / span + 2], (red - green) / span + 4
    )
    vivid = ((high - low) / np.maximum(1 - np.abs(2 * light - 1), 1e-9) + saturation / 255).clip(0, 1)
    light = (light + lightness / 255).clip(0, 1)
    twelfths = (2 * sixths + hue / 15)[..., None] + np.array([0, 8, 4], np.float32)
    ramp = (3 - np.abs(twelfths % 12 - 6)).clip(-1, 1)
    colours = as_bytes(255 * (light[..., None] - (vivid * np.minimum(light, 1 - light))[..., None] * ramp))
    if picture.shape[2] == 1:
        return as_bytes(255 * light[..., None])
    return np.concatenate([colours, picture[..., 3:]], axis=2)


@dataclass(frozen=True)
class Augmentation:
    """For classification. In order: `resize`, an affine map, `pad`, the crop, colour jitter, HSL and lighting noise."""

    resize: int = -1
    rand_crop: bool = False
    random_resized_crop: bool = False
    max_rotate_angle: int = 0
    max_aspect_ratio: float = 0
    min_aspect_ratio: float | None = None
    max_shear_ratio: float = 0
    max_crop_size: int = -1
    min_crop_size: int = -1
    max_random_scale: float = 1
    min_random_scale: float = 1
    max_random_area: float = 1
    min_random_area: float = 1
    max_img_size: float = 1e10
    min_img_size: float = 0
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    pca_noise: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    rotate: int = -1
    fill_value: int = 255
    inter_method: int = 1
    pad: int = 0

    def __post_init__(self) -> None:
        _pixels.method_for(self.inter_method, draw=int)
        if self.max_crop_size != -1 and not 0 < self.min_crop_size <= self.max_crop_size:
            raise BadValueError(
                f"min_crop_size {self.min_crop_size} must be from 1 to max_crop_size {self.max_crop_size}."
            )
        if self._ratios[0] <= 0 or self._ratios[0] > self._ratios[1]:
            raise BadValueError(f"The aspect ratios {self._ratios} must be positive; check max_aspect_ratio.")

    @property
    def _ratios(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    def __call__(self, picture: Picture, height: int, width: int, rng: Generator) -> Picture:
        if self.resize > 0:
            picture = resized(picture, *_pixels.short_side_size(picture, self.resize), self.inter_method, rng)
        picture = self._warped(picture, rng)
        if (pad := self.pad) > 0:
            rows, columns = picture.shape[:2]
            picture = _pixels.placed(picture, pad, pad, columns + 2 * pad, rows + 2 * pad, self.fill_value)
        return self._coloured(self._cropped(picture, height, width, rng), rng)

    def _warped(self, picture: Picture, rng: Generator) -> Picture:
        scales, ratios = (self.min_random_scale, self.max_random_scale), self._ratios
        if self.random_resized_crop:
            scales = ratios = 1, 1
        is_bounded = self.min_img_size != 0 or self.max_img_size != 1e10
        turns = self.rotate > 0 or self.max_rotate_angle or self.max_shear_ratio
        if not (turns or is_bounded or scales != (1, 1) or ratios != (1, 1)):
            return picture
        degrees = self.rotate if self.rotate > 0 else rng.integers(-self.max_rotate_angle, self.max_rotate_angle + 1)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        scale, ratio = rng.uniform(*scales), rng.uniform(*ratios)
        tall = 2 * scale / (1 + ratio)
        shear = rng.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        forward = np.array([[cos, sin], [-sin, cos]]) @ np.array([[tall * ratio, shear * tall], [0, tall]])
        old = np.array(picture.shape[1::-1])
        new = np.maximum(np.clip(scale * old, self.min_img_size, self.max_img_size).astype(int), 1)
        backward, images = np.linalg.inv(forward), _pixels.pillow()
        # Pillow counts from the corner of a pixel, and MXNet from its centre.
        matrix = np.column_stack([backward, old / 2 + 0.5 - backward @ (new / 2 + 0.5)])
        method = _pixels.method_for(self.inter_method, tuple(old), tuple(new), rng.integers)
        kernel = [images.NEAREST, images.BILINEAR, images.BICUBIC, images.BILINEAR, images.BICUBIC][method]
        fill = (self.fill_value,) * picture.shape[2]
        warped = _pixels.to_pillow(picture).transform(
            new.tolist(), images.AFFINE, matrix.ravel(), kernel, fillcolor=fill
        )
        return np.atleast_3d(np.asarray(warped))

    def _cropped(self, picture: Picture, height: int, width: int, rng: Generator) -> Picture:
        rows, columns = picture.shape[:2]
        for _ in range(10 if self.random_resized_crop else 0):
            area = rows * columns * rng.uniform(self.min_random_area, self.max_random_area)
            ratio = rng.uniform(*self._ratios)
            tall, wide = (round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio)))[:: rng.choice([1, -1])]
            if 0 < tall <= rows and 0 < wide <= columns:
                return resized(_window(picture, tall, wide, rng), width, height, self.inter_method, rng)
        chooser = rng if self.rand_crop else None
        if self.max_crop_size > 0 and not self.random_resized_crop:
            side = min(int(rng.integers(self.min_crop_size, self.max_crop_size + 1)), rows, columns)
            return resized(_window(picture, side, side, chooser), width, height, self.inter_method, rng)
        if rows < height or columns < width:
            tall, wide = max(height, rows * width // columns), max(width, columns * height // rows)
            picture = resized(picture, wide, tall, self.inter_method, rng)
        return _window(picture, height, width, chooser)

    def _coloured(self, picture: Picture, rng: Generator) -> Picture:
        spreads = self.brightness, self.contrast, self.saturation
        if any(spreads):
            values = picture.astype(np.float32)
            for which in rng.permutation(3):
                grey: Any = values[..., :3] @ _pixels.LUMA[:, None] if picture.shape[2] > 1 else values
                factor = 1 + rng.uniform(-spreads[which], spreads[which])
                values = (values * factor + (1 - factor) * (0, grey.mean(), grey)[which]).clip(0, 255)
            picture = as_bytes(values)
        if any(limits := (self.random_h, self.random_l, self.random_s)):
            picture = shifted_in_hls(picture, *(rng.uniform(-limit, limit) for limit in limits))
        if self.pca_noise and picture.shape[2] == 3:
            noise = _pixels.EIGENVECTORS @ (_pixels.EIGENVALUES * rng.normal(0, self.pca_noise, 3))
            picture = as_bytes(picture + noise.astype(np.float32))
        return picture


def _window(picture: Picture, height: int, width: int, rng: Generator | None) -> Picture:
    """At a random place, or with no `rng` in the centre."""
    spare = picture.shape[0] - height, picture.shape[1] - width
    top, left = (n // 2 if rng is None else rng.integers(n + 1) for n in spare)
    return picture[top : top + height, left : left + width]


@dataclass(frozen=True)
class DetectionAugmentation:
    """For detection. In order: `resize`, colours, mirroring, padding, a crop, and the fit to the batch."""

    resize: int = -1
    rand_crop_prob: float = 0
    min_crop_scales: Any = 0
    max_crop_scales: Any = 1
    min_crop_aspect_ratios: Any = 1
    max_crop_aspect_ratios: Any = 1
    min_crop_overlaps: Any = 0
    max_crop_overlaps: Any = 1
    min_crop_sample_coverages: Any = 0
    max_crop_sample_coverages: Any = 1
    min_crop_object_coverages: Any = 0
    max_crop_object_coverages: Any = 1
    num_crop_sampler: int = 1
    crop_emit_mode: str = "center"
    emit_overlap_thresh: float = 0.3
    max_crop_trials: Any = 25
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    fill_value: int = 127
    inter_method: int = 1
    resize_mode: str = "force"

    def __post_init__(self) -> None:
        _pixels.method_for(self.inter_method, draw=int)
        if self.resize_mode not in ("force", "shrink", "fit"):
            raise BadValueError(f"resize_mode is {self.resize_mode!r}; use 'force', 'shrink' or 'fit'.")
        if self.crop_emit_mode not in ("center", "overlap"):
            raise BadValueError(f"crop_emit_mode is {self.crop_emit_mode!r}; use 'center' or 'overlap'.")
        for name, value in vars(self).items():
            if name.startswith(("min_crop", "max_crop")) and np.size(value) not in (1, self.num_crop_sampler):
                raise BadValueError(f"{name} is {value}; give one number, or num_crop_sampler={self.num_crop_sampler}.")

    def __call__(
        self, picture: Picture, objects: Picture, height: int, width: int, rng: Generator
    ) -> tuple[Picture, Picture]:
        """`objects` has a row for each: a class, the box's corners as fractions of the picture, and anything else."""
        if self.resize > 0:
            picture = resized(picture, *_pixels.short_side_size(picture, self.resize), self.inter_method, rng)
        picture, objects = self._coloured(picture, rng), objects.copy()
        if rng.random() < self.rand_mirror_prob:
            picture, objects[:, [1, 3]] = picture[:, ::-1], 1 - objects[:, [3, 1]]
        size = np.array(picture.shape[1::-1])
        if rng.random() < self.rand_pad_prob:
            grown = (size * rng.uniform(1, self.max_pad_scale)).astype(int)
            corner = rng.integers(grown - size + 1)
            objects[:, 1:5] = (objects[:, 1:5] * np.tile(size, 2) + np.tile(corner, 2)) / np.tile(grown, 2)
            picture = _pixels.placed(picture, corner[0], corner[1], grown[0], grown[1], self.fill_value)
        if rng.random() < self.rand_crop_prob:
            picture, objects = self._cropped(picture, objects, rng)
        rows, columns = picture.shape[:2]
        if self.resize_mode != "force":
            scale = min(height / rows, width / columns, 1 if self.resize_mode == "shrink" else math.inf)
            height, width = max(int(rows * scale + 1e-6), 1), max(int(columns * scale + 1e-6), 1)
        return resized(picture, width, height, self.inter_method, rng), objects

    def _coloured(self, picture: Picture, rng: Generator) -> Picture:
        def draw(limit: float, chance: float) -> float:
            return rng.uniform(-limit, limit) if rng.random() < chance else 0

        picture = shifted_in_hls(
            picture,
            draw(self.max_random_hue, self.random_hue_prob),
            draw(self.max_random_illumination, self.random_illumination_prob),
            draw(self.max_random_saturation, self.random_saturation_prob),
        )
        contrast = draw(self.max_random_contrast, self.random_contrast_prob)
        return as_bytes(picture * np.float32(1 + contrast)) if contrast else picture

    def _setting(self, name: str, sampler: int) -> float:
        return float(np.broadcast_to(getattr(self, name), self.num_crop_sampler)[sampler])

    def _bounds(self, name: str, sampler: int) -> tuple[float, float]:
        return self._setting(f"min_crop_{name}", sampler), self._setting(f"max_crop_{name}", sampler)

    def _cropped(self, picture: Picture, objects: Picture, rng: Generator) -> tuple[Picture, Picture]:
        size = np.array(picture.shape[1::-1])
        for sampler in rng.permutation(self.num_crop_sampler):
            for _ in range(int(self._setting("max_crop_trials", sampler))):
                scale, ratio = (rng.uniform(*self._bounds(name, sampler)) for name in ("scales", "aspect_ratios"))
                stretch = math.sqrt(ratio * size[1] / size[0])
                extent = (size * scale * np.array([stretch, 1 / stretch])).astype(int).clip(1, size)
                left, top = corner = rng.integers(size - extent + 1)
                kept = self._objects_in(objects, np.append(corner, corner + extent) / np.tile(size, 2), sampler)
                if kept is not None:
                    return picture[top : top + extent[1], left : left + extent[0]], kept
        return picture, objects

    def _objects_in(self, objects: Picture, crop: Picture, sampler: int) -> Picture | None:
        """The objects as the crop sees them, or None if the sampler refuses it."""
        boxes = objects[:, 1:5]
        inside = boxes.clip(np.tile(crop[:2], 2), np.tile(crop[2:], 2))
        shared, area = _pixels.box_areas(inside), _pixels.box_areas(crop)
        own = np.maximum(_pixels.box_areas(boxes), 1e-12)
        measures = {
            "overlaps": shared / (own + area - shared),
            "sample_coverages": shared / area,
            "object_coverages": shared / own,
        }
        fits = np.ones(len(objects), np.bool_)
        for name, measure in measures.items():
            low, high = self._bounds(name, sampler)
            fits &= (low <= measure) & (measure <= high + 1e-6)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        stays = ((crop[:2] <= centres) & (centres < crop[2:])).all(axis=1)
        if self.crop_emit_mode == "overlap":
            stays = shared / own > self.emit_overlap_thresh
        if len(objects) and not (fits.any() and stays.any()):
            return None
        kept: Picture = objects[stays]
        kept[:, 1:5] = (inside[stays] - np.tile(crop[:2], 2)) / np.tile(crop[2:] - crop[:2], 2)
        return kept
