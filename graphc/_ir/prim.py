"""The primitives.

NumPy's rules hold: element-wise functions broadcast, and take Python numbers and extents in the dtype of the other
operands. Dtypes never mix. Operators check their inputs in the user's terms first, so an error here is their fault.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from graphc._ir import value
from graphc._ir.value import Operand, Shape, Value, Window
from graphc_kernels import expr
from graphc_runtime.extents import Extent, Symbolic, product, same

BOOL, INDEX, COMPARISONS = expr.BOOL, expr.INDEX, expr.COMPARISONS
neutral, origin = expr.neutral, value.origin

FLOAT_FUNCTIONS = frozenset().union(
    {"exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cbrt", "pow", "hypot", "floor", "rint"},
    {"sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"},
    {"erf", "erfinv", "gamma", "lgamma"},
)
ELEMENTWISE = FLOAT_FUNCTIONS.union(
    COMPARISONS,
    {"add", "sub", "mul", "div", "rem", "fma", "neg", "abs", "maximum", "minimum", "and", "or"},
    {"select", "cast", "philox"},
    {"one_plus_erf"},  # Only a pass makes it, of float32.
)
VIEWS = frozenset({"reshape", "transpose", "broadcast", "slice"})
CONTRACTIONS = frozenset({"matmul", "conv", "conv_input_grad", "conv_weight_grad"})

GradientRule: TypeAlias = Callable[[Value, Value], Sequence[Value | None]]


def _require(holds: bool, problem: str, *values: object) -> None:
    if not holds:
        raise ValueError(f"{problem}: {', '.join(map(repr, values))}")


def same_shape(a: Sequence[Extent], b: Sequence[Extent]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def _shape(extents: Iterable[Extent]) -> Shape:
    return tuple(n if isinstance(n, Symbolic) else int(n) for n in extents)


# Sources


class Literal:
    """The contents of a constant, compared by their bits."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self._key = array.dtype, array.shape, array.tobytes()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __repr__(self) -> str:
        return "..." if self.array.ndim else str(self.array)


def placeholder(name: str, shape: Sequence[Extent], dtype: DTypeLike) -> Value:
    """The tensor that is bound under `name`."""
    return Value("input", (), name, _shape(shape), np.dtype(dtype))


def constant(data: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    with np.errstate(all="ignore"):
        array = np.array(np.asarray(data).astype(dtype) if dtype is not None else data, order="C")
    return Value("constant", (), Literal(array), array.shape, array.dtype)


def full(shape: Sequence[Extent], fill: float | Symbolic, dtype: DTypeLike) -> Value:
    """A tensor of one number, which may be an extent."""
    scalar = cast(Value("extent", (), fill, (), INDEX), dtype) if isinstance(fill, Symbolic) else constant(fill, dtype)
    return broadcast_to(scalar, shape)


def zeros_like(x: Value) -> Value:
    return full(x.shape, 0, x.dtype)


def iota(shape: Sequence[Extent], axis: int, dtype: DTypeLike = np.int32) -> Value:
    """Each element's coordinate along `axis`."""
    line = Value("iota", (), None, _shape([shape[axis]]), np.dtype(dtype))
    return broadcast_to(reshape(line, [n if i == axis % len(shape) else 1 for i, n in enumerate(shape)]), shape)


def random_bits(key: Value, stream: int, shape: Sequence[Extent]) -> Value:
    """Random int32 words, a pure function of `key`, `stream` and the position.

    `key` is an int64 pair: the seed and a count of calls. Each random operator of a graph takes its own `stream`.
    """
    seed, call = (reshape(slice_axis(key, 0, i, i + 1), ()) for i in range(2))
    position = iota([product(shape)], 0, INDEX) + (stream << 40)
    bits = Value("philox", _broadcast_all((seed, call, position)), None, position.shape, np.dtype(np.int32))
    return reshape(bits, shape)


def random_uniform(key: Value, stream: int, shape: Sequence[Extent]) -> Value:
    """float32 numbers in [0, 1), from 24 of the `random_bits`."""
    return cast(random_bits(key, stream, shape) & 0xFFFFFF, np.float32) * 2.0**-24


# Element-wise maths


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result: list[Extent] = [1] * rank
    for shape in shapes:
        for axis, n in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = n
            elif n != 1 and not same(n, result[axis]) and not same(n, 1):
                _require(same(result[axis], 1), "shapes do not broadcast", *shapes)
                result[axis] = n
    return tuple(result)


def _broadcast_all(values: Sequence[Value]) -> tuple[Value, ...]:
    shape = broadcast_shapes(*(x.shape for x in values))
    return tuple(broadcast_to(x, shape) for x in values)


def _of_one_dtype(operands: Sequence[Operand]) -> list[Value]:
    dtypes = {x.dtype for x in operands if isinstance(x, Value)}
    _require(len(dtypes) == 1, "operands need one dtype", *operands)
    (dtype,) = dtypes
    return [x if isinstance(x, Value) else full((), x, dtype) for x in operands]


def elementwise(op: str, *operands: Operand) -> Value:
    """Integer `div` truncates, `rem` has the dividend's sign, and for integers both give 0 for a divisor of 0."""
    values = _broadcast_all(_of_one_dtype(operands))
    _require(op not in FLOAT_FUNCTIONS or values[0].dtype.kind == "f", f"{op} needs floats", *values)
    return Value(op, values, None, values[0].shape, BOOL if op in COMPARISONS else values[0].dtype)


def _unary(op: str) -> Callable[[Value], Value]:
    return lambda x: elementwise(op, x)


def _binary(op: str) -> Callable[[Operand, Operand], Value]:
    return lambda a, b: elementwise(op, a, b)


exp, expm1, log, log1p = map(_unary, ("exp", "expm1", "log", "log1p"))
tanh, erf, sqrt, floor, rint, absolute = map(_unary, ("tanh", "erf", "sqrt", "floor", "rint", "abs"))
log2, log10, cbrt, erfinv, gamma, lgamma = map(_unary, ("log2", "log10", "cbrt", "erfinv", "gamma", "lgamma"))
sin, cos, tan, arcsin, arccos, arctan = map(_unary, ("sin", "cos", "tan", "arcsin", "arccos", "arctan"))
sinh, cosh, arcsinh, arccosh, arctanh = map(_unary, ("sinh", "cosh", "arcsinh", "arccosh", "arctanh"))
power, remainder, hypot, equal, not_equal = map(_binary, ("pow", "rem", "hypot", "equal", "not_equal"))
maximum, minimum = map(_binary, ("maximum", "minimum"))  # NaN wins; at a tie the left operand gets the gradient.


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    _require(condition.dtype == BOOL, "select needs a boolean condition", condition)
    values = _broadcast_all([condition, *_of_one_dtype((if_true, if_false))])
    return Value("select", values, None, values[1].shape, values[1].dtype)


def cast(x: Value, dtype: DTypeLike) -> Value:
    """A float truncates to int32 or int64, saturating, with NaN as 0. Narrower integers wrap from int32."""
    return x if x.dtype == dtype else Value("cast", (x,), None, x.shape, np.dtype(dtype))


# Views


def reshape(x: Value, shape: Sequence[Extent]) -> Value:
    shape = _shape(shape)
    _require(same(x.size, product(shape)), "reshape changes the size", x, shape)
    return x if shape == x.shape else Value("reshape", (x,), None, shape, x.dtype)


def transpose(x: Value, axes: Sequence[int]) -> Value:
    axes = tuple(axis % x.ndim for axis in axes)
    _require(sorted(axes) == list(range(x.ndim)), "axes are not a permutation", x, axes)
    if axes == tuple(range(x.ndim)):
        return x
    return Value("transpose", (x,), axes, tuple(x.shape[axis] for axis in axes), x.dtype)


def swap_last_axes(x: Value) -> Value:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def broadcast_to(x: Value, shape: Sequence[Extent]) -> Value:
    """In the result's input, an axis that is repeated has the plain extent 1."""
    shape = _shape(shape)
    if shape == x.shape:
        return x
    _require(x.ndim <= len(shape), "broadcasting cannot drop axes", x, shape)
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    x = reshape(x, [n if n != 1 and same(n, wanted) else 1 for n, wanted in zip(padded, shape, strict=True)])
    return x if shape == x.shape else Value("broadcast", (x,), None, shape, x.dtype)


def slice(x: Value, starts: Sequence[Extent], shape: Sequence[Extent], steps: Sequence[int] | None = None) -> Value:
    """`shape` elements from `starts` on; a step may be negative. Attributes: (starts, steps)."""
    starts, shape, steps = _shape(starts), _shape(shape), tuple(steps or (1,) * x.ndim)
    for start, count, step, n in zip(starts, shape, steps, x.shape, strict=True):
        ends = start, start + (count - 1) * step
        inside = count >= 0 and step != 0 and (count < 1 or all(0 <= end < n for end in ends))
        _require(inside, "the slice leaves the tensor", x, starts, shape, steps)
    if shape == x.shape and all(step == 1 for step in steps):
        return x
    return Value("slice", (x,), (starts, steps), shape, x.dtype)


def slice_axis(x: Value, axis: int, begin: Extent, end: Extent) -> Value:
    starts: list[Extent] = [0] * x.ndim
    shape = list(x.shape)
    starts[axis], shape[axis] = begin, end - begin
    return slice(x, starts, shape)


def embed(
    x: Value, starts: Sequence[Extent], shape: Sequence[Extent], steps: Sequence[int] | None = None, fill: float = 0
) -> Value:
    """The tensor of `shape` whose slice is `x`, and `fill` elsewhere. Attributes: (starts, steps, fill)."""
    attrs = _shape(starts), tuple(steps or (1,) * x.ndim), Literal(np.asarray(fill).astype(x.dtype))
    slice(full(shape, 0, x.dtype), starts, x.shape, steps)  # Checks that it fits.
    return Value("embed", (x,), attrs, _shape(shape), x.dtype)


def pad(x: Value, low: Sequence[Extent], high: Sequence[Extent], fill: float = 0) -> Value:
    return embed(x, low, [a + n + b for a, n, b in zip(low, x.shape, high, strict=True)], fill=fill)


def concat(parts: Sequence[Value], axis: int) -> Value:
    first, *others = parts = _of_one_dtype(parts)
    axis %= first.ndim
    shape = list(first.shape)
    for part in others:
        rest = [(x.shape[:axis] + x.shape[axis + 1 :]) for x in (first, part)]
        _require(same_shape(*rest), "concatenated shapes differ", first, part)
        shape[axis] += part.shape[axis]
    return Value("concat", tuple(parts), axis, tuple(shape), first.dtype) if others else first


# Reductions


def reduce(kind: str, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
    """`kind` is "add", "mul", "maximum" or "minimum". The primitive itself keeps the axes. Attributes: (kind, axes)."""
    axes = tuple(sorted({axis % x.ndim for axis in axes}))
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    result = x if kept == x.shape else Value("reduce", (x,), (kind, axes), kept, x.dtype)
    return result if keepdims else reshape(result, [n for axis, n in enumerate(x.shape) if axis not in axes])


def reduce_sum(x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
    return reduce("add", x, axes, keepdims)


def reduce_max(x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
    """Every tie gets the whole gradient."""
    return reduce("maximum", x, axes, keepdims)


def reduce_min(x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
    return reduce("minimum", x, axes, keepdims)


def reduce_mean(x: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
    return reduce_sum(x, axes, keepdims) / product(x.shape[axis] for axis in axes)


# Contractions. Images are (batch, channels, *spatial) and filters (out, in / groups, *window.size).
# A pass also makes `matmul` and `conv` of bytes, whose depth is whole words and whose result is int32.


def matmul(a: Value, b: Value) -> Value:
    """A product of matrices in the last two axes. The other axes broadcast."""
    _require(a.dtype == b.dtype and same(a.shape[-1], b.shape[-2]), "matrices do not fit", a, b)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = broadcast_to(a, batch + a.shape[-2:]), broadcast_to(b, batch + b.shape[-2:])
    return Value("matmul", (a, b), None, (*batch, a.shape[-2], b.shape[-1]), a.dtype)


def _positions(window: Window, image: Shape) -> Shape:
    positions = window.positions(image[2:])
    _require(all(n > 0 for n in positions), "the window exceeds the padded image", window, image)
    return positions


def _conv_shape(image: Shape, filters: Shape, window: Window, groups: int) -> Shape:
    fits = same(image[1], filters[1] * groups) and same(filters[0] % groups, 0) and filters[2:] == window.size
    _require(fits, "the filters do not fit the image", image, filters, groups)
    return (image[0], filters[0], *_positions(window, image))


def _of_window_size(filters: Value, window: Window) -> Value:
    """Kernels need plain numbers there, though a model may name those extents."""
    shape = (*filters.shape[:2], *window.size)
    return reshape(filters, shape) if filters.shape != shape and same_shape(filters.shape, shape) else filters


def conv(x: Value, filters: Value, window: Window, groups: int = 1) -> Value:
    """Cross-correlation with zero padding. Attributes, here and for both gradients: (window, groups)."""
    filters = _of_window_size(filters, window)
    inputs = tuple(_of_one_dtype((x, filters)))
    return Value("conv", inputs, (window, groups), _conv_shape(x.shape, filters.shape, window, groups), x.dtype)


def conv_input_grad(grad: Value, filters: Value, image: Sequence[Extent], window: Window, groups: int = 1) -> Value:
    """The transposed convolution, whose result has the shape `image`."""
    image, filters = _shape(image), _of_window_size(filters, window)
    _require(same_shape(grad.shape, _conv_shape(image, filters.shape, window, groups)), "wrong gradient shape", grad)
    return Value("conv_input_grad", tuple(_of_one_dtype((grad, filters))), (window, groups), image, grad.dtype)


def conv_weight_grad(x: Value, grad: Value, window: Window, groups: int = 1) -> Value:
    filters = (grad.shape[1], x.shape[1] // groups, *window.size)
    _require(same_shape(grad.shape, _conv_shape(x.shape, filters, window, groups)), "wrong gradient shape", grad)
    return Value("conv_weight_grad", tuple(_of_one_dtype((x, grad))), (window, groups), filters, x.dtype)


# Windows over images. Padding takes no part, so a window that lies wholly in it gives the neutral element.


def pool(kind: str, x: Value, window: Window, chosen: Value | None = None) -> Value:
    """The "add" or "maximum" of each window; with `chosen`, of that one place in it. Attributes: (kind, window).

    The first maximum of a window gets its gradient.
    """
    inputs = (x,) if chosen is None else (x, chosen)
    return Value("pool", inputs, (kind, window), (*x.shape[:2], *_positions(window, x.shape)), x.dtype)


def unpool(grad: Value, image: Shape, window: Window, chosen: Value | None = None) -> Value:
    """The transpose of summing windows: each element goes to all of its window, or to the `chosen` place."""
    return Value("unpool", (grad,) if chosen is None else (grad, chosen), window, image, grad.dtype)


def pool_choice(x: Value, pooled: Value, window: Window) -> Value:
    """The first place in each window, counted in row-major order, that holds the `pooled` number."""
    return Value("pool_choice", (x, pooled), window, pooled.shape, np.dtype(np.int32))


# Gradients that are stated instead of derived


def stop_gradient(x: Value) -> Value:
    return Value("stop_gradient", (x,), None, x.shape, x.dtype)


def with_gradient(result: Value, inputs: Sequence[Value], rule: GradientRule) -> Value:
    """`result`, whose gradient goes to `inputs` as `rule(gradient, result)` says. None stands for zeros."""
    return Value("with_gradient", (result, *inputs), rule, result.shape, result.dtype)
