"""Scopes that annotate every symbol made inside them."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Self

from graphc._exceptions import BadValueError

__all__ = ["AttrScope"]

_entered: ContextVar[tuple["AttrScope", ...]] = ContextVar("entered_attribute_scopes", default=())


class _Current:
    def __get__(self, instance: object, owner: type) -> "AttrScope":
        entered = _entered.get()
        return entered[-1] if entered else _DEFAULT


class AttrScope:
    """Gives its attributes to each symbol made in its `with` block: `with AttrScope(lr_mult="0.1"):`.

    Scopes nest. An inner scope wins over an outer one, and a symbol's own attribute over both.
    """

    current = _Current()
    """The scope of this thread's innermost `with` block, or else an empty one."""

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise BadValueError(f"Attributes are strings, but {key} is {value!r}; pass {key}={str(value)!r}.")
        self._own = kwargs
        self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """Return the scope's attributes, overridden by those in `attr`."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> Self:
        self._attr = AttrScope.current.get(self._own)
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


_DEFAULT = AttrScope()
