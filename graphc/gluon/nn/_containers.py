"""Blocks that call other blocks in turn, or a function."""

from collections.abc import Callable, Iterator
from typing import Any

from graphc import ndarray as nd
from graphc import symbol as sym
from graphc.gluon._errors import MismatchError
from graphc.gluon.block import Block, HybridBlock


class _Series(Block):
    """Children that are added, counted and indexed like the items of a list."""

    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        """A block, or for a slice a container of the same kind that shares those blocks."""
        picked = list(self._children.values())[key]
        if isinstance(picked, Block):
            return picked
        part = self._empty_copy()
        part.add(*picked)
        return part

    def _empty_copy(self) -> "_Series":
        return type(self)(prefix=self._prefix)

    def __repr__(self) -> str:
        return self._listing(self._children)

    def _in_turn(self, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


class Sequential(_Series):
    """Feeds each of its blocks the output of the one before."""

    def forward(self, x: Any) -> Any:
        return self._in_turn(x)


class HybridSequential(_Series, HybridBlock):
    """A `Sequential` of HybridBlocks, which compiles to one graph."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self._in_turn(x)


def _checked(function: Any, *namespaces: Any) -> Any:
    if not (callable(function) or (isinstance(function, str) and all(hasattr(F, function) for F in namespaces))):
        raise MismatchError(f"Expected a function or the name of an operator, such as 'tanh', but got {function!r}.")
    return function


def _describe(block: Block, function: Any) -> str:
    return f"{type(block).__name__}({getattr(function, '__name__', function)})"


class Lambda(Block):
    """A function of arrays as a block. A string names a function of `mx.nd`."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function = _checked(function, nd)

    def forward(self, *args: Any) -> Any:
        return (getattr(nd, self._function) if isinstance(self._function, str) else self._function)(*args)

    def __repr__(self) -> str:
        return _describe(self, self._function)


class HybridLambda(HybridBlock):
    """A function `function(F, x, ...)` as a block. A string names a function of both `mx.nd` and `mx.sym`."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function = _checked(function, nd, sym)

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._function, str):
            return getattr(F, self._function)(x, *args)
        return self._function(F, x, *args)

    def __repr__(self) -> str:
        return _describe(self, self._function)
