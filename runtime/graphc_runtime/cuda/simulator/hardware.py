"""Simulated devices: their memory, the kernels loaded on them, and their streams."""

from __future__ import annotations

import array
import ctypes
import functools
import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.simulator import machine, ptx
from graphc_runtime.cuda.simulator.assembler import Assembler
from graphc_runtime.cuda.simulator.instructions import assemble

# The driver's codes.
INVALID_VALUE, OUT_OF_MEMORY, INVALID_PTX, ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 1, 2, 218, 700, 716, 719

# Kilobytes of shared memory that a block can ask for, by compute capability. Unasked, it has 48.
SHARED_KB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227}
STATIC_SHARED_BYTES = 48 << 10
BRANCH_LIMIT = 1 << 28  # For one block. It turns an endless loop into an error.

_MAX_ALLOCATIONS = 1 << 18
_MAX_GRID, _MAX_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
_QUEUE_LENGTH = 1024

Work = Callable[[], object]


class DriverError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Device:
    """Its addresses mean nothing on the host or on another device."""

    def __init__(self, index: int, sm: int, capacity: int) -> None:
        self.index, self.sm, self.capacity, self.used = index, sm, capacity, 0
        self.base = index + 1 << machine.SPACE_BITS
        self.regions = np.zeros((_MAX_ALLOCATIONS, 2), np.uint64)
        self._blocks: dict[int, NDArray[np.uint8]] = {}
        # A freed address comes back as late as possible, so that a use of it is caught.
        self._slots = itertools.cycle(range(1, _MAX_ALLOCATIONS))

    def allocate(self, size: int) -> int:
        if not size:
            raise DriverError(INVALID_VALUE, "cannot allocate 0 bytes")
        if self.used + size > self.capacity or len(self._blocks) == _MAX_ALLOCATIONS - 1:
            raise DriverError(OUT_OF_MEMORY, "out of memory")
        slot = next(slot for slot in self._slots if slot not in self._blocks)
        block = self._blocks[slot] = np.full(size, machine.POISON, np.uint8)
        self.regions[slot] = block.ctypes.data, size
        self.used += size
        return self.base + (slot << machine.ALLOCATION_BITS)

    def free(self, address: int) -> None:
        slot, offset = divmod(address - self.base, 1 << machine.ALLOCATION_BITS)
        if offset or slot not in self._blocks:
            raise DriverError(INVALID_VALUE, f"{address:#x} is not the start of an allocation")
        self.regions[slot] = 0
        self.used -= self._blocks.pop(slot).size

    def view(self, address: int, size: int) -> NDArray[np.uint8]:
        slot, offset = divmod(address - self.base, 1 << machine.ALLOCATION_BITS)
        if slot not in self._blocks:
            raise DriverError(INVALID_VALUE, f"out of bounds: no device memory is allocated at {address:#x}")
        if offset + size > (block := self._blocks[slot]).size:
            raise DriverError(INVALID_VALUE, f"out of bounds: {size} bytes at offset {offset} of {block.size} bytes")
        return block[offset : offset + size]


class Module:
    def __init__(self, device: Device, text: str, interpreter: ctypes.CDLL) -> None:
        self.device, self.interpreter = device, interpreter
        self.addresses: dict[str, int] = {}
        self.is_loaded = True
        try:
            self.source = ptx.parse(text)
            if self.source.sm > device.sm:
                raise ptx.PtxError(f"the target is sm_{self.source.sm}, but the device is sm_{device.sm}")
            for variable in [*self.source.variables, *(v for entry in self.source.entries for v in entry.variables)]:
                if variable.space in ("global", "const"):
                    address = self.addresses[variable.name] = device.allocate(variable.size)
                    device.view(address, variable.size)[:] = bytearray(variable.contents.ljust(variable.size, b"\0"))
            self.kernels = {entry.name: Kernel(self, entry) for entry in self.source.entries}
        except (ptx.PtxError, DriverError) as error:
            self.unload()
            raise DriverError(getattr(error, "code", INVALID_PTX), str(error)) from None

    def unload(self) -> None:
        self.is_loaded = False
        while self.addresses:
            self.device.free(self.addresses.popitem()[1])


@functools.cache
def _operation(interpreter: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(interpreter[f"op_{name}"], ctypes.c_void_p).value or 0


class Kernel:
    def __init__(self, module: Module, entry: ptx.Entry) -> None:
        self.module, self.name, self.max_threads = module, entry.name, min(entry.max_threads, 1024)
        self._required_block = entry.required_block
        variables = module.source.variables
        if variables and len(module.source.entries) > 1:  # A kernel pays only for the shared memory that it uses.
            operands = " ".join(text for statement in entry.statements for text in statement.operands)
            variables = [variable for variable in variables if variable.name in operands]
        find = functools.partial(_operation, module.interpreter)
        self.code = assemble(Assembler(entry, variables, module.addresses, find), module.source)
        entry.statements.clear()
        self.shared_bytes = self.code.layouts[machine.SHARED].size
        self.local_bytes = self.code.layouts[machine.LOCAL].size
        self.dynamic_shared_limit = STATIC_SHARED_BYTES - self.shared_bytes
        if self.dynamic_shared_limit < 0:
            raise ptx.PtxError(f"{self.name} declares {self.shared_bytes} bytes of shared memory; the limit is 48 KB")

    def bind(self, grid: tuple[int, ...], block: tuple[int, ...], dynamic_shared: int, pointers: int) -> Work:
        """Checks a launch and copies its arguments, as the driver does before it returns."""
        self._check(grid, block, dynamic_shared)
        layout = self.code.layouts[machine.PARAM]
        parameters = bytearray(layout.size)
        if layout.size and not pointers:
            raise DriverError(INVALID_VALUE, f"{self.name} got no arguments")
        for index, (start, size) in enumerate(layout.regions[1:]):
            argument = ctypes.c_uint64.from_address(pointers + 8 * index).value
            parameters[start : start + size] = ctypes.string_at(argument, size)
        return functools.partial(self._run, grid, block, dynamic_shared, bytes(parameters))

    def _check(self, grid: tuple[int, ...], block: tuple[int, ...], dynamic_shared: int) -> None:
        if not all(0 < extent <= limit for extent, limit in zip(grid + block, _MAX_GRID + _MAX_BLOCK, strict=True)):
            raise DriverError(INVALID_VALUE, f"a grid is at most {_MAX_GRID}, a block {_MAX_BLOCK}, and neither empty")
        if math.prod(block) > self.max_threads or self._required_block not in (None, block):
            allowed = self._required_block or f"at most {self.max_threads}"
            raise DriverError(INVALID_VALUE, f"a block of {self.name} has {allowed} threads")
        if dynamic_shared > self.dynamic_shared_limit:
            raise DriverError(INVALID_VALUE, f"{self.name} may have {self.dynamic_shared_limit} bytes of shared memory")

    def _run(self, grid: tuple[int, ...], block: tuple[int, ...], dynamic_shared: int, parameters: bytes) -> None:
        code, device = self.code, self.module.device
        if not self.module.is_loaded:
            raise DriverError(LAUNCH_FAILED, f"the kernel {self.name} was unloaded while a launch of it was queued")
        tables = [array.array("Q", itertools.chain(*layout.regions)) for layout in code.layouts.values()]
        tables[0][-1] = dynamic_shared
        launch = machine.Launch(
            code=code.instructions,
            constants=code.constants,
            parameters=parameters,
            regions=(device.regions.ctypes.data, *(table.buffer_info()[0] for table in tables)),
            region_counts=(len(device.regions), *(len(table) // 2 for table in tables)),
            device_base=device.base,
            branch_limit=BRANCH_LIMIT,
            constant_count=len(code.constants) // 16,
            register_count=code.register_count,
            shared_bytes=self.shared_bytes + dynamic_shared,
            local_bytes=self.local_bytes,
            granule_bits=code.granule.bit_length() - 1,
            grid=grid,
            block=block,
        )
        if self.module.interpreter.simulate(ctypes.byref(launch)):
            fault, line = launch.fault.decode(), launch.fault_line
            status = {"out of bounds": ILLEGAL_ADDRESS, "misaligned": MISALIGNED_ADDRESS}.get(fault.partition(":")[0])
            text = " ".join(self.module.source.lines[line - 1].split())
            raise DriverError(status or LAUNCH_FAILED, f"{fault} of the kernel {self.name}, at line {line}: {text}")


@dataclass(eq=False)
class Stream:
    """It runs its work as late as it may, so that a host or a stream that does not wait sees old values."""

    device: Device
    queue: deque[Work] = field(default_factory=deque)
    finished: int = 0

    def put(self, work: Work) -> None:
        self.queue.append(work)
        if len(self.queue) > _QUEUE_LENGTH:
            self.run()

    @property
    def submitted(self) -> int:
        return self.finished + len(self.queue)

    def run(self, until: int | None = None) -> None:
        """A fault drops the rest of the queue. Unlike a real device, this one is usable afterwards."""
        try:
            while self.queue and (until is None or self.finished < until):
                self.finished += 1
                self.queue.popleft()()
        except BaseException:
            self.finished = self.submitted
            self.queue.clear()
            raise


@dataclass(eq=False)
class Event:
    device: Device
    is_timed: bool
    reach: Work = lambda: None
    seconds: float | None = None  # None until it has happened.

    def record(self, stream: Stream) -> None:
        self.seconds = None
        stream.put(lambda: setattr(self, "seconds", time.perf_counter()))
        self.reach = functools.partial(stream.run, stream.submitted)
