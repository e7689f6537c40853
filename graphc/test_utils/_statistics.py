"""Checking random generators. Each `generator(n)` returns `n` samples."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from graphc._exceptions import BadValueError
from graphc.test_utils._comparing import to_numpy

Generator: TypeAlias = Callable[[int], Any]


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list[Any], list[float]]:
    """Intervals of equal probability, from a quantile function, and those probabilities."""
    return list(pairwise(ppf(i / nbuckets) for i in range(nbuckets + 1))), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the samples' mean is within three standard errors of `mu`."""
    return bool(abs(to_numpy(generator(nsamples)).mean(dtype=np.float64) - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the samples' variance is within three standard errors of `sigma**2`, as judged for a normal law."""
    variance = to_numpy(generator(nsamples)).var(dtype=np.float64, ddof=1)
    return bool(abs(variance - sigma**2) < 3 * sigma**2 * math.sqrt(2 / (nsamples - 1)))


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, Any, Any]:
    """Pearson's test: the p-value, and the observed and expected counts. Buckets are values, or `(low, high)`."""
    if len(buckets) != len(probs) or len(probs) < 2:
        raise BadValueError(f"Give two or more buckets, each with a probability, not {len(buckets)} and {len(probs)}.")
    samples = np.sort(to_numpy(generator(nsamples)), axis=None)
    is_range = isinstance(buckets[0], tuple | list)
    lows, highs = zip(*buckets, strict=True) if is_range else (buckets, buckets)
    observed = np.searchsorted(samples, highs, "left" if is_range else "right") - np.searchsorted(samples, lows)
    expected = nsamples * np.array(probs, np.float64)
    return _chi_square_tail(float(((observed - expected) ** 2 / expected).sum()), len(probs) - 1), observed, expected


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """The upper incomplete gamma function, which at whole and half orders is a finite sum."""
    x, odd = statistic / 2, freedom % 2
    if x <= 0:
        return 1.0
    orders = (k + odd / 2 for k in range(freedom // 2))
    return odd * math.erfc(math.sqrt(x)) + sum(math.exp(a * math.log(x) - x - math.lgamma(a + 1)) for a in orders)


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Assert that the share `success_rate` of `nrepeat` chi-square tests have a p-value above `alpha`; return them."""
    values = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(value > alpha for value in values) < nrepeat * success_rate:
        raise AssertionError(f"The samples do not follow the probabilities {list(probs)}: the p-values are {values}.")
    return values
