"""Operators on images and on batches of them."""

from typing import TYPE_CHECKING

from graphc._ops.namespaces import Namespace as _Namespace
from graphc.ndarray._operators import function_for as _function_for

if TYPE_CHECKING:
    from graphc.ndarray._stubs.image import *

_operators = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _operators.find, _operators.listing
__all__: list[str] = []
__all__.extend(_operators.names())
