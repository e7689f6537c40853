"""The operators of detectors and transformers, and the others that MXNet calls contributed."""

from typing import TYPE_CHECKING

from graphc._ops.namespaces import Namespace as _Namespace
from graphc.symbol._flow import cond, foreach, while_loop
from graphc.symbol._generated import function_for as _function_for
from graphc.symbol._sampling import rand_zipfian
from graphc.symbol._updates import adamw_update, mp_adamw_update

if TYPE_CHECKING:
    from graphc.symbol._stubs.contrib import *

_operators = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _operators.find, _operators.listing
__all__ = ["adamw_update", "cond", "foreach", "mp_adamw_update", "rand_zipfian", "while_loop"]
__all__.extend(_operators.names())
