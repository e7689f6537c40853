"""Other forms of contractions and sums, from which every target's staging chooses."""

from __future__ import annotations

from collections.abc import Iterable

from graphc_kernels.axes import dense, merge_summed, real, volume
from graphc_kernels.expr import Buffer, Expr, cast, load, only_where, reduce, reindex
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_runtime.extents import Atom, Axis, Extent, ceil_divide, minimum, substitute, typical


def extent_of(axis: Extent) -> Extent:
    return axis.extent if isinstance(axis, Axis) else 1


def moved_to(operand: Operand, at: Iterable[Extent]) -> tuple[Expr, list[Extent]]:
    """The operand's value at other coordinates, and the conditions for their being inside it."""
    values: dict[Atom, Extent] = {}
    inside: list[Extent] = []
    for axis, n, margins in zip(operand.axes, at, operand.margins, strict=True):
        if isinstance(axis, Axis):
            values[axis] = n
        if any(margins):
            inside += [n, extent_of(axis) - 1 - n]
    return reindex([operand.value], values)[0], inside


def as_reduction(work: Contraction) -> Kernel:
    value, inside = moved_to(work.lhs, work.lhs.at)
    left, right = (cast(x, work.buffer.dtype) for x in (only_where(inside, value, 0), work.rhs))
    total = merge_summed(reduce("add", work.depth, left * right))
    return Kernel(real(work.axes), (store(work.buffer, work.offset, total),))


def split_sum(kernel: Kernel, parts: int) -> list[Kernel]:
    """Sum about `parts` ranges of the outermost summed axis separately, then combine them."""
    (result,) = kernel.stores
    (total,) = result.operands
    axis = total.indices[0]
    length = -(-typical(axis.extent) // parts)
    if (count := ceil_divide(axis.extent, length)) == 1:
        return [kernel]
    part, again = Axis("part", count), Axis("parts", count)
    even = count * length == axis.extent
    step = Axis("step", length if even else minimum(length, axis.extent - part * length))
    values: dict[Atom, Extent] = {axis: part * length + step}
    summed = (step, *(substitute(inner, values) for inner in total.indices[1:]))
    partial = Expr(total.op, total.dtype, tuple(reindex(total.operands, values)), total.detail, summed)

    axes = (part, *kernel.axes)
    buffer = Buffer("partial", total.dtype, volume(axes))
    kind = "add" if total.op == "product" else total.detail
    combined = reduce(kind, [again], load(buffer, dense([again, *kernel.axes])))
    return [
        Kernel(axes, (store(buffer, dense(axes), partial),)),
        Kernel(kernel.axes, (store(result.detail, result.indices[0], combined),)),
    ]
