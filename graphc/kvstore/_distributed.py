"""The store of an MPI job."""

from collections.abc import Iterable
from typing import Any

from graphc._world import world
from graphc.kvstore._exchange import take_first_workers, total
from graphc.kvstore._local import Key, KVStore, _grouped
from graphc.ndarray import NDArray
from graphc.optimizer import SGLD, Optimizer, Updater


def settle_update(optimizer: Optimizer, weights: Iterable[NDArray]) -> None:
    """Call after each update. Equal gradients give equal weights only with equal settings, and with no noise."""
    rate = f"learning rate {float(optimizer.lr)}" if optimizer.lr_scheduler is None else "a schedule"
    scale = f"gradients scaled by {float(optimizer.rescale_grad)} (over the batch size of all workers together)"
    world().meet(f"update {optimizer.num_update} of {type(optimizer).__name__} with {rate} and {scale}")
    for position, weight in enumerate(weights if isinstance(optimizer, SGLD) else ()):
        take_first_workers(weight, position)


class DistributedStore(KVStore):
    """There is no server: each worker holds all values, and applies the optimizer to the sum of all workers' pushes.

    All workers must `init` and `push` the same keys in the same order. `pull` involves no other worker.
    """

    def __init__(self, handle: str) -> None:
        super().__init__(handle)
        self._world = world()

    @property
    def rank(self) -> int:
        return self._world.rank

    @property
    def num_workers(self) -> int:
        return self._world.size

    def init(self, key: Any, value: Any) -> None:
        """Store the values of rank 0."""
        super().init(key, value)
        for name, _ in _grouped(key, value):
            take_first_workers(self._values[name], name)

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """As in one process, with the sum over all workers."""
        super().push(key, value)
        if isinstance(self._updater, Updater):
            settle_update(self._updater.optimizer, [self._values[name] for name, _ in _grouped(key, value)])

    def _sum(self, name: Key, arrays: list[NDArray]) -> NDArray:
        return total(super()._sum(name, arrays), name)

    def _barrier(self) -> None:
        self._world.meet("a barrier")
