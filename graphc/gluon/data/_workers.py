"""Processes that make batches."""

import multiprocessing
import os
import pickle
import random
import signal
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import connection
from typing import Any

import numpy as np

from graphc import _seeds
from graphc.base import MXNetError
from graphc.gluon.data._channel import Channel

_GRACE_SECONDS = 1


def _seed_everything(entropy: list[int]) -> None:
    words = np.random.SeedSequence(entropy).generate_state(6)
    np.random.seed(words[:2])
    random.seed(words[2:4].tobytes())
    _seeds.seed(int.from_bytes(words[4:].tobytes(), "little"))


def _transportable(error: BaseException, number: int) -> BaseException:
    note = f"It was raised in DataLoader worker {number}:\n{traceback.format_exc().rstrip()}"
    copy: BaseException = MXNetError(f"{type(error).__name__}: {error}")
    with suppress(Exception):  # Not every error survives pickling.
        copy = pickle.loads(pickle.dumps(error))
    copy.add_note(note)
    return copy


def _serve(channel: Channel, make_batch: Callable[[Any], Any], number: int) -> None:
    channel.close_others()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The loader's process handles Ctrl-C, and then stops us.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ["GRAPHC_NUM_THREADS"] = "1"
    with suppress(EOFError, ConnectionError):
        while True:
            entropy, job = channel.receive()
            _seed_everything(entropy)
            try:
                channel.send((make_batch(job), None))
            except Exception as error:  # noqa: BLE001  # The loader raises it.
                channel.send((None, _transportable(error, number)))


def _stop(processes: list[Any], channels: list[Channel], owner: int) -> None:
    if os.getpid() != owner:
        return
    for channel in channels:
        channel.close()
    for process in processes:
        process.terminate()
    for process in processes:
        process.join(_GRACE_SECONDS)
        process.kill()
        process.join()


class Workers:
    """Forked processes, so that a dataset need not be picklable. Job `n` goes to worker `n % count`."""

    def __init__(self, count: int, make_batch: Callable[[Any], Any]) -> None:
        self._processes: list[Any] = []
        self._channels: list[Channel] = []
        self.stop = weakref.finalize(self, _stop, self._processes, self._channels, os.getpid())
        for number in range(count):
            ours, theirs = Channel.pair()
            self._channels.append(ours)
            process = multiprocessing.get_context("fork").Process(
                target=_serve, args=(theirs, make_batch, number), name=f"DataLoader worker {number}", daemon=True
            )
            process.start()
            theirs.close()
            self._processes.append(process)

    def submit(self, position: int, entropy: list[int], job: Any) -> None:
        with suppress(ConnectionError):  # `result` reports the death.
            self._channels[position % len(self._channels)].send((entropy, job))

    def result(self, position: int, timeout: float | None) -> tuple[Any, BaseException | None]:
        """The batch, or the error that making it raised. If this itself raises, the workers are of no more use."""
        number = position % len(self._channels)
        channel, process = self._channels[number], self._processes[number]
        watched: list[Any] = [channel.fileno(), *(each.sentinel for each in self._processes)]
        ready = connection.wait(watched, timeout)
        if not ready:
            raise MXNetError(
                f"{process.name} (process {process.pid}) has made no batch {position} in {timeout} s. "
                "If the dataset is that slow, raise timeout; to see where it waits, use num_workers=0."
            )
        if channel.fileno() in ready:
            with suppress(EOFError, ConnectionError):
                answer: tuple[Any, BaseException | None] = channel.receive()
                return answer
        else:
            process = next(each for each in self._processes if each.sentinel in ready)
        process.join(_GRACE_SECONDS)
        raise MXNetError(f"{process.name} (process {process.pid}) died: {_cause(process.exitcode)}.")


def _cause(code: int | None) -> str:
    if code is None or code >= 0:
        return f"it exited with the status {code}. To see why, use num_workers=0"
    hint = (
        "Memory may have run out; use fewer workers or a smaller prefetch"
        if -code == signal.SIGKILL
        else "To see why, use num_workers=0"
    )
    name = next((each.name for each in signal.Signals if each == -code), -code)
    return f"the signal {name} killed it. {hint}"
