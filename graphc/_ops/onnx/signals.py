"""Fourier transforms, their windows, and mel filters. A signal's last axis is (real) or (real, imaginary)."""

from __future__ import annotations

import math

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import along, widened
from graphc._ops.detection.boxes import column, stacked
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.fitting import require_floats, require_rank, require_scalar, require_shape, size_from
from graphc._ops.sketches import Complex, transform
from graphc_runtime.extents import Extent, concrete, maximum, minimum, product, same


def _numbers(node: OnnxNode, x: Value) -> Complex:
    if not (same(x.shape[-1], 1) or same(x.shape[-1], 2)):
        raise node.error(f"the signal's last axis has {x.shape[-1]} elements, but needs 1 if real and 2 if complex")
    real = column(x, 0)
    return Complex(real, column(x, 1) if same(x.shape[-1], 2) else prim.zeros_like(real))


def _with_length(x: Value, n: Extent) -> Value:
    """Cut the last axis short, or add zeros."""
    cut = prim.slice_axis(x, -1, 0, minimum(x.shape[-1], n))
    return cut if cut.shape[-1] == n else prim.pad(cut, [0] * x.ndim, [0] * (x.ndim - 1) + [n - cut.shape[-1]])


def _spectrum(x: Complex, n: int) -> Complex:
    """The transform of length `n` along the last axis."""
    leading = x.real.shape[:-1]
    rows = x.moved(_with_length, n).moved(prim.reshape, (product(leading), n))
    return transform(rows, n).moved(prim.reshape, (*leading, n))


def _real_signal(half: Complex, n: int) -> Value:
    """Every frequency but 0 and `n / 2` stands for its mirror image too, which doubles the real part."""
    at = prim.iota([half.real.shape[-1]], 0)
    times = prim.cast(2 * at <= n, half.real.dtype) + prim.cast((at > 0) & (2 * at < n), half.real.dtype)
    return _spectrum(half.conjugate().moved(Value.__mul__, times / n), n).real


@onnx_operator("DFT")
def dft(node: OnnxNode, x: Value, length: Value | None = None, axis_input: Value | None = None) -> Value:
    require_floats(node, input=x)
    require_rank(node, "input", x, 2, None, "(..., length, ..., 1 or 2)")
    given = node.get("axis", -2) if axis_input is None else concrete(size_from(node, "axis", axis_input, -x.ndim))
    if (axis := node.axis(given, x.ndim)) == x.ndim - 1:
        raise node.error(f"axis {given} is the one that holds the real and imaginary parts; choose another")
    order = [*range(axis), *range(axis + 1, x.ndim - 1), axis, x.ndim - 1]
    numbers, inverse, onesided = _numbers(node, prim.transpose(widened(x), order)), node["inverse"], node["onesided"]
    whole = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    if (n := concrete(whole if length is None else size_from(node, "dft_length", length))) < 1:
        raise node.error(f"input has shape {x.shape}, which is too short along axis {axis}")
    if inverse and onesided:
        result = stacked([_real_signal(numbers, n)])
    elif inverse:
        result = stacked(_spectrum(numbers.conjugate(), n).conjugate()) / n
    else:
        result = stacked(_spectrum(numbers, n).moved(_with_length, n // 2 + 1 if onesided else n))
    return prim.cast(prim.transpose(result, [order.index(i) for i in range(x.ndim)]), x.dtype)


@onnx_operator("STFT")
def stft(
    node: OnnxNode, signal: Value, frame_step: Value, window: Value | None = None, frame_length: Value | None = None
) -> Value:
    require_floats(node, signal=signal, window=window)
    require_rank(node, "signal", signal, 2, 3, "(batch, length, 1 or 2)")
    x = widened(signal if signal.ndim == 3 else prim.reshape(signal, (*signal.shape, 1)))  # PyTorch leaves that out.
    step, whole = size_from(node, "frame_step", frame_step), x.shape[1] if window is None else window.size
    n = concrete(whole if frame_length is None else size_from(node, "frame_length", frame_length))
    require_shape(node, "window", window, (n,))
    if not 1 <= n <= x.shape[1]:
        raise node.error(f"a frame has {n} samples, but must have from 1 to the signal's {x.shape[1]}")
    frames = ((x.shape[1] - n) // step + 1, n)
    x = indexing.take(x, prim.iota(frames, 0, prim.INDEX) * step + prim.iota(frames, 1, prim.INDEX), 1)
    spectra = _spectrum(_numbers(node, x if window is None else x * along(widened(window), 2, 4)), n)
    return prim.cast(stacked(spectra.moved(_with_length, n // 2 + 1 if node["onesided"] else n)), signal.dtype)


@onnx_operator("HannWindow", "HammingWindow", "BlackmanWindow")
def cosine_window(node: OnnxNode, size: Value) -> Value:
    n = size_from(node, "size", size, 0)
    angle = prim.iota([n], 0, np.float64) * math.tau / maximum(n if node["periodic"] else n - 1, 1)
    if node.op_type == "BlackmanWindow":
        window = 0.42 - 0.5 * prim.cos(angle) + 0.08 * prim.cos(2 * angle)
    elif node.op_type == "HammingWindow":  # Until it got these attributes, it had the exact fractions.
        window = node.get("alpha", 25 / 46) - node.get("beta", 21 / 46) * prim.cos(angle)
    else:
        window = 0.5 - 0.5 * prim.cos(angle)
    return prim.cast(window, node.dtype(node["output_datatype"]))


@onnx_operator("MelWeightMatrix")
def mel_weight_matrix(node: OnnxNode, bands: Value, length: Value, rate: Value, lowest: Value, highest: Value) -> Value:
    """Triangles whose corners are evenly spaced in mels, and then rounded down to frequencies of the transform."""
    count, n = size_from(node, "num_mel_bins", bands, 0), size_from(node, "dft_length", length, 0)
    for name, number in {"sample_rate": rate, "lower_edge_hertz": lowest, "upper_edge_hertz": highest}.items():
        require_scalar(node, name, number)
    rate, lowest, highest = (prim.reshape(prim.cast(x, np.float64), ()) for x in (rate, lowest, highest))
    low, high = prim.log1p(lowest / 700), prim.log1p(highest / 700)
    band, at = prim.iota([count], 0, np.float64), prim.iota((n // 2 + 1, 1), 0, np.float64)
    left, centre, right = (
        prim.floor(700 * prim.expm1(low + (band + i) * (high - low) / (count + 2)) * (n + 1) / rate) for i in range(3)
    )
    sloping = prim.select(at < centre, (at - left) / (centre - left), (right - at) / (right - centre))
    weights = prim.select(prim.equal(at, centre), 1, prim.select((at > left) & (at < right), sloping, 0))
    return prim.cast(weights, node.dtype(node["output_datatype"]))
