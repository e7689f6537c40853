"""What a model takes and gives."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphc._exceptions import BadValueError
from graphc._ir import DType
from graphc._network.arrays import listing
from graphc._ops.operator import suggest
from graphc._ops.slots import UNKNOWN, Dims

Pattern: TypeAlias = tuple[int | str | None, ...]
"""A shape, in which a string names a dimension and None is an open one."""


class TensorInfo(NamedTuple):
    """An input or an output. What the model leaves open is None, and a string in `shape` names a dimension."""

    name: str
    shape: Pattern | None
    dtype: DType | None


def as_dims(pattern: Pattern | None) -> Dims | None:
    return None if pattern is None else tuple(n if isinstance(n, int) else UNKNOWN for n in pattern)


def as_pattern(dims: Dims | None) -> Pattern | None:
    return None if dims is None else tuple(n if isinstance(n, int) else None for n in dims)


def unknown_input(name: object, inputs: Iterable[str]) -> BadValueError:
    names = list(inputs)
    return BadValueError(f"The model has no input named {name!r}{suggest(str(name), names)}. It has {listing(names)}.")


def by_input(
    what: str, given: Mapping[str, Any] | None, inputs: Sequence[str], labels: Sequence[str]
) -> dict[str, Any]:
    """The entries of an argument that goes by input. One for a label is dropped, as inference has no use for it."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict by input name, such as {{{(inputs or ['data'])[0]!r}: {given!r:.60}}}.")
    for name in given or ():
        if name not in inputs and name not in labels:
            raise unknown_input(name, inputs)
    return {name: given[name] for name in inputs if name in given} if given else {}


def checked_pattern(name: str, shape: Any) -> Pattern:
    """A shape from the user."""
    problem = f"The shape of {name!r} is {shape!r:.100}; give a tuple of sizes and names, such as ('N', 3, 224, 224)."
    if isinstance(shape, str):
        raise TypeError(problem)
    try:
        pattern = tuple(n if n is None or isinstance(n, str) else operator.index(n) for n in shape)
    except TypeError:
        raise TypeError(problem) from None
    if any(n == "" or (isinstance(n, int) and n < 0) for n in pattern):
        raise BadValueError(problem)
    return pattern
