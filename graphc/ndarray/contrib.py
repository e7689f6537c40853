"""The operators of detectors and transformers, and the others that MXNet calls contributed."""

from typing import TYPE_CHECKING

from graphc._ops.namespaces import Namespace as _Namespace
from graphc.ndarray._contributed import isfinite, isinf, isnan, rand_zipfian
from graphc.ndarray._flow import cond, foreach, while_loop
from graphc.ndarray._operators import function_for as _function_for
from graphc.ndarray._updates import (
    adamw_update,
    mp_adamw_update,
    multi_adamw_update,
    multi_lamb_update,
    multi_mp_adamw_update,
    multi_mp_lamb_update,
)

if TYPE_CHECKING:
    from graphc.ndarray._stubs.contrib import *

_operators = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _operators.find, _operators.listing
__all__ = [
    "adamw_update",
    "cond",
    "foreach",
    "isfinite",
    "isinf",
    "isnan",
    "mp_adamw_update",
    "multi_adamw_update",
    "multi_lamb_update",
    "multi_mp_adamw_update",
    "multi_mp_lamb_update",
    "rand_zipfian",
    "while_loop",
]
__all__.extend(_operators.names())
