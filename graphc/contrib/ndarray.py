"""Another name for `mx.nd.contrib`."""

from typing import TYPE_CHECKING, Any

from graphc.ndarray import contrib as _contrib

if TYPE_CHECKING:
    from graphc.ndarray._stubs.contrib import *

__all__: list[str] = []
__all__ += _contrib.__all__


def __getattr__(name: str) -> Any:
    return getattr(_contrib, name)


def __dir__() -> list[str]:
    return dir(_contrib)
