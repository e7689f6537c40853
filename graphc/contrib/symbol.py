"""Another name for `mx.sym.contrib`."""

from typing import TYPE_CHECKING, Any

from graphc.symbol import contrib as _contrib

if TYPE_CHECKING:
    from graphc.symbol._stubs.contrib import *

__all__: list[str] = []
__all__ += _contrib.__all__


def __getattr__(name: str) -> Any:
    return getattr(_contrib, name)


def __dir__() -> list[str]:
    return dir(_contrib)
