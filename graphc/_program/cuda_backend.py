"""The `Backend` of GPUs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, cast

from graphc._ir import Graph, Value
from graphc._program.backends import Code
from graphc._program.chaining import chain
from graphc._program.reader import Reader
from graphc._program.rules import work_for
from graphc._program.schedule import AnyStep, Schedule, Step
from graphc._program.switches import Dump
from graphc_kernels.algorithms import Scan, Sort
from graphc_kernels.axes import dense
from graphc_kernels.cuda import compiler, scanning, sorting, staging
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.expr import Buffer, load
from graphc_kernels.spec import Call, Contraction, Kernel


@dataclass(frozen=True)
class CudaBackend:
    target: Gpu
    disabled: Collection[str]
    multiplies_halves: ClassVar[bool] = True

    def specialize(self, graph: Graph) -> Graph:
        return graph

    def work_for(self, reader: Reader, value: Value, fixed: set[Value]) -> Sequence[Kernel | Contraction]:
        work = work_for(reader, value)
        return [work[0], *sorting.scatter(cast(Kernel, work[1]), self.target)] if value.op == "scatter" else work

    def routine(self, reader: Reader, node: Value, inputs: Sequence[Buffer], result: Buffer) -> list[Kernel]:
        match node.attrs.algorithm:
            case Scan() as work:
                outer, count, inner = map(reader.extent, work.shape)
                return scanning.scan(work._replace(shape=(outer, count, inner)), inputs, result, self.target)
            case Sort(shape, wanted, key):
                (row, column), _ = reader.axes([reader.extent(n) for n in shape], range(2))
                keys = key(load(inputs[0], dense([row, column])))
                return sorting.sort(keys, [row], column, result, reader.extent(wanted))
        return []

    def stage(self, work: Kernel | Contraction, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
        return staging.stage(work, self.target, is_fixed)

    def regroup(self, schedule: Schedule) -> Schedule:
        schedule = schedule if "band" in self.disabled else chain(schedule)
        return schedule.with_stages({name: list(self._tiled(stage)) for name, stage in schedule.stages.items()})

    def _tiled(self, steps: Sequence[AnyStep]) -> Iterator[AnyStep]:
        for step in steps:
            if isinstance(step, Step):
                yield from (replace(step, kernel=kernel) for kernel in staging.tiled(step.kernel, self.target))
            else:
                yield step

    def compile(self, calls: Collection[Call], dump: Dump) -> Code:
        distinct = {compiler.signature(call): call for call in calls}
        positions, kernels = {signature: i for i, signature in enumerate(distinct)}, []
        for call in distinct.values():
            dump("kernel.ll", compiler.kernel_module, call, self.target)
            kernels.append(compiler.device_code(call, self.target))
            dump("kernel.ptx", str, kernels[-1].ptx)
        return Code(lambda call: positions[compiler.signature(call)], tuple(kernels))
