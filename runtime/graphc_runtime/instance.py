"""A Program bound to tensors."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from graphc_runtime import tracing
from graphc_runtime.abi import ARENA_SLOT, FIRST_TENSOR_SLOT, JUMP, PREPARED_SLOT, SCRATCH_BYTES, SCRATCH_SLOT, STOP
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.program import PREPARE, HostCall, Jump, Launch, Operand, Pointer, Program
from graphc_runtime.tensor import Tensor, allocate
from graphc_runtime.threads import ThreadPool

WORK_PER_THREAD = 40_000  # Less than this is done before another core has fetched its share.
WORK_PER_PART = 8_000_000  # Longer launches are cut finer, so that a slow core holds nobody up.
MOST_PARTS_PER_THREAD = 8

_count = attrgetter("count")
_Placer = Callable[[Pointer], tuple[int, int]]  # Gives the slot and the byte offset.


class _Prepared:
    """What a Program derives from its parameters. Instances on the same parameters share it."""

    _shared: ClassVar[WeakValueDictionary[tuple[object, ...], _Prepared]] = WeakValueDictionary()

    def __init__(self, size: int, parameters: Sequence[Tensor]) -> None:
        self.memory = allocate(size)
        self._versions = [tensor.version for tensor in parameters]
        self._seen: list[int] | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, program: Program, size: int, parameters: Sequence[Tensor]) -> _Prepared:
        key = (program, *parameters)
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(size, parameters))

    def refresh(self, prepare: Callable[[], None]) -> None:
        counts = list(map(_count, self._versions))
        if counts != self._seen:
            with self._lock:
                if counts != self._seen:
                    prepare()
                    self._seen = counts


class Table:
    """The steps of one stage, as the words that native code walks."""

    def __init__(
        self,
        steps: Sequence[Launch | Jump | HostCall],
        place: _Placer,
        sizes: Mapping[Atom, int],
        share: Callable[[int], int],
    ) -> None:
        rows: list[tuple[int, int, int]] = []
        words: list[int] = []
        self.parts = [share(evaluate(step.work, sizes)) if isinstance(step, Launch) else 1 for step in steps]
        for step, parts in zip(steps, self.parts, strict=True):
            if isinstance(step, Launch):
                rows.append((step.address, 8 * len(words), parts))
                words += (word for pointer in step.pointers for word in place(pointer))
                words += (evaluate(size, sizes) for size in step.sizes)
            elif isinstance(step, Jump):
                rows.append((JUMP, 8 * len(words), step.position))
                words += *place(step.flag), step.when
            else:
                rows.append((STOP, 0, 0))
        self._rows, self._arguments = np.array([*rows, (STOP, 0, 0)], np.int64), np.array(words, np.int64)
        self._rows[:, 1] += self._arguments.ctypes.data
        self.steps, self.address, self.parallel = steps, self._rows.ctypes.data, max([1, *self.parts]) > 1


def _parts(work: int, threads: int, finer: bool) -> int:
    """More parts than `threads` would let more of the pool join in, so that needs `finer`."""
    if threads == 1 or not finer or work < threads * WORK_PER_THREAD:
        return max(1, min(threads, work // WORK_PER_THREAD))
    return threads * max(1, min(MOST_PARTS_PER_THREAD, work // (threads * WORK_PER_PART)))


class Workspace:
    """One caller's arena. Instances that share it take turns, each running all its stages before the next."""

    def __init__(self) -> None:
        self.scratch = self.arena = allocate(0)
        self.generation = 0

    def reserve(self, scratch: int, arena: int) -> None:
        if scratch > self.scratch.size:
            self.scratch, self.generation = allocate(scratch), self.generation + 1
        if arena > self.arena.size:
            self.arena, self.generation = allocate(arena), self.generation + 1


class Instance:
    """A Program bound to tensors and to a workspace. One thread at a time may use it."""

    def __init__(
        self,
        program: Program,
        tensors: Mapping[str, Tensor],
        pool: ThreadPool,
        threads: int,
        workspace: Workspace,
        host_state: dict[Any, Any],
    ) -> None:
        self.program, self._pool, self._workspace, self._host_state = program, pool, workspace, host_state
        self._tensors = [binding.constant or tensors[binding.name] for binding in program.bindings]
        self._positions = {binding.name: i for i, binding in enumerate(program.bindings) if not binding.constant}
        self._written = {stage: [self._positions[n] for n in names] for stage, names in program.destinations.items()}
        self.sizes = _sizes(program, tensors)
        self._layouts = {slot: plan.lay_out(self.sizes) for slot, plan in program.plans.items()}
        self.threads = min(threads, pool.threads)
        self._tables = {name: self.table(stage) for name, stage in program.stages.items()}
        self.layer_names: Mapping[str, str] = {}
        """What this caller calls the Program's layers, where that differs: networks of one structure share Programs."""

        parameters = [tensors[name] for name in sorted(program.parameters)]
        self._prepared = _Prepared.of(program, self._layouts[PREPARED_SLOT][1], parameters)
        workspace.reserve(pool.threads * SCRATCH_BYTES, self._layouts[ARENA_SLOT][1])
        slots = range(FIRST_TENSOR_SLOT + len(self._tensors))
        self._bases = np.array([self._memory(slot).ctypes.data for slot in slots], np.uintp)
        self._bases_address, self._generation = self._bases.ctypes.data, workspace.generation

    def table(self, steps: Sequence[Launch | Jump | HostCall]) -> Table:
        """The Program's steps, or the profiler's version of them, made ready for `walk`."""
        share = partial(_parts, threads=self.threads, finer=self.threads == self._pool.threads)
        return Table(steps, self._place, self.sizes, share)

    def _place(self, pointer: Pointer) -> tuple[int, int]:
        start = 0 if pointer.block is None else self._layouts[pointer.slot][0][pointer.block]
        return pointer.slot, start + pointer.offset

    def _memory(self, slot: int) -> NDArray[Any]:
        if slot >= FIRST_TENSOR_SLOT:
            return self._tensors[slot - FIRST_TENSOR_SLOT].array
        return (self._workspace.scratch, self._workspace.arena, self._prepared.memory)[slot]

    def rebind(self, name: str, tensor: Tensor) -> None:
        """Use another tensor of the same shape and dtype. A name that the Program does not use is ignored."""
        if (position := self._positions.get(name)) is None:
            return
        old, new = self._tensors[position].array, tensor.array
        if name in self.program.parameters or new.shape != old.shape or new.dtype != old.dtype:
            raise ValueError(f"{name!r} is a parameter, or {new.dtype}{new.shape} is not {old.dtype}{old.shape}")
        self._tensors[position] = tensor
        self._bases[FIRST_TENSOR_SLOT + position] = new.ctypes.data

    def run(self, stage: str) -> None:
        """Run one stage and bump the versions of what it wrote. A later stage may be run again and again."""
        if self._generation != self._workspace.generation:
            for slot in SCRATCH_SLOT, ARENA_SLOT:
                self._bases[slot] = self._memory(slot).ctypes.data
            self._generation = self._workspace.generation
        if PREPARE in self._tables:
            self._prepared.refresh(lambda: self._walk_stage(PREPARE))
        for position in self._written[stage]:  # First, so that an interrupt cannot leave a write uncounted.
            self._tensors[position].version.count += 1
        self._walk_stage(stage)

    def _walk_stage(self, stage: str) -> None:
        if (recorder := tracing.recorder) is None:
            self.walk(self._tables[stage])
        else:
            recorder.walk(self, stage)

    def walk(self, table: Table) -> None:
        position, end = -1, len(table.steps)
        while (position := self._pool.run(table.address, position + 1, self._bases_address, table.parallel)) < end:
            self._call_host(cast(HostCall, table.steps[position]))

    def _call_host(self, call: HostCall) -> None:
        def array(operand: Operand) -> NDArray[Any]:
            slot, offset = self._place(operand.pointer)
            shape = [evaluate(n, self.sizes) for n in operand.shape]
            return np.ndarray(shape, operand.dtype, self._memory(slot), offset)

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


def _sizes(program: Program, tensors: Mapping[str, Tensor]) -> dict[Atom, int]:
    """The value of every dimension. Kernels check nothing, so each tensor is checked here."""
    sizes: dict[Atom, int] = {n: tensors[name].array.shape[axis] for n, (name, axis) in program.dimensions.items()}
    if not program.serves(sizes):
        raise ValueError(f"this Program was not compiled for the sizes {sizes}")
    for binding in program.bindings:
        array = (binding.constant or tensors[binding.name]).array
        shape = tuple(evaluate(n, sizes) for n in binding.shape)
        if (array.shape, array.dtype) != (shape, binding.dtype):
            raise ValueError(f"{binding.name!r} is {array.dtype}{array.shape}, but must be {binding.dtype}{shape}")
    for name in (name for names in program.destinations.values() for name in names):
        if not tensors[name].array.flags.writeable:
            raise ValueError(f"{name!r} is read-only, but the Program writes it")
    return sizes | {size: evaluate(extent, sizes) for size, extent in program.derived.items()}
