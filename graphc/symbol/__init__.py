"""Symbolic graphs: `mx.sym`, also named `mx.symbol`. It has a function for each operator."""

from collections.abc import Callable as _Callable

from graphc._ops import REGISTRY as _REGISTRY
from graphc.symbol import _generated
from graphc.symbol import _internal as _internal
from graphc.symbol._functions import (
    Group,
    Variable,
    full,
    load,
    load_json,
    maximum,
    minimum,
    ones,
    pow,
    power,
    var,
    zeros,
)
from graphc.symbol._symbol import Symbol

__all__ = [
    "Group",
    "Symbol",
    "Variable",
    "full",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "pow",
    "power",
    "var",
    "zeros",
]
__all__ += [name for name in _REGISTRY if not name.startswith("_")]


def __getattr__(name: str) -> _Callable[..., Symbol]:
    globals()[name] = function = _generated.find(__name__, name)
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
