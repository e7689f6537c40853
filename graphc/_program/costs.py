"""The arithmetic and the memory traffic of a kernel, for the profiler."""

from __future__ import annotations

from collections import Counter

from graphc_kernels.expr import SUMS, WORD_BYTES, Buffer
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Atom, Axis, Extent, product, substitute, total, typical

_FREE = frozenset({"constant", "index", "load", "store", "select", "cast", "bitcast", "phase"})
_TWO = frozenset({"fma", "product"})


def flops_and_bytes(kernel: Kernel) -> tuple[Extent, Extent]:
    """A function such as `exp` is one operation, and each element that is read or written moves once.

    A routine's loops depend on data, so it has no count of operations.
    """
    if kernel.is_ordered and not kernel.phases:
        return 0, total(buffer.size * buffer.dtype.itemsize for buffer in {*kernel.reads, *kernel.writes})
    operations: Counter[frozenset[Atom]] = Counter()
    accesses: dict[tuple[str, Buffer], Counter[frozenset[Atom]]] = {}
    bands = kernel.axes if kernel.phases else ()  # Each has its own numbers in scratch memory, at the same indices.
    for expr in kernel.exprs:
        if expr.op in ("load", "store"):
            accesses.setdefault((expr.op, expr.detail), Counter())[expr.variables] += 1
        elif expr.op == "product" and expr.dtype.kind != "f":
            operations[expr.variables.union(bands, expr.indices)] += 2 * WORD_BYTES
        elif expr.op not in _FREE and expr.dtype.kind == "f":
            operations[expr.variables.union(bands, expr.indices if expr.op in SUMS else ())] += 1 + (expr.op in _TWO)

    # A loop whose length depends on the point is about as long as in the middle.
    extents: dict[Atom, Extent] = {}
    middle: dict[Atom, Extent] = {}
    for axis in kernel.variables:
        if isinstance(axis, Axis):
            extents[axis] = axis.extent if isinstance(axis.extent, int) else substitute(axis.extent, middle)
            middle[axis] = extents[axis] // 2

    def turns(counts: Counter[frozenset[Atom]]) -> Extent:
        return total(n * product(extents.get(v, 1) for v in variables) for variables, n in counts.items())

    moved = (
        min(buffer.size, turns(counts), key=typical) * buffer.dtype.itemsize for (_, buffer), counts in accesses.items()
    )
    return turns(operations), total(moved)
