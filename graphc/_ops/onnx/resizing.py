"""Resize and Upsample.

A scale is kept as a fraction and each coordinate comes from one division of whole numbers, so that a coordinate which
lies exactly on an element, or exactly between two, is rounded as the mode says.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from graphc._ir import Value, composites, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import choice, require_integers, require_shape
from graphc._ops.resampling import Taps, around, cubic_weights, repeat_pixels, resample
from graphc_runtime.extents import Extent, ceil_divide, maximum, same, typical

_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_OTHER_MAPPINGS = ("align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")


class _Axis(NamedTuple):
    """The scale is `up / down`, which need not be `new / old`."""

    old: Extent
    new: Extent
    up: Extent
    down: Extent

    def whole_factor(self) -> int | None:
        """The scale, if it is one whole number for all sizes."""
        factor = typical(self.up) // max(typical(self.down), 1)
        return factor if self.up == self.down * factor and self.new == self.old * factor else None


def _scaled(node: OnnxNode, old: Extent, scale: float) -> _Axis:
    if not 0 < scale < math.inf:
        raise node.error(f"a scale is {scale}, but must be positive and finite")
    meant = Fraction(scale).limit_denominator(10_000)  # 0.7 of 10 is 7, although float32's 0.7 is a little less.
    ratio = meant if np.float32(float(meant)) == np.float32(scale) else Fraction(scale)
    return _Axis(old, old * ratio.numerator // ratio.denominator, ratio.numerator, ratio.denominator)


def _sized(node: OnnxNode, olds: Sequence[Extent], sizes: Sequence[Extent]) -> list[_Axis]:
    pairs = list(zip(olds, sizes, strict=True))
    if any(new < 0 or (old < 1 and new > 0) for old, new in pairs):
        raise node.error(f"the extents {tuple(olds)} cannot be resized to {tuple(sizes)}; check sizes")
    policy = choice(node, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return [_Axis(old, new, new, old) for old, new in pairs]
    down, up = pairs[0]
    for old, new in pairs[1:]:
        if new * down < up * old if policy == "not_larger" else new * down > up * old:
            down, up = old, new
    return [_Axis(old, (2 * old * up + down) // (2 * maximum(down, 1)), up, down) for old in olds]


def _coordinates(axis: _Axis, mapping: str, region: tuple[Value, Value] | None) -> Value:
    """Where in the source each new element lies."""
    old, new, up, down = axis
    at = prim.iota([new], 0, np.float64)
    several = prim.full((), new, prim.INDEX) > 1
    if region is not None:
        start, end = region
        spread = at * ((end - start) * (old - 1)) / maximum(new - 1, 1)
        return prim.select(several, spread, (end - start) * (old - 1) / 2) + start * (old - 1)
    if mapping == "align_corners":
        return at * (old - 1) / maximum(new - 1, 1)
    if mapping == "asymmetric":
        return at * down / up
    if mapping == "tf_half_pixel_for_nn":
        return (2 * at + 1) * down / (2 * up)
    shift = old * up - new * down if mapping == "half_pixel_symmetric" else 0
    centred = ((2 * at + 1) * down + (shift - up)) / (2 * up)
    return prim.select(several, centred, 0) if mapping == "pytorch_half_pixel" else centred


def _rounded(at: Value, rounding: str) -> Value:
    offset = 0.5 if rounding.startswith("round") else 0
    upwards = rounding in ("ceil", "round_prefer_floor")
    return prim.cast(-prim.floor(offset - at) if upwards else prim.floor(at + offset), np.int32)


def _taps(node: OnnxNode, at: Value, axis: _Axis, cubic: bool) -> Taps:
    radius, antialias, exclude_outside = 2 if cubic else 1, node.get("antialias"), node.get("exclude_outside")
    if antialias:  # The kernel widens as much as the axis shrinks.
        wide = maximum(axis.down, axis.up)
        indices, distance = around(at, 2 * ceil_divide(radius * wide, maximum(axis.up, 1)))
        distance = prim.minimum(distance * axis.up / wide, radius)
    else:
        indices, distance = around(at, 2 * radius)
    weights = cubic_weights(distance, node.get("cubic_coeff_a", -0.75)) if cubic else 1 - distance
    if exclude_outside:
        weights = prim.select((indices >= 0) & (indices < axis.old), weights, 0)
    if antialias or exclude_outside:
        total = prim.reduce_sum(weights, [1], keepdims=True)
        weights /= prim.select(prim.equal(total, 0), 1, total)
    return Taps(indices, weights)


def _nearest(x: Value, axes: dict[int, _Axis], at: dict[int, Value], mapping: str, rounding: str) -> Value:
    factors = {i: factor for i, axis in axes.items() if i > 1 and (factor := axis.whole_factor())}
    in_blocks = mapping in _CENTRED if rounding.startswith("round") else (mapping, rounding) == ("asymmetric", "floor")
    if in_blocks and axes and len(factors) == len(axes):
        return repeat_pixels(x, [factors.get(i, 1) for i in range(2, x.ndim)])
    for i in axes:
        x = indexing.take(x, _rounded(at[i], rounding), i)
    return x


def _interpolated(x: Value, taps: dict[int, Taps]) -> Value:
    if x.dtype.kind not in "iu":
        return prim.cast(resample(widened(x) if x.dtype.kind == "f" else prim.cast(x, np.float32), taps), x.dtype)
    levels = prim.rint(resample(prim.cast(x, np.float32 if x.dtype.itemsize < 4 else np.float64), taps))
    return prim.cast(composites.clip(levels, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max), x.dtype)


def _resized(
    node: OnnxNode,
    x: Value,
    axes: dict[int, _Axis],
    mapping: str,
    rounding: str,
    regions: dict[int, tuple[Value, Value]],
) -> Value:
    mode = choice(node, "mode", "nearest", "linear", "cubic", "bilinear")
    node.ignore("antialias", "exclude_outside", "cubic_coeff_a", "extrapolation_value")  # Each is for some modes only.
    axes = {i: axis for i, axis in axes.items() if i in regions or axis.whole_factor() != 1}
    at = {i: _coordinates(axis, mapping, regions.get(i)) for i, axis in axes.items()}
    if mode == "nearest":
        x = _nearest(x, axes, at, mapping, rounding)
    elif axes:
        x = _interpolated(x, {i: _taps(node, at[i], axis, mode == "cubic") for i, axis in axes.items()})
    for i in regions:
        outside = (at[i] < 0) | (at[i] > axes[i].old - 1)
        x = prim.select(along(outside, i, x.ndim), node["extrapolation_value"], x)
    return x


@onnx_operator("Upsample")
@onnx_operator("Resize", until=10)
def upsample(node: OnnxNode, x: Value, scales: Value | None = None) -> Value:
    numbers = node["scales"] if scales is None else node.array(scales).ravel().tolist()
    if len(numbers) != x.ndim:
        raise node.error(f"scales is {numbers}, but X has shape {x.shape}; give one scale for each axis")
    axes = {i: _scaled(node, old, scale) for i, (old, scale) in enumerate(zip(x.shape, numbers, strict=True))}
    if node["mode"] == "nearest":  # These opsets leave the rounding open. ONNX Runtime's is up where an axis shrinks.
        x = _resized(node, x, {i: axis for i, axis in axes.items() if numbers[i] < 1}, "asymmetric", "ceil", {})
        axes = {i: axis for i, axis in axes.items() if numbers[i] >= 1}
    return _resized(node, x, axes, "asymmetric", "floor", {})


def _regions(node: OnnxNode, roi: Value | None, chosen: Sequence[int]) -> dict[int, tuple[Value, Value]]:
    if roi is None:
        raise node.error("tf_crop_and_resize needs the input roi")
    count = len(chosen)
    require_shape(node, "roi", roi, (2 * count,))
    ends = [prim.slice_axis(prim.cast(prim.stop_gradient(roi), np.float64), 0, i, i + 1) for i in range(2 * count)]
    return {axis: (ends[i], ends[count + i]) for i, axis in enumerate(chosen)}


@onnx_operator("Resize", since=11)
def resize(
    node: OnnxNode, x: Value, roi: Value | None = None, scales: Value | None = None, sizes: Value | None = None
) -> Value:
    scales, sizes = (None if given is None or same(given.size, 0) else given for given in (scales, sizes))
    chosen = [node.axis(axis, x.ndim) for axis in node.get("axes") or range(x.ndim)]
    if len(set(chosen)) < len(chosen):
        raise node.error(f"axes is {node['axes']}, which names an axis twice")
    require_shape(node, "scales", scales, (len(chosen),))
    require_shape(node, "sizes", sizes, (len(chosen),))
    require_integers(node, sizes=sizes)
    olds = [x.shape[axis] for axis in chosen]
    if sizes is not None and scales is None:
        axes = _sized(node, olds, node.extents(sizes))
    elif scales is not None and sizes is None:
        node.ignore("keep_aspect_ratio_policy")
        axes = [_scaled(node, old, float(scale)) for old, scale in zip(olds, node.array(scales), strict=True)]
    else:
        raise node.error("give either scales or sizes")
    mapping = choice(node, "coordinate_transformation_mode", *_CENTRED, *_OTHER_MAPPINGS)
    rounding = choice(node, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    regions = _regions(node, roi, chosen) if mapping == "tf_crop_and_resize" else {}
    return _resized(node, x, dict(zip(chosen, axes, strict=True)), mapping, rounding, regions)
