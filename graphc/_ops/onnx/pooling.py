"""Pooling, and MaxUnpool."""

import dataclasses
import math
from collections.abc import Callable

from graphc._ir import Value, Window, indexing, prim
from graphc._ops.common import widened
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import require_floats, require_integers, require_shape
from graphc._ops.onnx.windows import auto_pad, per_axis, positions, require_images, spans, stated_window, window_over
from graphc._ops.pooling import global_maximum
from graphc_runtime.extents import Extent, product


def _kernel(node: OnnxNode, x: Value) -> tuple[int, ...]:
    require_images(node, x)
    if not node["kernel_shape"]:
        raise node.error("kernel_shape is empty; give it one entry for each spatial axis")
    return per_axis(node, "kernel_shape", x.ndim - 2, 1)


def _windows(node: OnnxNode, x: Value) -> tuple[Window, Window]:
    """The window as the node pads it, and the one that also has the overhang of `ceil_mode`."""
    reaching = padded = window_over(node, x.shape[2:], _kernel(node, x))
    if node.get("ceil_mode") and not auto_pad(node).startswith("SAME"):
        # The last window may hang over by less than a stride, but has to start inside the image.
        axes = zip(padded.pad_high, padded.stride, spans(padded), strict=True)
        reach = tuple(max(pad, min(pad + step - 1, span - 1)) for pad, step, span in axes)
        reaching = dataclasses.replace(padded, pad_high=reach)
    positions(node, reaching, x.shape[2:])
    return padded, reaching


@onnx_operator("MaxPool")
def max_pool(node: OnnxNode, x: Value) -> list[Value]:
    _, window = _windows(node, x)
    column_major, result = node.get("storage_order"), prim.pool("maximum", x, window)
    if node.outputs < 2:
        return [result]
    tap = prim.cast(prim.pool_choice(prim.stop_gradient(x), prim.stop_gradient(result), window), prim.INDEX)
    image = x.shape[2:]
    indices = (prim.iota(tap.shape, 0, prim.INDEX) * x.shape[1] + prim.iota(tap.shape, 1, prim.INDEX)) * product(image)
    for axis, size in enumerate(window.size):
        within = prim.remainder(tap / math.prod(window.size[axis + 1 :]), size) * window.dilation[axis]
        place = prim.iota(tap.shape, axis + 2, prim.INDEX) * window.stride[axis] + within - window.pad_low[axis]
        indices += place * product(image[:axis] if column_major else image[axis + 1 :])
    return [result, indices]


@onnx_operator("AveragePool")
def average_pool(node: OnnxNode, x: Value) -> Value:
    require_floats(node, X=x)
    padded, window = _windows(node, x)
    total, counted = prim.pool("add", widened(x), window), list(x.shape[2:])
    if node.get("count_include_pad"):
        counted = [low + n + high for low, n, high in zip(padded.pad_low, counted, padded.pad_high, strict=True)]
        overhang = tuple(reach - pad for reach, pad in zip(window.pad_high, padded.pad_high, strict=True))
        window = dataclasses.replace(window, pad_low=(0,) * len(counted), pad_high=overhang)
    if not any(window.pad_low + window.pad_high):
        return prim.cast(total / math.prod(window.size), x.dtype)
    counts = prim.pool("add", prim.full((1, 1, *counted), 1, total.dtype), window)
    return prim.cast(total / prim.maximum(counts, 1), x.dtype)


def norm(node: OnnxNode, x: Value, total: Callable[[Value], Value]) -> Value:
    """The `p`-norm of whatever `total` sums. Zeros get a zero gradient, where the root has none."""
    require_floats(node, X=x)
    p, x = node["p"], widened(x)
    if p <= 0:
        raise node.error(f"p is {p}, but must be positive")
    if p == 1:
        return total(prim.absolute(x))
    powers = total(x * x if p == 2 else prim.power(prim.absolute(x), p))
    is_zero = prim.equal(powers, 0)
    powers = prim.select(is_zero, 1, powers)
    return prim.select(is_zero, 0, prim.sqrt(powers) if p == 2 else prim.power(powers, 1 / p))


@onnx_operator("LpPool")
def lp_pool(node: OnnxNode, x: Value) -> Value:
    _, window = _windows(node, x)
    return prim.cast(norm(node, x, lambda powers: prim.pool("add", powers, window)), x.dtype)


@onnx_operator("GlobalAveragePool")
def global_average_pool(node: OnnxNode, x: Value) -> Value:
    require_floats(node, X=x)
    return prim.cast(prim.reduce_mean(widened(x), range(2, x.ndim), keepdims=True), x.dtype)


@onnx_operator("GlobalMaxPool")
def global_max_pool(node: OnnxNode, x: Value) -> Value:
    require_floats(node, X=x)
    return global_maximum(x)


@onnx_operator("GlobalLpPool")
def global_lp_pool(node: OnnxNode, x: Value) -> Value:
    return prim.cast(norm(node, x, lambda powers: prim.reduce_sum(powers, range(2, x.ndim), keepdims=True)), x.dtype)


@onnx_operator("MaxUnpool")
def max_unpool(node: OnnxNode, x: Value, indices: Value, output_shape: Value | None = None) -> Value:
    window = stated_window(node, _kernel(node, x))
    require_integers(node, I=indices, output_shape=output_shape)
    require_shape(node, "I", indices, x.shape)
    require_shape(node, "output_shape", output_shape, (x.ndim,))
    axes = zip(x.shape[2:], window.stride, window.size, window.pad_low, window.pad_high, strict=True)
    shape: list[Extent] = [*x.shape[:2], *((n - 1) * step + size - low - high for n, step, size, low, high in axes)]
    if output_shape is not None:
        shape = node.extents(output_shape)
    if any(n < 0 for n in shape):
        raise node.error(f"the output would have the shape {tuple(shape)}; check output_shape and pads")
    return prim.reshape(indexing.scatter("set", prim.full([product(shape)], 0, x.dtype), [indices], x), shape)
