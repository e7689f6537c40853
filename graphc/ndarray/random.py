"""Random arrays, repeatable after `mx.random.seed`.

A distribution's parameters are numbers, or arrays of one shape; then `shape` samples are drawn for each element.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc import _seeds
from graphc._exceptions import BadValueError
from graphc.context import Context
from graphc.ndarray._array import NDArray, numeric
from graphc.ndarray._creation import ShapeLike, as_shape, destination
from graphc.ndarray._dtypes import as_dtype

__all__ = ["normal", "randint", "randn", "uniform"]


def _prepare(
    parameters: tuple[Any, Any],
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
    ctx: Context | None,
    out: NDArray | None,
) -> tuple[NDArray, Array[Any], Array[Any]]:
    """The array to fill, and the two parameters in shapes that broadcast to it."""
    first, second = map(numeric, parameters)
    if first.shape != second.shape:
        raise BadValueError(f"The distribution's parameters have shapes {first.shape} and {second.shape}, not one.")
    if shape is None and out is not None:
        shape = out.shape[first.ndim :]
    each = () if shape is None else as_shape(shape)
    result = destination(first.shape + each or (1,), ctx, dtype, out)
    if out is not None and dtype is not None and as_dtype(dtype) != out.dtype:
        raise BadValueError(f"out has dtype {np.dtype(out.dtype)}, but dtype is {as_dtype(dtype)}.")
    spread = first.shape + (1,) * len(each)
    return result, first.reshape(spread), second.reshape(spread)


def _drawn_as(result: NDArray) -> Any:
    if np.dtype(result.dtype).kind != "f":
        raise BadValueError(f"This distribution gives floats, not {np.dtype(result.dtype)}; for integers use randint.")
    return np.promote_types(result.dtype, np.float32)


def uniform(
    low: float | NDArray = 0,
    high: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Numbers spread evenly from `low` up to, but not including, `high`."""
    result, start, end = _prepare((low, high), shape, dtype, ctx, out)
    working = _drawn_as(result)
    samples = _seeds.host_generator().random(result.shape, working)
    samples *= end.astype(working) - start.astype(working)
    samples += start.astype(working)
    below_end = np.nextafter(end.astype(result.dtype), start.astype(result.dtype))  # Rounding could reach `high`.
    result[...] = np.minimum(samples, np.where(start < end, below_end, np.inf), out=samples)
    return result


def normal(
    loc: float | NDArray = 0,
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Normally distributed numbers with mean `loc` and standard deviation `scale`."""
    result, mean, deviation = _prepare((loc, scale), shape, dtype, ctx, out)
    if (deviation < 0).any():
        raise BadValueError(f"scale is {deviation.min()}, but a standard deviation cannot be negative.")
    working = _drawn_as(result)
    samples = _seeds.host_generator().standard_normal(result.shape, working)
    samples *= deviation.astype(working)
    samples += mean.astype(working)
    result[...] = samples
    return result


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the shape spelt out as arguments."""
    return normal(shape=shape or None, **kwargs)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Whole numbers from `low` up to, but not including, `high`. They are int32 by default."""
    result, start, end = _prepare((low, high), shape, np.int32 if dtype is None and out is None else dtype, ctx, out)
    try:
        result[...] = _seeds.host_generator().integers(start, end, result.shape, result.dtype)
    except (ValueError, TypeError):
        raise BadValueError(
            f"randint needs an integer dtype that holds low < high, but got {np.dtype(result.dtype)}, {low} and {high}."
        ) from None
    return result
