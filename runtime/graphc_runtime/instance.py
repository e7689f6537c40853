"""A Program bound to tensors, on the CPU."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime import tracing, watching
from graphc_runtime.abi import ARENA_SLOT, FIRST_TENSOR_SLOT, PREPARED_SLOT, SCRATCH_SLOT
from graphc_runtime.binding import BoundProgram, Prepared, Shapes
from graphc_runtime.extents import evaluate
from graphc_runtime.program import PREPARE, HostCall, Operand, Program
from graphc_runtime.tables import Steps, Table, Template, parts_for, templates_of
from graphc_runtime.tensor import Tensor, address_of, allocate
from graphc_runtime.threads import ThreadPool

_ANNOUNCING = "backward, with announcements"


class Workspace:
    """One caller's arena. Instances that share it take turns, each running all its stages before the next."""

    def __init__(self) -> None:
        self.arena = allocate(0)
        self.generation = 0

    def reserve(self, size: int) -> None:
        if size > self.arena.size:
            self.arena, self.generation = allocate(size, is_hot=True), self.generation + 1


class Instance(BoundProgram):
    """A Program bound to tensors and to a workspace, on the CPU."""

    def __init__(
        self,
        program: Program,
        tensors: Mapping[str, Tensor],
        pool: ThreadPool,
        threads: int,
        workspace: Workspace,
        host_state: dict[Any, Any],
        lent: Shapes | None = None,
    ) -> None:
        self._pool, self._workspace, self.threads = pool, workspace, min(threads, pool.threads)
        self._tables: dict[str, Table] = {}
        self._lent: Sequence[NDArray[Any]] = ()
        super().__init__(program, tensors, host_state, lent or {})

        parameters = [tensors[name] for name in sorted(program.parameters)]
        memory = partial(allocate, self._layouts[PREPARED_SLOT][1], is_hot=True)
        self._prepared: Prepared[NDArray[np.uint8]] = Prepared.of(program, parameters, memory)
        self._bases = (ctypes.c_size_t * (FIRST_TENSOR_SLOT + len(program.bindings) + 1))()
        self._bases[PREPARED_SLOT] = address_of(self._prepared.memory)
        self._remote: set[int] = set()  # The slots whose tensors a GPU holds, or may be copying.
        for slot in self._tensors:
            self._rebound(slot)
        self._bases_address, self._generation = ctypes.addressof(self._bases), -1

    def _lay_out(self) -> None:
        self._workspace.reserve(self._layouts[ARENA_SLOT][1])
        self._tables = {
            name: (self._tables.get(name) if name == PREPARE else None) or self._table(template)
            for name, template in templates_of(self.program).items()
        }

    def table(self, steps: Steps) -> Table:
        """Another version of the Program's steps, made ready for `walk`."""
        return self._table(Template(steps, self.program.plans))

    def _table(self, template: Template) -> Table:
        share = partial(parts_for, threads=self.threads, finer=self.threads == self._pool.threads)
        starts = [start for slot in self.program.plans for start in self._layouts[slot][0]]
        return Table(template, starts, self.sizes, share)

    def _memory(self, slot: int) -> NDArray[Any]:
        if slot < FIRST_TENSOR_SLOT:
            return self._workspace.arena if slot == ARENA_SLOT else self._prepared.memory
        return self._tensors[slot].form if slot in self._tensors else self._lent[self._lent_slots.index(slot)]

    def _rebound(self, slot: int) -> None:
        self._bases[slot] = address_of(self._tensors[slot].form)
        if not self._tensors[slot].is_plain:
            self._remote.add(slot)

    def run_on(self, stage: str, arrays: Sequence[NDArray[Any]]) -> None:
        bases = self._bases
        for slot, array in zip(self._lent_slots, arrays):  # noqa: B905 - The keyword would cost a tiny call 5%.
            bases[slot] = address_of(array)
        self._lent = arrays
        try:
            self.run(stage)
        finally:
            self._lent = ()

    def run(self, stage: str) -> None:
        if self._generation != self._workspace.generation:
            self._bases[ARENA_SLOT], self._generation = address_of(self._workspace.arena), self._workspace.generation
        if self._remote:
            for slot in self._remote:
                _ = self._tensors[slot].array
        if PREPARE in self._tables and self._prepared.is_stale():
            self._prepared.refresh(partial(self._walk_stage, PREPARE))
        for slot in self._written[stage]:  # First, so that an interrupt cannot leave a write uncounted.
            self._tensors[slot].version.count += 1
        self._walk_stage(stage)
        if self._remote:
            for slot in self._remote.intersection(self._written[stage]):
                self._tensors[slot].touch()

    def _walk_stage(self, stage: str) -> None:
        if (recorder := tracing.recorder) is not None:
            recorder.walk(self, stage)
        elif stage == watching.BACKWARD and watching.watchers:
            if _ANNOUNCING not in self._tables:
                self._tables[_ANNOUNCING] = self.table(tuple(watching.with_announcements(self.program)))
            self.walk(self._tables[_ANNOUNCING])
        else:
            self.walk(self._tables[stage])

    def walk(self, table: Table) -> None:
        pool, position, end = self._pool, -1, len(table.steps)
        if table.parallel and not pool.is_started:
            pool.start()
        self._bases[SCRATCH_SLOT] = pool.scratch.address
        while (position := pool.run(pool.state, table.address, position + 1, self._bases_address)) < end:
            if isinstance(step := table.steps[position], HostCall):  # Else a long loop has paused, for Ctrl-C.
                self._call_host(step)

    def _call_host(self, call: HostCall) -> None:
        def array(operand: Operand) -> NDArray[Any]:
            pointer = operand.pointer
            shape = [evaluate(n, self.sizes) for n in operand.shape]
            memory = self._memory(pointer.slot).ravel("K")  # A lent image may be a transposed view.
            return np.ndarray(shape, operand.dtype, memory, self._offset(pointer))

        inputs, outputs = list(map(array, call.inputs)), list(map(array, call.outputs))
        for given in inputs:
            given.flags.writeable = False
        for output in outputs:
            output.fill(0)
        call.function(self._host_state, inputs, outputs)

    def _how_launched(self, stage: str) -> Sequence[str]:
        return [f", in {parts} parts" * (parts > 1) for parts in self._tables[stage].parts]
