"""The primitives in numpy: the reference for generated code, the constant folder, and small eager calls.

Shapes must be concrete. Nothing here is shared with the kernels.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc._ir import prim
from graphc._ir.compound import COMPOUND
from graphc._ir.routine_interpreter import run_routine
from graphc._ir.value import DType, Graph, Value, Window, topological_order

Array = NDArray[Any]
Rule = Callable[..., Any]  # (value, *input arrays) -> array


def evaluate(
    results: Sequence[Value], inputs: Mapping[str, Array], given: Mapping[Value, Array] | None = None
) -> list[Array]:
    """The arrays of `results`, which may be read-only or strided views. `given` values are not computed."""
    arrays: dict[Value, Any] = dict(given or {})
    order = topological_order(results, set(arrays))
    host_state: dict[Any, Any] = {}
    uses = Counter([x for value in order for x in value.inputs] + list(results))
    with np.errstate(all="ignore"):
        for value in order:
            operands = [arrays[x] for x in value.inputs]
            if value.op == "host_call":
                arrays[value] = [np.zeros(*spec) for spec in value.attrs.specs]
                value.attrs.function(host_state, operands, arrays[value])
            else:
                result = inputs[value.attrs] if value.op == "input" else RULES[value.op](value, *operands)
                arrays[value] = result if value.op in COMPOUND else np.asarray(result, value.dtype)
            for x in value.inputs:
                uses[x] -= 1
                if not uses[x]:
                    del arrays[x]
    return [arrays[value] for value in results]


def interpret(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """What all stages of `graph` write, by destination."""
    names = [name for stage in graph.stages.values() for name in stage]
    return {
        name: np.array(array, order="C") for name, array in zip(names, evaluate(graph.results, inputs), strict=True)
    }


def _dims(value: Value) -> Any:
    return value.shape


def _wide(x: Array) -> Array:
    """float16 is summed in float32."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _divide(value: Value, a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _cast(value: Value, x: Array) -> Any:
    return truncated(x, value.dtype) if x.dtype.kind == "f" and value.dtype.kind in "iu" else x.astype(value.dtype)


def truncated(x: Array, dtype: DType) -> Array:
    """Floats as integers. numpy alone would leave NaN and overflow to the processor."""
    wide = np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32
    if float(np.maximum.reduce(np.abs(x), None, initial=0)) < 2**31:
        return np.asarray(x.astype(wide).astype(dtype, copy=False))
    limits = np.iinfo(wide)
    x = np.nan_to_num(x.astype(np.float64))
    return np.where(x >= limits.max, limits.max, np.maximum(x, limits.min).astype(wide)).astype(dtype)


def _philox(value: Value, seed: Array, call: Array, position: Array) -> Any:
    """The first word of Philox 4x32-10, whose counter is (position, call) and whose key is the seed."""
    low, shift = np.uint64(0xFFFFFFFF), np.uint64(32)
    a, b, c, d, k0, k1 = (
        word for pair in (position, call, seed) for x in [pair.astype(np.uint64)] for word in (x & low, x >> shift)
    )
    for _ in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (second >> shift) ^ b ^ k0, second & low, (first >> shift) ^ d ^ k1, first & low
        k0, k1 = (k0 + np.uint64(0x9E3779B9)) & low, (k1 + np.uint64(0xBB67AE85)) & low
    return a.astype(np.uint32).astype(np.int32)


def region(starts: Sequence[int], shape: Sequence[int], steps: Sequence[int]) -> tuple[slice, ...]:
    return tuple(
        slice(0, 0) if not count else slice(start, stop if (stop := start + count * step) >= 0 else None, step)
        for start, count, step in zip(starts, shape, steps, strict=True)
    )


def _embed(value: Value, x: Array) -> Any:
    starts, steps, fill = value.attrs
    result = np.full(_dims(value), fill.array)
    result[region(starts, x.shape, steps)] = x
    return result


def _reduce(value: Value, x: Array) -> Any:
    kind, axes = value.attrs
    x = x.astype(np.float64) if x.dtype.kind == "f" else x
    return getattr(np, _NUMPY_NAMES.get(kind, kind)).reduce(x, axes, keepdims=True, initial=prim.neutral(kind, x.dtype))


def _clipped(coordinates: Sequence[Array], target: Array) -> tuple[Array, ...]:
    return tuple(
        np.minimum(np.maximum(c.astype(np.int64), 0), n - 1) for c, n in zip(coordinates, target.shape, strict=True)
    )


def _scatter(value: Value, base: Array, updates: Array, *coordinates: Array) -> Any:
    result = _wide(base).copy()
    if base.size:
        flat = np.broadcast_to(np.ravel_multi_index(_clipped(coordinates, base), base.shape or (1,)), updates.shape)
        if value.attrs == "add":
            np.add.at(result.reshape(-1), flat.ravel(), updates.ravel())
        else:
            result.reshape(-1)[flat.ravel()] = updates.ravel()
    return result


def _loop(value: Value, *inputs: Array) -> Any:
    loop, body = value.attrs, value.attrs.body
    go_on, position, carries, sequences, captured = loop.inputs_by_role(inputs)
    stacks = [np.zeros(*spec) for spec in loop.specs[1 + len(carries) :]]
    while go_on:
        arrays = position, *carries, *(x[position] for x in sequences), *captured
        given = dict(zip((body.position, *body.carries, *body.items, *loop.captured), arrays, strict=True))
        go_on, *results = evaluate([body.go_on, *body.new_carries, *body.stacked], {}, given)
        for stack, output in zip(stacks, results[len(carries) :], strict=True):
            stack[position] = output
        position, carries = np.asarray(position + loop.direction), results[: len(carries)]
    return position, *carries, *stacks


def _taps(window: Window, image: Any) -> Iterator[tuple[int, Any, Any, Any]]:
    """For each place in the window: its number, its index in a filter, the outputs it reaches, and their inputs."""
    positions: Any = window.positions(image[2:])
    for number, tap in enumerate(np.ndindex(window.size)):
        outputs, inputs = [], []
        for axis, at in enumerate(tap):
            step, offset = window.stride[axis], at * window.dilation[axis] - window.pad_low[axis]
            first = max(0, -(offset // step))
            count = max(0, min(positions[axis], (image[2 + axis] - 1 - offset) // step + 1) - first)
            outputs.append(slice(first, first + count))
            inputs.append(slice(first * step + offset, (first + count) * step + offset, step))
        yield number, (..., *tap), (..., *outputs), (..., *inputs)


def _by_group(image: Array, groups: int) -> Array:
    """An image as (batch, group, channel, pixel)."""
    return _wide(image).reshape(len(image), groups, image.shape[1] // groups, math.prod(image.shape[2:]))


def _matrices(filters: Array, groups: int) -> Array:
    """One tap of the filters as (group, out, in)."""
    return np.ascontiguousarray(_wide(filters)).reshape(groups, len(filters) // groups, filters.shape[1])


def _conv(value: Value, x: Array, filters: Array) -> Any:
    window, groups = value.attrs
    result, x = _wide(np.zeros(_dims(value), value.dtype)), x.astype(value.dtype, copy=False)
    for _, tap, outputs, inputs in _taps(window, x.shape):
        result[outputs] += (_matrices(filters[tap], groups) @ _by_group(x[inputs], groups)).reshape(
            result[outputs].shape
        )
    return result


def _conv_input_grad(value: Value, grad: Array, filters: Array) -> Any:
    window, groups = value.attrs
    result = _wide(np.zeros(_dims(value), value.dtype))
    for _, tap, outputs, inputs in _taps(window, result.shape):
        spread = _matrices(filters[tap], groups).swapaxes(1, 2) @ _by_group(grad[outputs], groups)
        result[inputs] += spread.reshape(result[inputs].shape)
    return result


def _conv_weight_grad(value: Value, x: Array, grad: Array) -> Any:
    window, groups = value.attrs
    result = np.zeros(_dims(value), value.dtype)
    for _, tap, outputs, inputs in _taps(window, x.shape):
        each = _by_group(grad[outputs], groups) @ _by_group(x[inputs], groups).swapaxes(2, 3)
        result[tap] = each.sum(axis=0).reshape(result.shape[:2])
    return result


def _pool(value: Value, x: Array, chosen: Array | None = None) -> Any:
    kind, window = value.attrs
    result = _wide(np.full(_dims(value), prim.neutral(kind, x.dtype), x.dtype))
    for number, _, outputs, inputs in _taps(window, x.shape):
        seen = x[inputs] if chosen is None else np.where(chosen[outputs] == number, x[inputs], 0)
        result[outputs] = getattr(np, kind)(result[outputs], seen)
    return result


def _unpool(value: Value, grad: Array, chosen: Array | None = None) -> Any:
    result = _wide(np.zeros(_dims(value), value.dtype))
    for number, _, outputs, inputs in _taps(value.attrs, result.shape):
        result[inputs] += grad[outputs] if chosen is None else np.where(chosen[outputs] == number, grad[outputs], 0)
    return result


def _pool_choice(value: Value, x: Array, pooled: Array) -> Any:
    result = np.full(pooled.shape, np.iinfo(value.dtype).max, value.dtype)
    for number, _, outputs, inputs in reversed(list(_taps(value.attrs, x.shape))):
        result[outputs][(x[inputs] == pooled[outputs]) | (x[inputs] != x[inputs])] = number
    return result


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (OverflowError, ValueError):
        return math.copysign(math.inf, x) if x > -1 else math.nan


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _erfinv(x: float) -> float:
    from statistics import NormalDist  # Slow to import.

    if not 0 < abs(x) < 1:
        return x if x == 0 else x * math.inf if abs(x) == 1 else math.nan
    y = math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)
    # A step of Newton's restores the digits of a small x that the subtraction lost.
    return y - (math.erf(y) - x) * math.exp(y * y) * (math.sqrt(math.pi) / 2) if abs(x) < 0.5 else y


def _applying(function: Callable[..., Any]) -> Rule:
    return lambda value, *arrays: function(*arrays)


_NUMPY_NAMES = {"sub": "subtract", "mul": "multiply", "rem": "fmod", "neg": "negative", "pow": "power"}
_NUMPY_NAMES |= {"and": "bitwise_and", "or": "bitwise_or", "select": "where"}
_OWN_RULES: dict[str, Rule] = {
    "div": _divide,
    "cast": _cast,
    "philox": _philox,
    "one_plus_erf": _applying(np.vectorize(lambda x: math.erfc(-x), otypes=[np.float64])),
    "erf": _applying(np.vectorize(math.erf, otypes=[np.float64])),
    "erfinv": _applying(np.vectorize(_erfinv, otypes=[np.float64])),
    "gamma": _applying(np.vectorize(_gamma, otypes=[np.float64])),
    "lgamma": _applying(np.vectorize(_lgamma, otypes=[np.float64])),
    "fma": lambda value, a, b, c: a.astype(np.float64) * b + c,
    "constant": lambda value: value.attrs.array,
    "iota": lambda value: np.arange(*_dims(value)).astype(value.dtype),
    "reshape": lambda value, x: x.reshape(value.shape),
    "transpose": lambda value, x: x.transpose(value.attrs),
    "broadcast": lambda value, x: np.broadcast_to(x, value.shape),
    "slice": lambda value, x: x[region(value.attrs[0], value.shape, value.attrs[1])],
    "embed": _embed,
    "concat": lambda value, *parts: np.concatenate(parts, value.attrs),
    "gather": lambda value, x, *at: x[_clipped(at, x)] if x.size else np.zeros(_dims(value)),
    "scatter": _scatter,
    "loop": _loop,
    "routine": lambda value, *inputs: run_routine(value.attrs, inputs, RULES),
    "result": lambda value, results: results[value.attrs],
    "reduce": _reduce,
    "matmul": lambda value, a, b: _wide(a.astype(value.dtype, copy=False)) @ _wide(b),
    "conv": _conv,
    "conv_input_grad": _conv_input_grad,
    "conv_weight_grad": _conv_weight_grad,
    "pool": _pool,
    "unpool": _unpool,
    "pool_choice": _pool_choice,
    "stop_gradient": lambda value, x: x,
    "with_gradient": lambda value, result, *_: result,
}
UFUNCS: dict[str, np.ufunc] = {op: getattr(np, _NUMPY_NAMES.get(op, op)) for op in prim.ELEMENTWISE - set(_OWN_RULES)}
RULES: dict[str, Rule] = _OWN_RULES | {op: _applying(function) for op, function in UFUNCS.items()}
