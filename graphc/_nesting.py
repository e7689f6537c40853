"""Lists of arrays or symbols, nested to any depth, as the control-flow functions take and give them."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from graphc._exceptions import BadValueError

T = TypeVar("T")
Nesting: TypeAlias = "list[Nesting] | None"
"""The lists alone, with None for each leaf."""


def flatten(nested: Any, leaf: type[T], what: str) -> tuple[list[T], Nesting]:
    if isinstance(nested, leaf):
        return [nested], None
    if not isinstance(nested, list | tuple):
        raise TypeError(
            f"{what} must be of type {leaf.__name__}, or nested lists of such, not {type(nested).__name__}."
        )
    parts = [flatten(part, leaf, what) for part in nested]
    return [x for leaves, _ in parts for x in leaves], [nesting for _, nesting in parts]


def regroup(leaves: Sequence[Any], nesting: Nesting) -> Any:
    def build(rest: Iterator[Any], shape: Nesting) -> Any:
        return next(rest) if shape is None else [build(rest, part) for part in shape]

    return build(iter(leaves), nesting)


def outputs_and_states(result: Any, state_count: int, leaf: type[T]) -> tuple[list[T], Nesting, list[T], Nesting]:
    """Flatten what the body of a loop returned."""
    if not isinstance(result, list | tuple) or len(result) != 2:
        raise BadValueError(
            "The body of a loop must return a pair, its outputs and its new states; [] stands for none."
        )
    outputs, states = result
    leaves, nesting = flatten([] if states is None else states, leaf, "The new states")
    if len(leaves) != state_count:
        raise BadValueError(f"The body of a loop takes {state_count} states, but returns {len(leaves)}.")
    return *flatten([] if outputs is None else outputs, leaf, "The outputs of a turn"), leaves, nesting


def checked_limit(max_iterations: Any) -> int:
    if max_iterations is None or int(max_iterations) != max_iterations or int(max_iterations) < 1:
        raise BadValueError(f"max_iterations is {max_iterations!r}; give the most turns to make, at least 1.")
    return int(max_iterations)
