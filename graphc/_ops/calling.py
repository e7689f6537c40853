"""From an operator's class to a Python function, and from a call of that function to primitives."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from graphc._ir import Value
from graphc._ops.attributes import REQUIRED, as_text
from graphc._ops.operator import REGISTRY, Lowering, Operator, attributes_of
from graphc._ops.slots import OperatorError, Shapes, Types

T = TypeVar("T")


class Call(NamedTuple, Generic[T]):
    operator: Operator
    texts: dict[str, str]
    """The attributes that were given, as graph JSON stores them."""
    inputs: list[T | None]
    """One for each of the operator's input slots; None where the call gave none."""


def make_function(
    spelling: str, invoke: Callable[[str, dict[str, Any]], T], trailing: Sequence[str], module: str
) -> Callable[..., T]:
    """The function for the operator named `spelling`, with its signature and manual.

    It returns `invoke(spelling, arguments)`, where `arguments` is a fresh dict of all that was passed, by name.
    `trailing` are the front end's own last parameters, such as "out" and "name", which `invoke` must pop.
    """
    kind = REGISTRY[spelling]
    signature = signature_of(kind, trailing)
    positional = [p.name for p in signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]

    def function(*args: Any, **kwargs: Any) -> T:
        if kind.variadic:
            arguments = {f"arg{i}": arg for i, arg in enumerate(args)}
        elif len(args) > len(positional):
            raise TypeError(f"{spelling}() takes at most {len(positional)} positional arguments, not {len(args)}")
        else:
            arguments = dict(zip(positional, args, strict=False))
        if kwargs:
            if twice := arguments.keys() & kwargs.keys():
                raise TypeError(f"{spelling}() got {twice.pop()!r} both by position and by name")
            arguments.update(kwargs)
        return invoke(spelling, arguments)

    function.__name__ = function.__qualname__ = spelling
    function.__module__, function.__doc__ = module, manual_of(kind)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def signature_of(kind: type[Operator], trailing: Sequence[str]) -> inspect.Signature:
    """MXNet's order: inputs, attributes, `trailing`. A required attribute shows None, as inputs do."""
    parameter = inspect.Parameter
    style = parameter.KEYWORD_ONLY if kind.variadic else parameter.POSITIONAL_OR_KEYWORD
    defaults = {a.name: None if a.default is REQUIRED else a.default for a in attributes_of(kind).values()}
    if kind.variadic:
        inputs = [parameter(kind.inputs[0], parameter.VAR_POSITIONAL)]
    else:
        inputs = [parameter(slot, style, default=None) for slot in kind.inputs]
    rest = [parameter(name, style, default=value) for name, value in (defaults | dict.fromkeys(trailing)).items()]
    return inspect.Signature([*inputs, *rest, parameter("kwargs", parameter.VAR_KEYWORD)])


def manual_of(kind: type[Operator]) -> str:
    """The class's docstring, followed by its slots and attributes. It is valid Markdown."""
    roles = dict.fromkeys(kind.learned, " (learned)") | dict.fromkeys(kind.auxiliary, " (auxiliary state)")
    slots = [f"`{'*' * kind.variadic}{slot}`{roles.get(slot, '')}" for slot in kind.inputs]
    lines = [inspect.cleandoc(kind.__doc__ or ""), "", f"Inputs: {', '.join(slots) or 'none'}.", ""]
    for attribute in attributes_of(kind).values():
        default = "required" if attribute.default is REQUIRED else f"default `{attribute.default!r}`"
        if kind.variadic and attribute.name == "num_args":
            default = "counted for you"
        lines.append(f"- `{attribute.name}`: {attribute.kind.description}; {default}")
    return "\n".join(lines).rstrip()


def parse_call(kind: type[Operator], arguments: Mapping[str, Any], array_type: type[T], title: str = "") -> Call[T]:
    """Sort a call's arguments into attributes and inputs, which must be of `array_type`. Errors start with `title`."""
    try:
        return _parse_call(kind, arguments, array_type)
    except OperatorError as error:
        raise OperatorError(f"{title or kind.name}: {error}.") from None


def _parse_call(kind: type[Operator], arguments: Mapping[str, Any], array_type: type[T]) -> Call[T]:
    schema = attributes_of(kind)
    given: dict[str, T] = {}
    texts: dict[str, str] = {}
    for key, value in arguments.items():
        if key in schema:
            if isinstance(value, array_type):
                raise OperatorError(f"{key} is an attribute, so it takes a plain value and no {array_type.__name__}")
            if value is not None or schema[key].kind.optional:
                texts[key] = schema[key].text_of(value)
        elif isinstance(value, array_type):
            given[key] = value
        elif value is None:
            continue
        elif key in kind.inputs or (kind.variadic and key.removeprefix("arg").isdigit()):
            unpack = "; unpack a list, as in f(*inputs)" if kind.variadic and isinstance(value, list | tuple) else ""
            raise OperatorError(f"{key} must be of type {array_type.__name__}, not {type(value).__name__}{unpack}")
        else:
            texts[key] = as_text(value)
    if kind.variadic and "num_args" in schema:
        texts.setdefault("num_args", str(len(given)))
    operator = kind.parse(texts)
    slots = operator.slots[: operator.input_count]
    for position, slot in enumerate(slots if kind.variadic else ()):  # Custom has names of its own for them.
        if slot not in given and f"arg{position}" in given:
            given[slot] = given.pop(f"arg{position}")
    inputs = [given.pop(slot, None) for slot in slots]
    for key in given:
        why = "with these attributes it takes no" if key in kind.inputs else "it has no input named"
        raise OperatorError(f"{why} {key}; its inputs are {', '.join(slots) or 'none'}")
    return Call(operator, texts, inputs)


def apply(operator: Operator, inputs: Sequence[Value | None], context: Lowering) -> list[Value]:
    """Check the inputs' shapes and dtypes, then return the operator's outputs.

    Afterwards `context.updates` has the new contents of auxiliary states, and `context.streams` says whether random
    numbers were drawn.
    """
    values = [x for x in inputs if x is not None]
    if len(values) != operator.input_count:
        missing = [slot for slot, x in zip(operator.slots, inputs, strict=False) if x is None]
        wanted = ", ".join(operator.slots[: operator.input_count])
        got = f"no {missing[0]}" if missing else len(values)
        raise OperatorError(f"{operator.name} needs the inputs {wanted}, but got {got}.")
    outputs = [None] * operator.output_count
    try:
        operator.infer_allowed_types(Types(operator.positions, [*(x.dtype for x in values), *outputs]))
        operator.infer_shapes(Shapes(operator.positions, [*(x.shape for x in values), *outputs]))
        return operator.lowered(context, values)
    except OperatorError as error:
        shown = ", ".join(f"{slot} {x.dtype} {x.shape}" for slot, x in zip(operator.slots, values, strict=False))
        raise OperatorError(f"{operator.name}: {error}.\n  inputs: {shown or 'none'}") from None
