"""A block's inputs and outputs: arrays, symbols and None, in lists nested to any depth."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from graphc._exceptions import BadValueError
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

Form: TypeAlias = "int | tuple[Form, ...]"
"""The lists alone. A leaf is one of the two below, or the number of outputs of a symbol that has several."""

ONE, NOTHING = 0, -1
_DENSE = {NDArray}


def flatten(nested: Any, what: str) -> tuple[list[Any], Form]:
    """The arrays or symbols in order, and where they stood."""
    if type(nested) is tuple and set(map(type, nested)) == _DENSE:  # Most calls.
        return list(nested), (ONE,) * len(nested)
    leaves: list[Any] = []

    def visit(part: Any) -> Form:
        if isinstance(part, NDArray):
            leaves.append(part)
            return ONE
        if isinstance(part, list | tuple):
            return tuple(map(visit, part))
        if isinstance(part, Symbol):
            leaves.extend(part)
            return len(part) if len(part) > 1 else ONE
        if part is None:
            return NOTHING
        raise BadValueError(
            f"{what} must be arrays, None or lists of these, but one is {part!r:.60}. "
            "Make it an NDArray, or an argument of the block's constructor."
        )

    return leaves, visit(nested)


def regroup(leaves: Sequence[Any], form: Form) -> Any:
    def build(rest: Iterator[Any], part: Form) -> Any:
        if isinstance(part, tuple):
            return [build(rest, inner) for inner in part]
        return next(rest) if part == ONE else None if part == NOTHING else [next(rest) for _ in range(part)]

    return build(iter(leaves), form)


def first_leaf(nested: Sequence[Any]) -> NDArray | Symbol | None:
    for part in nested:
        found = first_leaf(part) if isinstance(part, list | tuple) else part
        if isinstance(found, NDArray | Symbol):
            return found
    return None
