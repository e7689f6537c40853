"""Rounding weights so that a layer's outputs change least, rather than each weight.

A filter's weights are rounded in turn, and those still to come make up for each error as far as their inputs are
correlated with its input (the method of GPTQ, by Frantar and others). The bias takes the mean of what remains.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphc.quantization._graph import Array, setting
from graphc.quantization._layers import Layer

_BLOCK = 160  # Correlations are kept only within runs of this many inputs, which bounds memory and time.
_ROWS = 512  # Sampled from each batch.
_DAMPING = 0.01


class Moments:
    """The means and products of the inputs that a layer's filters see."""

    def __init__(self, layer: Layer, weight_shape: tuple[int, ...]) -> None:
        self._layer, self._random = layer, np.random.default_rng(0)
        self._kernel = weight_shape[1:-1] if layer.has_channels_last else weight_shape[2:]
        self._groups = setting(layer.node, "num_group", setting(layer.node, "group", 1))
        self._inputs = math.prod(weight_shape) // weight_shape[layer.weight_axis]
        self._blocks = math.ceil(self._inputs / _BLOCK)
        self._width = math.ceil(self._inputs / self._blocks)
        self.count = 0
        self._sums = np.zeros((self._groups, self._blocks, self._width))
        self._products = np.zeros((*self._sums.shape, self._width), np.float32)
        self._origin: Array | None = None  # Near the mean, so that float32 loses nothing to a large one.

    def add(self, x: Array) -> None:
        rows = self._in_blocks(self._rows(x).reshape(-1, self._groups, self._inputs).swapaxes(0, 1))
        if self._origin is None:
            self._origin = rows.mean(-1, keepdims=True)
        rows -= self._origin
        self.count += rows.shape[-1]
        self._sums += rows.sum(-1)
        self._products += rows @ rows.swapaxes(-1, -2)

    def _rows(self, x: Array) -> Array:
        """A sample of the feature vectors, or of the patches as (channels, *kernel)."""
        layer, rank = self._layer, len(self._kernel)
        if layer.kind == "dense":
            x = x.reshape(-1, self._inputs)
        else:  # A stride only picks among the patches, so it can be left out.
            gaps = setting(layer.node, "dilate") or setting(layer.node, "dilations") or [1] * rank
            spans = [(n - 1) * gap + 1 for n, gap in zip(self._kernel, gaps, strict=True)]
            x = np.moveaxis(x, -1 if layer.has_channels_last else 1, -1)
            if any(map(any, padding := layer.padding(spans))):
                x = np.pad(x, [(0, 0), *padding, (0, 0)])
            spaced: Any = ..., *(slice(None, None, gap) for gap in gaps)
            x = sliding_window_view(x, spans, tuple(range(1, rank + 1)))[spaced]
        count = math.prod(places := x.shape[: rank + 1])
        chosen = np.sort(self._random.choice(count, min(count, _ROWS), replace=False))
        return np.asarray(x[np.unravel_index(chosen, places)])

    def _in_blocks(self, x: Array) -> Array:
        """From (groups, n, inputs) to (groups, blocks, width, n)."""
        blocks = np.zeros((self._groups, self._blocks * self._width, x.shape[1]), x.dtype)
        blocks[:, : self._inputs] = x.swapaxes(1, 2)
        return blocks.reshape(self._groups, self._blocks, self._width, -1)

    def rounded(self, exact: Array, top: int) -> tuple[Array, Array]:
        """Whole levels for `exact`, which is (channels, ...), and by how much each channel's mean then falls short."""
        assert self._origin is not None
        is_turned = self._layer.has_channels_last
        exact = np.moveaxis(exact, -1, 1) if is_turned else exact
        weights = self._in_blocks(exact.reshape(self._groups, -1, self._inputs).astype(np.float32))
        means = self._sums / self.count + self._origin[..., 0]
        shares = self._shares(means).astype(np.float32)
        levels, errors = np.empty_like(weights), np.empty_like(weights)
        for i in range(self._width):
            wanted = weights[..., i, :] + (shares[..., i, None, :i] @ errors[..., :i, :])[..., 0, :]
            levels[..., i, :] = np.rint(wanted).clip(-top, top)
            errors[..., i, :] = weights[..., i, :] - levels[..., i, :]
        shortfall = np.einsum("gbi,gbio->go", means, errors).ravel()
        levels = (
            levels.reshape(self._groups, -1, levels.shape[-1])[:, : self._inputs].swapaxes(1, 2).reshape(exact.shape)
        )
        return np.moveaxis(levels, 1, -1) if is_turned else levels, shortfall

    def _shares(self, means: Array) -> Array:
        """How much of each earlier weight's error a weight takes on: `U.T` of the inputs' products as `U @ D @ U.T`."""
        offsets, products = self._sums / self.count, self._products.astype(np.float64) / self.count
        if not self._layer.takes_bias:  # Otherwise the bias makes up for the mean.
            products += means[..., None] * means[..., None, :]
        # Correlations that few samples suggest are mostly chance, so they are trusted less.
        diagonal = np.einsum("...ii->...i", products)
        diagonal += diagonal * self._width / self.count + _DAMPING * diagonal.mean(-1, keepdims=True) + 1e-30
        products -= offsets[..., None] * offsets[..., None, :]
        upper = np.linalg.cholesky(products[..., ::-1, ::-1])[..., ::-1, ::-1]
        return np.asarray((upper / np.einsum("...ii->...i", upper)[..., None, :]).swapaxes(-1, -2))
