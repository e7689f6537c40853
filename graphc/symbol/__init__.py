"""Symbolic graphs: `mx.sym`, also named `mx.symbol`. It has a function for each operator."""

from typing import TYPE_CHECKING

from graphc._old_paths import add_submodules as _add_submodules
from graphc._ops.namespaces import Namespace as _Namespace
from graphc.symbol import _internal as _internal
from graphc.symbol import _methods as _methods
from graphc.symbol import contrib, image, linalg, op, random, sparse
from graphc.symbol._functions import (
    Group,
    Variable,
    arange,
    eye,
    full,
    histogram,
    hypot,
    linspace,
    load,
    load_json,
    maximum,
    minimum,
    ones,
    pow,
    power,
    split_v2,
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
    "arange",
    "contrib",
    "eye",
    "full",
    "histogram",
    "hypot",
    "image",
    "linalg",
    "linspace",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "op",
    "pow",
    "power",
    "random",
    "sparse",
    "split_v2",
    "var",
    "zeros",
]

_namespace = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _namespace.find, _namespace.listing
__all__.extend(_namespace.names())

_add_submodules(__name__, "symbol")
