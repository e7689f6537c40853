"""Running an operator whose inputs or destination are sparse, and the gradients that are row-sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._ops import Operator, OperatorError
from graphc._ops.slots import Shapes, Types
from graphc.ndarray import _calls, _eager, _tape
from graphc.ndarray._array import NDArray
from graphc.ndarray._compressed import CSR, DENSE, ROW_SPARSE, Compressed
from graphc.ndarray._operators import function_for
from graphc.ndarray._tape import Backward
from graphc.ndarray.sparse._array import operand, read_rows, wrap, write_rows
from graphc.ndarray.sparse._rules import RULES, dense, run, sums_by_row, whole

_ALWAYS_LAZY = ("ftrl_update", "_sparse_adagrad_update", "_contrib_group_adagrad_update")
_SUMS = ("broadcast_add", "broadcast_sub", "elemwise_add", "elemwise_sub")


def take_over(operator: Operator, inputs: Sequence[NDArray], out: Sequence[NDArray] | None) -> _calls.Taken | None:
    """None leaves the operator to run on dense copies."""
    if getattr(operator, "lazy_update", operator.name in _ALWAYS_LAZY) and inputs[1].stype == ROW_SPARSE:
        return _calls.Taken([_update_rows(operator, inputs, out)])
    if all(x.stype == DENSE for x in inputs):
        return None
    if out and operator.name in _SUMS and _added_in_place(operator, inputs, out):
        return _calls.Taken(out)
    if (rule := RULES.get(operator.name)) is None:
        return None
    _check(operator, inputs)
    if (contents := rule(operator, *map(operand, inputs))) is None:
        return None
    result = wrap(contents, inputs[0].context)
    if out is None:
        gradient = _GRADIENTS.get(operator.name) if any(map(_tape.is_tracked, inputs)) else None
        return _calls.Taken([result], gradient(operator, inputs) if gradient else None)
    _check_destination(operator, result, out)
    out[0]._assign(result)
    return _calls.Taken(out)


def _check(operator: Operator, inputs: Sequence[NDArray]) -> None:
    """Raise what the dense operator would."""
    outputs = [None] * operator.output_count
    try:
        operator.infer_allowed_types(Types(operator.positions, [*(np.dtype(x.dtype) for x in inputs), *outputs]))
        operator.infer_shapes(Shapes(operator.positions, [*(x.shape for x in inputs), *outputs]))
    except OperatorError as error:
        pairs = zip(operator.slots, inputs, strict=False)
        shown = ", ".join(f"{slot} {x.stype} {np.dtype(x.dtype)} {x.shape}" for slot, x in pairs)
        raise OperatorError(f"{operator.name}: {error}.\n  inputs: {shown}") from None


def _check_destination(operator: Operator, result: NDArray, out: Sequence[NDArray]) -> None:
    wanted, given = (", ".join(f"{np.dtype(x.dtype)} {x.shape}" for x in side) for side in ([result], out))
    if wanted != given:
        raise BadValueError(f"{operator.name} gives {wanted}, which cannot be written into {given}.")


def _added_in_place(operator: Operator, inputs: Sequence[NDArray], out: Sequence[NDArray]) -> bool:
    """`dense += sparse` touches only the stored places."""
    target, addend = inputs[0], operand(inputs[1])
    if len(out) > 1 or out[0] is not target or target.stype != DENSE or target.shape != addend.shape:
        return False
    assert isinstance(addend, Compressed)
    _check(operator, inputs)
    tensor = target._tensor
    tensor.array[addend.places] = run(operator, tensor.array[addend.places], addend.values)
    tensor.touch()
    return True


def _update_rows(operator: Operator, inputs: Sequence[NDArray], out: Sequence[NDArray] | None) -> NDArray:
    """Step only the rows that the gradient stores. The others keep their weights and states, without decay."""
    _check(operator, inputs)
    weight, grad, *states = inputs
    if out is None:
        out = [weight.copy()]
    elif out[0] is not weight:
        _check_destination(operator, weight, out)
        out[0]._assign(weight)
    stored = operand(grad)
    assert isinstance(stored, Compressed)
    if len(rows := stored.indices):
        parts = [read_rows(x, rows) for x in inputs]
        (stepped,) = _eager.call(operator, [part._tensor for part in parts])
        for target, part in zip([out[0], *states], [NDArray(stepped), *parts[2:]], strict=True):
            write_rows(target, rows, part)
    return out[0]


def _of_storage_cast(operator: Operator, inputs: Sequence[NDArray]) -> Backward:
    return lambda heads, wanted: heads


def _of_dot(operator: Any, inputs: Sequence[NDArray]) -> Backward | None:
    lhs, rhs = inputs
    if lhs.stype != CSR or _tape.is_tracked(lhs) or rhs.ndim > 2:
        return None
    matrix = wrap(operand(lhs), lhs.context)  # A later write replaces a csr array's entries, and leaves these.

    def backward(heads: Sequence[NDArray | None], wanted: Sequence[int]) -> list[NDArray | None]:
        gradient = function_for("dot")(matrix, heads[0], transpose_a=not operator.transpose_a)
        return [None, gradient.T if operator.transpose_b else gradient]

    return backward


def _of_embedding(operator: Any, inputs: Sequence[NDArray]) -> Backward | None:
    data, weight = inputs
    if operator.name == "Embedding" and not operator.sparse_grad and weight.stype == DENSE:
        return None
    count, ctx = operator.input_dim, weight.context
    rows = whole(operand(data)).reshape(-1).clip(0, count - 1)

    def backward(heads: Sequence[Any], wanted: Sequence[int]) -> list[NDArray | None]:
        if _tape.state.recording:
            raise UnsupportedError("A row-sparse gradient cannot be differentiated again; use sparse_grad=False.")
        head = dense(operand(heads[0])).reshape(len(rows), operator.output_dim)
        return [None, wrap(sums_by_row(np.ones(len(rows), head.dtype), rows, np.arange(len(rows)), head, count), ctx)]

    return backward


_EMBEDDINGS = dict.fromkeys(("Embedding", "_contrib_SparseEmbedding"), _of_embedding)
_GRADIENTS = {"cast_storage": _of_storage_cast, "dot": _of_dot, **_EMBEDDINGS}
_calls.GRADIENTS.update(_EMBEDDINGS)
