"""csr and row-sparse arrays, and the operators that know them. docs/sparse.md lists the results' storage types."""

import operator as _operator
from collections.abc import Callable as _Callable
from typing import Any as _Any

from graphc._ops.sparse import SPARSE_OPERATORS as _OPERATORS
from graphc.ndarray._array import NDArray
from graphc.ndarray._operators import function_for as _function_for
from graphc.ndarray.sparse import _dispatch as _dispatch
from graphc.ndarray.sparse._array import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from graphc.ndarray.sparse._array import arithmetic as _arithmetic
from graphc.ndarray.sparse._creation import array, csr_matrix, empty, row_sparse_array, zeros

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "add",
    "array",
    "csr_matrix",
    "divide",
    "empty",
    "multiply",
    "row_sparse_array",
    "subtract",
    "zeros",
]
__all__.extend(_OPERATORS)


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name not in _OPERATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _function_for(_OPERATORS[name])


def __dir__() -> list[str]:
    return sorted(__all__)


def _mixed(name: str, on_numbers: _Callable[[_Any, _Any], _Any], lhs: _Any, rhs: _Any) -> _Any:
    has_array = isinstance(lhs, NDArray) or isinstance(rhs, NDArray)
    return _arithmetic(name, lhs, rhs) if has_array else on_numbers(lhs, rhs)


def add(lhs: _Any, rhs: _Any) -> _Any:
    """`lhs + rhs`, of arrays or numbers. Two arrays of one shape and storage type keep that type."""
    return _mixed("add", _operator.add, lhs, rhs)


def subtract(lhs: _Any, rhs: _Any) -> _Any:
    """`lhs - rhs`, of arrays or numbers. Two arrays of one shape and storage type keep that type."""
    return _mixed("sub", _operator.sub, lhs, rhs)


def multiply(lhs: _Any, rhs: _Any) -> _Any:
    """`lhs * rhs`, of arrays or numbers. The result is sparse if one side is, and the other is dense or of its type."""
    return _mixed("mul", _operator.mul, lhs, rhs)


def divide(lhs: _Any, rhs: _Any) -> _Any:
    """`lhs / rhs`, of arrays or numbers. A sparse array over a number stays sparse."""
    return _mixed("div", _operator.truediv, lhs, rhs)
