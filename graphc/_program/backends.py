"""The stages of compiling that differ from one kind of target to another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from graphc._ir import Graph, Value
from graphc._passes.quantized import multiply_levels
from graphc._program import winograd
from graphc._program.banding import band
from graphc._program.reader import Reader
from graphc._program.rules import work_for
from graphc._program.schedule import Schedule
from graphc._program.switches import Dump
from graphc_kernels.cpu import compiler, emitting, staging
from graphc_kernels.cpu.multiplying import left_bytes
from graphc_kernels.cuda.target import Gpu
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Call, Contraction, Kernel
from graphc_kernels.target import Target, host_target


class Code(NamedTuple):
    locate: Callable[[Call], int]  # Gives a launch its address.
    kernels: tuple[object, ...] = ()


class Backend(Protocol):
    multiplies_halves: ClassVar[bool]
    """Whether a product reads float16 as it is, with no copy in float32."""

    @property
    def target(self) -> Target | Gpu: ...

    def specialize(self, graph: Graph) -> Graph:
        """The passes that this kind of target alone has code for. They come before the others."""

    def work_for(self, reader: Reader, value: Value, fixed: set[Value]) -> Sequence[Kernel | Contraction]:
        """The algorithm for a stored value."""

    def routine(self, reader: Reader, node: Value, inputs: Sequence[Buffer], result: Buffer) -> list[Kernel]:
        """Kernels that make a routine's first result in a better way than its own loops, if there are any."""

    def stage(self, work: Kernel | Contraction, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
        """Kernels that suit the target. `is_fixed` tells which buffers depend on parameters alone."""

    def regroup(self, schedule: Schedule) -> Schedule:
        """What follows fusion."""

    def compile(self, calls: Collection[Call], dump: Dump) -> Code:
        """Code for all launches of a Program."""


@dataclass(frozen=True)
class CpuBackend:
    target: Target
    disabled: Collection[str]
    multiplies_halves: ClassVar[bool] = False

    def specialize(self, graph: Graph) -> Graph:
        return graph if "multiply_levels" in self.disabled else multiply_levels(graph, left_bytes(self.target))

    def work_for(self, reader: Reader, value: Value, fixed: set[Value]) -> Sequence[Kernel | Contraction]:
        faster = None if "winograd" in self.disabled else winograd.lower(reader, value, fixed, self.target)
        return faster or work_for(reader, value)

    def routine(self, reader: Reader, node: Value, inputs: Sequence[Buffer], result: Buffer) -> list[Kernel]:
        return []

    def stage(self, work: Kernel | Contraction, is_fixed: Callable[[Buffer], bool]) -> list[Kernel]:
        return staging.stage(work, self.target, is_fixed)

    def regroup(self, schedule: Schedule) -> Schedule:
        return schedule if "band" in self.disabled else band(schedule, self.target)

    def compile(self, calls: Collection[Call], dump: Dump) -> Code:
        for call in {call.signature: call for call in calls}.values():
            dump("kernel.ll", emitting.kernel_module, call, self.target)
            dump("kernel.s", compiler.kernel_assembly, call, self.target)
        loaded = compiler.load_kernels(calls, self.target)
        return Code(lambda call: loaded[call.signature].addresses[emitting.ENTRY], tuple(loaded.values()))


def backend_for(target: Target | Gpu | None, disabled: Collection[str]) -> Backend:
    if not isinstance(target, Gpu):
        return CpuBackend(target or host_target(), disabled)
    from graphc._program.cuda_backend import CudaBackend  # It loads the generator and the driver's wrappers.

    return CudaBackend(target, disabled)
