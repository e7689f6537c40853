"""Integer expressions: the extents of tensors, and the indices into them.

An expression is a polynomial whose atoms are named dimensions, loop axes, floor quotients, minima and maxima. It is
kept in one canonical form, so `==` is structural, and flattening an index that was just unflattened cancels out.

Ordering comparisons, `same` and `concrete` answer for the typical values. Unless the answer holds for all values they
record a guard: an expression that must not be negative for the result to be valid.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeAlias, overload

from graphc_runtime.forking import cached_property

Monomial: TypeAlias = "tuple[Atom, ...]"
Terms: TypeAlias = "dict[Monomial, int]"
Interval: TypeAlias = tuple[float, float]


class Symbolic:
    """An integer that is known only at run time."""

    key: str
    terms: Terms
    variables: frozenset[Atom]
    __array_ufunc__ = None  # Makes numpy integers defer to our operators.

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.key == other.key

    def __add__(self, other: Extent) -> Extent:
        return _add(self, other) if _is_extent(other) else NotImplemented

    def __mul__(self, other: Extent) -> Extent:
        return _multiply(self, other) if _is_extent(other) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other if _is_extent(other) else NotImplemented

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return _floor_divide(self, other) if _is_extent(other) else NotImplemented

    def __rfloordiv__(self, other: int) -> Extent:
        return _floor_divide(other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: int) -> Extent:
        return other - other // self * self

    def __ge__(self, other: Extent) -> bool:
        return _decide_nonnegative(self - other)

    def __gt__(self, other: Extent) -> bool:
        return _decide_nonnegative(self - other - 1)

    def __le__(self, other: Extent) -> bool:
        return _decide_nonnegative(other - self)

    def __lt__(self, other: Extent) -> bool:
        return _decide_nonnegative(other - self - 1)

    def __bool__(self) -> bool:
        return not same(self, 0)


Extent: TypeAlias = int | Symbolic


class Polynomial(Symbolic):
    """A sum of products of atoms. Arithmetic makes these; nothing else should."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.variables = frozenset().union(*(atom.variables for monomial in terms for atom in monomial))

    @cached_property
    def key(self) -> str:  # type: ignore[override]
        return self._text(_key)

    def __repr__(self) -> str:
        return self._text(repr).replace("+ -", "- ")

    def _text(self, show: Callable[[Atom], str]) -> str:
        products = sorted(
            (not monomial, "*".join(map(show, monomial)), factor) for monomial, factor in self.terms.items()
        )
        return " + ".join(str(n) if not atoms else atoms if n == 1 else f"{n}*{atoms}" for _, atoms, n in products)


class Atom(Symbolic):
    """A factor that arithmetic cannot look into."""

    def __init__(self, key: str, operands: tuple[Extent, ...], interval: Interval, *, variable: bool = False) -> None:
        self.key, self.operands, self.interval = key, operands, interval
        self.terms = {(self,): 1}
        self.variables = frozenset([self] if variable else []).union(*map(variables_of, operands))

    def rebuilt(self, *operands: Extent) -> Extent:
        """The same function of other operands."""
        raise NotImplementedError


class Dimension(Atom):
    """A named size, given at run time. Schedules are chosen for its typical value."""

    def __init__(self, name: str, typical: int, least: float = 1) -> None:
        self.name, self.typical = name, typical
        super().__init__(f"{name!r}~{typical}", (), (least, math.inf), variable=True)

    def __repr__(self) -> str:
        return self.name


class Axis(Atom):
    """A loop counter, from 0 up to its extent, which may depend on the axes of outer loops."""

    def __init__(self, name: str, extent: Extent) -> None:
        self.name, self.extent = name, extent
        super().__init__(f"{name}<{_key(extent)}>", (extent,), (0, max(interval(extent)[1] - 1, 0)), variable=True)

    def rebuilt(self, *operands: Extent) -> Extent:
        return Axis(self.name, *operands)

    def __repr__(self) -> str:
        return self.name


class Quotient(Atom):
    """The floor of a quotient whose divisor is positive."""

    def __init__(self, dividend: Extent, divisor: Extent) -> None:
        (low, high), least = interval(dividend), max(interval(divisor)[0], 1)
        low = min(low, 0) if low == -math.inf or isinstance(divisor, Symbolic) else low // least
        high = high if high == math.inf else max(high, 0) // least
        super().__init__(f"({_key(dividend)})//({_key(divisor)})", (dividend, divisor), (low, high))

    def rebuilt(self, *operands: Extent) -> Extent:
        return operands[0] // operands[1]

    def __repr__(self) -> str:
        return "({}//{})".format(*(f"({n})" if isinstance(n, Polynomial) else n for n in self.operands))


class Extremum(Atom):
    """The smaller or the larger of two expressions."""

    def __init__(self, larger: bool, a: Extent, b: Extent) -> None:
        self.larger = larger
        low, high = map(max if larger else min, interval(a), interval(b))
        super().__init__(f"{'max' if larger else 'min'}({_key(a)}, {_key(b)})", (a, b), (low, high))

    def rebuilt(self, *operands: Extent) -> Extent:
        return _extremum(self.larger, *operands)

    def __repr__(self) -> str:
        return f"{'max' if self.larger else 'min'}{self.operands}"


def _key(n: Extent) -> str:
    return n.key if isinstance(n, Symbolic) else str(n)


def _is_extent(thing: object) -> bool:
    return isinstance(thing, (int, Symbolic)) or hasattr(thing, "__index__")


def terms_of(n: Extent) -> Terms:
    return n.terms if isinstance(n, Symbolic) else {(): int(n)} if n else {}


def from_terms(terms: Terms) -> Extent:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if len(terms) > 1:
        return Polynomial(terms)
    monomial, factor = next(iter(terms.items()), ((), 0))
    if not monomial:
        return factor
    return monomial[0] if factor == 1 and len(monomial) == 1 else Polynomial(terms)


def variables_of(n: Extent) -> frozenset[Atom]:
    """The dimensions and axes that `n` depends on."""
    return n.variables if isinstance(n, Symbolic) else frozenset()


def total(parts: Iterable[Extent]) -> Extent:
    result: Terms = {}
    for part in parts:
        for monomial, factor in terms_of(part).items():
            result[monomial] = result.get(monomial, 0) + factor
    return from_terms(result)


# Layers repeat their index arithmetic, so remembering it makes lowering several times faster.
_remembered = lru_cache(maxsize=1 << 13, typed=True)


@_remembered
def _add(a: Symbolic, b: Extent) -> Extent:
    return total((a, b))


@_remembered
def _multiply(a: Symbolic, b: Extent) -> Extent:
    result: Terms = {}
    for left, m in a.terms.items():
        for right, n in terms_of(b).items():
            monomial = tuple(sorted(left + right, key=_key))
            result[monomial] = result.get(monomial, 0) + m * n
    return from_terms(result)


def product(factors: Iterable[Extent]) -> Extent:
    result: Extent = 1
    for factor in factors:
        result = result * factor
    return result


@overload
def ceil_divide(dividend: int, divisor: int) -> int: ...
@overload
def ceil_divide(dividend: Extent, divisor: Extent) -> Extent: ...
def ceil_divide(dividend: Extent, divisor: Extent) -> Extent:
    return (dividend + divisor - 1) // divisor


def minimum(a: Extent, b: Extent) -> Extent:
    return _extremum(False, a, b)


def maximum(a: Extent, b: Extent) -> Extent:
    return _extremum(True, a, b)


def _extremum(larger: bool, a: Extent, b: Extent) -> Extent:
    if never_negative(a - b):
        return a if larger else b
    if never_negative(b - a):
        return b if larger else a
    return Extremum(larger, a, b) if _key(a) < _key(b) else Extremum(larger, b, a)


def substitute(n: Extent, values: Mapping[Atom, Extent]) -> Extent:
    """Replace dimensions and axes, all at once."""
    if not isinstance(n, Symbolic) or values.keys().isdisjoint(n.variables):
        return n
    return _substitute(n, frozenset((variable, values[variable]) for variable in n.variables if variable in values))


@_remembered
def _substitute(n: Symbolic, pairs: frozenset[tuple[Atom, Extent]]) -> Extent:
    values = dict(pairs)
    if not isinstance(n, Atom):
        return total(product(substitute(a, values) for a in atoms) * factor for atoms, factor in n.terms.items())
    return values[n] if n in values else n.rebuilt(*(substitute(operand, values) for operand in n.operands))


def evaluate(n: Extent, sizes: Mapping[Atom, int]) -> int:
    if not isinstance(n, Symbolic):
        return n
    result = 0
    for monomial, term in n.terms.items():
        for atom in monomial:
            if (value := sizes.get(atom)) is None:
                if not isinstance(atom, (Quotient, Extremum)):
                    raise ValueError(f"the extent {n} depends on {atom}, which has no value")
                a, b = evaluate(atom.operands[0], sizes), evaluate(atom.operands[1], sizes)
                value = a // b if isinstance(atom, Quotient) else max(a, b) if atom.larger else min(a, b)
            term *= value
        result += term
    return result


def typical(n: Extent) -> int:
    """The value at the typical sizes, in the middle of every loop."""
    if not isinstance(n, Symbolic):
        return n
    return evaluate(n, {v: v.typical if isinstance(v, Dimension) else typical(v.operands[0]) // 2 for v in n.variables})


def interval(n: Extent) -> Interval:
    """Bounds that hold for all sizes."""
    low = high = 0.0
    for monomial, factor in terms_of(n).items():
        least = most = float(factor)
        for atom in monomial:
            corners = [a * b if a and b else 0 for a in (least, most) for b in atom.interval]
            least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return low, high


@_remembered
def never_negative(n: Extent) -> bool:
    """Whether `n >= 0` can be proved. False proves nothing."""
    if not isinstance(n, Symbolic):
        return n >= 0
    if interval(n)[0] >= 0:
        return True
    if any(atom.interval[0] < 0 for monomial in n.terms for atom in monomial):
        return False
    # Intervals cannot see that an axis stays below a symbolic extent, so move axes to their worst end first.
    worst = total(
        product(atom.extent - 1 if factor < 0 and isinstance(atom, Axis) else atom for atom in monomial) * factor
        for monomial, factor in n.terms.items()
    )
    return interval(worst)[0] >= 0


def _split(dividend: Extent, factor: int, atoms: Monomial) -> tuple[Extent, Extent]:
    """Return (q, r) with dividend = q * factor * atoms + r, where q has the terms that divide exactly."""
    exact: Terms = {}
    rest: Terms = {}
    for monomial, count in terms_of(dividend).items():
        if not monomial and not atoms:
            exact[()], rest[()] = divmod(count, factor)
        elif count % factor == 0 and (others := _without(monomial, atoms)) is not None:
            exact[others] = count // factor
        else:
            rest[monomial] = count
    return from_terms(exact), from_terms(rest)


def _without(monomial: Monomial, atoms: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in atoms:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _is_below(n: Extent, limit: Extent) -> bool:
    return never_negative(n) and never_negative(limit - 1 - n)


@_remembered
def _floor_divide(dividend: Extent, divisor: Extent) -> Extent:
    if divisor == 0:
        raise ZeroDivisionError(f"{dividend} // 0")
    if isinstance(divisor, int) and divisor < 0:
        return -dividend // -divisor
    if len(terms_of(divisor)) > 1:
        return _divide_by_sum(dividend, divisor)
    ((atoms, factor),) = terms_of(divisor).items()
    exact, rest = _split(dividend, factor, atoms)
    if _is_below(rest, divisor):
        return exact
    # (4*a + b) // 8 is a // 2 when b < 4.
    for monomial, count in sorted(terms_of(rest).items(), key=lambda term: -abs(term[1])):
        common = math.gcd(count, factor), tuple(a for a in dict.fromkeys(atoms) if a in monomial)
        if common != (1, ()):
            coarse, fine = _split(rest, *common)
            if _is_below(fine, from_terms({common[1]: common[0]})):
                return exact + coarse // _split(divisor, *common)[0]
    # (a // 2 + c) // 3 is (a + 2*c) // 6.
    offset = terms_of(rest).get((), 0)
    if isinstance(inner := rest - offset, Quotient):
        return exact + (inner.operands[0] + offset * inner.operands[1]) // (inner.operands[1] * divisor)
    return exact + Quotient(rest, divisor)


def _divide_by_sum(dividend: Extent, divisor: Extent) -> Extent:
    """Long division finds an exact quotient, such as the batch of a flattened (N, H - 2) tensor."""

    def leading(n: Extent) -> tuple[Monomial, int]:
        return max(terms_of(n).items(), key=lambda term: (len(term[0]), [atom.key for atom in term[0]]))

    atoms, factor = leading(divisor)
    quotient: Extent = 0
    rest = dividend
    while rest != 0:
        step, inexact = _split(from_terms(dict([leading(rest)])), factor, atoms)
        if inexact != 0:
            return 0 if _is_below(dividend, divisor) else Quotient(dividend, divisor)
        quotient, rest = quotient + step, rest - step * divisor
    return quotient


_guards: ContextVar[set[Extent]] = ContextVar("guards")


@contextmanager
def recording_guards() -> Iterator[set[Extent]]:
    """Collect the guards of all decisions made inside the block."""
    guards: set[Extent] = set()
    token = _guards.set(guards)
    try:
        yield guards
    finally:
        _guards.reset(token)
        _guards.get(set()).update(guards)


def _decide_nonnegative(n: Extent) -> bool:
    answer = typical(n) >= 0
    guard = n if answer else -1 - n
    if not never_negative(guard):
        _guards.get(set()).add(guard)
    return answer


def same(a: Extent, b: Extent) -> bool:
    """Whether two extents have one value, however they are written."""
    difference = a - b
    return _decide_nonnegative(-maximum(difference, -difference)) if isinstance(difference, Symbolic) else a == b


def concrete(n: Extent) -> int:
    """The value of `n`, at the price of a Program for each value."""
    value = typical(n)
    same(n, value)
    return value
