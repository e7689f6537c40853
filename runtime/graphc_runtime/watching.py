"""Telling whoever waits for a gradient that it is complete, while the backward pass goes on.

The Program stays as it was compiled. Only its list of steps gains host calls, each after the last use of a gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from graphc_runtime.abi import FIRST_TENSOR_SLOT
from graphc_runtime.program import HostCall, Jump, Launch, Operand, Pointer, Program
from graphc_runtime.tensor import address_of

BACKWARD = "backward"

watchers: WeakValueDictionary[int, Callable[[], None]] = WeakValueDictionary()
"""By the address of a gradient in the host's memory. A watcher stays for as long as its owner holds it."""


def announce(gradient: NDArray[Any]) -> None:
    if (watcher := watchers.get(address_of(gradient))) is not None:
        watcher()


def _announce_all(state: object, gradients: Sequence[NDArray[Any]], outputs: object) -> None:
    for gradient in gradients:
        announce(gradient)


def with_announcements(program: Program) -> Iterator[Launch | Jump | HostCall]:
    """The steps of the stage BACKWARD."""
    steps, written = program.stages[BACKWARD], set(program.destinations[BACKWARD])
    ends = {slot: position + 1 for position, step in enumerate(steps) for slot in _slots_of(step)}
    loops = [(step.position, position + 1) for position, step in enumerate(steps) if isinstance(step, Jump)]
    complete: dict[int, list[Operand]] = {}  # By the position of the step that follows.
    for slot, binding in enumerate(program.bindings, FIRST_TENSOR_SLOT):
        if binding.name in written and slot in ends:
            end = max([ends[slot], *(after for start, after in loops if start < ends[slot] < after)])
            complete.setdefault(end, []).append(Operand(Pointer(slot, None, 0), binding.shape, binding.dtype))

    moved = list(accumulate((1 + (position in complete) for position in range(len(steps))), initial=0))
    for position, step in enumerate(steps, 1):
        yield replace(step, position=moved[step.position]) if isinstance(step, Jump) else step
        if position in complete:
            yield HostCall(_announce_all, tuple(complete[position]), (), "announce gradients")


def _slots_of(step: Launch | Jump | HostCall) -> list[int]:
    if isinstance(step, HostCall):
        return [operand.pointer.slot for operand in (*step.inputs, *step.outputs)]
    return [pointer.slot for pointer in step.pointers] if isinstance(step, Launch) else []
