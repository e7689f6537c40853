"""From a graph of primitives to a Program, and from a Program to something that runs.

The compiler proper is imported on first use, since loading LLVM takes longer than all the rest of graphc.
"""

from collections.abc import Mapping
from typing import Any

from graphc._ir import Graph
from graphc._program.family import ProgramFamily
from graphc_runtime import Tensor
from graphc_runtime.instance import Instance
from graphc_runtime.program import Program

__all__ = ["Instance", "Program", "ProgramFamily", "compile_graph", "instantiate"]


def compile_graph(graph: Graph) -> Program:
    from graphc._program.build import build_program

    return build_program(lambda: graph, {})


def instantiate(program: Program, tensors: Mapping[str, Tensor], host_state: dict[Any, Any] | None = None) -> Instance:
    """Bind every input and destination by name; other entries are ignored. Host calls get `host_state`."""
    from graphc_kernels.cpu.compiler import thread_pool

    return Instance(program, tensors, thread_pool(), {} if host_state is None else host_state)
