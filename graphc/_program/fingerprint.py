"""A hash of all in a graph that its Program depends on, which is the same in every process."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any

import numpy as np

from graphc._ir import Graph, Value, topological_order
from graphc._ir.compound import HostCall, HostFunction
from graphc._ir.control import Body, Loop
from graphc._ir.prim import Literal
from graphc._ir.value import Window
from graphc_runtime.extents import Symbolic

# A Program does not depend on a gradient's rule, and an argument's attribute only makes it distinct.
_WITHOUT_ATTRIBUTES = ("with_gradient", "argument")


class UnknownError(Exception):
    """Something that cannot be written down, such as a routine."""


class Fingerprint:
    def __init__(self, graph: Graph) -> None:
        self.functions: list[HostFunction] = []
        """Those of the host calls. Only their positions go into the hash."""
        self._hash = hashlib.sha256()
        self._positions: dict[int, int] = {}
        self._numbers: dict[Value, int] = {}
        self._add(graph.results)
        stages = [(name, [(to, self._numbers[x]) for to, x in stage.items()]) for name, stage in graph.stages.items()]
        self._hash.update(ascii((stages, sorted(graph.parameters), graph.budget, graph.recomputed)).encode())
        self.digest = self._hash.hexdigest()

    def _add(self, results: list[Value]) -> None:
        for x in topological_order(results, set(self._numbers)):
            if x not in self._numbers:  # The body of an earlier loop may have used it.
                attrs = None if x.attrs is None or x.op in _WITHOUT_ATTRIBUTES else self._plain(x.attrs)
                inputs = [self._numbers[source] for source in x.inputs]
                self._hash.update(ascii((x.op, inputs, attrs, self._plain(x.shape), x.dtype.str, x.origin)).encode())
                self._numbers[x] = len(self._numbers)

    def _plain(self, thing: Any) -> object:
        """Something whose `repr` says it all."""
        if thing is None or type(thing) in (int, str, bool, float) or isinstance(thing, np.number | np.dtype):
            return thing
        if isinstance(thing, tuple | list):
            return [x if type(x) is int else self._plain(x) for x in thing]
        if isinstance(thing, Symbolic):
            return {"extent": thing.key}
        if isinstance(thing, Literal):
            return thing.array.dtype.str, thing.array.shape, hashlib.sha256(thing.array.tobytes()).hexdigest()
        if isinstance(thing, Value):
            if thing not in self._numbers:
                self._add([thing])
            return {"value": self._numbers[thing]}
        if type(thing) in (Window, Body, Loop, HostCall):
            names = (field.name for field in dataclasses.fields(thing) if field.name != "function")
            fields = [self._plain(getattr(thing, name)) for name in names]
            return type(thing).__name__, fields, self._position(thing.function) if type(thing) is HostCall else None
        raise UnknownError

    def _position(self, function: HostFunction) -> int:
        if id(function) not in self._positions:
            self._positions[id(function)] = len(self.functions)
            self.functions.append(function)
        return self._positions[id(function)]
