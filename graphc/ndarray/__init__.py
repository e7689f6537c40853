"""Arrays, and every operator as a function that runs at once. Also available as `mx.nd`."""

from typing import TYPE_CHECKING

from graphc._ops.namespaces import Namespace as _Namespace
from graphc.ndarray import _internal as _internal
from graphc.ndarray import contrib, image, linalg, op, random, sparse
from graphc.ndarray._array import NDArray
from graphc.ndarray._cached import CachedOp
from graphc.ndarray._creation import arange, array, concatenate, empty, eye, full, linspace, ones, waitall, zeros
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
    "true_divide",
    "waitall",
    "zeros",
]

_namespace = _Namespace(__name__, _function_for)
__getattr__, __dir__ = _namespace.find, _namespace.listing
__all__.extend(_namespace.names())
