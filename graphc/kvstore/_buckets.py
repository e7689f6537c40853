"""Summing gradients over the workers, in buckets that leave while the backward pass still runs.

A gradient is copied into its bucket as soon as it is complete, and a full bucket is summed on another thread. That is
only a head start: the arrays keep their own gradients until `add_up`, which sends a bucket again if any worker has
changed one of them since. So clipping, accumulating and further backward passes mean what they mean in one process.

All workers must send their buckets in one order. It is that in which rank 0 first saw the gradients complete.
"""

import queue
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc._world import world
from graphc.kvstore._exchange import overwrite, summing_dtype, total
from graphc.ndarray import NDArray
from graphc_runtime import watching

# The last bucket cannot hide behind the backward pass, so it should be small; but each has a fixed cost too.
BUCKETS, LEAST_BYTES, MOST_BYTES = 8, 512 << 10, 16 << 20
_SUMMING = "the sum of the gradients"


@dataclass(eq=False)
class _Bucket:
    memory: Array[Any]
    places: dict[int, Array[Any]]
    """The part of `memory` for each gradient, by its index."""
    may_leave_early: bool = True


class _Report(NamedTuple):
    """What a worker tells the others when its step was not the usual one."""

    absent: set[int]
    changed: set[int]
    order: list[int]
    sent: int


class _Sender:
    """Sums arrays in turn on a thread, which ends with this object. An executor's would hold up the process's exit."""

    def __init__(self, add_up: Callable[[Array[Any]], None]) -> None:
        self._waiting: queue.Queue[Array[Any] | None] = queue.Queue()
        self._failures: list[RuntimeError] = []
        threading.Thread(target=self._serve, args=(add_up, self._waiting, self._failures), daemon=True).start()
        weakref.finalize(self, self._waiting.put, None).atexit = False

    @staticmethod
    def _serve(add_up: Callable[[Array[Any]], None], waiting: queue.Queue[Any], failures: list[RuntimeError]) -> None:
        while (array := waiting.get()) is not None:
            try:
                add_up(array)
            except RuntimeError as error:  # As MPI's errors are.
                failures.append(error)
            waiting.task_done()

    def send(self, array: Array[Any]) -> None:
        self._waiting.put(array)

    def wait(self) -> None:
        self._waiting.join()
        if self._failures:
            raise self._failures[0]


class GradientSum:
    """All workers make one at the same point, for gradients of the same keys and shapes."""

    def __init__(self, keys: Sequence[int | str], grads: Sequence[NDArray]) -> None:
        self.grads, self._world = list(grads), world()
        self._is_awaited = threading.Event()
        self._add_up = self._world.channel(self._is_awaited)
        self._sender = _Sender(self._add_up)
        for key, grad in zip(keys, grads, strict=True):
            self._world.meet(f"the gradient of key {key!r}, {grad.stype} {np.dtype(grad.dtype)} {grad.shape}")
        self._dense = [index for index, grad in enumerate(grads) if grad.stype == "default"]
        self._buckets, self._is_ordered = self._filled(self._dense[::-1]), False
        self._watchers = {i: partial(self._on_complete, i) for i in self._dense if grads[i]._tensor.is_plain}
        self._begin_step()
        for index, watcher in self._watchers.items():
            watching.watchers[grads[index]._tensor.array.ctypes.data] = watcher

    def _filled(self, order: Sequence[int]) -> list[_Bucket]:
        dtypes = {index: summing_dtype(self.grads[index].dtype) for index in order}
        sizes = {index: self.grads[index].size * dtype.itemsize for index, dtype in dtypes.items()}
        limit = min(max(sum(sizes.values()) // BUCKETS, LEAST_BYTES), MOST_BYTES)
        groups: list[list[int]] = []
        room = 0
        for index in order:
            if room <= 0 or dtypes[index] != dtypes[groups[-1][0]]:
                groups.append([])
                room = limit
            groups[-1].append(index)
            room -= sizes[index]
        buckets = []
        for group in groups:
            *cuts, count = accumulate(self.grads[index].size for index in group)
            memory = np.empty(count, dtypes[group[0]])
            parts = zip(group, np.split(memory, cuts), strict=True)
            buckets.append(_Bucket(memory, {index: part.reshape(self.grads[index].shape) for index, part in parts}))
        return buckets

    def _begin_step(self) -> None:
        self._complete: dict[int, object] = {}  # The version of each gradient when it first was, in that order.
        self._sent = 0
        self._is_awaited.clear()

    def _version(self, index: int) -> object:
        version = self.grads[index]._tensor.version
        return version, version.count

    def _on_complete(self, index: int) -> None:
        self._complete.setdefault(index, self._version(index))
        for bucket in self._buckets[self._sent :] if self._is_ordered else ():
            if not (bucket.may_leave_early and bucket.places.keys() <= self._complete.keys()):
                return
            self._pack(bucket)
            self._sender.send(bucket.memory)
            self._sent += 1

    def _pack(self, bucket: _Bucket, zeros: Collection[int] = ()) -> None:
        for index, place in bucket.places.items():
            place[...] = 0 if index in zeros else self.grads[index]._tensor.array

    def add_up(self, absent: Collection[int], accumulating: Collection[int] = ()) -> set[int]:
        """Replace each gradient by its sum. Those that this worker has not computed are `absent`, and count as zeros.

        `accumulating` ones count as they are even so. Returns those absent on all workers, which stay unchanged.
        """
        self._is_awaited.set()
        changed = {index for index, version in self._complete.items() if version != self._version(index)}
        order = [] if self._is_ordered or self._world.rank else list(self._complete)
        reports = [_Report(set(absent), changed, order, self._sent)]
        if self._world.meet(_SUMMING, bool(absent or changed or order)):
            reports = self._world.gather(_SUMMING, reports[0])
        nowhere = set.intersection(*(report.absent for report in reports))
        changed = changed.union(*(report.changed for report in reports))
        spoiled = changed.union(*(report.absent - nowhere for report in reports))
        zeros = set(absent).difference(accumulating)

        self._sender.wait()
        early = self._buckets[: max(report.sent for report in reports)]
        again = [bucket for bucket in early if not spoiled.isdisjoint(bucket.places)]
        for bucket in self._buckets[self._sent :] + again:
            self._pack(bucket, zeros)
            self._add_up(bucket.memory)
        for bucket in self._buckets:
            bucket.may_leave_early = changed.isdisjoint(bucket.places)
            for index in bucket.places.keys() - nowhere:
                overwrite(self.grads[index], bucket.places[index])
        for index, grad in enumerate(self.grads):
            if grad.stype != "default" and index not in nowhere:
                total(grad.zeros_like() if index in zeros else grad, f"gradient {index}").copyto(grad)

        if order := reports[0].order:
            self._buckets, self._is_ordered = self._filled(list(dict.fromkeys(order + self._dense[::-1]))), True
        self._begin_step()
        return nowhere
