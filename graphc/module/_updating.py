"""A Module's store and optimizer, and the step that updates its parameters."""

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

from graphc import kvstore as kvstores
from graphc import optimizer as optimizers
from graphc._exceptions import UnsupportedError
from graphc.module._group import ExecutorGroup
from graphc.symbol import Symbol

NO_COMPRESSION = "A Module sums its contexts' gradients in place, so it cannot compress them; leave compression out."


def store_for(kvstore: Any) -> kvstores.KVStore:
    store = kvstores.create(kvstore or "local") if kvstore is None or isinstance(kvstore, str) else kvstore
    if not isinstance(store, kvstores.KVStore):
        raise UnsupportedError(f"A Module takes the name of a kvstore or a KVStore, not {kvstore!r}.")
    if store._threshold is not None:
        raise UnsupportedError(NO_COMPRESSION)
    return store


def optimizer_for(
    optimizer: str | optimizers.Optimizer, options: Any, symbol: Symbol, param_names: Sequence[str], batch_size: int
) -> optimizers.Optimizer:
    names, rescale = dict(enumerate(param_names)), 1 / batch_size
    if isinstance(optimizer, str):
        defaults = {"rescale_grad": rescale, "sym": symbol, "param_idx2name": names}
        optimizer = optimizers.create(optimizer, **{**defaults, **dict(options or ())})
    elif not isinstance(optimizer, optimizers.Optimizer):
        raise TypeError(f"optimizer must be a name or an Optimizer, not {optimizer!r}.")
    elif not math.isclose(optimizer.rescale_grad, rescale):
        message = f"The optimizer's rescale_grad is {optimizer.rescale_grad}, not 1 / batch size ({rescale:g})."
        warnings.warn(message, stacklevel=3)
    optimizer.idx2name = optimizer.idx2name or dict(names.items())
    return optimizer


def bind_step(
    group: ExecutorGroup, updater: optimizers.Updater, names: Collection[str] | None = None
) -> Callable[[], None]:
    """`names` are the parameters to update: by default, all that have a gradient."""
    names = group.grads if names is None else names
    # A borrowed optimizer numbers the parameters as its first module did.
    indices: dict[str, int | str] = {name: index for index, name in enumerate(group.param_names)}
    indices.update({name: index for index, name in updater.optimizer.idx2name.items()})
    grads, weights = ([arrays[name] for name in names] for arrays in (group.grads, group.params))
    update = updater._bind([indices[name] for name in names], grads, weights)
    return lambda: None if updater._skips(grads) else update()
