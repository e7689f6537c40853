"""The compiler's driver: a graph goes in, a Program comes out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from graphc._ir import Graph
from graphc._passes import OPTIMIZATIONS, legalize
from graphc._passes.analysis import fixed_values
from graphc._passes.layout import choose_layouts
from graphc._passes.storage import choose_stored
from graphc._program.fusion import fuse
from graphc._program.lowering import Schedule, Step, lower
from graphc._program.memory import plan_memory
from graphc._program.switches import Dump, disabled_passes
from graphc._program.updates import apply_updates
from graphc_kernels.cpu import compiler
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import call_of
from graphc_kernels.target import Target, host_target
from graphc_runtime.abi import FIRST_TENSOR_SLOT
from graphc_runtime.extents import Dimension, recording_guards
from graphc_runtime.program import PREPARE, Launch, Plan, Pointer, Program


def build_program(
    make_graph: Callable[[], Graph], dimensions: Mapping[Dimension, tuple[str, int]], target: Target | None = None
) -> Program:
    """The graph is made here so that the guards of its making are recorded too."""
    target, disabled, dump = target or host_target(), disabled_passes(), Dump()
    with recording_guards() as guards:
        graph = make_graph()
        schedule = _schedule(graph, target, disabled, dump)
    plans, places = plan_memory(schedule, reuse="reuse_memory" not in disabled)
    dump("memory.txt", _describe_memory, plans, places)

    slots: dict[Buffer, tuple[int, int | None]] = dict(places)
    slots |= {buffer: (slot, None) for slot, buffer in enumerate(schedule.bindings, FIRST_TENSOR_SLOT)}
    loaded: dict[str, compiler.LoadedCode] = {}

    def launch(step: Step) -> Launch:
        call = call_of(step.kernel)
        if call.signature not in loaded:
            dump("kernel.ll", compiler.kernel_module, call, target)
            dump("kernel.s", compiler.kernel_assembly, call, target)
            loaded[call.signature] = compiler.load_kernel(call, target)
        pointers = tuple(Pointer(*slots[buffer], start * buffer.dtype.itemsize) for buffer, start in call.pointers)
        address = loaded[call.signature].addresses[compiler.ENTRY]
        return Launch(address, pointers, call.sizes, step.kernel.work(), step.label)

    def read_by(*stages: str) -> frozenset[str]:
        buffers = {buffer for name in stages for step in schedule.stages[name] for buffer in step.kernel.reads}
        return frozenset(b.name for buffer, b in schedule.bindings.items() if buffer in buffers and not b.constant)

    stages = {name: tuple(map(launch, steps)) for name, steps in schedule.stages.items() if steps or name != PREPARE}
    bound = {
        n: (b.name, i) for b in schedule.bindings.values() for i, n in enumerate(b.shape) if isinstance(n, Dimension)
    }
    return Program(
        bindings=tuple(schedule.bindings.values()),
        inputs=read_by(*schedule.stages),
        parameters=read_by(PREPARE),
        stages=stages,
        destinations={name: tuple(stage) for name, stage in graph.stages.items()},
        plans=plans,
        dimensions={**bound, **dimensions},
        derived=schedule.derived,
        guards=frozenset(guards),
        code=tuple(loaded.values()),
    )


def _schedule(graph: Graph, target: Target, disabled: Collection[str], dump: Dump) -> Schedule:
    dump("graph.txt", str, graph)
    for rewrite in legalize, *OPTIMIZATIONS:
        if rewrite.__name__ not in disabled:
            graph = rewrite(graph)
            dump(f"{rewrite.__name__}.txt", str, graph)
    fixed, fusing = fixed_values(graph), "fuse" not in disabled
    orders = {} if "layout" in disabled else choose_layouts(graph)
    schedule = lower(graph, choose_stored(graph, fixed, fuse=fusing), fixed, orders, target)
    dump("kernels.txt", str, schedule)
    schedule = apply_updates(fuse(schedule) if fusing else schedule)
    dump("fused.txt", str, schedule)
    return schedule


def _describe_memory(plans: Mapping[int, Plan], places: Mapping[Buffer, tuple[int, int]]) -> str:
    return "\n".join(
        f"{buffer}: slot {slot}, block {block}, {plans[slot].sizes[block]} bytes, above {plans[slot].rests_on[block]}"
        for buffer, (slot, block) in places.items()
    )
