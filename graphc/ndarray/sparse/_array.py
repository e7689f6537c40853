"""The classes of sparse arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ops import Operator
from graphc.context import Context, _usable
from graphc.ndarray import _calls, _compressed, _tape
from graphc.ndarray._array import NUMBERS, NDArray, combine, numeric
from graphc.ndarray._compressed import CSR, Compressed, Indices
from graphc.ndarray._dtypes import as_dtype, converted
from graphc.ndarray._operators import function_for
from graphc.ndarray.sparse._cell import Cell
from graphc.ndarray.sparse._rules import Operand, block, copied, rows_of, whole
from graphc_runtime import Tensor, placing

# For each operation: with a number on the right, with one on the left, on equal shapes, and on any shapes.
_FORMS = {
    "add": ("_plus_scalar", "_plus_scalar", "elemwise_add", "broadcast_add"),
    "sub": ("_minus_scalar", "_rminus_scalar", "elemwise_sub", "broadcast_sub"),
    "mul": ("_mul_scalar", "_mul_scalar", "elemwise_mul", "broadcast_mul"),
    "div": ("_div_scalar", "_rdiv_scalar", "elemwise_div", "broadcast_div"),
    "eq": ("_equal_scalar", "_equal_scalar", "_equal", "broadcast_equal"),
    "ne": ("_not_equal_scalar", "_not_equal_scalar", "_not_equal", "broadcast_not_equal"),
    "gt": ("_greater_scalar", "_lesser_scalar", "_greater", "broadcast_greater"),
    "ge": ("_greater_equal_scalar", "_lesser_equal_scalar", "_greater_equal", "broadcast_greater_equal"),
    "lt": ("_lesser_scalar", "_greater_scalar", "_lesser", "broadcast_lesser"),
    "le": ("_lesser_equal_scalar", "_greater_equal_scalar", "_lesser_equal", "broadcast_lesser_equal"),
}


def arithmetic(name: str, lhs: Any, rhs: Any, out: NDArray | None = None) -> Any:
    right, left, same, broadcasting = _FORMS[name]
    if name in ("mul", "div") and isinstance(rhs, NUMBERS):  # As data, a new factor compiles nothing.
        return combine(broadcasting, lhs, rhs, out)
    if name == "mul" and isinstance(lhs, NUMBERS):
        return combine(broadcasting, rhs, lhs, out)
    if isinstance(rhs, NUMBERS):
        return function_for(right)(lhs, scalar=rhs, out=out)
    if isinstance(lhs, NUMBERS):
        return function_for(left)(rhs, scalar=lhs, out=out)
    return function_for(same if lhs.shape == rhs.shape else broadcasting)(lhs, rhs, out=out)


def _method(name: str, *, swapped: bool = False, in_place: bool = False) -> Callable[[NDArray, Any], Any]:
    def method(self: NDArray, other: Any) -> Any:
        if not isinstance(other, (NDArray, np.ndarray, *NUMBERS)):
            return NotImplemented
        if swapped and isinstance(other, NDArray):  # A dense array on the left gives a dense result.
            return function_for(_FORMS[name][3])(other, self) if other.stype == "default" else NotImplemented
        return arithmetic(name, other, self) if swapped else arithmetic(name, self, other, self if in_place else None)

    return method


def _three_ways(name: str) -> tuple[Callable[[NDArray, Any], Any], ...]:
    return _method(name), _method(name, swapped=True), _method(name, in_place=True)


class BaseSparseNDArray(NDArray):
    """An array that stores only some entries; the rest are zeros. An operator with no sparse form gets a dense copy."""

    __slots__ = ("_cell",)

    def __init__(self, cell: Cell, ctx: Context) -> None:
        if not isinstance(cell, Cell):
            raise TypeError("Make a sparse array with mx.nd.sparse.csr_matrix or row_sparse_array.")
        self._cell, self._ctx, self._entry = cell, ctx, None

    @property
    def _tensor(self) -> Tensor:
        return self._cell.tensor()

    _held = _tensor

    @property
    def writable(self) -> bool:
        return True

    def _take_over(
        self, operator: Operator, inputs: Sequence[NDArray], out: Sequence[NDArray] | None
    ) -> _calls.Taken | None:
        from graphc.ndarray.sparse import _dispatch

        return _dispatch.take_over(operator, inputs, out)

    def _assign(self, value: NDArray) -> None:
        self._store(operand(value))

    def _store(self, source: Operand) -> None:
        stored = copied(source, self.stype)
        assert isinstance(stored, Compressed)
        self._cell.set(stored.with_values(converted(stored.values, self._cell.dtype)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._cell.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        return self._cell.dtype.type

    @property
    def stype(self) -> str:
        return self._cell.stype

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return NDArray(Tensor.copy_of(self._cell.get().values), self._ctx)

    @property
    def indices(self) -> NDArray:
        """A copy of the entries' columns (csr) or rows (row-sparse), as int64."""
        return NDArray(Tensor.copy_of(self._cell.get().indices), self._ctx)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._ctx}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from graphc.ndarray import sparse  # Pickles name only public functions, so later releases can read them.

        stored = self._cell.get()
        if stored.indptr is None:
            return sparse.row_sparse_array, ((stored.values, stored.indices), self.shape, self._ctx)
        return sparse.csr_matrix, ((stored.values, stored.indices, stored.indptr), self.shape, self._ctx)

    def asnumpy(self) -> Array[Any]:
        """A dense copy as a numpy array."""
        return self._cell.get().dense()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array[Any]:
        if copy is False:
            raise BadValueError("A sparse array has no dense memory to share; allow a copy.")
        return np.asarray(self.asnumpy(), dtype)

    def check_format(self, full_check: bool = True) -> None:
        """Return at once. An array is checked when it is made, so it is always valid."""

    def copy(self) -> NDArray:
        return self.tostype(self.stype)

    def detach(self) -> Self:
        return type(self)(self._cell, self._ctx)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        stored, wanted = self._cell.get(), as_dtype(dtype)
        if stored.dtype == wanted:
            return self.copy() if copy else self
        result, original = wrap(stored.with_values(converted(stored.values, wanted)), self._ctx), self.dtype
        return _recorded(self, result, lambda head: head.astype(original))

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of the same shape and any storage type, or into a new array on a context."""
        if isinstance(other, NDArray):
            if other.shape != self.shape:
                raise BadValueError(f"Cannot copy an array of shape {self.shape} into one of shape {other.shape}.")
            other[:] = self
            return other
        return copy_as(self, self.stype, _usable(other))

    def reshape(self, *dims: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        raise UnsupportedError("A sparse array has no reshaped view; use x.tostype('default').reshape(...).")

    def __getitem__(self, key: Any) -> NDArray:
        if _is_everything(key):
            return self
        raise UnsupportedError("A row-sparse array takes only the index [:]; use retain, or tostype('default').")

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise UnsupportedError("A sparse array is assigned as a whole, as in x[:] = value.")
        source = operand(value) if isinstance(value, NDArray) else numeric(value)
        if isinstance(source, np.ndarray) and not source.ndim and source == 0:
            source = _compressed.empty(self.stype, self.shape, self.dtype)
        elif source.shape != self.shape:
            if isinstance(source, Compressed) or source.ndim:
                raise BadValueError(f"Cannot assign a value of shape {source.shape} to an array of shape {self.shape}.")
            source = np.broadcast_to(source, self.shape)
        if _tape.state.recording and isinstance(value, NDArray) and _tape.sources_of([self, value]):
            _calls.overwrite(self, value.astype(self.dtype))
        else:
            self._store(source)

    __add__, __radd__, __iadd__ = _three_ways("add")
    __sub__, __rsub__, __isub__ = _three_ways("sub")
    __mul__, __rmul__, __imul__ = _three_ways("mul")
    __truediv__, __rtruediv__, __itruediv__ = _three_ways("div")
    __lt__, __le__, __gt__, __ge__ = map(_method, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _method("eq"), _method("ne")
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return function_for("negative")(self)

    def __abs__(self) -> Any:
        return function_for("abs")(self)


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed rows: row `i` has `data[indptr[i]:indptr[i + 1]]`, in the columns that `indices` gives."""

    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts among the entries, and last their number, as int64."""
        return NDArray(Tensor.copy_of(np.asarray(self._cell.get().indptr)), self._ctx)

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        from scipy import sparse

        stored = self._cell.get()
        return sparse.csr_matrix((stored.values, stored.indices, stored.indptr), self.shape, copy=True)

    def __getitem__(self, key: Any) -> NDArray:
        """A csr copy of some rows, or of rows and columns. A whole number keeps its axis."""
        if _is_everything(key):
            return self
        if _tape.state.recording and _tape.is_tracked(self):
            raise UnsupportedError("Indexing a csr array has no gradient; use mx.nd.slice or mx.nd.take.")
        stored, keys = self._cell.get(), key if isinstance(key, tuple) else (key,)
        if isinstance(key, NDArray | np.ndarray | list):
            rows = np.asarray(key)
            rows = np.arange(len(self))[rows if rows.dtype == np.bool_ else whole(numeric(rows))]
            return wrap(stored.take_rows(rows.reshape(-1)), self._ctx)
        if len(keys) > 2:
            raise IndexError(f"A csr array has two axes, but got {len(keys)} indices.")
        return wrap(block(stored, *map(_range_of, (*keys, slice(None), slice(None)), self.shape)), self._ctx)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores whole rows: `data[k]` is the row `indices[k]`."""

    __slots__ = ()

    def retain(self, *args: Any, **kwargs: Any) -> Any:
        """Keep only the rows in `indices`."""
        return function_for("_sparse_retain")(self, *args, **kwargs)


def _is_everything(key: Any) -> bool:
    return key is ... or (isinstance(key, slice) and key == slice(None))


def _range_of(key: Any, extent: int) -> range:
    if isinstance(key, slice):
        return range(extent)[key]
    if not -extent <= operator.index(key) < extent:
        raise IndexError(f"The index {key} is out of range for an axis of {extent}.")
    return range(key % extent, key % extent + 1)


def wrap(contents: Operand, ctx: Context) -> NDArray:
    """The array takes `contents` over, so nothing else may hold its values."""
    if isinstance(contents, Compressed):
        if ctx.device_type == "gpu":
            raise UnsupportedError(f"Sparse arrays cannot be on {ctx} yet; use mx.cpu(), or dense arrays.")
        return (CSRNDArray if contents.stype == CSR else RowSparseNDArray)(Cell(contents), ctx)
    tensor = Tensor(np.require(contents, requirements=["C", "A", "W"]))
    return NDArray(placing.copy_on(tensor, ctx.device_id) if ctx.device_type == "gpu" else tensor, ctx)


def _recorded(source: NDArray, result: NDArray, backward: Callable[[Any], NDArray]) -> NDArray:
    if _tape.state.recording and (sources := _tape.sources_of([source])):
        _tape.attach(_tape.Stated("cast_storage", sources, 1, lambda heads, _: [backward(heads[0])]), [result])
    return result


def copy_as(array: NDArray, stype: str, ctx: Context) -> NDArray:
    return _recorded(array, wrap(copied(operand(array), stype), ctx), lambda head: head)


def operand(array: NDArray) -> Operand:
    return array._cell.get() if isinstance(array, BaseSparseNDArray) else array._tensor.array


def read_rows(array: NDArray, rows: Indices) -> NDArray:
    """A dense copy of some rows of an array of any storage type."""
    return wrap(rows_of(operand(array), rows), array.context)


def write_rows(array: NDArray, rows: Indices, values: NDArray) -> None:
    """Replace some rows, each named once, in place."""
    if isinstance(array, RowSparseNDArray):
        array._cell.write_rows(rows, values._tensor.array)
    else:
        tensor = array._tensor
        tensor.array[rows] = values._tensor.array
        tensor.touch()
