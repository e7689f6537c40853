"""From the record of calls to a symbol that computes the same."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from graphc._exceptions import UnsupportedError
from graphc._ops import Operator
from graphc._ops.custom import Custom
from graphc._ops.operator import attributes_of
from graphc.base import MXNetError
from graphc.ndarray import NDArray
from graphc.ndarray._backward import reach
from graphc.ndarray._cached import Networked
from graphc.ndarray._computation import Applied, Reshaped
from graphc.ndarray._indexing import Sliced
from graphc.ndarray._positions import Picked
from graphc.ndarray._tape import Call, Stated
from graphc.symbol import Symbol, var
from graphc.symbol._symbol import compose, with_scalar
from graphc_runtime import Tensor

# The operator for a number on the right, and for one on the left.
_WITH_SCALAR = {
    **{name: (name, name) for name in ("mul", "maximum", "minimum", "equal", "not_equal")},
    **{name: (name, name) for name in ("logical_and", "logical_or", "logical_xor")},
    **{name: (name, f"r{name}") for name in ("div", "mod", "power")},
    "add": ("plus", "plus"),
    "sub": ("minus", "rminus"),
    **{f"greater{end}": (f"greater{end}", f"lesser{end}") for end in ("", "_equal")},
    **{f"lesser{end}": (f"lesser{end}", f"greater{end}") for end in ("", "_equal")},
}


def symbol_of(array: NDArray) -> Symbol:
    if array._entry is None:
        raise MXNetError("This array was not recorded, so it has no symbol. Compute it inside `autograd.record()`.")
    variables: dict[Hashable, Symbol] = {}
    made: dict[Hashable, Symbol] = {}

    def symbol_for(source: Hashable) -> Symbol:
        if source in made:
            return made[source]
        return variables.setdefault(source, var(f"var{len(variables)}"))

    for node in reversed(reach([array._entry])[0]):
        if isinstance(node, Stated):
            raise UnsupportedError(f"{node.name} has its gradient in Python, so no symbol can stand for it.")
        if isinstance(node, Call):
            sources = [source or tensor for source, tensor in zip(node.sources, node.tensors, strict=False)]
            computation = node.plan.computation
            if isinstance(computation, Applied) and (number := _scalar_form(computation.operator, sources)):
                result = with_scalar(number[0], symbol_for(number[1]), number[2])
            else:
                result = _symbolic(node, sources, symbol_for)
            made |= {(node, i): output for i, output in enumerate(result)}
    return symbol_for(array._entry)


def _scalar_form(operator: Operator, sources: Sequence[Any]) -> tuple[str, Any, float] | None:
    for side, name in zip((1, 0), _WITH_SCALAR.get(operator.name.removeprefix("broadcast_"), ()), strict=False):
        if isinstance(sources[side], Tensor) and not sources[side].array.ndim:
            return f"_{name}_scalar", sources[1 - side], sources[side].array.item()
    return None


def _symbolic(node: Call, sources: Sequence[Any], symbol_for: Any) -> Symbol:
    computation = node.plan.computation
    if isinstance(computation, Applied):
        operator: Operator = getattr(computation.operator, "whole", computation.operator)
        inputs = zip(operator.slots[: operator.input_count], map(symbol_for, sources), strict=False)
        return compose(operator.name, _attributes(operator) | dict(inputs))
    if isinstance(computation, Networked):
        network = computation.network
        return Symbol(network.heads)(**dict(zip(network.variables, map(symbol_for, sources), strict=False)))
    if not isinstance(computation, Reshaped | Sliced | Picked):
        raise UnsupportedError(f"The record includes {computation.name}, for which there is no symbol.")
    data: Symbol = symbol_for(sources[0])
    if isinstance(computation, Picked):
        return compose(
            "take", {"a": compose("Reshape", {"data": data, "shape": (-1,)}), "indices": symbol_for(sources[1])}
        )
    if isinstance(computation, Sliced):
        begin, end, step = zip(
            *((x.start, None if x.stop < 0 else x.stop, x.step) for x in computation.ranges), strict=True
        )
        data = compose("slice", {"data": data, "begin": begin, "end": end, "step": step})
    return compose("Reshape", {"data": data, "shape": computation.shape})


def _attributes(operator: Operator) -> dict[str, Any]:
    if isinstance(operator, Custom):
        return {"op_type": operator.op_type, **operator.settings}
    given = ((attribute, getattr(operator, attribute.field)) for attribute in attributes_of(type(operator)).values())
    return {attribute.name: value for attribute, value in given if value != attribute.default}
