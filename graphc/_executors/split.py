"""The executor for a graph whose groups are on several devices. An ordinary one runs each part."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphc._executors.sparse import bind_on_one_device
from graphc._ir.value import Budget
from graphc._network import arrays, inference
from graphc._network.bound import SharedArena
from graphc._network.groups import BoundArrays
from graphc._network.network import Network
from graphc._network.splitting import Part
from graphc._network.watching import Watch
from graphc.context import Context
from graphc.executor import Executor
from graphc.ndarray import NDArray


class SplitExecutor(Executor):
    """A part is bound to the outputs of earlier ones, and so copies them to its device when they have changed."""

    def __init__(
        self, network: Network, ctx: Context, given: BoundArrays, budget: Budget, parts: Sequence[Part]
    ) -> None:
        self._network, self._ctx, self._budget, self._parts = network, ctx, budget, parts
        variables = given.variables
        self._shapes = {name: array.shape for name, array in variables.items()}
        self._dtypes = {name: np.dtype(array.dtype) for name, array in variables.items()}
        inference.survey(network, self._shapes, self._dtypes, (), False)
        self._inner: list[Executor] = []
        self._hold(given, partial(_rebind, self._inner), partial(_rebind_grad, self._inner))
        self._monitor = None

        wanted = dict(self._requests)
        self._grads = {name: given.grads[name] for name in wanted}
        """Also those of the tensors that cross, if they depend on an argument that wants one."""
        # Backward runs the last part first, so that one writes a gradient and the others add to it.
        last_user = {name: part for part in parts for name in part.network.arguments}
        outputs: dict[int, NDArray] = {}
        for part in parts:
            own = [name for name in part.network.arguments if name in wanted]
            share = BoundArrays(
                {name: variables[name] for name in part.network.arguments},
                {name: self._grads[name] for name in own},
                {name: wanted[name] if last_user[name] is part else "add" for name in own},
                {name: variables[name] for name in part.network.auxiliary_states},
            )
            self._inner.append(inner := bind_on_one_device(part.network, part.ctx, share, budget))
            outputs |= zip(part.heads, inner.outputs, strict=False)
            for name, sent in zip(part.sends, inner.outputs[len(part.heads) :], strict=True):
                variables[name] = sent
                if own:
                    self._grads[name] = arrays.zeros(sent.shape, np.dtype(sent.dtype), last_user[name].ctx)
                    wanted[name] = "write"
        self._outputs = [outputs[position] for position in range(len(network.heads))]
        self._output_list = list(self._outputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        self._feed(kwargs)
        for inner in self._inner:
            inner.forward(is_train)
        return self._output_list

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        given = dict(enumerate(self._listed_heads(out_grads)))
        for part, inner in zip(reversed(self._parts), reversed(self._inner), strict=True):
            inner.backward([*map(given.get, part.heads), *map(self._grads.get, part.sends)], is_train)
        self._report_gradients()

    def debug_str(self) -> str:
        pairs = enumerate(zip(self._parts, self._inner, strict=True))
        return "\n\n".join(f"=== part {i}, on {part.ctx} ===\n{inner.debug_str()}" for i, (part, inner) in pairs)

    def _bind_to(self, given: BoundArrays) -> Executor:
        return SplitExecutor(self._network, self._ctx, given, self._budget, self._parts)

    def _watch_with(
        self,
        callback: Callable[[str, NDArray], object],
        with_inputs: bool,
        is_active: Callable[[], bool],
        is_wanted: Callable[[str], object],
        gradients: bool,
    ) -> None:
        differentiated = dict(self._requests) if gradients else ()
        self._monitor = Watch.of(self._network, callback, with_inputs, is_active, is_wanted, differentiated)
        for inner in self._inner:
            inner._watch_with(callback, with_inputs, is_active, is_wanted, False)

    def _share_arena(self, arena: SharedArena) -> None:
        """The parts all keep their values from forward to backward, so they cannot take turns."""

    def _scale_loss(self, scale: float) -> None:
        for inner in self._inner:
            inner._scale_loss(scale)


def _rebind(executors: Sequence[Executor], name: str, array: NDArray) -> None:
    for held in (held for executor in executors for held in (executor.arg_dict, executor.aux_dict) if name in held):
        held[name] = array


def _rebind_grad(executors: Sequence[Executor], name: str, array: NDArray) -> None:
    for executor in executors:
        if executor.grad_dict.get(name) is not None:
            executor.grad_dict[name] = array
