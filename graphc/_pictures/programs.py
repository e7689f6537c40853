"""What the page shows of a Program's forward stage: its kernels, and the buffers in its arena."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from graphc._program.observing import Built
from graphc._program.schedule import AnyStep, Repeat, Step, flattened
from graphc_kernels.expr import Buffer
from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from graphc_runtime.extents import Atom, evaluate
from graphc_runtime.program import Jump, Launch

Record: TypeAlias = dict[str, Any]

STAGE = "forward"
_MOST_LINES = 120


def _sizes(built: Built) -> dict[Atom, int]:
    return {n: n.typical for n in (*built.program.dimensions, *built.program.derived)}


def kernels_of(built: Built, seconds: Mapping[int, float]) -> list[Record]:
    """`seconds` goes by position in the stage. A kernel's "layers" are names here."""
    launches = [(i, step) for i, step in enumerate(built.program.stages[STAGE]) if not isinstance(step, Jump)]
    kernels: list[Record] = []
    writers: dict[Buffer, list[int]] = {}
    sizes = _sizes(built)
    for step, (position, launch) in zip(flattened(built.schedule.stages[STAGE]), launches, strict=True):
        costs = (launch.flops, launch.bytes_moved) if isinstance(launch, Launch) else (0, 0)
        name, _, loops = launch.label.partition(" -> ")[0].partition(" [")
        code = str(step.kernel).splitlines() if isinstance(step, Step) else []
        kernels.append(
            {
                "name": name,
                "loops": loops.removesuffix("]"),
                "layers": list(launch.layers),
                "sources": list(dict.fromkeys(k for buffer in step.reads for k in writers.get(buffer, ()))),
                "seconds": seconds.get(position, 0),
                "flops": evaluate(costs[0], sizes),
                "bytes": evaluate(costs[1], sizes),
                "code": code[:_MOST_LINES] + ["  ..."] * (len(code) > _MOST_LINES),
            }
        )
        for buffer in step.writes:
            writers.setdefault(buffer, []).append(len(kernels) - 1)
    return kernels


def _lives(steps: Sequence[AnyStep], lives: dict[Buffer, list[int]], time: int = 0) -> int:
    """Notes the first and the last kernel that need each buffer, and returns the number of the next kernel."""
    for step in steps:
        end = _lives(step.body, lives, time) if isinstance(step, Repeat) else time + 1
        for buffer in (*step.reads, *step.writes):
            if not (isinstance(step, Repeat) and buffer in step.temporaries):
                lives[buffer] = [min(lives.get(buffer, [time])[0], time), end - 1]
        time = end
    return time


def memory_of(built: Built) -> Record:
    lives: dict[Buffer, list[int]] = {}
    count = _lives(built.schedule.stages[STAGE], lives)
    sizes, plans = _sizes(built), built.program.plans
    starts, arena = plans[ARENA_SLOT].lay_out(sizes)
    buffers: list[Record] = []
    live: list[dict[int, int]] = [{} for _ in range(count)]  # By block, which a result may take over from an input.
    for buffer, (born, dies) in lives.items():
        slot, block = built.places.get(buffer, (None, 0))
        if slot == ARENA_SLOT:
            size, dtype = evaluate(buffer.size, sizes) * buffer.dtype.itemsize, buffer.dtype.name
            life = {"born": born, "dies": dies}
            buffers.append({"name": buffer.name, "dtype": dtype, "bytes": size, "offset": starts[block], **life})
            for time in range(born, dies + 1):
                live[time][block] = size
    prepared = plans[PREPARED_SLOT].lay_out({})[1]
    return {"arena": arena, "prepared": prepared, "buffers": buffers, "live": [sum(x.values()) for x in live]}
