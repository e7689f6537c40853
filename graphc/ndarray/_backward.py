"""Walking the tape from results back to the arrays that they came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.context import Context
from graphc.ndarray import _calls, _tape
from graphc.ndarray._array import NDArray, wrap
from graphc.ndarray._computation import gradient_of
from graphc.ndarray._plans import plan_for, signature_of
from graphc.ndarray._tape import Call, Entry, Node, Stated, Variable
from graphc_runtime import Tensor, tracing

_HOW = "Compute it inside `with autograd.record():`, from arrays on which attach_grad() was called."


def as_list(what: str, given: Any, *, optional: bool = False) -> list[Any]:
    arrays = list(given) if isinstance(given, list | tuple) else [given]
    for array in arrays:
        if not (isinstance(array, NDArray) or (optional and array is None)):
            raise TypeError(f"{what} must be an NDArray or a list of them, but holds a {type(array).__name__}.")
    return arrays


def mark(array: NDArray, grad: NDArray, request: str) -> None:
    if request not in ("write", "add", "null"):
        raise BadValueError(f"grad_req is {request!r}; use 'write', 'add' or 'null'.")
    if request != "null" and (grad.shape, grad.dtype) != (array.shape, array.dtype):
        kinds = [f"{np.dtype(x.dtype)} {x.shape}" for x in (array, grad)]
        raise BadValueError(f"The gradient of an array of {kinds[0]} cannot be kept in one of {kinds[1]}.")
    array._entry = Variable(grad, request), 0


def backward(heads: Any, head_grads: Any, retain_graph: bool, train_mode: bool) -> None:
    """Write the gradient of each marked array into its buffer."""
    walk = _Walk(heads, head_grads)
    variables = [node for node in walk.nodes if isinstance(node, Variable) and node.request != "null"]
    if not variables:
        raise MXNetError("Nothing that these results came from wants a gradient: every grad_req is 'null'.")
    direct = walk.destinations(variables)
    with _tape.Scope(False, bool(train_mode)):
        found = walk.run([(variable, 0) for variable in variables], direct, retain_graph, create_graph=False)
        busy = {variable.grad._tensor.version for variable in variables if type(variable.grad) is NDArray}
        for i, (variable, value) in enumerate(zip(variables, found, strict=True)):
            if type(value) is NDArray and value._held is not direct.get(variable) and value._held.version in busy:
                found[i] = value.copy()  # A head gradient, passed through, that is itself about to be overwritten.
        for variable, value in zip(variables, found, strict=True):
            _store(variable, value, direct.get(variable))


def _store(variable: Variable, value: NDArray | None, direct: Tensor | None) -> None:
    buffer, variable.is_fresh = variable.grad, True
    if value is None:
        if variable.request == "write":
            buffer._assign(wrap(Tensor(np.zeros(buffer.shape, buffer.dtype)), buffer._ctx))
    elif variable.request == "write":
        if direct is None or type(value) is not NDArray or value._held is not direct:
            buffer._assign(value)
    elif type(buffer) is type(value) is NDArray:
        buffer += value
    else:
        buffer._assign(buffer + value)


def grad(
    heads: Any, variables: Sequence[NDArray], head_grads: Any, retain_graph: bool, create_graph: bool, train_mode: bool
) -> list[NDArray]:
    """Return the gradients by `variables`, and leave their buffers alone."""
    walk = _Walk(heads, head_grads)
    reached = set(walk.nodes)
    targets = []
    for position, array in enumerate(variables):
        if array._entry is None or array._entry[0] not in reached:
            raise MXNetError(
                f"The results were not recorded as coming from variable {position}. "
                "Call attach_grad() on it before they are computed."
            )
        targets.append(array._entry)
    with _tape.Scope(bool(create_graph), bool(train_mode)):
        found = walk.run(targets, {}, retain_graph, create_graph)
        # Copies, since a gradient may be shared with another, or be the head gradient itself.
        return [x.zeros_like() if value is None else value.copy() for x, value in zip(variables, found, strict=True)]


class _Walk:
    def __init__(self, heads: Any, head_grads: Any) -> None:
        results = as_list("heads", heads)
        given = [None] * len(results) if head_grads is None else as_list("head_grads", head_grads, optional=True)
        if len(given) != len(results) or not results:
            raise BadValueError(f"Got {len(results)} heads and {len(given)} head gradients; give one for each.")
        self._seeds = [self._seed(*pair) for pair in zip(results, given, strict=True)]
        self._ctx = results[0]._ctx
        self.nodes = nodes_behind(entry for entry, _ in self._seeds)

    @staticmethod
    def _seed(result: NDArray, head: NDArray | None) -> tuple[Entry, NDArray]:
        if result._entry is None:
            raise MXNetError(f"Cannot differentiate an array that was not recorded. {_HOW}")
        if head is None:
            return result._entry, wrap(Tensor(np.ones(result.shape, result.dtype)), result._ctx)
        if head.shape != result.shape:
            if head.size != result.size:
                raise BadValueError(
                    f"A result has shape {result.shape}, but its head gradient has {head.shape}; they must be alike."
                )
            head = head._view_as(result.shape)
        return result._entry, head.astype(result.dtype, copy=False)

    def destinations(self, variables: Iterable[Variable]) -> dict[Node, Tensor]:
        """The buffers that a call may write directly: it alone sends them a gradient, and nothing else reads them."""
        uses = Counter([source[0] for node in self.nodes for source in node.sources if source])
        uses.update(entry[0] for entry, _ in self._seeds)
        buffers = {x: x.grad._tensor for x in variables if type(x.grad) is NDArray and x.grad.writable}
        held = Counter([tensor.version for tensor in buffers.values()])
        held.update([head._held.version for _, head in self._seeds])
        read = {tensor.version for node in self.nodes if type(node) is Call for tensor in node.tensors}
        return {
            variable: buffer
            for variable, buffer in buffers.items()
            if variable.request == "write"
            and uses[variable] == held[buffer.version] == 1
            and buffer.version not in read
        }

    def run(
        self, targets: Sequence[Entry], direct: dict[Node, Tensor], retain_graph: bool, create_graph: bool
    ) -> list[NDArray | None]:
        """The gradient by each target, with None for zeros."""
        goals = set(targets)
        leading: set[Node] = set()  # The nodes from which a target can be reached.
        wanted: dict[Node, tuple[int, ...]] = {}
        for node in reversed(self.nodes):
            places = [i for i, x in enumerate(node.sources) if x and (x[0] in leading or x in goals)]
            if places:
                leading.add(node)
                wanted[node] = tuple(places)

        sums: dict[Entry, NDArray] = {}

        def send(entry: Entry, value: NDArray) -> None:
            sums[entry] = sums[entry] + value if entry in sums else value

        for entry, head in self._seeds:
            send(entry, head)
        for node in self.nodes:
            if node in wanted:
                count = len(node.plan.specs) if isinstance(node, Call) else node.count  # type: ignore[attr-defined]
                entries = [(node, i) for i in range(count)]
                heads = [sums.get(entry) if entry in goals else sums.pop(entry, None) for entry in entries]
                found = _gradients(node, heads, wanted[node], direct, self._ctx, create_graph)
                for position, value in zip(wanted[node], found, strict=True):
                    if value is not None:
                        send(node.sources[position], value)  # type: ignore[arg-type]
            if not retain_graph:
                node.free()
        return [sums.get(target) for target in targets]


def nodes_behind(entries: Iterable[Entry]) -> list[Node]:
    """The nodes that these entries came from, latest first."""
    pending = [node for node, _ in entries]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if not node.is_live:
            raise MXNetError(
                "An earlier backward has freed the record that these results came from. Pass retain_graph=True "
                "to that one, or differentiate all results at once with autograd.backward([a, b])."
            )
        for source in node.sources:
            if source and source[0] not in seen:
                seen.add(source[0])
                pending.append(source[0])
    return sorted(seen, key=attrgetter("number"), reverse=True)


def _gradients(
    node: Node,
    heads: Sequence[NDArray | None],
    wanted: tuple[int, ...],
    direct: dict[Node, Tensor],
    ctx: Context,
    create_graph: bool,
) -> Sequence[NDArray | None]:
    """One for each `wanted` input."""
    headed = tuple([i for i, head in enumerate(heads) if head is not None])
    if isinstance(node, Stated):
        found = node.backward(heads, wanted) if headed else [None] * len(node.sources)
        return [found[i] for i in wanted]
    assert isinstance(node, Call)
    if not (headed or node.plan.trace.losses):
        return [None] * len(wanted)
    if node.kept is not None and not create_graph:
        return _from_kept_values(node, heads, wanted, direct, ctx)

    gradient = gradient_of(node.plan.computation, len(node.sources), headed, wanted)
    given = [head for head in heads if head is not None]
    if create_graph:
        arrays = [wrap(tensor, ctx) for tensor in node.tensors]
        for array, entry in zip(arrays, [*node.sources, *((node, i) for i in range(len(heads)))], strict=True):
            array._entry = entry
        return _calls.call(gradient, arrays + given, ctx, key=node.key)
    tensors = node.tensors + [head._held for head in given]
    plan = plan_for(gradient, signature_of(tensors))
    if plan.selection is not None:
        return [None if i is None else wrap(tensors[i], ctx) for i in plan.selection]
    run = plan.runner.run
    if tracing.recorder is not None:
        run = tracing.timed(tracing.OPERATORS, f"_backward_{node.plan.computation.name}")(run)
    zeros, results = plan.zero_outputs, run(tensors, node.key, _buffers(node, wanted, direct))
    return [None if i in zeros else wrap(tensor, ctx) for i, tensor in enumerate(results)]


def _buffers(node: Node, positions: Iterable[int], direct: dict[Node, Tensor]) -> list[Tensor | None]:
    return [direct.get(node.sources[i][0]) for i in positions]  # type: ignore[index]


def _from_kept_values(
    node: Call, heads: Sequence[NDArray | None], wanted: Collection[int], direct: dict[Node, Tensor], ctx: Context
) -> list[NDArray]:
    assert node.kept is not None
    positions = [i for i, source in enumerate(node.sources) if source]
    given = [None if head is None else head._tensor for head in heads]
    results = dict(zip(positions, node.kept.backward(given, _buffers(node, positions, direct)), strict=True))
    return [wrap(results[i], ctx) for i in wanted]
