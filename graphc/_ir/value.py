"""The graph of primitives: immutable values that point at their inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from graphc_runtime.extents import Extent, Symbolic, product

Shape: TypeAlias = tuple[Extent, ...]
DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Value | float | Symbolic"
Budget: TypeAlias = int | Literal["auto"] | None

ALWAYS_RECOMPUTED = -1
"""The stage of layers whose results are recomputed even where other layers read them."""

_origin: ContextVar[str] = ContextVar("origin", default="")


@contextmanager
def origin(name: str) -> Iterator[None]:
    """Label the values made inside the block with the user's name for their layer."""
    token = _origin.set(name)
    try:
        yield
    finally:
        _origin.reset(token)


def current_origin() -> str:
    return _origin.get()


def _operator(name: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        from graphc._ir import prim

        return prim.elementwise(name, *((other, self) if swapped else (self, other)))

    return method


class Value:
    """The result of one primitive. All primitives are pure. `prim` makes values and describes their attributes.

    `==` is identity; the element-wise test is `prim.equal`.
    """

    __slots__ = ("attrs", "dtype", "inputs", "op", "origin", "shape")
    __array_ufunc__ = None  # Makes numpy scalars defer to our operators.

    def __init__(self, op: str, inputs: tuple[Value, ...], attrs: Any, shape: Shape, dtype: DType) -> None:
        self.op, self.inputs, self.attrs, self.shape, self.dtype = op, inputs, attrs, shape, dtype
        self.origin = _origin.get()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Extent:
        return product(self.shape)

    def with_inputs(self, inputs: tuple[Value, ...]) -> Value:
        if inputs == self.inputs:
            return self
        copy = Value(self.op, inputs, self.attrs, self.shape, self.dtype)
        copy.origin = self.origin
        return copy

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth value until it is run; use prim.select")

    def __neg__(self) -> Value:
        return Value("neg", (self,), None, self.shape, self.dtype)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __and__, __or__ = _operator("and"), _operator("or")


@dataclass(frozen=True)
class Window:
    """A sliding window, with one entry for each spatial axis. Padding may differ at the two ends."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pad_low: tuple[int, ...]
    pad_high: tuple[int, ...]

    def positions(self, extents: Shape) -> Shape:
        """How many times the window fits along each axis of an input."""
        axes = zip(extents, self.size, self.stride, self.dilation, self.pad_low, self.pad_high, strict=True)
        return tuple((n + low + high - (size - 1) * gap - 1) // step + 1 for n, size, step, gap, low, high in axes)


@dataclass(frozen=True)
class Graph:
    """What a Program computes.

    `stages` are separate calls, made in their order; each maps the names of tensors to the values written there. A
    later stage may use values of an earlier one. A destination named like an input updates it in place: every value, in
    every stage, still sees the old contents. `parameters` names inputs that seldom change, so that work on them alone
    is kept. `budget` bounds the arena, and `recomputed` numbers the stage of each layer whose values a later stage is
    to compute again.
    """

    stages: Mapping[str, Mapping[str, Value]]
    parameters: frozenset[str] = frozenset()
    budget: Budget = None
    recomputed: Mapping[str, int] = field(default_factory=dict)

    @property
    def results(self) -> list[Value]:
        return [value for stage in self.stages.values() for value in stage.values()]

    def values(self) -> list[Value]:
        """All live values, inputs first."""
        return topological_order(self.results)

    def rewritten(self, rule: Callable[[Value, Value], Value]) -> Graph:
        """Replace each value by `rule(value on its rewritten inputs, value as it was)`."""
        new: dict[Value, Value] = {}
        for value in self.values():
            with origin(value.origin):
                new[value] = rule(value.with_inputs(tuple(new[x] for x in value.inputs)), value)
        stages = {name: {to: new[value] for to, value in stage.items()} for name, stage in self.stages.items()}
        return replace(self, stages=stages)

    def __str__(self) -> str:
        number = {value: f"%{i}" for i, value in enumerate(self.values())}
        lines = []
        for value, name in number.items():
            parts = [number[x] for x in value.inputs] + ([] if value.attrs is None else [repr(value.attrs)])
            layer = f"  # {value.origin!r}" if value.origin else ""
            lines.append(f"{name}: {value.dtype}{list(value.shape)} = {value.op}({', '.join(parts)}){layer}")
        for name, stage in self.stages.items():
            lines += [f"{name}: {to!r} <- {number[value]}" for to, value in stage.items()]
        return "\n".join(lines)


def substituted(results: Sequence[Value], replacements: Mapping[Value, Value]) -> list[Value]:
    """`results`, computed from other values."""
    new = dict(replacements)
    for value in topological_order(results, set(new)):
        new[value] = value.with_inputs(tuple(new[x] for x in value.inputs))
    return [new[value] for value in results]


def topological_order(results: Iterable[Value], seen: set[Value] | None = None) -> list[Value]:
    """The values that `results` depend on, depth first and without recursion. It skips `seen`, and adds to it."""
    order: list[Value] = []
    seen = set() if seen is None else seen
    stack: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(results))]
    while stack:
        for value in stack[-1][1]:
            if value not in seen:
                seen.add(value)
                stack.append((value, iter(value.inputs)))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    return order
