"""A Program bound to tensors, on a GPU.

Python walks the steps. Launches between two jumps or host calls are a segment, which is captured as a CUDA graph when
it runs for the second time, and from then on is one call of the driver.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from graphc_runtime.binding import BoundProgram, Prepared, Shapes
from graphc_runtime.cuda.code import DeviceCode
from graphc_runtime.cuda.devices import Device, Memory
from graphc_runtime.cuda.mirrors import mirror_of
from graphc_runtime.cuda.modules import Kernel
from graphc_runtime.cuda.streams import Graph, Stream
from graphc_runtime.extents import evaluate
from graphc_runtime.program import PREPARE, HostCall, Jump, Launch, Operand, Plan, Pointer, Program
from graphc_runtime.tensor import Tensor


class DeviceWorkspace:
    """One caller's stream and arena. Instances that share it take turns, as with a `Workspace`."""

    def __init__(self, device: Device) -> None:
        self.device, self.stream, self.arena = device, device.new_stream(), device.allocate(0)

    def reserve(self, size: int) -> None:
        if size > self.arena.size:
            self.arena = self.device.allocate(size)


class _Segment:
    def __init__(self, launches: Sequence[tuple[Kernel, int, int, list[int]]]) -> None:
        self.launches = launches
        self._graph: Graph | None = None
        self._has_run = False

    def run(self, stream: Stream) -> None:
        if self._graph is None and self._has_run and len(self.launches) > 1:
            self._graph = stream.capture(partial(self._launch, stream))
        if self._graph is None:
            self._launch(stream)
        else:
            stream.replay(self._graph)
        self._has_run = True

    def _launch(self, stream: Stream) -> None:
        for kernel, blocks, threads, arguments in self.launches:
            stream.launch(kernel, (blocks,), (threads,), arguments)


class DeviceInstance(BoundProgram):
    """Bound tensors have mirrors on the device. Lent arrays are copied to and from a part of the arena."""

    def __init__(
        self,
        program: Program,
        tensors: Mapping[str, Tensor],
        workspace: DeviceWorkspace,
        host_state: dict[Any, Any],
        lent: Shapes | None = None,
    ) -> None:
        self._workspace, self._device, self._stream = workspace, workspace.device, workspace.stream
        super().__init__(program, tensors, host_state, lent or {})
        parameters = [tensors[name] for name in sorted(program.parameters)]
        allocate = partial(self._device.allocate, self._layouts[PREPARED_SLOT][1])
        self._prepared: Prepared[Memory] = Prepared.of((program, self._device), parameters, allocate)
        self._mirrors = {slot: mirror_of(tensor, self._device) for slot, tensor in self._tensors.items()}
        inputs = {
            slot for slot, binding in self._bindings.items() if binding.constant or binding.name in program.inputs
        }
        self._read = {name: sorted(inputs & _slots_of(steps)) for name, steps in program.stages.items()}

    def _lay_out(self) -> None:
        slots = [slot for slot in self._lent_slots if slot in self._bindings]
        sizes = [self._bytes(self._bindings[slot].shape, self._bindings[slot].dtype) for slot in slots]
        stacked = Plan((self._layouts[ARENA_SLOT][1], *sizes), ((), *((i,) for i in range(len(slots)))))
        (_, *starts), size = stacked.lay_out({})
        self._lent_starts = dict(zip(slots, starts, strict=True))
        self._workspace.reserve(size)
        self._segments: dict[tuple[str, int], _Segment] = {}
        self._placed: tuple[int, ...] = ()  # The addresses that the segments were made for.

    def _bytes(self, shape: Sequence[Any], dtype: np.dtype[Any]) -> int:
        return int(np.prod([evaluate(n, self.sizes) for n in shape], dtype=np.int64)) * dtype.itemsize

    def _rebound(self, slot: int) -> None:
        self._mirrors[slot] = mirror_of(self._tensors[slot], self._device)

    def run_on(self, stage: str, arrays: Sequence[NDArray[Any]]) -> None:
        lent = dict(zip(self._lent_slots, arrays, strict=False))
        for slot in self._read[stage]:
            if slot in lent:
                self._stream.upload(self._base(slot), lent[slot])
        self.run(stage)
        for slot in map(self._slots.__getitem__, self.program.destinations[stage]):
            if slot in lent:
                self._stream.download(lent[slot], self._base(slot))

    def run(self, stage: str) -> None:
        placed = self._workspace.arena.address, *(mirror.memory.address for mirror in self._mirrors.values())
        if placed != self._placed:
            self._segments, self._placed = {}, placed
        if PREPARE in self._read and self._prepared.is_stale():
            self._prepared.refresh(partial(self._walk, PREPARE))
        self._walk(stage)

    def _walk(self, stage: str) -> None:
        stream, steps, written, position = self._stream, self.program.stages[stage], self._written.get(stage, ()), 0
        for slot in self._read[stage]:
            if slot in self._mirrors:
                self._mirrors[slot].refresh(stream)
        for slot in written:  # First, so that an interrupt cannot leave a write uncounted.
            self._tensors[slot].touch()
        while position < len(steps):
            step = steps[position]
            if isinstance(step, Launch):
                segment = self._segments.get((stage, position)) or self._new_segment(stage, position)
                segment.run(stream)
                position += len(segment.launches)
            elif isinstance(step, Jump):
                flag = self._fetch(Operand(step.flag, (), np.dtype(bool)))
                position = step.position if flag == step.when else position + 1
            else:
                self._call_host(step)
                position += 1
        for slot in written:
            self._mirrors[slot].write_back(stream)
        stream.synchronize()

    def _new_segment(self, stage: str, position: int) -> _Segment:
        launches = []
        for step in takewhile(lambda step: isinstance(step, Launch), self.program.stages[stage][position:]):
            assert isinstance(step, Launch)
            code, sizes = (
                cast(DeviceCode, self.program.code[step.address]),
                [evaluate(n, self.sizes) for n in step.sizes],
            )
            arguments = [*map(self._address, step.pointers), *sizes]
            launches.append((code.on(self._device), code.blocks_for(sizes), code.threads, arguments))
        return self._segments.setdefault((stage, position), _Segment(launches))

    def _base(self, slot: int) -> int:
        if slot in self._mirrors:
            return self._mirrors[slot].memory.address
        if slot == PREPARED_SLOT:
            return self._prepared.memory.address
        return self._workspace.arena.address + self._lent_starts.get(slot, 0)

    def _address(self, pointer: Pointer) -> int:
        return self._base(pointer.slot) + self._offset(pointer)

    def _blank(self, operand: Operand) -> NDArray[Any]:
        return np.zeros([evaluate(n, self.sizes) for n in operand.shape], operand.dtype)

    def _fetch(self, operand: Operand) -> NDArray[Any]:
        self._stream.download(array := self._blank(operand), self._address(operand.pointer))
        array.flags.writeable = False
        return array

    def _call_host(self, call: HostCall) -> None:
        outputs = list(map(self._blank, call.outputs))
        call.function(self._host_state, list(map(self._fetch, call.inputs)), outputs)
        for operand, output in zip(call.outputs, outputs, strict=True):
            self._stream.upload(self._address(operand.pointer), output)

    def _how_launched(self, stage: str) -> Sequence[str]:
        def blocks(step: Launch) -> int:
            return cast(DeviceCode, self.program.code[step.address]).blocks_for(
                [evaluate(n, self.sizes) for n in step.sizes]
            )

        steps = self.program.stages[stage]
        return [f", in {blocks(x)} blocks on {self._device}" if isinstance(x, Launch) else "" for x in steps]


def _slots_of(steps: Sequence[Launch | Jump | HostCall]) -> set[int]:
    def pointers(step: Launch | Jump | HostCall) -> Sequence[Pointer]:
        if isinstance(step, HostCall):
            return [operand.pointer for operand in step.inputs]
        return step.pointers if isinstance(step, Launch) else [step.flag]

    return {pointer.slot for step in steps for pointer in pointers(step)}
