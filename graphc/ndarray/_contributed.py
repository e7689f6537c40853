"""The functions of `mx.nd.contrib` that are made of other operators."""

import math

import numpy as np

from graphc.context import Context
from graphc.ndarray._array import NDArray
from graphc.ndarray.random import uniform


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN and 0 elsewhere, in the dtype of `data`."""
    return data != data  # noqa: PLR0124


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite and 0 elsewhere, in the dtype of `data`."""
    return data.zeros_like() if np.dtype(data.dtype).kind in "biu" else abs(data) == math.inf


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither infinite nor NaN and 0 elsewhere, in the dtype of `data`."""
    return data.ones_like() if np.dtype(data.dtype).kind in "biu" else abs(data) < math.inf


def rand_zipfian(
    true_classes: NDArray, num_sampled: int, range_max: int, ctx: Context | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Draw classes below `range_max`, with replacement. The chance of `k` is in proportion to `log((k + 2) / (k + 1))`.

    Return them as int64, then how often each of `true_classes` is expected in such a draw, then the same for them.
    """
    span = math.log(range_max + 1)
    drawn = (uniform(0, span, num_sampled, "float64", ctx).exp() - 1).astype("int64") % range_max

    def expected(classes: NDArray) -> NDArray:
        counts: NDArray = (1 / (classes.as_in_context(drawn.context).astype("float64") + 1)).log1p()
        return counts * (num_sampled / span)

    return drawn, expected(true_classes), expected(drawn)
