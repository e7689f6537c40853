"""Arrays, and every operator as a function that runs at once. Also available as `mx.nd`."""

from collections.abc import Callable
from typing import Any

from graphc._ops import REGISTRY as _REGISTRY
from graphc.ndarray import random
from graphc.ndarray._array import NDArray
from graphc.ndarray._creation import arange, array, concatenate, empty, eye, full, linspace, ones, waitall, zeros
from graphc.ndarray._files import load, load_frombuffer, save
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

__all__ = [
    "NDArray",
    "add",
    "arange",
    "array",
    "concatenate",
    "divide",
    "empty",
    "equal",
    "eye",
    "full",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "linspace",
    "load",
    "load_frombuffer",
    "maximum",
    "minimum",
    "modulo",
    "multiply",
    "not_equal",
    "ones",
    "power",
    "random",
    "save",
    "subtract",
    "true_divide",
    "waitall",
    "zeros",
]
__all__ += [name for name in _REGISTRY if not name.startswith("_")]


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _REGISTRY:
        raise AttributeError(f"graphc.ndarray has no {name!r}; docs/operators.md lists the operators supported so far.")
    function = globals()[name] = _function_for(name)
    return function


def __dir__() -> list[str]:
    return sorted(__all__)
