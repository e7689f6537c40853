"""Symbols of random numbers, drawn anew on each forward and repeatable after `mx.random.seed`.

A distribution's parameters are numbers, or symbols of one shape; then `shape` samples are drawn for each element, and
a parameter outside its range gives NaN. `NAME_like(data, ...)` draws a tensor with the shape and dtype of `data`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from graphc._ops import REGISTRY
from graphc._ops.random_operators import like_functions, rate_of
from graphc.symbol._generated import function_for
from graphc.symbol._symbol import Symbol

_Shape: TypeAlias = int | Sequence[int]

__all__ = [
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "shuffle",
    "uniform",
]
__all__.extend(like_functions())


def __getattr__(name: str) -> Callable[..., Symbol]:
    if name not in like_functions():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function_for(f"_random_{name}")


def __dir__() -> list[str]:
    return sorted(__all__)


def _draw(
    distribution: str, parameters: Mapping[str, Any], shape: _Shape | None, dtype: DTypeLike | None, **kwargs: Any
) -> Symbol:
    kwargs |= {key: value for key, value in (("shape", shape), ("dtype", dtype)) if value is not None}
    symbols = [x for x in parameters.values() if isinstance(x, Symbol)]
    if not symbols or f"_sample_{distribution}" not in REGISTRY:
        return function_for(f"_random_{distribution}")(**parameters, **kwargs)
    if len(symbols) < len(parameters):
        raise TypeError(f"{' and '.join(parameters)} must both be symbols or both be numbers.")
    return function_for(f"_sample_{distribution}")(*symbols, **kwargs)


def uniform(
    low: float | Symbol = 0,
    high: float | Symbol = 1,
    shape: _Shape | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> Symbol:
    """Numbers spread evenly from `low` up to, but not including, `high`."""
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, **kwargs)


def normal(
    loc: float | Symbol = 0,
    scale: float | Symbol = 1,
    shape: _Shape | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> Symbol:
    """Normally distributed numbers with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, **kwargs)


def randn(*shape: int, **kwargs: Any) -> Symbol:
    """`normal`, with the shape spelt out as arguments."""
    return normal(shape=shape or None, **kwargs)


def exponential(
    scale: float | Symbol = 1, shape: _Shape | None = None, dtype: DTypeLike | None = None, **kwargs: Any
) -> Symbol:
    """Exponentially distributed numbers with the mean `scale`."""
    return _draw("exponential", {"lam": rate_of(scale)}, shape, dtype, **kwargs)


def gamma(
    alpha: float | Symbol = 1,
    beta: float | Symbol = 1,
    shape: _Shape | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> Symbol:
    """Gamma-distributed numbers with the shape parameter `alpha` and the scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, **kwargs)


def poisson(
    lam: float | Symbol = 1, shape: _Shape | None = None, dtype: DTypeLike | None = None, **kwargs: Any
) -> Symbol:
    """Poisson-distributed counts with the mean `lam`, as floats."""
    return _draw("poisson", {"lam": lam}, shape, dtype, **kwargs)


def negative_binomial(
    k: float | Symbol = 1,
    p: float | Symbol = 1,
    shape: _Shape | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> Symbol:
    """How many trials fail before `k` have succeeded, when each succeeds with the chance `p`, as floats."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, **kwargs)


def generalized_negative_binomial(
    mu: float | Symbol = 1,
    alpha: float | Symbol = 1,
    shape: _Shape | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> Symbol:
    """Negative binomial counts with the mean `mu` and the variance `mu + alpha * mu ** 2`, as floats."""
    return _draw("generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, **kwargs)


def randint(low: int, high: int, shape: _Shape | None = None, dtype: DTypeLike | None = None, **kwargs: Any) -> Symbol:
    """Whole numbers from `low` up to, but not including, `high`. They are int32 by default."""
    return _draw("randint", {"low": low, "high": high}, shape, dtype, **kwargs)


def multinomial(
    data: Symbol, shape: _Shape | None = None, get_prob: bool = True, dtype: DTypeLike = "int32", **kwargs: Any
) -> Symbol:
    """`shape` indices from each row of probabilities, and with `get_prob` the logarithms of their probabilities too."""
    kwargs |= {} if shape is None else {"shape": shape}
    return function_for("_sample_multinomial")(data, get_prob=get_prob, dtype=dtype, **kwargs)


def shuffle(data: Symbol, **kwargs: Any) -> Symbol:
    """`data` in a random order along its first axis."""
    return function_for("_shuffle")(data, **kwargs)
