"""Register tiles for short windows: average pooling and depthwise convolution.

A few neighbouring outputs are computed together, with the innermost window axis unrolled. Equal loads are emitted
once, so they share their inputs and weights. The tiles at the two ends of a line have constant positions and those
between them are provably inside the image, so the clipping of that axis simplifies away in all of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce as fold

from graphc_kernels.axes import new_axis
from graphc_kernels.expr import Expr, apply, constant, neutral, reduce, reindex, rewrite
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Extent, interval, typical

LONGEST_UNROLLED = 7
LARGEST_TILE = 480  # Expressions.


def slides(kernel: Kernel) -> bool:
    """Whether its sums are short windows that move along its last axis but one. Maxima gain nothing."""
    if len(kernel.axes) < 2 or not kernel.sums or not isinstance(kernel.axes[-2].extent, int):
        return False
    return all(
        x.detail == "add" and kernel.axes[-2] in x.variables and interval(x.indices[-1].extent)[1] <= LONGEST_UNROLLED
        for x in kernel.sums
    )


def line_tiles(kernel: Kernel, registers: int) -> Iterator[tuple[Extent, Kernel]]:
    """Kernels over the lane axis that together cover a line. Each comes with the axis that repeats it, or 0."""
    *_, line, lane = kernel.axes
    length = typical(line.extent)
    # An even size keeps the phase of a stride of 2 the same in every tile.
    size = max(2, min(registers // 2 // len(kernel.sums), 8, LARGEST_TILE // (3 * len(kernel.exprs))) // 2 * 2)

    def tile(start: Extent, count: int) -> Kernel:
        stores = (store for n in range(count) for store in reindex(kernel.stores, {line: start + n}))
        return Kernel((lane,), tuple(rewrite(stores, _unrolled)))

    yield 0, tile(0, min(size, length))
    last = (length - 1) // size * size
    if last > size:
        step = new_axis("tile", last // size - 1)
        yield step, tile(size + step * size, size)
    if last:
        yield 0, tile(last, length - last)


def _unrolled(expr: Expr) -> Expr:
    if expr.op != "reduce":
        return expr
    *outer, inner = expr.indices
    if not isinstance(inner.extent, int) or inner.extent > LONGEST_UNROLLED:
        return expr

    def combine(total: Expr, term: Expr) -> Expr:
        fuses = expr.detail == "add" and term.op == "mul" and term.dtype.kind == "f"
        return apply("fma", *term.operands, total) if fuses else apply(expr.detail, total, term)

    terms = [reindex(expr.operands, {inner: n})[0] for n in range(inner.extent)]
    return reduce(
        expr.detail, outer, fold(combine, terms) if terms else constant(neutral(expr.detail, expr.dtype), expr.dtype)
    )
