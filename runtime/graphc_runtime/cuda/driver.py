"""Starting the driver, checking its calls, and giving its resources back."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from typing import Any

from graphc_runtime.errors import MXNetError

_OUT_OF_MEMORY = 2


class CudaError(MXNetError):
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
        reason = "using a GPU needs the package cuda-bindings: pip install '.[cuda]' in graphc's clone"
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
    function = getattr(api(), name)
    try:
        status, *results = function(*args)
    except RuntimeError as error:  # The bindings are newer than the driver.
        raise CudaError(f"{error}; update NVIDIA's driver, or pip install 'cuda-bindings<13'") from None
    if status:
        _, text = api().cuGetErrorString(status)
        kind = OutOfMemoryError if status == _OUT_OF_MEMORY else CudaError
        raise kind(f"{name} failed with {status.name}: {(text or b'unknown error').decode(errors='replace')}")
    return results[0] if len(results) == 1 else results


class Context:
    """A device's primary context, which other CUDA libraries in the process share."""

    def __init__(self, device: object, reclaim: Callable[[], None]) -> None:
        """`reclaim` frees what memory it can."""
        self.handle, self._reclaim = call("cuDevicePrimaryCtxRetain", device), reclaim
        self._process = os.getpid()
        self._fault: CudaError | None = None

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, to which the context is lost."""
        return os.getpid() != self._process

    def call(self, name: str, *args: object) -> Any:
        try:
            return self._call(name, *args)
        except OutOfMemoryError:  # Modules, graphs and launches need memory too.
            self._reclaim()
        return self._call(name, *args)

    def _call(self, name: str, *args: object) -> Any:
        # Pushed and popped, so that a library that relies on this thread's context keeps it.
        call("cuCtxPushCurrent", self.handle)
        try:
            return call(name, *args)
        finally:
            call("cuCtxPopCurrent")

    def wait(self, name: str, *args: object) -> None:
        """Call a function that waits, and so is where a kernel's fault is raised."""
        self._call(name, *args)
        fault, self._fault = self._fault, None
        if fault:
            raise fault

    def release_with(self, owner: object, name: str, handle: object) -> None:
        """Have the driver's function `name` called on `handle` when `owner` goes."""
        self._at_end_of(owner, lambda: self._call(name, handle))

    def release_when_idle(self, owner: object, release: Callable[[], object]) -> None:
        """The same for what queued work may still use. Nothing promises that the driver would wait for that."""

        def wait_and_release() -> None:
            try:
                self._call("cuCtxSynchronize")
            finally:
                release()

        self._at_end_of(owner, wait_and_release)

    def _at_end_of(self, owner: object, release: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                if not self.is_inherited:
                    release()
            except CudaError as fault:  # A finalizer cannot raise, so the next wait does.
                self._fault = self._fault or fault

        weakref.finalize(owner, guarded).atexit = False
