"""Kernel specs: what to compute at every point of a loop nest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphc_kernels.axes import volume
from graphc_kernels.expr import (
    BOOL,
    LOOPS,
    SUMS,
    Buffer,
    Expr,
    find,
    is_scratch,
    offset_from_data,
    reindex,
    rewrite,
    walk,
)
from graphc_runtime.extents import Atom, Axis, Dimension, Extent, substitute, terms_of, total, variables_of
from graphc_runtime.forking import cached_property

MOST_POINTERS = 3  # Into one buffer. Any more share one, as each takes a register.
TURNS_OF_A_ROUTINE = 1000  # A guess at loops whose length depends on data.


def place_of(access: Expr) -> tuple[object, ...]:
    """Equal for two loads or stores that always touch the same offset."""
    return access.indices, offset_from_data(access)


def store(buffer: Buffer, offset: Extent, value: Expr, further: Sequence[Expr] = ()) -> Expr:
    return Expr("store", buffer.dtype, (value, *further), buffer, (offset,))


@dataclass(frozen=True)
class Kernel:
    """Stores to make at each point of `axes`, outermost first.

    Points are independent, and at each of them all loads come before all stores. The exception is an ordered kernel,
    which has a single statement in place of its stores, and makes its accesses in the order written.

    In place of stores there may also be phases: whole kernels that run one after another at each point, which is then
    called a band. They hand their results on in scratch memory.
    """

    axes: tuple[Axis, ...]
    stores: tuple[Expr, ...]

    @cached_property
    def exprs(self) -> list[Expr]:
        return list(walk(self.stores))

    @cached_property
    def loads(self) -> list[Expr]:
        return [expr for expr in self.exprs if expr.op == "load"]

    @cached_property
    def sums(self) -> list[Expr]:
        return [expr for expr in self.exprs if expr.op in SUMS]

    @property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys(expr.detail for expr in self.loads if not is_scratch(expr.detail)))

    @property
    def writes(self) -> list[Buffer]:
        return list(dict.fromkeys(x.detail for x in self.exprs if x.op == "store" and not is_scratch(x.detail)))

    @cached_property
    def phases(self) -> list[Kernel]:
        return [Kernel(expr.indices, expr.operands) for expr in self.stores if expr.op == "phase"]

    @property
    def is_ordered(self) -> bool:
        return any(expr.op != "store" for expr in self.stores)

    @property
    def product(self) -> Expr | None:
        return next((expr for expr in self.sums if expr.op == "product"), None)

    @cached_property
    def variables(self) -> list[Atom]:
        """All axes and dimensions, each after those that its extent depends on."""
        indices = [*self.axes, *(n for expr in self.exprs for n in expr.indices)]
        found = (
            v
            for used in dict.fromkeys(map(variables_of, indices))
            for v in sorted(used, key=lambda v: (len(v.variables), v.key))
        )
        return list(dict.fromkeys(found))

    @property
    def dimensions(self) -> list[Dimension]:
        return [variable for variable in self.variables if isinstance(variable, Dimension)]

    def as_phase(self) -> Expr:
        return Expr("phase", BOOL, self.stores, None, self.axes)

    def reindexed(self, axes: Sequence[Axis], values: Mapping[Atom, Extent]) -> Kernel:
        return Kernel(tuple(axes), tuple(reindex(self.stores, values)))

    def may_overwrite(self, source: Buffer, destination: Buffer) -> bool:
        """Whether the two can be one block of memory: each element is read only at the point that replaces it."""
        if self.phases:
            first, *others = (x for x in self.phases if source in x.reads or destination in x.writes)
            return not others and first.may_overwrite(source, destination)
        places = {place_of(expr) for expr in self.stores if expr.detail is destination}
        summed = {expr.detail for expr in find(self.sums, "load")}
        return source not in summed and all({place_of(x)} == places for x in self.loads if x.detail is source)

    def work(self) -> Extent:
        """Roughly how many scalar operations it takes."""
        per_point: Extent = len(self.exprs) * (TURNS_OF_A_ROUTINE if self.is_ordered else 1)
        if self.phases:
            per_point = total(phase.work() for phase in self.phases)
        else:
            per_point += total(volume(x.indices) * (1 if x.op == "product" else 4) for x in self.sums)
        work = volume(self.axes) * per_point
        for axis in reversed(self.axes):  # A loop whose length depends on the point is about as long as in the middle.
            work = substitute(work, {axis: (axis.extent - 1) // 2})
        return work

    def __str__(self) -> str:
        names: dict[Expr, str] = {}
        lines = [f"for {_loops(self.axes)}:"]
        for expr in self.exprs:
            operands = [names[operand] for operand in expr.operands]
            if expr.op in ("load", "store"):
                offset = " + ".join([str(expr.indices[0]), *(names[x] for x in offset_from_data(expr))])
                text = f"{expr.detail}[{offset}]" + "".join(f" if {n} >= 0" for n in expr.indices[1:])
                text += f" <- {operands[0]}" if expr.op == "store" else ""
            elif expr.op == "constant":
                text = f"{expr.number} (0x{expr.detail[::-1].hex()})"
            else:
                text = expr.op if expr.detail is None else f"{expr.op} {expr.detail}"
                if expr.op in LOOPS:
                    text += f"({', '.join(operands)}) over {_loops(expr.indices)}"
                else:
                    text += f"({', '.join([*operands, *map(str, expr.indices)])})"
            names[expr] = f"v{len(names)}"
            lines.append(f"  {names[expr]}: {expr.dtype} = {text}")
        return "\n".join(lines)


def _loops(axes: Sequence[Axis]) -> str:
    return ", ".join(f"{axis} < {axis.extent}" for axis in axes) or "once"


@dataclass(frozen=True)
class Call:
    """A kernel that has forgotten its caller, so that layers share it, and the arguments that make it this one."""

    kernel: Kernel
    pointers: tuple[tuple[Buffer, int], ...]  # A buffer, and an offset in elements, for each of `parameters`.
    parameters: tuple[Buffer, ...]
    sizes: tuple[Dimension, ...]  # The caller's names for `dimensions`.
    dimensions: tuple[Dimension, ...]
    is_rare: bool = False  # It runs so seldom that compiling it takes longer.

    @cached_property
    def signature(self) -> str:
        """Text that is equal for two calls only if the same code serves both."""
        types = ", ".join(f"{buffer}: {buffer.dtype}" for buffer in self.parameters)
        sizes = "".join(f", {size} ~ {size.typical}" for size in self.dimensions)
        return f"{'rare ' * self.is_rare}kernel({types}{sizes})\n{self.kernel}"


def call_of(kernel: Kernel) -> Call:
    """Replace every name by a position, and move constant offsets into the pointers. No user's text survives."""
    sizes = kernel.dimensions
    dimensions = [Dimension(f"n{i}", size.typical) for i, size in enumerate(sizes)]
    names: dict[Atom, Extent] = dict(zip(sizes, dimensions, strict=True))
    axes: dict[Axis, Axis] = {}
    for axis in kernel.variables:
        if isinstance(axis, Axis):
            names[axis] = axes[axis] = Axis(f"i{len(axes)}", substitute(axis.extent, names))
    parameters: dict[tuple[Buffer, int], Buffer] = {}
    starts: dict[Buffer, set[int]] = {}
    for expr in kernel.exprs:
        if expr.op in ("load", "store"):
            starts.setdefault(expr.detail, set()).add(terms_of(expr.indices[0]).get((), 0))

    def anonymous(expr: Expr) -> Expr:
        indices = tuple(substitute(n, names) for n in expr.indices)
        if expr.op not in ("load", "store") or is_scratch(expr.detail):
            return Expr(expr.op, expr.dtype, expr.operands, expr.detail, indices) if indices else expr
        offset, *conditions = indices
        start = terms_of(offset).get((), 0) if len(starts[expr.detail]) <= MOST_POINTERS else min(starts[expr.detail])
        buffer = parameters.setdefault((expr.detail, start), Buffer(f"b{len(parameters)}", expr.dtype, 0))
        return Expr(expr.op, expr.dtype, expr.operands, buffer, (offset - start, *conditions))

    renamed = Kernel(tuple(axes[axis] for axis in kernel.axes), tuple(rewrite(kernel.stores, anonymous)))
    return Call(renamed, tuple(parameters), tuple(parameters.values()), tuple(sizes), tuple(dimensions))


@dataclass(frozen=True)
class Operand:
    """A tensor, given by its `value` at each point of `axes`, and read `at` other coordinates.

    It reads as zero in its margins, which lie before and after each axis and are as wide as `at` can reach.
    """

    axes: tuple[Extent, ...]
    value: Expr
    at: tuple[Extent, ...]
    margins: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Contraction:
    """`buffer[offset] = sum of lhs * rhs over depth`, at each point of `axes`: a matmul or a convolution.

    The last axis is the column, on which `lhs` does not depend. Each target turns this into kernels in its own way.
    """

    axes: tuple[Extent, ...]
    depth: tuple[Extent, ...]
    lhs: Operand
    rhs: Expr
    buffer: Buffer
    offset: Extent
