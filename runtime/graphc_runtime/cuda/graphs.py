"""CUDA graphs: launches that one call of the driver repeats.

They are built node by node rather than captured, so no rule of a capture binds other threads or libraries, and a launch
can get other addresses.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from graphc_runtime.cuda.driver import api
from graphc_runtime.cuda.modules import Argument, Kernel
from graphc_runtime.cuda.streams import Event, Stream


class Call(NamedTuple):
    """The arguments of `Stream.launch`. The grid is not empty."""

    kernel: Kernel
    grid: tuple[int]
    block: tuple[int]
    arguments: Sequence[Argument]


class Graph:
    """Its steps run one after another; an event among them is recorded. Device memory must outlive their runs."""

    def __init__(self, stream: Stream, steps: Sequence[Call | Event]) -> None:
        self._stream, self._steps = stream, list(steps)  # They keep their kernels loaded.
        self._context = context = stream.context
        graph = context.call("cuGraphCreate", 0)
        context.release_with(self, "cuGraphDestroy", graph)  # Not sooner, since `update` names its nodes.
        self._nodes: list[object] = []
        for step in steps:
            place = graph, self._nodes[-1:], len(self._nodes[-1:])
            if isinstance(step, Event):
                self._nodes.append(context.call("cuGraphAddEventRecordNode", *place, step.handle))
            else:
                self._nodes.append(self._call_with(step, "cuGraphAddKernelNode", *place))
        self._handle = context.call("cuGraphInstantiate", graph, 0)
        context.release_with(self, "cuGraphExecDestroy", self._handle)

    def launch(self) -> None:
        self._context.call("cuGraphLaunch", self._handle, self._stream.handle)

    def update(self, position: int, call: Call) -> None:
        """For later launches only."""
        self._call_with(call, "cuGraphExecKernelNodeSetParams", self._handle, self._nodes[position])
        self._steps[position] = call

    def _call_with(self, call: Call, name: str, *args: object) -> object:
        node, packed = api().CUDA_KERNEL_NODE_PARAMS(), call.kernel.pack(call.arguments)
        node.func, node.kernelParams = call.kernel.handle, ctypes.addressof(packed)
        node.gridDimX, node.gridDimY, node.gridDimZ = *call.grid, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = *call.block, 1, 1
        return self._context.call(name, *args, node)
