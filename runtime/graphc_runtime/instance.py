"""A Program bound to tensors."""

from __future__ import annotations

import copy
import ctypes
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from graphc_runtime import tracing
from graphc_runtime.abi import ARENA_SLOT, FIRST_TENSOR_SLOT, PREPARED_SLOT, SCRATCH_SLOT
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.program import PREPARE, HostCall, Launch, Operand, Program
from graphc_runtime.tables import Steps, Table, Template, parts_for, templates_of
from graphc_runtime.tensor import Tensor, address_of, allocate
from graphc_runtime.threads import ThreadPool

__all__ = ["Instance", "Table", "Workspace"]

Shapes = Mapping[str, tuple[int, ...]]

_count = attrgetter("count")


class _Prepared:
    """What a Program derives from its parameters. Instances on the same parameters share it."""

    _shared: ClassVar[WeakValueDictionary[tuple[object, ...], _Prepared]] = WeakValueDictionary()

    def __init__(self, size: int, parameters: Sequence[Tensor]) -> None:
        self.memory = allocate(size, is_hot=True)
        self._versions = [tensor.version for tensor in parameters]
        self._seen: list[int] | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, program: Program, size: int, parameters: Sequence[Tensor]) -> _Prepared:
        key = (program, *parameters)
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(size, parameters))

    def is_stale(self) -> bool:
        return list(map(_count, self._versions)) != self._seen

    def refresh(self, prepare: Callable[[], None]) -> None:
        with self._lock:
            if (counts := list(map(_count, self._versions))) != self._seen:
                prepare()
                self._seen = counts


class Workspace:
    """One caller's arena. Instances that share it take turns, each running all its stages before the next."""

    def __init__(self) -> None:
        self.arena = allocate(0)
        self.generation = 0

    def reserve(self, size: int) -> None:
        if size > self.arena.size:
            self.arena, self.generation = allocate(size, is_hot=True), self.generation + 1


class Instance:
    """A Program bound to tensors and to a workspace. One thread at a time may use it.

    The bindings in `lent` have only a shape: each call of `run_on` brings arrays for them, and keeps none.
    """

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
        self.program, self._pool, self._workspace, self._host_state = program, pool, workspace, host_state
        self.threads, lent = min(threads, pool.threads), lent or {}
        self.layer_names: Mapping[str, str] = {}
        """What this caller calls the Program's layers, where that differs: networks of one structure share Programs."""

        bindings = dict(enumerate(program.bindings, FIRST_TENSOR_SLOT))
        self._slots = {binding.name: slot for slot, binding in bindings.items() if not binding.constant}
        self._tensors = {slot: b.constant or tensors[b.name] for slot, b in bindings.items() if b.name not in lent}
        self._written = {
            stage: [self._slots[name] for name in names if name not in lent]
            for stage, names in program.destinations.items()
        }
        spare = FIRST_TENSOR_SLOT + len(bindings)  # For arrays that the Program does not use.
        self._lent_slots = [self._slots.get(name, spare) for name in lent]
        self._lent: Sequence[NDArray[Any]] = ()
        self._shapes = {name: tensors[name].array.shape for name, _ in program.dimensions.values() if name not in lent}
        # What is prepared depends on no size.
        self._layouts = {PREPARED_SLOT: program.plans[PREPARED_SLOT].lay_out({})}
        self._tables: dict[str, Table] = {}
        self._check_tensors()
        self._take_sizes(lent)

        parameters = [tensors[name] for name in sorted(program.parameters)]
        self._prepared = _Prepared.of(program, self._layouts[PREPARED_SLOT][1], parameters)
        self._bases = (ctypes.c_size_t * (spare + 1))()
        self._bases[PREPARED_SLOT] = address_of(self._prepared.memory)
        for slot, tensor in self._tensors.items():
            self._bases[slot] = address_of(tensor.array)
        self._bases_address, self._generation = ctypes.addressof(self._bases), -1

    def _check_tensors(self) -> None:
        """Kernels check nothing, so each tensor is checked here, and its shape in `_take_sizes` if that can vary."""
        self._resizable: list[int] = []
        for slot, binding in enumerate(self.program.bindings, FIRST_TENSOR_SLOT):
            array = self._tensors[slot].array if slot in self._tensors else None
            if array is not None and array.dtype != binding.dtype:
                raise ValueError(f"{binding.name!r} is {array.dtype}, but must be {binding.dtype}")
            if array is None or array.shape != binding.shape:
                self._resizable.append(slot)
        for slot in (slot for slots in self._written.values() for slot in slots):
            if not self._tensors[slot].array.flags.writeable:
                name = self.program.bindings[slot - FIRST_TENSOR_SLOT].name
                raise ValueError(f"{name!r} is read-only, but the Program writes it")

    def _take_sizes(self, lent: Shapes) -> None:
        program, shapes = self.program, {**self._shapes, **lent}
        sizes: dict[Atom, int] = {n: shapes[name][axis] for n, (name, axis) in program.dimensions.items()}
        if not program.serves(sizes):
            raise ValueError(f"this Program was not compiled for the sizes {sizes}")
        for slot in self._resizable:
            binding = program.bindings[slot - FIRST_TENSOR_SLOT]
            given = self._tensors[slot].array.shape if slot in self._tensors else lent[binding.name]
            if given != (shape := tuple(evaluate(n, sizes) for n in binding.shape)):
                raise ValueError(f"{binding.name!r} is {binding.dtype}{given}, but must be {binding.dtype}{shape}")
        self.sizes = sizes | {size: evaluate(extent, sizes) for size, extent in program.derived.items()}
        self._layouts = self._layouts | {ARENA_SLOT: program.plans[ARENA_SLOT].lay_out(self.sizes)}
        self._tables = {
            name: (self._tables.get(name) if name == PREPARE else None) or self._table(template)
            for name, template in templates_of(program).items()
        }
        self._workspace.reserve(self._layouts[ARENA_SLOT][1])

    def resized(self, lent: Shapes) -> Instance:
        """One for other shapes of the same lent arrays. It shares all else with this one, so they must take turns."""
        other = copy.copy(self)
        other._take_sizes(lent)
        return other

    def table(self, steps: Steps) -> Table:
        """The profiler's version of the Program's steps, made ready for `walk`."""
        return self._table(Template(steps, self.program.plans))

    def _table(self, template: Template) -> Table:
        share = partial(parts_for, threads=self.threads, finer=self.threads == self._pool.threads)
        starts = [start for slot in self.program.plans for start in self._layouts[slot][0]]
        return Table(template, starts, self.sizes, share)

    def _memory(self, slot: int) -> NDArray[Any]:
        if slot < FIRST_TENSOR_SLOT:
            return self._workspace.arena if slot == ARENA_SLOT else self._prepared.memory
        return self._tensors[slot].array if slot in self._tensors else self._lent[self._lent_slots.index(slot)]

    def rebind(self, name: str, tensor: Tensor) -> None:
        """Use another tensor of the same shape and dtype. A name that the Program does not use is ignored."""
        if (slot := self._slots.get(name)) is None:
            return
        old, new = self._tensors[slot].array, tensor.array
        if name in self.program.parameters or new.shape != old.shape or new.dtype != old.dtype:
            raise ValueError(f"{name!r} is a parameter, or {new.dtype}{new.shape} is not {old.dtype}{old.shape}")
        self._tensors[slot] = tensor
        self._bases[slot] = address_of(new)

    def run_on(self, stage: str, arrays: Sequence[NDArray[Any]]) -> None:
        """`arrays` go with `lent`. Nothing checks that they are C-ordered, aligned, and of their shapes and dtypes."""
        bases = self._bases
        for slot, array in zip(self._lent_slots, arrays):  # noqa: B905 - The keyword would cost a tiny call 5%.
            bases[slot] = address_of(array)
        self._lent = arrays
        try:
            self.run(stage)
        finally:
            self._lent = ()

    def run(self, stage: str) -> None:
        """Run one stage and bump the versions of what it wrote. A later stage may be run again and again."""
        if self._generation != self._workspace.generation:
            self._bases[ARENA_SLOT], self._generation = address_of(self._workspace.arena), self._workspace.generation
        if PREPARE in self._tables and self._prepared.is_stale():
            self._prepared.refresh(partial(self._walk_stage, PREPARE))
        for slot in self._written[stage]:  # First, so that an interrupt cannot leave a write uncounted.
            self._tensors[slot].version.count += 1
        self._walk_stage(stage)

    def _walk_stage(self, stage: str) -> None:
        if (recorder := tracing.recorder) is None:
            self.walk(self._tables[stage])
        else:
            recorder.walk(self, stage)

    def walk(self, table: Table) -> None:
        pool, position, end = self._pool, -1, len(table.steps)
        if table.parallel and not pool.is_started:
            pool.start()
        self._bases[SCRATCH_SLOT] = pool.scratch.address
        while (position := pool.run(pool.state, table.address, position + 1, self._bases_address)) < end:
            self._call_host(cast(HostCall, table.steps[position]))

    def _call_host(self, call: HostCall) -> None:
        def array(operand: Operand) -> NDArray[Any]:
            pointer = operand.pointer
            start = 0 if pointer.block is None else self._layouts[pointer.slot][0][pointer.block]
            shape = [evaluate(n, self.sizes) for n in operand.shape]
            return np.ndarray(shape, operand.dtype, self._memory(pointer.slot), start + pointer.offset)

        inputs, outputs = list(map(array, call.inputs)), list(map(array, call.outputs))
        for given in inputs:
            given.flags.writeable = False
        for output in outputs:
            output.fill(0)
        call.function(self._host_state, inputs, outputs)

    def describe(self) -> str:
        """The fused kernels of each stage, and the memory."""
        lines = []
        for name, table in self._tables.items():
            lines.append(f"{name}: {sum(isinstance(step, Launch) for step in table.steps)} kernels")
            for i, (step, parts) in enumerate(zip(table.steps, table.parts, strict=True)):
                layers = ", ".join(repr(self.layer_names.get(layer, layer)) for layer in step.layers)
                lines.append(
                    f"{i:5} {step.label}" + f" for {layers}" * bool(layers) + f", in {parts} parts" * (parts > 1)
                )
        for name, slot in ("arena", ARENA_SLOT), ("prepared", PREPARED_SLOT):
            blocks = len(self.program.plans[slot].sizes)
            lines.append(f"{name}: {self._layouts[slot][1]:,} bytes for {blocks} blocks")
        return "\n".join(lines)
