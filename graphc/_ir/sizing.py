"""A graph with symbolic extents at certain sizes, which is what the interpreter needs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from graphc._ir import prim
from graphc._ir.compound import Compound
from graphc._ir.control import Body, Loop
from graphc._ir.routine import Traced
from graphc._ir.value import Value, origin, topological_order
from graphc_runtime.extents import Atom, Symbolic, evaluate


def at_sizes(results: Iterable[Value], sizes: Mapping[Atom, int]) -> dict[Value, Value]:
    """The counterpart of each value that `results` depend on."""
    new: dict[Value, Value] = {}

    def add(roots: Iterable[Value]) -> None:
        for value in topological_order(roots, set(new)):
            if value not in new:  # A loop's body may have brought it since.
                attrs, inputs = sized(value.attrs), tuple(new[x] for x in value.inputs)
                with origin(value.origin):
                    is_size = value.op == "extent"
                    copy = Value(value.op, inputs, attrs, sized(value.shape), value.dtype)
                    new[value] = prim.constant(attrs, value.dtype) if is_size else copy

    def sized(thing: Any) -> Any:
        match thing:
            case Symbolic():
                return evaluate(thing, sizes)
            case Value():
                return new[thing]
            case Loop(body=body):
                add([body.position, *body.carries, *body.items, *body.results, *thing.captured])
                body = Body(*map(sized, vars(body).values()))
                limit, captured = sized(thing.limit), sized(thing.captured)
                return replace(thing, specs=sized(thing.specs), body=body, captured=captured, limit=limit)
            case Traced():
                return replace(thing, sizes=sizes)
            case Compound():
                return replace(thing, specs=sized(thing.specs))
        return tuple(map(sized, thing)) if type(thing) is tuple else thing

    add(results)
    return new
