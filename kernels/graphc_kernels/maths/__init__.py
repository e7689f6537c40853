"""Elementary functions and float16 conversion, as branch-free expressions of the basic operations.

NaN, infinities and signed zeros are treated as in C99. These are the largest errors found, in ULP, on random and edge
arguments against a wider float type, subnormal results included. The tests hold each function to its bound.

| | float32 | float64 | bound |
|---|---|---|---|
| log2, log10 | 0.5 | 0.5 | 1 |
| cbrt | 0.8 | 0.8 | 1 |
| exp, expm1, log, log1p, pow, erf, hypot, arccos | 1.3 | 1.2 | 2 |
| sin, cos, arctan, sinh, cosh, tanh | 1.6 | 1.5 | 2 |
| arcsin, arcsinh, arccosh, arctanh | 2.3 | 2.1 | 3 |
| tan, erfinv | 3.3 | 2.7 | 4 |
| gamma, lgamma | 0.5 | 5.5 | 8 |

lgamma has zeros among the negative numbers, so there a ULP is at least that of 1.
`one_plus_erf` is within 2e-7 of its value, and exactly 0 or 2 far from zero.
The errors are with `fma` fused, and the bounds hold without it too.

No step relies on its being fused, or on a product and a sum staying apart. Sums must not be reordered.
"""

from __future__ import annotations

from collections.abc import Callable

from graphc_kernels.expr import Expr
from graphc_kernels.maths import exponentials, special, trigonometry
from graphc_kernels.maths.halves import half_to_float, to_half
from graphc_kernels.maths.rounding import as_level
from graphc_kernels.philox import philox

__all__ = ["as_level", "expand", "half_to_float", "to_half"]

_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "log": exponentials.log,
    "log1p": exponentials.log1p,
    "log2": exponentials.log2,
    "log10": exponentials.log10,
    "pow": exponentials.power,
    "cbrt": exponentials.cbrt,
    "hypot": exponentials.hypot,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "arcsinh": exponentials.arcsinh,
    "arccosh": exponentials.arccosh,
    "arctanh": exponentials.arctanh,
    "erf": exponentials.erf,
    "one_plus_erf": exponentials.one_plus_erf,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "arcsin": trigonometry.arcsin,
    "arccos": trigonometry.arccos,
    "arctan": trigonometry.arctan,
    "gamma": special.gamma,
    "lgamma": special.lgamma,
    "erfinv": special.erfinv,
    "philox": philox,
}


def expand(expr: Expr) -> Expr:
    """`expr` in basic operations if it is an elementary function or philox, and otherwise itself."""
    function = _EXPANSIONS.get(expr.op)
    return function(*expr.operands) if function else expr
