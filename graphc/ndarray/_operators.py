"""`mx.nd.X` for every registered operator, and the functions that take arrays and numbers alike."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ops import FLUENT_METHODS, REGISTRY, Operator, OperatorError, make_function, parse_call
from graphc._ops.custom import Custom
from graphc._ops.operator import attributes_of
from graphc.context import _usable
from graphc.ndarray import _calls
from graphc.ndarray._array import NUMBERS, NDArray, combine

_FORMS_KEPT = 1024
_EXACT = frozenset({int, str, type(None)})
_WRITTEN_OUT = (tuple, bool, float, list, type, np.generic, np.dtype)  # Compared as text, since 1 == 1.0 == True.
_OTHER: Any = object()


def _invoke(spelling: str, arguments: dict[str, Any]) -> Any:
    out, _ = arguments.pop("out", None), arguments.pop("name", None)  # Only a symbol has a use for a name.
    kind = REGISTRY[spelling]
    if kind.deduces_shape and isinstance(out, NDArray):
        for name in {"shape", "dtype"} & attributes_of(kind).keys():
            if arguments.get(name) is None:
                arguments[name] = getattr(out, name)
    call = parse_call(kind, arguments, NDArray)
    if (position := call.operator.positions.get("out", len(call.inputs))) < len(call.inputs):
        call.inputs[position] = out if isinstance(out, NDArray) else None  # It adds to what `out` holds.
    inputs = [array for array in call.inputs if array is not None]
    if len(inputs) < len(call.inputs):
        missing = [slot for slot, array in zip(call.operator.slots, call.inputs, strict=False) if array is None]
        raise BadValueError(f"{spelling} is missing the inputs {', '.join(missing)}; mx.nd does not create them.")
    ctx = inputs[0].context if inputs else _usable(arguments.get("ctx"))
    if out is None:
        results = _calls.invoke(call.operator, inputs, ctx)
        if (stype := _storage_asked_for(call.texts)) not in (None, results[0].stype):
            return results[0].tostype(stype)
        return results[0] if len(results) == 1 else results
    targets = out if isinstance(out, list | tuple) else [out]
    if not all(isinstance(target, NDArray) for target in targets):
        raise TypeError(f"{spelling}: out must be an NDArray or a list of them.")
    _calls.invoke(call.operator, inputs, ctx, targets)
    return out


def _storage_asked_for(texts: Mapping[str, str]) -> Any:
    stype = texts.get("stype") or texts.get("forward_stype")
    return None if stype == "None" else stype


class _Place(NamedTuple):
    """Stands for the array at this position among those that a call was given."""

    position: int


def _parse_form(spelling: str, arguments: dict[str, Any]) -> tuple[Operator, list[int]] | None:
    """The operator and where its inputs are, or None if calls of this form need all of `_invoke`."""
    try:
        call = parse_call(REGISTRY[spelling], arguments, _Place)
    except OperatorError:
        return None
    places = [place.position for place in call.inputs if place is not None]
    is_plain = not ({"out", "name"} & arguments.keys() or _storage_asked_for(call.texts))
    return (call.operator, places) if is_plain and 0 < len(places) == len(call.inputs) else None


@functools.cache
def function_for(spelling: str) -> Callable[..., Any]:
    """Parsing costs more than a small call, so it is done once for each form: all arguments but the arrays."""
    general = make_function(spelling, _invoke, ("out", "name"), "graphc.ndarray")
    kind = REGISTRY[spelling]
    if kind is Custom or kind.deduces_shape or "out" in kind.inputs:
        return general
    parse_form = make_function(spelling, _parse_form, ("out", "name"), "graphc.ndarray")
    forms: dict[tuple[Any, ...], tuple[Operator, list[int]] | None] = {}

    @functools.wraps(general)
    def function(*args: Any, out: Any = None, name: Any = None, **kwargs: Any) -> Any:
        arrays: list[NDArray] = []
        parts: list[Any] = [*kwargs]
        for value in (*args, *kwargs.values()):
            if isinstance(value, NDArray):
                arrays.append(value)
                parts.append(NDArray)
            elif type(value) in _EXACT:
                parts.append(value)
            else:
                parts.append((repr(value),) if isinstance(value, _WRITTEN_OUT) else _OTHER)
        key = len(args), *parts
        if (form := forms.get(key, _OTHER)) is _OTHER:
            if len(forms) >= _FORMS_KEPT:
                forms.clear()
            places = map(_Place, itertools.count())
            given = [next(places) if isinstance(x, NDArray) else x for x in (*args, *kwargs.values())]
            named = dict(zip(kwargs, given[len(args) :], strict=True))
            form = forms[key] = None if _OTHER in parts else parse_form(*given[: len(args)], **named)
        if form is None or not (out is None or isinstance(out, NDArray)):
            return general(*args, **kwargs) if out is None else general(*args, **kwargs, out=out)
        inputs = [arrays[position] for position in form[1]]
        results = _calls.invoke(form[0], inputs, inputs[0]._ctx, None if out is None else [out])
        return results[0] if len(results) == 1 else results

    return function


def _add_methods() -> None:
    for spelling in FLUENT_METHODS:
        if not hasattr(NDArray, spelling):
            setattr(NDArray, spelling, _LazyMethod(spelling))


class _LazyMethod:
    """Builds an operator's function on first use, because reading every schema would slow the import."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __get__(self, array: NDArray | None, owner: type | None = None) -> Any:
        return function_for(self.spelling).__get__(array, owner)


_add_methods()


def _mixed(name: str, spelling: str, on_numbers: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def function(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, NUMBERS) and isinstance(rhs, NUMBERS):
            result = on_numbers(lhs, rhs)
            return int(result) if isinstance(result, bool) else result
        if isinstance(lhs, NUMBERS) and name in ("maximum", "minimum"):  # In a tie, the left side gets the gradient.
            lhs, rhs = rhs, lhs
        return combine(spelling, lhs, rhs)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "graphc.ndarray"
    function.__doc__ = f"`{spelling}`, where either side may also be a number."
    return function


add = _mixed("add", "broadcast_add", operator.add)
subtract = _mixed("subtract", "broadcast_sub", operator.sub)
multiply = _mixed("multiply", "broadcast_mul", operator.mul)
divide = true_divide = _mixed("divide", "broadcast_div", operator.truediv)
modulo = _mixed("modulo", "broadcast_mod", operator.mod)
maximum = _mixed("maximum", "broadcast_maximum", max)
minimum = _mixed("minimum", "broadcast_minimum", min)
equal = _mixed("equal", "broadcast_equal", operator.eq)
not_equal = _mixed("not_equal", "broadcast_not_equal", operator.ne)
greater = _mixed("greater", "broadcast_greater", operator.gt)
greater_equal = _mixed("greater_equal", "broadcast_greater_equal", operator.ge)
lesser = _mixed("lesser", "broadcast_lesser", operator.lt)
lesser_equal = _mixed("lesser_equal", "broadcast_lesser_equal", operator.le)


def power(base: Any, exp: Any) -> Any:
    """`broadcast_power`, where either side may also be a number."""
    return base**exp


logical_and = _mixed("logical_and", "broadcast_logical_and", lambda a, b: bool(a and b))
logical_or = _mixed("logical_or", "broadcast_logical_or", lambda a, b: bool(a or b))
logical_xor = _mixed("logical_xor", "broadcast_logical_xor", lambda a, b: bool(a) != bool(b))
