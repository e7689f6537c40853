"""Symbolic graphs: `mx.sym`, also named `mx.symbol`. It has a function for each operator."""

from typing import TYPE_CHECKING

from graphc._ops.namespaces import Namespace as _Namespace
from graphc.symbol import _internal as _internal
from graphc.symbol import contrib, image, linalg, op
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
from graphc.symbol._generated import function_for as _function_for
from graphc.symbol._symbol import Symbol

if TYPE_CHECKING:
    from graphc.symbol._stubs.op import *

__all__ = [
    "Group",
    "Symbol",
    "Variable",
    "contrib",
    "full",
    "image",
    "linalg",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "op",
    "pow",
    "power",
    "var",
    "zeros",
]

_namespace = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _namespace.find, _namespace.listing
__all__.extend(_namespace.names())
