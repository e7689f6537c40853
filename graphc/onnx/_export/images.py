"""Convolutions and pools as ONNX nodes. What its operators cannot do is written with one slice for each tap."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from graphc._ir import Shape, Value, Window, prim
from graphc.onnx._export.builder import assume, like, node
from graphc.onnx._export.elementwise import computed_in, recomputed
from graphc.onnx._export.views import padded
from graphc_runtime.extents import product

_MOST_AXES = 3


def matmul(opset: int, value: Value) -> Value:
    if value.dtype != computed_in(value.dtype):
        return recomputed(value, value.dtype, computed_in(value.dtype))
    a, b = value.inputs
    # MatMul broadcasts a plain matrix by itself.
    if b.op == "broadcast" and (source := b.inputs[0]).shape == (1,) * (b.ndim - 2) + b.shape[-2:]:
        b = prim.reshape(source, b.shape[-2:])
    return like(value, "MatMul", a, b)


def _has_kernel(value: Value) -> bool:
    return value.dtype in (np.float16, np.float32) and 0 < value.ndim - 2 <= _MOST_AXES


def _attributes(window: Window) -> dict[str, Any]:
    dilations = None if set(window.dilation) == {1} else window.dilation
    pads = window.pad_low + window.pad_high
    return {"kernel_shape": window.size, "strides": window.stride, "dilations": dilations, "pads": pads}


def _pads_fit(window: Window, below: tuple[float, ...]) -> bool:
    pairs = zip(window.pad_low + window.pad_high, below * 2, strict=True)
    return all(isinstance(pad, int) and 0 <= pad < limit for pad, limit in pairs)


def _prepadded(x: Value, window: Window, fill: float) -> tuple[Value, Window]:
    none = (0,) * len(window.size)
    x = padded(x, (0, 0, *window.pad_low), (0, 0, *window.pad_high), prim.constant(fill, x.dtype))
    return x, replace(window, pad_low=none, pad_high=none)


def _starts(window: Window) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each place in the window, and where in the padded image it first stands."""
    for tap in np.ndindex(window.size):
        yield tap, (0, 0, *(at * gap for at, gap in zip(tap, window.dilation, strict=True)))


def _taps(x: Value, window: Window, positions: Shape, fill: float) -> list[Value]:
    x, _ = _prepadded(x, window, fill)
    shape, steps = (*x.shape[:2], *positions), (1, 1, *window.stride)
    return [Value("slice", (x,), (starts, steps), shape, x.dtype) for _, starts in _starts(window)]


def _columns(x: Value, window: Window, positions: Shape, groups: int) -> Value:
    """What the filters see, as (batch, group, channel and tap, position)."""
    taps = [prim.reshape(tap, (*x.shape[:2], 1, product(positions))) for tap in _taps(x, window, positions, 0)]
    return prim.reshape(
        prim.concat(taps, 2), (x.shape[0], groups, x.shape[1] // groups * len(taps), product(positions))
    )


def conv(opset: int, value: Value) -> Value:
    (x, filters), (window, groups) = value.inputs, value.attrs
    if not _has_kernel(value):
        columns = _columns(x, window, value.shape[2:], groups)
        matrices = prim.reshape(filters, (groups, filters.shape[0] // groups, columns.shape[2]))
        return prim.reshape(prim.matmul(matrices, columns), value.shape)
    if not _pads_fit(window, (np.inf,) * len(window.size)):
        x, window = _prepadded(x, window, 0)
    return like(value, "Conv", x, filters, group=groups, **_attributes(window))


def conv_weight_grad(opset: int, value: Value) -> Value:
    (x, grad), (window, groups) = value.inputs, value.attrs
    columns = _columns(x, window, grad.shape[2:], groups)
    rows = prim.reshape(grad, (grad.shape[0], groups, grad.shape[1] // groups, columns.shape[3]))
    return prim.reshape(prim.reduce_sum(prim.matmul(rows, prim.swap_last_axes(columns)), [0]), value.shape)


def _reached(positions: Shape, window: Window) -> Shape:
    """The extents of the part of a padded image that the windows cover."""
    axes = zip(positions, window.size, window.stride, window.dilation, strict=True)
    return tuple((n - 1) * step + (size - 1) * gap + 1 for n, size, step, gap in axes)


def _cropped(spread: Value, window: Window, shape: Shape) -> Value:
    """The image, from the part of the padded image that the windows cover."""
    low = (0, 0, *(-n for n in window.pad_low))
    high = tuple(n - have - a for n, have, a in zip(shape, spread.shape, low, strict=True))
    # Growing comes first, since the windows may cover nothing but padding.
    grown = padded(spread, (0,) * len(shape), (0, 0, *window.stride), prim.constant(0, spread.dtype))
    rest = (0, 0, *(n - step for n, step in zip(high[2:], window.stride, strict=True)))
    return assume(padded(grown, low, rest, prim.constant(0, spread.dtype)), shape)


def _spread(parts: list[Value], window: Window, shape: Shape) -> Value:
    """The transpose of `_taps`."""
    reached, steps = (*shape[:2], *_reached(parts[0].shape[2:], window)), (1, 1, *window.stride)
    placed = (prim.embed(x, starts, reached, steps) for x, (_, starts) in zip(parts, _starts(window), strict=True))
    return _cropped(reduce(add, placed), window, shape)


def conv_input_grad(opset: int, value: Value) -> Value:
    (grad, filters), (window, groups) = value.inputs, value.attrs
    batch, channels, positions, taps = *value.shape[:2], grad.shape[2:], prod(window.size)
    if not _has_kernel(value):
        matrices = prim.reshape(filters, (groups, filters.shape[0] // groups, filters.shape[1] * taps))
        rows = prim.reshape(grad, (batch, groups, matrices.shape[1], product(positions)))
        columns = prim.reshape(prim.matmul(prim.swap_last_axes(matrices), rows), (batch, channels, taps, *positions))
        parts = [
            prim.reshape(prim.slice_axis(columns, 2, i, i + 1), (batch, channels, *positions)) for i in range(taps)
        ]
        return _spread(parts, window, value.shape)
    reached = _reached(positions, window)
    axes = zip(value.shape[2:], window.pad_low, window.pad_high, reached, strict=True)
    extra = [n + low + high - covered for n, low, high, covered in axes]
    if _pads_fit(window, (np.inf,) * len(extra)) and all(isinstance(n, int) for n in extra):
        return like(value, "ConvTranspose", grad, filters, group=groups, output_padding=extra, **_attributes(window))
    attributes: dict[str, Any] = _attributes(window) | {"pads": None, "group": groups}
    (spread,) = node("ConvTranspose", [grad, filters], [((batch, channels, *reached), value.dtype)], **attributes)
    return _cropped(spread, window, value.shape)


def pool(opset: int, value: Value) -> Value:
    (x, *chosen), (kind, window) = value.inputs, value.attrs
    neutral = prim.neutral(kind, x.dtype)
    if chosen:
        taps = _taps(x, window, value.shape[2:], 0)
        return reduce(add, (prim.select(prim.equal(chosen[0], i), tap, 0) for i, tap in enumerate(taps)))
    if not _has_kernel(value) or (kind == "add" and set(window.dilation) != {1}):
        return reduce(lambda a, b: prim.elementwise(kind, a, b), _taps(x, window, value.shape[2:], neutral))
    if not _pads_fit(window, window.size):
        x, window = _prepadded(x, window, neutral)
    if kind == "maximum":
        return like(value, "MaxPool", x, **_attributes(window))
    return like(value, "AveragePool", x, count_include_pad=1, **_attributes(window)) * prod(window.size)


def unpool(opset: int, value: Value) -> Value:
    (grad, *chosen), window = value.inputs, value.attrs
    parts = [prim.select(prim.equal(chosen[0], i), grad, 0) if chosen else grad for i in range(prod(window.size))]
    return _spread(parts, window, value.shape)


def pool_choice(opset: int, value: Value) -> Value:
    (x, pooled), window = value.inputs, value.attrs
    taps = _taps(x, window, value.shape[2:], 0)
    real = _taps(prim.full((1, 1, *x.shape[2:]), 1, np.int32), window, value.shape[2:], 0)
    result = prim.full(value.shape, int(np.iinfo(value.dtype).max), value.dtype)
    for i, tap in reversed(list(enumerate(taps))):
        result = prim.select((real[i] > 0) & (prim.equal(tap, pooled) | prim.not_equal(tap, tap)), i, result)
    return result
