"""Handles of the functions that run before and after a block."""

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self, TypeAlias

Hook: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = OrderedDict[int, Hook]


class HookHandle:
    """Removes its hook on `detach`, or at the end of its `with` block."""

    def __init__(self) -> None:
        self._hooks: weakref.ref[Hooks] | None = None
        self._key = 0

    def attach(self, hooks_dict: Hooks, hook: Hook) -> None:
        self.detach()
        self._hooks, self._key = weakref.ref(hooks_dict), id(hook)
        hooks_dict[self._key] = hook

    def detach(self) -> None:
        if self._hooks is not None and (hooks := self._hooks()) is not None:
            hooks.pop(self._key, None)

    def __getstate__(self) -> tuple[Hooks | None, int]:
        return None if self._hooks is None else self._hooks(), self._key

    def __setstate__(self, state: tuple[Hooks | None, int]) -> None:
        self._hooks, self._key = None if state[0] is None else weakref.ref(state[0]), state[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
