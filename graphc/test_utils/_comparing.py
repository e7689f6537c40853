"""Comparing arrays, with tolerances that follow from their dtypes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc.ndarray import NDArray
from graphc.symbol import Symbol

Tolerance: TypeAlias = Any
"""A number, a dict of numbers by dtype, or None for the default."""
Table: TypeAlias = dict[np.dtype[Any], float]

_FLOATS = tuple(map(np.dtype, ("float16", "float32", "float64")))
_EXACT = dict.fromkeys(map(np.dtype, ("bool", "int8", "uint8", "int32", "uint32", "int64", "uint64")), 0.0)


def default_rtols() -> Table:
    return dict(zip(_FLOATS, (1e-2, 1e-4, 1e-5), strict=True)) | _EXACT


def default_atols() -> Table:
    return dict(zip(_FLOATS, (1e-1, 1e-3, 1e-20), strict=True)) | _EXACT


def default_numeric_eps() -> Table:
    """The steps of finite differences: powers of two, which add without rounding."""
    return dict(zip(_FLOATS, (2.0**-6, 2.0**-9, 2.0**-14), strict=True))


def effective_dtype(dat: Any) -> np.dtype[Any]:
    """The dtype whose precision `dat` was computed in."""
    return np.dtype(dat.dtype if hasattr(dat, "dtype") else np.asarray(dat).dtype)


def get_tolerance(dat: Any, tol: Tolerance, default_tol: Table) -> float:
    if tol is not None and not isinstance(tol, dict):
        return float(tol)
    table = default_tol | {np.dtype(dtype): value for dtype, value in (tol or {}).items()}
    return table.get(effective_dtype(dat), 0.0)


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and the absolute tolerance of the coarser of two arrays."""
    relative = max(get_tolerance(array, rtol, default_rtols()) for array in (x, y))
    return relative, max(get_tolerance(array, atol, default_atols()) for array in (x, y))


def get_atol(atol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ."""
    return etol or 0


def to_numpy(array: Any) -> Array[Any]:
    return array.asnumpy() if isinstance(array, NDArray) else np.asarray(array)


def same(a: Any, b: Any) -> bool:
    """Whether shapes and elements are equal."""
    return np.array_equal(to_numpy(a), to_numpy(b))


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two arrays are the very same memory."""
    first, second = array1._tensor.array, array2._tensor.array
    return first.shape == second.shape and first.ctypes.data == second.ctypes.data


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two graphs have the same operators in the same order, whatever their names."""
    first, second = ([node.operator and node.operator.name for node in x._network.nodes] for x in (sym1, sym2))
    return first == second


def checkShapes(a: Any, b: Any) -> None:
    if a.shape != b.shape:
        raise AssertionError(f"The shapes differ: {a.shape} and {b.shape}.")


def _misfits(a: Any, b: Any, rtol: Tolerance, atol: Tolerance, equal_nan: bool) -> Array[np.bool_]:
    return np.asarray(~np.isclose(to_numpy(a), to_numpy(b), *get_tols(a, b, rtol, atol), equal_nan))


def almost_equal(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None, equal_nan: bool = False, use_broadcast: bool = True
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` everywhere. Without `use_broadcast`, other shapes are an error."""
    if not use_broadcast:
        checkShapes(a, b)
    return not _misfits(a, b, rtol, atol, equal_nan).any()


def locationError(a: Any, b: Any, index: Any, names: Sequence[str], maxError: bool = False) -> str:
    """A line on the two elements at `index`."""
    return f"{'Largest error' if maxError else 'Error'} at {index}: {names[0]}={a[index]}, {names[1]}={b[index]}"


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Like `assert_almost_equal`, but the share `etol` of the elements may differ."""
    wrong = _misfits(a, b, rtol, atol, equal_nan)
    if wrong.sum() <= get_etol(etol) * wrong.size:
        return
    first, second = np.broadcast_arrays(to_numpy(a), to_numpy(b))
    places = np.argwhere(wrong)
    worst = places[np.argsort(-np.abs(first[wrong].astype(float) - second[wrong]), kind="stable")[: mismatches[0]]]
    lines = [locationError(first, second, tuple(place.tolist()), names, not i) for i, place in enumerate(worst)]
    title = f"{len(places)} of {wrong.size} elements differ by more than (rtol, atol) = {get_tols(a, b, rtol, atol)}."
    raise AssertionError("\n".join([title, *lines]))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Raise AssertionError unless `almost_equal`, and list the `mismatches[0]` largest differences."""
    if not use_broadcast:
        checkShapes(a, b)
    assert_almost_equal_with_err(a, b, rtol, atol, 0, names, equal_nan, mismatches)


def assert_allclose(a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True) -> None:
    """`assert_almost_equal` with numpy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None, names: Sequence[str] = ("a", "b")
) -> None:
    """`assert_almost_equal` on the places where neither array has NaN."""
    a, b = to_numpy(a), to_numpy(b)
    hidden = np.isnan(a) | np.isnan(b)
    assert_almost_equal(np.where(hidden, 0, a), np.where(hidden, 0, b), rtol, atol, names)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """`assert_almost_equal` through nested tuples. A None on either side is skipped."""
    if isinstance(t1, tuple) and t2 is not None:
        for first, second in zip(t1, t2, strict=False):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def assert_exception(f: Callable[..., Any], exception_type: type[BaseException], *args: Any, **kwargs: Any) -> None:
    """Require that `f(*args, **kwargs)` raises that error."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{getattr(f, '__name__', f)} did not raise {exception_type}.")
