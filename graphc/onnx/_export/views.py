"""Views and reductions as ONNX nodes."""

import numpy as np

from graphc._ir import Shape, Value, prim
from graphc.onnx._export.builder import assume, like, node, vector
from graphc.onnx._export.elementwise import computed_in, recomputed
from graphc_runtime.extents import Extent, Symbolic, never_negative

_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "maximum": "ReduceMax", "minimum": "ReduceMin"}
BEFORE_FIRST = -(2**63) + 1
"""The end of a backward Slice that includes the first element."""


def reshape(opset: int, value: Value) -> Value:
    (x,), shape = value.inputs, value.shape
    while x.op == "reshape":
        (x,) = x.inputs
    if x.shape == shape:
        return x
    if x.op == "reduce" and shape == tuple(n for axis, n in enumerate(x.shape) if axis not in x.attrs[1]):
        return _reduced(opset, x, shape)
    for op_type, short, long in (("Unsqueeze", x.shape, shape), ("Squeeze", shape, x.shape)):
        if axes := _added_axes(short, long):
            return like(value, op_type, x, axes) if opset >= 13 else like(value, op_type, x, axes=axes)
    # In Reshape's notation 0 copies an extent, and -1 stands for the one that is left.
    pattern = [0 if isinstance(n, Symbolic) and x.shape[axis : axis + 1] == (n,) else n for axis, n in enumerate(shape)]
    open_axes = [axis for axis, n in enumerate(pattern) if isinstance(n, Symbolic)]
    if len(open_axes) < 2 and all(never_negative(n - 1) for axis, n in enumerate(shape) if axis not in open_axes):
        return like(value, "Reshape", x, vector([-1 if isinstance(n, Symbolic) else n for n in pattern]))
    if all(never_negative(n - 1) for n in shape):
        return like(value, "Reshape", x, vector(shape))
    if opset >= 14:
        return like(value, "Reshape", x, vector(shape), allowzero=1)
    # An extent may be 0, which would copy the input's. So first make the input's 0 there too.
    (line,) = node("Reshape", [x, [1] * (len(shape) - 1) + [-1]], [((*[1] * (len(shape) - 1), x.size), x.dtype)])
    sizes = vector(shape)
    return like(value, "Reshape", like(line, "Tile", line, prim.cast(sizes > 0, prim.INDEX)), sizes)


def _added_axes(short: Shape, long: Shape) -> list[int] | None:
    """The axes of extent 1 that turn one shape into the other, if there are such."""
    axes, rest = [], list(short)
    for axis, n in enumerate(long):
        if rest and rest[0] == n:
            del rest[0]
        elif n == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else axes


def transpose(opset: int, value: Value) -> Value:
    return like(value, "Transpose", *value.inputs, perm=value.attrs)


def broadcast(opset: int, value: Value) -> Value:
    (x,) = value.inputs
    return like(value, "Expand", x, vector([1 if old == n else n for old, n in zip(x.shape, value.shape, strict=True)]))


def concat(opset: int, value: Value) -> Value:
    return like(value, "Concat", *value.inputs, axis=value.attrs)


def sliced(opset: int, value: Value) -> Value:
    (x,), (starts, steps) = value.inputs, value.attrs
    axes = [axis for axis in range(x.ndim) if (value.shape[axis], steps[axis]) != (x.shape[axis], 1)]
    if not axes:
        return x
    ends: list[Extent] = []
    for axis in axes:
        end = starts[axis] + value.shape[axis] * steps[axis]
        # A negative end counts from the back, so a backward slice has all of its ends counted so.
        ends.append(end if steps[axis] > 0 else end - x.shape[axis])
    strides = [steps[axis] for axis in axes]
    begins = vector([starts[axis] for axis in axes])
    return like(value, "Slice", x, begins, vector(ends), axes, None if set(strides) == {1} else strides)


def padded(x: Value, low: Shape, high: Shape, fill: Value) -> Value:
    """A negative width crops."""
    if all(n == 0 for n in (*low, *high)):
        return x
    shape = [a + n + b for a, n, b in zip(low, x.shape, high, strict=True)]
    wide = x.dtype if x.dtype in (np.int8, np.uint8) else computed_in(x.dtype)
    inputs = prim.cast(x, wide), vector([*low, *high]), prim.cast(fill, wide)
    return prim.cast(node("Pad", inputs, [(shape, wide)])[0], x.dtype)


def embed(opset: int, value: Value) -> Value:
    (x,), (starts, steps, literal) = value.inputs, value.attrs
    fill, low = prim.constant(literal.array), list(starts)
    for axis, step in enumerate(steps):
        if step < 0:
            x = like(x, "Slice", x, [-1], [BEFORE_FIRST], [axis], [-1])
            low[axis] += (x.shape[axis] - 1) * step
        if abs(step) > 1:  # Each element is followed by a gap.
            before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            gap = (0,) * (axis + 1) + (abs(step) - 1,) + (0,) * len(after)
            spaced = padded(prim.reshape(x, (*before, n, 1, *after)), (0,) * len(gap), gap, fill)
            x = prim.reshape(spaced, (*before, n * abs(step), *after))
    high = tuple(whole - start - n for whole, start, n in zip(value.shape, low, x.shape, strict=True))
    return assume(padded(x, tuple(low), high, fill), value.shape)


def reduce(opset: int, value: Value) -> Value:
    return _reduced(opset, value, value.shape)


def _reduced(opset: int, value: Value, shape: Shape) -> Value:
    (x,), (kind, axes) = value.inputs, value.attrs
    wide = prim.INDEX if x.dtype == np.uint64 and kind in ("add", "mul") else computed_in(x.dtype)
    if wide != x.dtype:
        return prim.reshape(recomputed(value, x.dtype, wide), shape)
    result = _reduction(opset, kind, x, axes, shape)
    if kind in ("maximum", "minimum") and x.dtype.kind == "f":  # A runtime may skip NaN.
        all_numbers = _reduction(opset, "minimum", prim.cast(prim.equal(x, x), np.int32), axes, shape) > 0
        return prim.select(all_numbers, result, np.nan)
    return result


def _reduction(opset: int, kind: str, x: Value, axes: tuple[int, ...], shape: Shape) -> Value:
    keepdims, specs = int(len(shape) == x.ndim), [(shape, x.dtype)]
    if opset >= (13 if kind == "add" else 18):
        return node(_REDUCTIONS[kind], [x, list(axes)], specs, keepdims=keepdims)[0]
    return node(_REDUCTIONS[kind], [x], specs, axes=axes, keepdims=keepdims)[0]
