"""What is known of the shapes and dtypes around one operator. Its rules read these slots and fill them in.

Assigning to a slot merges: what was known stays, and a contradiction raises. So one rule serves inference from
inputs to outputs, inference from outputs to inputs, and validation.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Final, Generic, Self, TypeAlias, TypeGuard, TypeVar

import numpy as np

from graphc.base import MXNetError
from graphc_runtime.extents import Extent, Symbolic, same


class OperatorError(MXNetError):
    """A misused operator. The message has the cause and the fix; the caller adds which node it was."""


class Unknown:
    """An extent that is not known yet. Arithmetic on it gives it back, so a rule need not test for it."""

    def _absorb(self, other: object) -> Self:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = _absorb

    def __repr__(self) -> str:
        return "?"


UNKNOWN: Final = Unknown()

Dim: TypeAlias = int | Symbolic | Unknown
Dims: TypeAlias = tuple[Dim, ...]
DType: TypeAlias = np.dtype[Any]
T = TypeVar("T")


def known(dim: Dim) -> TypeGuard[Extent]:
    return dim is not UNKNOWN


def complete(dims: Dims | None) -> TypeGuard[tuple[Extent, ...]]:
    return dims is not None and all(dim is not UNKNOWN for dim in dims)


def differ(a: Dim, b: Dim) -> bool:
    """Whether two extents are known to be unequal."""
    return a != b and known(a) and known(b) and not same(a, b)


def exceeds(a: Dim, b: Dim) -> bool:
    """Whether `a` is known to be more than `b`."""
    return known(a) and known(b) and a > b


def divides(divisor: Dim, dim: Dim) -> bool:
    """False only if `dim` is known not to be a multiple of `divisor`."""
    return not differ(dim // divisor * divisor, dim)


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def from_mxnet(shape: Iterable[int]) -> Dims | None:
    """Read MXNet's notation, in which () is an unknown rank, and 0 (-1 in its numpy mode) an unknown extent."""
    return tuple(UNKNOWN if extent in (0, -1) else extent for extent in shape) or None


def axis_of(axis: int, rank: int, attribute: str = "axis") -> int:
    """Count a negative axis from the end, and refuse one that is out of range."""
    if not -rank <= axis < rank:
        raise OperatorError(f"{attribute} {axis} is out of range for {rank} axes; use one from {-rank} to {rank - 1}")
    return axis % rank


def replaced(dims: Sequence[T], axis: int, *new: T) -> tuple[T, ...]:
    """Return `dims` with the one at `axis` replaced by none, one or several."""
    return (*dims[:axis], *new, *dims[axis + 1 :])


class Slots(Generic[T]):
    """One value for each of an operator's inputs and outputs, by slot name; None where nothing is known."""

    __slots__ = ("_positions", "values")

    def __init__(self, positions: dict[str, int], values: list[T | None]) -> None:
        self._positions = positions
        self.values = values

    def __getitem__(self, slot: str) -> T | None:
        return self.values[self._positions[slot]]

    def __contains__(self, slot: str) -> bool:
        return slot in self._positions

    def __setitem__(self, slot: str, value: T | None) -> None:
        self.require(slot, value)

    def require(self, slot: str, value: T | None, fix: str = "") -> None:
        """Merge `value` into a slot. `fix` is the advice to give if they disagree."""
        if value is not None:
            position = self._positions[slot]
            old = self.values[position]
            self.values[position] = value if old is None or old == value else self._merge(slot, old, value, fix)

    def unify(self, *slots: str, fix: str = "") -> None:
        """Make the slots equal, or all slots if none is named."""
        first, *others = slots or self._positions
        found = self[first]
        for slot in others:
            self.require(slot, found, fix)
            found = self[slot]
        for slot in (first, *others):
            self.require(slot, found, fix)

    def _merge(self, slot: str, old: T, new: T, fix: str) -> T:
        raise NotImplementedError


class Shapes(Slots[Dims]):
    __slots__ = ()

    def of_rank(self, slot: str, rank: int, why: str = "") -> Dims:
        """Return a slot's extents, known or not. `why` says what asks for that many axes."""
        dims = self[slot]
        if dims is None:
            return (UNKNOWN,) * rank
        if len(dims) != rank:
            raise OperatorError(f"{slot} has shape {dims}, but must have {rank} axes {why}".rstrip())
        return dims

    def _merge(self, slot: str, old: Dims, new: Dims, fix: str) -> Dims:
        if len(old) != len(new) or any(map(differ, old, new)):
            fix = fix or "correct that shape, or the attributes and other shapes that it follows from"
            raise OperatorError(f"{slot} has shape {old}, but must have shape {new}; {fix}")
        return tuple(b if a is UNKNOWN else a for a, b in zip(old, new, strict=True))


class Types(Slots[DType]):
    __slots__ = ()

    def _merge(self, slot: str, old: DType, new: DType, fix: str) -> DType:
        fix = fix or f"dtypes are never mixed silently, so convert one side, as in x.astype('{new}')"
        raise OperatorError(f"{slot} has dtype {old}, but must have dtype {new}; {fix}")
