"""An optimizer together with its states."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.context import Context, _device_of
from graphc.ndarray import NDArray
from graphc.optimizer import _settings, _state_format
from graphc.optimizer._base import Index, Optimizer, UpdateCounts
from graphc.optimizer._loss_scaler import LossScaler


class Updater:
    """Applies `optimizer`, and keeps each weight's state in `states`."""

    _loss_scaler: LossScaler | None = None
    _saved_scale: tuple[float, int] | None = None  # From a file, until there is a scaler to take it.

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        self._last_call: tuple[list[Any], Callable[[], None]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_call": None}

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """Update one weight, or with three lists several."""
        if not isinstance(index, list | tuple):
            self.optimizer.update_multi_precision(index, weight, grad, self._state(index, weight))
            return
        key = [*index, *map(id, grad), *map(id, weight)]  # The step keeps these arrays alive, and so their ids.
        if self._last_call is None or self._last_call[0] != key:
            self._last_call = key, self._bind(list(index), list(grad), list(weight))
        self._last_call[1]()

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """`state`, with its arrays on `context`."""
        if isinstance(state, tuple | list):
            return type(state)(self.sync_state_context(part, context) for part in state)
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states and how far training has come, in the format of docs/formats.md.

        `dump_optimizer` adds the settings of the optimizer and of its schedule, which `set_states` then restores too.
        """
        optimizer = self.optimizer
        name, counts = _settings.class_name(optimizer), dict(optimizer._index_update_count)
        settings = _settings.describe(optimizer, dump_optimizer)
        saved = _state_format.Saved(name, optimizer.num_update, self.states, counts, optimizer.idx2name, settings)
        scaler = self._loss_scaler
        scale = self._saved_scale if scaler is None else (scaler._loss_scale, scaler._unskipped)
        return _state_format.encode(saved._replace(loss_scale=scale))

    def set_states(self, states: bytes) -> None:
        """Restore what `get_states` returned. After an error, nothing has changed."""
        self._restore(states, "the optimizer states")

    def _restore(self, contents: bytes, source: str) -> None:
        saved, optimizer = _state_format.decode(contents, source), self.optimizer
        try:
            restored = _settings.restored(optimizer, saved.optimizer, saved.settings)
        except BadValueError as error:
            raise MXNetError(f"Cannot load {source}: {error}.") from None
        for index, name in saved.names.items():
            if optimizer.idx2name and optimizer.idx2name.get(index) != name:
                raise MXNetError(
                    f"Cannot load {source}: they belong to another model, whose parameter {index} is {name!r} "
                    f"and not {optimizer.idx2name.get(index)!r}."
                )
        restored.num_update, restored._index_update_count = saved.num_update, UpdateCounts(saved.counts)
        self.states, self.optimizer = saved.states, _adopt(optimizer, restored)
        self._saved_scale = saved.loss_scale
        self._scale_loss(self._loss_scaler)

    def _scale_loss(self, scaler: LossScaler | None) -> None:
        self._loss_scaler = scaler
        if scaler is not None and self._saved_scale is not None:
            (scaler._loss_scale, scaler._unskipped), self._saved_scale = self._saved_scale, None

    def _skips(self, grads: Iterable[NDArray]) -> bool:
        """Ask once for each step, after any sum over workers, so that all skip the same ones."""
        return self._loss_scaler is not None and self._loss_scaler._skips(grads)

    def _state(self, index: Index, weight: NDArray) -> Any:
        if self.states.get(index) is None:  # A run saved without momentum may resume with it.
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        elif _is_elsewhere(self.states[index], _device_of(weight.context)):  # As after loading.
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
        return self.states[index]

    def _bind(
        self, indices: Sequence[Index], grads: Sequence[NDArray], weights: Sequence[NDArray]
    ) -> Callable[[], None]:
        """A function that updates all these weights, and is cheap to call again."""

        def one_by_one() -> None:
            for index, grad, weight in zip(indices, grads, weights, strict=True):
                self(index, grad, weight)

        optimizer, bound = None, one_by_one

        def step() -> None:
            nonlocal optimizer, bound
            if optimizer is not self.optimizer:
                bound = (self.optimizer._bind(self, indices, grads, weights) if indices else None) or one_by_one
                optimizer = self.optimizer
            bound()

        return step


def _is_elsewhere(state: Any, device: int | None) -> bool:
    if type(state) in (tuple, list):
        return any(_is_elsewhere(part, device) for part in state)
    return type(state) is NDArray and _device_of(state.context) != device


def _adopt(current: Optimizer, restored: Optimizer) -> Optimizer:
    """Keep the objects that the user holds, where their classes allow it."""
    if type(current.lr_scheduler) is type(restored.lr_scheduler) and current.lr_scheduler is not restored.lr_scheduler:
        vars(current.lr_scheduler).update(vars(restored.lr_scheduler))
        restored.lr_scheduler = current.lr_scheduler
    if type(current) is not type(restored):
        return restored
    vars(current).update(vars(restored))
    return current


def get_updater(optimizer: Optimizer) -> Updater:
    """An `Updater` with no states yet."""
    return Updater(optimizer)
