"""The operators that know sparse arrays. Each is the function of the same name in `mx.sym`."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from graphc._ops.sparse import SPARSE_OPERATORS as _OPERATORS
from graphc.symbol._generated import function_for as _function_for

__all__: list[str] = []
__all__.extend(_OPERATORS)


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name not in _OPERATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _function_for(_OPERATORS[name])


def __dir__() -> list[str]:
    return sorted(__all__)
