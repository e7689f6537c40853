"""Starting the driver, checking its calls, and giving its resources back."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_OUT_OF_MEMORY = 2


class CudaError(RuntimeError):
    """The driver refused a call, or a kernel failed."""


class OutOfMemoryError(CudaError, MemoryError):
    """An allocation failed. The device and all that is on it stay usable."""


class NoDeviceError(CudaError):
    """There is no such GPU, no driver, or no `cuda-bindings`."""


def simulated() -> bool:
    choice = os.environ.get("GRAPHC_CUDA", "")
    if choice not in ("", "driver", "simulator"):
        raise ValueError(f"GRAPHC_CUDA is {choice!r}; set it to 'simulator' or 'driver', or unset it")
    return choice == "simulator"


def api() -> Any:
    """The module `cuda.bindings.driver`, after `cuInit`."""
    started, process = _start()
    if isinstance(started, str):
        raise NoDeviceError(started)
    if process != os.getpid():
        raise NoDeviceError("CUDA does not survive fork(); start this process with 'spawn', or fork before using a GPU")
    return started


@functools.cache
def _start() -> tuple[Any, int]:
    """The bindings or the reason why they cannot be used, and the process that tried."""
    return _bindings(), os.getpid()


def _bindings() -> Any:
    simulate = simulated()
    try:
        from cuda.bindings import driver
    except ImportError:
        reason = "using a GPU needs the package cuda-bindings: pip install 'graphc[cuda]'"
        if simulate:  # Whoever asks for the simulator should not be told that there are no GPUs.
            raise CudaError(reason) from None
        return reason
    if simulate:
        from graphc_runtime.cuda.simulator import install

        install()
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        return "NVIDIA's driver (libcuda.so.1) was not found; install it, or use the CPU"
    return f"NVIDIA's driver found no usable GPU ({status.name}); check nvidia-smi" if status else driver


def call(name: str, *args: object) -> Any:
    """Call a function of the driver. Returns its one result, or a list of them."""
    status, *results = getattr(api(), name)(*args)
    if status:
        _, text = api().cuGetErrorString(status)
        kind = OutOfMemoryError if status == _OUT_OF_MEMORY else CudaError
        raise kind(f"{name} failed with {status.name}: {(text or b'unknown error').decode(errors='replace')}")
    return results[0] if len(results) == 1 else results


class Context:
    """A device's primary context, which other CUDA libraries in the process share."""

    def __init__(self, device: object) -> None:
        self.handle = call("cuDevicePrimaryCtxRetain", device)
        self._process = os.getpid()
        self._dropped: deque[tuple[str, object]] = deque()
        self._captures, self._lock = 0, threading.Lock()

    def call(self, name: str, *args: object) -> Any:
        # Pushed and popped, so that a library that relies on this thread's context keeps it.
        call("cuCtxPushCurrent", self.handle)
        try:
            return call(name, *args)
        finally:
            call("cuCtxPopCurrent")

    def release_with(self, owner: object, name: str, handle: object) -> weakref.finalize[..., object]:
        """Have the driver's function `name` called on `handle` when `owner` goes, or when the result is called."""
        finalizer: weakref.finalize[..., object] = weakref.finalize(owner, self._drop, name, handle)
        finalizer.atexit = False
        return finalizer

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Releasing waits for the device, which would spoil a capture. So it is put off until none is under way."""
        with self._lock:
            self._captures += 1
        try:
            yield
        finally:
            with self._lock:
                self._captures -= 1
            self.release_dropped()

    def _drop(self, name: str, handle: object) -> None:
        if os.getpid() == self._process:
            self._dropped.append((name, handle))
            self.release_dropped()

    def release_dropped(self) -> None:
        # The garbage collector can get here from anywhere, this function included, so it must not wait for the lock.
        if not self._lock.acquire(blocking=False):
            return
        try:
            while self._dropped and not self._captures:
                name, handle = self._dropped.popleft()
                with suppress(CudaError):  # It fails only after a kernel's fault, which the next call reports too.
                    self.call(name, handle)
        finally:
            self._lock.release()
