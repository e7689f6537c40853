"""The geometry of boxes, as functions on Values. A tensor of boxes has their four numbers in its last axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from graphc._ir import Value, indexing, prim

Format: TypeAlias = Literal["center", "corner"]


def column(x: Value, at: int) -> Value:
    """`x[..., at]`."""
    return prim.reshape(prim.slice_axis(x, -1, at, at + 1), x.shape[:-1])


def columns(x: Value, count: int = 4, start: int = 0) -> list[Value]:
    return [column(x, start + i) for i in range(count)]


def stacked(parts: Sequence[Value]) -> Value:
    """The inverse of `columns`. The parts broadcast together."""
    shape = prim.broadcast_shapes(*(part.shape for part in parts))
    return prim.concat([prim.reshape(prim.broadcast_to(part, shape), (*shape, 1)) for part in parts], -1)


class Corners(NamedTuple):
    left: Value
    top: Value
    right: Value
    bottom: Value

    def centred(self) -> Centred:
        left, top, right, bottom = self
        return Centred((left + right) * 0.5, (top + bottom) * 0.5, right - left, bottom - top)

    def area(self) -> Value:
        """0 for a box that is turned inside out."""
        return prim.maximum(self.right - self.left, 0) * prim.maximum(self.bottom - self.top, 0)


class Centred(NamedTuple):
    x: Value
    y: Value
    width: Value
    height: Value

    def corners(self) -> Corners:
        x, y, width, height = self
        return Corners(x - width * 0.5, y - height * 0.5, x + width * 0.5, y + height * 0.5)

    def moved(self, offsets: Sequence[Value]) -> Centred:
        """Shift by shares of the box's own size, and scale by exponentials: how a detector predicts a box."""
        (x, y, width, height), (across, down, wider, taller) = self, offsets
        return Centred(across * width + x, down * height + y, prim.exp(wider) * width, prim.exp(taller) * height)

    def offsets_to(self, goal: Centred) -> list[Value]:
        """The inverse of `moved`."""
        shifts = (goal.x - self.x) / self.width, (goal.y - self.y) / self.height
        return [*shifts, prim.log(goal.width / self.width), prim.log(goal.height / self.height)]


def corners_of(boxes: Value, format: Format = "corner") -> Corners:
    return Corners(*columns(boxes)) if format == "corner" else Centred(*columns(boxes)).corners()


def centres_of(boxes: Value, format: Format = "corner") -> Centred:
    return Centred(*columns(boxes)) if format == "center" else Corners(*columns(boxes)).centred()


def overlap(a: Corners, b: Corners) -> Value:
    """Intersection over union. The two broadcast together."""
    shared = Corners(*map(prim.maximum, a[:2], b[:2]), *map(prim.minimum, a[2:], b[2:])).area()
    return prim.select(shared > 0, shared / (a.area() + b.area() - shared), 0)


def rows_at(table: Value, rows: Value) -> Value:
    """From (batch, n, ...) and (batch, k) integers, the (batch, k, ...) rows that they name."""
    shape = (*rows.shape, *table.shape[2:])
    own = [prim.iota(shape, axis, np.int64) for axis in range(len(shape))]
    return indexing.gather(table, [own[0], prim.reshape(rows, (*rows.shape, *[1] * (table.ndim - 2))), *own[2:]])
