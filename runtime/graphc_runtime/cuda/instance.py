"""A Program bound to tensors, on a GPU. Python walks the steps, and waits only for a jump's flag or a host call."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime import tracing
from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from graphc_runtime.binding import BoundProgram, Prepared, Shapes
from graphc_runtime.cuda.devices import Device, Memory
from graphc_runtime.cuda.mirrors import Mirror, address_on, mirror_of
from graphc_runtime.cuda.segments import Segment, shape_of
from graphc_runtime.cuda.tensors import load, store
from graphc_runtime.extents import evaluate
from graphc_runtime.program import PREPARE, HostCall, Jump, Launch, Operand, Pointer, Program
from graphc_runtime.tensor import Tensor


class DeviceWorkspace:
    """One caller's arena. Instances that share it take turns, as with a `Workspace`."""

    def __init__(self, device: Device) -> None:
        self.device, self.arena = device, device.pool.take(0)
        self._size = 0

    def reserve(self, size: int) -> None:
        if size > self._size:
            outgrown, self.arena, self._size = self.arena, self.device.pool.take(size), size
            if outgrown.memory.size:  # Nobody may ever ask for that size again.
                self.device.pool.withdraw(outgrown)


class DeviceInstance(BoundProgram):
    """Kernels use tensors of this device in place. Others are copied: at each call if lent, and if bound, mirrored."""

    def __init__(
        self,
        program: Program,
        tensors: Mapping[str, Tensor],
        workspace: DeviceWorkspace,
        host_state: dict[Any, Any],
        lent: Shapes | None = None,
    ) -> None:
        self._workspace, self._device = workspace, workspace.device
        super().__init__(program, tensors, host_state, lent or {})
        parameters = [tensors[name] for name in sorted(program.parameters)]
        allocate = partial(self._device.allocate, self._layouts[PREPARED_SLOT][1])
        self._prepared: Prepared[Memory] = Prepared.of((program, self._device), parameters, allocate)
        self._bases = {PREPARED_SLOT: self._prepared.memory.address}
        self._mirrors: dict[int, Mirror] = {}
        for slot in self._tensors:
            self._rebound(slot)
        inputs = {
            slot for slot, binding in self._bindings.items() if binding.constant or binding.name in program.inputs
        }
        self._read = {name: inputs & _slots_of(steps) for name, steps in program.stages.items()}
        self._destinations = {name: set(map(self._slots.get, names)) for name, names in program.destinations.items()}

    def _lay_out(self) -> None:
        self._workspace.reserve(self._layouts[ARENA_SLOT][1])
        self._segments: dict[tuple[str, int], Segment] = {}

    def _rebound(self, slot: int) -> None:
        tensor = self._tensors[slot]
        self._mirrors.pop(slot, None)
        if (address := address_on(self._device, tensor)) is None:
            self._mirrors[slot] = mirror = mirror_of(tensor, self._device)
            address = mirror.memory.address
        self._bases[slot] = address

    def run_on(self, stage: str, arrays: Sequence[NDArray[Any] | Tensor]) -> None:
        """It takes tensors too. A bare array that is written is not read first."""
        device, read, written = self._device, self._read[stage], self._destinations[stage]
        copies = []
        for slot, given in zip(self._lent_slots, arrays, strict=False):
            if slot not in read and slot not in written:
                continue
            tensor = given if isinstance(given, Tensor) else Tensor(given)
            if (address := address_on(device, tensor)) is None:
                copies.append((slot, tensor, block := device.pool.take(tensor.form.nbytes)))
                address = block.memory.address
                if slot in read and (tensor is given or slot not in written):
                    load(device, address, tensor)
            self._bases[slot] = address
        self.run(stage)
        for slot, tensor, block in copies:
            if slot in written:
                store(tensor, device, block.memory.address)

    def run(self, stage: str) -> None:
        self._bases[ARENA_SLOT] = self._workspace.arena.memory.address
        if PREPARE in self._read and self._prepared.is_stale():
            self._prepared.refresh(partial(self._run_stage, PREPARE))
        self._run_stage(stage)

    def _run_stage(self, stage: str) -> None:
        mirrors, written = self._mirrors, self._written.get(stage, ())
        for slot in self._read[stage].intersection(mirrors):
            mirrors[slot].refresh()
        for slot in written:  # First, so that an interrupt cannot leave a write uncounted.
            self._tensors[slot].version.count += 1
        if (recorder := tracing.recorder) is None:
            self.walk(stage)
        else:
            recorder.walk_on_gpu(self, stage)
        for slot in filter(mirrors.__contains__, written):
            mirrors[slot].write_back()

    def walk(self, stage: str, laps: list[tuple[int, float]] | None = None) -> None:
        """With `laps`, it waits for the steps, and lists the position and the seconds of each."""
        steps, position = self.program.stages[stage], 0
        while position < len(steps):
            step = steps[position]
            if isinstance(step, Launch):
                segment = self._segment(stage, position)
                if laps is None:
                    segment.run()
                else:
                    laps += segment.run_timed()
                position = segment.end
            elif isinstance(step, Jump):
                flag = self._fetch(Operand(step.flag, (), np.dtype(bool)))
                position = step.position if flag == step.when else position + 1
            else:
                start = time.perf_counter()
                self._call_host(step)
                if laps is not None:
                    laps.append((position, time.perf_counter() - start))
                position += 1

    def _segment(self, stage: str, position: int) -> Segment:
        if (segment := self._segments.get((stage, position))) is None:
            segment = self._segments[stage, position] = Segment(self._device, self.program, stage, position, self.sizes)
        segment.place(self._bases, self._address)
        return segment

    def _address(self, pointer: Pointer) -> int:
        return self._bases[pointer.slot] + self._offset(pointer)

    def _blank(self, operand: Operand) -> NDArray[Any]:
        return np.zeros([evaluate(n, self.sizes) for n in operand.shape], operand.dtype)

    def _fetch(self, operand: Operand) -> NDArray[Any]:
        self._device.stream.download(array := self._blank(operand), self._address(operand.pointer))
        array.flags.writeable = False
        return array

    def _call_host(self, call: HostCall) -> None:
        outputs = list(map(self._blank, call.outputs))
        call.function(self._host_state, list(map(self._fetch, call.inputs)), outputs)
        for operand, output in zip(call.outputs, outputs, strict=True):
            self._device.upload(self._address(operand.pointer), output)

    def _how_launched(self, stage: str) -> Sequence[str]:
        def remark(step: Launch) -> str:
            return f", in {shape_of(self.program, step, self.sizes)[1]} blocks on {self._device}"

        return [remark(step) if isinstance(step, Launch) else "" for step in self.program.stages[stage]]


def _slots_of(steps: Sequence[Launch | Jump | HostCall]) -> set[int]:
    def pointers(step: Launch | Jump | HostCall) -> Sequence[Pointer]:
        if isinstance(step, HostCall):
            return [operand.pointer for operand in step.inputs]
        return step.pointers if isinstance(step, Launch) else [step.flag]

    return {pointer.slot for step in steps for pointer in pointers(step)}
