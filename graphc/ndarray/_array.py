"""The array class: its memory, views, indexing and arithmetic. `_operators` adds a method for each operator."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ops import Operator
from graphc.context import _PINNED, Context, _device_of, _usable, cpu
from graphc.ndarray import _backward, _calls, _eager, _exchange, _indexing, _memory, _on_gpu, _tape
from graphc.ndarray._computation import reshaped
from graphc.ndarray._dtypes import as_dtype, converted
from graphc.ndarray._layout import ChannelsLast, row_major
from graphc.ndarray._one_element import OneElement
from graphc.ndarray._writing import assign
from graphc_runtime import Tensor, placing

_CPU = cpu()
NUMBERS = (int, float, np.number, np.bool_)
_OPERANDS = (*NUMBERS, np.ndarray)
_SEQUENCES = (tuple, list, range, np.ndarray)
_SAFE_IN_EVERY_FLOAT = 65504


def _arithmetic(name: str, *, swapped: bool = False, in_place: bool = False) -> Callable[[NDArray, Any], NDArray]:
    def method(self: NDArray, other: Any) -> Any:
        if not isinstance(other, NDArray):
            if not isinstance(other, _OPERANDS):
                return NotImplemented
            other = _operand(other, self)
        inputs = [other, self] if swapped else [self, other]
        return _calls.invoke(_eager.plain(name), inputs, self._ctx, [self] if in_place else None)[0]

    return method


def _three_ways(name: str) -> tuple[Callable[[NDArray, Any], NDArray], ...]:
    return _arithmetic(name), _arithmetic(name, swapped=True), _arithmetic(name, in_place=True)


class NDArray:
    """A dense array in C order. Make one with `mx.nd.array`, `zeros` and the like.

    On the CPU, an operation has finished by the time it returns. On a GPU it is queued, and reading waits for it.
    """

    __slots__ = ("__weakref__", "_ctx", "_entry", "_held")
    __array_priority__ = 1000.0  # Makes numpy's scalars and arrays defer to our operators.

    def __init__(self, tensor: Tensor, ctx: Context = _CPU) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError("Make an NDArray with mx.nd.array(values).")
        self._held, self._ctx = tensor, ctx
        self._entry: _tape.Entry | None = None

    @property
    def _tensor(self) -> Tensor:
        """Its memory, in C order. What it holds may still be channels-last, which eager calls can read as it is."""
        if type(self._held) is ChannelsLast:
            self._held = row_major(self._held)
        return self._held

    # Description

    @property
    def shape(self) -> tuple[int, ...]:
        return self._held.form.shape

    @property
    def ndim(self) -> int:
        return self._held.form.ndim

    @property
    def size(self) -> int:
        return self._held.form.size

    @property
    def dtype(self) -> Any:
        """The numpy scalar class of the elements, such as `numpy.float32`."""
        return self._held.form.dtype.type

    @property
    def context(self) -> Context:
        return self._ctx

    ctx = context

    @property
    def stype(self) -> str:
        """The storage type: "default", which means dense, or "csr" or "row_sparse"."""
        return "default"

    @property
    def writable(self) -> bool:
        """False only for an array on read-only memory from elsewhere."""
        return self._tensor.form.flags.writeable

    def __len__(self) -> int:
        return len(self._held.form)

    def __repr__(self) -> str:
        return f"\n{self._tensor.array}\n<NDArray {'x'.join(map(str, self.shape))} @{self._ctx}>"

    # Leaving for numpy and Python

    def asnumpy(self) -> Array[Any]:
        """A copy as a numpy array."""
        copy = self._held.read()
        return copy.view(OneElement) if copy.size == 1 and copy.ndim else copy

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array[Any]:
        """A copy, unless `copy=False` asks for the memory itself."""
        if copy is False:
            return np.asarray(_exchange.lend(self), dtype, copy=False)
        return np.asarray(self._tensor.read(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return _exchange.offer(self, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.dlpack_device(self._ctx)

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule on its memory, which its user must not write."""
        return _exchange.to_dlpack_for_read(self)

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule on its memory, which its user may write."""
        return _exchange.to_dlpack_for_write(self)

    def as_nd_ndarray(self) -> Self:
        """The array itself."""
        return self

    def as_np_ndarray(self) -> NoReturn:
        raise UnsupportedError("mx.np is not supported; for a numpy array use asnumpy().")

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

    def __format__(self, spec: str) -> str:
        return format(self.asscalar(), spec) if spec else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from graphc.ndarray import array  # Pickles name only this public function, so later releases can read them.

        return array, (self._tensor.array, self._ctx, self.dtype)

    def wait_to_read(self) -> None:
        """Wait for the GPU that works on it, if any."""
        if (device := _device_of(self._ctx)) is not None or self._ctx.device_typeid == _PINNED:
            _memory.wait_for(device)

    # Copies

    def copy(self) -> NDArray:
        return self._recorded_copy(_memory.copy_on(self._tensor, self._ctx), self._ctx)

    def _recorded_copy(self, tensor: Tensor, ctx: Context) -> NDArray:
        """Wrap the same elements, which may be in other memory or under another shape."""
        result = wrap(tensor, ctx)
        if self._entry is not None and _tape.state.recording:
            _calls.record(reshaped(tensor.shape), [self], [result])
        return result

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy in another dtype. With `copy=False`, the array itself if it already has that dtype."""
        wanted = as_dtype(dtype)
        if not copy and self._held.form.dtype == wanted:
            return self
        if self._entry is not None and _tape.state.recording:
            return _calls.invoke(_cast(wanted), [self], self._ctx)[0]
        tensor = self._tensor
        if tensor.dtype == wanted:
            return wrap(_memory.copy_on(tensor, self._ctx), self._ctx)
        if tensor.device is None:
            return wrap(Tensor(converted(tensor.array, wanted)), self._ctx)
        _on_gpu.spread(result := placing.empty(tensor.shape, wanted, tensor.device), tensor)
        return wrap(result, self._ctx)

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of the same shape, converting to its dtype, or into a new array on a context."""
        if not isinstance(other, NDArray):
            return self._recorded_copy(_memory.copy_on(self._tensor, ctx := _usable(other)), ctx)
        if other.shape != self.shape:
            raise BadValueError(f"Cannot copy an array of shape {self.shape} into one of shape {other.shape}.")
        other[...] = self
        return other

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is on `context`, otherwise a copy there."""
        return self if context == self._ctx else self.copyto(context)

    def tostype(self, stype: str) -> NDArray:
        """A copy with the storage type "default", "csr" or "row_sparse"."""
        if stype == self.stype == "default":
            return self.copy()
        from graphc.ndarray.sparse._array import copy_as

        return copy_as(self, stype, self._ctx)

    # Views

    def detach(self) -> NDArray:
        """Another array on the same memory, to which no gradient flows."""
        return wrap(self._tensor, self._ctx)

    def reshape(self, *dims: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        """The same memory under another shape, which may use the codes of the `Reshape` operator."""
        if shape is None:
            shape = dims[0] if len(dims) == 1 else dims
        shape = tuple(shape) if isinstance(shape, _SEQUENCES) else (shape,)
        if not (all(type(n) is int and n > 0 for n in shape) and math.prod(shape) == self.size):
            shape = _shape_after("Reshape", self.shape, shape=shape, reverse=reverse)
        return self._view_as(shape)

    def _reshaped_by(self, name: str, inplace: bool, **attributes: Any) -> NDArray:
        hashable = {key: tuple(x) if isinstance(x, _SEQUENCES) else x for key, x in attributes.items()}
        shape = _shape_after(name, self.shape, **hashable)
        if inplace:
            return self._view_as(shape)
        return self._recorded_copy(_memory.copy_on(self._tensor.reshaped(shape), self._ctx), self._ctx)

    def _view_as(self, shape: tuple[int, ...]) -> NDArray:
        return self._recorded_copy(self._tensor.reshaped(shape), self._ctx)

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
        return self if self.ndim < 2 else _apply("transpose", [self], self._ctx)

    # Indexing

    def __getitem__(self, key: Any) -> NDArray:
        """Index as numpy does. A contiguous result shares memory, and a single element has the shape (1,)."""
        return _indexing.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _indexing.put(self, key, value)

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
        return _apply("negative", [self], self._ctx)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> NDArray:
        return _apply("abs", [self], self._ctx)

    # Gradients

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Give it a `grad` of zeros, for `backward` to "write" or "add" to. Any record of its making is dropped."""
        from graphc.ndarray import zeros

        _backward.mark(self, zeros(self.shape, self._ctx, self.dtype, stype or self.stype), grad_req)

    @property
    def _variable(self) -> _tape.Variable | None:
        node = self._entry and self._entry[0]
        return node if isinstance(node, _tape.Variable) else None

    @property
    def grad(self) -> Any:
        """The array that receives its gradient, or None."""
        variable = self._variable
        return variable and variable.grad

    @property
    def _fresh_grad(self) -> bool:
        """Whether `backward` has reached `grad` since this was last cleared."""
        entry = self._entry
        return entry is not None and type(entry[0]) is _tape.Variable and entry[0].is_fresh

    @_fresh_grad.setter
    def _fresh_grad(self, is_fresh: bool) -> None:
        if (entry := self._entry) is not None and type(entry[0]) is _tape.Variable:
            entry[0].is_fresh = bool(is_fresh)

    def backward(self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """`autograd.backward` from this array."""
        given = [None] if out_grad is None else _backward.as_list("out_grad", out_grad)
        _backward.backward([self], given, retain_graph, train_mode)

    # What a class with another storage overrides

    def _take_over(
        self, operator: Operator, inputs: Sequence[NDArray], out: Sequence[NDArray] | None
    ) -> _calls.Taken | None:
        """Run an operator that has this array among its `inputs` or `out`. None leaves it to run on `_tensor`."""
        return None

    def _assign(self, value: NDArray) -> None:
        """Take the contents of an array of the same shape and dtype, off the record."""
        assign(self._tensor, value._held)

    if TYPE_CHECKING:

        def __getattr__(self, operator_name: str) -> Callable[..., Any]: ...


def wrap(tensor: Tensor, ctx: Context) -> NDArray:
    """`NDArray(tensor, ctx)`, with no checks."""
    array = object.__new__(NDArray)
    array._held, array._ctx, array._entry = tensor, ctx, None
    return array


def numeric(values: Any) -> Array[Any]:
    """`values` as a numpy array, without a copy where it is one. numpy itself would read None as NaN."""
    array = np.asarray(values)
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
        return array
    if array.dtype.kind == "O" and all(isinstance(element, NUMBERS) for element in array.flat):
        return array.astype(np.float64)
    if array.dtype.kind in "SU":  # Such as the fields of a line of text.
        with contextlib.suppress(ValueError):
            return array.astype(np.float64)
    raise TypeError(f"An NDArray holds real numbers, but got {values!r:.80}.")


@functools.lru_cache(maxsize=4096)
def _shape_after(name: str, before: tuple[int, ...], /, **attributes: Any) -> tuple[int, ...]:
    return _eager.output_shapes(_eager.parse(name, attributes), [before])[0]


@functools.cache
def _cast(dtype: np.dtype[Any]) -> Operator:
    return _eager.parse("Cast", {"dtype": dtype})


def _apply(name: str, inputs: Sequence[NDArray], ctx: Context) -> NDArray:
    return _calls.invoke(_eager.plain(name), inputs, ctx)[0]


def combine(name: str, lhs: Any, rhs: Any, out: NDArray | None = None) -> NDArray:
    """Apply a broadcasting operator to two arrays, or to an array and a number, which takes the array's dtype."""
    model = lhs if isinstance(lhs, NDArray) else rhs
    inputs = [_operand(lhs, model), _operand(rhs, model)]
    return _calls.invoke(_eager.plain(name), inputs, model._ctx, None if out is None else [out])[0]


def _operand(value: Any, model: NDArray) -> NDArray:
    if isinstance(value, NDArray):
        return value
    if not (isinstance(value, NUMBERS) and isinstance(model, NDArray)):
        raise TypeError(f"Expected an NDArray or a number, not a {type(value).__name__}; convert it with mx.nd.array.")
    # A number is passed as data and not as an attribute, so that a new value compiles nothing.
    dtype = model._held.form.dtype if type(model) is NDArray else np.dtype(model.dtype)
    if dtype.kind == "f" and -_SAFE_IN_EVERY_FLOAT < value < _SAFE_IN_EVERY_FLOAT:
        return wrap(Tensor(np.array(value, dtype)), model._ctx)
    if dtype == np.bool_ and value not in (0, 1):
        raise BadValueError(f"The scalar {value} has no meaning on bool; convert the data, as in x.astype('float32').")
    return wrap(Tensor(converted(numeric(value), dtype)), model._ctx)
