"""The processes of one MPI job, and how they meet. No other file touches mpi4py.

Every exchange starts with a meeting, at which each worker says what it has come for. So workers that are out of step
get an error instead of a hang or of each other's bytes, and those that come early sleep, where MPI would spin.
"""

import atexit
import functools
import hashlib
import importlib
import os
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _seeds
from graphc._exceptions import UnsupportedError
from graphc._launcher import is_launched, stated_sizes
from graphc.base import MXNetError

T = TypeVar("T")

_SPIN_SECONDS, _SHORT_SLEEP, _LONG_SLEEP = 3e-4, 2e-4, 2e-3
_BYTES_PER_SECOND = 2e8  # A network that is slower than this needs little polling.
_MOST_ELEMENTS = 1 << 30  # Of one call, since MPI before version 4 counts in 32 bits.
_FORWARDING_SECONDS = 0.1  # For mpiexec to pass on the last output, which an abort would cut off.
_NEXT_BATCH = "the next batch"


def _short_sleep() -> None:
    time.sleep(_SHORT_SLEEP)


class OutOfStepError(MXNetError):
    """The workers have come for different things."""


class World:
    """This process alone. With several workers, all must call the same methods in the same order.

    Arrays are C-contiguous, and are changed in place. `action` says what a call is for, and `detail` adds what need not
    be the same on all workers.
    """

    rank, size = 0, 1
    is_training = False

    def begin_training(self) -> None:
        """From now on each worker has random numbers of its own, and leaves checkpoints to the first."""
        self.is_training = True
        _seeds.branch(self.rank)

    def meet(self, action: str, flag: bool = False, detail: str = "") -> bool:
        """Wait for all, and return whether any has raised its `flag`."""
        return flag

    def gather(self, action: str, value: T) -> list[T]:
        """Each worker's small Python object, by rank."""
        return [value]

    def broadcast(self, action: str, array: Array[Any], root: int = 0, detail: str = "") -> None:
        """Give all the contents that the worker `root` has."""

    def reduce(self, action: str, array: Array[Any], operation: str = "sum") -> None:
        """Give all the "sum", "max" or "min" of each element."""

    def channel(self, is_awaited: threading.Event) -> Callable[[Array[Any]], None]:
        """A function that sums an array with no meeting. Its calls have an order of their own, on any thread.

        Until `is_awaited` is set they seldom wake, since each time takes a core from other work.
        """
        return lambda array: None

    def in_step(self, batches: Iterable[T]) -> Iterator[T]:
        """The batches, until any worker has run out."""
        for batch in batches:
            if self.meet(_NEXT_BATCH):
                message = "Another worker has run out of batches, so this one leaves out the rest of its own."
                warnings.warn(message, stacklevel=2)
                return
            yield batch
        self.meet(_NEXT_BATCH, True)


class _MpiWorld(World):
    def __init__(self) -> None:
        try:
            self._mpi = mpi = importlib.import_module("mpi4py.MPI")
        except (ImportError, RuntimeError) as error:
            raise MXNetError(f"mpi4py finds no MPI library; `pip install mpich` brings one. {error}") from None
        self._comm = mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._comm.rank, self._comm.size
        if others := stated_sizes() - {str(self.size)}:
            raise MXNetError(
                f"mpiexec started {min(others)} workers, but MPI counts {self.size}. "
                "Use the mpiexec of the MPI library that mpi4py loads."
            )
        if mpi.Query_thread() < mpi.THREAD_MULTIPLE:
            raise MXNetError("Distributed training needs MPI_THREAD_MULTIPLE, which this MPI was not started with.")
        self._process, self._has_ended, self._channels = os.getpid(), False, weakref.WeakSet[threading.Lock]()
        self._usual_hook, sys.excepthook = sys.excepthook, self._on_exception
        atexit.register(self._leave)

    def meet(self, action: str, flag: bool = False, detail: str = "") -> bool:
        code = int.from_bytes(hashlib.blake2b(action.encode(errors="replace"), digest_size=7).digest())
        words = np.array([code, -code, flag], np.int64)
        self._wait(self._comm.Iallreduce(self._mpi.IN_PLACE, words, self._mpi.MAX))
        if words[0] != -words[1]:
            raise OutOfStepError(_describe(self._comm.allgather(f"{action} {detail}".strip())))
        return bool(words[2])

    def gather(self, action: str, value: T) -> list[T]:
        self.meet(action)
        return list(self._comm.allgather(value))

    def broadcast(self, action: str, array: Array[Any], root: int = 0, detail: str = "") -> None:
        self.meet(f"{action}, {array.dtype} {array.shape} from rank {root}", detail=detail)
        for piece in _pieces(array.reshape(-1).view(np.uint8)):
            self._comm.Bcast(piece, root)

    def reduce(self, action: str, array: Array[Any], operation: str = "sum") -> None:
        self.meet(f"{action}, {operation} of {array.dtype} {array.shape}")
        for piece in _pieces(array):
            self._comm.Allreduce(self._mpi.IN_PLACE, piece, getattr(self._mpi, operation.upper()))

    def channel(self, is_awaited: threading.Event) -> Callable[[Array[Any]], None]:
        self.meet("a new channel")
        comm, in_use = self._comm.Dup(), threading.Lock()
        self._channels.add(in_use)

        def pause() -> None:
            if is_awaited.wait(_LONG_SLEEP):
                _short_sleep()

        def add_up(array: Array[Any]) -> None:
            with in_use:
                self._wait(comm.Ibarrier(), pause)
                for piece in _pieces(array):
                    # Data move only while MPI is polled. If they are late, though, a peer is waiting for a core.
                    due = _SPIN_SECONDS + piece.nbytes / _BYTES_PER_SECOND
                    self._wait(comm.Iallreduce(self._mpi.IN_PLACE, piece), spin_seconds=due)

        weakref.finalize(add_up, comm.free).atexit = False
        return add_up

    def _wait(
        self, request: Any, pause: Callable[[], None] = _short_sleep, spin_seconds: float = _SPIN_SECONDS
    ) -> None:
        start = time.perf_counter()
        while not request.Test():
            if self._has_ended:
                raise SystemExit  # It ends a thread quietly.
            if time.perf_counter() - start > spin_seconds:
                pause()
            else:
                os.sched_yield()

    def _on_exception(self, *exception: Any) -> None:
        try:
            self._usual_hook(*exception)
        finally:
            if os.getpid() == self._process:
                self._abort()

    def _leave(self) -> None:
        if os.getpid() != self._process or self._mpi.Is_finalized():
            return
        try:
            self.meet("the end of the script")
        except OutOfStepError as error:
            print(error, file=sys.stderr)
            self._abort()
        self._has_ended = True
        for in_use in list(self._channels):  # No thread may be inside MPI when it shuts down.
            in_use.acquire()

    def _abort(self) -> NoReturn:
        try:
            print(f"The worker of rank {self.rank} has failed, so all {self.size} end.", file=sys.stderr, flush=True)
            sys.stdout.flush()
            time.sleep(_FORWARDING_SECONDS)
            self._comm.Abort(1)
        finally:
            os._exit(1)


def _pieces(array: Array[Any]) -> list[Array[Any]]:
    return [array.reshape(-1)[start : start + _MOST_ELEMENTS] for start in range(0, array.size, _MOST_ELEMENTS)]


def _describe(actions: list[str]) -> str:
    places = "; ".join(f"rank {actions.index(action)} is at {action}" for action in list(dict.fromkeys(actions))[:4])
    return (
        f"The workers are out of step: {places}. All must make the same calls in the same order, with the same shapes "
        "and settings. If they have different numbers of batches, loop over mx.distributed.in_step(batches)."
    )


@functools.cache
def world() -> World:
    """The first call waits for the other workers."""
    try:
        importlib.import_module("mpi4py")
    except ImportError:
        raise MXNetError("Distributed training needs mpi4py: pip install '.[dist]' in graphc's clone.") from None
    if is_launched():
        return _MpiWorld()
    if "DMLC_ROLE" in os.environ:
        raise UnsupportedError("There are no parameter servers; start the workers with mpiexec instead of launch.py.")
    return World()


def writes_checkpoints() -> bool:
    """Whether this process trains alone, or is the first of the workers."""
    return not (world.cache_info().currsize and world().is_training and world().rank)
