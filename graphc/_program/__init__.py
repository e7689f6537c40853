"""From a graph of primitives to a Program, and from a Program to something that runs.

The compiler proper is imported on first use, since loading LLVM takes longer than all the rest of graphc.
"""

from collections.abc import Mapping
from typing import Any

from graphc._ir import Graph
from graphc._program.family import ProgramFamily
from graphc_runtime import Tensor
from graphc_runtime.binding import BoundProgram
from graphc_runtime.instance import Instance, Workspace
from graphc_runtime.program import Program

__all__ = ["BoundProgram", "Program", "ProgramFamily", "Workspace", "compile_graph", "instantiate"]


def compile_graph(graph: Graph, device: int | None = None) -> Program:
    """`device` is the number of a GPU, or None for the CPU."""
    from graphc._program.build import build_program, target_for

    return build_program(lambda: graph, {}, target_for(device))


def instantiate(
    program: Program,
    tensors: Mapping[str, Tensor],
    host_state: dict[Any, Any] | None = None,
    threads: int | None = None,
    memory: Workspace | None = None,
    lent: Mapping[str, tuple[int, ...]] | None = None,
    device: int | None = None,
) -> BoundProgram:
    """Bind every input and destination by name, but for those that are `lent`; other entries are ignored.

    Host calls get `host_state`. At most `threads` of the pool's threads work on it. `device` is the one that
    it was compiled for.
    """
    state = {} if host_state is None else host_state
    if device is not None:
        from graphc._devices import instantiate_on

        return instantiate_on(device, program, tensors, state, memory or Workspace(), lent)
    from graphc_kernels.cpu.compiler import thread_pool

    pool = thread_pool()
    return Instance(program, tensors, pool, threads or pool.threads, memory or Workspace(), state, lent)
