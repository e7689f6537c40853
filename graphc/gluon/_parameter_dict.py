"""Parameters by name, and loading them from files."""

import os
from collections import OrderedDict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeAlias

import numpy as np

from graphc import initializer
from graphc import ndarray as nd
from graphc._exceptions import BadValueError
from graphc._network.arrays import listing
from graphc.context import Context
from graphc.gluon._errors import MismatchError
from graphc.gluon._parameter import DEFAULT_INIT, Constant, Contexts, Parameter
from graphc.ndarray import NDArray
from graphc.ndarray._format import without_role

File: TypeAlias = str | os.PathLike[str]

_PRIVATE_SETTINGS = ("allow_deferred_init", "differentiable", "stype", "grad_stype")


class ParameterDict:
    """Parameters by their full names, each of which starts with `prefix`. `get` looks in `shared` before it creates."""

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: OrderedDict[str, Parameter] = OrderedDict()

    def __repr__(self) -> str:
        lines = "\n".join(f"  {parameter}" for parameter in self.values())
        return f"{self._prefix + ' ' if self._prefix else ''}(\n{lines}\n)"

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    @property
    def prefix(self) -> str:
        return self._prefix

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`, made from `kwargs` if it is new. One that exists must agree with them."""
        name = self._prefix + name
        if (parameter := self._find(name)) is None:
            parameter = self._params[name] = Parameter(name, **kwargs)
            return parameter
        for key, wanted in kwargs.items():
            if wanted is None or key in _PRIVATE_SETTINGS:
                continue
            existing = getattr(parameter, key, None)
            if existing is None or key == "shape":
                setattr(parameter, key, wanted)
            elif not _agree(key, existing, wanted):
                raise MismatchError(f"Cannot share the parameter {name!r}: its {key} is {existing!r}, not {wanted!r}.")
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Constant:
        """The constant `prefix + name`, made from `value` if it is new."""
        name = self._prefix + name
        if (constant := self._find(name)) is None:
            if value is None:
                raise KeyError(f"There is no constant {name!r}; give a value to make one.")
            constant = self._params[name] = Constant(name, value)
        elif not isinstance(constant, Constant):
            raise MismatchError(f"{name!r} is a parameter already, so it cannot be a constant.")
        elif value is not None and not np.array_equal(
            np.asarray(value, constant.value.dtype), constant.value.asnumpy()
        ):
            raise MismatchError(f"The constant {name!r} exists already, with another value.")
        return constant

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise MismatchError(f"Two different parameters are named {name!r}; give their blocks other prefixes.")
        self._params.update(other.items())

    # All at once

    def initialize(
        self, init: Any = DEFAULT_INIT, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Fill each parameter by its own initializer, or else by `init`. `verbose` logs each one."""
        if verbose and isinstance(init, initializer.Initializer | str):
            init = initializer.create(init).set_verbosity(True)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The contexts that any of the parameters is on."""
        return list(dict.fromkeys(ctx for parameter in self.values() for ctx in parameter.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute of every parameter, such as "grad_req" or "lr_mult"."""
        for parameter in self.values():
            setattr(parameter, name, value)

    # Files

    def save(self, filename: File, strip_prefix: str = "") -> None:
        """Write the values under the parameters' full names, less `strip_prefix`."""
        for name in self._params:
            if not name.startswith(strip_prefix):
                raise BadValueError(f"Cannot strip {strip_prefix!r} from the name of the parameter {name!r}.")
        nd.save(filename, {name.removeprefix(strip_prefix): parameter._reduce() for name, parameter in self.items()})

    def load(
        self,
        filename: File,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read what `save` or `export` wrote. After an error, no parameter has changed.

        With `cast_dtype`, dtypes may differ: `dtype_source` says whether the "current" or the "saved" one stays.
        """
        arrays = read_named(filename)
        self.load_dict(arrays, ctx, allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: File | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Like `load`, from a dict of arrays. `filename` is for error messages."""
        arrays = {restore_prefix + without_role(name): array for name, array in param_dict.items()}
        load_into(self._params, arrays, filename, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)


def _agree(key: str, existing: Any, wanted: Any) -> bool:
    if key == "dtype":
        return bool(np.dtype(existing) == np.dtype(wanted))
    if key == "init" and all(isinstance(init, initializer.Initializer) for init in (existing, wanted)):
        return existing is wanted or bool(existing.dumps() == wanted.dumps())
    return bool(existing == wanted)


def read_named(filename: File) -> dict[str, NDArray]:
    arrays = nd.load(filename)
    if isinstance(arrays, list) and arrays:
        raise MismatchError(f"Cannot load {os.fspath(filename)}: its arrays have no names. Read it with mx.nd.load.")
    return dict(arrays) if isinstance(arrays, dict) else {}


def load_into(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    filename: File | None,
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Check everything, then give each parameter the array of its name. One name of a shared parameter is enough."""
    failure = f"Cannot load {'the parameters' if filename is None else os.fspath(filename)}"
    pairs = [(parameters[name], array) for name, array in arrays.items() if name in parameters]
    served = {parameter for parameter, _ in pairs}
    missing = [name for name, parameter in parameters.items() if parameter not in served]
    extra = [name for name in arrays if name not in parameters]
    if missing and not allow_missing:
        others = f", and has {listing(extra)} instead" if extra else ""
        raise MismatchError(
            f"{failure}: it is missing {listing(missing)}{others}. Check that the network is the one that was saved, "
            "or pass allow_missing=True."
        )
    if extra and not ignore_extra:
        raise MismatchError(
            f"{failure}: the network has no {listing(extra)}. Pass ignore_extra=True to skip such names."
        )
    try:
        for parameter, array in pairs:
            parameter._check_load(array, ctx, cast_dtype, dtype_source)
    except MismatchError as error:
        raise MismatchError(f"{failure}: {error}") from None
    for parameter, array in pairs:
        parameter._load_init(array, ctx, cast_dtype, dtype_source)
