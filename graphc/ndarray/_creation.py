"""Functions that make arrays."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from graphc._exceptions import BadValueError
from graphc._ops import OperatorError
from graphc.context import Context, _usable
from graphc.ndarray import _memory
from graphc.ndarray._array import NDArray, numeric
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray._operators import function_for
from graphc_runtime.pages import require_memory

ShapeLike: TypeAlias = int | Sequence[int]


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, tuple | Sequence | np.ndarray) else (shape,)))
    if min(extents, default=0) < 0:
        raise BadValueError(f"The shape {extents} has a negative extent.")
    return extents


def destination(shape: ShapeLike, ctx: Context | None, dtype: DTypeLike | None, out: NDArray | None) -> NDArray:
    """`out` if it is given and has this shape, otherwise a new array."""
    if out is None:
        return zeros(shape, ctx, dtype)
    if out.shape != as_shape(shape):
        raise BadValueError(f"out has shape {out.shape}, but the result has shape {as_shape(shape)}.")
    return out


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """Copy numbers into a new array. Its dtype is float32 unless one is given or the source is an NDArray."""
    if getattr(source_array, "stype", "default") != "default" or hasattr(source_array, "tocsr"):
        from graphc.ndarray import sparse

        copy: NDArray = sparse.array(source_array, ctx, dtype)
        return copy
    if isinstance(source_array, NDArray):
        return source_array.astype(source_array.dtype if dtype is None else dtype).as_in_context(_usable(ctx))
    source = numeric(source_array)
    result = zeros(source.shape, ctx, dtype)
    result[...] = source
    return result


def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    stype: str | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of zeros."""
    if stype not in (None, "default") and out is None:
        from graphc.ndarray import sparse

        return sparse.zeros(stype, shape, ctx, dtype)
    if out is not None:
        return full(shape, 0, ctx, dtype, out)
    return NDArray(_memory.zeros(as_shape(shape), as_dtype(dtype), ctx := _usable(ctx)), ctx)


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, stype: str | None = None
) -> NDArray:
    """An array whose values are yet to be written."""
    return zeros(shape, ctx, dtype, stype)


def ones(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of ones."""
    return full(shape, 1, ctx, dtype, out)


def full(
    shape: ShapeLike,
    val: float,
    ctx: Context | None = None,
    dtype: DTypeLike | None = np.float32,
    out: NDArray | None = None,
) -> NDArray:
    """An array of `val`."""
    result = destination(shape, ctx, dtype, out)
    result[...] = val
    return result


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = np.float32,
) -> NDArray:
    """Numbers from `start` up to but not including `stop`, each `repeat` times. With no `stop`, from 0 to `start`."""
    if step == 0 or repeat < 1 or infer_range:
        raise BadValueError("arange needs a step that is not 0 and a repeat of at least 1, and cannot infer its range.")
    start, stop = (0, start) if stop is None else (start, stop)
    count = max(0, math.ceil((stop - start) / step))
    require_memory(8 * count * (2 + repeat))
    steps = np.arange(count)
    whole = as_dtype(dtype).kind in "iu"  # As in MXNet, start and step are then truncated, after the counting.
    return array(np.repeat(int(start) + int(step) * steps if whole else start + step * steps, repeat), ctx, dtype)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DTypeLike | None = np.float32,
) -> NDArray:
    """`num` evenly spaced numbers from `start` to `stop`."""
    require_memory(8 * num)
    return array(np.linspace(start, stop, num, endpoint), ctx, dtype)


def eye(
    N: int,
    M: int = 0,
    k: int = 0,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An `N` by `M` matrix with ones on diagonal `k`. It is square if `M` is 0."""
    result = destination((N, M or N), ctx, dtype, out)
    result[...] = np.eye(N, M or N, k, np.bool_)
    return result


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join a list of arrays along `axis`. With `always_copy=False`, a list of one gives that array itself."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    try:
        joined: NDArray = function_for("concat")(*arrays, dim=axis)
    except OperatorError:
        found = list(dict.fromkeys(f"{np.dtype(each.dtype)} {each.shape}" for each in arrays))
        raise BadValueError(f"Cannot join the arrays {found} along axis {axis}; all else must be equal.") from None
    return joined


def waitall() -> None:
    """Wait for all work on GPUs. On the CPU, none is ever pending."""
    _memory.wait_for(None)
