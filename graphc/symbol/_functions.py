"""The functions of `mx.sym` that are not generated from an operator."""

import builtins
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc._network.declarations import checked_dtype, checked_shape, code_of
from graphc._network.node import Entry, Node, caller, stored_form
from graphc._network.reading import from_file, from_json
from graphc._ops.attributes import as_text
from graphc._ops.operator import is_annotation
from graphc._ops.slicing import split_attributes
from graphc.attribute import AttrScope
from graphc.ndarray._compressed import STORAGE_TYPES
from graphc.symbol._symbol import NUMBERS, Symbol, compose, with_scalar


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Iterable[int] | int | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A named input of a graph: data, a label or a parameter.

    `shape`, where 0 is an unknown extent, and `dtype` hold unless inference or binding is given others. `lr_mult` and
    `wd_mult` scale the optimizer's learning rate and weight decay for it, and `init` is its initializer. `attr`, and
    keywords such as `__note__`, are kept as text.
    """
    if not isinstance(name, str):
        raise TypeError(f"A variable's name must be a string, not {type(name).__name__}.")
    if stype not in (None, *STORAGE_TYPES):
        raise BadValueError(f"{name!r} has the unknown storage type {stype!r}; use one of {', '.join(STORAGE_TYPES)}.")
    for key in kwargs:
        if not is_annotation(key):
            raise BadValueError(f"var has no argument {key!r}; a note of your own needs a name like __{key}__.")
    if isinstance(shape, int):
        shape = (shape,)
    declared = {
        "__shape__": None if shape is None else checked_shape(name, shape),
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else code_of(checked_dtype(name, dtype)),
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": None if stype is None else STORAGE_TYPES.index(stype),
    }
    notes: dict[str, Any] = stored_form(AttrScope.current.get(attr))
    notes |= {key: value for key, value in declared.items() if value is not None} | kwargs
    return Symbol((Entry(Node(None, name, {key: as_text(value) for key, value in notes.items()}, (), caller()), 0),))


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: type[Symbol] = Symbol) -> Symbol:
    """One symbol with the outputs of all of `symbols`, in order. `create_fn` is its class."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise TypeError(f"Group takes a list of one or more Symbols, but got {members!r:.200}.")
    return create_fn(tuple(head for member in members for head in member._heads))


def load(fname: str | os.PathLike[str]) -> Symbol:
    """Read a graph that `Symbol.save` or any MXNet release wrote."""
    return Symbol(from_file(fname))


def load_json(json_str: str) -> Symbol:
    """Like `load`, from a file's contents."""
    if not isinstance(json_str, str | bytes):
        raise TypeError(f"load_json takes JSON text, not {type(json_str).__name__}.")
    return Symbol(from_json(json_str, "the text given to load_json"))


def zeros(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Zeros, float32 by default. An extent of 0 is deduced from the operators that use them."""
    return compose("_zeros", {"shape": shape, "dtype": dtype or "float32", **kwargs})


def ones(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Like `zeros`, with ones."""
    return compose("_ones", {"shape": shape, "dtype": dtype or "float32", **kwargs})


def full(shape: Any, val: float, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Like `zeros`, with `val`."""
    return compose("_full", {"shape": shape, "value": val, "dtype": dtype or "float32", **kwargs})


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **kwargs: Any) -> Symbol:
    """An `N` by `M` matrix with ones on diagonal `k`. It is square if `M` is 0."""
    return compose("_eye", {"N": N, "M": M, "k": k, "dtype": dtype or "float32", **kwargs})


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """Numbers from `start` up to but not including `stop`, each `repeat` times.

    With no `stop` they run from 0 to `start`, or with `infer_range`, from `start` for as long as their users need.
    """
    numbers = {"start": start, "stop": stop, "step": step, "repeat": repeat, "infer_range": infer_range}
    return compose("_arange", {**numbers, "name": name, "dtype": dtype or "float32"})


def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, name: str | None = None, dtype: Any = None
) -> Symbol:
    """`num` evenly spaced numbers from `start` to `stop`, which is left out unless `endpoint`."""
    numbers = {"start": start, "stop": stop, "num": num, "endpoint": endpoint}
    return compose("_linspace", {**numbers, "name": name, "dtype": dtype or "float32"})


def histogram(a: Symbol, bins: int | Symbol = 10, range: tuple[float, float] | None = None, **kwargs: Any) -> Symbol:
    """Two outputs: the int64 count of elements in each bin, and the bins' edges.

    `bins` is a symbol of rising edges, or a number of equal bins over `range`.
    """
    if isinstance(bins, Symbol):
        return compose("_histogram", {"data": a, "bins": bins, **kwargs})
    if range is None:
        raise BadValueError("histogram cannot see a symbol's values; give range=(low, high), or the edges as bins.")
    return compose("_histogram", {"data": a, "bin_cnt": bins, "range": range, **kwargs})


def split_v2(
    ary: Symbol, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
) -> Symbol:
    """Cut `axis` into a number of parts, the first ones longer by one if need be, or before each of some places."""
    attributes = split_attributes(indices_or_sections)
    return compose("_split_v2", {"data": ary, **attributes, "axis": axis, "squeeze_axis": squeeze_axis})


def _either_way(left: Any, right: Any, operator: str, reflected: str, on_numbers: Callable[[Any, Any], Any]) -> Any:
    if isinstance(left, NUMBERS) and isinstance(right, NUMBERS):
        return on_numbers(left, right)
    if isinstance(right, NUMBERS):
        return with_scalar(f"{operator}Scalar", left, right)
    if isinstance(left, NUMBERS):
        return with_scalar(f"{reflected}Scalar", right, left)
    return compose(operator, {"lhs": left, "rhs": right})


def maximum(left: Symbol | float, right: Symbol | float) -> Any:
    """The larger of each pair of elements. Either side may be a number; two symbols need equal shapes."""
    return _either_way(left, right, "_Maximum", "_Maximum", max)


def minimum(left: Symbol | float, right: Symbol | float) -> Any:
    """The smaller of each pair of elements. Either side may be a number; two symbols need equal shapes."""
    return _either_way(left, right, "_Minimum", "_Minimum", min)


def hypot(left: Symbol | float, right: Symbol | float) -> Any:
    """`sqrt(left**2 + right**2)`. Either side may be a number; two symbols need equal shapes."""
    return _either_way(left, right, "_Hypot", "_Hypot", math.hypot)


def pow(base: Symbol | float, exp: Symbol | float) -> Any:
    """`base ** exp`. Either side may be a number; two symbols need equal shapes."""
    return _either_way(base, exp, "_Power", "_RPower", builtins.pow)


power = pow
