"""Pooling and depthwise convolution: short reductions whose loops are clipped to the image, so nothing is masked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphc._ir import Value, Window
from graphc._passes.layout import channels_last
from graphc._program.reader import Point, Reader
from graphc_kernels import expr
from graphc_kernels.axes import dense, new_axis, ravel, real, volume
from graphc_kernels.cpu.slabs import Frame, Reach
from graphc_kernels.expr import Buffer, Expr
from graphc_kernels.spec import Kernel, store
from graphc_runtime.extents import Extent, ceil_divide, maximum, minimum, product, typical

BAND_ELEMENTS = 1 << 14


@dataclass(frozen=True)
class _Walk:
    """Loops over the triples with `input = output * stride + tap * dilation - pad`, one of which is given."""

    loops: Point
    inputs: Point
    outputs: Point
    taps: Point
    conditions: Point  # The loops also meet triples where one of these is negative; those do not count.


_Step = tuple[Extent, Extent, Extent, Extent, Extent]  # The fields of a walk, for one spatial axis.


def _walk(steps: Iterator[_Step]) -> _Walk:
    return _Walk(*zip(*steps, strict=True))


def _clipped(axis: int, count: Extent, origin: Extent, step: int, limit: Extent) -> tuple[Extent, Extent]:
    """A loop over those `n` below `count` for which `0 <= origin + n * step < limit`, and `n` itself."""
    first = maximum(0, ceil_divide(-origin, step))
    loop = new_axis(f"r{axis}", minimum(count, ceil_divide(limit - origin, step)) - first)
    return loop, first + loop


def _from_output(window: Window, outputs: Point, image: Point) -> Iterator[_Step]:
    for axis, (output, extent) in enumerate(zip(outputs, image, strict=True)):
        origin, gap = output * window.stride[axis] - window.pad_low[axis], window.dilation[axis]
        loop = tap = new_axis(f"r{axis}", window.size[axis])
        if window.pad_low[axis] or window.pad_high[axis]:
            loop, tap = _clipped(axis, window.size[axis], origin, gap, extent)
        yield loop, origin + tap * gap, output, tap, 0


def _from_input(window: Window, inputs: Point, positions: Point) -> Iterator[_Step]:
    for axis, (place, count) in enumerate(zip(inputs, positions, strict=True)):
        size, step, gap = window.size[axis], window.stride[axis], window.dilation[axis]
        padded, reach = place + window.pad_low[axis], (size - 1) * gap
        if size <= step and gap == 1:  # The windows do not overlap, so there is one at most.
            output, tap = padded // step, padded % step
            yield 0, place, output, tap, minimum(count - 1 - output, size - 1 - tap)
        elif step == 1:
            loop, back = _clipped(axis, size, padded - reach, gap, count)
            yield loop, place, padded - reach + back * gap, size - 1 - back, 0
        else:
            loop, output = _clipped(axis, count, reach - padded, step, reach + 1)
            yield loop, place, output, (padded - output * step) // gap, -((padded - output * step) % gap)


def _from_tap(window: Window, taps: Point, ranges: Sequence[tuple[Extent, Extent]], image: Point) -> Iterator[_Step]:
    """`ranges` has the first output and the number of outputs on each axis."""
    for axis, (tap, (first, count), extent) in enumerate(zip(taps, ranges, image, strict=True)):
        origin, step = tap * window.dilation[axis] - window.pad_low[axis], window.stride[axis]
        loop, output = _clipped(axis, count, origin + first * step, step, extent)
        yield loop, origin + (first + output) * step, first + output, tap, 0


def _over_image(reader: Reader, value: Value, element: Callable[[Point, Point], Expr]) -> Kernel:
    """`element` gets the batch and channel, and the place."""
    loops, point = reader.axes(reader.shape(value), channels_last(value.ndim))
    result = element(point[:2], point[2:])
    return Kernel(real(loops), (store(reader.buffers[value], reader.offset(value, point), result),))


def _tap_number(walk: _Walk, window: Window) -> Expr:
    return expr.index(ravel(walk.taps, window.size), np.int32)


def _if_chosen(reader: Reader, chosen: Sequence[Value], point: Point, number: Expr, element: Expr) -> Expr:
    return expr.select(expr.apply("equal", reader.read(chosen[0], point), number), element, 0) if chosen else element


def lower_pool(reader: Reader, value: Value) -> list[Kernel]:
    (x, *chosen), (kind, window) = value.inputs, value.attrs

    def element(plane: Point, place: Point) -> Expr:
        walk = _walk(_from_output(window, place, reader.shape(x)[2:]))
        seen = _if_chosen(reader, chosen, plane + place, _tap_number(walk, window), reader.read(x, plane + walk.inputs))
        return expr.reduce(kind, walk.loops, seen)

    return [_over_image(reader, value, element)]


def lower_pool_choice(reader: Reader, value: Value) -> list[Kernel]:
    (x, pooled), window = value.inputs, value.attrs

    def element(plane: Point, place: Point) -> Expr:
        walk = _walk(_from_output(window, place, reader.shape(x)[2:]))
        seen = reader.read(x, plane + walk.inputs)
        wins = expr.apply("equal", seen, reader.read(pooled, plane + place)) | expr.apply("not_equal", seen, seen)
        number = expr.select(wins, _tap_number(walk, window), expr.neutral("minimum", value.dtype))
        return expr.reduce("minimum", walk.loops, number)

    return [_over_image(reader, value, element)]


def lower_unpool(reader: Reader, value: Value) -> list[Kernel]:
    (grad, *chosen), window = value.inputs, value.attrs

    def element(plane: Point, place: Point) -> Expr:
        walk = _walk(_from_input(window, place, reader.shape(grad)[2:]))
        source = plane + walk.outputs
        share = _if_chosen(reader, chosen, source, _tap_number(walk, window), reader.read(grad, source))
        return expr.reduce("add", walk.loops, expr.only_where(walk.conditions, share, 0))

    return [_over_image(reader, value, element)]


def reach_of(reader: Reader, value: Value) -> Reach | None:
    """For a window whose outermost loops are its images and lines, over an image that is stored in that order."""
    is_pool = value.op == "pool" and len(value.inputs) == 1
    if not (is_pool or (value.op == "conv" and (value.attrs[1] == 1 or is_depthwise(value)))):
        return None
    x, window = value.inputs[0], value.attrs[is_pool]
    if x not in reader.buffers or reader.order(x) != channels_last(x.ndim):
        return None
    source, result = (Frame(shape[0], shape[2]) for shape in map(reader.shape, (x, value)))
    after = (window.size[0] - 1) * window.dilation[0] - window.pad_low[0]
    return Reach(reader.buffers[x], source, result, window.stride[0], window.pad_low[0], after)


def is_depthwise(value: Value) -> bool:
    """Whether each channel of a convolution has its own single filter."""
    filters = value if value.op == "conv_weight_grad" else value.inputs[1]
    return filters.shape[:2] == (value.attrs[1], 1) and filters.shape[0] != 1


def lower_depthwise(reader: Reader, value: Value) -> list[Kernel]:
    """A depthwise convolution, or the gradient of its input."""
    (x, filters), (window, channels) = value.inputs, value.attrs
    loops, point = reader.axes(reader.shape(filters), (*range(1, filters.ndim), 0))
    packed, extents = Buffer("filters", value.dtype, product(window.size) * channels), (*window.size, channels)
    copy = Kernel(real(loops), (store(packed, ravel(loops[1:], extents), reader.read(filters, point)),))

    def element(plane: Point, place: Point) -> Expr:
        walk = _walk((_from_output if value.op == "conv" else _from_input)(window, place, reader.shape(x)[2:]))
        seen = reader.read(x, plane + (walk.inputs if value.op == "conv" else walk.outputs))
        term = seen * expr.load(packed, ravel((*walk.taps, plane[1]), extents))
        return expr.reduce("add", walk.loops, expr.only_where(walk.conditions, term, 0))

    return [copy, _over_image(reader, value, element)]


def lower_depthwise_weight_grad(reader: Reader, value: Value) -> list[Kernel]:
    """Sums over bands of lines first, so that every tap finds the band in cache."""
    (x, grad), (window, _) = value.inputs, value.attrs
    _, channels, height, *others = reader.shape(grad)
    lines = max(4, BAND_ELEMENTS // typical(channels * product(others)))
    band = new_axis("band", ceil_divide(height, lines))
    ranges = [(band * lines, minimum(lines, height - band * lines)), *((0, n) for n in others)]
    loops, point = reader.axes(reader.shape(value), (*range(1, value.ndim), 0))
    walk = _walk(_from_tap(window, point[2:], ranges, reader.shape(x)[2:]))
    plane = new_axis("sample", reader.shape(x)[0]), point[0]
    term = reader.read(x, plane + walk.inputs) * reader.read(grad, plane + walk.outputs)
    parts = real([plane[0], band])
    partial, again = Buffer("partial", value.dtype, volume([*parts, *loops])), new_axis("parts", volume(parts))
    total = expr.reduce("add", [again], expr.load(partial, dense([again, *loops])))
    return [
        Kernel(
            real([*parts, *loops]), (store(partial, dense([*parts, *loops]), expr.reduce("add", walk.loops, term)),)
        ),
        Kernel(real(loops), (store(reader.buffers[value], reader.offset(value, point), total),)),
    ]
