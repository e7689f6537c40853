"""The methods of Symbol that differ from their operator's function."""

from collections.abc import Sequence
from typing import Any

from graphc.symbol._functions import split_v2
from graphc.symbol._generated import function_for
from graphc.symbol._symbol import Symbol

# `inplace` lets one piece of code serve arrays and symbols. A symbol has no memory to share.


def flatten(self: Symbol, inplace: bool = False, **kwargs: Any) -> Symbol:
    """Merge all axes but the first."""
    return function_for("flatten")(self, **kwargs)


def expand_dims(self: Symbol, axis: int, inplace: bool = False, **kwargs: Any) -> Symbol:
    """Insert an axis of extent 1."""
    return function_for("expand_dims")(self, axis, **kwargs)


def squeeze(self: Symbol, axis: int | Sequence[int] | None = None, inplace: bool = False, **kwargs: Any) -> Symbol:
    """Remove axes of extent 1."""
    return function_for("squeeze")(self, **kwargs, **({} if axis is None else {"axis": axis}))


for _method in (flatten, expand_dims, squeeze, split_v2):
    setattr(Symbol, _method.__name__, _method)
