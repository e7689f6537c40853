"""The root of graphc's errors, and the small names that MXNet's scripts import from here."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc_runtime.errors import MXNetError

__all__ = [
    "MXNetError",
    "NotImplementedForSymbol",
    "NotSupportedForSparseNDArray",
    "classproperty",
    "data_dir",
    "data_dir_default",
    "integer_types",
    "mx_real_t",
    "numeric_types",
    "py_str",
    "string_types",
    "with_metaclass",
]

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32


class _MissingFunctionError(MXNetError):
    _lacking = ""

    def __init__(self, function: Callable[..., Any], alias: str | None, *args: Any) -> None:
        super().__init__(function, alias, *args)
        self.function, self.alias = function.__name__, alias

    def __str__(self) -> str:
        alias = f" (the operator {self.alias})" if self.alias else ""
        return f"{self.function}{alias} is for dense NDArrays, and {self._lacking}."


class NotImplementedForSymbol(_MissingFunctionError):
    """A method of arrays was called on a symbol."""

    _lacking = "a Symbol holds no data"


class NotSupportedForSparseNDArray(_MissingFunctionError):
    """A method of dense arrays was called on a sparse one."""

    _lacking = "this array is sparse; convert it with tostype('default')"


def _as_list(obj: Any) -> Any:
    """Scripts import it by this name."""
    return obj if isinstance(obj, list | tuple) else [obj]


def py_str(x: bytes) -> str:
    """Decode UTF-8."""
    return x.decode()


def data_dir_default() -> str:
    """Where MXNet kept models and data sets: `~/.mxnet`."""
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """`MXNET_HOME`, or else `data_dir_default()`."""
    return os.environ.get("MXNET_HOME", data_dir_default())


class classproperty:
    """Like `property`, read from a class."""

    def __init__(self, func: Any) -> None:
        self._read = getattr(func, "__func__", func)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._read(owner or type(instance))


def with_metaclass(meta: Any, *bases: type) -> Any:
    """A base class that gives its subclass the metaclass `meta` and these `bases`, and is itself left out."""

    class Swapping(type):
        def __new__(cls, name: str, _: object, body: dict[str, Any]) -> Any:
            return meta(name, bases, body)

    return type.__new__(Swapping, "placeholder", (), {})
