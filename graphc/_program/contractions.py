"""Matmul, convolution and both its gradients, each as a sum of products over index expressions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from graphc._ir import Value
from graphc._program.reader import Point, Reader
from graphc_kernels import expr
from graphc_kernels.axes import new_axis, real
from graphc_kernels.spec import Contraction, Kernel, Operand, store
from graphc_runtime.extents import Extent, ceil_divide

Margins = tuple[int, int]


def _axes(prefix: str, extents: Sequence[Extent]) -> Point:
    return tuple(new_axis(f"{prefix}{i}", n) for i, n in enumerate(extents))


def lower_matmul(reader: Reader, value: Value) -> list[Contraction]:
    a, b = value.inputs
    *batch, row, column = point = _axes("i", reader.shape(value))
    depth = new_axis("k", reader.shape(a)[-1])
    axes, own = reader.axes(reader.shape(a), reader.order(a), "t")
    at = tuple((*batch, row, depth)[axis] for axis in reader.order(a))
    lhs = Operand(axes, reader.read(a, own), at, ((0, 0),) * a.ndim)
    rhs = reader.read(b, (*batch, depth, column))
    return [Contraction(point, (depth,), lhs, rhs, reader.buffers[value], reader.offset(value, point))]


class _Convolution:
    """The axes that a convolution and its gradients share. `inward` and `outward` count channels within a group."""

    def __init__(self, reader: Reader, value: Value, filters: Value) -> None:
        self.reader, self.value = reader, value
        self.window, self.groups = value.attrs
        self.ins, self.outs = reader.extent(filters.shape[1]), reader.extent(filters.shape[0] // self.groups)
        self.group, self.sample = new_axis("group", self.groups), new_axis("sample", reader.shape(value.inputs[0])[0])
        self.inward, self.outward = new_axis("in", self.ins), new_axis("out", self.outs)
        self.in_channel, self.out_channel = self.group * self.ins + self.inward, self.group * self.outs + self.outward
        self.taps = _axes("tap", self.window.size)

    def image(self, x: Value, width: Extent, channel: Extent, place: Point, margins: Sequence[Margins]) -> Operand:
        """`x` with its channels innermost, in groups of `width`."""
        samples, _, *extents = self.reader.shape(x)
        sample, *spatial, group, within = axes = _axes("t", (samples, *extents, self.groups, width))
        element = self.reader.read(x, (sample, group * width + within, *spatial))
        return Operand(axes, element, (self.sample, *place, self.group, channel), ((0, 0), *margins, (0, 0), (0, 0)))

    def windows(self, x: Value, outputs: Point) -> Operand:
        """What each tap sees of `x` at each of the `outputs`."""
        w = self.window
        axes = zip(outputs, w.stride, self.taps, w.dilation, w.pad_low, strict=True)
        place = tuple(output * step + tap * gap - low for output, step, tap, gap, low in axes)
        return self.image(x, self.ins, self.inward, place, list(zip(w.pad_low, w.pad_high, strict=True)))

    def destination(self, point: Point) -> tuple[expr.Buffer, Extent]:
        return self.reader.buffers[self.value], self.reader.offset(self.value, point)


def lower_conv(reader: Reader, value: Value) -> list[Contraction]:
    x, filters = value.inputs
    conv, outputs = _Convolution(reader, value, filters), _axes("i", reader.shape(value)[2:])
    axes, depth = (conv.group, conv.sample, *outputs, conv.outward), (*conv.taps, conv.inward)
    rhs = reader.read(filters, (conv.out_channel, conv.inward, *conv.taps))
    destination = conv.destination((conv.sample, conv.out_channel, *outputs))
    return [Contraction(axes, depth, conv.windows(x, outputs), rhs, *destination)]


def lower_conv_weight_grad(reader: Reader, value: Value) -> list[Contraction]:
    x, grad = value.inputs
    conv, outputs = _Convolution(reader, value, value), _axes("i", reader.shape(grad)[2:])
    axes, depth = (conv.group, conv.inward, *conv.taps, conv.outward), (conv.sample, *outputs)
    rhs = reader.read(grad, (conv.sample, conv.out_channel, *outputs))
    destination = conv.destination((conv.out_channel, conv.inward, *conv.taps))
    return [Contraction(axes, depth, conv.windows(x, outputs), rhs, *destination)]


def lower_conv_input_grad(reader: Reader, value: Value) -> list[Kernel | Contraction]:
    """One convolution of stride 1 for each phase of the stride, with just the taps that reach that phase.

    So no work is spent on the zeros that a dilated gradient would have.
    """
    conv = _Convolution(reader, value, value.inputs[1])
    phases = itertools.product(*map(range, conv.window.stride))
    return [_phase(conv, phase) for phase in phases if all(r < n for r, n in zip(phase, value.shape[2:], strict=True))]


def _phase(conv: _Convolution, phase: Sequence[int]) -> Kernel | Contraction:
    reader, window, (grad, filters) = conv.reader, conv.window, conv.value.inputs
    counts = [ceil_divide(n - r, step) for n, r, step in zip(conv.value.shape[2:], phase, window.stride, strict=True)]
    places = _axes("i", [reader.extent(count) for count in counts])
    inputs = [r + step * place for r, step, place in zip(phase, window.stride, places, strict=True)]
    axes = (conv.group, conv.sample, *places, conv.inward)
    buffer, offset = conv.destination((conv.sample, conv.in_channel, *inputs))

    loops, taps, outputs, margins = [], [], [], []
    for axis, r in enumerate(phase):
        size, step, gap = window.size[axis], window.stride[axis], window.dilation[axis]
        padded = r + window.pad_low[axis]
        reaching = [tap for tap in range(size) if (padded - tap * gap) % step == 0]
        if not reaching:
            return Kernel(real(axes), (store(buffer, offset, expr.constant(0, buffer.dtype)),))
        # Taps run backwards, so that the gradient is read forwards.
        loops.append(new_axis(f"tap{axis}", len(reaching)))
        taps.append(reaching[-1] - loops[-1] * (step // math.gcd(step, gap)))
        outputs.append(places[axis] + (padded - taps[-1] * gap) // step)
        beyond = -((window.pad_high[axis] - (size - 1 - reaching[0]) * gap) // step)
        margins.append((max(0, (reaching[-1] * gap - padded) // step), max(0, beyond)))

    lhs = conv.image(grad, conv.outs, conv.outward, tuple(outputs), margins)
    rhs = reader.read(filters, (conv.out_channel, conv.inward, *taps))
    return Contraction(axes, (*loops, conv.outward), lhs, rhs, buffer, offset)
