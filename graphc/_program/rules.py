"""The work that computes each kind of stored value."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphc._ir import Value
from graphc._program import contractions, windows
from graphc._program.reader import Reader
from graphc_kernels import expr, statements
from graphc_kernels.axes import dense, merge_summed, real
from graphc_kernels.spec import Contraction, Kernel, store
from graphc_runtime.extents import Axis, Extent, variables_of


def work_for(reader: Reader, value: Value) -> Sequence[Kernel | Contraction]:
    return _RULES.get(value.op, _lower_elementwise)(reader, value)


def _lower_elementwise(reader: Reader, value: Value) -> list[Kernel]:
    loops, point = reader.axes(reader.shape(value), reader.order(value))
    element = reader.compute(value, point)
    return [Kernel(real(loops), (store(reader.buffers[value], reader.offset(value, point), element),))]


def _lower_reshape(reader: Reader, value: Value) -> list[Kernel]:
    """Walking the source's axes takes no divisions, where both are in row-major order."""
    (x,) = value.inputs
    if list(reader.order(value)) != sorted(reader.order(value)):
        return _lower_elementwise(reader, value)
    loops, point = reader.axes(reader.shape(x), range(x.ndim))
    return [Kernel(real(loops), (store(reader.buffers[value], dense(loops), reader.read(x, point)),))]


def _lower_reduce(reader: Reader, value: Value) -> list[Kernel]:
    (x,), (kind, axes) = value.inputs, value.attrs
    loops, kept = reader.axes(reader.shape(value), reader.order(x))
    summed, rest = reader.axes([n if i in axes else 1 for i, n in enumerate(reader.shape(x))], reader.order(x), "r")
    total = expr.reduce(kind, summed, reader.read(x, [a + b for a, b in zip(kept, rest, strict=True)]))
    return [Kernel(real(loops), (store(reader.buffers[value], reader.offset(value, kept), merge_summed(total)),))]


def _lower_concat(reader: Reader, value: Value) -> list[Kernel]:
    """One copy for each part, which fusion moves into the kernel that makes the part."""
    kernels = []
    starts: list[Extent] = [0] * value.ndim
    for part in value.inputs:
        loops, point = reader.axes(reader.shape(part), reader.order(value))
        offset = reader.offset(value, [start + i for start, i in zip(starts, point, strict=True)])
        kernels.append(Kernel(real(loops), (store(reader.buffers[value], offset, reader.read(part, point)),)))
        starts[value.attrs] += reader.shape(part)[value.attrs]
    return kernels


def _lower_scatter(reader: Reader, value: Value) -> list[Kernel]:
    """Copy the base, then update it in order. Axes that are coordinates never collide, so they run in parallel."""
    base, updates, *coordinates = value.inputs
    buffer = reader.buffers[value]
    loops, point = reader.axes(reader.shape(value), reader.order(value))
    copy = Kernel(real(loops), (store(buffer, reader.offset(value, point), reader.read(base, point)),))

    _, point = reader.axes(reader.shape(updates), range(updates.ndim))
    at = [reader.read(x, point) for x in coordinates]
    offset, further = reader.offset_at(value, at)
    update = reader.read(updates, point)
    if value.attrs == "add":
        update = expr.load(buffer, offset, (), further) + update
    own = {x.indices[0] for x in at if x.op == "index"} & variables_of(offset)
    body = store(buffer, offset, update, further)
    for axis in reversed([axis for axis in real(point) if axis not in own] or [Axis("once", 1)]):
        body = statements.for_each(axis, expr.index(0), expr.index(axis.extent), body)
    return [copy, Kernel(tuple(axis for axis in real(point) if axis in own), (body,))]


_Rule = Callable[[Reader, Value], Sequence[Kernel | Contraction]]


def _convolution(full: _Rule, depthwise: _Rule) -> _Rule:
    return lambda reader, value: (depthwise if windows.is_depthwise(value) else full)(reader, value)


_RULES: dict[str, _Rule] = {
    "reshape": _lower_reshape,
    "reduce": _lower_reduce,
    "concat": _lower_concat,
    "scatter": _lower_scatter,
    "matmul": contractions.lower_matmul,
    "conv": _convolution(contractions.lower_conv, windows.lower_depthwise),
    "conv_input_grad": _convolution(contractions.lower_conv_input_grad, windows.lower_depthwise),
    "conv_weight_grad": _convolution(contractions.lower_conv_weight_grad, windows.lower_depthwise_weight_grad),
    "pool": windows.lower_pool,
    "pool_choice": windows.lower_pool_choice,
    "unpool": windows.lower_unpool,
}
