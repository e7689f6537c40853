"""Timing each step of a stage in native code: a lap kernel after every step reads the clock."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc_kernels.cpu import meters
from graphc_runtime.abi import FIRST_TENSOR_SLOT
from graphc_runtime.binding import BoundProgram
from graphc_runtime.extents import evaluate
from graphc_runtime.instance import Instance
from graphc_runtime.program import HostCall, Jump, Launch, Pointer, Program
from graphc_runtime.tables import Table

MOST_LOGGED = 1 << 16  # In one run of a stage with loops. Later turns are still tallied.


class Kernel(NamedTuple):
    """A step as the reports show it. `flops` and `bytes_moved` are those of one launch."""

    stage: str
    layers: tuple[str, ...]
    label: str
    flops: int
    bytes_moved: int
    threads: int
    """How many of the CPU's it could have used. On a GPU it is 0."""

    @property
    def name(self) -> str:
        """Its layers and what it does, without the buffers that it writes."""
        return " ".join(filter(None, ["+".join(self.layers), self.label.partition(" -> ")[0]]))


class Stopwatch:
    """The times of one stage of a Program at one set of sizes. One thread uses it."""

    def __init__(self, instance: BoundProgram, stage: str, operator: str) -> None:
        """`operator` is the `mx.nd` function that is being called, if any. It names kernels that have no layer."""
        steps = instance.program.stages[stage]
        self.stage, self.thread = stage, threading.get_native_id()
        self.kernels = dict(_kernels(instance, stage, operator))
        """By position in the stage."""
        self._tallies = np.zeros((len(steps) + 1, 4), np.int64)  # The last is for the lap that starts the watch.
        self.clear()
        capacity = len(steps) + 1 + MOST_LOGGED * any(isinstance(step, Jump) for step in steps)
        self._log = np.zeros(meters.FIRST_ENTRY + 2 * capacity, np.int64)
        self._log[meters.CAPACITY] = capacity
        self.steps = list(self._with_laps(steps))

    def clear(self) -> None:
        self._tallies[...] = 0
        self._tallies[:, meters.SHORTEST] = np.iinfo(np.int64).max

    def _with_laps(self, steps: Sequence[Launch | Jump | HostCall]) -> Iterator[Launch | Jump | HostCall]:
        def lap(position: int) -> Launch:
            arguments = self._log.ctypes.data, self._tallies[position].ctypes.data, position
            return Launch(meters.lap_kernel(), (), arguments, 0, "lap")

        moved = list(accumulate((1 if isinstance(step, Jump) else 2 for step in steps), initial=1))
        yield lap(len(steps))
        for position, step in enumerate(steps):
            if isinstance(step, Jump):
                yield replace(step, position=moved[step.position])
            else:
                yield from (step, lap(position))

    def run(self, instance: Instance, table: Table) -> Array[np.int64]:
        """`table` holds `steps`. Returns a row for the start, then a position and the time of its end for each step."""
        self._log[meters.LOGGED] = 0
        instance.walk(table)
        return self._log[meters.FIRST_ENTRY :].reshape(-1, 2)[: self._log[meters.LOGGED]]

    def totals(self) -> dict[int, int]:
        """The nanoseconds of each step, by position."""
        return {position: int(self._tallies[position, meters.TOTAL]) for position in self.kernels}

    def count(self, start: int, laps: Sequence[tuple[int, float]]) -> Array[np.int64]:
        """Tally the seconds that a GPU gave each position. Returns what `run` does, as if they followed `start`."""
        rows = [(len(self._tallies) - 1, start)]
        for position, seconds in laps:
            tally, lap = self._tallies[position], max(1, round(seconds * 1e9))
            tally[[meters.COUNT, meters.TOTAL]] += 1, lap
            tally[[meters.SHORTEST, meters.LONGEST]] = min(tally[meters.SHORTEST], lap), max(tally[meters.LONGEST], lap)
            rows.append((position, rows[-1][1] + lap))
        return np.array(rows, np.int64)

    def tallies(self) -> Iterator[tuple[Kernel, list[int]]]:
        """The count, and the total, shortest and longest nanoseconds, of each step that has run."""
        rows = self._tallies.tolist()
        return ((kernel, rows[position]) for position, kernel in self.kernels.items() if rows[position][meters.COUNT])


def _kernels(instance: BoundProgram, stage: str, operator: str) -> Iterator[tuple[int, Kernel]]:
    program, names = instance.program, instance.layer_names
    readers = _first_named_users(program)
    for position, step in enumerate(program.stages[stage]):
        if isinstance(step, Jump):
            continue
        layers, flops, moved = step.layers, 0, 0
        if isinstance(step, Launch):
            flops, moved = evaluate(step.flops, instance.sizes), evaluate(step.bytes_moved, instance.sizes)
            layers = layers or readers.get(_block(step.pointers[-1]), ())
        layers = tuple(names.get(layer, layer) for layer in layers or (operator,) if layer)
        yield position, Kernel(stage, layers, step.label, flops, moved, instance.threads)


def _block(pointer: Pointer) -> tuple[int, int | None]:
    return pointer.slot, pointer.block


def _first_named_users(program: Program) -> Mapping[tuple[int, int | None], tuple[str, ...]]:
    """A copy that packs or pads has no layer of its own, and belongs to the one that reads its result."""
    users: dict[tuple[int, int | None], tuple[str, ...]] = {}
    for step in (step for steps in program.stages.values() for step in steps if isinstance(step, Launch)):
        for pointer in step.pointers if step.layers else ():
            if pointer.slot < FIRST_TENSOR_SLOT:
                users.setdefault(_block(pointer), step.layers)
    return users
