"""The primitives that index by data. A coordinate out of range is clipped, so an operator that wraps or ignores
such coordinates does that first.

A coordinate that is a plain `prim.iota` costs nothing: rows are then moved as vectors, and threads share that axis.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc._ir import prim
from graphc._ir.value import Shape, Value
from graphc_runtime.extents import Extent


def _spread(coordinates: Sequence[Value], shape: Shape, target: Value) -> tuple[Value, ...]:
    if len(coordinates) != target.ndim or any(x.dtype.kind not in "iu" for x in coordinates):
        raise ValueError(f"{target} needs one integer coordinate for each axis, not {coordinates}")
    return tuple(prim.broadcast_to(x, shape) for x in coordinates)


def gather(x: Value, coordinates: Sequence[Value]) -> Value:
    """`x[*coordinates]`, which broadcast together. An empty `x` gives zeros."""
    shape = prim.broadcast_shapes((), *(c.shape for c in coordinates))
    return Value("gather", (x, *_spread(coordinates, shape, x)), None, shape, x.dtype)


def scatter(kind: str, base: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    """`base`, after each update in row-major order was added ("add") or written ("set") at its coordinates."""
    if kind not in ("add", "set") or base.dtype != updates.dtype:
        raise ValueError(f"cannot {kind} {updates} into {base}")
    shape = prim.broadcast_shapes(updates.shape, *(c.shape for c in coordinates))
    inputs = base, prim.broadcast_to(updates, shape), *_spread(coordinates, shape, base)
    return Value("scatter", inputs, kind, base.shape, base.dtype)


def take(x: Value, indices: Value, axis: int) -> Value:
    """As `numpy.take`: the axes of `indices` replace `axis`."""
    axis %= x.ndim
    after = x.ndim - 1 - axis
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    chosen = prim.broadcast_to(prim.reshape(indices, (*indices.shape, *[1] * after)), shape)
    return gather(x, [*_iotas(shape, range(axis)), chosen, *_iotas(shape, range(-after, 0))])


def take_along(x: Value, indices: Value, axis: int) -> Value:
    """As `numpy.take_along_axis`."""
    return gather(x, along(indices, axis))


def along(indices: Value, axis: int) -> list[Value]:
    """Coordinates that are `indices` on `axis`, and each element's own on the others."""
    coordinates = _iotas(indices.shape, range(indices.ndim))
    coordinates[axis] = indices
    return coordinates


def _iotas(shape: Sequence[Extent], axes: range) -> list[Value]:
    return [prim.iota(shape, axis, prim.INDEX) for axis in axes]
