"""Changing the colours of (height, width, channels) pictures. Random amounts are drawn for each picture of a batch."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, TypeAlias

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.attributes import Within
from graphc._ops.images import as_pixels, as_real, picture_shape
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import OperatorError, Shapes, differ
from graphc_runtime.extents import same

Adjustment: TypeAlias = Callable[[Value, Value], Value]
Spread: TypeAlias = Annotated[float, Within(0)]

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601

# The principal components of ImageNet's pixels, one in each row, and their deviations on a scale of 255.
_COMPONENTS = ((-0.5675, -0.5808, -0.5836), (0.7192, -0.0045, -0.6948), (0.4009, -0.8140, 0.4203))
_DEVIATIONS = (55.46, 4.794, 1.148)


def _is_grey(x: Value) -> bool:
    return same(x.shape[-1], 1)


def _planes(x: Value) -> list[Value]:
    return [prim.slice_axis(x, -1, i, i + 1) for i in range(3)]


def _mixed(x: Value, weights: Sequence[Value | float]) -> Value:
    first, second, third = (plane * weight for plane, weight in zip(_planes(x), weights, strict=True))
    return first + second + third


def _grey(x: Value) -> Value:
    return x if _is_grey(x) else _mixed(x, _LUMA)


def _brightness(x: Value, factor: Value) -> Value:
    return x * factor


def _contrast(x: Value, factor: Value) -> Value:
    return x * factor + prim.reduce_mean(_grey(x), (-3, -2), keepdims=True) * (1 - factor)


def _saturation(x: Value, factor: Value) -> Value:
    return x if _is_grey(x) else x * factor + _grey(x) * (1 - factor)


def _hue(x: Value, turns: Value) -> Value:
    """Turning the hue keeps each pixel's largest and smallest channel values. Angles are in sixths of a turn."""
    if _is_grey(x):
        return x
    red, green, blue = _planes(x)
    top = prim.maximum(prim.maximum(red, green), blue)
    chroma = top - prim.minimum(prim.minimum(red, green), blue)
    unit = prim.select(chroma > 0, chroma, 1)
    unless_red = prim.select(prim.equal(top, green), (blue - red) / unit + 2, (red - green) / unit + 4)
    hue = prim.select(prim.equal(top, red), (green - blue) / unit, unless_red) + turns * 6
    away = hue - prim.iota([3], 0, x.dtype) * 2  # From each channel's own hue.
    away = prim.absolute(away - prim.rint(away / 6) * 6)
    return top - chroma * composites.clip(away - 1, 0, 1)


def _lighting(x: Value, amounts: Value) -> Value:
    """`amounts` has an entry for each component in its last axis."""
    if _is_grey(x):
        return x
    shifts = [
        prim.constant(np.multiply(row, size), x.dtype) for row, size in zip(_COMPONENTS, _DEVIATIONS, strict=True)
    ]
    return x + _mixed(prim.cast(amounts, x.dtype), shifts)


def _draw(context: Lowering, x: Value, low: float = 0, high: float = 1, count: int = 1) -> Value:
    """`count` uniform numbers for each picture."""
    return prim.cast(context.uniform((*x.shape[:-3], 1, 1, count)), as_real(x).dtype) * (high - low) + low


def _adjusted(picture: Value, adjustment: Adjustment, amount: Value) -> Value:
    return as_pixels(adjustment(as_real(picture), amount), picture.dtype)


class _Colouring(Operator):
    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if (dims := picture_shape(shapes)) and differ(dims[-1], 3) and differ(dims[-1], 1):
            raise OperatorError(f"data has shape {dims}, but must have 1 or 3 channels in its last axis")


class _RandomFactor(_Colouring):
    min_factor: Spread
    max_factor: Spread

    adjustment: ClassVar[Adjustment]

    def lower(self, context: Lowering, data: Value) -> Value:
        return _adjusted(data, type(self).adjustment, _draw(context, data, self.min_factor, self.max_factor))


class RandomBrightness(_RandomFactor, name="_image_random_brightness"):
    """Multiply a (height, width, channels) picture by a factor between `min_factor` and `max_factor`."""

    adjustment = _brightness


class RandomContrast(_RandomFactor, name="_image_random_contrast"):
    """Scale each pixel's distance from the picture's mean grey by a factor between `min_factor` and `max_factor`."""

    adjustment = _contrast


class RandomSaturation(_RandomFactor, name="_image_random_saturation"):
    """Scale each RGB pixel's distance from its own grey by a factor between `min_factor` and `max_factor`."""

    adjustment = _saturation


class RandomHue(_RandomFactor, name="_image_random_hue"):
    """Turn the hues of an RGB picture by between `min_factor` and `max_factor` of a full turn."""

    adjustment = _hue


class RandomColourJitter(_Colouring, name="_image_random_color_jitter"):
    """Change the brightness, contrast, saturation and hue of a (height, width, channels) picture, in a random order.

    The first three are scaled by a factor within that distance of 1, and hues move by up to `hue` of a turn either way.
    """

    brightness: Spread
    contrast: Spread
    saturation: Spread
    hue: Spread

    def lower(self, context: Lowering, data: Value) -> Value:
        settings = (
            (_brightness, 1, self.brightness),
            (_contrast, 1, self.contrast),
            (_saturation, 1, self.saturation),
            (_hue, 0, self.hue),
        )
        steps = [(step, _draw(context, data, mid - by, mid + by)) for step, mid, by in settings if by > 0]
        turns = _shuffled_turns([_draw(context, data) for _ in steps])
        for now in range(len(steps)):
            before = data
            for (step, amount), turn in zip(steps, turns, strict=True):
                data = prim.select(prim.equal(turn, now), _adjusted(before, step, amount), data)
        return data


def _shuffled_turns(keys: list[Value]) -> list[Value]:
    """The rank of each key. Of equal keys the earlier comes first."""
    ahead = [[other <= key if j < i else other < key for j, other in enumerate(keys)] for i, key in enumerate(keys)]
    return [functools.reduce(operator.add, (prim.cast(flag, np.int32) for flag in flags)) for flags in ahead]


class AdjustLighting(_Colouring, name="_image_adjust_lighting"):
    """Shift the colours of an RGB picture, on a scale of 255, along the principal components of ImageNet's pixels.

    `alpha` gives the three shifts, in standard deviations.
    """

    alpha: tuple[float, ...]

    def check(self) -> None:
        if len(self.alpha) != 3:
            raise OperatorError(f"alpha is {self.alpha}, but must be three numbers")

    def lower(self, context: Lowering, data: Value) -> Value:
        return _adjusted(data, _lighting, prim.constant(self.alpha))


class RandomLighting(_Colouring, name="_image_random_lighting"):
    """`adjust_lighting` with an `alpha` drawn from a normal distribution of mean 0 and deviation `alpha_std`."""

    alpha_std: Spread = 0.05

    def lower(self, context: Lowering, data: Value) -> Value:
        radius = prim.sqrt(-2 * prim.log1p(-_draw(context, data, count=3)))
        return _adjusted(data, _lighting, radius * prim.sin(_draw(context, data, 0, 2 * math.pi, 3)) * self.alpha_std)
