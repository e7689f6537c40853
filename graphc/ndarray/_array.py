"""The array class: its memory, views, indexing and arithmetic. `_operators` adds a method for each operator."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError
from graphc.context import Context, _usable, cpu
from graphc.ndarray import _eager
from graphc.ndarray._dtypes import as_dtype, converted
from graphc_runtime import Tensor

_CPU = cpu()
NUMBERS = (int, float, np.number, np.bool_)


def _arithmetic(name: str, *, swapped: bool = False, in_place: bool = False) -> Callable[[NDArray, Any], NDArray]:
    def method(self: NDArray, other: Any) -> Any:
        if not isinstance(other, (NDArray, np.ndarray, *NUMBERS)):
            return NotImplemented
        return combine(name, other, self) if swapped else combine(name, self, other, self if in_place else None)

    return method


def _three_ways(name: str) -> tuple[Callable[[NDArray, Any], NDArray], ...]:
    return _arithmetic(name), _arithmetic(name, swapped=True), _arithmetic(name, in_place=True)


class NDArray:
    """A dense array in C order. Make one with `mx.nd.array`, `zeros` and the like.

    Every operation has finished by the time it returns.
    """

    __slots__ = ("__weakref__", "_ctx", "_tensor")
    __array_priority__ = 1000.0  # Makes numpy's scalars and arrays defer to our operators.

    def __init__(self, tensor: Tensor, ctx: Context = _CPU) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError("Make an NDArray with mx.nd.array(values).")
        self._tensor, self._ctx = tensor, ctx

    # Description

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.array.shape

    @property
    def ndim(self) -> int:
        return self._tensor.array.ndim

    @property
    def size(self) -> int:
        return self._tensor.array.size

    @property
    def dtype(self) -> Any:
        """The numpy scalar class of the elements, such as `numpy.float32`."""
        return self._tensor.array.dtype.type

    @property
    def context(self) -> Context:
        return self._ctx

    ctx = context

    @property
    def stype(self) -> str:
        """The storage type: always "default", which means dense."""
        return "default"

    def __len__(self) -> int:
        return len(self._tensor.array)

    def __repr__(self) -> str:
        return f"\n{self._tensor.array}\n<NDArray {'x'.join(map(str, self.shape))} @{self._ctx}>"

    # Leaving for numpy and Python

    def asnumpy(self) -> Array[Any]:
        """A copy as a numpy array."""
        return self._tensor.array.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array[Any]:
        if copy is False:
            raise BadValueError("An NDArray cannot share its memory with numpy yet; allow a copy.")
        return np.array(self._tensor.array, dtype)

    def asscalar(self) -> Any:
        """The only element, as a numpy scalar."""
        if self.size != 1:
            raise BadValueError(f"An array of shape {self.shape} is not a single number; use asnumpy().")
        return self._tensor.array.flat[0]

    def __bool__(self) -> bool:
        if self.size > 1:
            raise BadValueError(f"An array of shape {self.shape} is neither true nor false; reduce it to one number.")
        return bool(self._tensor.array.any())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __reduce__(self) -> tuple[Any, ...]:
        from graphc.ndarray import array  # Pickles name only this public function, so later releases can read them.

        return array, (self._tensor.array, self._ctx, self.dtype)

    def wait_to_read(self) -> None:
        """Return at once, since no work is ever pending."""

    # Copies

    def copy(self) -> NDArray:
        return NDArray(Tensor.copy_of(self._tensor.array), self._ctx)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy in another dtype. With `copy=False`, the array itself if it already has that dtype."""
        array, wanted = self._tensor.array, as_dtype(dtype)
        if not copy and array.dtype == wanted:
            return self
        return NDArray(Tensor.copy_of(converted(array, wanted)), self._ctx)

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of the same shape, converting to its dtype, or into a new array on a context."""
        if not isinstance(other, NDArray):
            return NDArray(Tensor.copy_of(self._tensor.array), _usable(other))
        if other.shape != self.shape:
            raise BadValueError(f"Cannot copy an array of shape {self.shape} into one of shape {other.shape}.")
        other[...] = self
        return other

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is on `context`, otherwise a copy there."""
        return self if context == self._ctx else self.copyto(context)

    def tostype(self, stype: str) -> NDArray:
        require_dense(stype)
        return self.copy()

    # Views

    def _view(self, array: Array[Any]) -> NDArray:
        return NDArray(self._tensor.view(array), self._ctx)

    def detach(self) -> NDArray:
        """Another array on the same memory."""
        return self._view(self._tensor.array)

    def reshape(self, *dims: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        """The same memory under another shape, which may use the codes of the `Reshape` operator."""
        if shape is None:
            shape = dims[0] if len(dims) == 1 else dims
        shape = tuple(shape) if isinstance(shape, Sequence | np.ndarray) else (shape,)
        if not (all(type(n) is int and n > 0 for n in shape) and math.prod(shape) == self.size):
            reshape = _eager.parse("Reshape", {"shape": shape, "reverse": reverse})
            shape = _eager.output_shapes(reshape, [self._tensor])[0]
        return self._view_as(shape)

    def _reshaped_by(self, name: str, inplace: bool, **attributes: Any) -> NDArray:
        shape = _eager.output_shapes(_eager.parse(name, attributes), [self._tensor])[0]
        return (self if inplace else self.copy())._view_as(shape)

    def _view_as(self, shape: tuple[int, ...]) -> NDArray:
        return self._view(self._tensor.array.reshape(shape))

    def flatten(self, inplace: bool = False) -> NDArray:
        """Merge all axes but the first. The result is a copy, or with `inplace` a view."""
        return self._reshaped_by("Flatten", inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """Insert an axis of extent 1. The result is a copy, or with `inplace` a view."""
        return self._reshaped_by("expand_dims", inplace, axis=axis)

    def squeeze(self, axis: int | Sequence[int] | None = None, inplace: bool = False) -> NDArray:
        """Remove axes of extent 1. The result is a copy, or with `inplace` a view."""
        return self._reshaped_by("squeeze", inplace, axis=axis)

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed; the array itself if it has fewer than two."""
        return self if self.ndim < 2 else _apply("transpose", [self._tensor], self._ctx)

    # Indexing

    def __getitem__(self, key: Any) -> NDArray:
        """Index as numpy does. A contiguous result shares memory, and a single element has the shape (1,)."""
        key, is_basic = _numpy_key(key)
        part = self._tensor.array[key]
        part = part if part.ndim else part.reshape(1)
        if is_basic and part.flags.c_contiguous:
            return self._view(part)
        return NDArray(Tensor(np.ascontiguousarray(part)), self._ctx)

    def __setitem__(self, key: Any, value: Any) -> None:
        tensor = self._tensor
        source = value._tensor.array if isinstance(value, NDArray) else numeric(value)
        if source.dtype.kind == "f" and tensor.array.dtype.kind in "iu":
            source = converted(source, tensor.array.dtype)
        if not (type(key) is slice and tensor.array.ndim):
            key = ... if isinstance(key, slice) and key == slice(None) else _numpy_key(key)[0]
        try:
            tensor.array[key] = source
        except ValueError:
            shape = tensor.array[key].shape
            raise BadValueError(f"Cannot assign a value of shape {source.shape} to a part of shape {shape}.") from None
        tensor.touch()

    def __iter__(self) -> Iterator[NDArray]:
        return (self[position] for position in range(len(self)))

    # Arithmetic

    __add__, __radd__, __iadd__ = _three_ways("broadcast_add")
    __sub__, __rsub__, __isub__ = _three_ways("broadcast_sub")
    __mul__, __rmul__, __imul__ = _three_ways("broadcast_mul")
    __truediv__, __rtruediv__, __itruediv__ = _three_ways("broadcast_div")
    __mod__, __rmod__, __imod__ = _three_ways("broadcast_mod")
    __pow__, __rpow__ = _three_ways("broadcast_power")[:2]
    __lt__, __le__ = _arithmetic("broadcast_lesser"), _arithmetic("broadcast_lesser_equal")
    __gt__, __ge__ = _arithmetic("broadcast_greater"), _arithmetic("broadcast_greater_equal")
    __eq__, __ne__ = _arithmetic("broadcast_equal"), _arithmetic("broadcast_not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> NDArray:
        return _apply("negative", [self._tensor], self._ctx)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> NDArray:
        return _apply("abs", [self._tensor], self._ctx)

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        raise UnsupportedError("autograd is not supported yet; for gradients, bind a symbol or use a Module.")

    if TYPE_CHECKING:

        def __getattr__(self, operator_name: str) -> Callable[..., Any]: ...


def require_dense(stype: str | None) -> None:
    if stype not in (None, "default"):
        raise UnsupportedError(f"The storage type {stype!r} is not supported yet; arrays are dense.")


def numeric(values: Any) -> Array[Any]:
    """`values` as a numpy array, without a copy where it is one. numpy itself would read None as NaN and "1" as 1."""
    array = np.asarray(values)
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
        return array
    if array.dtype.kind == "O" and all(isinstance(element, NUMBERS) for element in array.flat):
        return array.astype(np.float64)
    raise TypeError(f"An NDArray holds real numbers, but got {values!r:.80}.")


def _numpy_key(key: Any) -> tuple[tuple[Any, ...], bool]:
    """An index under which numpy returns an array and never a scalar, and whether that array is a view."""
    parts, is_basic = [], True
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, NDArray | np.ndarray | list | tuple | range):
            part, is_basic = np.asarray(part), False
            if part.dtype.kind == "f":  # Indices are usually float32 in MXNet.
                part = part.astype(np.int64)
        elif not (part is None or part is ... or isinstance(part, slice)):
            part = operator.index(part)
        parts.append(part)
    if not any(part is ... for part in parts):
        parts.append(...)
    return tuple(parts), is_basic


def _apply(name: str, inputs: Sequence[Tensor], ctx: Context) -> NDArray:
    return NDArray(_eager.call(_eager.plain(name), inputs)[0], ctx)


def combine(name: str, lhs: Any, rhs: Any, out: NDArray | None = None) -> NDArray:
    """Apply a broadcasting operator to two arrays, or to an array and a number, which takes the array's dtype."""
    model = lhs if isinstance(lhs, NDArray) else rhs
    inputs = [_operand(lhs, model), _operand(rhs, model)]
    if out is None:
        return _apply(name, inputs, model._ctx)
    _eager.call(_eager.plain(name), inputs, [out._tensor])
    return out


def _operand(value: Any, model: NDArray) -> Tensor:
    if isinstance(value, NDArray):
        return value._tensor
    if not (isinstance(value, NUMBERS) and isinstance(model, NDArray)):
        raise TypeError(f"Expected an NDArray or a number, not a {type(value).__name__}; convert it with mx.nd.array.")
    if model.dtype == np.bool_ and value not in (0, 1):
        raise BadValueError(f"The scalar {value} has no meaning on bool; convert the data, as in x.astype('float32').")
    # A number is passed as data and not as an attribute, so that a new value compiles nothing.
    return Tensor(converted(numeric(value), model._tensor.array.dtype))
