"""The executor for csr inputs and row-sparse gradients. It runs `_network.sparse_form` on an ordinary executor."""

import math
from typing import Any

import numpy as np

from graphc._ir.value import Budget
from graphc._network import arrays, inference, sparse_form
from graphc._network.bound import SharedArena
from graphc._network.groups import BoundArrays
from graphc._network.network import Network
from graphc._network.precision import in_active_precision
from graphc._network.sparse_form import part_name
from graphc.context import Context
from graphc.executor import Executor
from graphc.ndarray import NDArray
from graphc.ndarray._compressed import Compressed
from graphc.ndarray.sparse._array import operand, wrap
from graphc.ndarray.sparse._rules import sums_by_row

_LEAST_CAPACITY, _HEADROOM = 64, 1.25


def bind_on_one_device(network: Network, ctx: Context, given: BoundArrays, budget: Budget) -> Executor:
    """The kind of executor that suits these arrays. An ordinary one reads and writes sparse arrays as dense ones."""
    network = in_active_precision(network)
    wanted = {name: grad for name, grad in given.grads.items() if name in given.requests}
    csr = [name for name, array in given.args.items() if array.stype == "csr" and name not in wanted]
    tapped = {name for name, grad in wanted.items() if grad.stype == "row_sparse"}
    if (csr or tapped) and not network.may_ask:
        tapped &= sparse_form.tables(network, csr, declared=False)
        if csr or tapped:
            return SparseExecutor(network, ctx, given, budget, csr, tapped)
    return Executor(network, ctx, given, budget)


class SparseExecutor(Executor):
    def __init__(
        self, network: Network, ctx: Context, given: BoundArrays, budget: Budget, csr: list[str], tapped: set[str]
    ) -> None:
        self._network, self._ctx, self._budget = network, ctx, budget
        self._shapes = {name: array.shape for name, array in given.variables.items()}
        self._dtypes = {name: np.dtype(array.dtype) for name, array in given.variables.items()}
        survey = inference.survey(network, self._shapes, self._dtypes, (), False)
        self._tensor_shapes = arrays.decided_shapes(network, survey.shapes)
        self._hold(given, self._unbind, self._unbind)
        self._form = sparse_form.restate(network, {name: self._shapes[name] for name in csr}, tapped)
        variables = self._form.network.variables
        self._capacities = {name: _LEAST_CAPACITY for name in csr if part_name(name, "values") in variables}
        self._tapped, self._arena = tapped, SharedArena()
        self._watching: tuple[Any, ...] | None = None
        self._outputs = self._output_list = []
        self._inner: Executor | None = None
        self._scale: float | None = None
        self._ready()

    def _unbind(self, *_: object) -> None:
        self._inner = None

    def _ready(self) -> Executor:
        if self._inner is not None:
            return self._inner
        args, requests = dict(self._arg_dict), {name: how for name, how in self._requests if name not in self._tapped}
        grads = {name: self._grad_dict[name] for name in requests}
        for name, capacity in self._capacities.items():
            for part, dtype in ("values", self._dtypes[name]), ("rows", np.int64), ("columns", np.int64):
                args[part_name(name, part)] = arrays.zeros((capacity,), np.dtype(dtype), self._ctx)
        for table, tap, source, tensor in self._form.lookups:
            shape = self._tensor_shapes[tensor]
            shape = shape if source is None else (self._capacities[source], *self._shapes[table][1:])
            args[tap], grads[tap] = (arrays.zeros(shape, self._dtypes[table], self._ctx) for _ in range(2))
            requests[tap] = "write"
        network = self._form.network
        args, grads = ({name: x[name] for name in network.arguments if name in x} for x in (args, grads))
        given = BoundArrays(args, grads, requests, self._aux_dict)
        self._inner = inner = Executor(network, self._ctx, given, self._budget)
        inner._share_arena(self._arena)
        self._outputs[:] = inner._take_outputs(self._outputs)[: len(self._network.heads)]
        if self._watching is not None:
            inner._watch_with(*self._watching)
        return inner

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        self._feed(kwargs)
        matrices: dict[str, Any] = {name: operand(self._arg_dict[name].tostype("csr")) for name in self._capacities}
        for name, matrix in matrices.items():
            if len(matrix.values) > self._capacities[name]:
                self._capacities[name], self._inner = int(len(matrix.values) * _HEADROOM), None
        inner = self._ready()
        for name, matrix in matrices.items():
            # Spare entries point past the matrix, where products drop them.
            parts = ("values", "rows", "columns"), (matrix.values, *matrix.places), (0, *matrix.shape)
            for part, entries, spare in zip(*parts, strict=True):
                tensor = inner.arg_dict[part_name(name, part)]._tensor
                tensor.array[: len(entries)], tensor.array[len(entries) :] = entries, spare
                tensor.touch()
        self._counts = {name: len(matrix.values) for name, matrix in matrices.items()}
        if self._scale is not None:
            inner._scale_loss(self._scale)
        inner.forward(is_train)
        return self._output_list

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        inner = self._ready()
        inner.backward(self._listed_heads(out_grads), is_train)
        pieces: dict[str, list[tuple[Any, Any]]] = {name: [] for name in self._tapped}
        for (table, tap, source, _), ids in zip(self._form.lookups, inner.outputs[len(self._outputs) :], strict=True):
            shape, count = self._shapes[table], None if source is None else self._counts[source]
            rows = np.nan_to_num(ids._tensor.array.ravel()[:count]).clip(0, shape[0] - 1).astype(np.int64)
            pieces[table].append((rows, inner.grad_dict[tap]._tensor.array.reshape(-1, *shape[1:])[:count]))
        for name, request in self._requests:
            if name in pieces:
                if request == "add":
                    before: Any = operand(self._grad_dict[name].tostype("row_sparse"))
                    pieces[name].append((before.indices, before.values))
                self._grad_dict[name][:] = wrap(_summed(self._shapes[name], pieces[name]), self._ctx)

    def debug_str(self) -> str:
        return self._ready().debug_str()

    def _watch_with(self, *arguments: Any) -> None:
        self._watching = arguments
        self._ready()._watch_with(*arguments)

    def _scale_loss(self, scale: float) -> None:
        self._scale = scale

    def _share_arena(self, arena: SharedArena) -> None:
        self._arena = arena
        self._ready()._share_arena(arena)


def _summed(shape: tuple[int, ...], pieces: list[tuple[Any, Any]]) -> Compressed:
    """A row-sparse array from rows that may repeat."""
    rows, values = (np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*pieces, strict=True))
    count, flat = len(rows), values.reshape(len(rows), math.prod(shape[1:]))
    sums = sums_by_row(np.ones(count, values.dtype), rows, np.arange(count), flat, shape[0])
    return Compressed(shape, sums.values.reshape(len(sums.indices), *shape[1:]), sums.indices)
