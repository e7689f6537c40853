"""Keeping a Trainer's parameters the same on all workers."""

import operator
from collections.abc import Sequence
from functools import partial

from graphc import autograd
from graphc._world import world
from graphc.gluon._parameter import Parameter
from graphc.kvstore import KVStoreBase
from graphc.kvstore._buckets import GradientSum
from graphc.kvstore._distributed import settle_update
from graphc.kvstore._exchange import take_first_workers
from graphc.optimizer import Optimizer


def _share(index: int, parameter: Parameter) -> None:
    if parameter._data is not None:
        first, *others = parameter._data
        take_first_workers(first, index, parameter.name)
        with autograd.pause():
            for array in others:
                first.copyto(array)


class SharedParameters:
    """Parameters take the values of rank 0: now, whenever an initializer fills them, and before the first update."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        world().begin_training()
        world().meet(f"a Trainer of {len(parameters)} parameters")
        self._parameters = parameters
        self._sum: GradientSum | None = None
        for index, parameter in enumerate(parameters):
            parameter._on_init = partial(_share, index)
            _share(index, parameter)

    def sum_grads(self) -> None:
        """Sum the gradients, which each worker has summed over its contexts. One that is stale here counts as zeros."""
        learning = [(parameter, parameter._grad) for parameter in self._parameters if parameter._grad is not None]
        grads = [copies[0] for _, copies in learning]
        for index, parameter in enumerate(self._parameters if self._sum is None else ()):
            _share(index, parameter)
        if self._sum is None or len(grads) != len(self._sum.grads) or any(map(operator.is_not, grads, self._sum.grads)):
            keys = [index for index, parameter in enumerate(self._parameters) if parameter._grad is not None]
            self._sum = GradientSum(keys, grads)
        stale = [i for i, (parameter, _) in enumerate(learning) if not any(x._fresh_grad for x in parameter._arrays())]
        with autograd.pause():
            # With no backward pass on any worker, the gradients were written by hand.
            is_computed = world().meet("the sum of the gradients", len(stale) < len(grads))
            nowhere = self._sum.add_up(stale if is_computed else ())
            for index, (parameter, copies) in enumerate(learning):
                for grad in copies[1:]:
                    copies[0].copyto(grad)
                for array in parameter._arrays():
                    array._fresh_grad = is_computed and index not in nowhere

    def settle(self, optimizer: Optimizer) -> None:
        settle_update(optimizer, (array for parameter in self._parameters for array in parameter._data or ()))


class StoredParameters:
    """The same through a store of the user's, which also sums over the contexts."""

    def __init__(self, parameters: Sequence[Parameter], store: KVStoreBase) -> None:
        self._parameters, self._store, self._sent = parameters, store, set[int]()

    def sum_grads(self) -> None:
        with autograd.pause():
            for index, parameter in enumerate(self._parameters):
                if parameter._data is not None and index not in self._sent:
                    self._sent.add(index)
                    self._store.broadcast(index, parameter._data[0], parameter.list_data())
                if parameter._grad is not None:
                    self._store.pushpull(index, parameter.list_grad(), priority=-index)

    def settle(self, optimizer: Optimizer) -> None:
        pass
