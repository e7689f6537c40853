"""Operators of your own: `define` composes one from others and compiles it, and `CustomOp` runs any Python."""

from typing import NamedTuple

from graphc._exceptions import BadValueError
from graphc._ops import REGISTRY
from graphc._ops.attributes import REQUIRED
from graphc._ops.operator import attributes_of, suggest
from graphc.operator._custom import CustomOp, CustomOpProp, register
from graphc.operator._early import NDArrayOp, NumpyOp, PythonOp
from graphc.symbol._define import define

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "NDArrayOp",
    "NumpyOp",
    "OperatorArguments",
    "PythonOp",
    "define",
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]


class OperatorArguments(NamedTuple):
    """How many inputs and attributes an operator has, their names, and a description of each."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The names and aliases of all operators."""
    return list(REGISTRY)


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """An operator's inputs, and then its attributes."""
    if op_name not in REGISTRY:
        raise BadValueError(f"There is no operator named {op_name!r}{suggest(op_name, REGISTRY)}.")
    kind = REGISTRY[op_name]
    types = dict.fromkeys(kind.inputs, "NDArray-or-Symbol" + "[]" * kind.variadic)
    for name, attribute in attributes_of(kind).items():
        need = "required" if attribute.default is REQUIRED else f"optional, default={attribute.default!r}"
        types[name] = f"{attribute.kind.description}, {need}"
    return OperatorArguments(len(types), list(types), list(types.values()))
