"""Reading and writing parts of an array by numpy's rules, and recording both."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir import Value, prim
from graphc.ndarray import _array, _calls, _on_gpu, _tape
from graphc.ndarray._computation import Computation, Trace
from graphc.ndarray._dtypes import converted
from graphc.ndarray._positions import PICKED, PLACED, flat_positions
from graphc.ndarray._tape import state
from graphc.ndarray._writing import assign, require_writable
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


_sliced = functools.lru_cache(maxsize=1024)(Sliced)


def get(array: NDArray, key: Any) -> NDArray:
    tensor = array._tensor
    key, is_basic = _numpy_key(key)
    part = (tensor.array if tensor.device is None else tensor.form)[key]
    part = part if part.ndim else part.reshape(1)
    if is_basic and part.flags.c_contiguous:
        result = _array.wrap(tensor.view(part), array._ctx)
        if state.recording:
            result._entry = _tape.UNRECORDED_VIEW
    elif tensor.device is None:
        result = _array.wrap(Tensor(np.ascontiguousarray(part)), array._ctx)
    else:
        result = _array.wrap(_on_gpu.pick(tensor, key, part), array._ctx)
    if state.recording and _tape.is_tracked(array):
        if is_basic:
            _calls.record(_sliced(_ranges(key, array.shape), part.shape), [array], [result])
        else:
            _calls.record(PICKED, [array, _positions(array, key, part.shape)], [result])
    return result


def put(array: NDArray, key: Any, value: Any) -> None:
    tensor = array._tensor
    is_array = isinstance(value, _array.NDArray)
    source: Any = value._tensor if is_array else _array.numeric(value)
    if not (type(key) is slice and tensor.form.ndim) or state.recording:
        key = ... if isinstance(key, slice) and key == slice(None) else _numpy_key(key)[0]
    if state.recording:
        # A marked array stays marked when it gets constants.
        if (_tape.is_tracked(array) and not array._variable) or (is_array and _tape.is_tracked(value)):
            _put_recorded(array, key, value if is_array else _array.wrap(Tensor.copy_of(source), array._ctx))
            return
        _tape.preserve(tensor)
    if tensor.device is not None:
        part = tensor.form[key]
        _padded(source.shape, part.shape)
        require_writable(tensor)
        _on_gpu.place(tensor, key, part, source)
        return
    if is_array:
        if (
            source.device is not None
            and _is_whole(key)
            and (source.shape, source.dtype) == (tensor.shape, tensor.dtype)
        ):
            assign(tensor, source)  # Into pinned memory, this does not wait.
            return
        source = source.array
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


def _is_whole(key: Any) -> bool:
    return (
        key is ...
        or (type(key) is slice and key == slice(None))
        or (type(key) is tuple and key[0] is ... and len(key) == 1)
    )


def _padded(value: tuple[int, ...], part: tuple[int, ...]) -> tuple[int, ...]:
    """The part's shape with as many axes as the value has, which must broadcast to it."""
    padded = (1,) * (len(value) - len(part)) + part
    if any(n not in (1, wanted) for n, wanted in zip(reversed(value), reversed(padded), strict=False)):
        raise _misfit(value, part)
    return padded


def _put_recorded(array: NDArray, key: Any, value: NDArray) -> None:
    _calls.check_writable(array)
    padded = _padded(value.shape, array._tensor.form[key].shape)
    (result,) = _calls.call(PLACED, [array, _positions(array, key, padded), value], array._ctx)
    _calls.overwrite(array, result)


def _positions(array: NDArray, key: Any, shape: tuple[int, ...]) -> NDArray:
    return _array.wrap(flat_positions(array.shape, key, shape), array._ctx)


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
