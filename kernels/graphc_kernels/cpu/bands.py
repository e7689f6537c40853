"""Kernels that run band by band, so that what passes between them stays in one core's cache.

Several kernels are cut alike along their outermost axes, into slabs: rows, lines or attention heads. If each reads just
the slab that an earlier one wrote, they can be the phases of one kernel, and a band of slabs goes through them all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, cast

from graphc_kernels.axes import coordinates, dense, new_axis, real, stride, volume
from graphc_kernels.cpu.sliding import slides
from graphc_kernels.cpu.tiling import CACHE_LINE, PACKED_BYTES, TILE_BYTES
from graphc_kernels.cpu.transposing import source_axis
from graphc_kernels.expr import Buffer, Expr, offset_from_data, reindex, rewrite, scratch
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.abi import SCRATCH_BYTES
from graphc_runtime.extents import Axis, Extent, ceil_divide, evaluate, maximum, minimum, total, typical, variables_of

CAPACITY = SCRATCH_BYTES - TILE_BYTES - PACKED_BYTES - (4 << 10)  # Less the padding between buffers.
LARGE_SIZE = 8192  # A slab must fit while its symbolic sizes grow to this, or to eight times what they are.
CUT = "own_band"  # The name of the outermost axis of kernels that were written to run as bands.
MANY_ROWS = 96  # Enough to pay for fetching a product's weights again in each band.
LIGHT_BYTES = 24 << 10  # Without a product nothing is gained from a band that outgrows L1.
LEAST_BALANCE = 0.9


class Frame(NamedTuple):
    """There are `outer * inner` slabs. A band has neighbouring ones of one outer position."""

    outer: Extent
    inner: Extent


def frames_of(kernel: Kernel) -> list[Frame]:
    """The ways to cut a kernel, finest first."""
    cuts = combinations_with_replacement(range(len(kernel.axes) + 1), 2)
    found = (
        Frame(volume(kernel.axes[:a]), volume(kernel.axes[a:b])) for a, b in sorted(cuts, key=lambda x: -x[1]) if b
    )
    return list(found)


def leading_axes(kernel: Kernel, frame: Frame) -> tuple[tuple[Axis, ...], tuple[Axis, ...]] | None:
    """The axes that make up the frame, if the kernel can be cut along them and keep its schedule."""
    sizes = [volume(kernel.axes[:n]) for n in range(len(kernel.axes) + 1)]
    if frame.outer not in sizes or frame.outer * frame.inner not in sizes:
        return None
    a, b = sizes.index(frame.outer), sizes.index(frame.outer * frame.inner)
    outer, inner, rest = kernel.axes[:a], kernel.axes[a:b], kernel.axes[b:]
    if any(isinstance(v, Axis) and v != axis for axis in outer + inner for v in axis.variables):
        return None
    if kernel.product is not None:
        suits = bool(rest) and kernel.product.operands[1].variables.isdisjoint(inner)
    elif slides(kernel):
        suits = len(rest) >= 2
    elif rest:
        suits = source_axis(kernel) in (None, *rest)
    else:  # Vectors run along the band, so its slabs must be evenly spaced.
        slab = Axis("slab", frame.inner)
        moved = Kernel((), tuple(reindex(kernel.stores, coordinates(slab, inner))))
        suits = bool(inner) and all(stride(n, slab) is not None for x in moved.exprs for n in x.indices)
    return (outer, inner) if suits else None


def keeps_to_its_slab(kernel: Kernel, buffer: Buffer, frame: Frame) -> bool:
    outer, inner = leading_axes(kernel, frame) or ((), ())
    size = _slab_size(buffer, frame)
    accesses = (x for x in kernel.exprs if x.detail is buffer)
    return size * frame.outer * frame.inner == buffer.size and all(
        not offset_from_data(x) and x.indices[0] // size == dense(outer + inner) for x in accesses
    )


def _slab_size(buffer: Buffer, frame: Frame) -> Extent:
    return buffer.size // (frame.outer * frame.inner)


def room_in_l2(target: Target) -> int:
    """The bytes that a band with a product may pass between its phases."""
    return min(CAPACITY, target.l2_bytes)


def even_cut(count: Extent, most: Extent, threads: int) -> tuple[Extent, Extent]:
    """The number and the length of runs that cover `count`, are at most `most` long, and share out among `threads`."""
    runs = ceil_divide(count, most * threads) * threads
    if isinstance(count, int) and isinstance(runs, int):
        runs = next((n for n in range(runs, min(count, runs * 2) + 1, threads) if count % n == 0), runs)
    length = ceil_divide(count, runs)
    return ceil_divide(count, length) if isinstance(length, int) else runs, length


@dataclass(frozen=True)
class Banding:
    """`kernels` cut by `frame`. They pass the buffers `passed` to one another."""

    kernels: Sequence[Kernel]
    passed: Collection[Buffer]
    frame: Frame
    target: Target

    def pays(self) -> bool:
        slab_bytes = self._slab_bytes(self.passed)
        grown = evaluate(slab_bytes, {size: max(LARGE_SIZE, 8 * typical(size)) for size in variables_of(slab_bytes)})
        if typical(slab_bytes) > room_in_l2(self.target) or grown > CAPACITY:
            return False
        runs, length = self._cut(typical(self._most_slabs()))
        bands, threads = self.frame.outer * runs, self.target.threads
        if isinstance(bands, int) and bands < LEAST_BALANCE * (bands + -bands % threads):
            return False
        weights = self._weight_bytes()
        if not weights or (self.kernels[0].axes[0].name == CUT and self.frame.inner == 1):
            return True
        # A product hides the wait for L3, so only a trip to main memory is worth saving.
        saved = sum(typical(buffer.size) * buffer.dtype.itemsize for buffer in self.passed)
        rows = min(_rows(kernel, self.frame) for kernel in self.kernels if kernel.product is not None) * typical(length)
        is_cheap = weights <= self.target.l2_bytes // 4 or (isinstance(self.frame.inner, int) and rows >= MANY_ROWS)
        return is_cheap and saved >= max(weights, self.target.l2_bytes * 4)

    def kernel(self, local: Collection[Buffer]) -> Kernel:
        """The buffers `local` move to scratch memory."""
        slab_bytes = self._slab_bytes(local)
        assert slab_bytes <= CAPACITY  # Records a guard.
        most = minimum(self._most_slabs(), CAPACITY // maximum(slab_bytes, 1))
        runs, length = self._cut(maximum(most, 1))
        outer, band = new_axis("outer_slab", self.frame.outer), new_axis("band", runs)
        is_even = runs * length == self.frame.inner
        slab = new_axis("slab", length if is_even else minimum(length, self.frame.inner - band * length))

        starts: dict[Buffer, Extent] = {}
        lines: Extent = (TILE_BYTES + PACKED_BYTES) // CACHE_LINE
        for sharers in self._slots(local):
            starts |= {buffer: lines * (CACHE_LINE // buffer.dtype.itemsize) for buffer in sharers}
            lines += ceil_divide(self._slot_bytes(sharers) * length, CACHE_LINE)

        def to_scratch(expr: Expr) -> Expr:
            if expr.op not in ("load", "store") or expr.detail not in starts:
                return expr
            first = (outer * self.frame.inner + band * length) * _slab_size(expr.detail, self.frame)
            offset, *conditions = expr.indices
            indices = offset - first + starts[expr.detail], *conditions
            return Expr(expr.op, expr.dtype, expr.operands, scratch(expr.dtype), indices)

        def phase(kernel: Kernel) -> Expr:
            outer_axes, inner_axes = leading_axes(kernel, self.frame) or ((), ())
            values = coordinates(outer, outer_axes) | coordinates(band * length + slab, inner_axes)
            rest = Kernel(kernel.axes[len(outer_axes + inner_axes) :], kernel.stores).as_phase()
            (moved,) = rewrite(reindex([rest], values), to_scratch)
            return Kernel(real([slab, *moved.indices]), moved.operands).as_phase()

        return Kernel(real([outer, band]), tuple(map(phase, self.kernels)))

    def _cut(self, most: Extent) -> tuple[Extent, Extent]:
        outer, threads = typical(self.frame.outer), self.target.threads
        return even_cut(self.frame.inner, most, 1 if outer % threads == 0 or outer >= 8 * threads else threads)

    def _most_slabs(self) -> int:
        slab_bytes = max(typical(self._slab_bytes(self.passed)), 1)
        if all(kernel.product is None for kernel in self.kernels):
            lanes = self.target.vector_bytes // 4  # What each slab has one of is computed for a vector of slabs.
            return max(1, min(max(lanes, LIGHT_BYTES // slab_bytes), room_in_l2(self.target) // slab_bytes))
        is_heavy = self._weight_bytes() > self.target.l2_bytes // 4
        room = room_in_l2(self.target) if is_heavy else self.target.l2_bytes // 4
        return max(1, room // slab_bytes)

    def _weight_bytes(self) -> int:
        """The size of the right operands that every band reads."""
        size = 0
        for kernel in (kernel for kernel in self.kernels if kernel.product is not None):
            outer, _ = leading_axes(kernel, self.frame) or ((), ())
            right = cast(Expr, kernel.product).operands[1]
            size += typical(volume(right.variables)) * right.dtype.itemsize * right.variables.isdisjoint(outer)
        return size

    def _slots(self, buffers: Collection[Buffer]) -> Iterator[list[Buffer]]:
        """Groups of buffers that take turns in one piece of scratch memory."""
        last_read = {buffer: i for i, kernel in enumerate(self.kernels) for buffer in kernel.reads}
        slots: list[list[Buffer]] = []
        for i, kernel in enumerate(self.kernels):
            for buffer in (buffer for buffer in kernel.writes if buffer in buffers):
                free = (slot for slot in slots if last_read[slot[-1]] < i and self._fits(buffer, slot))
                if (slot := next(free, None)) is None:
                    slots.append(slot := [])
                slot.append(buffer)
        return iter(slots)

    def _fits(self, buffer: Buffer, slot: list[Buffer]) -> bool:
        return 4 * typical(self._slot_bytes([buffer])) >= typical(self._slot_bytes(slot))

    def _slot_bytes(self, sharers: Sequence[Buffer]) -> Extent:
        size: Extent = 0
        for buffer in sharers:
            size = maximum(size, _slab_size(buffer, self.frame) * buffer.dtype.itemsize)
        return size

    def _slab_bytes(self, buffers: Collection[Buffer]) -> Extent:
        return total(map(self._slot_bytes, self._slots(buffers)))


def _rows(kernel: Kernel, frame: Frame) -> int:
    """The rows that a product has in one slab."""
    assert kernel.product is not None
    right = kernel.product.operands[1]
    return typical(volume(axis for axis in kernel.axes if axis not in right.variables)) // typical(
        frame.outer * frame.inner
    )
