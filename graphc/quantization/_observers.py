"""Choosing a tensor's range from the values that it took, in one pass and in fixed memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc.quantization._graph import Array

if TYPE_CHECKING:
    from graphc.quantization._settings import Settings

Range: TypeAlias = tuple[float, float]

_BINS = 1 << 16
_CHUNK = 1 << 16  # bincount widens its input to 64 bits, which should stay in cache.
_ENTROPY_BINS = 4097
_TRIALS = np.geomspace(1, 1 / 256, 161)


class Observer:
    """Its histogram has a bin for each value of a float32's upper 16 bits.

    So bins are under 1% wide at every magnitude, no outlier coarsens them, and the order of batches is no matter.
    """

    def __init__(self, name: str, settings: "Settings") -> None:
        self.name, self.settings, self.batches = name, settings, 0
        self.extremes, self.average = (0.0, 0.0), np.zeros(2)
        self._counts = None if settings.observer in ("minmax", "moving_average") else np.zeros(_BINS, np.int64)

    def add(self, x: Array) -> None:
        low, high = float(x.min()), float(x.max())
        if not np.isfinite([low, high]).all():
            raise BadValueError(f"{self.name!r} holds NaN or infinity; check the data, or exclude the layers there.")
        self.batches += 1
        self.extremes = min(self.extremes[0], low), max(self.extremes[1], high)
        self.average += max(1 / self.batches, 1 - self.settings.momentum) * ((low, high) - self.average)
        if self._counts is not None:
            bits = np.ascontiguousarray(x, np.float32).reshape(-1).view(np.uint32)
            for start in range(0, bits.size, _CHUNK):
                self._counts += np.bincount(bits[start : start + _CHUNK] >> 16, minlength=_BINS)

    def range(self) -> Range:
        """It includes 0."""
        if max(map(abs, self.extremes)) < 1e-30:
            return self.extremes
        low, high = OBSERVERS[self.settings.observer](self)
        return float(np.clip(low, self.extremes[0], 0)), float(np.clip(high, 0, self.extremes[1]))

    def histogram(self) -> tuple[Array, Array, Array]:
        """The lower ends, upper ends and counts of the filled bins, in order. Zeros, which are exact, are left out."""
        assert self._counts is not None
        keys = np.flatnonzero(self._counts).astype(np.uint32)
        keys = keys[keys & 0x7FFF != 0]
        ends = np.sort(np.stack([keys << 16, keys << 16 | 0xFFFF]).view(np.float32).astype(np.float64), axis=0)
        order = np.argsort(ends[0])
        lower, upper = np.clip(ends[:, order], *self.extremes)
        return lower, upper, self._counts[keys[order]]

    def distribution(self) -> tuple[Array, Array]:
        """Points, and how many values lie below each."""
        lower, upper, counts = self.histogram()
        total = np.cumsum(counts)
        return np.stack([lower, upper], 1).ravel(), np.stack([total - counts, total], 1).ravel()


def _percentiles(observer: Observer, percentile: float) -> Range:
    (points, below), share = observer.distribution(), percentile / 100
    low, high = np.interp([(1 - share) * below[-1], share * below[-1]], below, points)
    return low, high


def _entropy(observer: Observer) -> Range:
    low, high = observer.extremes
    edges = np.linspace(-1, 1, _ENTROPY_BINS + 1) * max(-low, high)
    counts = np.diff(np.interp(edges, *observer.distribution()))
    is_one_sided = observer.settings.activations == "uint8" and 0 in (low, high)
    hist, hist_edges = (nd.array(x, dtype=np.float64) for x in (counts, edges))
    threshold = nd.contrib.calibrate_entropy(hist, hist_edges, 511 if is_one_sided else 255)[0].asscalar()
    # The divergence is also small where nearly everything is clipped into one bin.
    threshold = max(threshold, *map(abs, _percentiles(observer, 99)))
    return -threshold, threshold


def _least_squared_error(observer: Observer) -> Range:
    lower, upper, counts = observer.histogram()
    x, is_symmetric = (lower + upper) / 2, observer.settings.activations == "int8"

    def best(low: Array, high: Array) -> Range:
        low, high = np.broadcast_arrays(low[:, None], high[:, None])
        rounding = np.minimum(((high - low) / 255) ** 2 / 12, x**2)  # What is far below a step becomes 0.
        trial = np.argmin((rounding + (x - np.clip(x, low, high)) ** 2) @ counts)
        return low[trial, 0], high[trial, 0]

    least, greatest = observer.extremes
    if is_symmetric:
        return best(*np.outer([-1, 1], max(-least, greatest) * _TRIALS))
    low, high = least, greatest
    for _ in range(2):
        low, high = best(np.array([low]), greatest * _TRIALS)
        low, high = best(least * _TRIALS, np.array([high]))
    return low, high


OBSERVERS: dict[str, Callable[[Observer], Range]] = {
    "minmax": lambda observer: observer.extremes,
    "moving_average": lambda observer: (observer.average[0], observer.average[1]),
    "percentile": lambda observer: _percentiles(observer, observer.settings.percentile),
    "entropy": _entropy,
    "mse": _least_squared_error,
}
