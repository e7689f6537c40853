"""Quantized networks, however a model spells them: products of 8-bit levels, and cheaper steps between those.

Where zeros and scales do not change along a product's depth they move behind it, and leave an exact int32 sum of bytes:

    sum (a - za) (b - zb) = sum a b - za sum b - zb sum (a - za)
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce as fold

import numpy as np

from graphc._ir import DType, Graph, Value, prim
from graphc._passes.analysis import after_products, behind_views, fixed_values, uniform_number, unrepeated
from graphc._passes.levels import Levels, is_byte, levels_of
from graphc_kernels.expr import WORD_BYTES
from graphc_runtime.extents import product

DEEPEST = (2**31 - 1) // 255**2  # A longer sum could leave int32.
_INT8, _INT32 = np.dtype(np.int8), np.dtype(np.int32)


def multiply_levels(graph: Graph, left_dtype: DType) -> Graph:
    """`left_dtype` is the kind of byte that the target multiplies an int8 by."""
    if not any(map(is_byte, graph.values())):
        return graph
    fixed, rounded, sums_of = fixed_values(graph), after_products(graph), dict[Value, Value]()

    def rule(value: Value, old: Value) -> Value:
        if value.op == "cast" and value.dtype == _INT32:
            return sums_of.get(value.inputs[0], value)
        if value.op == "cast" and is_byte(value) and old in rounded:
            return _without_division(value)
        if value.op == "pool":
            return _pooled(value)
        # Two activations are as quick in float, since one would be packed and the rows of both summed.
        if value.op not in ("matmul", "conv") or not (value.dtype == _INT32 or behind_views(old.inputs[1]) in fixed):
            return value
        a, b = map(levels_of, value.inputs)
        found = a and b and _PRODUCTS[value.op](value, a.as_dtype(left_dtype), b.as_dtype(_INT8))
        if not found:
            return value
        sums, scales = found
        sums_of[real := prim.cast(sums, value.dtype)] = sums
        return real * fold(Value.__mul__, scales) if scales else real

    return graph.rewritten(rule)


_Sums = tuple[Value, list[Value]]  # And what to scale them by.


def _matmul(value: Value, a: Levels, b: Levels) -> _Sums | None:
    depth = a.levels.shape[-1]
    if not (isinstance(depth, int) and depth <= DEEPEST and a.is_uniform_along([-1]) and b.is_uniform_along([-2])):
        return None
    inputs = _in_words(a.levels, -1), _in_words(b.levels, -2)
    sums = Value("matmul", inputs, None, value.shape, _INT32)
    if a.zero is not None:
        sums -= prim.cast(a.zero, _INT32) * prim.reduce_sum(prim.cast(b.levels, _INT32), [-2], keepdims=True)
    if b.zero is not None:
        sums -= prim.cast(b.zero, _INT32) * prim.reduce_sum(a.centred(), [-1], keepdims=True)
    return sums, [x.scale for x in (a, b) if x.scale is not None]


def _conv(value: Value, x: Levels, filters: Levels) -> _Sums | None:
    (window, groups), (outs, *each), within = value.attrs, filters.levels.shape, range(1, value.ndim)
    depth, has_words = product(each), groups == 1 or each[0] % WORD_BYTES == 0
    is_uniform = x.is_uniform_along(within) and filters.is_uniform_along(within)
    if not (isinstance(depth, int) and depth <= DEEPEST and has_words and is_uniform):
        return None
    image, unpadded = x.levels, window
    if x.zero is not None and any(window.pad_low + window.pad_high):  # The margins must hold the level of zero.
        image = prim.pad(image - x.zero, (0, 0, *window.pad_low), (0, 0, *window.pad_high)) + x.zero
        unpadded = replace(window, pad_low=(0,) * len(window.size), pad_high=(0,) * len(window.size))
    sums = Value("conv", (_in_words(image, 1), _in_words(filters.levels, 1)), (unpadded, groups), value.shape, _INT32)

    def by_channel(vector: Value) -> Value:
        return prim.transpose(vector, (1, 0, *within[1:]))

    if x.zero is not None:
        totals = prim.reduce_sum(prim.cast(filters.levels, _INT32), within, keepdims=True)
        sums -= prim.cast(x.zero, _INT32) * by_channel(totals)
    if filters.zero is not None:
        (samples, _, *extents), places = x.levels.shape, value.shape[2:]
        pixels = prim.reduce_sum(prim.reshape(x.centred(), (samples, groups, each[0], *extents)), [2])
        windows = prim.reshape(prim.pool("add", pixels, window), (samples, groups, 1, *places))
        if groups > 1:
            windows = prim.reshape(prim.broadcast_to(windows, (samples, groups, outs // groups, *places)), value.shape)
        sums -= by_channel(prim.cast(filters.zero, _INT32)) * prim.reshape(
            windows, (samples, outs if groups > 1 else 1, *places)
        )
    scales = x.scale, filters.moved(filters.levels, by_channel).scale
    return sums, [scale for scale in scales if scale is not None]


_PRODUCTS = {"matmul": _matmul, "conv": _conv}


def _in_words(x: Value, axis: int) -> Value:
    """Zeros after `axis` make it whole words."""
    more = [-n % WORD_BYTES if i == axis % x.ndim else 0 for i, n in enumerate(x.shape)]
    return prim.pad(x, [0] * x.ndim, more) if any(more) else x


def _pooled(pool: Value) -> Value:
    """The largest level is the largest number, and a quarter of the bytes."""
    kind, window = pool.attrs
    x = levels_of(pool.inputs[0]) if kind == "maximum" and len(pool.inputs) == 1 else None
    margins = zip(window.pad_low, window.pad_high, window.size, window.dilation, strict=True)
    sees_image = all(max(low, high) < size and gap == 1 for low, high, size, gap in margins)
    if not (x and sees_image and x.is_uniform_along(range(2, pool.ndim)) and x.scale is not None):
        return pool
    if not (uniform_number(x.scale) or 0) > 0:
        return pool
    return prim.cast(x._replace(levels=prim.pool(kind, x.levels, window)).centred(), pool.dtype) * x.scale


def _without_division(quantizer: Value) -> Value:
    """Multiply by the scale's reciprocal. It rounds once more, which is lost in the error of the sums before it."""
    chain = [quantizer]
    while chain[-1].op in ("cast", "maximum", "minimum", "add") and len(chain) < 6:
        chain.append(chain[-1].inputs[0])
    if chain[-1].op != "rint" or (steps := chain[-1].inputs[0]).op != "div" or steps.dtype != np.float32:
        return quantizer
    x, scale = steps.inputs
    result = x * prim.minimum(1 / unrepeated(scale), float(np.finfo(np.float32).max))
    for step in reversed(chain):
        result = step.with_inputs((result, *step.inputs[1:]))
    return result
