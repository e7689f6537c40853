"""Reading and writing parts of an array by numpy's rules, and recording both."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc._ir import Value, indexing, prim
from graphc.ndarray import _array, _calls, _tape
from graphc.ndarray._computation import Computation, Trace
from graphc.ndarray._dtypes import converted
from graphc.ndarray._tape import state
from graphc.ndarray._writing import require_writable
from graphc_runtime import Tensor

if TYPE_CHECKING:
    from graphc.ndarray._array import NDArray

Key = tuple[Any, ...]


class Sliced(Computation):
    """A range of each axis, under a shape that may drop and add axes of extent 1."""

    name = "indexing"

    def __init__(self, ranges: tuple[range, ...], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.ranges, self.shape = ranges, shape

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        starts, steps = [x.start if x else 0 for x in self.ranges], [x.step for x in self.ranges]
        part = prim.slice(inputs[0], starts, [len(x) for x in self.ranges], steps)
        return Trace(inputs, [prim.reshape(part, self.shape)], {})


class Picked(Computation):
    """The elements at flat positions."""

    name = "indexing"

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        x, positions = inputs
        return Trace(inputs, [indexing.gather(prim.reshape(x, [x.size]), [positions])], {})


class Placed(Computation):
    """An array with values, which broadcast, written at flat positions."""

    name = "assignment"

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        x, positions, values = inputs
        updates = prim.broadcast_to(prim.cast(values, x.dtype), positions.shape)
        flat = indexing.scatter("set", prim.reshape(x, [x.size]), [positions], updates)
        return Trace(inputs, [prim.reshape(flat, x.shape)], {})


_sliced = functools.lru_cache(maxsize=1024)(Sliced)
_PICKED, _PLACED = Picked(), Placed()


def get(array: NDArray, key: Any) -> NDArray:
    tensor = array._tensor
    key, is_basic = _numpy_key(key)
    part = tensor.array[key]
    part = part if part.ndim else part.reshape(1)
    if is_basic and part.flags.c_contiguous:
        result = _array.wrap(tensor.view(part), array._ctx)
        if state.recording:
            result._entry = _tape.UNRECORDED_VIEW
    else:
        result = _array.wrap(Tensor(np.ascontiguousarray(part)), array._ctx)
    if state.recording and _tape.is_tracked(array):
        if is_basic:
            _calls.record(_sliced(_ranges(key, array.shape), part.shape), [array], [result])
        else:
            _calls.record(_PICKED, [array, _positions(array, key, part.shape)], [result])
    return result


def put(array: NDArray, key: Any, value: Any) -> None:
    tensor = array._tensor
    is_array = isinstance(value, _array.NDArray)
    source = value._tensor.array if is_array else _array.numeric(value)
    if not (type(key) is slice and tensor.array.ndim) or state.recording:
        key = ... if isinstance(key, slice) and key == slice(None) else _numpy_key(key)[0]
    if state.recording:
        # A marked array stays marked when it gets constants.
        if (_tape.is_tracked(array) and not array._variable) or (is_array and _tape.is_tracked(value)):
            _put_recorded(array, key, value if is_array else _array.wrap(Tensor.copy_of(source), array._ctx))
            return
        _tape.preserve(tensor)
    if source.dtype.kind == "f" and tensor.array.dtype.kind in "iu":
        source = converted(source, tensor.array.dtype)
    try:
        tensor.array[key] = source
    except ValueError:
        require_writable(tensor)
        raise _misfit(source.shape, tensor.array[key].shape) from None
    tensor.touch()


def _misfit(value: tuple[int, ...], part: tuple[int, ...]) -> BadValueError:
    return BadValueError(f"Cannot assign a value of shape {value} to a part of shape {part}.")


def _put_recorded(array: NDArray, key: Any, value: NDArray) -> None:
    _calls.check_writable(array)
    shape = array._tensor.array[key].shape
    extra = max(value.ndim - len(shape), 0)
    padded = (1,) * extra + shape
    if any(n not in (1, wanted) for n, wanted in zip(reversed(value.shape), reversed(padded), strict=False)):
        raise _misfit(value.shape, shape)
    (result,) = _calls.call(_PLACED, [array, _positions(array, key, padded), value], array._ctx)
    _calls.overwrite(array, result)


def _positions(array: NDArray, key: Any, shape: tuple[int, ...]) -> NDArray:
    """The flat position of each element that `key` selects. It costs by their number, not by the array's size."""
    positions: Array[np.int64] = np.zeros(shape, np.int64)
    for axis, line in enumerate(np.indices(array.shape, np.int64, sparse=True)):
        positions += np.broadcast_to(line * math.prod(array.shape[axis + 1 :]), array.shape)[key]
    return _array.wrap(Tensor(positions), array._ctx)


def _ranges(key: Key, shape: tuple[int, ...]) -> tuple[range, ...]:
    parts = [part for part in key if part is not None]
    at = parts.index(...)
    parts[at : at + 1] = [slice(None)] * (len(shape) - len(parts) + 1)
    pairs = zip(parts, shape, strict=True)
    return tuple(range(n)[part] if isinstance(part, slice) else range(part % n, part % n + 1) for part, n in pairs)


def _numpy_key(key: Any) -> tuple[Key, bool]:
    """An index under which numpy returns an array and never a scalar, and whether that array is a view."""
    if type(key) is int or type(key) is slice:
        return (key, ...), True
    parts, is_basic, has_ellipsis = [], True, False
    for part in key if isinstance(key, tuple) else (key,):
        if part is ...:
            has_ellipsis = True
        elif part is None or type(part) is int or type(part) is slice:
            pass
        elif isinstance(part, _array.NDArray | np.ndarray | list | tuple | range):
            part, is_basic = np.asarray(part), False
            if part.dtype.kind == "f":  # Indices are usually float32 in MXNet.
                part = part.astype(np.int64)
        else:
            part = operator.index(part)
        parts.append(part)
    return (tuple(parts) if has_ellipsis else (*parts, ...)), is_basic
