"""A guard in words, for the message with which a library refuses a size."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping

from graphc_runtime.extents import Atom, Dimension, Extent, Extremum, evaluate, from_terms, terms_of, variables_of

_FAR = 1 << 31


def holds(guard: Extent, sizes: Mapping[Atom, int]) -> bool:
    try:
        return evaluate(guard, sizes) >= 0
    except ZeroDivisionError:
        return False


def in_words(guards: Iterable[Extent]) -> dict[Extent, str]:
    """The tightest bounds come first, so that the first guard to fail gives advice that suffices."""
    found = {guard: _bound(guard) or ((2, 0), _relation(guard)) for guard in guards}
    return {guard: found[guard][1] for guard in sorted(found, key=found.__getitem__)}


def _bound(guard: Extent) -> tuple[tuple[int, int], str] | None:
    """Its rank and its words, if it limits one dimension to a range. Polynomials are tried rather than solved."""
    match list(variables_of(guard)):
        case [Dimension() as dimension]:
            pass
        case _:
            return None

    def serves(size: int) -> bool:
        return holds(guard, {dimension: size})

    usual = dimension.typical
    least = 1 + bisect_left(range(1, usual), True, key=serves)
    most = usual - 1 + bisect_left(range(usual, _FAR), True, key=lambda size: not serves(size))
    trials = {n + step for n in (1, least, usual, most, 2 * usual) for step in range(-3, 4)}
    if any(serves(size) != (least <= size <= most) for size in trials if 0 < size < _FAR):
        return None
    if most == _FAR - 1:
        return (1, -least), f"{dimension} >= {least}"
    words = f"{dimension} = {most}" if least == most else f"{least} <= " * (least > 1) + f"{dimension} <= {most}"
    return (0, most - least), words


def _relation(guard: Extent) -> str:
    for size, relation in (-guard, "="), (guard + 1, "!="):  # `same` compares the magnitude of a difference.
        if isinstance(size, Extremum) and size.larger and size.operands[0] == -size.operands[1]:
            return _sides(size.operands[1], relation)
    return _sides(guard, ">=")


def _sides(difference: Extent, relation: str) -> str:
    terms = terms_of(difference).items()
    left, right = (from_terms({atoms: sign * n for atoms, n in terms if sign * n > 0}) for sign in (1, -1))
    return f"{right} {relation.replace('>', '<')} {left}" if isinstance(left, int) else f"{left} {relation} {right}"
