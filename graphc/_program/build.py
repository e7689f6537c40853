"""The compiler's driver: a graph goes in, a Program comes out."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping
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
from graphc._program.fusion import drop_unread_stores, fuse
from graphc._program.linking import Linker
from graphc._program.lowering import Lowering
from graphc._program.memory import describe_memory, plan_memory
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
    disabled, dump = disabled_passes(), Dump()
    checks, observer = frozenset() if locate else wanted_checks(), observed.get()
    backend = backend_for(target, disabled)
    derived: dict[Extent, Dimension] = {}

    def schedule_of(graph: Graph) -> Schedule:
        """Also called for the body of each loop."""
        dump("graph.txt", str, graph)
        for rewrite in legalize, backend.specialize, *OPTIMIZATIONS:
            if rewrite.__name__ not in disabled:
                graph = rewrite(graph)
                dump(f"{rewrite.__name__}.txt", str, graph)
        fixed, fusing = fixed_values(graph), "fuse" not in disabled
        reader = Reader({} if "layout" in disabled else choose_layouts(graph), derived)
        stored = choose_stored(graph, fixed, fuse=fusing, multiplies_halves=backend.multiplies_halves)
        steps = Lowering(graph, stored, fixed, reader, backend, schedule_of).run()
        steps = steps if "recompute" in disabled else recompute(steps, graph.recomputed)
        dump("kernels.txt", str, steps)
        steps = drop_unread_stores(fuse(steps) if fusing else steps)
        steps = apply_updates(backend.regroup(steps))
        dump("fused.txt", str, steps)
        return with_checks(steps, graph, reader, checks, dimensions) if isinstance(graph, Followed) else steps

    with recording_guards() as traced:
        graph = make_graph()
    is_watched = dump.is_on or checks or observer is not None
    entry = None if isinstance(target, Target) or locate or is_watched else backend.entry_for(graph, dimensions)
    if entry and (kept := entry.load()):
        return replace(kept, guards=kept.guards | traced)

    with recording_guards() as guards:
        schedule = schedule_of(graph := Followed.of(graph) if checks else graph)
    if graph.budget is None and not graph.recomputed:
        plans, places = plan_memory(schedule, reuse="reuse_memory" not in disabled)
    else:
        schedule, (plans, places) = fit_to_budget(schedule, graph.budget)
        dump("fitted.txt", str, schedule)
    dump("memory.txt", describe_memory, plans, places)
    linker = Linker(schedule, places, lambda calls: Code(locate) if locate else backend.compile(calls, dump))

    def read_by(*stages: str) -> frozenset[str]:
        buffers = {buffer for name in stages for step in schedule.stages[name] for buffer in step.reads}
        return frozenset(b.name for buffer, b in schedule.bindings.items() if buffer in buffers and not b.constant)

    axes = ((n, b.name, axis) for b in schedule.bindings.values() for axis, n in enumerate(b.shape))
    formulas = {size: extent for extent, size in derived.items()}
    program = Program(
        bindings=tuple(schedule.bindings.values()),
        inputs=read_by(*schedule.stages),
        parameters=read_by(PREPARE),
        stages={name: linker.link(steps) for name, steps in schedule.stages.items() if steps or name != PREPARE},
        destinations={name: tuple(stage) for name, stage in graph.stages.items()},
        plans=plans,
        dimensions={n: (name, axis) for n, name, axis in axes if isinstance(n, Dimension)} | dict(dimensions),
        derived=formulas,
        guards=frozenset(substitute(guard, dict(formulas.items())) for guard in guards),
        code=linker.code.kernels,
        budget=graph.budget if isinstance(graph.budget, int) else None,
    )
    if entry:
        entry.save(program)
    program = replace(program, guards=program.guards | traced)
    if observer is not None:
        observer.append(Built(schedule, places, program))
    return program
