"""Irregular primitives (sorting, suppression, factorizations, rejection sampling), written once as scalar loops.

Python runs once, to trace the statements. The numbers in a routine are `graphc_kernels.expr.Expr` scalars:

    r = Routine("running maximum", parallel=rows)
    data, out = r.input(x), r.output(x.shape, x.dtype)
    best = r.variable(-math.inf, x.dtype)
    with r.loop(columns) as j:
        with r.when(data[r.index, j] > best.get()):
            best.set(data[r.index, j])
        out[r.index, j] = best.get()
    (result,) = r.results()

A read gives the number as it is at that statement. Every access is kept inside its array and every loop has a bound,
so no input can make a routine crash or hang. Arithmetic needs float32 or float64, not float16. A routine has no
gradient but one given by `prim.with_gradient`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from graphc._ir import compound
from graphc._ir.compound import Compound, Spec
from graphc._ir.value import DType, Shape, Value
from graphc_kernels import expr, statements
from graphc_kernels.algorithms import Scan, Sort
from graphc_kernels.axes import new_axis, real
from graphc_kernels.expr import INDEX, Buffer, Expr
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Atom, Axis, Extent, Symbolic, maximum, product

Number: TypeAlias = "Expr | float | Symbolic"

_ANY_COUNT = 1 << 62


def scalar(number: Number, dtype: DTypeLike = INDEX) -> Expr:
    """A Python number, an extent or an expression, as an expression of `dtype`."""
    if isinstance(number, Expr):
        return expr.cast(number, dtype)
    return expr.index(number, dtype) if isinstance(number, Symbolic) else expr.constant(number, dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Traced(Compound):
    """The attributes of the primitive. Its buffers are row-major, and its outputs start as zeros."""

    kernel: Kernel
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    settings: Mapping[str, Any]
    algorithm: Scan | Sort | None
    sizes: Mapping[Atom, int] = field(default_factory=dict)  # For the interpreter, if any extent is symbolic.

    def is_static(self) -> bool:
        return not self.kernel.dimensions and all(isinstance(buffer.size, int) for buffer in self.outputs)


class Routine:
    """Traces statements that run once for each `index` below `parallel`, in any order and on any thread.

    No two of those may write the same element. `name` and `settings` say what it computes, for an exporter that has
    another way to say so.
    """

    def __init__(self, name: str, parallel: Extent = 1, **settings: Any) -> None:
        self._name, self._settings, self._axis = name, settings, new_axis("task", parallel)
        self.index = expr.index(self._axis)
        self._parallel, self._numbers = parallel, count()
        self._blocks: list[list[Expr]] = [[]]
        self._inputs: dict[Buffer, Value] = {}
        self._outputs: dict[Buffer, Spec] = {}
        self._scratch: dict[Buffer, Spec] = {}

    def input(self, value: Value) -> Array:
        array = Array(self, value.shape, value.dtype)
        self._inputs[array.buffer] = value
        return array

    def output(self, shape: Sequence[Extent], dtype: DTypeLike) -> Array:
        """The next result. It starts as zeros, and can be read too."""
        array = Array(self, tuple(shape), np.dtype(dtype))
        self._outputs[array.buffer] = array.shape, array.dtype
        return array

    def scratch(self, shape: Sequence[Extent], dtype: DTypeLike) -> Array:
        """Zeros that each `index` has for itself."""
        array = Array(self, (self._parallel, *shape), np.dtype(dtype), self.index)
        self._scratch[array.buffer] = array.shape, array.dtype
        return array

    def variable(self, initial: Number, dtype: DTypeLike | None = None) -> Variable:
        """Its dtype is by default that of an expression, or int64."""
        dtype = np.dtype(dtype if dtype is not None else initial.dtype if isinstance(initial, Expr) else INDEX)
        variable = Variable(self, next(self._numbers), dtype)
        variable.set(initial)
        return variable

    def now(self, value: Expr) -> Expr:
        """`value`, computed once, here."""
        return statements.local(self.variable(value).number, value.dtype)

    @contextmanager
    def loop(self, first: Number, stop: Number | None = None) -> Iterator[Expr]:
        """As `range`, with a step of 1 and an int64 counter."""
        start, stop = (scalar(0), scalar(first)) if stop is None else (scalar(first), scalar(stop))
        axis = Axis(f"turn{next(self._numbers)}", _ANY_COUNT)
        self._blocks.append([])
        yield expr.index(axis) + start
        body = statements.block(self._blocks.pop())
        self.do(statements.for_each(axis, scalar(0), stop - start, body))

    def leave_if(self, condition: Expr) -> None:
        """Break out of the innermost loop."""
        self.do(statements.leave_if(condition))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        self._blocks.append([])
        yield
        body = statements.block(self._blocks.pop())
        self.do(statements.when(condition, body))

    def do(self, statement: Expr) -> None:
        self._blocks[-1].append(statement)

    def results(self, algorithm: Scan | Sort | None = None) -> list[Value]:
        """A target may take `algorithm` in place of the statements."""
        (body,), outputs = self._blocks, self._outputs | self._scratch
        kernel = Kernel(real([self._axis]), (statements.block(body),))
        buffers = tuple(self._inputs), tuple(outputs)
        attrs = Traced(self._name, tuple(outputs.values()), kernel, *buffers, self._settings, algorithm)
        return compound.make("routine", list(self._inputs.values()), attrs)[: len(self._outputs)]


@dataclass(frozen=True)
class Variable:
    routine: Routine
    number: int
    dtype: DType

    def get(self) -> Expr:
        return self.routine.now(statements.local(self.number, self.dtype))

    def set(self, value: Number) -> None:
        """The value is converted to the variable's dtype."""
        self.routine.do(statements.assign(self.number, scalar(value, self.dtype)))


class Array:
    """A tensor inside a routine, indexed by one number for each axis. What is written is converted to its dtype."""

    def __init__(self, routine: Routine, shape: Shape, dtype: DType, *leading: Expr) -> None:
        self.routine, self.shape, self.dtype, self._leading = routine, shape, dtype, leading
        self.buffer = Buffer("array", dtype, maximum(product(shape), 1))

    def _offset(self, key: Number | tuple[Number, ...]) -> list[Expr]:
        offset = scalar(0)
        for coordinate, extent in zip(
            (*self._leading, *(key if isinstance(key, tuple) else [key])), self.shape, strict=True
        ):
            offset = offset * scalar(extent) + scalar(coordinate)
        return [expr.clipped(offset, self.buffer.size)]

    def __getitem__(self, key: Number | tuple[Number, ...]) -> Expr:
        return self.routine.now(expr.load(self.buffer, 0, (), self._offset(key)))

    def __setitem__(self, key: Number | tuple[Number, ...], value: Number) -> None:
        self.routine.do(store(self.buffer, 0, scalar(value, self.dtype), self._offset(key)))
