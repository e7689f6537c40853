"""Recognizing a dequantized tensor, `(levels - zero) * scale`, through the views that follow it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from graphc._ir import DType, Value, prim
from graphc._passes.analysis import behind_views, regroups, unrepeated


class Levels(NamedTuple):
    """`zero` has the dtype of `levels`. It and `scale` have their rank, with the extent 1 wherever they repeat."""

    levels: Value
    zero: Value | None = None
    scale: Value | None = None

    @property
    def parameters(self) -> list[Value]:
        return [x for x in (self.zero, self.scale) if x is not None]

    def is_uniform_along(self, axes: Iterable[int]) -> bool:
        return all(x.shape[axis] == 1 for axis in axes for x in self.parameters)

    def moved(self, levels: Value, move: Callable[[Value], Value]) -> Levels:
        return Levels(levels, *(None if x is None else move(x) for x in (self.zero, self.scale)))

    def as_dtype(self, dtype: DType) -> Levels:
        """The same real numbers: a uint8 is an int8 plus 128."""
        if self.levels.dtype == dtype:
            return self
        zero = prim.full((1,) * self.levels.ndim, 0, self.levels.dtype) if self.zero is None else self.zero
        levels, flipped = (prim.cast(prim.cast(x, np.uint8) + 128, dtype) for x in (self.levels, zero))
        return Levels(levels, None if _has_bits(zero, 128) else flipped, self.scale)

    def centred(self) -> Value:
        whole = prim.cast(self.levels, np.int32)
        return whole if self.zero is None else whole - prim.cast(self.zero, np.int32)


def is_byte(value: Value) -> bool:
    return value.dtype.kind in "iu" and value.dtype.itemsize == 1


def levels_of(value: Value) -> Levels | None:
    views = []
    while value.op in prim.VIEWS:
        views.append(value)
        (value,) = value.inputs
    found = _scaled(value) if value.op == "mul" and value.dtype.kind == "f" else _unscaled(value)
    for view in reversed(views):
        found = found and _viewed(found, view)
    return found


def _scaled(value: Value) -> Levels | None:
    for whole, scale in value.inputs, value.inputs[::-1]:
        if found := _unscaled(whole):
            return found._replace(scale=unrepeated(scale))
    return None


def _unscaled(value: Value) -> Levels | None:
    if value.op == "cast" and value.inputs[0].dtype == np.int32 and value.dtype.kind == "f":
        (value,) = value.inputs
    if value.op != "sub":
        return Levels(value.inputs[0]) if _widens_byte(value) else None
    whole, offset = value.inputs
    source = behind_views(offset)
    if not (_widens_byte(whole) and _widens_byte(source) and whole.inputs[0].dtype == source.inputs[0].dtype):
        return None
    zero = _under(unrepeated(offset), source)
    return Levels(whole.inputs[0], None if _has_bits(zero, 0) else zero)


def _widens_byte(value: Value) -> bool:
    return value.op == "cast" and is_byte(value.inputs[0]) and value.dtype in (np.int32, np.float32, np.float64)


def _under(view: Value, cast: Value) -> Value:
    """The same views of what was cast."""
    return cast.inputs[0] if view is cast else _same_view(view, _under(view.inputs[0], cast))


def _same_view(view: Value, x: Value) -> Value:
    return Value(view.op, (x,), view.attrs, view.shape, x.dtype)


def _has_bits(value: Value, bits: int) -> bool:
    source = behind_views(value)
    return source.op == "constant" and bool(np.all(source.attrs.array.view(np.uint8) == bits))


def _viewed(found: Levels, view: Value) -> Levels | None:
    levels = _same_view(view, found.levels)
    if view.op == "broadcast":
        return found._replace(levels=levels)
    if view.op == "transpose":
        return found.moved(levels, lambda x: prim.transpose(x, view.attrs))
    if all(x.size == 1 for x in found.parameters):
        return found.moved(levels, lambda x: prim.reshape(x, (1,) * view.ndim))
    if view.op == "slice" or regroups(view):
        return None

    def with_other_ones(x: Value) -> Value:
        kept = (n for n, whole in zip(x.shape, found.levels.shape, strict=True) if whole != 1)
        return prim.reshape(x, [1 if n == 1 else next(kept) for n in view.shape])

    return found.moved(levels, with_other_ones)
