"""Launches between two jumps or host calls. From their second run on they are a CUDA graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import cast

from graphc_runtime.cuda.code import DeviceCode
from graphc_runtime.cuda.devices import Device
from graphc_runtime.cuda.graphs import Call, Graph
from graphc_runtime.cuda.streams import Event
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.program import Launch, Pointer, Program

Locate = Callable[[Pointer], int]


def shape_of(program: Program, step: Launch, sizes: Mapping[Atom, int]) -> tuple[DeviceCode, int, list[int]]:
    """A launch's code, its number of blocks, and the arguments that follow its pointers."""
    code, numbers = cast(DeviceCode, program.code[step.address]), [evaluate(n, sizes) for n in step.sizes]
    return code, code.blocks_for(numbers), numbers


class Segment:
    """When a tensor or the arena is at another address, only the launches that use it are changed."""

    def __init__(self, device: Device, program: Program, stage: str, start: int, sizes: Mapping[Atom, int]) -> None:
        steps = cast(list[Launch], list(takewhile(lambda x: isinstance(x, Launch), program.stages[stage][start:])))
        self.end, self._stream = start + len(steps), device.stream
        self._positions: list[int] = []
        self._calls: list[Call] = []
        self._pointers: list[Sequence[Pointer]] = []
        self._users: defaultdict[int, list[int]] = defaultdict(list)  # The calls that use each slot.
        for position, step in enumerate(steps, start):
            code, blocks, numbers = shape_of(program, step, sizes)
            if not blocks:
                continue
            for pointer in step.pointers:
                self._users[pointer.slot].append(len(self._calls))
            self._calls.append(Call(code.on(device), (blocks,), (code.threads,), [0] * len(step.pointers) + numbers))
            self._positions.append(position)
            self._pointers.append(step.pointers)
        self._placed: Sequence[int | None] = [None] * len(self._users)
        self._graph: Graph | None = None
        self._has_run = False

    def place(self, bases: Mapping[int, int], locate: Locate) -> None:
        """Follow the address of each slot."""
        placed = list(map(bases.__getitem__, self._users))
        if placed == self._placed:
            return
        moved = zip(self._users.values(), placed, self._placed, strict=True)
        self._placed = [None] * len(placed)  # In case this is interrupted.
        for i in {i for users, new, old in moved if new != old for i in users}:
            call, pointers = self._calls[i], self._pointers[i]
            self._calls[i] = call._replace(arguments=[*map(locate, pointers), *call.arguments[len(pointers) :]])
            if self._graph is not None:
                self._graph.update(i, self._calls[i])
        self._placed = placed

    def run(self) -> None:
        if self._graph is None and self._has_run and len(self._calls) > 1:
            self._graph = Graph(self._stream, self._calls)
        if self._graph is None:
            for call in self._calls:
                self._stream.launch(*call)
        else:
            self._graph.launch()
        self._has_run = True

    def run_timed(self) -> list[tuple[int, float]]:
        """Each step's position and seconds. The events are in a graph, so that Python's pace is not in the times."""
        events = [Event(self._stream.context, is_timed=True) for _ in range(len(self._calls) + 1)]
        steps = [step for pair in zip(self._calls, events[1:], strict=True) for step in pair]
        graph = Graph(self._stream, [events[0], *steps])
        graph.launch()
        self._stream.synchronize()
        return list(zip(self._positions, (end.seconds_since(start) for start, end in pairwise(events)), strict=True))
