"""The functions of NVIDIA's driver API that graphc uses, with the real ones' arguments, rules and codes."""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import mmap
import os
import struct
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.cuda.simulator import machine
from graphc_runtime.cuda.simulator.hardware import (
    ILLEGAL_ADDRESS,
    INVALID_VALUE,
    OUT_OF_MEMORY,
    SHARED_KB,
    STATIC_SHARED_BYTES,
    Device,
    DriverError,
    Event,
    Kernel,
    Module,
    Stream,
    Work,
)
from graphc_runtime.settings import whole_number

T = TypeVar("T")
Int = int  # An argument of 32 bits. Those that are annotated `int` have 64: pointers, handles and sizes.

NOT_INITIALIZED, INVALID_DEVICE, INVALID_CONTEXT, INVALID_HANDLE, NOT_FOUND = 3, 101, 201, 400, 500
NOT_READY, PEER_ACCESS_ALREADY_ENABLED, NOT_SUPPORTED, UNKNOWN = 600, 704, 801, 999

_VERSION = 13000
_MULTIPROCESSORS = 8
_MAX_DYNAMIC_SHARED = 8  # A CUfunction_attribute.
_NO_TIMING = 2  # A CUevent_flags.
_KERNEL_NODE = struct.Struct("=Q7I4xQ")  # The start of a CUDA_KERNEL_NODE_PARAMS.
_BEFORE_INIT = ("cuGetProcAddress", "cuGetErrorString", "cuDriverGetVersion", "cuInit")


class _Graph(list[Any]):
    """Work and events, in their order."""


@dataclass
class _Node:
    graph: _Graph
    position: int


@dataclass
class _Executable:
    graph: _Graph
    steps: list[Work | Event]


class _Thread(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Device] = []
        self.message = ctypes.create_string_buffer(b"no error")


@contextmanager
def _no_collection() -> Iterator[None]:
    """The garbage collector frees device memory, and would call the driver in the middle of another call."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _put(pointer: int, value: float, kind: Any = ctypes.c_uint64) -> None:
    if not pointer:
        raise DriverError(INVALID_VALUE, "a pointer to a result is null")
    kind.from_address(pointer).value = value


def _host(address: int, size: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


class FakeDriver:
    def __init__(self, library: ctypes.CDLL) -> None:
        sm, megabytes = whole_number("GRAPHC_SIMULATOR_SM", 80), whole_number("GRAPHC_SIMULATOR_MB", 4096)
        count = whole_number("GRAPHC_SIMULATOR_DEVICES", 2)
        if sm not in SHARED_KB:
            raise ValueError(f"GRAPHC_SIMULATOR_SM is {sm}; set it to one of {', '.join(map(str, SHARED_KB))}")
        if count > 64 or megabytes > 32768:
            raise ValueError("GRAPHC_SIMULATOR_DEVICES is at most 64, and GRAPHC_SIMULATOR_MB at most 32768")
        self.library = library
        self.devices = [Device(index, sm, megabytes << 20) for index in range(count)]
        self._lock, self._thread = threading.RLock(), _Thread()
        self._objects: dict[int, object] = {}
        self._handles = itertools.count(0x1000, 16)
        self._contexts = [self._new(device) for device in self.devices]
        self._default_streams = [Stream(device) for device in self.devices]
        self._streams = list(self._default_streams)
        self._parts: dict[int, list[int]] = {}  # The handles that go with each module or graph.
        self._pinned: dict[int, NDArray[np.uint8]] = {}
        self._peers: set[tuple[Device, Device]] = set()
        self._process: int | None = None  # The one that called cuInit.
        self.calls: Counter[str] = Counter()
        self.copied: Counter[str] = Counter()
        """Bytes, by where they went: "to device", "to host" or "between devices"."""

    def answer(self, function: Callable[..., None], *args: int) -> int:
        """Calls one of the functions below for C, to which no exception can go."""
        try:
            if self._process != os.getpid() and function.__name__ not in _BEFORE_INIT:
                raise DriverError(NOT_INITIALIZED, "cuInit was not called, or this is a forked child")
            with self._lock, _no_collection():
                self.calls[function.__name__] += 1
                function(self, *args)
        except BaseException as error:  # noqa: BLE001
            known = isinstance(error, DriverError)
            self._thread.message = ctypes.create_string_buffer((str(error) if known else repr(error)).encode())
            return getattr(error, "code", OUT_OF_MEMORY if isinstance(error, MemoryError) else UNKNOWN)
        return 0

    def _new(self, thing: object) -> int:
        handle = next(self._handles)
        self._objects[handle] = thing
        return handle

    def _get(self, handle: int, kind: type[T]) -> T:
        if not isinstance(thing := self._objects.get(handle), kind):
            raise DriverError(INVALID_HANDLE, f"{handle:#x} is not a live {kind.__name__.strip('_').lower()}")
        return thing

    def _take(self, handle: int, kind: type[T]) -> T:
        thing = self._get(handle, kind)
        del self._objects[handle]
        return thing

    def _device(self, index: int) -> Device:
        if not 0 <= index < len(self.devices):
            raise DriverError(INVALID_DEVICE, f"there is no device {index}")
        return self.devices[index]

    def _current(self) -> Device:
        if not self._thread.contexts:
            raise DriverError(INVALID_CONTEXT, "this thread has no current context")
        return self._thread.contexts[-1]

    def _stream(self, handle: int) -> Stream:
        current = self._current()
        return self._default_streams[current.index] if handle in (0, 1, 2) else self._get(handle, Stream)

    def _owner(self, address: int) -> Device:
        if not 0 < address >> machine.SPACE_BITS <= len(self.devices):
            raise DriverError(INVALID_VALUE, f"{address:#x} is not an address on a device")
        return self.devices[(address >> machine.SPACE_BITS) - 1]

    def _view(self, address: int, size: int) -> NDArray[np.uint8]:
        return self._owner(address).view(address, size)

    def _is_pinned(self, address: int) -> bool:
        return any(start <= address < start + block.size for start, block in self._pinned.items())

    def _pinned_view(self, address: int, size: int) -> NDArray[np.uint8]:
        if not (self._is_pinned(address) and self._is_pinned(address + size - 1)):
            raise DriverError(ILLEGAL_ADDRESS, f"a copy of {size} bytes at {address:#x} met freed pinned memory")
        return _host(address, size)

    # The driver itself, devices and contexts

    def cuGetProcAddress(self, name: int, result: int, version: Int, flags: int, status: int) -> None:
        symbol = ctypes.string_at(name).decode()
        _put(result, ctypes.cast(self.library[symbol], ctypes.c_void_p).value or 0 if symbol in FUNCTIONS else 0)
        if status:
            _put(status, symbol not in FUNCTIONS, ctypes.c_int)

    def cuGetErrorString(self, code: Int, result: int) -> None:
        """Says more than the real one: all that is known of this thread's last error."""
        _put(result, ctypes.addressof(self._thread.message))

    def cuInit(self, flags: Int) -> None:
        if self._process not in (None, os.getpid()):
            raise DriverError(NOT_INITIALIZED, "this is a forked child")
        self._process = os.getpid()

    def cuDriverGetVersion(self, result: int) -> None:
        _put(result, _VERSION, ctypes.c_int)

    def cuDeviceGetCount(self, result: int) -> None:
        _put(result, len(self.devices), ctypes.c_int)

    def cuDeviceGet(self, result: int, index: Int) -> None:
        _put(result, self._device(index).index, ctypes.c_int)

    def cuDeviceGetName(self, result: int, room: Int, index: Int) -> None:
        name = f"graphc simulator sm_{self._device(index).sm}".encode()[: room - 1] + b"\0"
        ctypes.memmove(result, name, min(len(name), max(room, 0)))

    def cuDeviceGetAttribute(self, result: int, which: Int, index: Int) -> None:
        sm = self._device(index).sm
        # By CUdevice_attribute: threads and shared memory of a block, warp size, multiprocessors, compute capability,
        # and the shared memory that a block can ask for.
        values = {1: 1024, 8: STATIC_SHARED_BYTES, 10: 32, 16: _MULTIPROCESSORS, 75: sm // 10, 76: sm % 10}
        values[97] = SHARED_KB[sm] << 10
        if which not in values:
            raise DriverError(NOT_SUPPORTED, f"the device attribute {which} is not simulated")
        _put(result, values[which], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, result: int, index: Int) -> None:
        _put(result, self._contexts[self._device(index).index])

    def cuDevicePrimaryCtxRelease(self, index: Int) -> None:
        self._device(index)

    def cuCtxPushCurrent(self, context: int) -> None:
        self._thread.contexts.append(self._get(context, Device))

    def cuCtxPopCurrent(self, result: int) -> None:
        if result:
            _put(result, self._contexts[self._current().index])
        del self._thread.contexts[-1:]

    def cuCtxSetCurrent(self, context: int) -> None:
        self._thread.contexts[-1:] = [self._get(context, Device)] if context else []

    def cuCtxSynchronize(self) -> None:
        for stream in [stream for stream in self._streams if stream.device is self._current()]:
            stream.run()

    def cuDeviceCanAccessPeer(self, result: int, index: Int, other: Int) -> None:
        _put(result, self._device(index) is not self._device(other), ctypes.c_int)

    def cuCtxEnablePeerAccess(self, context: int, flags: Int) -> None:
        """Kernels still reach only their own device's memory."""
        if (pair := (self._current(), self._get(context, Device))) in self._peers:
            raise DriverError(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled")
        self._peers.add(pair)

    # Memory. Releasing waits for nothing, so work that still needs it fails.

    def cuMemGetInfo(self, free: int, total: int) -> None:
        device = self._current()
        _put(free, device.capacity - device.used)
        _put(total, device.capacity)

    def cuMemAlloc(self, result: int, size: int) -> None:
        _put(result, self._current().allocate(size))

    def cuMemFree(self, address: int) -> None:
        self._owner(address).free(address)

    def cuMemHostAlloc(self, result: int, size: int, flags: Int) -> None:
        self._current()
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        pages.madvise(mmap.MADV_DONTFORK)
        block = np.frombuffer(pages, np.uint8)
        block.fill(machine.POISON)
        self._pinned[block.ctypes.data] = block
        _put(result, block.ctypes.data)

    def cuMemFreeHost(self, address: int) -> None:
        if self._pinned.pop(address, None) is None:
            raise DriverError(INVALID_VALUE, f"{address:#x} is not the start of pinned memory")

    def cuMemcpyHtoDAsync(self, target: int, source: int, size: int, handle: int) -> None:
        stream = self._stream(handle)
        self._view(target, size)
        self.copied["to device"] += size
        if self._is_pinned(source):
            stream.put(lambda: np.copyto(self._view(target, size), self._pinned_view(source, size)))
            return
        self.calls["upload from ordinary memory"] += 1  # The real driver may wait for the stream.
        contents = _host(source, size).copy()
        stream.put(lambda: np.copyto(self._view(target, size), contents))

    def cuMemcpyDtoHAsync(self, target: int, source: int, size: int, handle: int) -> None:
        stream = self._stream(handle)
        self._view(source, size)
        self.copied["to host"] += size
        if self._is_pinned(target):
            stream.put(lambda: np.copyto(self._pinned_view(target, size), self._view(source, size)))
        else:
            stream.run()
            _host(target, size)[:] = self._view(source, size)

    def cuMemcpyDtoDAsync(self, target: int, source: int, size: int, handle: int) -> None:
        if np.may_share_memory(self._view(target, size), self._view(source, size)) and target != source:
            raise DriverError(INVALID_VALUE, "the source and the target of a copy overlap")
        if self._owner(target) is not self._owner(source):
            self.copied["between devices"] += size
        self._stream(handle).put(lambda: np.copyto(self._view(target, size), self._view(source, size)))

    def cuMemcpyAsync(self, target: int, source: int, size: int, handle: int) -> None:
        if not source >> machine.SPACE_BITS:
            self.cuMemcpyHtoDAsync(target, source, size, handle)
        elif not target >> machine.SPACE_BITS:
            self.cuMemcpyDtoHAsync(target, source, size, handle)
        else:
            self.cuMemcpyDtoDAsync(target, source, size, handle)

    def cuMemcpyHtoD(self, target: int, source: int, size: int) -> None:
        self.cuMemcpyHtoDAsync(target, source, size, 0)
        self.cuStreamSynchronize(0)

    def cuMemcpyDtoH(self, target: int, source: int, size: int) -> None:
        self.cuMemcpyDtoHAsync(target, source, size, 0)
        self.cuStreamSynchronize(0)

    def cuMemsetD8Async(self, target: int, byte: Int, size: int, handle: int) -> None:
        self._view(target, size)
        self._stream(handle).put(lambda: self._view(target, size).fill(byte & 255))

    def cuMemsetD32Async(self, target: int, word: Int, count: int, handle: int) -> None:
        self._view(target, 4 * count)
        if target % 4:
            raise DriverError(INVALID_VALUE, f"{target:#x} is no multiple of 4")
        self._stream(handle).put(lambda: self._view(target, 4 * count).view(np.int32).fill(word))

    # Kernels

    def cuModuleLoadData(self, result: int, text: int) -> None:
        _put(result, self._new(Module(self._current(), ctypes.string_at(text).decode(errors="replace"), self.library)))

    def cuModuleLoadDataEx(self, result: int, text: int, count: Int, options: int, values: int) -> None:
        self.cuModuleLoadData(result, text)

    def cuModuleUnload(self, handle: int) -> None:
        self._take(handle, Module).unload()
        for function in self._parts.pop(handle, []):
            self._take(function, Kernel)

    def cuModuleGetFunction(self, result: int, handle: int, name: int) -> None:
        kernels, wanted = self._get(handle, Module).kernels, ctypes.string_at(name).decode()
        if wanted not in kernels:
            raise DriverError(NOT_FOUND, f"the module has no kernel {wanted}")
        self._parts.setdefault(handle, []).append(self._new(kernels[wanted]))
        _put(result, self._parts[handle][-1])

    def cuFuncGetAttribute(self, result: int, which: Int, handle: int) -> None:
        kernel = self._get(handle, Kernel)
        values = {0: kernel.max_threads, 1: kernel.shared_bytes, 3: kernel.local_bytes}  # By CUfunction_attribute.
        if which not in values:
            raise DriverError(NOT_SUPPORTED, f"the function attribute {which} is not simulated")
        _put(result, values[which], ctypes.c_int)

    def cuFuncSetAttribute(self, handle: int, which: Int, value: Int) -> None:
        kernel = self._get(handle, Kernel)
        if which != _MAX_DYNAMIC_SHARED:
            raise DriverError(NOT_SUPPORTED, f"the function attribute {which} is not simulated")
        if kernel.shared_bytes + value > (limit := SHARED_KB[kernel.module.device.sm]) << 10:
            raise DriverError(INVALID_VALUE, f"a block of this device has at most {limit} KB of shared memory")
        kernel.dynamic_shared_limit = value

    def cuLaunchKernel(
        self, function: int, gx: Int, gy: Int, gz: Int, bx: Int, by: Int, bz: Int, shared: Int, handle: int,
        arguments: int, extra: int,
    ) -> None:  # fmt: skip
        kernel, stream = self._get(function, Kernel), self._stream(handle)
        if not kernel.module.device is stream.device is self._current():
            raise DriverError(INVALID_HANDLE, "the kernel, the stream and the current context must be of one device")
        stream.put(kernel.bind((gx, gy, gz), (bx, by, bz), shared, arguments))

    # Streams, events and graphs

    def cuStreamCreate(self, result: int, flags: Int) -> None:
        self._streams.append(Stream(self._current()))
        _put(result, self._new(self._streams[-1]))

    def cuStreamDestroy(self, handle: int) -> None:
        self._get(handle, Stream).run()
        self._streams.remove(self._take(handle, Stream))

    def cuStreamSynchronize(self, handle: int) -> None:
        self._stream(handle).run()

    def cuStreamWaitEvent(self, handle: int, event: int, flags: Int) -> None:
        self._stream(handle).put(self._get(event, Event).reach)

    def cuEventCreate(self, result: int, flags: Int) -> None:
        _put(result, self._new(Event(self._current(), is_timed=not flags & _NO_TIMING)))

    def cuEventRecord(self, event: int, handle: int) -> None:
        if self._get(event, Event).device is not self._stream(handle).device:
            raise DriverError(INVALID_HANDLE, "an event and its stream must be of one device")
        self._get(event, Event).record(self._stream(handle))

    def cuEventSynchronize(self, event: int) -> None:
        self._get(event, Event).reach()

    def cuEventElapsedTime(self, result: int, start: int, end: int) -> None:
        first, last = self._get(start, Event), self._get(end, Event)
        if not (first.is_timed and last.is_timed and first.device is last.device):
            raise DriverError(INVALID_HANDLE, "both events must be timed, and of one device")
        if first.seconds is None or last.seconds is None:
            raise DriverError(NOT_READY, "an event has not happened yet")
        _put(result, 1000 * (last.seconds - first.seconds), ctypes.c_float)

    def cuEventDestroy(self, event: int) -> None:
        self._take(event, Event)

    def cuGraphCreate(self, result: int, flags: Int) -> None:
        _put(result, self._new(_Graph()))

    def cuGraphAddKernelNode(self, result: int, graph: int, before: int, count: int, node: int) -> None:
        self._add_node(result, graph, before, count, self._launch_of(node))

    def cuGraphAddEventRecordNode(self, result: int, graph: int, before: int, count: int, event: int) -> None:
        self._add_node(result, graph, before, count, self._get(event, Event))

    def _add_node(self, result: int, handle: int, before: int, count: int, step: Work | Event) -> None:
        graph = self._get(handle, _Graph)
        nodes = [self._get(node, _Node) for node in (ctypes.c_uint64 * count).from_address(before)]
        if [node.position for node in nodes if node.graph is graph] != [len(graph) - 1] * bool(graph):
            raise DriverError(NOT_SUPPORTED, "only graphs whose nodes each follow the last are simulated")
        _put(result, self._new(_Node(graph, len(graph))))
        self._parts.setdefault(handle, []).append(ctypes.c_uint64.from_address(result).value)
        graph.append(step)

    def _launch_of(self, node: int) -> Work:
        fields = ctypes.string_at(node, _KERNEL_NODE.size)
        function, gx, gy, gz, bx, by, bz, shared, arguments = _KERNEL_NODE.unpack(fields)
        if (kernel := self._get(function, Kernel)).module.device is not self._current():
            raise DriverError(INVALID_HANDLE, "the kernel and the current context must be of one device")
        return kernel.bind((gx, gy, gz), (bx, by, bz), shared, arguments)

    def cuGraphInstantiateWithFlags(self, result: int, graph: int, flags: int) -> None:
        _put(result, self._new(_Executable(source := self._get(graph, _Graph), list(source))))

    def cuGraphExecKernelNodeSetParams(self, graph: int, handle: int, parameters: int) -> None:
        executable, node = self._get(graph, _Executable), self._get(handle, _Node)
        if node.graph is not executable.graph:
            raise DriverError(INVALID_VALUE, "the node is of another graph")
        executable.steps[node.position] = self._launch_of(parameters)

    def cuGraphLaunch(self, graph: int, handle: int) -> None:
        stream = self._stream(handle)
        for step in self._get(graph, _Executable).steps:
            if isinstance(step, Event):
                step.record(stream)
            else:
                stream.put(step)

    def cuGraphDestroy(self, graph: int) -> None:
        self._take(graph, _Graph)
        for node in self._parts.pop(graph, []):
            self._take(node, _Node)

    def cuGraphExecDestroy(self, graph: int) -> None:
        self._take(graph, _Executable)


FUNCTIONS: dict[str, Callable[..., None]] = {name: f for name, f in vars(FakeDriver).items() if name.startswith("cu")}


def argument_types(function: Callable[..., None]) -> list[Any]:
    kinds = [kind for name, kind in function.__annotations__.items() if name != "return"]
    return [ctypes.c_int if kind == "Int" else ctypes.c_uint64 for kind in kinds]


def callback(driver: FakeDriver, function: Callable[..., None]) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int, *argument_types(function))(functools.partial(driver.answer, function))
