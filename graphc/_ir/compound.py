"""Primitives with several results: the node stands for them all, and `result` values pick them out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graphc._ir.value import DType, Shape, Value
from graphc_runtime.extents import Extent

COMPOUND = frozenset({"routine", "loop", "host_call"})

Spec = tuple[Shape, DType]


@dataclass(frozen=True, eq=False, repr=False)
class Compound:
    """The attributes of such a primitive."""

    name: str
    specs: tuple[Spec, ...]

    def is_static(self) -> bool:
        """Whether equal inputs give equal results, with no run-time size involved."""
        return False

    def __repr__(self) -> str:
        return repr(self.name)


def make(op: str, inputs: Sequence[Value], attrs: Compound) -> list[Value]:
    return results_of(Value(op, tuple(inputs), attrs, (), np.dtype(np.float32)))


def results_of(node: Value) -> list[Value]:
    return [Value("result", (node,), i, shape, dtype) for i, (shape, dtype) in enumerate(node.attrs.specs)]


HostFunction = Callable[[dict[Any, Any], Sequence[NDArray[Any]], Sequence[NDArray[Any]]], None]


@dataclass(frozen=True, eq=False, repr=False)
class HostCall(Compound):
    function: HostFunction


def host_call(
    name: str, function: HostFunction, inputs: Sequence[Value], specs: Sequence[tuple[Sequence[Extent], DTypeLike]]
) -> list[Value]:
    """Results that `function(state, inputs, outputs)` writes from Python, on every run that needs one of them.

    The arrays are valid only during the call; inputs are read-only, and outputs start as zeros. `state` is a dict that
    all host calls of one executor share. An exception reaches whoever ran the Program. There is no gradient but
    one given by `prim.with_gradient`; to run after another call, take one of its results as an input.
    """
    typed = tuple((tuple(shape), np.dtype(dtype)) for shape, dtype in specs)
    return make("host_call", inputs, HostCall(name, typed, function))
