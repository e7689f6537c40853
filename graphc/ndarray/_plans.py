"""A computation at certain shapes and dtypes, and the choice between the numpy interpreter and generated code.

The choice depends on shapes and counts of calls, never on a clock, so a script gives the same bits in every run.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ir import Value, prim, topological_order
from graphc.ndarray._compiled import Compiled
from graphc.ndarray._computation import Computation, Signature, Spec, Trace, placeholders
from graphc.ndarray._script import Script, cost_of
from graphc_runtime import Tensor

_PLANS_KEPT = 256

_MOST_INTERPRETED_WORK = 30  # Microseconds; past this, generated code wins by far.
_MOST_LASTING_OVERHEAD = 10  # Microseconds; a longer script gives way to generated code once it is hot.
_CALLS_UNTIL_HOT = 250


def _mode_is_compiled() -> bool:
    mode = os.environ.get("GRAPHC_EAGER") or "auto"
    if mode not in ("auto", "compiled"):
        raise BadValueError(f"GRAPHC_EAGER is {mode!r}; use 'auto' or 'compiled'.")
    return mode == "compiled"


class _Warming:
    """A script that hands its plan over to generated code when compiling has become worth its time."""

    def __init__(self, plan: Plan, script: Script) -> None:
        self._plan, self._script, self._calls = plan, script, 0
        self.is_random, self.updated = script.is_random, script.updated

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        self._calls += 1
        if self._calls == _CALLS_UNTIL_HOT:
            self._plan.runner = Compiled(self._plan.computation, self._plan.signature, self._plan.specs)
        return self._script.run(inputs, key, out)


class Plan:
    """Making one checks the inputs."""

    def __init__(self, computation: Computation, signature: Signature) -> None:
        if any(dtype.name == "bfloat16" for _, dtype in signature):
            raise UnsupportedError(
                f"{computation.name} does not support bfloat16 yet; convert with x.astype('float32')."
            )
        self.computation, self.signature = computation, signature
        outline = computation.outline(signature)
        self.specs: list[Spec] = outline or [(tuple(map(int, x.shape)), x.dtype) for x in self.trace.outputs]
        self._kept: dict[tuple[int, ...], Compiled] = {}

    @cached_property
    def trace(self) -> Trace:
        return self.computation.trace(placeholders(self.signature))

    @cached_property
    def _values(self) -> list[Value]:
        return topological_order([*self.trace.outputs, *self.trace.updates.values()])

    @cached_property
    def runner(self) -> Script | _Warming | Compiled:
        if not (self.computation.is_network or _mode_is_compiled()):
            cost = cost_of(self._values)
            if cost.work <= _MOST_INTERPRETED_WORK:
                script = Script(self.trace)
                return script if sum(cost) <= _MOST_LASTING_OVERHEAD else _Warming(self, script)
        return Compiled(self.computation, self.signature, self.specs)

    @cached_property
    def keeps_values(self) -> bool:
        """Whether a recorded call should keep its inner values, since computing them again costs or has effects."""
        return self.computation.is_network or any(value.op in ("loop", "host_call") for value in self._values)

    def keeping(self, wanted: tuple[int, ...]) -> Compiled:
        """The runner whose second stage gives the gradients of the `wanted` inputs."""
        if wanted not in self._kept:
            self._kept[wanted] = Compiled(self.computation, self.signature, self.specs, wanted)
        return self._kept[wanted]

    @cached_property
    def zero_outputs(self) -> frozenset[int]:
        """The outputs that are zeros whatever the inputs hold."""
        return frozenset(i for i, value in enumerate(self.trace.outputs) if _is_zero(value))

    def check_destinations(self, out: Signature) -> None:
        if tuple(self.specs) != out:
            wanted, given = (", ".join(f"{dtype} {shape}" for shape, dtype in side) for side in (self.specs, out))
            raise BadValueError(f"{self.computation.name} gives {wanted}, which cannot be written into {given}.")


def _is_zero(value: Value) -> bool:
    while value.op in prim.VIEWS:
        (value,) = value.inputs
    return value.op == "constant" and not np.any(value.attrs.array)


def signature_of(tensors: Sequence[Tensor]) -> Signature:
    return tuple([(tensor.array.shape, tensor.array.dtype) for tensor in tensors])


def plan_for(computation: Computation, signature: Signature) -> Plan:
    plan: Plan | None = computation.plans.get(signature)
    if plan is None:
        plan = Plan(computation, signature)
        if len(computation.plans) >= _PLANS_KEPT:
            computation.plans.clear()
        computation.plans[signature] = plan
    return plan
