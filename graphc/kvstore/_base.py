"""The interface of a store, for stores that users supply."""

import os
from typing import Any, ClassVar

from graphc._class_registry import Class


class KVStoreBase:
    """What Gluon's `Trainer` needs of a store. `register` makes a subclass known to `create`."""

    OPTIMIZER = "optimizer"
    """The capability of updating the stored values with an optimizer."""
    kv_registry: ClassVar[dict[str, type["KVStoreBase"]]] = {}

    @staticmethod
    def register(klass: Class) -> Class:
        """A class decorator that names a store by its class name, in any letter case."""
        KVStoreBase.kv_registry[klass.__name__.lower()] = klass
        return klass

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Store `value` under a new key, and copy it to `out`."""
        raise NotImplementedError

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sum `value` over contexts and workers, and write the outcome to `out`, or else back to `value`."""
        raise NotImplementedError

    def set_optimizer(self, optimizer: Any) -> None:
        """From now on, treat pushed values as gradients of the stored ones."""
        raise NotImplementedError

    def is_capable(self, capability: str) -> bool:
        raise NotImplementedError

    def save_optimizer_states(self, fname: str | os.PathLike[str], dump_optimizer: bool = False) -> None:
        raise NotImplementedError

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        raise NotImplementedError

    @property
    def type(self) -> str:
        raise NotImplementedError

    @property
    def rank(self) -> int:
        """This worker's number."""
        raise NotImplementedError

    @property
    def num_workers(self) -> int:
        raise NotImplementedError
