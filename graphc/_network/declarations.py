"""The shapes and dtypes that variables declare, and that users give for them."""

import json
import operator
from contextlib import suppress
from typing import Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc._ir.dtypes import dtype_of, is_bfloat16
from graphc._network.node import Node
from graphc._ops import OperatorError
from graphc._ops.attributes import read_tuple
from graphc._ops.slots import UNKNOWN, Dims, from_mxnet

_DTYPE_CODES = {
    str(code): np.dtype(name)
    for code, name in enumerate(["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"])
}
"""MXNet's numbers for dtypes, as a variable's `__dtype__` holds them."""

_DECLARABLE_DTYPES = _DTYPE_CODES | {
    str(code): np.dtype(name) for code, name in enumerate(["int16", "uint16", "uint32", "uint64"], len(_DTYPE_CODES))
}
"""With those that MXNet numbers, but that only imported operators compute with."""

_CODES = {dtype: code for code, dtype in _DECLARABLE_DTYPES.items()}
_BFLOAT16_CODE = "12"  # Apart from the others, since making its dtype takes an import.


def declared_dimensions(variable: Node) -> tuple[int | str | None, ...] | None:
    """`__dims__`, a JSON list that says what `__shape__` cannot: a scalar, an extent of 0, or an open one's name."""
    if (text := variable.attrs.get("__dims__")) is None:
        return None
    with suppress(ValueError, RecursionError):
        dims = json.loads(text)
        if isinstance(dims, list) and all(n >= 0 if type(n) is int else isinstance(n, str | None) for n in dims):
            return tuple(dims)
    raise OperatorError(f"its __dims__ is {text!r:.100}; give a JSON list of extents, names and nulls")


def declared_shape(variable: Node) -> Dims | None:
    if (dims := declared_dimensions(variable)) is not None:
        return tuple(n if isinstance(n, int) else UNKNOWN for n in dims)
    text = variable.attrs.get("__shape__", "None").strip()
    try:
        return None if text == "None" else from_mxnet(checked_shape(variable.name, read_tuple(text)))
    except ValueError:
        raise OperatorError(f"its shape is {text!r:.100}; give a tuple of integers, with 0 for unknown") from None


def declared_dtype(variable: Node) -> DType | None:
    code = variable.attrs.get("__dtype__", "-1").strip()
    if code == _BFLOAT16_CODE:
        return dtype_of("bfloat16")
    if code != "-1" and code not in _DECLARABLE_DTYPES:
        raise OperatorError(f"its __dtype__ is {code!r:.100}; the supported codes are 0 to {_BFLOAT16_CODE}")
    return _DECLARABLE_DTYPES.get(code)


def code_of(dtype: DType) -> str:
    """What a variable's `__dtype__` holds for it."""
    return _BFLOAT16_CODE if is_bfloat16(dtype) else _CODES[dtype]


def checked_shape(name: str, shape: Any) -> tuple[int, ...]:
    """A shape from the user, as plain integers."""
    try:
        extents = tuple(map(operator.index, shape))
    except TypeError:
        raise TypeError(f"The shape of {name!r} must be a tuple of integers, but is {shape!r}.") from None
    if min(extents, default=0) < -1:
        raise BadValueError(f"The shape of {name!r} is {extents}; use positive extents, and 0 for an unknown one.")
    return extents


def checked_dtype(name: str, dtype: Any) -> DType:
    """A dtype from the user."""
    try:
        if (found := dtype_of(dtype)) in _DTYPE_CODES.values() or found.name == "bfloat16":
            return found
    except TypeError:
        pass
    choices = ", ".join(map(str, _DTYPE_CODES.values()))
    raise BadValueError(f"The dtype of {name!r} is {dtype!r}; use one of {choices}, bfloat16.")
