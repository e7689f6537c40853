"""A value's element as a scalar expression: a load if the value is stored, and otherwise its computation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphc._ir import Shape, Value
from graphc._passes.layout import Order
from graphc_kernels import expr
from graphc_kernels.axes import new_axis, ravel, unravel
from graphc_kernels.expr import Buffer, Expr
from graphc_runtime.extents import Dimension, Extent, never_negative, product, substitute, terms_of, typical

Point = tuple[Extent, ...]


class Reader:
    def __init__(self, orders: Mapping[Value, Order], derived: dict[Extent, Dimension]) -> None:
        self.buffers: dict[Value, Buffer] = {}
        self.derived = derived
        self.inlined: dict[Value, None] = {}  # Since `forget`, in order.
        self._orders = orders
        self._known: dict[tuple[Value, Point], Expr] = {}

    def extent(self, n: Extent) -> Extent:
        """An extent as a plain product of dimensions, which index arithmetic can divide by."""
        if isinstance(n, int) or n <= 0:
            return n if isinstance(n, int) else 0
        (atoms, factor), *others = terms_of(n).items()
        if others or factor < 0 or any(atom.interval[0] < 0 for atom in atoms):
            return self._named(n)
        return factor * product(atom if isinstance(atom, Dimension) else self._named(atom) for atom in atoms)

    def _named(self, n: Extent) -> Dimension:
        n = substitute(n, {size: extent for extent, size in self.derived.items()})
        return self.derived.setdefault(n, Dimension(f"size {len(self.derived)}", typical(n)))

    def shape(self, value: Value) -> Shape:
        return tuple(map(self.extent, value.shape))

    def order(self, value: Value) -> Order:
        return self._orders.get(value) or tuple(range(value.ndim))

    def axes(self, shape: Sequence[Extent], order: Sequence[int], prefix: str = "i") -> tuple[Point, Point]:
        """Loops over `shape` in `order`, and the same axes as a point. Equal loop nests get equal axes."""
        named = {axis: f"{prefix}{i}" for i, axis in enumerate(axis for axis in order if shape[axis] != 1)}
        point = tuple(new_axis(named.get(axis, ""), n) for axis, n in enumerate(shape))
        return tuple(point[axis] for axis in order), point

    def offset(self, value: Value, point: Sequence[Extent]) -> Extent:
        order, shape = self.order(value), self.shape(value)
        return ravel([point[axis] for axis in order], [shape[axis] for axis in order])

    def offset_at(self, value: Value, coordinates: Sequence[Expr]) -> tuple[Extent, list[Expr]]:
        """The offset of clipped coordinates: the part that the loops decide, and any part that comes from data."""
        point: list[Extent] = []
        further: list[Expr] = []
        for axis, (c, extent) in enumerate(zip(coordinates, self.shape(value), strict=True)):
            is_known = c.op == "index" and never_negative(c.indices[0]) and never_negative(extent - 1 - c.indices[0])
            point.append(c.indices[0] if is_known else 0)
            if not is_known and extent != 1:
                step = self.offset(value, [int(other == axis) for other in range(value.ndim)])
                further = [sum(further, expr.clipped(c, extent) * expr.index(step))]
        return self.offset(value, point), further

    def forget(self) -> None:
        self.inlined, self._known = {}, {}

    def read(self, value: Value, point: Sequence[Extent]) -> Expr:
        if value in self.buffers:
            return expr.load(self.buffers[value], self.offset(value, point))
        key = value, tuple(point)
        if key not in self._known:
            self._known[key] = self.compute(*key)
        return self._known[key]

    def compute(self, value: Value, point: Point) -> Expr:
        """The element from those of the inputs, even if `value` is stored."""
        match value.op:
            case "constant":
                return expr.constant(value.attrs.array.reshape(()), value.dtype)
            case "extent":
                return expr.index(value.attrs)
            case "iota":
                return expr.index(point[0], value.dtype)
        x = value.inputs[0]
        match value.op:
            case "reshape":
                return self.read(x, unravel(ravel(point, self.shape(value)), self.shape(x)))
            case "transpose":
                return self.read(x, [point[value.attrs.index(axis)] for axis in range(x.ndim)])
            case "broadcast":
                return self.read(x, [0 if n == 1 else i for i, n in zip(point, x.shape, strict=True)])
            case "slice":
                return self.read(x, [start + step * i for i, start, step in zip(point, *value.attrs, strict=True)])
            case "embed":
                return self._embedded(value, point)
            case "gather":
                self.inlined[value] = None
                if x.size == 1:
                    return self.read(x, [0] * x.ndim)
                offset, further = self.offset_at(x, [self.read(c, point) for c in value.inputs[1:]])
                return expr.load(self.buffers[x], offset, (), further)
        operands = [self.read(x, point) for x in value.inputs]
        self.inlined[value] = None
        match value.op:
            case "select":
                return expr.select(*operands)
            case "cast":
                return expr.cast(operands[0], value.dtype)
            case "philox":
                return Expr(value.op, value.dtype, tuple(operands))
        return expr.apply(value.op, *operands)

    def _embedded(self, value: Value, point: Point) -> Expr:
        (x,), (starts, steps, fill) = value.inputs, value.attrs
        inner: list[Extent] = []
        conditions: list[Extent] = []
        for i, start, step, n in zip(point, starts, steps, self.shape(x), strict=True):
            distance = i - start if step > 0 else start - i
            inner.append(0 if n == 1 else distance // abs(step))
            conditions += [distance, (n - 1) * abs(step) - distance, -(distance % abs(step))]
        return expr.only_where(conditions, self.read(x, inner), expr.constant(fill.array, value.dtype))
