"""Copying one block of a product's right operand into panels in scratch memory, just before it is used."""

from __future__ import annotations

from graphc_kernels.axes import access_stride, new_axis, ravel, real
from graphc_kernels.cpu.nest import ProductNest
from graphc_kernels.cpu.tiling import PACKED_BYTES, TILE_BYTES
from graphc_kernels.expr import Expr, load, reindex, scratch
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Axis, Extent, interval, minimum


def packed_operand(nest: ProductNest) -> Expr:
    """The load that reads the copy."""
    outer, inner = (axis - nest.bounds(axis)[0] for axis in (nest.outer, nest.inner))
    return load(scratch(nest.dtype), _offset(nest, nest.column // nest.width, outer, inner, nest.column % nest.width))


def packing_kernels(nest: ProductNest) -> list[Kernel]:
    """One for the block's whole panels, and one for the narrower panel that the last block may have."""
    whole, rest = nest.column.extent // nest.width, nest.column.extent % nest.width
    first, count = nest.first_panel, nest.blocks.panels
    copies = [_copy(nest, first, minimum(count, whole - first), nest.width)] if whole != 0 else []
    return copies + ([_copy(nest, whole, minimum(first + count - whole, 1), rest)] if rest != 0 else [])


def _offset(nest: ProductNest, panel: Extent, outer: Extent, inner: Extent, lane: Extent) -> Extent:
    outers, inners = ((x == nest.blocked and nest.blocks.depth) or x.extent for x in (nest.outer, nest.inner))
    assert interval(nest.blocks.panels * outers * inners * nest.width)[1] * nest.dtype.itemsize <= PACKED_BYTES
    place = ravel([panel - nest.first_panel, outer, inner, lane], [0, outers, inners, nest.width])
    return TILE_BYTES // nest.dtype.itemsize + place


def _copy(nest: ProductNest, first: Extent, count: Extent, lanes: Extent) -> Kernel:
    (first_outer, end_outer), (first_inner, end_inner) = nest.bounds(nest.outer), nest.bounds(nest.inner)
    outer, inner = new_axis("packed_outer", end_outer - first_outer), new_axis("packed_inner", end_inner - first_inner)
    panel, lane = Axis("packed_panel", count), new_axis("lane", lanes)
    column = (first + panel) * nest.width + lane
    (value,) = reindex(
        [nest.right], {nest.outer: first_outer + outer, nest.inner: first_inner + inner, nest.column: column}
    )
    axes = (outer, inner, panel) if access_stride(nest.right, nest.column) == 1 else (panel, outer, inner)
    return Kernel(
        real([*axes, lane]), (store(scratch(nest.dtype), _offset(nest, first + panel, outer, inner, lane), value),)
    )
