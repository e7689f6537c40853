"""Element-wise kernels that read across their vectors, as a change of layout does.

They walk the source a few cache lines at a time, so each line is used up while it is in L1, and square blocks are
loaded as vectors and transposed in registers.
"""

from __future__ import annotations

from graphc_kernels.axes import access_stride
from graphc_kernels.builder import Function, Reg
from graphc_kernels.expr import Expr
from graphc_kernels.point import Point
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Axis, Extent, substitute, typical

BAND = 32  # Elements along the source's contiguous axis.
LARGEST_REPEATED = 16  # Expressions in a kernel that is emitted once for each row of a block.


def source_axis(kernel: Kernel) -> Axis | None:
    """The long axis along which a load is contiguous, if that is not the innermost."""
    *outer, lane = kernel.axes
    if kernel.sums or kernel.is_ordered or typical(lane.extent) < 8:
        return None
    return next((axis for axis in outer if typical(axis.extent) >= BAND and _crossing(kernel, axis)), None)


def _crossing(kernel: Kernel, axis: Axis) -> list[Expr]:
    lane = kernel.axes[-1]
    return [x for x in kernel.loads if access_stride(x, axis) == 1 and access_stride(x, lane) not in (0, 1)]


def emit_band(kernel: Kernel, axis: Axis, start: Extent, stop: Extent, point: Point) -> None:
    """The stores of one vector of lanes, from `start` to `stop` along `axis`."""
    loads, size = _crossing(kernel, axis), point.count
    is_plain = all(len(x.indices) == 1 and not x.operands and x.dtype.itemsize >= 4 for x in loads)
    if point.lane is not None and size == point.width and is_plain and len(kernel.exprs) <= LARGEST_REPEATED:
        end = start + (stop - start) // size * size
        with point.loop(axis, start, end, size) as block:
            rows = [block.at({axis: axis + n}) for n in range(size)]
            for load in loads:
                offsets = (substitute(load.indices[0], {point.lane: point.lane + n}) for n in range(size))
                addresses = (block.address(block.buffers[load.detail], load.dtype, offset) for offset in offsets)
                vectors = _transposed(point.fn, [block.read(address, load.dtype, size) for address in addresses])
                for row, vector in zip(rows, vectors, strict=True):
                    row.known[load] = vector
            for row in rows:
                row.store(kernel.stores)
        if axis.extent % size == 0:
            return
        start = end
    with point.loop(axis, start, stop) as row:
        row.store(kernel.stores)


def _transposed(fn: Function, vectors: list[Reg]) -> list[Reg]:
    """Swap the off-diagonal blocks of every size, from halves down to single elements."""
    size = step = len(vectors)
    while step := step // 2:
        picks = [size + j - step if j & step else j for j in range(size)]
        vectors = [
            fn.shuffle(vectors[i & ~step], vectors[i | step], [pick + (i & step) for pick in picks])
            for i in range(size)
        ]
    return vectors
