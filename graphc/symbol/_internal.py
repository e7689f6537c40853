"""Where MXNet's scripts find the operators whose names begin with an underscore."""

from collections.abc import Callable

from graphc.symbol._generated import find
from graphc.symbol._symbol import Symbol


def __getattr__(name: str) -> Callable[..., Symbol]:
    return find(__name__, name)
