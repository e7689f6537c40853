"""A block's weights: their values on each context, their gradients, and initialization that waits for a shape."""

import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphc import autograd, initializer
from graphc import ndarray as nd
from graphc import symbol as sym
from graphc._exceptions import BadValueError
from graphc._ir.dtypes import dtype_of
from graphc.base import MXNetError
from graphc.context import Context, _usable, cpu, current_context
from graphc.gluon._errors import DeferredInitializationError, MismatchError, require_choice
from graphc.ndarray import NDArray
from graphc.symbol import Symbol

Contexts: TypeAlias = Context | Sequence[Context] | None
Shape: TypeAlias = tuple[int, ...]

DEFAULT_INIT = initializer.Uniform()
_STORAGE_TYPES = ("default", "row_sparse", "csr")


class _Deferred(NamedTuple):
    init: Any
    contexts: list[Context]
    default_init: Any
    data: NDArray | None = None


def as_contexts(ctx: Contexts) -> list[Context]:
    return [_usable(one) for one in (ctx if isinstance(ctx, Sequence) else [ctx])]


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether a shape has a rank and all its extents."""
    return shape is not None and len(shape) > 0 and all(extent > 0 for extent in shape)


def _as_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    return (int(shape),) if isinstance(shape, numbers.Integral) else tuple(map(int, shape))


def merged_shape(old: Shape | None, new: Shape) -> Shape | None:
    """The shape that says all that both say, or None if they contradict each other."""
    if old is None:
        return new
    if len(old) != len(new) or any(a > 0 and b > 0 and a != b for a, b in zip(old, new, strict=True)):
        return None
    return tuple(map(max, old, new))


class Parameter:
    """An array that training changes, with its gradient. It holds no values until `initialize` or a load.

    An extent of 0 in `shape` is unknown; with `allow_deferred_init` the first batch decides it. `grad_req` is "write",
    "add" or "null". `init` overrides the initializer of the whole network.
    """

    _on_init: "Callable[[Parameter], None] | None" = None
    """Called when an initializer has filled it."""

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: Any = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        require_choice(f"The stype of {name!r}", stype, *_STORAGE_TYPES)
        require_choice(f"The grad_stype of {name!r}", grad_stype, *_STORAGE_TYPES)
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape, self._dtype, self._stype, self._grad_stype = _as_shape(shape), dtype, stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._data: list[NDArray] | None = None
        self._grad: list[NDArray] | None = None
        self._deferred_init: _Deferred | None = None
        self._var: Symbol | None = None
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_var": None, "_on_init": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._data is not None and self._grad is not None:
            autograd.mark_variables(self._data, self._grad, self._grad_req)

    # Description

    @property
    def grad_req(self) -> str:
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        require_choice(f"The grad_req of {self.name!r}", req, "write", "add", "null")
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data is not None:
                self._hold([array.detach() for array in self._data])

    @property
    def dtype(self) -> Any:
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Shape | None:
        """Assigning to it can only fill in unknown extents."""
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        if (new := _as_shape(shape)) is not None:
            self._shape = self._with_shape(new)

    def _with_shape(self, shape: Shape) -> Shape:
        if (merged := merged_shape(self._shape, shape)) is None:
            raise MismatchError(f"The parameter {self.name!r} has shape {self._shape}, which does not fit {shape}.")
        return merged

    def var(self) -> Symbol:
        """The variable that stands for this parameter in a graph."""
        if self._var is None:
            self._var = sym.var(
                self.name, None, self._shape, self.lr_mult, self.wd_mult, self._dtype, self._init_text(), self._stype
            )
        return self._var

    def _init_text(self) -> str | None:
        try:
            return self.init if self.init is None or isinstance(self.init, str) else str(self.init.dumps())
        except (AttributeError, TypeError):  # Any callable fills a parameter, but not all can be put in a graph.
            return None

    # First values

    def initialize(
        self, init: Any = None, ctx: Contexts = None, default_init: Any = DEFAULT_INIT, force_reinit: bool = False
    ) -> None:
        """Fill the parameter by `init`, or else its own initializer, or else `default_init`, on each context."""
        for chosen in init, self.init, default_init:
            if isinstance(chosen, type):
                raise TypeError(f"{self.name!r} needs an initializer and not its class; write {chosen.__name__}().")
        if self._data is not None and not force_reinit:
            message = f"The parameter {self.name!r} keeps the values that it has; pass force_reinit=True for new ones."
            warnings.warn(message, stacklevel=2)
            return
        if not (shape_is_known(self._shape) or self._allow_deferred_init):
            raise BadValueError(
                f"Cannot initialize {self.name!r}: its shape {self._shape} is incomplete. "
                "Give the whole shape, or allow_deferred_init=True."
            )
        self._deferred_init = _Deferred(self.init if init is None else init, as_contexts(ctx), default_init)
        self._data = self._grad = None
        if shape_is_known(self._shape):
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        if self._deferred_init is None:
            return
        own, contexts, default, data = self._deferred_init
        if data is None:
            if self._shape is None or not shape_is_known(self._shape):
                raise BadValueError(
                    f"Cannot initialize {self.name!r}: the inputs leave its shape at {self._shape}. Give in_units, "
                    "in_channels or the whole shape when you make its layer, or define infer_shape in your block."
                )
            with autograd.pause():
                data = nd.zeros(self._shape, cpu(), self._dtype)
                self._fill(data, own, default)
        self._place(data, contexts)
        if self._on_init is not None:
            self._on_init(self)

    def _fill(self, array: NDArray, own: Any, default: Any) -> None:
        chosen = default if own is None else own
        if callable(chosen) and not isinstance(chosen, initializer.Initializer):  # Such as Mixed and Load.
            chosen(initializer.InitDesc(self.name), array)
            return
        # Unlike a Module, Gluon does not go by the name's ending: `chosen` fills the array whatever it is called.
        attributes: dict[str, Any] = {"__init__": chosen}
        driver = default if isinstance(default, initializer.Initializer | str) else chosen
        initializer.create(driver)(initializer.InitDesc(self.name, attributes), array)

    def _place(self, data: NDArray, contexts: Sequence[Context]) -> None:
        with autograd.pause():
            data = data.astype(self._dtype, copy=False)
            data = data if data.stype == self._stype else data.tostype(self._stype)
            self._hold([data.copyto(ctx) for ctx in contexts])

    def _hold(self, arrays: list[NDArray]) -> None:
        """Take `arrays` as the values, and give each a gradient of zeros."""
        self._data, self._grad, self._deferred_init = arrays, None, None
        if self._grad_req != "null":
            self._grad = [nd.zeros(x.shape, x.context, x.dtype, stype=self._grad_stype) for x in arrays]
            autograd.mark_variables(arrays, self._grad, self._grad_req)

    def _check_load(self, data: NDArray, ctx: Contexts, cast_dtype: bool, dtype_source: str) -> None:
        require_choice("dtype_source", dtype_source, "current", "saved")
        if self._shape and merged_shape(self._shape, data.shape) is None:
            raise MismatchError(f"{self.name!r} has shape {self._shape}, but the saved array has {data.shape}.")
        if not cast_dtype and dtype_of(self._dtype) != data.dtype:
            raise MismatchError(
                f"{self.name!r} is {dtype_of(self._dtype)}, but the saved array is {np.dtype(data.dtype)}; "
                "pass cast_dtype=True to convert it."
            )
        wanted = as_contexts(ctx)
        if ctx is not None and (self._data or self._deferred_init) and set(wanted) != set(self.list_ctx()):
            raise MismatchError(f"{self.name!r} is on {self.list_ctx()} and not on {wanted}; move it with reset_ctx.")

    def _load_init(self, data: NDArray, ctx: Contexts, cast_dtype: bool = False, dtype_source: str = "current") -> None:
        """Take values from a file, whether or not the parameter was initialized. Scripts call it by this name."""
        self._check_load(data, ctx, cast_dtype, dtype_source)
        self._shape = data.shape
        if dtype_source == "saved" and dtype_of(self._dtype) != data.dtype:
            self.cast(data.dtype)
        if self._data is not None:
            self.set_data(data)
        else:
            self._place(data, self._deferred_init.contexts if self._deferred_init else as_contexts(ctx))

    def set_data(self, data: Any) -> None:
        """Copy `data` into the parameter, on every context."""
        if self._data is None and self._deferred_init is None:
            raise self._missing_values()
        data = data if isinstance(data, NDArray) else nd.array(data, dtype=self._dtype)
        self.shape = data.shape
        with autograd.pause():
            if self._deferred_init is not None:
                self._deferred_init = self._deferred_init._replace(data=data.copy())
            for array in self._data or ():
                data.copyto(array)

    # Values

    def _missing_values(self) -> MXNetError:
        if self._deferred_init is not None:
            return DeferredInitializationError(
                f"The parameter {self.name!r} has no values yet: its shape {self._shape} waits for the first batch. "
                "Call the network on data first, or give in_units or in_channels when you make the layer."
            )
        return MXNetError(
            f"The parameter {self.name!r} has not been initialized. Call initialize() or load_parameters() on the "
            "network; a block that is kept only in a list or dict is not part of it until register_child."
        )

    def _arrays(self) -> list[NDArray]:
        if self._data is None:
            raise self._missing_values()
        return self._data

    def _array(self, ctx: Context | None) -> NDArray:
        """`data`, whatever the storage type. Every call of every layer comes through here."""
        if (arrays := self._data) is not None and arrays[0]._ctx is ctx:
            return arrays[0]
        return self._on(self._arrays(), ctx)

    def _on(self, arrays: list[NDArray], ctx: Context | None) -> NDArray:
        if ctx is None and len(arrays) == 1:
            return arrays[0]
        ctx = ctx or current_context()
        for array in arrays:
            if array.context is ctx or array.context == ctx:
                return array
        raise MXNetError(
            f"The parameter {self.name!r} is on {self.list_ctx()} and not on {ctx}; move it with reset_ctx, or move "
            "the data with as_in_context."
        )

    def data(self, ctx: Context | None = None) -> NDArray:
        """The values on one context: the array itself and not a copy."""
        return self._array(ctx) if self._stype == "default" else self._on(self.list_data(), ctx)

    def list_data(self) -> list[NDArray]:
        """The values on each context, in the order of `list_ctx`."""
        if self._stype == "row_sparse":
            raise MXNetError(f"The parameter {self.name!r} is row-sparse; ask for rows with row_sparse_data.")
        return list(self._arrays())

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """Those rows of a row-sparse parameter, on the context of `row_id`."""
        return self._rows(self._array(row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """Like `row_sparse_data`, for each context."""
        return [self._rows(array, row_id) for array in self._arrays()]

    def _rows(self, array: Any, row_id: NDArray) -> NDArray:
        if self._stype != "row_sparse":
            raise MXNetError(f"The parameter {self.name!r} is not row-sparse; use data().")
        rows: NDArray = array.retain(nd.array(np.unique(row_id.asnumpy()), array.context, np.int64))
        return rows

    def grad(self, ctx: Context | None = None) -> NDArray:
        """The gradient on one context."""
        return self._on(self.list_grad(), ctx)

    def list_grad(self) -> list[NDArray]:
        """The gradient on each context."""
        self._arrays()
        if self._grad is None:
            raise MXNetError(f"The parameter {self.name!r} has no gradient, because its grad_req is 'null'.")
        return list(self._grad)

    def list_ctx(self) -> list[Context]:
        """The contexts that the parameter is on, or will be on once its shape is known."""
        return list(self._deferred_init.contexts) if self._deferred_init else [x.context for x in self._arrays()]

    def _reduce(self) -> NDArray:
        """A copy on the CPU of the mean over the contexts. Scripts call it by this name."""
        first, *others = self._arrays()
        with autograd.pause():
            if not others or self._stype != "default":
                return first.copyto(cpu())
            # Summing the differences gives equal copies back exactly, in any dtype.
            first = first.copyto(cpu())
            return first + sum(other.copyto(cpu()) - first for other in others) / (1 + len(others))

    # Changes

    def zero_grad(self) -> None:
        """Set the gradient to 0, as `grad_req="add"` needs between updates."""
        with autograd.pause():
            for grad in self._grad or ():
                if grad.stype == "default":
                    grad[...] = 0
                else:
                    nd.zeros(grad.shape, grad.context, grad.dtype, stype=grad.stype).copyto(grad)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameter to other contexts."""
        if self._deferred_init is not None:
            self._deferred_init = self._deferred_init._replace(contexts=as_contexts(ctx))
        elif self._data is None:
            raise BadValueError(f"Cannot move {self.name!r}, which has not been initialized; use initialize(ctx=...).")
        else:
            self._place(self._reduce(), as_contexts(ctx))

    def cast(self, dtype: Any) -> None:
        """Convert the values and the gradient to another dtype."""
        dtype_of(dtype)  # Refuses what is no dtype, before anything changes.
        self._dtype, self._var = dtype, None
        if self._data is None:
            return
        with autograd.pause():
            old = self._grad or ()
            self._hold([array.astype(dtype) for array in self._data])
            for source, grad in zip(old, self._grad or (), strict=True):
                source.astype(dtype).copyto(grad)


class Constant(Parameter):
    """A parameter that training never changes. `value` is an array or nested lists."""

    def __init__(self, name: str, value: Any) -> None:
        self.value = value if isinstance(value, NDArray) else nd.array(value)
        super().__init__(name, "null", self.value.shape, self.value.dtype, differentiable=False)

    def __repr__(self) -> str:
        return f"Constant {self.name} (shape={self.shape}, dtype={self.dtype})"

    def _fill(self, array: NDArray, own: Any, default: Any) -> None:
        if own is None:
            self.value.copyto(array)
        else:
            super()._fill(array, own, default)
