"""Quasi-random points, from scipy."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc import _seeds
from graphc import ndarray as nd
from graphc._exceptions import UnsupportedError
from graphc.context import Context


class Sobol:
    """Points of the Sobol sequence, which fill the unit cube of `dimension` axes more evenly than random ones.

    `scramble` randomizes the sequence and keeps its evenness. Without a `seed`, that follows `mx.random.seed`.
    """

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        try:
            from scipy.stats import qmc
        except ImportError:
            raise UnsupportedError("mx.random.Sobol needs scipy; run `pip install scipy`.") from None
        entropy = _seeds.next_key().view(np.uint64) if seed is None and scramble else seed
        self.dimension = dimension
        self._engine: Any = qmc.Sobol(dimension, scramble=scramble, seed=np.random.default_rng(entropy))

    def draw(self, count: int = 1, dtype: DTypeLike = np.float32, ctx: Context | None = None) -> nd.NDArray:
        """The next `count` points as rows, in [0, 1). They are most even where `count` is a power of two."""
        points = self._engine.random(count).astype(dtype)
        return nd.array(np.minimum(points, 1 - np.finfo(points.dtype).epsneg), ctx, points.dtype)

    def skip(self, count: int) -> None:
        """Pass over the next `count` points."""
        if count:
            self._engine.fast_forward(count)

    def reset(self) -> None:
        """Start again from the first point."""
        self._engine.reset()
