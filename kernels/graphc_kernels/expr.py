"""Scalar expressions: what a kernel computes at one point. They know neither the target nor the vector width."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, final
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from graphc_runtime.extents import Atom, Axis, Extent, never_negative, substitute, variables_of
from graphc_runtime.forking import new_lock

DType: TypeAlias = np.dtype[Any]
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
WORD_BYTES = 4
COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
SUMS = frozenset({"reduce", "product"})
LOOPS = SUMS | {"for", "phase"}  # Their indices are the axes that they run over.


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat block of `size` elements."""

    name: str
    dtype: DType
    size: Extent

    def __repr__(self) -> str:
        return self.name


@functools.cache
def scratch(dtype: DType) -> Buffer:
    """The running thread's own memory."""
    return Buffer("scratch", dtype, 0)


def is_scratch(buffer: Buffer) -> bool:
    return buffer is scratch(buffer.dtype)


def _operator(op: str, *, swapped: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    return lambda self, other: apply(op, other, self) if swapped else apply(op, self, other)


@final
class Expr:
    """One operation on scalars. Equal expressions are one object.

    | op | operands | detail | indices |
    |---|---|---|---|
    | constant | | its bytes | |
    | index | | | the integer |
    | load | any offset from data | the Buffer | the offset, then conditions; a negative one gives 0 |
    | store | the value, then as for load | the Buffer | the offset |
    | holds | | | conditions; true where none is negative |
    | reduce | the body | "add", "mul", "maximum" or "minimum" | the axes, outermost first |
    | product | two loads | the target's tile | the axes over which their product is summed |
    | phase | stores | | their axes; see `Kernel` |
    | any other | see `apply` | | |

    A product of bytes is an int32. At each step, its left load stands for the WORD_BYTES from there on, and its right
    load is a word of as many int8. A third operand may tell whether all of those are narrow; see `cpu/multiplying.py`.

    The statements of a routine are expressions too; `routine.py` lists them.
    """

    __slots__ = ("__weakref__", "detail", "dtype", "indices", "op", "operands", "variables")
    __array_ufunc__ = None  # Makes numpy scalars defer to our operators.
    _made: ClassVar[WeakValueDictionary[tuple[Any, ...], Expr]] = WeakValueDictionary()
    _lock = new_lock()

    op: str
    dtype: DType
    operands: tuple[Expr, ...]
    detail: Any
    indices: tuple[Any, ...]
    variables: frozenset[Atom]

    def __new__(
        cls, op: str, dtype: DType, operands: tuple[Expr, ...] = (), detail: Any = None, indices: tuple[Any, ...] = ()
    ) -> Expr:
        key = op, dtype, operands, detail, indices
        with cls._lock:
            if (self := cls._made.get(key)) is None:
                self = super().__new__(cls)
                self.op, self.dtype, self.operands, self.detail, self.indices = key
                used = frozenset().union(*[x.variables for x in operands], *map(variables_of, indices))
                self.variables = used.difference(indices) if op in LOOPS else used
                cls._made[key] = self  # Last, so that Ctrl-C leaves none there half made.
        return self

    @property
    def number(self) -> Any:
        """The value of a constant."""
        return np.frombuffer(self.detail, self.dtype)[0]

    def __bool__(self) -> bool:
        raise TypeError("an Expr has no truth value until it is run; use select, or a routine's `when`")

    def __neg__(self) -> Expr:
        return apply("neg", self)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")


def is_bfloat16(dtype: DType) -> bool:
    """numpy does not know it for a float, and no other dtype of its kind gets this far."""
    return dtype.kind == "V"


def is_half(dtype: DType) -> bool:
    """float16 or bfloat16."""
    return dtype.itemsize == 2 and dtype.kind in "fV"


def constant(number: Any, dtype: DTypeLike) -> Expr:
    return Expr("constant", np.dtype(dtype), detail=np.array(number, dtype).tobytes())


def _typed(operands: Iterable[Expr | float]) -> tuple[Expr, ...]:
    operands = tuple(operands)
    (dtype,) = {x.dtype for x in operands if isinstance(x, Expr)}
    return tuple(x if isinstance(x, Expr) else constant(x, dtype) for x in operands)


def apply(op: str, *operands: Expr | float) -> Expr:
    """An operation on operands of one dtype; Python numbers take that dtype.

    Back ends provide: add sub mul div rem neg abs maximum minimum (NaN wins) and the comparisons; for floats fma (fused
    where the target can), sqrt, floor and rint; for integers and booleans and, or, xor, shift_left and shift_right
    (arithmetic if signed). `maths.expand` builds all other functions from these.
    """
    typed = _typed(operands)
    return Expr(op, BOOL if op in COMPARISONS else typed[0].dtype, typed)


def select(condition: Expr, if_true: Expr | float, if_false: Expr | float) -> Expr:
    typed = _typed((if_true, if_false))
    return typed[0] if condition is TRUE else Expr("select", typed[0].dtype, (condition, *typed))


def cast(x: Expr, dtype: DTypeLike) -> Expr:
    """Convert the number. A float truncates to int32 or int64, saturating, with NaN as 0; integers wrap."""
    return x if x.dtype == dtype else Expr("cast", np.dtype(dtype), (x,))


def bitcast(x: Expr, dtype: DTypeLike) -> Expr:
    """The same bits as another dtype of the same size."""
    return x if x.dtype == dtype else Expr("bitcast", np.dtype(dtype), (x,))


def index(n: Extent, dtype: DTypeLike = INDEX) -> Expr:
    dtype = np.dtype(dtype)
    return Expr("index", dtype, indices=(n,)) if dtype.kind == "i" else cast(index(n), dtype)


def _undecided(conditions: Iterable[Extent]) -> tuple[Extent, ...]:
    return tuple(dict.fromkeys(n for n in conditions if not never_negative(n)))


def load(buffer: Buffer, offset: Extent, conditions: Iterable[Extent] = (), further: Sequence[Expr] = ()) -> Expr:
    """`further` may hold an int64 offset that depends on data. The caller keeps it within the buffer."""
    return Expr("load", buffer.dtype, tuple(further), buffer, (offset, *_undecided(conditions)))


def offset_from_data(access: Expr) -> tuple[Expr, ...]:
    """The `further` of a load or a store."""
    return access.operands[access.op == "store" :]


def clipped(n: Expr, extent: Extent) -> Expr:
    """The nearest valid index."""
    return apply("maximum", apply("minimum", cast(n, INDEX), index(extent - 1)), 0)


def holds(conditions: Iterable[Extent]) -> Expr:
    return Expr("holds", BOOL, indices=left) if (left := _undecided(conditions)) else TRUE


def reduce(kind: str, axes: Iterable[Extent], body: Expr) -> Expr:
    """Combine `body` over the loops `axes`, in any order. Entries that are not axes stand for loops of one turn."""
    loops = tuple(axis for axis in axes if isinstance(axis, Axis))
    return Expr("reduce", body.dtype, (body,), kind, loops) if loops else body


def neutral(kind: str, dtype: DType) -> Any:
    """The result of a reduction over nothing."""
    if kind in ("add", "mul") or dtype == BOOL:
        return kind in ("mul", "minimum")
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if kind == "maximum" else high


TRUE = constant(True, BOOL)


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each distinct subexpression once, operands first."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        expr, ready = stack.pop()
        if ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            stack.append((expr, True))
            stack.extend((operand, False) for operand in reversed(expr.operands))


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr], Expr]) -> list[Expr]:
    """Apply `rule` to each subexpression, after its operands have been rewritten."""
    roots = list(roots)
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        operands = tuple(new[operand] for operand in expr.operands)
        same = operands == expr.operands
        new[expr] = rule(expr if same else Expr(expr.op, expr.dtype, operands, expr.detail, expr.indices))
    return [new[root] for root in roots]


def reindex(roots: Iterable[Expr], values: Mapping[Atom, Extent]) -> list[Expr]:
    """Substitute axes and dimensions."""

    def rule(expr: Expr) -> Expr:
        if not expr.indices:
            return expr
        indices = tuple(substitute(n, values) for n in expr.indices)
        return Expr(expr.op, expr.dtype, expr.operands, expr.detail, indices)

    return rewrite(roots, rule)


def find(roots: Iterable[Expr], *ops: str) -> list[Expr]:
    return [expr for expr in walk(roots) if expr.op in ops]


def only_where(conditions: Iterable[Extent], value: Expr, otherwise: Expr | float) -> Expr:
    """`value` where no condition is negative. Elsewhere it reads no memory."""
    conditions = _undecided(conditions)

    def guard(expr: Expr) -> Expr:
        if expr.op != "load":
            return expr
        return load(expr.detail, expr.indices[0], expr.indices[1:] + conditions, expr.operands)

    return select(holds(conditions), rewrite([value], guard)[0], otherwise)
