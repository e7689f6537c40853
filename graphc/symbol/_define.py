"""Making an operator from a function on symbols."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphc import ndarray, symbol
from graphc._exceptions import BadValueError
from graphc._network.arrays import listing
from graphc._network.defined import Defined, Traced
from graphc._network.node import depth_first
from graphc._network.subgraph import Subgraph
from graphc._ops import REGISTRY, OperatorError
from graphc._ops.attributes import kind_of
from graphc._ops.operator import attributes_of
from graphc.name import NameManager
from graphc.symbol._functions import Group, var
from graphc.symbol._symbol import Symbol

Function = Callable[..., Any]

_RESERVED = ("name", "attr", "out", "kwargs", "output")


def define(name: str, *, gradient: Function | None = None) -> Callable[[Function], Function]:
    """Decorate a function on symbols, to make it the operator `mx.sym.NAME` and `mx.nd.NAME`.

    Its positional parameters without a default are the inputs, and the others are attributes, typed by their annotation
    or their default. It returns a symbol or a list of them. The operator is compiled and fused like a built-in one.

    Its gradient is derived, unless `gradient(grad, output, *inputs, **attributes)` gives a symbol, or None, for each
    input. With several outputs, `grad` and `output` are groups. The decorator's result takes symbols or arrays.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise BadValueError(f'define takes a name that is an identifier, as in define("swish"), not {name!r}.')

    def decorate(function: Function) -> Function:
        inputs, annotations, defaults = _parameters(name, function)
        _make_room(name, inputs, list(annotations))
        members = {
            "__doc__": function.__doc__ or f"Defined in {function.__module__}.",
            # The underscore keeps an attribute apart from the members of the class.
            "__annotations__": {f"{key}_": annotation for key, annotation in annotations.items()},
            **{f"{key}_": default for key, default in defaults.items()},
            "inputs": inputs,
            "trace": staticmethod(functools.partial(_trace, function, gradient, inputs)),
        }
        type(name, (Defined,), members, name=name)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            is_eager = any(isinstance(x, ndarray.NDArray) for x in (*args, *kwargs.values()))
            return getattr(ndarray if is_eager else symbol, name)(*args, **kwargs)

        return call

    return decorate


def _parameters(name: str, function: Function) -> tuple[tuple[str, ...], dict[str, Any], dict[str, Any]]:
    """The inputs, the types of the attributes, and their defaults."""
    inputs, annotations, defaults = [], {}, {}
    for key, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or key in _RESERVED:
            raise BadValueError(
                f"{name} cannot have the parameter {parameter}; name each, and not {listing(_RESERVED)}."
            )
        if parameter.default is not parameter.empty:
            defaults[key] = parameter.default
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            inputs.append(key)
            continue
        annotations[key] = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
        try:
            kind_of(annotations[key])
        except TypeError:
            raise BadValueError(
                f"The attribute {key!r} of {name} needs an annotation: int, float, bool, str, a Literal, "
                "tuple[X, ...] or X | None."
            ) from None
    return tuple(inputs), annotations, defaults


def _make_room(name: str, inputs: tuple[str, ...], attributes: list[str]) -> None:
    """A notebook's cell may run twice. The functions that were made for the name stay, so their parameters must too."""
    if (old := REGISTRY.get(name)) is not None and issubclass(old, Defined):
        if (old.inputs, list(attributes_of(old))) != (inputs, attributes):
            raise BadValueError(f"{name} is already defined with other parameters; choose another name.")
        del REGISTRY[name]
    elif old is not None or hasattr(symbol, name) or hasattr(ndarray, name):
        raise BadValueError(f"graphc already has {name!r}; choose another name.")


def _trace(
    function: Function, gradient: Function | None, slots: Sequence[str], attributes: Mapping[str, Any]
) -> Traced:
    with NameManager():  # The user's layers keep their numbers.
        inputs = [var(slot) for slot in slots]
        outputs = _as_list(function(*inputs, **attributes))
        forward = _closed(outputs, inputs, "its function")
        if gradient is None:
            return Traced(forward)
        grads, results = ([var(f"{role} {i}") for i in range(len(outputs))] for role in ("gradient", "output"))
        found = _as_list(gradient(Group(grads), Group(results), *inputs, **attributes))
    if len(found) != len(inputs):
        raise OperatorError(f"its gradient must give a symbol or None for each of {listing(slots)}, not {len(found)}")
    given = {i: grad for i, grad in enumerate(found) if grad is not None}
    return Traced(forward, _closed([*given.values()], [*grads, *results, *inputs], "its gradient"), list(given))


def _as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple | Symbol) else [result]


def _closed(outputs: Sequence[Any], inputs: Sequence[Symbol], what: str) -> Subgraph:
    if not outputs or not all(isinstance(x, Symbol) and len(x) == 1 for x in outputs):
        raise OperatorError(f"{what} must return one or more symbols, but gave {outputs!r:.200}")
    heads, variables = Group(outputs)._heads, [x._heads[0].node for x in inputs]
    if free := [node.name for node in depth_first(heads) if node.operator is None and node not in variables]:
        raise OperatorError(f"{what} uses the variables {listing(free)}; make each a parameter of the function")
    return Subgraph(heads, variables)
