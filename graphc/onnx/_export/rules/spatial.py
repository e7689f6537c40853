"""Resizing, sampling and rearranging images."""

import functools
import operator

import numpy as np

from graphc._ir import Value, prim
from graphc._ops import Operator
from graphc._ops.common import widened
from graphc._ops.layout import Blockwise
from graphc._ops.repetition import Pad
from graphc._ops.resizing import BilinearResize2D, UpSampling
from graphc._ops.warping import SpatialTransformer, affine_grid
from graphc.onnx._export.builder import Builder
from graphc.onnx._export.rules.common import float_rule
from graphc.onnx._export.rules.layers import conv_transpose
from graphc_runtime.extents import Extent, concrete


def _resize(b: Builder, x: Value, size: tuple[Extent, ...], *, whole: bool, **attributes: str) -> Value:
    """`whole` says that the new extents are multiples of the old."""
    shape = (*x.shape[:2], *size)
    unused = np.empty(0, np.float32) if b.opset < 13 else None
    factors = [1, 1, *(new // old for old, new in zip(x.shape[2:], size, strict=True))]
    # Constant scales serve every batch size, so they need no shape arithmetic.
    constant = whole and all(isinstance(factor, int) for factor in factors)
    extents = [np.array(factors, np.float32)] if constant else [unused, b.vector(shape)]
    return b.op("Resize", x, unused, *extents, shape=shape, dtype=x.dtype, **attributes)


@float_rule("UpSampling")
def up_sampling(b: Builder, op: UpSampling, *inputs: Value) -> Value:
    shape = b.outputs[0][0]
    if op.sample_type == "bilinear":
        return conv_transpose(b, inputs, shape, op.window(), concrete(shape[1]))
    # Rounding the centres of pixels never meets a tie, which a runtime's last bit could tip.
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "half_pixel"}
    parts = [_resize(b, x, shape[2:], whole=True, **nearest) for x in inputs]
    return prim.concat(parts, 1) if op.multi_input_mode == "concat" else functools.reduce(operator.add, parts)


@float_rule("_contrib_BilinearResize2D")
def bilinear_resize(b: Builder, op: BilinearResize2D, data: Value, *like: Value) -> Value:
    mode = "align_corners" if op.align_corners else "pytorch_half_pixel"
    size = b.outputs[0][0][2:]
    return _resize(b, widened(data), size, whole=False, mode="linear", coordinate_transformation_mode=mode)


@float_rule("BilinearSampler")
def bilinear_sampler(b: Builder, op: Operator, data: Value, grid: Value) -> Value | None:
    if b.opset < 16:
        return None
    points = prim.transpose(widened(grid), (0, 2, 3, 1))
    return b.op("GridSample", widened(data), points, align_corners=1, shape=b.outputs[0][0], dtype=np.float32)


@float_rule("SpatialTransformer")
def spatial_transformer(b: Builder, op: SpatialTransformer, data: Value, loc: Value) -> Value | None:
    return bilinear_sampler(b, op, data, affine_grid(widened(loc), op.target_shape))


@float_rule("Pad")
def pad(b: Builder, op: Pad, data: Value) -> Value | None:
    if op.mode == "constant":
        return None  # Its primitive is already a Pad.
    widths = b.vector(op.pad_width[::2] + op.pad_width[1::2])
    return b.op("Pad", data, widths, mode=op.mode, shape=b.outputs[0][0], dtype=data.dtype)


@float_rule("depth_to_space", "space_to_depth")
def blocks(b: Builder, op: Blockwise, data: Value) -> Value:
    op_type = op.name.title().replace("_", "")
    return b.op(op_type, data, blocksize=op.block_size, shape=b.outputs[0][0], dtype=data.dtype)
