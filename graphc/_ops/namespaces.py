"""The modules that offer operators as functions, such as `mx.sym.contrib` for those named `_contrib_...`."""

import sys
from collections.abc import Callable
from typing import Generic, TypeVar

from graphc._ops.operator import REGISTRY, suggest

T = TypeVar("T")

PREFIXES = {"op": "", "contrib": "_contrib_", "linalg": "_linalg_", "image": "_image_"}
"""What each submodule of `mx.sym` and `mx.nd` takes off its operators' names."""


def names_under(prefix: str) -> list[str]:
    short = (spelling.removeprefix(prefix) for spelling in REGISTRY if spelling.startswith(prefix))
    return sorted(name for name in short if not name.startswith("_"))


class Namespace(Generic[T]):
    """A module's `__all__`, `__getattr__` and `__dir__`. It makes functions on first use, to keep importing quick."""

    def __init__(self, module: str, function_for: Callable[[str], Callable[..., T]]) -> None:
        self._module, self._function_for = module, function_for
        self._prefix = PREFIXES.get(module.rpartition(".")[2], "")

    def names(self) -> list[str]:
        return names_under(self._prefix)

    def find(self, name: str) -> Callable[..., T]:
        if self._prefix + name not in REGISTRY:
            hint = "" if name.startswith("__") else suggest(name, self.listing())
            raise AttributeError(
                f"module {self._module!r} has no attribute {name!r}{hint}; docs/operators.md lists the operators"
            )
        function = self._function_for(self._prefix + name)
        setattr(sys.modules[self._module], name, function)
        return function

    def listing(self) -> list[str]:
        return sorted({*self.names(), *getattr(sys.modules[self._module], "__all__", ())})
