"""The function and the method for each operator. They are made on first use, which keeps importing quick."""

import functools
from collections.abc import Callable
from types import MethodType

from graphc._ops import FLUENT_METHODS, make_function
from graphc.symbol._symbol import Symbol, compose


@functools.cache
def function_for(spelling: str) -> Callable[..., Symbol]:
    return make_function(spelling, compose, ("name", "attr", "out"), "graphc.symbol")


class _Method:
    """`x.f(...)` is `f(x, ...)`."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __get__(self, symbol: Symbol | None, owner: type) -> Callable[..., Symbol]:
        function = function_for(self._spelling)
        return function if symbol is None else MethodType(function, symbol)


for _method, _spelling in {**{name: name for name in FLUENT_METHODS}, "astype": "cast"}.items():
    setattr(Symbol, _method, _Method(_spelling))
