"""Applying an optimizer to parameters."""

import copy
import functools
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphc import autograd
from graphc import kvstore as stores
from graphc._exceptions import BadValueError, UnsupportedError
from graphc.gluon._errors import MismatchError, StaleGradientError
from graphc.gluon._parameter import Parameter
from graphc.gluon._parameter_dict import File, ParameterDict
from graphc.gluon._sharing import SharedParameters, StoredParameters
from graphc.ndarray import NDArray
from graphc.optimizer import Optimizer, create, get_updater
from graphc.optimizer._base import UpdateCounts
from graphc.optimizer._loss_scaler import LossScaler
from graphc_runtime.files import write_atomically

__all__ = ["Trainer"]


class _Replica:
    """The optimizer's states for one context, and the update that is bound to that context's arrays."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.updater = get_updater(optimizer)
        self.counts = UpdateCounts(optimizer._index_update_count)
        self._arrays: list[NDArray] = []
        self.repeat: Callable[[], None] = lambda: None

    def is_bound_to(self, arrays: list[NDArray]) -> bool:
        return len(arrays) == len(self._arrays) and all(map(operator.is_, arrays, self._arrays))

    def update(self, indices: list[int], grads: list[NDArray], weights: list[NDArray]) -> None:
        if not self.is_bound_to(grads + weights):
            self.repeat, self._arrays = self.updater._bind(indices, grads, weights), grads + weights
        self.repeat()


class Trainer:
    """Updates `params` from their gradients, all in one compiled call.

    `optimizer` is an Optimizer, or a name with its arguments in `optimizer_params`. Parameters on several contexts get
    the sum of their gradients, unless `kvstore` is None. With `update_on_kvstore=False`, each context is updated from
    its own copy of that sum. With the kvstore "dist_sync", the sum goes over all workers, and `batch_size` in `step` is
    that of all together. A `KVStoreBase` of your own is asked to `broadcast` parameters and `pushpull` gradients.
    """

    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        self._params = _distinct(params)
        store = _checked_store(kvstore, compression_params, update_on_kvstore)
        self._sums_grads = isinstance(store, stores.KVStore)
        self._updates_once = self._sums_grads and update_on_kvstore is not False
        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, **optimizer_params or {})
        elif optimizer_params:
            raise MismatchError("optimizer_params go with an optimizer's name; this optimizer is already built.")
        optimizer.param_dict = dict(enumerate(self._params))
        self._optimizer, self._scale = optimizer, optimizer.rescale_grad
        self._replicas = [_Replica(optimizer)]
        self._grad_scale = 1.0  # What `amp.scale_loss` has multiplied the gradients by.
        placed = (parameter for parameter in self._params if parameter._data or parameter._deferred_init)
        if len(places := {tuple(parameter.list_ctx()) for parameter in placed}) > 1:
            raise MismatchError(f"A Trainer needs all parameters on the same contexts, but they are on {places}.")
        self._shared: SharedParameters | StoredParameters | None = None
        if store is not None and not self._sums_grads:
            self._shared = StoredParameters(self._params, store)
        elif store is not None and store.num_workers > 1:
            self._shared = SharedParameters(self._params)

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    @property
    def _amp_loss_scaler(self) -> LossScaler | None:
        """Scripts read the loss scale by this name."""
        return self._replicas[0].updater._loss_scaler

    def _scale_loss(self, scaler: LossScaler) -> None:
        self._replicas[0].updater._scale_loss(scaler)

    def set_learning_rate(self, lr: float) -> None:
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters from their gradients divided by `batch_size`. Call it after `backward`.

        A parameter that no backward pass has reached since its last update is an error, or with `ignore_stale_grad`
        is skipped.
        """
        if self._shared is not None:
            self.allreduce_grads()
            self.update(batch_size, ignore_stale_grad)
            return
        if self._repeat_step(batch_size):
            return
        fresh = self._fresh(ignore_stale_grad)
        self._sum_grads(fresh.values())
        self._update(fresh, batch_size)

    def allreduce_grads(self) -> None:
        """The first half of `step`: give each context the sum of all contexts' and all workers' gradients."""
        self._sum_grads(self._params)
        if self._shared is not None:
            self._shared.sum_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`, for after the summed gradients were clipped or otherwise changed."""
        self._update(self._fresh(ignore_stale_grad), batch_size)
        if self._shared is not None:
            self._shared.settle(self._optimizer)

    def _repeat_step(self, batch_size: float) -> bool:
        """The usual step, in few lines: on one context, all gradients are fresh and in the arrays of the last step."""
        replica, grads, weights = self._replicas[0], [], []
        for parameter in self._params:
            if parameter._grad_req != "null":
                data, grad = parameter._data, parameter._grad
                if data is None or grad is None or len(data) > 1 or not data[0]._fresh_grad:
                    return False
                grads += grad
                weights += data
        if autograd.is_recording() or replica.updater._loss_scaler or not replica.is_bound_to(grads + weights):
            return False
        self._optimizer.rescale_grad = self._scale / batch_size
        replica.repeat()
        for array in weights:
            array._fresh_grad = False
        return True

    def _fresh(self, ignore_stale: bool) -> dict[int, Parameter]:
        fresh = {}
        for index, parameter in enumerate(self._params):
            if parameter._grad_req == "null" or (ignore_stale and parameter._deferred_init):
                continue
            arrays = parameter._arrays()
            if arrays[0]._fresh_grad if len(arrays) == 1 else self._was_reached(arrays, ignore_stale):
                fresh[index] = parameter
            elif not ignore_stale:
                raise StaleGradientError(
                    f"No backward pass has reached the parameter {parameter.name!r} since its last update. Call "
                    "backward() before step(); if the network skips it on purpose, pass ignore_stale_grad=True."
                )
        return fresh

    @staticmethod
    def _was_reached(arrays: list[NDArray], ignore_stale: bool) -> bool:
        return (any if ignore_stale else all)(array._fresh_grad for array in arrays)

    def _sum_grads(self, parameters: Iterable[Parameter]) -> None:
        for parameter in parameters if self._sums_grads else ():
            if (grads := parameter._grad) is not None and len(grads) > 1:
                fresh = [grad for grad, array in zip(grads, parameter._arrays(), strict=True) if array._fresh_grad]
                with autograd.pause():
                    total = functools.reduce(operator.add, (x.copyto(grads[0].context) for x in fresh or grads))
                    for grad in grads:
                        total.copyto(grad)

    def _update(self, parameters: dict[int, Parameter], batch_size: float) -> None:
        optimizer, indices = self._optimizer, list(parameters)
        optimizer.rescale_grad = self._scale / (batch_size * self._grad_scale)
        if not parameters:
            return
        weights = [parameter._arrays() for parameter in parameters.values()]
        grads = [parameter._grad or [] for parameter in parameters.values()]
        self._grad_scale = 1.0
        if self._replicas[0].updater._skips(grad for copies in grads for grad in copies):
            for array in (array for copies in weights for array in copies):
                array._fresh_grad = False
            return
        with autograd.pause():
            if len(weights[0]) > 1 and not self._updates_once:
                self._update_others(indices, grads, weights)
            self._replicas[0].update(indices, [copies[0] for copies in grads], [copies[0] for copies in weights])
            for copies in weights:
                for array in copies:
                    array._fresh_grad = False
                    if array is not copies[0] and self._updates_once:
                        copies[0].copyto(array)

    def _update_others(self, indices: list[int], grads: list[list[NDArray]], weights: list[list[NDArray]]) -> None:
        """Update every context but the first, each with its own states and its own count of updates."""
        optimizer = self._optimizer
        while len(self._replicas) < len(weights[0]):
            self._replicas.append(_Replica(optimizer))
            self._replicas[-1].updater.states = copy.deepcopy(self._replicas[0].updater.states)
        own_counts = optimizer._index_update_count
        try:
            for place, replica in enumerate(self._replicas[1 : len(weights[0])], 1):
                optimizer._index_update_count = replica.counts
                replica.update(indices, [copies[place] for copies in grads], [copies[place] for copies in weights])
        finally:
            optimizer._index_update_count = own_counts

    def save_states(self, fname: File) -> None:
        """Write the optimizer's settings and states. A failed write leaves an earlier file as it was."""
        contents = self._replicas[0].updater.get_states(dump_optimizer=True)
        with write_atomically(fname) as stream:
            stream.write(contents)

    def load_states(self, fname: File) -> None:
        """Read what `save_states` wrote. The parameters' `lr_mult` and `wd_mult` stay as they are."""
        updater = self._replicas[0].updater
        with open(fname, "rb") as stream:
            updater._restore(stream.read(), os.fspath(fname))
        self._optimizer = updater.optimizer
        self._optimizer.param_dict = dict(enumerate(self._params))
        self._replicas = [_Replica(self._optimizer)]
        self._replicas[0].updater = updater


def _distinct(params: Any) -> list[Parameter]:
    if isinstance(params, ParameterDict | Mapping):
        params = [params[name] for name in sorted(params.keys())]
    found = list(params) if isinstance(params, Iterable) else [params]
    for parameter in found:
        if not isinstance(parameter, Parameter):
            raise BadValueError(
                f"A Trainer takes Parameters, as from net.collect_params(), and not a {type(parameter).__name__}."
            )
    return list(dict.fromkeys(found))


def _checked_store(
    kvstore: Any, compression: Mapping[str, Any] | None, updates: bool | None
) -> stores.KVStoreBase | None:
    store = stores.create(kvstore) if isinstance(kvstore, str) else kvstore
    if not (store is None or isinstance(store, stores.KVStoreBase)):
        raise BadValueError(f"kvstore must be a name, a KVStoreBase or None, not {kvstore!r}.")
    if compression or (isinstance(store, stores.KVStore) and store.num_workers > 1 and store._threshold is not None):
        raise UnsupportedError("Gradient compression is not supported; leave out compression_params.")
    if updates and store is not None and not isinstance(store, stores.KVStore):
        raise UnsupportedError("A store of your own cannot run the optimizer; leave out update_on_kvstore.")
    return store
