"""Keeping a Module's parameters the same on all workers."""

import functools
from collections.abc import Callable

from graphc._world import world
from graphc.kvstore._buckets import GradientSum
from graphc.kvstore._distributed import settle_update
from graphc.kvstore._exchange import take_first_workers
from graphc.module._group import ExecutorGroup, is_label
from graphc.module._updating import bind_step
from graphc.optimizer import Updater

_STEPS_KEPT = 16


def share_params(group: ExecutorGroup) -> None:
    """Give all workers the parameters and auxiliary states of rank 0."""
    arrays = {name: x for name, x in group.params.items() if name in group.grads or not is_label(name)} | group.aux
    world().meet(f"a Module of {len(arrays)} parameters")
    for name, array in arrays.items():
        take_first_workers(array, name)
    group.spread_aux(group.aux)


def bind_shared_step(group: ExecutorGroup, updater: Updater) -> Callable[[], None]:
    """Sum the gradients and update. Workers may be in different buckets, so the step covers the parameters of all."""
    root = group.root
    names = list(root.grads)
    sums = root.sums = root.sums or GradientSum(names, list(root.grads.values()))
    absent = [index for index, name in enumerate(names) if name not in group.grads]
    requests = dict(root.execs[0]._requests)
    accumulating = [index for index in absent if requests[names[index]] == "add"]  # Through other buckets.

    @functools.lru_cache(_STEPS_KEPT)
    def update_without(unused: frozenset[int]) -> Callable[[], None]:
        return bind_step(root, updater, [name for index, name in enumerate(names) if index not in unused])

    def step() -> None:
        update_without(frozenset(sums.add_up(absent, accumulating)))()
        settle_update(updater.optimizer, map(root.params.__getitem__, names))

    return step
