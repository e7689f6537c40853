"""Operators that cut a region out of a tensor, or put a border around it.

A bound is clamped by comparing, not by `minimum`. That costs a guard at the size where the clamp sets in, and keeps
the result's extents as plain as the exporter meant them, so that they still cancel in later shapes and indices.
"""

from collections.abc import Sequence

from graphc._ir import Value, indexing, prim
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import (
    named_axes,
    require_kind,
    require_one_dtype,
    required_numbers,
    single,
    sizes,
    whole_numbers,
)
from graphc._ops.onnx.elementwise import floor_remainder
from graphc._ops.onnx.fitting import choice
from graphc._ops.repetition import pad_with_edges, pad_with_reflection
from graphc_runtime.extents import Extent, ceil_divide, concrete, same

_BEYOND_ANY_EXTENT = 2**62


def _bound(index: Extent, extent: Extent, least: int, most: Extent) -> Extent:
    """An index that may count from the end, as a position from `least` to `most`."""
    if isinstance(index, int) and abs(index) >= _BEYOND_ANY_EXTENT:
        return most if index > 0 else least
    if index < 0:
        return max(index + extent, least)
    return min(index, most)


def _span(start: Extent, end: Extent, step: int, extent: Extent) -> tuple[Extent, Extent]:
    """The first position of a slice, and how many it has."""
    if step > 0:
        start = _bound(start, extent, 0, extent)
        distance = _bound(end, extent, 0, extent) - start
    else:
        start = _bound(start, extent, 0, extent - 1)
        distance = start - _bound(end, extent, -1, extent - 1)
    if distance < 1 or extent < 1:
        return 0, 0
    return start, 1 if abs(step) >= _BEYOND_ANY_EXTENT else ceil_divide(distance, abs(step))


@onnx_operator("Slice")
def slice_(
    node: OnnxNode,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts, lasts = required_numbers(node, "starts", starts), required_numbers(node, "ends", ends)
    chosen = named_axes(node, axes, x.ndim) or [node.axis(axis, x.ndim) for axis in range(len(firsts))]
    paces = [concrete(step) for step in whole_numbers(node, "steps", steps) or [1] * len(firsts)]
    if not len(firsts) == len(lasts) == len(chosen) == len(paces):
        raise node.error(f"starts {firsts}, ends {lasts}, axes {chosen} and steps {paces} must have one length")
    if 0 in paces:
        raise node.error(f"steps is {paces}, but a step cannot be 0")
    corner: list[Extent] = [0] * x.ndim
    shape, strides = list(x.shape), [1] * x.ndim
    for axis, start, end, step in zip(chosen, firsts, lasts, paces, strict=True):
        corner[axis], shape[axis] = _span(start, end, step, x.shape[axis])
        strides[axis] = 1 if shape[axis] in (0, 1) else step
    return prim.slice(x, corner, shape, strides)


def _growth(widths: Sequence[Extent]) -> list[Extent]:
    return [max(n, 0) for n in widths]


def _cropped(node: OnnxNode, x: Value, low: Sequence[Extent], high: Sequence[Extent]) -> Value:
    """Remove what the negative widths take away."""
    before, after = (_growth([-n for n in widths]) for widths in (low, high))
    shape = [n - a - b for n, a, b in zip(x.shape, before, after, strict=True)]
    if any(n < 0 for n in shape):
        raise node.error(f"the pads {[*low, *high]} remove more elements than there are")
    return prim.slice(x, before, shape)


def _continued(x: Value, mode: str, axis: int, low: Extent, high: Extent) -> Value:
    """Pad one axis, which is not empty, with the tensor's own elements."""
    extent = x.shape[axis]
    if isinstance(low, int) and isinstance(high, int):
        if mode == "edge":
            return pad_with_edges(x, axis, low, high)
        if mode == "reflect" and extent > max(low, high):
            return pad_with_reflection(x, axis, low, high)
    position = prim.iota([low + extent + high], 0, prim.INDEX) - low  # Gathering clips it, which repeats the edges.
    if mode == "wrap":
        position = floor_remainder(position, prim.full((), extent, prim.INDEX))
    elif mode == "reflect":
        period = 2 * extent - 2
        phase = prim.remainder(prim.absolute(position), period)
        position = prim.minimum(phase, period - phase)
    return indexing.take(x, position, axis)


def _framed(node: OnnxNode, x: Value, low: Sequence[Extent], high: Sequence[Extent], fill: Value | None) -> Value:
    if fill is None or fill.size == 0:
        return prim.pad(x, low, high, node.get("value", 0))
    require_one_dtype(node, x, fill)
    fill = single(node, "constant_value", fill)
    if (number := node.known(fill)) is not None:
        return prim.pad(x, low, high, number.item())
    return prim.select(prim.pad(prim.full(x.shape, True, prim.BOOL), low, high), prim.pad(x, low, high), fill)


@onnx_operator("Pad")
def pad(
    node: OnnxNode, x: Value, pads: Value | None = None, fill: Value | None = None, axes: Value | None = None
) -> Value:
    mode, widths = choice(node, "mode", "constant", "reflect", "edge", "wrap"), required_numbers(node, "pads", pads)
    named = named_axes(node, axes, x.ndim)
    chosen = range(x.ndim) if named is None else named
    if len(widths) != 2 * len(chosen):
        raise node.error(f"pads is {widths}, but needs two numbers for each of {len(chosen)} axes")
    low: list[Extent] = [0] * x.ndim
    high = low.copy()
    for i, axis in enumerate(chosen):
        low[axis], high[axis] = widths[i], widths[len(chosen) + i]
    if mode == "constant":  # Cropping comes last, since it may reach into the other side's border.
        return _cropped(node, _framed(node, x, _growth(low), _growth(high), fill), low, high)
    node.ignore("value")
    x, low, high = _cropped(node, x, low, high), _growth(low), _growth(high)
    for axis in chosen:
        if low[axis] != 0 or high[axis] != 0:
            if same(x.shape[axis], 0):
                raise node.error(f"axis {axis} is empty, so mode {mode!r} has nothing to pad it with")
            x = _continued(x, mode, axis, low[axis], high[axis])
    return x


@onnx_operator("CenterCropPad")
def center_crop_pad(node: OnnxNode, x: Value, shape: Value) -> Value:
    wanted, chosen = sizes(node, "the shape", shape), named_axes(node, None, x.ndim) or range(x.ndim)
    if len(wanted) != len(chosen):
        raise node.error(f"the shape is {wanted}, but needs one extent for each of {len(chosen)} axes")
    low: list[Extent] = [0] * x.ndim
    high = low.copy()
    for axis, n in zip(chosen, wanted, strict=True):
        growth = n - x.shape[axis]
        low[axis] = growth // 2 if growth >= 0 else -(-growth // 2)
        high[axis] = growth - low[axis]
    return prim.pad(_cropped(node, x, low, high), _growth(low), _growth(high))


@onnx_operator("Trilu")
def triangle(node: OnnxNode, x: Value, k: Value | None = None) -> Value:
    if x.ndim < 2:
        raise node.error(f"its input needs at least two dimensions, but has the shape {x.shape}")
    k = prim.constant(0, prim.INDEX) if k is None else single(node, "k", k)
    require_kind(node, "iu", k)
    diagonal = prim.iota(x.shape[-2:], 1, prim.INDEX) - prim.iota(x.shape[-2:], 0, prim.INDEX)
    k = prim.cast(k, prim.INDEX)
    return prim.select(diagonal >= k if node["upper"] else diagonal <= k, x, 0)
