"""Cutting kernels alike along their outermost axes, into slabs: rows, lines of an image, or attention heads."""

from __future__ import annotations

from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

from graphc_kernels.axes import dense, stride, volume, walks_as_one
from graphc_kernels.cpu.sliding import slides
from graphc_kernels.cpu.transposing import source_axis
from graphc_kernels.expr import Buffer, offset_from_data
from graphc_kernels.spec import Kernel
from graphc_runtime.extents import Axis, Extent


class Frame(NamedTuple):
    """There are `outer * inner` slabs. A band has neighbouring ones of one outer position."""

    outer: Extent
    inner: Extent


class Reach(NamedTuple):
    """A window's line `y` reads the lines of `buffer` from `y * stride - before` to `y * stride + after`."""

    buffer: Buffer
    source: Frame  # The images and lines of `buffer`.
    result: Frame
    stride: int
    before: int
    after: int

    @property
    def overlap(self) -> int:
        """What a band needs beyond `stride` lines for each of its own, counted in its own lines."""
        return max(0, (self.before + self.after) // self.stride)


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
        indices = {n: None for x in kernel.exprs for n in x.indices}
        is_even = all(walks_as_one(n, *pair) for pair in pairwise(inner) for n in indices)
        suits = bool(inner) and is_even and all(stride(n, inner[-1]) is not None for n in indices)
    return (outer, inner) if suits else None


def keeps_to_its_slab(kernel: Kernel, buffer: Buffer, frame: Frame) -> bool:
    outer, inner = leading_axes(kernel, frame) or ((), ())
    size = slab_size(buffer, frame)
    accesses = (x for x in kernel.exprs if x.detail is buffer)
    return size * frame.outer * frame.inner == buffer.size and all(
        not offset_from_data(x) and x.indices[0] // size == dense(outer + inner) for x in accesses
    )


def slab_size(buffer: Buffer, frame: Frame) -> Extent:
    return buffer.size // (frame.outer * frame.inner)
