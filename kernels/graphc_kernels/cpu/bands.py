"""Kernels that run band by band, so that what passes between them stays in one core's cache.

If each of several kernels reads just the slab that an earlier one wrote, they can be the phases of one kernel, and a
band of slabs goes through them all. One of them may be a window that reaches into the neighbouring slabs; the phases
before it then compute those again.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import cast

from graphc_kernels.axes import coordinates, new_axis, real, volume
from graphc_kernels.cpu.slabs import Frame, Reach, leading_axes, slab_size
from graphc_kernels.cpu.tiling import CACHE_LINE, PACKED_BYTES, TILE_BYTES
from graphc_kernels.expr import Buffer, Expr, reindex, rewrite, scratch
from graphc_kernels.spec import Kernel
from graphc_kernels.target import Target
from graphc_runtime.abi import SCRATCH_BYTES
from graphc_runtime.extents import Axis, Extent, ceil_divide, evaluate, maximum, minimum, total, typical, variables_of
from graphc_runtime.forking import cached_property

CAPACITY = SCRATCH_BYTES - TILE_BYTES - PACKED_BYTES - (4 << 10)  # Less the padding between buffers.
LARGE_SIZE = 8192  # A slab must fit while its symbolic sizes grow to this, or to eight times what they are.
CUT = "own_band"  # The name of the outermost axis of kernels that were written to run as bands.
MANY_ROWS = 192  # Enough to pay for fetching a product's weights again in each band.
LIGHT_BYTES = 24 << 10  # Without a product nothing is gained from a band that outgrows L1.
SHORTEST_RUN = 24  # Even runs are not worth making them shorter than this.
LEAST_BALANCE = 0.9
MOST_REPEATED = 0.2  # The share of a band that may be computed again for a window.


def room_in_l2(target: Target) -> int:
    """The bytes that a band with a product may pass between its phases."""
    return min(CAPACITY, target.l2_bytes)


def even_cut(count: Extent, most: Extent, threads: int) -> tuple[Extent, Extent]:
    """The number and the length of runs that cover `count`, are at most `most` long, and share out among `threads`."""
    runs = ceil_divide(count, most * threads) * threads
    if isinstance(count, int) and isinstance(runs, int):
        runs = next(
            (
                n
                for n in range(runs, min(count // min(typical(most), SHORTEST_RUN), runs * 2) + 1, threads)
                if count % n == 0
            ),
            runs,
        )
    length = ceil_divide(count, runs)
    return ceil_divide(count, length) if isinstance(length, int) else runs, length


def is_worth_banding(kernels: Sequence[Kernel], passed: Collection[Buffer], target: Target) -> bool:
    """A product with weights hides the wait for L3, so only a trip to main memory is worth saving."""
    return not any(map(has_weights, kernels)) or _bytes(passed) >= 4 * target.l2_bytes


def has_weights(kernel: Kernel) -> bool:
    """Whether it is a product with one right operand for all its rows."""
    return kernel.product is not None and kernel.product.operands[1].variables.isdisjoint(kernel.axes[:-1])


def _bytes(buffers: Collection[Buffer]) -> int:
    return sum(typical(buffer.size) * buffer.dtype.itemsize for buffer in buffers)


@dataclass(frozen=True)
class Banding:
    """`kernels` cut by `frame`. They pass the buffers `passed` to one another.

    With a `reach`, the kernels up to the one that writes its buffer are cut by its source.
    """

    kernels: Sequence[Kernel]
    passed: Collection[Buffer]
    frame: Frame
    reach: Reach | None
    target: Target

    def pays(self) -> bool:
        least = self._slab_bytes(self.passed) * (1 + self._overlap)
        grown = evaluate(least, {size: max(LARGE_SIZE, 8 * typical(size)) for size in variables_of(least)})
        if typical(least) > room_in_l2(self.target) or grown > CAPACITY:
            return False
        runs, length = self._cut(self._most_slabs())
        bands, threads = self.frame.outer * runs, self.target.threads
        if isinstance(bands, int) and bands < LEAST_BALANCE * (bands + -bands % threads):
            return False
        if runs != 1 and self._overlap > MOST_REPEATED * typical(length):
            return False
        weights = self._weight_bytes()
        if weights <= self.target.l2_bytes // 4 or (self.kernels[0].axes[0].name == CUT and self.frame.inner == 1):
            return True
        rows = min(self._rows(kernel) for kernel in self.kernels if kernel.product is not None) * typical(length)
        return isinstance(self.frame.inner, int) and rows >= MANY_ROWS and _bytes(self.passed) >= weights

    def kernel(self, local: Collection[Buffer]) -> Kernel:
        """The buffers `local` move to scratch memory."""
        slab_bytes = self._slab_bytes(local)
        fits = slab_bytes * (1 + self._overlap) <= CAPACITY  # Records a guard.
        assert fits
        most = minimum(self._most_slabs(), CAPACITY // maximum(slab_bytes, 1) - self._overlap)
        runs, length = self._cut(maximum(most, 1))
        outer, band = new_axis("outer_slab", self.frame.outer), new_axis("run_of_slabs", runs)
        first = band * length
        count = length if runs * length == self.frame.inner else minimum(length, self.frame.inner - first)

        def span(is_early: bool) -> tuple[Extent, Extent]:
            """The first slab of this band, and the number of them."""
            if self.reach is None or not is_early:
                return first, count
            _, source, _, step, before, after = self.reach
            start = maximum(first * step - before, 0)
            return start, minimum((first + count - 1) * step + after + 1, source.inner) - start

        shifts: dict[Buffer, Extent] = {}
        lines: Extent = (TILE_BYTES + PACKED_BYTES) // CACHE_LINE
        for sharers in self._slots(local):
            for buffer in sharers:
                frame = self._frame(buffer)
                start = (outer * frame.inner + span(buffer in self._early)[0]) * slab_size(buffer, frame)
                shifts[buffer] = lines * (CACHE_LINE // buffer.dtype.itemsize) - start
            lines += ceil_divide(self._slot_bytes(sharers) * (length + self._overlap), CACHE_LINE)

        def to_scratch(expr: Expr) -> Expr:
            if expr.op not in ("load", "store") or expr.detail not in shifts:
                return expr
            offset, *conditions = expr.indices
            indices = offset + shifts[expr.detail], *conditions
            return Expr(expr.op, expr.dtype, expr.operands, scratch(expr.dtype), indices)

        def phase(kernel: Kernel) -> Expr:
            (outer_axes, inner_axes), (start, slabs) = self._leading(kernel), span(kernel in self._early)
            slab = new_axis("slab", maximum(slabs, 0))  # There may be more bands than slabs.
            values = coordinates(outer, outer_axes) | coordinates(start + slab, inner_axes)
            rest = Kernel(kernel.axes[len(outer_axes + inner_axes) :], kernel.stores).as_phase()
            (moved,) = rewrite(reindex([rest], values), to_scratch)
            return Kernel(real([slab, *moved.indices]), moved.operands).as_phase()

        return Kernel(real([outer, band]), tuple(map(phase, self.kernels)))

    @cached_property
    def _early(self) -> set[Kernel | Buffer]:
        """The kernels before the window, and what they write."""
        if self.reach is None:
            return set()
        last = next(i for i, kernel in enumerate(self.kernels) if self.reach.buffer in kernel.writes)
        early = self.kernels[: last + 1]
        return {*early, *(buffer for kernel in early for buffer in kernel.writes)}

    @property
    def _overlap(self) -> int:
        return self.reach.overlap if self.reach else 0

    def _frame(self, thing: Kernel | Buffer) -> Frame:
        return self.reach.source if self.reach and thing in self._early else self.frame

    def _leading(self, kernel: Kernel) -> tuple[tuple[Axis, ...], tuple[Axis, ...]]:
        axes = leading_axes(kernel, self._frame(kernel))
        assert axes is not None
        return axes

    def _cut(self, most: Extent) -> tuple[Extent, Extent]:
        outer, threads = typical(self.frame.outer), self.target.threads
        return even_cut(self.frame.inner, most, 1 if outer % threads == 0 or outer >= 8 * threads else threads)

    def _most_slabs(self) -> int:
        slab_bytes, room = max(typical(self._slab_bytes(self.passed)), 1), room_in_l2(self.target)
        if self.reach is None and all(kernel.product is None for kernel in self.kernels):
            lanes = self.target.vector_bytes // 4  # What each slab has one of is computed for a vector of slabs.
            room = min(room, max(lanes * slab_bytes, LIGHT_BYTES))
        elif self.reach is None and self._weight_bytes() <= self.target.l2_bytes // 4:
            room //= 4
        return max(1, room // slab_bytes - self._overlap)

    def _weight_bytes(self) -> int:
        """The size of the right operands that every band reads."""
        rights = ((x.product.operands[1], self._leading(x)[0]) for x in self.kernels if x.product is not None)
        return sum(
            typical(volume(x.variables)) * x.dtype.itemsize for x, outer in rights if x.variables.isdisjoint(outer)
        )

    def _rows(self, kernel: Kernel) -> int:
        """The rows that a product has in one slab."""
        right, leading = cast(Expr, kernel.product).operands[1], sum(self._leading(kernel), ())
        return typical(volume(axis for axis in kernel.axes if axis not in right.variables and axis not in leading))

    def _slots(self, buffers: Collection[Buffer]) -> list[list[Buffer]]:
        """Groups of these buffers that take turns in one piece of scratch memory."""
        last_read = {buffer: i for i, kernel in enumerate(self.kernels) for buffer in kernel.reads}
        slots: list[list[Buffer]] = []
        for i, kernel in enumerate(self.kernels):
            for buffer in (buffer for buffer in kernel.writes if buffer in self.passed):
                size = 4 * typical(self._slot_bytes([buffer]))  # A small one would keep a large one out.
                free = (slot for slot in slots if last_read[slot[-1]] < i and size >= typical(self._slot_bytes(slot)))
                if (slot := next(free, None)) is None:
                    slots.append(slot := [])
                slot.append(buffer)
        return [[buffer for buffer in slot if buffer in buffers] for slot in slots]

    def _slot_bytes(self, sharers: Sequence[Buffer]) -> Extent:
        """For each slab of the band."""
        size: Extent = 0
        for buffer in sharers:
            slabs = self.reach.stride if self.reach and buffer in self._early else 1
            size = maximum(size, slabs * slab_size(buffer, self._frame(buffer)) * buffer.dtype.itemsize)
        return size

    def _slab_bytes(self, buffers: Collection[Buffer]) -> Extent:
        return total(map(self._slot_bytes, self._slots(buffers)))
