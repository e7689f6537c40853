"""Winograd's minimal filtering along one axis, as expressions.

Correlating with a filter is the transpose of multiplying by a polynomial, and polynomials multiply pointwise once they
are evaluated. So `points` products give `points - taps + 1` outputs:

    outputs = combine(spread(inputs) * scales * evaluate(filter))

The points are 0, pairs of opposite numbers, and infinity. A pair shares its even and its odd terms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphc_kernels.expr import Expr, apply

# Their powers are exact in float32. Six points then round twice as badly as a direct sum; with 1 and 2, five times.
_POSITIVE_POINTS = {1: (), 4: (1.0,), 6: (11 / 16, 23 / 16)}


@dataclass(frozen=True)
class Filtering:
    points: int
    taps: int

    @classmethod
    def all_for(cls, taps: int) -> list[Filtering]:
        return [cls(1, 1)] if taps == 1 else [cls(points, taps) for points in _POSITIVE_POINTS if points > taps]

    @property
    def outputs(self) -> int:
        return self.points - self.taps + 1

    @property
    def _finite(self) -> list[float]:
        return [0.0, *(sign * p for p in _POSITIVE_POINTS[self.points] for sign in (1, -1))][: self.points - 1]

    @property
    def scales(self) -> list[float]:
        return [*(1 / math.prod(p - q for q in self._finite if q != p) for p in self._finite), 1.0]

    def powers(self, count: int) -> list[list[float]]:
        """The matrix that evaluates a polynomial with `count` coefficients at each point."""
        return [*([p**n for n in range(count)] for p in self._finite), [0.0] * (count - 1) + [1.0]]

    def evaluate(self, coefficients: Sequence[Expr]) -> list[Expr]:
        return _by_pairs(self.powers(len(coefficients)), coefficients)

    def spread(self, inputs: Sequence[Expr]) -> list[Expr]:
        """Each row is the polynomial that is zero at all the other points."""
        roots = ([q for q in self._finite if q != p] for p in (*self._finite, math.inf))
        return _by_pairs([np.polynomial.polynomial.polyfromroots(x).tolist() for x in roots], inputs)

    def combine(self, products: Sequence[Expr], count: int) -> list[Expr]:
        """The transpose of `evaluate`."""
        powers, pairs = self.powers(count), range(1, self.points - 1, 2)
        ends = dict.fromkeys([0, self.points - 1])
        paired = [[products[i] + products[i + 1] for i in pairs], [products[i] - products[i + 1] for i in pairs]]
        return [
            _linear([powers[i][n] for i in (*ends, *pairs)], [*(products[i] for i in ends), *paired[n % 2]])
            for n in range(count)
        ]


def _by_pairs(matrix: Sequence[Sequence[float]], values: Sequence[Expr]) -> list[Expr]:
    """The rows of opposite points have the same terms, half of them with the other sign."""
    results = [_linear(row, values) if i in (0, len(matrix) - 1) else values[0] for i, row in enumerate(matrix)]
    for i in range(1, len(matrix) - 1, 2):
        plus, minus = np.array(matrix[i]), np.array(matrix[i + 1])
        common, opposite = (plus + minus) / 2, (plus - minus) / 2
        factor = float(opposite[np.flatnonzero(opposite)[-1]])
        parts = _linear(common.tolist(), values), _linear((opposite / factor).tolist(), values)
        results[i : i + 2] = _linear([1, factor], parts), _linear([1, -factor], parts)
    return results


def _linear(factors: Sequence[float], values: Sequence[Expr]) -> Expr:
    terms = [(factor, value) for factor, value in zip(factors, values, strict=False) if factor]
    (factor, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    total = total if factor == 1 else total * factor
    for factor, value in others:
        total = total + value if factor == 1 else total - value if factor == -1 else apply("fma", value, factor, total)
    return total
