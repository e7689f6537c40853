"""Choosing the executor for a binding. The two special kinds here hand their work to ordinary ones."""

from graphc._exceptions import UnsupportedError
from graphc._executors.sparse import bind_on_one_device
from graphc._executors.split import SplitExecutor
from graphc._ir.value import Budget
from graphc._network import splitting
from graphc._network.groups import BoundArrays
from graphc._network.network import Network
from graphc.context import Context
from graphc.executor import Executor

__all__ = ["bind"]


def bind(network: Network, ctx: Context, given: BoundArrays, budget: Budget, groups: splitting.Groups) -> Executor:
    if (parts := splitting.split(network, ctx, groups)) is None:
        return bind_on_one_device(network, ctx, given, budget)
    if network.may_ask:
        raise UnsupportedError(
            "A graph with imported operators, or with sizes that depend on data, cannot be split between devices; "
            "leave group2ctx out."
        )
    return SplitExecutor(network, ctx, given, budget, parts)
