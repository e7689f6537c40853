"""Arrays, and every operator as a function that runs at once. Also available as `mx.nd`."""

from typing import TYPE_CHECKING

from graphc._old_paths import add_submodules as _add_submodules
from graphc._ops.namespaces import Namespace as _Namespace
from graphc.ndarray import _internal as _internal
from graphc.ndarray import contrib, image, linalg, op, random, sparse, utils
from graphc.ndarray._array import NDArray
from graphc.ndarray._cached import CachedOp
from graphc.ndarray._creation import arange, array, concatenate, empty, eye, full, linspace, ones, waitall, zeros
from graphc.ndarray._exchange import from_dlpack, from_numpy, to_dlpack_for_read, to_dlpack_for_write
from graphc.ndarray._files import load, load_frombuffer, save
from graphc.ndarray._functions import histogram, moveaxis, onehot_encode, split_v2
from graphc.ndarray._operators import (
    add,
    divide,
    equal,
    greater,
    greater_equal,
    lesser,
    lesser_equal,
    logical_and,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modulo,
    multiply,
    not_equal,
    power,
    subtract,
    true_divide,
)
from graphc.ndarray._operators import function_for as _function_for

if TYPE_CHECKING:
    from graphc.ndarray._stubs.op import *

__all__ = [
    "CachedOp",
    "NDArray",
    "add",
    "arange",
    "array",
    "concatenate",
    "contrib",
    "divide",
    "empty",
    "equal",
    "eye",
    "from_dlpack",
    "from_numpy",
    "full",
    "greater",
    "greater_equal",
    "histogram",
    "image",
    "lesser",
    "lesser_equal",
    "linalg",
    "linspace",
    "load",
    "load_frombuffer",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "modulo",
    "moveaxis",
    "multiply",
    "not_equal",
    "onehot_encode",
    "ones",
    "op",
    "power",
    "random",
    "save",
    "sparse",
    "split_v2",
    "subtract",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "true_divide",
    "utils",
    "waitall",
    "zeros",
]

_namespace = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _namespace.find, _namespace.listing
__all__.extend(_namespace.names())
_add_submodules(__name__, "ndarray")
