"""Running one operator on tensors, in inference mode and off the record."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphc import _seeds
from graphc._ops import REGISTRY, Operator, parse_call, sized
from graphc._ops.updates.base import Update
from graphc.ndarray._computation import applied
from graphc.ndarray._layout import row_major
from graphc.ndarray._plans import plan_for, signature_of
from graphc_runtime import Tensor


def parse(name: str, attributes: Mapping[str, Any]) -> Operator:
    return parse_call(REGISTRY[name], attributes, Tensor).operator


@functools.cache
def plain(name: str) -> Operator:
    """The operator with default attributes."""
    return parse(name, {})


def output_shapes(operator: Operator, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """What `call` would return, without running. Dtypes play no part."""
    signature = tuple((shape, np.dtype(np.float32)) for shape in shapes)
    return [shape for shape, _ in plan_for(applied(operator, False), signature).specs]


def takes_extra_input(operator: Operator) -> bool:
    return isinstance(operator, Update) or operator.counted_axis is not None


@functools.lru_cache(maxsize=256)
def _fed(operator: Update) -> tuple[Operator, Tensor]:
    fed, settings = operator.fed()
    return fed, Tensor(settings)


def with_extra_input(operator: Operator, inputs: Sequence[Tensor]) -> tuple[Operator, Tensor]:
    """The operator to run instead, and its last input: an update's settings, or a size that the data decide."""
    if isinstance(operator, Update):
        return _fed(operator)
    counted, extended = sized.resolved(operator, inputs, functools.partial(call, device=inputs[0].device))
    return counted, extended[-1]


def call(
    operator: Operator, inputs: Sequence[Tensor], out: Sequence[Tensor] | None = None, device: int | None = None
) -> Sequence[Tensor]:
    """Update the operator's states and return its outputs, in `out` if that is given. It may overlap the inputs."""
    if takes_extra_input(operator):
        operator, extra = with_extra_input(operator, inputs)
        inputs = [*inputs, extra]
    plan = plan_for(applied(operator, False).on(device), signature_of(inputs))
    if out is not None:
        plan.check_destinations(signature_of(out))
    runner = plan.runner
    return [*map(row_major, runner.run(inputs, Tensor(_seeds.next_key()) if runner.is_random else None, out or ()))]
