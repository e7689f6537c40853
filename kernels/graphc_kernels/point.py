"""Code for expressions at one point of a loop nest, or at a run of points that fills the lanes of a vector.

Vectors may be wider than the machine's registers: LLVM splits them, which unrolls a loop for free.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce as fold
from itertools import combinations, groupby
from typing import Self

from graphc_kernels import arithmetic
from graphc_kernels.axes import access_stride, stride
from graphc_kernels.builder import Function, Reg, integer, mangled, split_type, vector_of
from graphc_kernels.expr import BOOL, Buffer, DType, Expr, load, offset_from_data
from graphc_runtime.extents import (
    Atom,
    Axis,
    Dimension,
    Extent,
    Extremum,
    Quotient,
    maximum,
    never_negative,
    substitute,
    terms_of,
    variables_of,
)

# Opaque, or the algebra would prove that an axis stays below its extent.
_FIRST, _COUNT = Dimension("first of the rest", 0, least=0), Dimension("length of the rest", 1)


def vector_width(count: int) -> int:
    """LLVM keeps only vectors of a power of two in registers, so a shorter run leaves lanes idle."""
    return 1 << (count - 1).bit_length()


@dataclass(frozen=True)
class Point:
    """Values for the axes. `lane`, if any, stands for `count` consecutive values from its own on."""

    fn: Function
    buffers: Mapping[Buffer, Reg]
    bindings: Mapping[Atom, Reg]
    lane: Axis | None = None
    count: int = 1
    within: tuple[Extent, ...] = ()  # Conditions on the lane. Lanes that fail them read zeros, and write nothing.
    ordered: bool = False  # Memory changes from one statement to the next, so loads stay where they are.
    known: dict[Expr, Reg] = field(default_factory=dict)  # Schedules enter the results of sums here.

    @property
    def width(self) -> int:
        return vector_width(self.count)

    def bind(self, axis: Atom, value: Reg) -> Self:
        return replace(self, bindings={**self.bindings, axis: value}, known={})

    def at(self, values: Mapping[Atom, Extent]) -> Self:
        return replace(self, bindings={**self.bindings, **{v: self.index(n) for v, n in values.items()}}, known={})

    def across(self, axis: Axis, count: int) -> Point:
        return replace(self, lane=axis if count > 1 else None, count=count, within=(), known={})

    # Loops

    @contextmanager
    def loop(self, axis: Axis, start: Extent = 0, stop: Extent | None = None, step: int = 1) -> Iterator[Self]:
        stop = axis.extent if stop is None else stop
        if isinstance(length := stop - start, int) and 0 < length <= step:
            yield self.at({axis: start})
        else:
            with self.fn.loop(self.index(start), self.index(stop), step) as counter:
                yield self.bind(axis, counter)

    def nest(self, axes: Sequence[Axis], body: Callable[[Point], None]) -> None:
        if not axes:
            return body(self)
        with self.loop(axes[0]) as inner:
            return inner.nest(axes[1:], body)

    def vectorize(
        self,
        axis: Axis,
        start: Extent,
        length: Extent,
        widths: Sequence[int],
        body: Callable[[Point], None],
        *,
        masks: bool = False,
    ) -> None:
        """Cover a range of `axis` with the widest vectors, then what is left with narrower ones.

        With `masks`, which needs contiguous stores, a rest of unknown length is one vector and not a loop.
        """
        length = maximum(length, 0)  # An empty range may have a negative length, whose remainder is positive.
        for width in widths:
            if (covered := length // width * width) != 0:
                with self.loop(axis, start, start + covered, width) as inner:
                    body(inner.across(axis, width))
            start, length = start + covered, length - covered
        if masks and not isinstance(length, int):
            with self.fn.when(self.holds([length - 1])):
                rest = self.at({axis: start, _FIRST: start, _COUNT: length}).across(axis, widths[-1])
                body(replace(rest, within=(_COUNT + _FIRST - 1 - axis,)))
        elif length != 0:
            with self.loop(axis, start, start + length, length if isinstance(length, int) else 1) as inner:
                body(inner.across(axis, length if isinstance(length, int) else 1))

    # Indices

    def index(self, n: Extent) -> Reg:
        """The value in the first lane."""
        parts = self._terms(n)
        return fold(lambda a, b: self.fn.binary("add nsw", a, b), parts) if parts else integer(0)

    def _terms(self, n: Extent) -> list[Reg]:
        """The summands of `n`, those of outer loops first so that their sum leaves the inner ones."""
        terms = []
        for monomial, factor in sorted(terms_of(n).items(), key=lambda term: [atom.key for atom in term[0]]):
            factors = sorted(map(self._atom, monomial), key=lambda reg: reg.depth)
            if factor != 1 or not factors:
                factors.insert(0, integer(factor))
            terms.append(fold(lambda a, b: self.fn.binary("mul nsw", a, b), factors))
        return sorted(terms, key=lambda reg: reg.depth)

    def _atom(self, atom: Atom) -> Reg:
        fn = self.fn
        if isinstance(atom, Extremum):
            return fn.intrinsic("smax" if atom.larger else "smin", *map(self.index, atom.operands))
        if not isinstance(atom, Quotient):
            return self.bindings[atom]
        # A divisor can be 0 only around a loop that never runs, but the division is hoisted out of it.
        dividend, divisor = self.index(atom.operands[0]), self.index(maximum(atom.operands[1], 1))
        if never_negative(atom.operands[0]):
            return fn.binary("udiv", dividend, divisor)
        sign = fn.binary("ashr", dividend, integer(63))  # The floor of a negative n / d is ~(~n / d).
        return fn.binary("xor", fn.binary("udiv", fn.binary("xor", dividend, sign), divisor), sign)

    def address(self, base: Reg, dtype: DType, offset: Extent) -> Reg:
        start = terms_of(offset).get((), 0)
        type = arithmetic.memory_type(dtype)
        for _, terms in groupby(self._terms(offset - start), key=lambda reg: reg.depth):
            base = self.fn.advance(base, type, fold(lambda a, b: self.fn.binary("add nsw", a, b), terms))
        return self.fn.advance(base, type, integer(start)) if start else base

    def holds(self, conditions: Iterable[Extent]) -> Reg:
        """Whether no condition is negative: a vector if that depends on the lane."""
        fn, left, tests = self.fn, list(conditions), [Reg("i1", "true")]
        for a, b in combinations(left, 2):
            # 0 <= a <= limit is one unsigned comparison.
            uniform = self.lane not in variables_of(a)
            if uniform and a in left and b in left and _is_fixed(a + b) and never_negative(a + b):
                tests.append(fn.compare("icmp ule", self.index(a), self.index(a + b)))
                left = [n for n in left if n not in (a, b)]
        for n in left:
            numbers = self._indices(n, "i64")
            tests.append(fn.compare("icmp sge", numbers, Reg(numbers.type, "zeroinitializer")))
        return fold(lambda a, b: fn.binary("and", *self._matched(a, b)), sorted(tests, key=lambda reg: reg.depth))

    def _indices(self, n: Extent, type: str) -> Reg:
        """The value in every lane."""
        fn = self.fn
        first = fn.convert("trunc", self.index(n), type)
        if self.lane is None or (step := stride(n, self.lane)) == 0:
            return first
        if step is None:
            return fn.gather([fn.convert("trunc", self.index(m), type) for m in self._each_lane(n)], self.width)
        ramp = Reg(vector_of(type, self.width), f"<{', '.join(f'{type} {i}' for i in range(self.width))}>")
        steps = fn.binary("mul", ramp, fn.splat(fn.convert("trunc", self.index(step), type), self.width))
        return fn.binary("add", fn.splat(first, self.width), steps)

    def _each_lane(self, n: Extent) -> list[Extent]:
        """Expressions whose first lane holds the successive lanes of `n`."""
        assert self.lane is not None
        return [substitute(n, {self.lane: self.lane + i}) for i in range(self.count)]

    # Values

    def value(self, expr: Expr) -> Reg:
        """A vector if `expr` depends on the lane, else a scalar."""
        pending = [expr]
        while pending:
            if (top := pending[-1]) in self.known:
                pending.pop()
            elif missing := [operand for operand in top.operands if operand not in self.known]:
                pending += reversed(missing)
            else:
                self.known[top] = self._compute(top, [self.known[operand] for operand in top.operands])
        return self.known[expr]

    def vector(self, expr: Expr) -> Reg:
        return self.fn.splat(self.value(expr), self.width)

    def _matched(self, *regs: Reg) -> list[Reg]:
        width = max(split_type(reg.type)[1] for reg in regs)
        return [self.fn.splat(reg, width) for reg in regs]

    def _compute(self, expr: Expr, operands: list[Reg]) -> Reg:
        match expr.op:
            case "constant":
                return arithmetic.literal(expr.number, expr.dtype)
            case "index":
                return self._indices(expr.indices[0], arithmetic.register_type(expr.dtype))
            case "holds":
                return self.holds(expr.indices)
            case "load":
                loaded = self._load(expr, operands)
                return self.fn.convert("trunc", loaded, "i1") if expr.dtype == BOOL else loaded
            case "select":
                return self.fn.select(*self._matched(*operands))
            case "bitcast":
                return self.fn.convert("bitcast", operands[0], arithmetic.register_type(expr.dtype))
            case "cast":
                return arithmetic.convert(self.fn, operands[0], expr.operands[0].dtype, expr.dtype)
        return arithmetic.operate(self.fn, expr.op, expr.operands[0].dtype, *self._matched(*operands))

    # Memory

    def read(self, address: Reg, dtype: DType, count: int, *, changing: bool = False) -> Reg:
        """`count` consecutive elements, and not one more. Idle lanes are zero."""
        fn, type = self.fn, vector_of(arithmetic.memory_type(dtype), count)
        instruction = f"load {type}, {address}, align {dtype.itemsize}"
        loaded = fn.here(type, instruction) if changing or self.ordered else fn.read(type, instruction, address)
        if (width := vector_width(count)) == count:
            return loaded
        return fn.shuffle(loaded, Reg(type, "zeroinitializer"), [min(i, count) for i in range(width)])

    def write(self, address: Reg, dtype: DType, value: Reg, count: int) -> None:
        if count < split_type(value.type)[1]:
            value = self.fn.shuffle(value, value, range(count))
        if not self.within:
            return self.fn.do(f"store {value}, {address}, align {dtype.itemsize}")
        name = f"llvm.masked.store.{mangled(value.type)}.p0"
        return self.fn.do(self.fn.call_text("void", name, value, address, integer(1, "i32"), self.holds(self.within)))

    def _base(self, access: Expr, further: Sequence[Reg], lane: int = 0) -> Reg:
        base, type = self.buffers[access.detail], arithmetic.memory_type(access.dtype)
        return self.fn.advance(base, type, self.fn.extract(further[0], lane)) if further else base

    def _load(self, expr: Expr, further: Sequence[Reg], lane: int = 0) -> Reg:
        varying = self.lane is not None and self.lane in expr.variables
        fn, (offset, *conditions) = self.fn, expr.indices + self.within * varying
        if self.lane is not None and varying and access_stride(expr, self.lane) != 1:
            first, lanes = self.across(self.lane, 1), zip(*map(self._each_lane, (offset, *conditions)), strict=True)
            loads = (load(expr.detail, at, tests) for at, *tests in lanes)
            return fn.gather([first._load(one, further, i) for i, one in enumerate(loads)], self.width)
        address, count = self.address(self._base(expr, further, lane), expr.dtype, offset), self.count if varying else 1
        if not conditions:
            return self.read(address, expr.dtype, count)
        allowed = self.holds(conditions)
        zeros = Reg(vector_of(arithmetic.memory_type(expr.dtype), vector_width(count)), "zeroinitializer")
        if allowed.type == "i1":
            return self.read(fn.select(allowed, address, fn.module.zeros(count * 8)), expr.dtype, count)
        idle = Reg(allowed.type, "zeroinitializer")
        mask = fn.shuffle(allowed, idle, [i if i < count else self.width for i in range(self.width)])
        name = f"llvm.masked.load.{mangled(zeros.type)}.p0"
        instruction = fn.call_text(zeros.type, name, address, integer(1, "i32"), mask, zeros)
        return fn.here(zeros.type, instruction) if self.ordered else fn.read(zeros.type, instruction, address, mask)

    def store(self, stores: Sequence[Expr]) -> None:
        values = [self.vector(expr.operands[0]) for expr in stores]  # First, as a store may replace what another reads.
        offsets = [[self.value(x) for x in offset_from_data(expr)] for expr in stores]
        for expr, value, further in zip(stores, values, offsets, strict=True):
            value = self.fn.convert("zext", value, arithmetic.memory_type(expr.dtype))
            (offset,) = expr.indices
            if self.lane is None or access_stride(expr, self.lane) == 1:
                self.write(self.address(self._base(expr, further), expr.dtype, offset), expr.dtype, value, self.count)
            else:
                for i, at in enumerate(self._each_lane(offset)):
                    address = self.address(self._base(expr, further, i), expr.dtype, at)
                    self.write(address, expr.dtype, self.fn.extract(value, i), 1)


def _is_fixed(n: Extent) -> bool:
    return not any(isinstance(variable, Axis) for variable in variables_of(n))
