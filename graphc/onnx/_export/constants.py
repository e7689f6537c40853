"""The values that depend on parameters and constants alone."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from graphc._ir import Value, evaluate, topological_order
from graphc._passes.analysis import is_static
from graphc_runtime.extents import typical

_NEVER_FOLDED = frozenset({"input", "argument", "philox", "assume", "onnx", "routine", "loop", "host_call"})
_SMALL_BYTES = 1024


class Constants:
    def __init__(self, parameters: Mapping[Value, NDArray[Any]]) -> None:
        self.parameters = parameters
        self._seen = set(parameters)
        self._costs = {value: array.nbytes for value, array in parameters.items()}
        """For each such value, the bytes that it takes to store it, or else what it is computed from."""

    def contents(self, value: Value) -> NDArray[Any] | None:
        return evaluate([value], {}, self._given(value))[0] if self._cost(value) is not None else None

    def is_worth_storing(self, value: Value) -> bool:
        """Whether it is constant, and folding it would not make the file larger."""
        cost = self._cost(value)
        return cost is not None and _bytes(value) <= max(cost, _SMALL_BYTES)

    def _given(self, value: Value) -> dict[Value, NDArray[Any]]:
        return {x: self.parameters[x] for x in topological_order([value]) if x in self.parameters}

    def _cost(self, value: Value) -> int | None:
        for x in topological_order([value], self._seen):
            inputs = x.inputs[:1] if x.op == "with_gradient" else x.inputs
            if x.op not in _NEVER_FOLDED and is_static(x) and all(y in self._costs for y in x.inputs):
                parts = sum(self._costs[y] for y in inputs)
                self._costs[x] = _bytes(x) if x.op == "constant" else min(_bytes(x), parts)
        return self._costs.get(value)


def _bytes(value: Value) -> int:
    return typical(value.size) * value.dtype.itemsize
