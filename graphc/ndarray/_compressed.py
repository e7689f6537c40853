"""The storage of a sparse array, as plain numpy arrays. The `.params` format and `mx.nd.sparse` both build on it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc_runtime.forking import cached_property
from graphc_runtime.pages import require_memory

CSR, ROW_SPARSE, DENSE = "csr", "row_sparse", "default"
STORAGE_TYPES = (DENSE, ROW_SPARSE, CSR)
"""In the order of MXNet's codes."""

Indices: TypeAlias = Array[np.int64]


@dataclass(frozen=True, eq=False)
class Compressed:
    """An entry is one element of a csr matrix, or one row of a row-sparse array. Entries ascend, with no repeats.

    The indices are never written, so results share them freely.
    """

    shape: tuple[int, ...]
    values: Array[Any]
    indices: Indices
    """Each entry's column, or with no `indptr` its row."""
    indptr: Indices | None = None

    @property
    def stype(self) -> str:
        return ROW_SPARSE if self.indptr is None else CSR

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @cached_property
    def rows(self) -> Indices:
        """Each entry's row."""
        return self.indices if self.indptr is None else np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    @property
    def places(self) -> tuple[Indices, ...]:
        """The index of the entries in the dense array."""
        return (self.indices,) if self.indptr is None else (self.rows, self.indices)

    @property
    def keys(self) -> Indices:
        """One ascending number for each entry."""
        return self.indices if self.indptr is None else self.rows * self.shape[1] + self.indices

    def with_values(self, values: Array[Any]) -> Compressed:
        return replace(self, values=values)

    def with_entries(self, keys: Indices, values: Array[Any]) -> Compressed:
        if self.indptr is None:
            return Compressed(self.shape, values, keys)
        rows, columns = np.divmod(keys, max(self.shape[1], 1))
        return Compressed(self.shape, values, columns, pointers_of(rows, self.shape[0]))

    def dense(self) -> Array[Any]:
        require_memory(math.prod(self.shape) * self.dtype.itemsize)
        array = np.zeros(self.shape, self.dtype)
        array[self.places] = self.values
        return array

    def find(self, keys: Indices) -> tuple[Indices, Array[np.bool_]]:
        """Where each key is among the entries, and whether it is there at all."""
        own = self.keys
        if not len(own):
            return np.zeros(keys.shape, np.int64), np.zeros(keys.shape, np.bool_)
        positions = np.minimum(np.searchsorted(own, keys), len(own) - 1)
        return positions, own[positions] == keys

    def values_at(self, keys: Indices) -> Array[Any]:
        positions, found = self.find(keys)
        values = np.zeros(keys.shape + self.values.shape[1:], self.dtype)
        values[found] = self.values[positions[found]]
        return values

    def take_rows(self, rows: Indices) -> Compressed:
        """These rows, which must be in range, in this order."""
        shape = (len(rows), *self.shape[1:])
        if self.indptr is None:
            positions, found = self.find(rows)
            return Compressed(shape, self.values[positions[found]], np.flatnonzero(found))
        starts = self.indptr[rows]
        counts = self.indptr[rows + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(counts)])
        chosen = np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], counts)
        return Compressed(shape, self.values[chosen], self.indices[chosen], indptr)


def pointers_of(rows: Indices, count: int) -> Indices:
    return np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=count))])


def check_shape(stype: str, shape: tuple[int, ...]) -> None:
    if stype not in (CSR, ROW_SPARSE):
        raise BadValueError(f"The storage type {stype!r} is unknown; use one of {', '.join(STORAGE_TYPES)}.")
    if stype == CSR and len(shape) != 2:
        raise BadValueError(f"A csr array has two axes, so it cannot have the shape {shape}; use 'row_sparse'.")
    if not shape:
        raise BadValueError("A row-sparse array needs at least one axis.")
    if math.prod(shape) >= 2**63:
        raise BadValueError(f"The shape {shape} has too many elements to number.")


def empty(stype: str, shape: tuple[int, ...], dtype: DTypeLike) -> Compressed:
    check_shape(stype, shape)
    none = np.zeros(0, np.int64)
    if stype == CSR:
        return Compressed(shape, np.zeros(0, dtype), none, np.zeros(shape[0] + 1, np.int64))
    return Compressed(shape, np.zeros((0, *shape[1:]), dtype), none)


def compress(array: Array[Any], stype: str) -> Compressed:
    """The elements, or the rows, that are not zero."""
    check_shape(stype, array.shape)
    if stype == CSR:
        rows, columns = np.nonzero(array)
        return Compressed(array.shape, array[rows, columns], columns.copy(), pointers_of(rows, len(array)))
    rows = np.flatnonzero((array != 0).any(axis=tuple(range(1, array.ndim))))
    return Compressed(array.shape, array[rows], rows)


def convert(source: Compressed | Array[Any], stype: str) -> Compressed:
    if not isinstance(source, Compressed):
        return compress(source, stype)
    if source.stype == stype:
        return source
    check_shape(stype, source.shape)
    if stype == CSR:
        inner = compress(source.values, CSR)
        return Compressed(
            source.shape, inner.values, inner.indices, pointers_of(source.indices[inner.rows], source.shape[0])
        )
    kept, positions = np.unique(source.rows, return_inverse=True)
    values = np.zeros((len(kept), source.shape[1]), source.dtype)
    values[positions, source.indices] = source.values
    return Compressed(source.shape, values, kept)


def _check_range(indices: Indices, extent: int, what: str) -> None:
    if len(wrong := indices[(indices < 0) | (indices >= extent)]):
        raise BadValueError(f"The {what} index {wrong[0]} is out of range for {extent} {what}s.")


def checked_rows(shape: tuple[int, ...], values: Array[Any], rows: Indices) -> Compressed:
    """A row-sparse array from what a user or a file gave."""
    check_shape(ROW_SPARSE, shape)
    if rows.ndim != 1 or values.shape != (len(rows), *shape[1:]):
        raise BadValueError(
            f"A row-sparse array of shape {shape} needs one index for each row of its data, but the data have shape "
            f"{values.shape} and the indices {rows.shape}."
        )
    _check_range(rows, shape[0], "row")
    if (np.diff(rows) <= 0).any():
        order = np.argsort(rows)
        rows, values = rows[order], values[order]
        if len(twice := rows[1:][np.diff(rows) == 0]):
            raise BadValueError(f"The row index {twice[0]} is given twice; a row-sparse array has each row once.")
    return Compressed(shape, values, rows)


def checked_entries(shape: tuple[int, ...], values: Array[Any], rows: Indices, columns: Indices) -> Compressed:
    """A csr array from entries in any order. Those in one place are summed, as in scipy."""
    check_shape(CSR, shape)
    if values.ndim != 1 or not values.shape == rows.shape == columns.shape:
        raise BadValueError(
            f"A csr array needs a vector of data with a row and a column for each, but their shapes are "
            f"{values.shape}, {rows.shape} and {columns.shape}."
        )
    _check_range(rows, shape[0], "row")
    _check_range(columns, shape[1], "column")
    keys = rows * shape[1] + columns
    if (np.diff(keys) <= 0).any():
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        values = np.add.reduceat(values[order], firsts, dtype=values.dtype)
        rows, columns = rows[order[firsts]], columns[order[firsts]]
    return Compressed(shape, values, columns, pointers_of(rows, shape[0]))


def checked_csr(shape: tuple[int, ...], values: Array[Any], columns: Indices, indptr: Indices) -> Compressed:
    check_shape(CSR, shape)
    if indptr.shape != (shape[0] + 1,):
        raise BadValueError(f"indptr has shape {indptr.shape}, but {shape[0]} rows need ({shape[0] + 1},).")
    if indptr[0] != 0 or indptr[-1] != values.size or (indptr[1:] < indptr[:-1]).any():
        raise BadValueError(f"indptr must run from 0 to the number of entries, {values.size}, and never fall.")
    return checked_entries(shape, values, np.repeat(np.arange(shape[0]), np.diff(indptr)), columns)
