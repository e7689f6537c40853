"""Fit the polynomials of `graphc_kernels.maths` and write `graphc_kernels/maths/polynomials.py`.

Run it with mpmath installed. Each fit minimizes the largest weighted error, by Remez's exchange on a fine grid. The
weight turns an error of the polynomial into an error of the function that it serves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

GRID_POINTS = 1000
EXCHANGES = 20
TURN_BITS = 1216  # Enough to reduce the largest float64.

Function = Callable[[Any], Any]


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    function: Function
    weight: Function
    sizes: dict[str, tuple[int, float, float]]
    """For each dtype: the number of coefficients, and the ends of the interval."""


def of_square(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def both(single: int, double: int, low: float, high: float) -> dict[str, tuple[int, float, float]]:
    return {"float32": (single, low, high), "float64": (double, low, high)}


def odd(name: str, spelling: str, function: Function, sizes: dict[str, tuple[int, float, float]]) -> Fit:
    rest, weight = of_square(lambda x: (function(x) - x) / x**3), of_square(lambda x: x**3 / function(x))
    return Fit(name, f"{spelling}(x) = x + x^3 P(x^2)", rest, weight, sizes)


def erfinv(name: str, variable: str, w_of: Function, sizes: dict[str, tuple[int, float, float]]) -> Fit:
    @cache
    def ratio(t: Any) -> Any:
        x = mp.sqrt(-mp.expm1(-w_of(t)))
        return mp.erfinv(x) / x

    return Fit(name, f"erfinv(x) = x P({variable}), where w = -log(1 - x^2)", ratio, lambda t: 1 / ratio(t), sizes)


EIGHTH_TURN = 0.7854
HALF_LN2 = 0.3467  # A little over, since the reduction itself rounds.
RATIO_SQUARED = 0.02944  # The largest ((m - 1) / (m + 1))^2 for m between sqrt(1/2) and sqrt(2).
ATANH = of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3)

FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        both(5, 11, -HALF_LN2, HALF_LN2),
    ),
    Fit("EXP2", "2^r = 1 + r P(r)", lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r, both(5, 11, -0.5, 0.5)),
    Fit("ATANH", "2 atanh(s) = 2 s + s^3 P(s^2)", ATANH, lambda z: z / 2, both(3, 7, 0, RATIO_SQUARED)),
    Fit(
        "ATANH_FOR_SINGLE_POW",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        ATANH,
        lambda z: z / 2,
        {"float64": (4, 0, RATIO_SQUARED)},
    ),
    Fit(
        "ATANH_FOR_DOUBLE_POW",
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda z: (ATANH(z) - mp.mpf(2) / 3) / z,
        lambda z: z**2 / 2,
        {"float64": (8, 0, RATIO_SQUARED)},
    ),
    odd("TANH", "tanh", mp.tanh, both(5, 12, 0, 0.6875**2)),
    Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        both(7, 12, 0, 1),
    ),
    Fit(
        "LOG2_ERFC",
        "erfc(1 + t) = 2^P(t)",
        lambda t: mp.log(mp.erfc(1 + t), 2),
        lambda t: mp.erfc(1 + t),
        {"float32": (7, 0, 3), "float64": (18, 0, 5)},
    ),
    Fit(
        "ROUGH_LOG2_ERFC",
        "erfc(t) = 2^(t P(t))",
        lambda t: mp.log(mp.erfc(t), 2) / t,
        lambda t: t * mp.erfc(t),
        {"float32": (8, 0, 4)},
    ),
    odd("SINH", "sinh", mp.sinh, both(3, 7, 0, 1)),
    odd("SIN", "sin", mp.sin, both(3, 6, 0, EIGHTH_TURN**2)),
    Fit(
        "COS",
        "cos(x) = 1 - x^2 / 2 + x^4 P(x^2)",
        of_square(lambda x: (mp.cos(x) - 1 + x**2 / 2) / x**4),
        of_square(lambda x: x**4 / mp.cos(x)),
        both(3, 6, 0, EIGHTH_TURN**2),
    ),
    odd("ARCSIN", "arcsin", mp.asin, both(5, 12, 0, 0.25)),
    odd("ARCTAN", "arctan", mp.atan, both(8, 20, 0, 1)),
    Fit(
        "LGAMMA",
        "lgamma(2 + t) = t P(t)",
        lambda t: mp.loggamma(2 + t) / t,
        lambda t: t / mp.loggamma(2 + t),
        {"float64": (19, -0.5, 0.5)},
    ),
    Fit(
        "STIRLING",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        of_square(lambda r: (mp.loggamma(1 / r) + (1 / r - 0.5) * mp.log(r) + 1 / r - mp.log(2 * mp.pi) / 2) / r),
        mp.sqrt,
        {"float64": (6, 0, 8.5**-2)},
    ),
    erfinv("ERFINV", "w - 3", lambda t: t + 3, {"float32": (11, -3, 3.25), "float64": (25, -3, 3.25)}),
    erfinv("ERFINV_TAIL", "sqrt(w) - 3.25", lambda t: (t + 3.25) ** 2, both(9, 21, -0.75, 0.75)),
    erfinv("ERFINV_FAR_TAIL", "sqrt(w) - 5", lambda t: (t + 5) ** 2, {"float64": (18, -1, 1.01)}),
]


def minimax(fit: Fit, count: int, low: float, high: float) -> tuple[list[Any], Any]:
    """`count` coefficients, lowest power first, and the largest weighted error."""
    angles = ((k + 0.5) * mp.pi / GRID_POINTS for k in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    wanted, weights = [fit.function(x) for x in grid], [fit.weight(x) for x in grid]
    chosen = [(2 * k + 1) * GRID_POINTS // (2 * count + 3) for k in range(count + 1)]
    for _ in range(EXCHANGES):
        rows = [[grid[i] ** n for n in range(count)] + [(-1) ** k / weights[i]] for k, i in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(rows, [wanted[i] for i in chosen])
        errors = [
            weight * (sum(c * x**n for n, c in enumerate(coefficients)) - y)
            for x, y, weight in zip(grid, wanted, weights, strict=True)
        ]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.001 * abs(level):
            return coefficients, max(sizes)
        runs = groupby(range(GRID_POINTS), [error > 0 for error in errors].__getitem__)
        chosen = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(chosen) > count + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)
    raise ArithmeticError(f"{fit.name} did not converge with {count} coefficients")


def main() -> None:
    mp.mp.dps = 80
    lines = ['"""Coefficients, lowest power first. Written by `kernels/fit_polynomials.py`: change that instead."""']
    for fit in FITS:
        lines += ["", f"# {fit.meaning}", f"{fit.name} = {{"]
        for dtype, (count, low, high) in fit.sizes.items():
            coefficients, error = minimax(fit, count, low, high)
            lines.append(f'    "{dtype}": (  # Within {float(error):.1e} on [{low:g}, {high:g}].')
            lines += [f"        {np.dtype(dtype).type(float(c))!s}," for c in coefficients]
            lines.append("    ),")
        lines.append("}")
    lines += ["", f"# The first {TURN_BITS} bits of 1 / (2 pi) after the point, in words of 64.", "INVERSE_TURN = ("]
    with mp.workprec(2 * TURN_BITS):
        bits = int(2**TURN_BITS / (2 * mp.pi))
    lines += [f"    0x{bits >> shift & (2**64 - 1):016X}," for shift in reversed(range(0, TURN_BITS, 64))] + [")"]
    (Path(__file__).parent / "graphc_kernels" / "maths" / "polynomials.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
