"""A computation at certain shapes and dtypes, and the choice between the numpy interpreter and generated code.

The choice depends on the shapes alone, never on how often a call was made, so that a call always gives the same bits.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ir import Value, prim, topological_order
from graphc._ops import RANDOM_KEY
from graphc.ndarray._compiled import Compiled
from graphc.ndarray._computation import Computation, Signature, Spec, Trace, placeholders
from graphc.ndarray._script import Script
from graphc_runtime import Tensor

_PLANS_KEPT = 256

# Past these bounds, a handful of calls repay the time that compiling takes.
_MOST_INTERPRETED_ELEMENTS = 1 << 20
_MOST_INTERPRETED_PRODUCTS = 1 << 26
_MOST_COSTLY_ELEMENTS = 1 << 11
_COSTLY = {"philox", "erf", "erfinv", "gamma", "lgamma"}


def _mode_is_compiled() -> bool:
    mode = os.environ.get("GRAPHC_EAGER") or "auto"
    if mode not in ("auto", "compiled"):
        raise BadValueError(f"GRAPHC_EAGER is {mode!r}; use 'auto' or 'compiled'.")
    return mode == "compiled"


def _count(shape: Any) -> int:
    return math.prod(map(int, shape))


def _products(value: Value) -> int:
    """The multiplications of a contraction."""
    if value.op == "matmul":
        return _count((*value.shape, value.inputs[0].shape[-1]))
    if value.op == "conv_weight_grad":
        return _count((*value.inputs[1].shape, *value.shape[1:]))
    result = value if value.op == "conv" else value.inputs[0]
    return _count((*result.shape, *value.inputs[1].shape[1:]))


def _is_heavy(values: Sequence[Value]) -> bool:
    elements = max((_count(value.shape) for value in values), default=0)
    products = sum(_products(value) for value in values if value.op in prim.CONTRACTIONS)
    return (
        elements > _MOST_INTERPRETED_ELEMENTS
        or products > _MOST_INTERPRETED_PRODUCTS
        or any(value.op in ("routine", "loop") for value in values)  # The interpreter crawls through these.
        or (elements > _MOST_COSTLY_ELEMENTS and any(value.op in _COSTLY for value in values))
    )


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
    def runner(self) -> Script | Compiled:
        if self.computation.is_network or _mode_is_compiled() or _is_heavy(self._values):
            return Compiled(self.computation, self.signature, self.specs)
        is_random = any(value.op == "input" and value.attrs == RANDOM_KEY for value in self._values)
        return Script(self.trace, is_random)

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
