"""Calling a computation on arrays: running it, writing `out`, and recording it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from graphc import _seeds
from graphc._ops import Operator
from graphc._ops.precision import Policy
from graphc.base import MXNetError
from graphc.context import _GPU, Context, _device_of
from graphc.ndarray import _array, _eager, _tape
from graphc.ndarray._computation import Computation, applied
from graphc.ndarray._plans import Plan, plan_for, signature_of
from graphc.ndarray._precision import conversions
from graphc.ndarray._tape import Backward, Entry, state
from graphc_runtime import Tensor, placing, tracing

if TYPE_CHECKING:
    from graphc.ndarray._array import NDArray

_THROUGH_A_VIEW = (
    "The record cannot follow a write through a view. "
    "Assign to the array itself, as in x[0] = x[0] + y, or write to a copy()."
)

GRADIENTS: dict[str, Callable[[Operator, Sequence[NDArray]], Backward | None]] = {}
"""By operator name: a function that may state another gradient for a recorded call, such as a sparse one."""


class Taken(NamedTuple):
    """What an array class returns for a call that it takes over. With no `backward`, the gradient is the dense one."""

    outputs: Sequence[NDArray]
    backward: Backward | None = None


def invoke(
    operator: Operator, inputs: Sequence[NDArray], ctx: Context, out: Sequence[NDArray] | None = None
) -> Sequence[NDArray]:
    """Apply an operator, unless the class of one of the arrays takes over."""
    apply = _invoke if Policy.active is None else _invoke_in_mixed_precision
    if tracing.recorder is None:
        return apply(operator, inputs, ctx, out)
    with tracing.recorder.span(tracing.OPERATORS, operator.name):
        return apply(operator, inputs, ctx, out)


def _invoke_in_mixed_precision(
    operator: Operator, inputs: Sequence[NDArray], ctx: Context, out: Sequence[NDArray] | None
) -> Sequence[NDArray]:
    policy, is_dense = Policy.active, all(array.stype == "default" for array in inputs)
    if not (policy and is_dense and (wanted := conversions(policy, operator, [x._held.dtype for x in inputs]))):
        return _invoke(operator, inputs, ctx, out)

    def cast(array: NDArray, dtype: object, into: Sequence[NDArray] | None = None) -> NDArray:
        return _invoke(_eager.parse("amp_cast", {"dtype": dtype}), [array], ctx, into)[0]

    results = _invoke(operator, [cast(x, wanted[i]) if i in wanted else x for i, x in enumerate(inputs)], ctx, None)
    return results if out is None else [cast(x, to._held.dtype, [to]) for x, to in zip(results, out, strict=True)]


def _invoke(
    operator: Operator, inputs: Sequence[NDArray], ctx: Context, out: Sequence[NDArray] | None
) -> Sequence[NDArray]:
    dense = _array.NDArray
    for array in inputs if out is None else (*inputs, *out):
        if type(array) is not dense and (outputs := _offer(array, operator, inputs, out)) is not None:
            return outputs
    sources = _tape.sources_of(inputs) if state.recording and operator.name in GRADIENTS else None
    if sources and (backward := GRADIENTS[operator.name](operator, inputs)):
        with _tape.Scope(False, None):
            outputs = _invoke(operator, inputs, ctx, out)
        _tape.attach(_tape.Stated(operator.name, sources, len(outputs), backward), outputs)
        return outputs
    if _eager.takes_extra_input(operator):
        operator, extra = _eager.with_extra_input(operator, [array._tensor for array in inputs])
        inputs = [*inputs, dense(extra, ctx)]
    return call(applied(operator, state.training), inputs, ctx, out)


def _offer(
    array: NDArray, operator: Operator, inputs: Sequence[NDArray], out: Sequence[NDArray] | None
) -> Sequence[NDArray] | None:
    if out is not None and state.recording:  # The dense path knows how to keep the record whole.
        return None
    sources = _tape.sources_of(inputs) if state.recording else None
    with _tape.Scope(False, None):
        taken = array._take_over(operator, inputs, out)
    if taken is None:
        return None
    if sources and taken.backward:
        _tape.attach(_tape.Stated(operator.name, sources, len(taken.outputs), taken.backward), taken.outputs)
    elif sources:
        record(applied(operator, state.training), inputs, taken.outputs)
    return taken.outputs


def call(
    computation: Computation,
    inputs: Sequence[NDArray],
    ctx: Context,
    out: Sequence[NDArray] | None = None,
    key: Tensor | None = None,
) -> Sequence[NDArray]:
    """Return the outputs, which are `out` if that is given. A random computation draws a `key` if it gets none."""
    if ctx.device_typeid == _GPU:
        computation = computation.on(ctx.device_id)
    tensors, specs = [], []
    for array in inputs:  # One plain loop, as a small call's time is all spent on such things.
        tensors.append(tensor := array._held if computation.takes_images else array._tensor)
        specs.append((tensor.form.shape, tensor.form.dtype))
    plan: Plan = computation.plans.get(signature := tuple(specs)) or plan_for(computation, signature)
    sources = _tape.sources_of(inputs) if state.recording else None
    if sources is not None and plan.keeps_values and computation.takes_images:
        tensors = [array._tensor for array in inputs]
    if out is not None:
        return _call_into(out, plan, tensors, sources, key)
    if sources is not None:
        return _recorded(plan, tensors, sources, ctx, key)
    runner, wrap = plan.runner, _array.wrap
    if runner.is_random and key is None:
        key = Tensor(_seeds.next_key())
    results = runner.run(tensors, key)
    return [wrap(results[0], ctx)] if len(results) == 1 else [wrap(tensor, ctx) for tensor in results]


def _recorded(
    plan: Plan, tensors: list[Tensor], sources: Sequence[Entry | None], ctx: Context, key: Tensor | None
) -> list[NDArray]:
    node = _tape.Call(sources, plan)
    if plan.keeps_values:
        keeping = plan.keeping(node.wanted)
        node.key = key or (Tensor(_seeds.next_key()) if keeping.is_random else None)
        results, node.kept = keeping.start(tensors, node.key)
        node.tensors = tensors + results
    else:
        runner, given = plan.runner, tensors
        node.key = key or (Tensor(_seeds.next_key()) if runner.is_random else None)
        if runner.updated:  # The gradient is that of the states as they were.
            tensors = [placing.copy_on(x, x.device) if i in runner.updated else x for i, x in enumerate(tensors)]
        results = runner.run(given, node.key)
        node.tensors = tensors + results
        for position, stand_in in plan.unread(node.wanted) if plan.has_images else ():
            node.tensors[position] = stand_in
    outputs = []
    for position, tensor in enumerate(results):
        outputs.append(array := _array.wrap(tensor, ctx))
        array._entry = node, position
    return outputs


def _call_into(
    out: Sequence[NDArray],
    plan: Plan,
    tensors: list[Tensor],
    sources: Sequence[Entry | None] | None,
    key: Tensor | None,
) -> Sequence[NDArray]:
    plan.check_destinations(signature_of([array._held for array in out]))
    if state.recording:
        for array in out:
            check_writable(array)
    if sources is not None:
        results = _recorded(plan, tensors, sources, out[0]._ctx, key)
    else:
        runner = plan.runner
        key = key or (Tensor(_seeds.next_key()) if runner.is_random else None)
        if not state.recording and all(type(array) is _array.NDArray for array in out):
            runner.run(tensors, key, [array._tensor for array in out])
            return out
        results = [_array.wrap(tensor, out[0]._ctx) for tensor in runner.run(tensors, key)]
    for array, result in zip(out, results, strict=True):
        overwrite(array, result)
    return out


def check_writable(array: NDArray) -> None:
    """Refuse a write, while recording, that the record could not follow."""
    if _tape.is_tracked(array):
        assert array._entry is not None
        node = array._entry[0]
        if isinstance(node, _tape.Variable):
            raise MXNetError(
                "Cannot write to an array with an attached gradient while recording. "
                "Write inside `with autograd.pause():`, or make a new array, as in x = x + y."
            )
        if isinstance(node, _tape.Call) and node.is_view:
            raise MXNetError(_THROUGH_A_VIEW)


def overwrite(array: NDArray, result: NDArray) -> None:
    """Make `array` stand for `result`, which nobody else holds. Recorded calls keep the old contents."""
    if not state.recording:
        array._assign(result)
        return
    check_writable(array)
    if array._entry is _tape.UNRECORDED_VIEW and result._entry is not None:  # Its base would get no gradient.
        raise MXNetError(_THROUGH_A_VIEW)
    if type(array) is _array.NDArray and _tape.is_tracked(array):
        array._held = result._held  # Its views keep the values that the record has for them.
    else:
        _tape.preserve(array._tensor)
        array._assign(result)
    if result._entry is not None or not array._variable:
        array._entry = result._entry


def record(computation: Computation, inputs: Sequence[NDArray], outputs: Sequence[NDArray]) -> None:
    """Record a call whose outputs were made some other way, such as a view."""
    if sources := _tape.sources_of(inputs):
        tensors, results = ([array._tensor for array in group] for group in (inputs, outputs))
        node = _tape.Call(sources, plan_for(computation.on(_device_of(inputs[0]._ctx)), signature_of(tensors)))
        node.tensors, node.is_view = tensors + results, results[0].version is tensors[0].version
        _tape.attach(node, outputs)
