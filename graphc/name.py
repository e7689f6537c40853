"""Automatic names for operators, and scopes that change them."""

from contextvars import ContextVar
from typing import Self

__all__ = ["NameManager", "Prefix"]

_entered: ContextVar[tuple["NameManager", ...]] = ContextVar("entered_name_managers", default=())


class _Current:
    def __get__(self, instance: object, owner: type) -> "NameManager":
        entered = _entered.get()
        return entered[-1] if entered else _DEFAULT


class NameManager:
    """Numbers the operators that were given no name. Inside `with NameManager():` the numbers start again."""

    current = _Current()
    """The manager of this thread's innermost `with` block, or else the process's own."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """Return `name`, or without one the next of `hint0`, `hint1` and so on."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


class Prefix(NameManager):
    """Puts `prefix` before the name of every operator made in its `with` block, whether given or automatic."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


_DEFAULT = NameManager()
