"""An optimizer together with its states."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from graphc._exceptions import UnsupportedError
from graphc.base import MXNetError
from graphc.ndarray import NDArray
from graphc.optimizer import _state_format
from graphc.optimizer._base import Index, Optimizer, UpdateCounts
from graphc.optimizer._compiled import CompiledOptimizer, FusedUpdate, can_fuse


class Updater:
    """Applies `optimizer`, and keeps each weight's state in `states`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """Update one weight, or with three lists several."""
        if isinstance(index, list | tuple):
            self._bind(index, grad, weight)()
        else:
            self.optimizer.update_multi_precision(index, weight, grad, self._state(index, weight))

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states and the counts of updates, in the format of docs/formats.md."""
        if dump_optimizer:
            raise UnsupportedError("dump_optimizer is not supported yet; build the optimizer again, then set_states.")
        optimizer = self.optimizer
        counts = dict(optimizer._index_update_count)
        saved = _state_format.Saved(_name_of(optimizer), optimizer.num_update, self.states, counts, optimizer.idx2name)
        return _state_format.encode(saved)

    def set_states(self, states: bytes) -> None:
        """Restore what `get_states` returned. After an error, nothing has changed."""
        self._restore(states, "the optimizer states")

    def _restore(self, contents: bytes, source: str) -> None:
        saved, optimizer = _state_format.decode(contents, source), self.optimizer
        if saved.optimizer != _name_of(optimizer):
            raise MXNetError(
                f"Cannot load {source}: they were saved by {saved.optimizer!r}, but the optimizer is "
                f"{_name_of(optimizer)!r}. Use the same optimizer, or start without the states."
            )
        for index, name in saved.names.items():
            if optimizer.idx2name and optimizer.idx2name.get(index) != name:
                raise MXNetError(
                    f"Cannot load {source}: they belong to another model, whose parameter {index} is {name!r} "
                    f"and not {optimizer.idx2name.get(index)!r}."
                )
        self.states = saved.states
        optimizer.num_update = saved.num_update
        optimizer._index_update_count = UpdateCounts(saved.counts)

    def _state(self, index: Index, weight: NDArray) -> Any:
        if self.states.get(index) is None:  # A run saved without momentum may resume with it.
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        return self.states[index]

    def _bind(
        self, indices: Sequence[Index], grads: Sequence[NDArray], weights: Sequence[NDArray]
    ) -> Callable[[], None]:
        """A function that updates all these weights, and is cheap to call again."""
        if indices and can_fuse(self.optimizer):
            return _FusedStep(self, indices, grads, weights)

        def one_by_one() -> None:
            for index, grad, weight in zip(indices, grads, weights, strict=True):
                self(index, grad, weight)

        return one_by_one


def _name_of(optimizer: Optimizer) -> str:
    return type(optimizer).__name__.lower()


class _FusedStep:
    """Works out each step's rates and decays with whole-array operations, so no Python runs per weight."""

    def __init__(
        self, updater: Updater, indices: Sequence[Index], grads: Sequence[NDArray], weights: Sequence[NDArray]
    ) -> None:
        self._updater, self._indices, self._grads, self._weights = updater, indices, grads, weights
        self._optimizer = cast(CompiledOptimizer, updater.optimizer)
        self._bind_states()
        self._read_multipliers()

    def _bind_states(self) -> None:
        optimizer, updater = self._optimizer, self._updater
        states = [updater._state(index, weight) for index, weight in zip(self._indices, self._weights, strict=True)]
        self._update = FusedUpdate(optimizer, self._indices, self._weights, self._grads, states)
        self._slots = optimizer._index_update_count.slots_of(self._indices, optimizer.begin_num_update)
        self._states, self._counts = updater.states, optimizer._index_update_count

    def _read_multipliers(self) -> None:
        optimizer = self._optimizer
        self._tables = dict(optimizer.lr_mult), dict(optimizer.wd_mult), dict(optimizer.idx2name)
        self._lr_mult, self._wd_mult = (
            np.array([optimizer._multiplier(index, kind) for index in self._indices]) for kind in ("lr_mult", "wd_mult")
        )

    def __call__(self) -> None:
        optimizer = self._optimizer
        if self._states is not self._updater.states or self._counts is not optimizer._index_update_count:
            self._bind_states()
        if optimizer.param_dict or self._tables != (optimizer.lr_mult, optimizer.wd_mult, optimizer.idx2name):
            self._read_multipliers()
        counts = optimizer._advance(self._slots)
        rates = optimizer._corrected(optimizer.learning_rate * self._lr_mult, counts)
        self._update.run(rates, optimizer.wd * self._wd_mult)


def get_updater(optimizer: Optimizer) -> Updater:
    """An `Updater` with no states yet."""
    return Updater(optimizer)
