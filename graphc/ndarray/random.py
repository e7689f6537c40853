"""Random arrays, repeatable after `mx.random.seed`.

A distribution's parameters are numbers, or arrays of one shape; then `shape` samples are drawn for each element, and
a parameter outside its range gives NaN. `NAME_like(data, ...)` draws an array with the shape and dtype of `data`.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc._exceptions import BadValueError
from graphc._ir.dtypes import is_bfloat16
from graphc._ops.random_operators import LAWS, Law, Refill, like_functions, rate_of
from graphc.context import Context, _device_of, _usable
from graphc.ndarray import _eager
from graphc.ndarray._array import NDArray, numeric, wrap
from graphc.ndarray._creation import ShapeLike, as_shape, destination
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray._operators import function_for
from graphc_runtime import Tensor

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


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in like_functions():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function_for(f"_random_{name}")


def __dir__() -> list[str]:
    return sorted(__all__)


@functools.cache
def _refill(distribution: str) -> Refill:
    return Refill(distribution=distribution)


@functools.lru_cache(maxsize=256, typed=True)
def _columns(distribution: str, dtype: np.dtype[Any], **numbers: float) -> list[Tensor]:
    """Check a distribution's parameters, and return them as `Refill` takes them."""
    law = _eager.parse(LAWS[distribution].name, numbers | {"dtype": dtype})
    assert isinstance(law, Law)
    return [Tensor(np.array([[number]])) for number in law.parameters()]


def _draw(
    distribution: str,
    parameters: Mapping[str, Any],
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
    ctx: Context | None,
    out: NDArray | None,
    name: str | None = None,
) -> NDArray:
    """The numbers of `_random_NAME` or `_sample_NAME`, without compiling one of them for each shape and parameter."""
    arrays: list[Any] = [x._tensor if isinstance(x, NDArray) and x.ndim else numeric(x) for x in parameters.values()]
    leading = arrays[0].shape
    if any(x.shape != leading for x in arrays):
        shapes = " and ".join(str(x.shape) for x in arrays)
        raise BadValueError(f"The distribution's parameters have shapes {shapes}, not one.")
    if out is not None and dtype is not None and as_dtype(dtype) != out.dtype:
        raise BadValueError(f"out has dtype {np.dtype(out.dtype)}, but dtype is {as_dtype(dtype)}.")
    kind = as_dtype(dtype if out is None else out.dtype)
    if distribution != "randint" and is_bfloat16(kind):
        if out is not None:
            shape, ctx = out.shape[len(leading) :] if shape is None else shape, out.context
        rounded = _draw(distribution, parameters, shape, None, ctx, None).astype(kind)
        return rounded if out is None else rounded.copyto(out)
    if distribution != "randint" and kind.kind != "f":
        raise BadValueError(f"This distribution gives floats, not {kind}; for integers use randint.")
    if not leading:
        columns = _columns(distribution, kind, **dict(zip(parameters, (x.item() for x in arrays), strict=True)))
    elif distribution == "randint":
        raise BadValueError("randint takes its bounds as whole numbers, not as arrays.")
    else:
        columns = [
            (x if isinstance(x, Tensor) else Tensor.copy_of(x)).reshaped((math.prod(leading), 1)) for x in arrays
        ]
    if shape is None and out is not None:
        shape = out.shape[len(leading) :]
    each = () if shape is None else as_shape(shape)
    if ctx is None:
        ctx = next((x.context for x in parameters.values() if isinstance(x, NDArray)), None)
    # Its memory stands for the sizes, and is never read.
    like = Tensor(np.empty((math.prod(leading), math.prod(each)), kind))
    if out is None:
        ctx = _usable(ctx)
        (drawn,) = _eager.call(_refill(distribution), [like, *columns], device=_device_of(ctx))
        return wrap(drawn.reshaped(leading + each or (1,)), ctx)
    result = destination(leading + each or (1,), ctx, kind, out)
    (drawn,) = _eager.call(_refill(distribution), [like, *columns], device=_device_of(result._ctx))
    result[...] = wrap(drawn.reshaped(result.shape), result._ctx)
    return result


def uniform(
    low: float | NDArray = 0,
    high: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Numbers spread evenly from `low` up to, but not including, `high`."""
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, ctx, out, **kwargs)


def normal(
    loc: float | NDArray = 0,
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Normally distributed numbers with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out, **kwargs)


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the shape spelt out as arguments."""
    return normal(shape=shape or None, **kwargs)


def exponential(
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Exponentially distributed numbers with the mean `scale`."""
    return _draw("exponential", {"lam": rate_of(scale)}, shape, dtype, ctx, out, **kwargs)


def gamma(
    alpha: float | NDArray = 1,
    beta: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Gamma-distributed numbers with the shape parameter `alpha` and the scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out, **kwargs)


def poisson(
    lam: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Poisson-distributed counts with the mean `lam`, as floats."""
    return _draw("poisson", {"lam": lam}, shape, dtype, ctx, out, **kwargs)


def negative_binomial(
    k: float | NDArray = 1,
    p: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """How many trials fail before `k` have succeeded, when each succeeds with the chance `p`, as floats."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out, **kwargs)


def generalized_negative_binomial(
    mu: float | NDArray = 1,
    alpha: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Negative binomial counts with the mean `mu` and the variance `mu + alpha * mu ** 2`, as floats."""
    return _draw("generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, ctx, out, **kwargs)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Whole numbers from `low` up to, but not including, `high`. They are int32 by default."""
    dtype = np.int32 if dtype is None and out is None else dtype
    return _draw("randint", {"low": low, "high": high}, shape, dtype, ctx, out, **kwargs)


def multinomial(
    data: NDArray,
    shape: ShapeLike | None = None,
    get_prob: bool = False,
    out: Any = None,
    dtype: DTypeLike = "int32",
    **kwargs: Any,
) -> Any:
    """`shape` indices from each row of probabilities, and with `get_prob` the logarithms of their probabilities too."""
    return function_for("_sample_multinomial")(data, shape, get_prob, dtype, out, **kwargs)


def shuffle(data: NDArray, **kwargs: Any) -> NDArray:
    """`data` in a random order along its first axis."""
    result: NDArray = function_for("_shuffle")(data, **kwargs)
    return result
