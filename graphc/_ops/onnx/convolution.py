"""Convolutions: plain, transposed, quantized, deformable and causal."""

import math

import numpy as np

from graphc._ir import Value, Window, composites, prim
from graphc._ops.common import along, widened
from graphc._ops.convolution import transposed_convolution, with_bias
from graphc._ops.deformable import ModulatedDeformableConvolution
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import (
    choice,
    positive,
    require_floats,
    require_integers,
    require_rank,
    require_scalar,
    require_shape,
    share,
)
from graphc._ops.onnx.quantization import saturated
from graphc._ops.onnx.windows import (
    auto_pad,
    padded_by,
    per_axis,
    positions,
    require_images,
    spans,
    stated_window,
    window_over,
)
from graphc._ops.patches import fold
from graphc_runtime.extents import Extent, concrete, product, same

_EXACT_IN_FLOAT32 = 2**24 // 255**2
"""How many products of two 8-bit differences float32 can sum without rounding."""


def _kernel_of(node: OnnxNode, x: Value, weight: Value) -> tuple[Value, tuple[int, ...]]:
    """The weight, with extents that are plain numbers along the kernel, and those."""
    require_images(node, x)
    require_shape(node, "W", weight, (None, None, *(node.get("kernel_shape") or [None] * (x.ndim - 2))))
    require_shape(node, "W", weight, [None] * x.ndim)
    kernel = tuple(map(concrete, weight.shape[2:]))
    return prim.reshape(weight, (*weight.shape[:2], *kernel)), kernel


def _checked(node: OnnxNode, x: Value, weight: Value, bias: Value | None) -> tuple[Value, Window, int]:
    """The weight, the window and the number of groups."""
    (weight, kernel), groups = _kernel_of(node, x, weight), positive(node, "group")
    if not same(x.shape[1], weight.shape[1] * groups):
        raise node.error(
            f"X has shape {x.shape}, but W of shape {weight.shape} with group={groups} needs "
            f"{weight.shape[1] * groups} channels along axis 1"
        )
    share(node, weight.shape[0], groups, "W has {} filters and group is {}")
    require_shape(node, "B", bias, weight.shape[:1])
    window = window_over(node, x.shape[2:], kernel)
    positions(node, window, x.shape[2:])
    return weight, window, groups


@onnx_operator("Conv")
def conv(node: OnnxNode, x: Value, weight: Value, bias: Value | None = None) -> Value:
    require_floats(node, X=x, W=weight, B=bias)
    return with_bias(prim.conv(x, *_checked(node, x, weight, bias)), bias)


@onnx_operator("ConvTranspose")
def conv_transpose(node: OnnxNode, x: Value, weight: Value, bias: Value | None = None) -> Value:
    require_floats(node, X=x, W=weight, B=bias)
    (weight, kernel), groups = _kernel_of(node, x, weight), positive(node, "group")
    require_shape(node, "W", weight, (x.shape[1], None, *kernel))
    share(node, x.shape[1], groups, "X has {} channels and group is {}")
    require_shape(node, "B", bias, (weight.shape[1] * groups,))
    window = stated_window(node, kernel)
    reached = [(n - 1) * step + span for n, step, span in zip(x.shape[2:], window.stride, spans(window), strict=True)]
    window, image = _transposed_geometry(node, window, x, reached)
    if not all(n > 0 for n in image):
        raise node.error(f"the output would have the spatial extents {tuple(image)}; use less padding")
    # What `output_padding` adds first gives back padding. The rest lies beyond every window, and is only the bias.
    beyond = [concrete(n + low - end) for n, low, end in zip(image, window.pad_low, reached, strict=True)]
    window = Window(kernel, window.stride, window.dilation, window.pad_low, tuple(max(-n, 0) for n in beyond))
    zeros = [n if n >= step else 0 for n, step in zip(beyond, window.stride, strict=True)]
    shape = (x.shape[0], weight.shape[1] * groups, *(n - rest for n, rest in zip(image, zeros, strict=True)))
    result = transposed_convolution(x, weight, shape, window, groups)
    return with_bias(prim.pad(result, [0] * x.ndim, (0, 0, *zeros)) if any(zeros) else result, bias)


def _transposed_geometry(
    node: OnnxNode, window: Window, x: Value, reached: list[Extent]
) -> tuple[Window, list[Extent]]:
    """The window with its padding, and the output's spatial extents."""
    rank, mode = len(reached), auto_pad(node)
    whole = [n + more for n, more in zip(reached, per_axis(node, "output_padding", rank, 0), strict=True)]
    if wanted := node.get("output_shape"):
        if len(wanted) not in (rank, rank + 2):
            raise node.error(f"output_shape is {wanted}, but must have one entry for each of {rank} spatial axes")
        image = list(wanted[-rank:])
    elif mode.startswith("SAME"):
        image = [n * step for n, step in zip(x.shape[2:], window.stride, strict=True)]
    elif mode == "VALID":
        image = whole
    else:
        return window, [n - low - high for n, low, high in zip(whole, window.pad_low, window.pad_high, strict=True)]
    return padded_by(window, [n - kept for n, kept in zip(whole, image, strict=True)], mode), image


def _per_filter(node: OnnxNode, name: str, x: Value, filters: Extent, axis: int, rank: int) -> Value:
    """One number, or one for each filter, shaped to broadcast along `axis`."""
    if not same(x.size, 1):
        require_shape(node, name, x, (filters,))
    return along(x, axis, rank)


@onnx_operator("ConvInteger")
def conv_integer(
    node: OnnxNode, x: Value, weight: Value, x_zero: Value | None = None, weight_zero: Value | None = None
) -> Value:
    if any(of.dtype.kind not in "iu" or of.dtype.itemsize > 1 for of in (x, weight)):
        raise node.error(f"x is {x.dtype} and w is {weight.dtype}, but both must be int8 or uint8")
    weight, window, groups = _checked(node, x, weight, None)
    exact = np.float32 if product(weight.shape[1:]) <= _EXACT_IN_FLOAT32 else np.float64
    x, weight = prim.cast(x, exact), prim.cast(weight, exact)
    if x_zero is not None:
        require_scalar(node, "x_zero_point", x_zero)
        x -= prim.reshape(prim.cast(x_zero, exact), ())
    if weight_zero is not None:
        weight -= _per_filter(node, "w_zero_point", prim.cast(weight_zero, exact), weight.shape[0], 0, x.ndim)
    return prim.cast(prim.conv(x, weight, window, groups), np.int32)


@onnx_operator("QLinearConv")
def qlinear_conv(
    node: OnnxNode,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
) -> Value:
    require_floats(node, x_scale=x_scale, w_scale=weight_scale, y_scale=y_scale)
    require_integers(node, y_zero_point=y_zero, B=bias)
    for name, number in {"x_scale": x_scale, "y_scale": y_scale, "y_zero_point": y_zero}.items():
        require_scalar(node, name, number)
    sums = conv_integer(node, x, weight, x_zero, weight_zero)
    require_shape(node, "B", bias, weight.shape[:1])
    sums = with_bias(sums, None if bias is None else prim.cast(bias, np.int32))
    x_scale, y_scale, zero = (prim.reshape(prim.cast(n, np.float32), ()) for n in (x_scale, y_scale, y_zero))
    scale = x_scale * _per_filter(node, "w_scale", prim.cast(weight_scale, np.float32), weight.shape[0], 1, x.ndim)
    return saturated(prim.cast(sums, np.float32) * (scale / y_scale), zero, y_zero.dtype)


@onnx_operator("DeformConv")
def deform_conv(
    node: OnnxNode, x: Value, weight: Value, offset: Value, bias: Value | None = None, mask: Value | None = None
) -> Value:
    require_floats(node, X=x, W=weight, offset=offset, B=bias, mask=mask)
    require_rank(node, "X", x, 4, 4, "(batch, channels, height, width): only 2-d images are supported")
    (weight, window, groups), offset_groups = _checked(node, x, weight, bias), positive(node, "offset_group")
    share(node, x.shape[1], offset_groups, "X has {} channels and offset_group is {}")
    taps, image = offset_groups * math.prod(window.size), window.positions(x.shape[2:])
    require_shape(node, "offset", offset, (x.shape[0], 2 * taps, *image))
    require_shape(node, "mask", mask, (x.shape[0], taps, *image))
    # The output has the extents of `offset`, so the padding at the far ends takes no further part.
    layer = ModulatedDeformableConvolution(
        kernel=window.size,
        stride=window.stride,
        dilate=window.dilation,
        pad=window.pad_low,
        num_filter=concrete(weight.shape[0]),
        num_group=groups,
        num_deformable_group=offset_groups,
    )
    mask = prim.full((x.shape[0], taps, *image), 1, x.dtype) if mask is None else mask
    return layer.lower(node.context, x, offset, mask, weight, bias)


@onnx_operator("Col2Im")
def col2im(node: OnnxNode, columns: Value, image_shape: Value, block_shape: Value) -> Value:
    require_rank(node, "input", columns, 3, 3, "(batch, channels x block size, blocks)")
    require_integers(node, image_shape=image_shape, block_shape=block_shape)
    image, block = tuple(node.extents(image_shape)), list(map(concrete, node.extents(block_shape)))
    if not image or len(image) != len(block) or any(n < 0 for n in image):
        raise node.error(f"image_shape {image} and block_shape {tuple(block)} need one size for each spatial axis")
    window = stated_window(node, block)
    counts = positions(node, window, image)
    require_shape(node, "input", columns, (None, None, product(counts)))
    kept = columns.shape[0], share(node, columns.shape[1], math.prod(block), "input has {} rows and a block holds {}")
    parts = prim.reshape(widened(columns), (*kept, *block, *counts))
    return prim.cast(fold(parts, (*kept, *image), window), columns.dtype)


@onnx_operator("CausalConvWithState")
def causal_conv(
    node: OnnxNode, x: Value, weight: Value, bias: Value | None = None, past: Value | None = None
) -> list[Value]:
    require_floats(node, input=x, weight=weight, bias=bias, past_state=past)
    require_rank(node, "input", x, 3, 3, "(batch, channels, length)")
    batch, channels, length = x.shape
    require_shape(node, "weight", weight, (channels, 1, None))
    require_shape(node, "bias", bias, (channels,))
    size, gap = concrete(weight.shape[2]), positive(node, "dilation") if "dilation" in node else 1
    if size < 1:
        raise node.error(f"weight has shape {weight.shape}, but the kernel must not be empty")
    history = (batch, channels, (size - 1) * gap)
    require_shape(node, "past_state", past, history)
    joined = prim.concat([prim.full(history, 0, x.dtype) if past is None else past, x], 2)
    result = prim.full(x.shape, 0, widened(x).dtype)
    if length > 0:
        window, filters = Window((size,), (1,), (gap,), (0,), (0,)), prim.reshape(weight, (channels, 1, size))
        result = prim.conv(widened(joined), widened(filters), window, concrete(channels))
    result = with_bias(result, None if bias is None else widened(bias))
    if choice(node, "activation", "none", "silu", "swish") != "none":
        result *= composites.sigmoid(result)
    return [prim.cast(result, x.dtype), prim.slice_axis(joined, 2, length, joined.shape[2])]
