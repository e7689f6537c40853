"""Functions that make sparse arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.context import Context, _usable
from graphc.ndarray import _compressed, _creation
from graphc.ndarray._array import NDArray, numeric
from graphc.ndarray._compressed import CSR, DENSE, ROW_SPARSE, Compressed, Indices
from graphc.ndarray._creation import ShapeLike, as_shape
from graphc.ndarray._dtypes import as_dtype, converted
from graphc.ndarray.sparse._array import BaseSparseNDArray, operand, wrap


def is_scipy(source: object) -> bool:
    scipy = sys.modules.get("scipy.sparse")  # If it was never imported, nothing can be one of its matrices.
    return scipy is not None and bool(scipy.issparse(source))


def _values(source: Any, dtype: DTypeLike | None) -> Array[Any]:
    """A copy. An array keeps its dtype, and a list becomes float32."""
    wanted = as_dtype(getattr(source, "dtype", None) if dtype is None else dtype)
    return np.array(converted(numeric(source), wanted), order="C")


def _indices(source: Any, what: str) -> Indices:
    given = numeric(source)
    indices = converted(given, np.dtype(np.int64)).copy()
    if given.dtype.kind == "f" and (indices != given).any():
        raise BadValueError(f"{what} must be whole numbers, but one is {given[indices != given][0]}.")
    return indices


def _extent(indices: Indices) -> int:
    if not indices.size:
        raise BadValueError("The shape cannot be told from no entries; give shape=.")
    return int(indices.max()) + 1


def _convert(source: Any, stype: str, shape: ShapeLike | None, dtype: DTypeLike | None) -> Compressed:
    if isinstance(source, tuple):
        stored = _compressed.empty(stype, as_shape(source), as_dtype(dtype))
    elif is_scipy(source):
        entries = source.tocoo()
        rows, columns = _indices(entries.row, "rows"), _indices(entries.col, "columns")
        stored = _compressed.checked_entries(source.shape, _values(entries.data, dtype), rows, columns)
    elif isinstance(source, BaseSparseNDArray):
        stored = operand(source)  # type: ignore[assignment]
        stored = stored.with_values(_values(stored.values, dtype))
    else:
        stored = _compressed.compress(_values(source, dtype), stype)
    if shape is not None and as_shape(shape) != stored.shape:
        raise BadValueError(f"shape is {as_shape(shape)}, but the source has the shape {stored.shape}.")
    return _compressed.convert(stored, stype)


def csr_matrix(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Any:
    """A csr array from `(data, indices, indptr)`, `(data, (rows, columns))`, a matrix of any kind, or a shape.

    Entries may come in any order, and those in one place are summed. Lists give float32; arrays keep their dtype.
    """
    if isinstance(arg1, tuple) and len(arg1) == 3:
        values, columns, indptr = _values(arg1[0], dtype), _indices(arg1[1], "indices"), _indices(arg1[2], "indptr")
        extents = (indptr.size - 1, _extent(columns)) if shape is None else as_shape(shape)
        stored = _compressed.checked_csr(extents, values, columns, indptr)
    elif isinstance(arg1, tuple) and len(arg1) == 2 and isinstance(arg1[1], tuple | list) and len(arg1[1]) == 2:
        rows, columns = _indices(arg1[1][0], "rows"), _indices(arg1[1][1], "columns")
        extents = (_extent(rows), _extent(columns)) if shape is None else as_shape(shape)
        stored = _compressed.checked_entries(extents, _values(arg1[0], dtype), rows, columns)
    else:
        stored = _convert(arg1, CSR, shape, dtype)
    return wrap(stored, _usable(ctx))


def row_sparse_array(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Any:
    """A row-sparse array from `(data, indices)`, an array of any kind, or a shape.

    Rows may come in any order, each once. Lists give float32; arrays keep their dtype.
    """
    if isinstance(arg1, tuple) and len(arg1) == 2 and not isinstance(arg1[0], int | np.integer):
        values, rows = _values(arg1[0], dtype), _indices(arg1[1], "indices")
        extents = (_extent(rows), *values.shape[1:]) if shape is None else as_shape(shape)
        values = values if values.size else values.reshape(0 if not rows.size else len(values), *extents[1:])
        return wrap(_compressed.checked_rows(extents, values, rows), _usable(ctx))
    return wrap(_convert(arg1, ROW_SPARSE, shape, dtype), _usable(ctx))


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Any:
    """A copy of a sparse array or of a scipy sparse matrix, which gives csr."""
    if not (is_scipy(source_array) or isinstance(source_array, BaseSparseNDArray)):
        raise BadValueError(
            f"sparse.array takes a sparse array or a scipy matrix, not a {type(source_array).__name__}; "
            "use csr_matrix or row_sparse_array."
        )
    return wrap(_convert(source_array, getattr(source_array, "stype", CSR), None, dtype), _usable(ctx))


def zeros(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """An array that stores nothing."""
    if stype == DENSE:
        return _creation.zeros(shape, ctx, dtype)
    return wrap(_compressed.empty(stype, as_shape(shape), as_dtype(dtype)), _usable(ctx))


def empty(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """The same as `zeros`."""
    return zeros(stype, shape, ctx, dtype)
