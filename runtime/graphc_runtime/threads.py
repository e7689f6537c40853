"""The native thread pool, as Python sees it."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from graphc_runtime.abi import MOST_THREADS, SCRATCH_BYTES, pool_bytes
from graphc_runtime.limits import usable_cores
from graphc_runtime.settings import whole_number
from graphc_runtime.tensor import allocate

_Start = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_Run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)


def thread_count() -> int:
    """GRAPHC_NUM_THREADS, else OMP_NUM_THREADS, else the cores that this process may use."""
    default = usable_cores()
    with suppress(ValueError):  # That variable is not ours to refuse.
        default = whole_number("OMP_NUM_THREADS", default)
    return min(whole_number("GRAPHC_NUM_THREADS", default), MOST_THREADS)


class _Scratch(threading.local):
    """For a calling thread and its team. No kernel leaves anything there, so all that thread's Programs share it."""

    def __init__(self, threads: int) -> None:
        self._memory = allocate(threads * SCRATCH_BYTES, is_hot=True)
        self.address: int = self._memory.ctypes.data


class ThreadPool:
    """Runs lists of steps without the GIL. Its workers start when first needed, and again in a forked child."""

    def __init__(self, start: int, run: int, threads: int, code: object) -> None:
        self.threads, self.scratch = threads, _Scratch(threads)
        self._start = _Start(start)
        self.run: Callable[[int, int, int, int], int] = _Run(run)
        """Of `state`, the steps, the first to run, and the bases. It walks to a STOP, and returns that position."""
        self._code = code  # Owns the memory at those addresses.
        self._forget_workers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        self._lock, self.is_started = threading.Lock(), False
        state = allocate(pool_bytes(self.threads))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(state))  # Workers outlive the interpreter's clean-up.
        self.state: int = state.ctypes.data

    def start(self) -> None:
        with self._lock:
            if not self.is_started:
                self._start(self.state, self.threads - 1)
                self.is_started = True
