"""From scheduled steps to a Program's: kernels get code, buffers get places, and loops become jumps."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from graphc._program.backends import Code
from graphc._program.costs import flops_and_bytes
from graphc._program.schedule import AnyStep, Callback, Repeat, Schedule, Step, flattened
from graphc_kernels.expr import Buffer
from graphc_kernels.spec import Call, call_of
from graphc_runtime.abi import FIRST_TENSOR_SLOT
from graphc_runtime.program import PREPARE, HostCall, Jump, Launch, Operand, Pointer


def _launches(steps: Iterable[AnyStep]) -> Iterator[Step]:
    return (step for step in flattened(steps) if isinstance(step, Step))


class Linker:
    def __init__(
        self,
        schedule: Schedule,
        places: Mapping[Buffer, tuple[int, int]],
        compile_calls: Callable[[Collection[Call]], Code],
    ) -> None:
        self._calls = {id(step): call_of(step.kernel) for step in _launches(schedule.steps())}
        for step in _launches(schedule.stages[PREPARE]):
            if not step.kernel.sums and not step.kernel.phases:  # The others' tiles are made for the target's vectors.
                self._calls[id(step)] = replace(self._calls[id(step)], is_rare=True)
        self._places: dict[Buffer, tuple[int, int | None]] = dict(places)
        self._places |= {buffer: (slot, None) for slot, buffer in enumerate(schedule.bindings, FIRST_TENSOR_SLOT)}
        self.code = compile_calls(self._calls.values())

    def link(self, steps: Sequence[AnyStep], first: int = 0) -> tuple[Launch | Jump | HostCall, ...]:
        """`first` is the position that the first of them will have."""
        linked: list[Launch | Jump | HostCall] = []
        for step in steps:
            if isinstance(step, Repeat):
                flag, start = self._pointer(step.flag), first + len(linked) + 1
                body = self.link(step.body, start)
                linked += (
                    Jump(flag, False, start + len(body) + 1, "loop"),
                    *body,
                    Jump(flag, True, start, "end of loop"),
                )
            else:
                linked.append(self._launch(step) if isinstance(step, Step) else self._host_call(step))
        return tuple(linked)

    def _pointer(self, buffer: Buffer, start: int = 0) -> Pointer:
        return Pointer(*self._places[buffer], start * buffer.dtype.itemsize)

    def _launch(self, step: Step) -> Launch:
        call = self._calls[id(step)]
        pointers = tuple(self._pointer(*pointer) for pointer in call.pointers)
        costs = flops_and_bytes(step.kernel)
        return Launch(self.code.locate(call), pointers, call.sizes, step.kernel.work(), step.label, step.layers, *costs)

    def _host_call(self, step: Callback) -> HostCall:
        node = step.node
        inputs, outputs = (
            tuple(Operand(self._pointer(buffer), *spec) for buffer, spec in zip(buffers, specs, strict=True))
            for buffers, specs in (
                (step.reads, [(x.shape, x.dtype) for x in node.inputs]),
                (step.writes, node.attrs.specs),
            )
        )
        return HostCall(node.attrs.function, inputs, outputs, f"host call {node.attrs}", (node.origin,))
