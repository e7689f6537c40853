"""A Program bound to tensors."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from weakref import WeakValueDictionary

import numpy as np

from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT, SCRATCH_BYTES, STEP_WORDS
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.program import PREPARE, Launch, Program
from graphc_runtime.tensor import Tensor, allocate
from graphc_runtime.threads import ThreadPool

WORK_PER_THREAD = 40_000  # Less than this is done before another core has fetched its share.
WORK_PER_PART = 8_000_000  # Longer launches are cut finer, so that a slow core holds nobody up.
MOST_PARTS_PER_THREAD = 8

_count = attrgetter("count")


class _Prepared:
    """What a Program derives from its parameters. Instances on the same parameters share it."""

    _shared: WeakValueDictionary[tuple[object, ...], _Prepared] = WeakValueDictionary()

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


class _Steps:
    """The launches of one stage as the table that native code walks."""

    def __init__(
        self, launches: Sequence[Launch], offsets: Mapping[int, list[int]], sizes: Mapping[Atom, int], threads: int
    ) -> None:
        words: list[int] = []
        self._table = np.zeros((len(launches), STEP_WORDS), np.int64)
        for step, launch in zip(self._table, launches, strict=True):
            step[:] = launch.address, 8 * len(words), _parts(evaluate(launch.work, sizes), threads)
            for p in launch.pointers:
                words += p.slot, p.offset + (0 if p.block is None else offsets[p.slot][p.block])
            words += (evaluate(size, sizes) for size in launch.sizes)
        self._arguments = np.array(words, np.int64)
        self._table[:, 1] += self._arguments.ctypes.data
        self.parts: list[int] = self._table[:, 2].tolist()
        self.address, self.count, self.parallel = self._table.ctypes.data, len(launches), max([1, *self.parts]) > 1


def _parts(work: int, threads: int) -> int:
    if threads == 1 or work < threads * WORK_PER_THREAD:
        return max(1, min(threads, work // WORK_PER_THREAD))
    return threads * max(1, min(MOST_PARTS_PER_THREAD, work // (threads * WORK_PER_PART)))


class Instance:
    """A Program bound to tensors, with an arena of its own. One thread at a time may use it."""

    def __init__(self, program: Program, tensors: Mapping[str, Tensor], pool: ThreadPool) -> None:
        self.program, self._pool = program, pool
        self._tensors = [binding.constant or tensors[binding.name] for binding in program.bindings]
        sizes = _sizes(program, tensors)
        layouts = {slot: plan.lay_out(sizes) for slot, plan in program.plans.items()}
        offsets = {slot: starts for slot, (starts, _) in layouts.items()}
        self._steps = {name: _Steps(stage, offsets, sizes, pool.threads) for name, stage in program.stages.items()}
        self._written = {stage: [tensors[n].version for n in names] for stage, names in program.destinations.items()}

        parameters = [tensors[name] for name in sorted(program.parameters)]
        self._prepared = _Prepared.of(program, layouts[PREPARED_SLOT][1], parameters)
        self._scratch, self._arena = allocate(pool.threads * SCRATCH_BYTES), allocate(layouts[ARENA_SLOT][1])
        memories = [self._scratch, self._arena, self._prepared.memory, *(tensor.array for tensor in self._tensors)]
        self._bases = np.array([memory.ctypes.data for memory in memories], np.uintp)
        self._bases_address = self._bases.ctypes.data

    def run(self, stage: str) -> None:
        """Run one stage and bump the versions of what it wrote. A later stage may be run again and again."""
        if PREPARE in self._steps:
            self._prepared.refresh(lambda: self._walk(self._steps[PREPARE]))
        for version in self._written[stage]:  # First, so that an interrupt cannot leave a write uncounted.
            version.count += 1
        self._walk(self._steps[stage])

    def _walk(self, steps: _Steps) -> None:
        self._pool.run(steps.address, steps.count, self._bases_address, steps.parallel)

    def describe(self) -> str:
        """The fused kernels of each stage, and the memory."""
        lines = []
        for name, launches in self.program.stages.items():
            lines.append(f"{name}: {len(launches)} kernels")
            parts = self._steps[name].parts
            lines += [f"{i:5} {step.label}, {parts[i]} part{'s'[: parts[i] - 1]}" for i, step in enumerate(launches)]
        for name, slot, memory in (
            ("arena", ARENA_SLOT, self._arena),
            ("prepared", PREPARED_SLOT, self._prepared.memory),
        ):
            lines.append(f"{name}: {memory.size:,} bytes for {len(self.program.plans[slot].sizes)} buffers")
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
