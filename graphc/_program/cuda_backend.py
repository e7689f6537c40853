"""The `Backend` of GPUs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from graphc._ir import Graph, Value
from graphc._program.backends import Code
from graphc._program.keeping import Entry
from graphc._program.reader import Reader
from graphc._program.rules import work_for
from graphc._program.schedule import Schedule
from graphc._program.switches import Dump
from graphc_kernels.cuda import compiler, staging
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Call, Contraction, Kernel
from graphc_runtime.extents import Dimension


@dataclass(frozen=True)
class CudaBackend:
    gpu: Gpu
    disabled: Collection[str]
    multiplies_halves: ClassVar[bool] = True

    def specialize(self, graph: Graph) -> Graph:
        return graph

    def work_for(self, reader: Reader, value: Value, fixed: set[Value]) -> Sequence[Kernel | Contraction]:
        return work_for(reader, value)

    def stage(self, work: Kernel | Contraction, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
        return staging.stage(work, self.gpu, is_fixed)

    def regroup(self, schedule: Schedule) -> Schedule:
        return schedule

    def compile(self, calls: Collection[Call], dump: Dump) -> Code:
        distinct = {compiler.signature(call): call for call in calls}
        positions, kernels = {signature: i for i, signature in enumerate(distinct)}, []
        for call in distinct.values():
            dump("kernel.ll", compiler.kernel_module, call, self.gpu)
            kernels.append(compiler.device_code(call, self.gpu))
            dump("kernel.ptx", str, kernels[-1].ptx)
        return Code(lambda call: positions[compiler.signature(call)], tuple(kernels))

    def entry_for(self, graph: Graph, dimensions: Mapping[Dimension, tuple[str, int]]) -> Entry | None:
        return None
