"""How far one result is from another."""

import numpy as np

from graphc._cli.files import Array


def deviation(expected: Array, found: Array) -> tuple[float, float]:
    """The largest difference, and the largest finite magnitude that is expected.

    NaN matches NaN, and an infinity itself. Another shape is an infinite difference.
    """
    x, y = expected.astype(np.float64), found.astype(np.float64)
    scale = float(np.abs(x[np.isfinite(x)]).max(initial=0))
    if x.shape != y.shape:
        return np.inf, scale
    differs = (x != y) & ~(np.isnan(x) & np.isnan(y))
    return float(np.nan_to_num(np.abs(x[differs] - y[differs]), nan=np.inf, posinf=np.inf).max(initial=0)), scale
