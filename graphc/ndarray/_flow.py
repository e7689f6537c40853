"""Loops and branches that run at once, with the signatures of their symbolic forms."""

from collections.abc import Callable, Sequence
from typing import Any

from graphc._exceptions import BadValueError
from graphc._nesting import Nesting, checked_limit, flatten, outputs_and_states, regroup
from graphc.ndarray._array import NDArray
from graphc.ndarray._creation import zeros
from graphc.ndarray._operators import function_for


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any) -> tuple[Any, Any]:
    """Call `body(item, states)`, which returns `(outputs, new_states)`, on each item along the first axis of `data`.

    Return the outputs stacked along a new first axis, and the last states. Each of these may be an array or nested
    lists of arrays.
    """
    sequences, nesting = flatten(data, NDArray, "data")
    lengths = {len(sequence) for sequence in sequences}
    if len(lengths) != 1 or 0 in lengths:
        raise BadValueError(f"foreach needs data of one length, at least 1, but got the lengths {sorted(lengths)}.")
    states, count, turns = init_states, len(flatten(init_states, NDArray, "init_states")[0]), []
    for position in range(lengths.pop()):
        result = body(regroup([sequence[position] for sequence in sequences], nesting), states)
        outputs, output_nesting, new, new_nesting = outputs_and_states(result, count, NDArray)
        states = regroup(new, new_nesting)
        turns.append(_snapshot(outputs))
    return _stacked(turns, output_nesting, len(turns)), states


def while_loop(
    cond: Callable[..., Any], func: Callable[..., Any], loop_vars: Any, max_iterations: int | None = None
) -> tuple[Any, Any]:
    """Call `func(*loop_vars)`, which returns `(outputs, new_loop_vars)`, for as long as `cond(*loop_vars)` is true.

    Return the outputs stacked along a new first axis, with zeros up to `max_iterations`, and the last `loop_vars`.
    If no turn is made, the outputs are `[]`.
    """
    limit, (variables, nesting) = checked_limit(max_iterations), flatten(loop_vars, NDArray, "loop_vars")
    if not variables:
        raise BadValueError("while_loop needs at least one array in loop_vars.")
    turns: list[list[NDArray]] = []
    output_nesting: Nesting = []
    while len(turns) < limit and cond(*(arguments := variables if nesting is None else regroup(variables, nesting))):
        outputs, output_nesting, variables, _ = outputs_and_states(func(*arguments), len(variables), NDArray)
        turns.append(_snapshot(outputs))
    return _stacked(turns, output_nesting, limit), regroup(variables, nesting)


def cond(pred: NDArray, then_func: Callable[[], Any], else_func: Callable[[], Any]) -> Any:
    """Return `then_func()` if the one element of `pred` is not zero, and otherwise `else_func()`."""
    return then_func() if pred else else_func()


def _snapshot(outputs: Sequence[NDArray]) -> list[NDArray]:
    """Copies, since a later turn may write to these arrays, and with the axis to stack on."""
    return [function_for("expand_dims")(x, axis=0) for x in outputs]


def _stacked(turns: Sequence[Sequence[NDArray]], nesting: Nesting, length: int) -> Any:
    if len({tuple((x.shape, x.dtype) for x in outputs) for outputs in turns}) > 1:
        raise BadValueError("Every turn of a loop must give outputs of the same shapes and dtypes.")
    stacks = []
    for rows in zip(*turns, strict=True):
        padding = zeros((length - len(rows), *rows[0].shape[1:]), rows[0].context, rows[0].dtype)
        stacks.append(function_for("concat")(*rows, *[padding] * (length > len(rows)), dim=0))
    return regroup(stacks, nesting)
