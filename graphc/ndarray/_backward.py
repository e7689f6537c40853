"""Walking the tape from results back to the arrays that they came from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc.base import MXNetError
from graphc.context import Context, _device_of, cpu, gpu
from graphc.ndarray import _array, _calls, _tape
from graphc.ndarray._computation import gradient_of
from graphc.ndarray._plans import Plan, plan_for, signature_of
from graphc.ndarray._tape import Call, Entry, Node, Stated, Variable
from graphc_runtime import Tensor, placing, tracing, watching

if TYPE_CHECKING:
    from graphc.ndarray._array import NDArray

_number = attrgetter("number")
_HOW = "Compute it inside `with autograd.record():`, from arrays on which attach_grad() was called."


def as_list(what: str, given: Any, *, optional: bool = False) -> list[Any]:
    arrays = list(given) if isinstance(given, list | tuple) else [given]
    for array in arrays:
        if not (isinstance(array, _array.NDArray) or (optional and array is None)):
            raise TypeError(f"{what} must be an NDArray or a list of them, but holds a {type(array).__name__}.")
    return arrays


def mark(array: NDArray, grad: NDArray, request: str) -> None:
    if request not in ("write", "add", "null"):
        raise BadValueError(f"grad_req is {request!r}; use 'write', 'add' or 'null'.")
    if request != "null" and (grad.shape, grad.dtype) != (array.shape, array.dtype):
        kinds = [f"{np.dtype(x.dtype)} {x.shape}" for x in (array, grad)]
        raise BadValueError(f"The gradient of an array of {kinds[0]} cannot be kept in one of {kinds[1]}.")
    is_direct = request == "write" and type(grad) is _array.NDArray and grad.writable
    array._entry = Variable(grad, request, grad._tensor if is_direct else None), 0


def backward(heads: Sequence[NDArray], head_grads: Sequence[NDArray | None], retain: bool, train_mode: bool) -> None:
    """Write the gradient of each marked array into its buffer."""
    with _tape.Scope(False, bool(train_mode)):
        walk = _Walk(heads, head_grads)
        walk.choose_direct()
        for node in walk.calls:
            walk.step(node, node.wanted)
            if not retain:
                node.free()
        if walk.pending:
            _store(walk.pending, walk.sums)


def _store(variables: Collection[Variable], sums: dict[Entry, NDArray]) -> None:
    found = [sums.get((variable, 0)) for variable in variables]
    busy = {variable.grad._tensor.version for variable in variables if type(variable.grad) is _array.NDArray}
    # A head gradient may have been passed through, and be about to be overwritten itself.
    found = [
        value.copy() if type(value) is _array.NDArray and value._held.version in busy else value for value in found
    ]
    for variable, value in zip(variables, found, strict=True):
        buffer, variable.is_fresh = variable.grad, True
        if variable.request == "write":
            buffer._assign(buffer.zeros_like() if value is None else value)
        elif type(buffer) is type(value) is _array.NDArray:
            buffer += value
        elif value is not None:
            buffer._assign(buffer + value)


def grad(
    heads: Sequence[NDArray],
    variables: Sequence[NDArray],
    head_grads: Sequence[NDArray | None],
    retain: bool,
    create_graph: bool,
    train_mode: bool,
) -> list[NDArray]:
    """Return the gradients by `variables`, and leave their buffers alone."""
    with _tape.Scope(bool(create_graph), None):
        walk = _Walk(heads, head_grads, create_graph)
    for position, array in enumerate(variables):
        if array._entry is None or array._entry[0] not in walk.uses:
            raise MXNetError(
                f"The results were not recorded as coming from variable {position}. "
                "Call attach_grad() on it before they are computed."
            )
    targets: list[Any] = [array._entry for array in variables]
    walk.goals = goals = set(targets)
    leading: dict[Node, tuple[int, ...]] = {}  # The calls from which a target can be reached, and by which inputs.
    for node in reversed(walk.calls):
        if places := [i for i, x in enumerate(node.sources) if x and (x[0] in leading or x in goals)]:
            leading[node] = tuple(places)
    with _tape.Scope(bool(create_graph), bool(train_mode)):
        for node in walk.calls:
            if node in leading:
                walk.step(node, leading[node])
            if not retain:
                node.free()
        # Copies, since a gradient may be shared with another, or be the head gradient itself.
        found = zip(variables, map(walk.sums.get, targets), strict=True)
        return [array.zeros_like() if value is None else value.copy() for array, value in found]


def _seed(result: NDArray, head: NDArray | None) -> NDArray:
    entry = result._entry
    if entry is None or (not entry[0].is_live and isinstance(entry[0], Variable)):
        raise MXNetError(f"Cannot differentiate an array that was not recorded. {_HOW}")
    if head is None:
        kept = entry[0].plan.ones[entry[1]] if type(entry[0]) is Call else None
        ones = kept or placing.full(result.shape, np.dtype(result.dtype), _device_of(result._ctx), 1)
        return _array.wrap(ones, result._ctx)
    if head.size != result.size:
        raise BadValueError(
            f"A result has shape {result.shape}, but its head gradient has {head.shape}; they must be alike."
        )
    return (head if head.shape == result.shape else head._view_as(result.shape)).astype(result.dtype, copy=False)


def reach(entries: Iterable[Entry]) -> tuple[list[Node], dict[Node, int]]:
    """The calls that these entries came from, latest first, and how often each call and each variable is used."""
    calls: list[Node] = []
    uses: dict[Node, int] = {}
    unseen: list[Entry | None] = list(entries)
    while unseen:
        if (entry := unseen.pop()) is None:
            continue
        node = entry[0]
        if node in uses:
            uses[node] += 1
            continue
        uses[node] = 1
        if type(node) is not Variable:
            if not node.is_live:
                raise MXNetError(
                    "An earlier backward has freed the record that these results came from. Pass retain_graph=True "
                    "to that one, or differentiate all results at once with autograd.backward([a, b])."
                )
            calls.append(node)
            unseen += node.sources
    calls.sort(key=_number, reverse=True)
    return calls, uses


class _Walk:
    """A hybridized step passes through here with cold caches, so the common path is kept short."""

    def __init__(self, heads: Sequence[NDArray], head_grads: Sequence[NDArray | None], records: bool = False) -> None:
        if len(head_grads) != len(heads) or not heads:
            raise BadValueError(f"Got {len(heads)} heads and {len(head_grads)} head gradients; give one for each.")
        self._ctx, self._records = heads[0]._ctx, records
        self.sums: dict[Entry, NDArray] = {}
        self.goals: Collection[Entry] = ()
        """The entries whose sums are results, and so are kept once they have been passed on."""
        self.pending: dict[Variable, None] = {}
        """The variables whose buffers are yet to be written."""
        self._direct: dict[Node, Tensor] = {}
        self._own: set[Entry] = set()  # Sums that were made here, and so may be written.
        for i, result in enumerate(heads):
            self._send(result._entry, _seed(result, head_grads[i]))  # type: ignore[arg-type]
        self.calls, self.uses = reach(self.sums)

    def _send(self, entry: Entry, value: NDArray) -> None:
        sums = self.sums
        if entry in sums:
            value = sums[entry] + value
            self._own.discard(entry)  # It may be sparse now.
        sums[entry] = value

    def choose_direct(self) -> None:
        """Find the buffers that a call may write: it alone sends them a gradient, and nothing else reads them."""
        read = {tensor.version for node in self.calls if type(node) is Call for tensor in node.tensors}
        for head in self.sums.values():
            read.add(head._held.version)
        for node, uses in self.uses.items():
            if type(node) is Variable:
                self.pending[node] = None
                if uses == 1 and node.buffer is not None and node.buffer.version not in read:
                    self._direct[node] = node.buffer

    def step(self, node: Any, wanted: tuple[int, ...]) -> None:
        """Pass the gradients of a call's outputs on to its `wanted` inputs."""
        sums, heads, headed = self.sums, [], []
        for i in range(node.count):
            heads.append(head := sums.get((node, i)) if (node, i) in self.goals else sums.pop((node, i), None))
            if head is not None:
                headed.append(i)
        if type(node) is Stated:
            found = node.backward(heads, wanted) if headed else [None] * len(node.sources)
            self._send_all(node, wanted, [found[i] for i in wanted])
        elif not (headed or node.plan.has_losses):
            pass
        elif self._records:
            self._send_all(node, wanted, self._recorded(node, heads, tuple(headed), wanted))
        else:
            self._compute(node, heads, tuple(headed), wanted)

    def _send_all(self, node: Node, wanted: Sequence[int], values: Sequence[NDArray | None]) -> None:
        for position, value in zip(wanted, values, strict=True):
            if value is not None:
                self._send(node.sources[position], value)  # type: ignore[arg-type]

    def _context_of(self, node: Call) -> Context:
        """One walk may pass through several devices."""
        if (device := node.plan.computation.device) == _device_of(self._ctx):
            return self._ctx
        return cpu() if device is None else gpu(device)

    def _recorded(
        self, node: Call, heads: Sequence[NDArray | None], headed: tuple[int, ...], wanted: tuple[int, ...]
    ) -> Sequence[NDArray]:
        gradient = gradient_of(node.plan.computation, len(node.sources), headed, wanted)
        ctx = self._context_of(node)
        arrays = [_array.wrap(tensor, ctx) for tensor in node.tensors]
        for array, entry in zip(arrays, [*node.sources, *((node, i) for i in range(node.count))], strict=True):
            array._entry = entry
        return _calls.call(gradient, arrays + [head for head in heads if head is not None], ctx, key=node.key)

    def _compute(
        self, node: Call, heads: Sequence[NDArray | None], headed: tuple[int, ...], wanted: tuple[int, ...]
    ) -> None:
        sources: Any = node.sources
        wanted = wanted if node.kept is None else node.wanted
        buffers = [self._direct.get(sources[i][0]) for i in wanted]
        results: Sequence[Tensor | None]
        if node.kept is not None:
            results = node.kept.backward([None if head is None else head._tensor for head in heads], buffers)
        else:
            is_cpu = node.plan.computation.device is None  # Only its code takes images channels-last.
            tensors = node.tensors + [head._held if is_cpu else head._tensor for head in heads if head is not None]
            plan = plan_for(gradient_of(node.plan.computation, len(sources), headed, wanted), signature_of(tensors))
            if plan.region is not None:
                self._add_to_part(sources[wanted[0]], plan, tensors[-1], self._context_of(node))
                return
            results = _from_inputs_and_outputs(plan, tensors, node.key, buffers)
        is_watched = node.kept is None and watching.watchers  # A kept Program announces its own gradients.
        for i, result in enumerate(results):
            source = sources[wanted[i]]
            if result is None:
                pass
            elif result is buffers[i]:
                source[0].is_fresh = True
                del self.pending[source[0]]
                if is_watched:
                    watching.announce(result.form)
            else:
                self._send(source, _array.wrap(result, self._context_of(node)))

    def _add_to_part(self, entry: Entry, plan: Plan, part: Tensor, ctx: Context) -> None:
        """Padded with zeros, the gradients of n slices would cost n whole arrays."""
        total, device = self.sums.get(entry), plan.computation.device
        if total is None or entry not in self._own or total._held.device != device:
            memory = placing.zeros(*plan.specs[0], device) if total is None else placing.copy_on(total._held, device)
            total = self.sums[entry] = _array.wrap(memory, ctx)
            self._own.add(entry)
        there = total._held.form[plan.region]
        if device is not None:
            total[plan.region] = total[plan.region] + _array.wrap(part.reshaped(there.shape), ctx)
            return
        with np.errstate(all="ignore"):
            there += part.array.reshape(there.shape)


def _from_inputs_and_outputs(
    plan: Plan, tensors: list[Tensor], key: Tensor | None, out: Sequence[Tensor | None]
) -> Sequence[Tensor | None]:
    """The gradients of a call that kept nothing else, with None for zeros."""
    if plan.selection is not None:
        return [None if i is None else tensors[i] for i in plan.selection]
    run = plan.runner.run
    if tracing.recorder is not None:
        run = tracing.timed(tracing.OPERATORS, plan.computation.name)(run)
    results, zeros = run(tensors, key, out if any(out) else ()), plan.zero_outputs
    return [None if i in zeros else tensor for i, tensor in enumerate(results)] if zeros else results
