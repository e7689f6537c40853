"""Conversion between real numbers and 8-bit levels. A range travels with them as two float32 arrays of shape (1,).

Level 0 always stands for 0, and the top level for the larger magnitude of the range's ends. The operators disagree
by half a level on where the top is, as they do in MXNet's released builds, with which stored models were calibrated.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from graphc._ir import DType, Routine, Value, composites, indexing, prim
from graphc._ir.routine import scalar
from graphc._ops.attributes import Count
from graphc._ops.common import first_position_of
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import OperatorError, Shapes, Types, differ, exceeds
from graphc_kernels import expr

_FLOAT32, _INT8, _UINT8 = map(np.dtype, (np.float32, np.int8, np.uint8))
_SMOOTHING = 1e-4  # What an empty bin is taken to hold, which keeps the divergence finite.


class _Range(NamedTuple):
    low: Value
    high: Value

    @property
    def magnitude(self) -> Value:
        return prim.maximum(prim.absolute(self.low), prim.absolute(self.high))


def _range_from(low: Value, high: Value) -> _Range:
    return _Range(prim.reshape(low, ()), prim.reshape(high, ()))


def _outputs(levels: Value, *numbers: Value) -> list[Value]:
    return [levels, *(prim.stop_gradient(prim.reshape(number, (1,))) for number in numbers)]


def _top(dtype: DType) -> int:
    return int(np.iinfo(dtype).max)


def _rounded(x: Value, dtype: DType) -> Value:
    return prim.cast(composites.clip(prim.rint(x), np.iinfo(dtype).min, _top(dtype)), dtype)


def _quantized(x: Value, bounds: _Range, dtype: DType, top: float) -> list[Value]:
    """The nearest levels, and the range that they stand for."""
    magnitude = bounds.magnitude
    levels = _rounded(x * prim.select(magnitude > 0, top / magnitude, 0), dtype)
    return _outputs(levels, *(bounds if dtype == _UINT8 else (-magnitude, magnitude)))


def _dequantized(levels: Value, bounds: _Range) -> Value:
    return prim.cast(levels, _FLOAT32) * (bounds.magnitude / (_top(levels.dtype) + 0.5))


class _Conversion(Operator):
    """Its first input and output share a shape, and every other slot is one float32 number."""

    def data_types(self) -> tuple[str, ...]:
        """The dtypes that it reads. If there is only one, it is inferred."""
        return ("float32",)

    def output_type(self) -> DType:
        raise NotImplementedError

    def output_names(self) -> tuple[str, ...]:
        return "output0", "output1", "output2"

    def _number_slots(self) -> tuple[str, ...]:
        return self.inputs[1:] + self.output_names()[1:]

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", self.output_names()[0])
        for slot in self._number_slots():
            shapes[slot] = (1,)

    def infer_types(self, types: Types) -> None:
        allowed = self.data_types()
        if len(allowed) == 1:
            types["data"] = np.dtype(allowed[0])
        elif (dtype := types["data"]) is not None and dtype.name not in allowed:
            raise OperatorError(f"data has dtype {dtype}, but must be {' or '.join(allowed)}; convert it with astype")
        types[self.output_names()[0]] = self.output_type()
        for slot in self._number_slots():
            types[slot] = _FLOAT32


class Quantize(_Conversion, name="_contrib_quantize"):
    """Round float32 `data` to 8-bit levels. The outputs are the levels and the two ends of their range.

    Level 0 stands for 0, and 127 (int8) or 255 (uint8) for the larger magnitude of `min_range` and `max_range`. Data
    beyond the levels takes the nearest one, so uint8 turns negative numbers into 0.
    """

    out_type: Literal["int8", "uint8"] = "uint8"

    inputs = ("data", "min_range", "max_range")

    def output_type(self) -> DType:
        return np.dtype(self.out_type)

    def lower(self, context: Lowering, data: Value, low: Value, high: Value) -> list[Value]:
        return _quantized(data, _range_from(low, high), self.output_type(), _top(self.output_type()))


class Dequantize(_Conversion, name="_contrib_dequantize"):
    """`data * magnitude / 127.5` for int8 levels, or `/ 255.5` for uint8: the reverse of `quantize_v2`.

    `magnitude` is the larger of those of `min_range` and `max_range`. There is no gradient.
    """

    out_type: Literal["float32"] = "float32"

    inputs = ("data", "min_range", "max_range")

    def data_types(self) -> tuple[str, ...]:
        return "int8", "uint8"

    def output_type(self) -> DType:
        return _FLOAT32

    def output_names(self) -> tuple[str, ...]:
        return ("output",)

    def lower(self, context: Lowering, data: Value, low: Value, high: Value) -> Value:
        return prim.stop_gradient(_dequantized(data, _range_from(low, high)))


def _calibrated_range(low: float | None, high: float | None, x: Value) -> _Range:
    if low is None or high is None:
        return _Range(prim.reduce_min(x, range(x.ndim)), prim.reduce_max(x, range(x.ndim)))
    return _Range(prim.constant(low, _FLOAT32), prim.constant(high, _FLOAT32))


class _Calibrated(_Conversion):
    out_type: Literal["auto", "int8", "uint8"] = "int8"
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def output_type(self) -> DType:
        if self.out_type != "auto":
            return np.dtype(self.out_type)
        is_calibrated = self.min_calib_range is not None and self.max_calib_range is not None
        return _UINT8 if is_calibrated and (self.min_calib_range or 0) >= 0 else _INT8

    def bounds(self, x: Value) -> _Range:
        return _calibrated_range(self.min_calib_range, self.max_calib_range, x)


class QuantizeV2(_Calibrated, name="_contrib_quantize_v2"):
    """`quantize` to the calibrated range if both its ends are given, and otherwise to the range of the data.

    The range's larger magnitude maps to 127.5 or 255.5. `out_type="auto"` is uint8 for a calibrated range with no
    negative number, and otherwise int8. Data that already has the output's dtype passes unchanged, with the calibrated
    range or one that makes a level worth 1.
    """

    def data_types(self) -> tuple[str, ...]:
        return "float32", self.output_type().name

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        dtype = self.output_type()
        top = _top(dtype) + 0.5
        if data.dtype == _FLOAT32:
            return _quantized(data, self.bounds(data), dtype, top)
        return _outputs(data, *self.bounds(prim.constant([0 if dtype == _UINT8 else -top, top], _FLOAT32)))


class Requantize(_Calibrated, name="_contrib_requantize"):
    """`quantize` int32 levels, the largest of which stands for the larger magnitude of `min_range` and `max_range`.

    The new range, and `out_type="auto"`, are chosen as in `quantize_v2`.
    """

    inputs = ("data", "min_range", "max_range")

    def data_types(self) -> tuple[str, ...]:
        return ("int32",)

    def lower(self, context: Lowering, data: Value, low: Value, high: Value) -> list[Value]:
        x, dtype = _dequantized(data, _range_from(low, high)), self.output_type()
        return _quantized(x, self.bounds(x), dtype, _top(dtype))


class QuantizeAsymmetric(_Conversion, name="_contrib_quantize_asym"):
    """Round `data * scale + shift` to uint8. `scale` and `shift`, the other outputs, map a range to 0 and 255.

    That is the calibrated range if both its ends are given, and otherwise the range of the data.
    """

    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def output_type(self) -> DType:
        return _UINT8

    def output_names(self) -> tuple[str, ...]:
        return "output", "scale", "shift"

    def lower(self, context: Lowering, data: Value) -> list[Value]:
        bounds = _calibrated_range(self.min_calib_range, self.max_calib_range, data)
        scale = 255 / prim.select(prim.equal(*bounds), 1, bounds.high - bounds.low)
        return _outputs(_rounded((data - bounds.low) * scale, _UINT8), scale, -bounds.low * scale)


def _divergences(histogram: Value, levels: int) -> Value:
    """For each centred run of at least `levels` bins, shortest first, what is lost by merging it into `levels`."""
    bins = histogram.shape[0]
    candidates = bins // 2 + 1 - levels // 2
    r = Routine("entropy calibration", parallel=candidates)
    counts, result = r.input(histogram), r.output((candidates,), np.float64)
    exact, merged = r.scratch((bins,), np.float64), r.scratch((bins,), np.float64)
    size = r.now((r.index + levels // 2) * 2 + 1)
    start, width = r.now((scalar(bins) - size) / 2), r.now(size / levels)

    def count_of(condition: expr.Expr) -> expr.Expr:
        return expr.cast(condition, np.float64)

    with r.loop(bins) as j:  # The tails are clipped into the end bins.
        place = r.now(expr.apply("minimum", expr.apply("maximum", j - start, 0), size - 1))
        exact[place] = exact[place] + counts[j]
    with r.loop(levels) as level:
        # The first bin counts as part of the tail, as in MXNet, and the last level takes the bins that are left over.
        first, stop = r.now(level * width), r.now(expr.select(level < levels - 1, (level + 1) * width, size))
        mass, filled = r.variable(0, np.float64), r.variable(0, np.float64)
        with r.loop(expr.apply("maximum", first, 1), stop) as k:
            mass.set(mass.get() + counts[start + k])
            filled.set(filled.get() + count_of(counts[start + k] > 0))
        with r.loop(first, stop) as k, r.when((exact[k] > 0) & (filled.get() > 0)):
            merged[k] = mass.get() / filled.get()

    for shares in (exact, merged):
        total, filled = r.variable(0, np.float64), r.variable(0, np.float64)
        with r.loop(size) as k:
            total.set(total.get() + shares[k])
            filled.set(filled.get() + count_of(shares[k] > 0))
        levy = r.now(_SMOOTHING * (scalar(size, np.float64) - filled.get()) / filled.get())
        with r.loop(size) as k:
            shares[k] = expr.select(shares[k] > 0, shares[k] - levy, _SMOOTHING) / total.get()
    with r.loop(size) as k:
        result[r.index] = result[r.index] + exact[k] * expr.apply("log", exact[k] / merged[k])
    (found,) = r.results()
    return prim.select(prim.absolute(found) < math.inf, found, math.inf)


class CalibrateEntropy(Operator, name="_contrib_calibrate_entropy"):
    """The threshold at which clipping and quantizing a distribution loses least, and that Kullback-Leibler divergence.

    `hist` has an odd number of bins, centred on 0, and `hist_edges` has their edges. `num_quantized_bins` is odd too.
    """

    num_quantized_bins: Count = 255

    inputs = ("hist", "hist_edges")
    floats_only = True

    def check(self) -> None:
        if self.num_quantized_bins % 2 == 0:
            raise OperatorError(
                f"num_quantized_bins is {self.num_quantized_bins}, but must be odd to have a level at 0"
            )

    def output_names(self) -> tuple[str, ...]:
        return "threshold", "divergence"

    def infer_shapes(self, shapes: Shapes) -> None:
        (bins,) = shapes.of_rank("hist", 1)
        if differ(bins // 2 * 2 + 1, bins) or exceeds(self.num_quantized_bins, bins):
            raise OperatorError(f"hist has {bins} bins; give it an odd number, no fewer than num_quantized_bins")
        shapes["hist_edges"], shapes["threshold"], shapes["divergence"] = (bins + 1,), (1,), (1,)

    def lower(self, context: Lowering, hist: Value, hist_edges: Value) -> list[Value]:
        divergences = _divergences(prim.stop_gradient(prim.cast(hist, np.float64)), self.num_quantized_bins)
        least = prim.reduce_min(divergences, [0], keepdims=True)
        edge = first_position_of(least, divergences, [0]) + (hist.shape[0] // 2 + self.num_quantized_bins // 2 + 1)
        return [prim.stop_gradient(x) for x in (indexing.take(hist_edges, edge, 0), prim.cast(least, hist.dtype))]
