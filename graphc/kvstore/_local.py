"""The store within one process."""

import functools
import operator
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphc import ndarray as nd
from graphc._exceptions import BadValueError, UnsupportedError
from graphc.base import MXNetError
from graphc.context import Context, _device_of
from graphc.kvstore._base import KVStoreBase
from graphc.ndarray import NDArray
from graphc.ndarray._compressed import Compressed
from graphc.ndarray.sparse._array import read_rows, wrap
from graphc.optimizer import Optimizer, Updater
from graphc_runtime.files import write_atomically

Key = int | str
_LOCAL_TYPES = ("local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_DISTRIBUTED_TYPES = ("dist_sync", "dist_device_sync", "dist_sync_device", "dist", "dist_device")


def create(name: str = "local") -> Any:
    """A store of the type "local", "device" or "dist_sync", or one that was registered with `KVStoreBase.register`."""
    if not isinstance(name, str):
        raise TypeError(f"A kvstore's type is a string such as 'local', not {name!r}.")
    if name.lower() in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[name.lower()]()
    if name.lower() in _LOCAL_TYPES:
        return KVStore(name.lower())
    if name.lower() in _DISTRIBUTED_TYPES:
        from graphc.kvstore._distributed import DistributedStore  # It builds on this module.

        return DistributedStore(name.lower())
    raise UnsupportedError(f"The kvstore {name!r} is not supported; use 'local', or 'dist_sync' under mpiexec.")


def _grouped(key: Any, value: Any) -> list[tuple[Key, list[NDArray]]]:
    """Each key with its arrays: one, or one for each context. A key that is listed twice has the arrays of both."""
    keys, values = (key, value) if isinstance(key, list | tuple) else ([key], [value])
    if not isinstance(values, list | tuple) or len(keys) != len(values):
        raise BadValueError(f"The {len(keys)} keys need a list of as many values.")
    groups: dict[Key, list[NDArray]] = {}
    for one, given in zip(keys, values, strict=True):
        arrays = list(given) if isinstance(given, list | tuple) else [given]
        if not (isinstance(one, int | np.integer | str) and arrays and all(isinstance(x, NDArray) for x in arrays)):
            raise TypeError(f"A key is an int or a string, with an NDArray or a list of them; {one!r} is not so.")
        groups.setdefault(one if isinstance(one, str) else int(one), []).extend(arrays)
    return list(groups.items())


class KVStore(KVStoreBase):
    """Arrays under integer or string keys; `mx.kv.create` makes one.

    Methods take one key or a list, and for each key one array or a list with one for each context. Calls take effect in
    their order, so `priority` changes nothing. A store of the type "device" deals its keys out to the GPUs that push
    them, and sums, updates and keeps each one there. A "local" one does so where the key's first value was.
    """

    def __init__(self, handle: str = "local") -> None:
        self._type = handle
        self._values: dict[Key, NDArray] = {}
        self._updater: Callable[[Key, NDArray, NDArray], None] | None = None
        self._threshold: float | None = None
        self._residuals: dict[tuple[Key, int], NDArray] = {}
        self._homes: dict[Key, Context] = {}

    @property
    def type(self) -> str:
        return self._type

    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1

    def is_capable(self, capability: str) -> bool:
        if capability.lower() != self.OPTIMIZER:
            raise BadValueError(f"There is no capability {capability!r}; the only one is {self.OPTIMIZER!r}.")
        return True

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of each value under its key, which must be new."""
        groups = _grouped(key, value)
        if taken := [name for name, _ in groups if name in self._values]:
            raise MXNetError(f"The kvstore already has the keys {taken}; push replaces a value.")
        self._values.update((name, arrays[0].copy()) for name, arrays in groups)

    def _checked(self, key: Any, value: Any) -> list[tuple[Key, list[NDArray]]]:
        groups = _grouped(key, value)
        for name, arrays in groups:
            if name not in self._values:
                raise MXNetError(f"The kvstore has no key {name!r}; call init({name!r}, value) first.")
            if wrong := [array.shape for array in arrays if array.shape != self._values[name].shape]:
                raise BadValueError(f"The key {name!r} holds the shape {self._values[name].shape}, not {wrong[0]}.")
        return groups

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum each key's arrays. The sum replaces the stored value, or goes to the optimizer as its gradient."""
        for name, arrays in self._checked(key, value):
            if self._threshold is not None:
                arrays = [self._compressed((name, i), array, self._threshold) for i, array in enumerate(arrays)]
            total = self._sum(name, arrays)
            if self._updater is None:
                total.copyto(self._values[name])
            else:
                self._updater(name, total, self._values[name])

    def _sum(self, name: Key, arrays: list[NDArray]) -> NDArray:
        gpus = [array.context for array in arrays if _device_of(array.context) is not None]
        if gpus and name not in self._homes and self._type.endswith("device") and self._values[name].stype == "default":
            self._homes[name] = gpus[len(self._homes) % len(gpus)]
            self._values[name] = self._values[name].as_in_context(self._homes[name])
        first, *others = arrays
        if first.stype == "default" and _device_of(first.context) != _device_of(home := self._values[name].context):
            first = first.copyto(home)  # An operator runs where its first input is.
        return functools.reduce(operator.add, others, first)

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy each key's value into its arrays in `out`. With `ignore_sparse`, sparse ones are left as they are."""
        for name, arrays in self._checked(key, out):
            for array in arrays:
                if array.stype == "default" or not ignore_sparse:
                    self._values[name].copyto(array)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self.init(key, value)
        self.pull(key, out)

    def row_sparse_pull(self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None) -> None:
        """Fill each row-sparse array of `out` with some rows of its key's value, at a cost by their number.

        `row_ids` is one array for all of them, or has the structure of `out`. Ids may repeat and come in any order.
        """
        if row_ids is None:
            raise BadValueError("row_sparse_pull needs row_ids; to get every row, call pull with ignore_sparse=False.")
        targets = [(name, array) for name, arrays in self._checked(key, out) for array in arrays]
        ids = _flattened(row_ids)
        if len(ids) not in (1, len(targets)):
            raise BadValueError(f"row_sparse_pull got {len(ids)} arrays of row_ids for {len(targets)} outputs.")
        for position, (name, target) in enumerate(targets):
            if target.stype != "row_sparse":
                raise BadValueError(f"row_sparse_pull fills row-sparse arrays, but that of {name!r} is {target.stype}.")
            _rows_of(name, self._values[name], ids[position % len(ids)]).copyto(target)

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """With `{"type": "2bit", "threshold": t}`, a pushed element counts as -t, 0 or t; the rest carries over."""
        kind, threshold = compression_params.get("type"), float(compression_params.get("threshold", 0.5))
        if kind != "2bit" or not threshold > 0 or compression_params.keys() - {"type", "threshold"}:
            raise BadValueError(f"Expected {{'type': '2bit', 'threshold': above 0}}, but got {compression_params}.")
        self._threshold = threshold

    def _compressed(self, sender: tuple[Key, int], array: NDArray, threshold: float) -> NDArray:
        owed = array.tostype("default") + self._residuals.get(sender, 0)
        sent: NDArray = nd.sign(owed) * (abs(owed) >= threshold) * threshold
        self._residuals[sender] = owed - sent
        return sent

    def set_optimizer(self, optimizer: Optimizer) -> None:
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Key, NDArray, NDArray], None]) -> None:
        """Have `push` call `updater(key, sum, stored)`. MXNet's tutorials use this name."""
        self._updater = updater

    def _share(self, arrays: Mapping[str, NDArray], updater: Updater) -> None:
        """Hold a Module's own parameters, which it updates in place."""
        self._values.update(arrays.items())
        self._homes.update((name, array.context) for name, array in arrays.items())
        self._updater = updater

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    def _optimizing(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("The kvstore has no optimizer, and so no states; call set_optimizer first.")
        return self._updater

    def save_optimizer_states(self, fname: str | os.PathLike[str], dump_optimizer: bool = False) -> None:
        """Write what `Updater.get_states` gives."""
        contents = self._optimizing().get_states(dump_optimizer)
        with write_atomically(fname) as stream:
            stream.write(contents)

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """Read what `save_optimizer_states` wrote."""
        self._optimizing()._restore(Path(fname).read_bytes(), os.fspath(fname))


def _flattened(arrays: Any) -> list[NDArray]:
    return [leaf for part in arrays for leaf in _flattened(part)] if isinstance(arrays, list | tuple) else [arrays]


def _rows_of(name: Key, stored: NDArray, row_ids: NDArray) -> NDArray:
    rows = np.unique(row_ids.asnumpy().astype(np.int64))
    if len(rows) and not 0 <= rows[0] <= rows[-1] < len(stored):
        raise BadValueError(f"The key {name!r} has {len(stored)} rows, but row_ids run from {rows[0]} to {rows[-1]}.")
    return wrap(Compressed(stored.shape, read_rows(stored, rows)._tensor.array, rows), stored.context)
