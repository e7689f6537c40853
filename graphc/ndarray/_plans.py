"""A computation at certain shapes and dtypes, and the choice between the numpy interpreter and generated code.

The choice depends on shapes and counts of calls, never on a clock, so a script gives the same bits in every run.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from graphc._checks import wanted_checks
from graphc._exceptions import BadValueError
from graphc._ir import DType, Value, prim, topological_order
from graphc._ir.interpreter import region
from graphc._ops import RANDOM_KEY
from graphc.base import MXNetError
from graphc.ndarray._compiled import Compiled
from graphc.ndarray._computation import Computation, Signature, Spec, Trace, gradient_of, placeholders
from graphc.ndarray._layout import Absent, ChannelsLast, image_outputs
from graphc.ndarray._script import Script, cost_of, unmarked
from graphc_runtime import Tensor, placing, recycling
from graphc_runtime.forking import cached_property

_PLANS_KEPT = 256
_MOST_ONES_KEPT = 1 << 14

_MOST_INTERPRETED_WORK = 30  # Microseconds; past this, generated code wins by far.
_MOST_LASTING_OVERHEAD = 10  # Microseconds; a longer script gives way to generated code once it is hot.
_CALLS_UNTIL_HOT = 250

# An operator with this many plans probably has an attribute that changes at every call, as a random size does.
_MOST_VARIANTS = 200
_MOST_WORK_ON_TRIAL = 3000
_CALLS_ON_TRIAL = 8
_variants: Counter[str] = Counter()


def _mode_is_compiled() -> bool:
    mode = os.environ.get("GRAPHC_EAGER") or "auto"
    if mode not in ("auto", "compiled"):
        raise BadValueError(f"GRAPHC_EAGER is {mode!r}; use 'auto' or 'compiled'.")
    return mode == "compiled" or bool(wanted_checks())


class _Warming:
    """A script that hands its plan over to generated code when compiling has become worth its time."""

    def __init__(self, plan: Plan, script: Script, calls: int) -> None:
        self._plan, self._script, self._calls_left = plan, script, calls
        self.is_random, self.updated = script.is_random, script.updated

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        self._calls_left -= 1
        if self._calls_left <= 0:
            self._plan.runner = self._plan.compiled()
        return self._script.run(inputs, key, out)


class _ByLayout:
    """Generated code for each layout that the inputs come in. Images leave channels-last, unless they go to `out`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._variants: dict[tuple[type, ...], Script | Compiled] = {}
        self.updated = tuple(plan.trace.updates)
        self.is_random = any(value.op == "input" and value.attrs == RANDOM_KEY for value in plan._values)

    def run(self, inputs: Sequence[Tensor], key: Tensor | None, out: Sequence[Tensor | None] = ()) -> list[Tensor]:
        layouts = (*map(type, inputs), *map(type, out))
        if (variant := self._variants.get(layouts)) is None:
            variant = self._variants[layouts] = self._variant(inputs, out)
        return variant.run(inputs, key, out)

    def _variant(self, inputs: Sequence[Tensor], out: Sequence[Tensor | None]) -> Script | Compiled:
        plan, given = self._plan, [i for i, tensor in enumerate(inputs) if type(tensor) is ChannelsLast]
        if plan.only_slices and not given and not _mode_is_compiled():
            return Script(plan.trace)
        made = [i for i in image_outputs(plan.trace, given) if not (out and out[i])]
        images = frozenset([*(f"input{i}" for i in given), *(f"output{i}" for i in made)])
        variant = Compiled(plan.computation, plan.signature, plan.specs, (), images)
        assert not any(variant.reads(i) for i, tensor in enumerate(inputs) if type(tensor) is Absent)
        return variant


class Plan:
    """Making one checks the inputs."""

    def __init__(self, computation: Computation, signature: Signature) -> None:
        self.computation, self.signature = computation, signature
        outline = computation.outline(signature)
        self.specs: list[Spec] = outline or [(_fixed(x.shape), x.dtype) for x in self.trace.outputs]
        self.has_images = computation.takes_images and any(len(shape) > 2 for shape, _ in (*signature, *self.specs))
        self._unread: dict[tuple[int, ...], list[tuple[int, Tensor]]] = {}
        self._kept: dict[tuple[int, ...], Compiled] = {}

    @cached_property
    def trace(self) -> Trace:
        return self.computation.trace(placeholders(self.signature))

    @cached_property
    def _values(self) -> list[Value]:
        return topological_order([*self.trace.outputs, *self.trace.updates.values()])

    @cached_property
    def runner(self) -> Script | _Warming | _ByLayout | Compiled:
        if self.computation.is_network or self.computation.device is not None or _mode_is_compiled():
            return self.compiled()
        cost = cost_of(self._values)
        if cost.work <= _MOST_INTERPRETED_WORK:
            script = Script(self.trace)
            return script if sum(cost) <= _MOST_LASTING_OVERHEAD else _Warming(self, script, _CALLS_UNTIL_HOT)
        if self.only_slices and not self.has_images:
            return Script(self.trace)
        _variants[self.computation.name] += 1
        if _variants[self.computation.name] > _MOST_VARIANTS and cost.work <= _MOST_WORK_ON_TRIAL:
            return _Warming(self, Script(self.trace), _CALLS_ON_TRIAL)
        return self.compiled()

    @cached_property
    def only_slices(self) -> bool:
        """numpy does such copies at the speed of memory, and needs no code for each offset."""
        return all(unmarked(x).op in ("input", "constant", "reshape", "slice", "embed") for x in self._values)

    def compiled(self) -> _ByLayout | Compiled:
        if self.has_images:
            return _ByLayout(self)
        return Compiled(self.computation, self.signature, self.specs)

    @cached_property
    def keeps_values(self) -> bool:
        """Whether a recorded call should keep its inner values, since computing them again costs or has effects."""
        return self.computation.is_network or any(value.op in ("loop", "host_call") for value in self._values)

    @cached_property
    def has_losses(self) -> bool:
        """Whether it sends gradients even when none reaches it."""
        return bool(self.trace.losses)

    def keeping(self, wanted: tuple[int, ...]) -> Compiled:
        """The runner whose second stage gives the gradients of the `wanted` inputs."""
        if wanted not in self._kept:
            self._kept[wanted] = Compiled(self.computation, self.signature, self.specs, wanted)
        return self._kept[wanted]

    def unread(self, wanted: tuple[int, ...]) -> list[tuple[int, Tensor]]:
        """Stand-ins for the large images that the gradient does not read, by position among inputs and then outputs."""
        if wanted not in self._unread:
            specs, count = [*self.signature, *self.specs], len(self.signature)
            large = [i for i in (*wanted, *range(count, len(specs))) if _is_large_image(*specs[i])]
            unread = []
            with suppress(MXNetError):  # It has no gradient, which matters only if `backward` comes this way.
                if large:
                    gradient = gradient_of(self.computation, count, tuple(range(len(self.specs))), wanted)
                    values = plan_for(gradient, (*specs, *self.specs))._values
                    read = {value.attrs for value in values if value.op == "input"}
                    unread = [i for i in large if f"input{i}" not in read]
            self._unread[wanted] = [(i, Absent(*specs[i])) for i in unread]
        return self._unread[wanted]

    @cached_property
    def ones(self) -> list[Tensor | None]:
        """The default gradient of each output, where that is small enough to keep."""
        device = self.computation.device
        return [
            placing.full(*spec, device, 1) if math.prod(spec[0]) <= _MOST_ONES_KEPT else None for spec in self.specs
        ]

    @cached_property
    def zero_outputs(self) -> frozenset[int]:
        """The outputs that are zeros whatever the inputs hold."""
        return frozenset(i for i, value in enumerate(self.trace.outputs) if _is_zero(value))

    @cached_property
    def selection(self) -> list[int | None] | None:
        """If every output is an input or zeros, as in the gradient of a sum: that input's position, or None."""
        positions = {value: i for i, value in enumerate(self.trace.inputs)}
        found = [positions.get(unmarked(value)) for value in self.trace.outputs]
        return found if all(x is not None or i in self.zero_outputs for i, x in enumerate(found)) else None

    @cached_property
    def region(self) -> tuple[slice, ...] | None:
        """If the one output is zeros but for the last input, as in the gradient of a slice: where that lies."""
        result, *others = map(unmarked, self.trace.outputs)
        if others or result.op != "embed" or result.attrs[2].array != 0:
            return None
        source = part = result.inputs[0]
        while source.op == "reshape":
            (source,) = source.inputs
        starts, steps, _ = result.attrs
        return region(starts, _fixed(part.shape), steps) if source is self.trace.inputs[-1] else None

    def check_destinations(self, out: Signature) -> None:
        if tuple(self.specs) != out:
            wanted, given = (", ".join(f"{dtype} {shape}" for shape, dtype in side) for side in (self.specs, out))
            raise BadValueError(f"{self.computation.name} gives {wanted}, which cannot be written into {given}.")


def _fixed(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape))


def _is_large_image(shape: tuple[int, ...], dtype: DType) -> bool:
    return len(shape) > 2 and math.prod(shape) * dtype.itemsize >= recycling.SMALLEST


def _is_zero(value: Value) -> bool:
    while value.op in prim.VIEWS:
        (value,) = value.inputs
    return value.op == "constant" and not np.any(value.attrs.array)


def signature_of(tensors: Sequence[Tensor]) -> Signature:
    return tuple([(tensor.form.shape, tensor.form.dtype) for tensor in tensors])


def plan_for(computation: Computation, signature: Signature) -> Plan:
    plan: Plan | None = computation.plans.get(signature)
    if plan is None:
        plan = Plan(computation, signature)
        if len(computation.plans) >= _PLANS_KEPT:
            computation.plans.clear()
        computation.plans[signature] = plan
    return plan
