"""The compiler's driver: a graph goes in, a Program comes out.

`_Compilation.run` has the order: optimize the graph, schedule its kernels, add any checks, plan memory, and link.
`build_program` surrounds that with tracing and the disk cache.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from graphc._checks import wanted_checks
from graphc._ir import Graph
from graphc._passes import OPTIMIZATIONS, legalize
from graphc._passes.analysis import fixed_values
from graphc._passes.layout import choose_layouts
from graphc._passes.storage import choose_stored
from graphc._program.backends import Code, backend_for
from graphc._program.budget import fit_to_budget
from graphc._program.checking import Followed, with_checks
from graphc._program.copies import share_copies
from graphc._program.fusion import drop_unread_stores, fuse
from graphc._program.keeping import Entry, entry_for
from graphc._program.linking import Linker
from graphc._program.lowering import Lowering
from graphc._program.memory import Memory, describe_memory, plan_memory
from graphc._program.observing import Built, observed
from graphc._program.reader import Reader
from graphc._program.recomputing import recompute
from graphc._program.schedule import Schedule
from graphc._program.switches import Dump, disabled_passes
from graphc._program.updates import apply_updates
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.spec import Call
from graphc_kernels.target import Target
from graphc_runtime import tracing
from graphc_runtime.extents import Dimension, Extent, recording_guards, substitute
from graphc_runtime.forking import restoring
from graphc_runtime.program import PREPARE, Program


def target_for(device: int | None) -> Gpu | None:
    """`device` is the number of a GPU, or None for this machine's CPU."""
    if device is None:
        return None
    from graphc._devices import target_of

    return target_of(device)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Compiling makes many objects that all survive, and scanning them again and again is a fifth of its time."""
    if not gc.isenabled():
        yield
        return
    with restoring(gc.enable):
        gc.disable()
        yield


@tracing.timed(tracing.COMPILING, "compile")
@_without_garbage_collection()
def build_program(
    make_graph: Callable[[], Graph],
    dimensions: Mapping[Dimension, tuple[str, int]],
    target: Target | Gpu | None = None,
    locate: Callable[[Call], int] | None = None,
) -> Program:
    """The graph is made here so that the guards of its making are recorded too.

    `locate` gives each launch its address. By default the kernel is compiled and loaded into this process.
    """
    compilation, observer = _Compilation(dimensions, target, locate), observed.get()
    with recording_guards() as traced:
        graph = make_graph()
    # An observer needs the schedule, and a CPU that is named may not be one whose code this process can load.
    entry = None if observer is not None or isinstance(target, Target) else compilation.cache_entry(graph)
    if entry and (kept := entry.load()):
        return replace(kept, guards=kept.guards | traced)

    built = compilation.run(graph)
    if entry:
        entry.save(built.program)
    program = replace(built.program, guards=built.program.guards | traced)
    if observer is not None:
        observer.append(built._replace(program=program))
    return program


class _Compilation:
    """The stages for one graph, and what they share with those for the bodies of its loops."""

    def __init__(
        self,
        dimensions: Mapping[Dimension, tuple[str, int]],
        target: Target | Gpu | None,
        locate: Callable[[Call], int] | None,
    ) -> None:
        self._dimensions, self._locate = dimensions, locate
        self._disabled, self._dump = disabled_passes(), Dump()
        self._checks = frozenset() if locate else wanted_checks()  # They call Python, which a library cannot.
        self._backend = backend_for(target, self._disabled)
        self._derived: dict[Extent, Dimension] = {}

    def cache_entry(self, graph: Graph) -> Entry | None:
        """The whole Program's place in the disk cache, if it is to have one."""
        if self._locate or self._checks or self._dump.is_on:
            return None
        return entry_for(graph, self._dimensions, self._backend.target, self._disabled)

    def run(self, graph: Graph) -> Built:
        with recording_guards() as guards:
            graph = self._optimized(Followed.of(graph) if self._checks else graph)
            schedule, reader = self._scheduled(graph)
            if isinstance(graph, Followed):
                schedule = with_checks(schedule, graph, reader, self._checks, self._dimensions)
        schedule, memory = self._planned(schedule, graph)
        return Built(schedule, memory.places, self._linked(schedule, memory, graph, guards))

    def _optimized(self, graph: Graph) -> Graph:
        self._dump("graph.txt", str, graph)
        for rewrite in legalize, self._backend.specialize, *OPTIMIZATIONS:
            if rewrite.__name__ not in self._disabled:
                graph = rewrite(graph)
                self._dump(f"{rewrite.__name__}.txt", str, graph)
        return graph

    def _scheduled(self, graph: Graph) -> tuple[Schedule, Reader]:
        """The reader knows the buffer and the layout of each stored value."""
        backend, disabled = self._backend, self._disabled
        fixed, fusing = fixed_values(graph), "fuse" not in disabled
        reader = Reader({} if "layout" in disabled else choose_layouts(graph), self._derived)
        stored = choose_stored(graph, fixed, fuse=fusing, multiplies_halves=backend.multiplies_halves)
        schedule = share_copies(Lowering(graph, stored, fixed, reader, backend, self._scheduled_body).run())
        schedule = schedule if "recompute" in disabled else recompute(schedule, graph.recomputed)
        self._dump("kernels.txt", str, schedule)
        schedule = drop_unread_stores(fuse(schedule) if fusing else schedule)
        schedule = apply_updates(backend.regroup(schedule))
        self._dump("fused.txt", str, schedule)
        return schedule, reader

    def _scheduled_body(self, body: Graph) -> Schedule:
        return self._scheduled(self._optimized(body))[0]

    def _planned(self, schedule: Schedule, graph: Graph) -> tuple[Schedule, Memory]:
        """Meeting a budget adds steps."""
        if graph.budget is None and not graph.recomputed:
            memory = plan_memory(schedule, reuse="reuse_memory" not in self._disabled)
        else:
            schedule, memory = fit_to_budget(schedule, graph.budget)
            self._dump("fitted.txt", str, schedule)
        self._dump("memory.txt", describe_memory, memory)
        return schedule, memory

    def _linked(self, schedule: Schedule, memory: Memory, graph: Graph, guards: Collection[Extent]) -> Program:
        linker = Linker(schedule, memory.places, self._code_for)
        axes = ((n, b.name, axis) for b in schedule.bindings.values() for axis, n in enumerate(b.shape))
        dimensions = {n: (name, axis) for n, name, axis in axes if isinstance(n, Dimension)}
        formulas = {size: extent for extent, size in self._derived.items()}
        return Program(
            bindings=tuple(schedule.bindings.values()),
            inputs=schedule.inputs_of(*schedule.stages),
            parameters=schedule.inputs_of(PREPARE),
            stages={name: linker.link(steps) for name, steps in schedule.stages.items() if steps or name != PREPARE},
            destinations={name: tuple(stage) for name, stage in graph.stages.items()},
            plans=memory.plans,
            dimensions=dimensions | dict(self._dimensions),
            derived=formulas,
            guards=frozenset(substitute(guard, dict(formulas.items())) for guard in guards),
            code=linker.code.kernels,
            budget=graph.budget if isinstance(graph.budget, int) else None,
        )

    def _code_for(self, calls: Collection[Call]) -> Code:
        return Code(self._locate) if self._locate else self._backend.compile(calls, self._dump)
