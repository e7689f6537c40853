"""The record of calls that `backward` walks, and each thread's modes.

An array's `_entry` is the node that made it and its place among that node's outputs. Nodes hold tensors and never
arrays, so dropping the last result frees the whole record.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

from graphc_runtime import Tensor, placing

if TYPE_CHECKING:
    from graphc.ndarray._array import NDArray
    from graphc.ndarray._compiled import Kept
    from graphc.ndarray._plans import Plan

Entry: TypeAlias = "tuple[Node, int]"
Backward: TypeAlias = "Callable[[Sequence[NDArray | None], Sequence[int]], Sequence[NDArray | None]]"
"""From the gradient of each output and the positions of the inputs that want one, to a gradient for each input."""

_numbers = count()
_MOST_UNSORTED = 4096


class _State(threading.local):
    recording = False
    training = False

    def __init__(self) -> None:
        self.recent: list[weakref.ref[Call]] = []
        self.readers: dict[int, list[weakref.ref[Call]]] = {}
        """The calls that hold each block of memory, by the id of its version. `recent` ones are yet to be sorted in."""


state = _State()


class Scope:
    """Sets the modes for a `with` block. None leaves one as it is."""

    __slots__ = ("_before", "_recording", "_training")

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording, self._training = recording, training
        self._before: tuple[Any, ...] = ()

    def __enter__(self) -> None:
        self._before = state.recording, state.training, self._before
        if self._recording is not None:
            state.recording = self._recording
        if self._training is not None:
            state.training = self._training

    def __exit__(self, *exception: object) -> None:
        recording, training, self._before = self._before
        if self._recording is not None:
            state.recording = recording
        if self._training is not None:
            state.training = training


class Node:
    """`sources` has an entry for each input, and `wanted` lists the inputs for which that is not None."""

    __slots__ = ("__weakref__", "count", "is_live", "number", "sources", "wanted")

    def __init__(self, sources: Sequence[Entry | None], count: int) -> None:
        self.sources, self.count, self.is_live = sources, count, True
        self.wanted = tuple([i for i, source in enumerate(sources) if source])
        self.number = next(_numbers)  # Above those of all its sources.

    def free(self) -> None:
        self.sources, self.is_live = (), False


class Variable(Node):
    """An array that was marked, and where its gradient goes."""

    __slots__ = ("buffer", "grad", "is_fresh", "request")

    def __init__(self, grad: NDArray, request: str, buffer: Tensor | None) -> None:
        super().__init__((), 1)
        self.grad, self.request, self.is_fresh, self.is_live = grad, request, False, request != "null"
        self.buffer = buffer
        """The memory of `grad`, if a call may write the gradient straight into it."""


class Call(Node):
    """A computation that ran. `tensors` are its inputs and then its outputs."""

    __slots__ = ("is_view", "kept", "key", "plan", "tensors")

    def __init__(self, sources: Sequence[Entry | None], plan: Plan) -> None:
        Node.__init__(self, sources, len(plan.specs))
        self.plan, self.is_view = plan, False
        self.tensors: list[Tensor] = []
        self.key: Tensor | None = None
        self.kept: Kept | None = None
        recent = state.recent
        recent.append(weakref.ref(self))
        if not len(recent) % _MOST_UNSORTED and recent[-_MOST_UNSORTED]() is None:
            recent[:] = [call for call in recent if call() is not None]

    def free(self) -> None:
        self.sources, self.is_live, self.tensors, self.kept = (), False, [], None


class Stated(Node):
    """A call whose gradient is a Python function."""

    __slots__ = ("backward", "name")

    def __init__(self, name: str, sources: Sequence[Entry | None], count: int, backward: Backward) -> None:
        super().__init__(sources, count)
        self.name = name
        self.backward: Any = backward

    def free(self) -> None:
        super().free()
        self.backward = None


UNRECORDED_VIEW: Entry = Variable(None, "null", None), 0  # type: ignore[arg-type]
"""The entry of a view that was taken, while recording, of an array that is not on the record."""


def sources_of(arrays: Sequence[NDArray]) -> list[Entry | None] | None:
    """Where each array comes from, or None if no gradient could flow to any."""
    sources = [entry if (entry := array._entry) is not None and entry[0].is_live else None for array in arrays]
    return sources if any(sources) else None


def is_tracked(array: NDArray) -> bool:
    return array._entry is not None and array._entry[0].is_live


def attach(node: Node, outputs: Sequence[NDArray]) -> None:
    for position, array in enumerate(outputs):
        array._entry = node, position


def preserve(tensor: Tensor) -> None:
    """Give the recorded calls that hold this memory their own copy, as it is about to be written."""
    recent, readers = state.recent, state.readers
    if len(readers) > _MOST_UNSORTED and not any(call() for call in next(iter(readers.values()))):
        state.readers = readers = {
            block: live for block, calls in readers.items() if (live := [call for call in calls if call()])
        }
    for reference in recent:
        if (call := reference()) is not None:
            for block in {id(held.version) for held in call.tensors}:
                readers.setdefault(block, []).append(reference)
    recent.clear()
    copies: dict[Tensor, Tensor] = {}
    for reference in readers.pop(id(tensor.version), ()):
        if (call := reference()) is not None:
            for held in call.tensors, call.kept.tensors if call.kept else []:
                for i, old in enumerate(held):
                    if old is not None and old.version is tensor.version:
                        held[i] = copies.get(old) or copies.setdefault(old, placing.copy_on(old, old.device))
