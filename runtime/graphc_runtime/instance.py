"""A Program bound to tensors."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.abi import ARENA_SLOT, JUMP, PREPARED_SLOT, SCRATCH_BYTES, STOP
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


class _Table:
    """The steps of one stage, as the words that native code walks."""

    def __init__(
        self, steps: Sequence[Launch | Jump | HostCall], place: _Placer, sizes: Mapping[Atom, int], threads: int
    ) -> None:
        rows: list[tuple[int, int, int]] = []
        words: list[int] = []
        self.parts = [_parts(evaluate(step.work, sizes), threads) if isinstance(step, Launch) else 1 for step in steps]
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


def _parts(work: int, threads: int) -> int:
    if threads == 1 or work < threads * WORK_PER_THREAD:
        return max(1, min(threads, work // WORK_PER_THREAD))
    return threads * max(1, min(MOST_PARTS_PER_THREAD, work // (threads * WORK_PER_PART)))


class Instance:
    """A Program bound to tensors, with an arena of its own. One thread at a time may use it."""

    def __init__(
        self, program: Program, tensors: Mapping[str, Tensor], pool: ThreadPool, host_state: dict[Any, Any]
    ) -> None:
        self.program, self._pool = program, pool
        self._tensors = [binding.constant or tensors[binding.name] for binding in program.bindings]
        sizes = _sizes(program, tensors)
        layouts = {slot: plan.lay_out(sizes) for slot, plan in program.plans.items()}

        def place(p: Pointer) -> tuple[int, int]:
            return p.slot, p.offset + (0 if p.block is None else layouts[p.slot][0][p.block])

        self._place, self._sizes, self._host_state = place, sizes, host_state
        self._tables = {name: _Table(stage, place, sizes, pool.threads) for name, stage in program.stages.items()}
        self._written = {stage: [tensors[n].version for n in names] for stage, names in program.destinations.items()}

        parameters = [tensors[name] for name in sorted(program.parameters)]
        self._prepared = _Prepared.of(program, layouts[PREPARED_SLOT][1], parameters)
        self._scratch, self._arena = allocate(pool.threads * SCRATCH_BYTES), allocate(layouts[ARENA_SLOT][1])
        self._memories = [
            self._scratch,
            self._arena,
            self._prepared.memory,
            *(tensor.array for tensor in self._tensors),
        ]
        self._bases = np.array([memory.ctypes.data for memory in self._memories], np.uintp)
        self._bases_address = self._bases.ctypes.data

    def run(self, stage: str) -> None:
        """Run one stage and bump the versions of what it wrote. A later stage may be run again and again."""
        if PREPARE in self._tables:
            self._prepared.refresh(lambda: self._walk(self._tables[PREPARE]))
        for version in self._written[stage]:  # First, so that an interrupt cannot leave a write uncounted.
            version.count += 1
        self._walk(self._tables[stage])

    def _walk(self, table: _Table) -> None:
        position, end = -1, len(table.steps)
        while (position := self._pool.run(table.address, position + 1, self._bases_address, table.parallel)) < end:
            self._call_host(cast(HostCall, table.steps[position]))

    def _call_host(self, call: HostCall) -> None:
        def array(operand: Operand) -> NDArray[Any]:
            slot, offset = self._place(operand.pointer)
            shape = [evaluate(n, self._sizes) for n in operand.shape]
            return np.ndarray(shape, operand.dtype, self._memories[slot], offset)

        inputs, outputs = list(map(array, call.inputs)), list(map(array, call.outputs))
        for given in inputs:
            given.flags.writeable = False
        for output in outputs:
            output.fill(0)
        call.function(self._host_state, inputs, outputs)

    def describe(self, names: Mapping[str, str] | None = None) -> str:
        """The fused kernels of each stage, and the memory. `names` renames layers, as Programs are shared."""
        lines = []
        for name, table in self._tables.items():
            lines.append(f"{name}: {sum(isinstance(step, Launch) for step in table.steps)} kernels")
            for i, (step, parts) in enumerate(zip(table.steps, table.parts, strict=True)):
                layers = ", ".join(repr((names or {}).get(layer, layer)) for layer in step.layers)
                lines.append(
                    f"{i:5} {step.label}" + f" for {layers}" * bool(layers) + f", in {parts} parts" * (parts > 1)
                )
        for name, slot in ("arena", ARENA_SLOT), ("prepared", PREPARED_SLOT):
            blocks = len(self.program.plans[slot].sizes)
            lines.append(f"{name}: {self._memories[slot].size:,} bytes for {blocks} blocks")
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
