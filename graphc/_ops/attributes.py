"""The types of operator attributes, and their text form, which is what graph JSON stores.

A Python value is first written as text and then parsed, so a call and a file are checked by the same code.
"""

import math
import numbers
import re
import types
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

Ints: TypeAlias = tuple[int, ...]
DTypeName: TypeAlias = Literal["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]

REQUIRED: Any = object()

# Digits are capped because int() takes quadratic time, and no extent is that long.
_INTEGER = re.compile(r"([+-]?\d{1,19})L?", re.ASCII)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Within:
    """Bounds, both included, on a number or on each element of a tuple: `Annotated[int, Within(1)]`."""

    low: float
    high: float = math.inf

    def holds(self, value: Any) -> bool:
        elements = value if isinstance(value, tuple) else (value,)
        return all(element is None or self.low <= element <= self.high for element in elements)

    def __str__(self) -> str:
        return f"at least {self.low}" if self.high == math.inf else f"from {self.low} to {self.high}"


Count: TypeAlias = Annotated[int, Within(1)]
Counts: TypeAlias = Annotated[Ints, Within(1)]
Sizes: TypeAlias = Annotated[Ints, Within(0)]


@dataclass(frozen=True)
class Kind:
    """What an annotation means: how to read a value, which raises ValueError on bad text, and how to describe one."""

    read: Callable[[str], Any]
    description: str
    integral: bool = False
    optional: bool = False


@dataclass(frozen=True)
class Attribute:
    name: str
    field: str  # The name on the operator's class: `lower_` stands for the attribute `lower`.
    kind: Kind
    default: Any

    def text_of(self, value: object) -> str:
        return as_text(value, integral=self.kind.integral)


def as_text(value: object, *, integral: bool = False) -> str:
    """Write a Python value the way MXNet reads it. With `integral`, 32.0 becomes 32, as `64 / 2` once gave."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.dtype | type):
        return str(np.dtype(value).name)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list | range):
        inner = ", ".join(as_text(element, integral=integral) for element in value)
        return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(value) == 1)})"
    if isinstance(value, np.generic):
        value = value.item()
    if integral and isinstance(value, numbers.Real) and float(value).is_integer():
        return str(math.trunc(value))
    return str(value)


def read_integer(text: str) -> int:
    if not (match := _INTEGER.fullmatch(text)):
        raise ValueError(text)
    return int(match[1])


def _read_float(text: str) -> float:
    if text in ("True", "False"):  # `x * True`
        return float(text == "True")
    return float(text.removesuffix("L"))


def _read_number(text: str) -> int | float:
    """Keep a whole number exact: a float would round a large int64."""
    return read_integer(text) if _INTEGER.fullmatch(text) else _read_float(text)


def _read_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(text)
    return _BOOLEANS[text.lower()]


def read_tuple(text: str, read: Callable[[str], Any] = read_integer) -> tuple[Any, ...]:
    if text[:1] + text[-1:] not in ("()", "[]"):
        return (read(text),)
    inner = text[1:-1].strip()
    return tuple(read(part.strip()) for part in inner.removesuffix(",").split(",")) if inner else ()


def _choice(options: Iterable[str]) -> Kind:
    def read(text: str) -> str:
        if text not in options:
            raise ValueError(text)
        return text

    return Kind(read, "one of " + ", ".join(map(repr, options)))


def _bounded(kind: Kind, bounds: Within) -> Kind:
    def read(text: str) -> Any:
        value = kind.read(text)
        if not bounds.holds(value):
            raise ValueError(text)
        return value

    return Kind(read, f"{kind.description} ({bounds})", kind.integral, kind.optional)


_SCALARS: dict[Any, Kind] = {
    int: Kind(read_integer, "int", integral=True),
    float: Kind(_read_float, "float"),
    int | float: Kind(_read_number, "number"),
    bool: Kind(_read_boolean, "bool"),
    str: Kind(str, "str"),
}


def kind_of(annotation: Any) -> Kind:
    """Understands int, float, bool, str, Literal, tuple[X, ...], X | None and Annotated[X, Within]."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if origin is Literal:
        return _choice(arguments)
    if origin is Annotated:
        return _bounded(kind_of(arguments[0]), arguments[1])
    if origin is tuple:
        element = kind_of(arguments[0])
        shown = f"({element.description})" if " " in element.description else element.description
        return Kind(lambda text: read_tuple(text, element.read), f"tuple of {shown}", element.integral)
    if origin in (typing.Union, types.UnionType) and arguments[1:] in ((type(None),), (float, type(None))):
        inner = kind_of(arguments[0] if len(arguments) == 2 else arguments[0] | float)
        description = f"{inner.description} or None"
        return Kind(lambda text: None if text == "None" else inner.read(text), description, inner.integral, True)
    raise TypeError(f"{annotation!r} cannot be the type of an operator's attribute")
