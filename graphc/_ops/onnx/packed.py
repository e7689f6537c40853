"""DequantizePacked: GGUF's blocks of small integers with their scales.

A decoder takes a matrix with the bytes of one block in each row, as int32, and gives that block's float32 numbers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graphc._ir import Value, indexing, prim
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.bits import reinterpreted
from graphc._ops.onnx.checks import sizes
from graphc._ops.onnx.fitting import choice
from graphc_runtime.extents import product, same

_NONLINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


def _part(blocks: Value, start: int, length: int) -> Value:
    return prim.slice_axis(blocks, 1, start, start + length)


def _float(blocks: Value, start: int, width: int = 2) -> Value:
    """The little-endian float of `width` bytes in each block, as a column."""
    word = prim.reduce_sum(_part(blocks, start, width) * prim.constant(256 ** np.arange(width), np.int32), [1], True)
    return prim.cast(reinterpreted(prim.cast(word, f"i{width}"), f"f{width}"), np.float32)


def _codes(blocks: Value, start: int, length: int, bits: int, run: int) -> Value:
    """Each `run` of bytes holds consecutive codes in its lowest bits, the next codes above those, and so on."""
    runs = prim.reshape(_part(blocks, start, length), (blocks.shape[0], length // run, 1, run))
    places = prim.constant(2 ** np.arange(0, 8, bits)[:, None], np.int32)
    return prim.reshape((runs / places) & (2**bits - 1), (blocks.shape[0], length * 8 // bits))


def _signed(blocks: Value, start: int, length: int) -> Value:
    return prim.cast(_part(blocks, start, length), np.int8)


def _looked_up(table: ArrayLike, codes: Value) -> Value:
    return indexing.gather(prim.constant(table, np.float32), [codes])


def _times(scales: Value, codes: Value, offsets: Value | None = None) -> Value:
    """Each column of `scales` and of `offsets` serves an equal share of the codes."""
    (rows, shares), count = scales.shape, codes.shape[1]
    result = prim.reshape(prim.cast(codes, np.float32), (rows, shares, count // shares))
    result = result * prim.reshape(scales, (rows, shares, 1))
    return prim.reshape(result if offsets is None else result + prim.reshape(offsets, (rows, shares, 1)), codes.shape)


def _five_bits(blocks: Value, start: int) -> Value:
    return _codes(blocks, start, 4, 1, 1) * 16 + _codes(blocks, start + 4, 16, 4, 16)


def _q2_k(b: Value) -> Value:
    pairs = _part(b, 0, 16)
    return _times(_times(_float(b, 80), pairs & 15), _codes(b, 16, 64, 2, 32), -_times(_float(b, 82), pairs / 16))


def _q3_k(b: Value) -> Value:
    scales = _times(_float(b, 108), _codes(b, 96, 8, 4, 8) + _codes(b, 104, 4, 2, 4) * 16 - 32)
    return _times(scales, _codes(b, 32, 64, 2, 32) + _codes(b, 0, 32, 1, 32) * 4 - 4)


def _with_six_bit_scales(b: Value, codes: Value) -> Value:
    scales, offsets, rest = (_part(b, start, 4) for start in (4, 8, 12))
    scales = prim.concat([scales & 63, (rest & 15) + scales / 64 * 16], 1)
    offsets = prim.concat([offsets & 63, rest / 16 + offsets / 64 * 16], 1)
    return _times(_times(_float(b, 0), scales), codes, -_times(_float(b, 2), offsets))


def _q6_k(b: Value) -> Value:
    codes = _codes(b, 0, 128, 4, 64) + _codes(b, 128, 64, 2, 32) * 16 - 32
    return _times(_times(_float(b, 208), _signed(b, 192, 16)), codes)


def _mxfp4(b: Value) -> Value:
    half_scale = _looked_up(2.0 ** np.arange(-128, 128), _part(b, 0, 1))
    return half_scale * _looked_up(_DOUBLED_FLOAT4, _codes(b, 1, 16, 4, 16))


class _Format(NamedTuple):
    elements: int
    length: int
    decode: Callable[[Value], Value]


_FORMATS = {
    "gguf:q4_0": _Format(32, 18, lambda b: _times(_float(b, 0), _codes(b, 2, 16, 4, 16) - 8)),
    "gguf:q4_1": _Format(32, 20, lambda b: _times(_float(b, 0), _codes(b, 4, 16, 4, 16), _float(b, 2))),
    "gguf:q5_0": _Format(32, 22, lambda b: _times(_float(b, 0), _five_bits(b, 2) - 16)),
    "gguf:q5_1": _Format(32, 24, lambda b: _times(_float(b, 0), _five_bits(b, 4), _float(b, 2))),
    "gguf:q8_0": _Format(32, 34, lambda b: _times(_float(b, 0), _signed(b, 2, 32))),
    "gguf:q8_1": _Format(32, 36, lambda b: _times(_float(b, 0), _signed(b, 4, 32))),
    "gguf:q2_k": _Format(256, 84, _q2_k),
    "gguf:q3_k": _Format(256, 110, _q3_k),
    "gguf:q4_k": _Format(256, 144, lambda b: _with_six_bit_scales(b, _codes(b, 16, 128, 4, 32))),
    "gguf:q5_k": _Format(
        256, 176, lambda b: _with_six_bit_scales(b, _codes(b, 48, 128, 4, 32) + _codes(b, 16, 32, 1, 32) * 16)
    ),
    "gguf:q6_k": _Format(256, 210, _q6_k),
    "gguf:q8_k": _Format(256, 292, lambda b: _times(_float(b, 0, 4), _signed(b, 4, 256))),
    "gguf:iq4_nl": _Format(32, 18, lambda b: _float(b, 0) * _looked_up(_NONLINEAR_LEVELS, _codes(b, 2, 16, 4, 16))),
    "gguf:mxfp4": _Format(32, 17, _mxfp4),
}


@onnx_operator("DequantizePacked")
def dequantize_packed(node: OnnxNode, x: Value) -> Value:
    name, shape = node["format"], sizes(node, "shape", None)
    elements, length, decode = _FORMATS[choice(node, "format", *_FORMATS)]
    if not shape or not same(shape[-1] % elements, 0):
        raise node.error(f"shape is {shape}, but {name} needs its last extent to be a multiple of {elements}")
    count = product(shape) // elements
    if x.dtype != np.uint8 or not prim.same_shape(x.shape, [count * length]):
        raise node.error(f"{shape} in {name} takes a vector of {count * length} uint8, not {x.dtype} {x.shape}")
    numbers = decode(prim.reshape(prim.cast(x, np.int32), (count, length)))
    return prim.cast(prim.reshape(numbers, shape), node.dtype(node["output_dtype"]))
