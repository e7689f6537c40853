"""`mx.nd.X` for every registered operator, and the functions that take arrays and numbers alike."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from graphc._exceptions import BadValueError
from graphc._ops import FLUENT_METHODS, REGISTRY, make_function, parse_call
from graphc._ops.operator import attributes_of
from graphc.context import _usable
from graphc.ndarray import _calls
from graphc.ndarray._array import NUMBERS, NDArray, combine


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
        if (stype := call.texts.get("stype") or call.texts.get("forward_stype")) not in (
            None,
            "None",
            results[0].stype,
        ):
            return results[0].tostype(stype)
        return results[0] if len(results) == 1 else results
    targets = out if isinstance(out, list | tuple) else [out]
    if not all(isinstance(target, NDArray) for target in targets):
        raise TypeError(f"{spelling}: out must be an NDArray or a list of them.")
    _calls.invoke(call.operator, inputs, ctx, targets)
    return out


@functools.cache
def function_for(spelling: str) -> Callable[..., Any]:
    return make_function(spelling, _invoke, ("out", "name"), "graphc.ndarray")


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
