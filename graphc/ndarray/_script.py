"""Running a small computation on the numpy interpreter."""

from __future__ import annotations

from collections.abc import Sequence

from graphc._ir import evaluate
from graphc._ops import RANDOM_KEY
from graphc.ndarray import _tape
from graphc.ndarray._computation import Trace
from graphc_runtime import Tensor


class Script:
    def __init__(self, trace: Trace, is_random: bool) -> None:
        self._trace, self.is_random, self.updated = trace, is_random, tuple(trace.updates)

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        """Update the states and return the outputs. Those with an entry in `out` go there; it may overlap inputs."""
        trace = self._trace
        given = {f"input{i}": tensor.array for i, tensor in enumerate(inputs)}
        if key is not None:
            given[RANDOM_KEY] = key.array
        with _tape.Scope(False, None):
            arrays = evaluate([*trace.outputs, *trace.updates.values()], given)
        results = [Tensor(array.copy()) for array in arrays]
        for position in reversed(self.updated):
            inputs[position].array[...] = results.pop().array
            inputs[position].touch()
        for position, target in enumerate(out):
            if target is not None:
                target.array[...] = results[position].array
                target.touch()
                results[position] = target
        return results
