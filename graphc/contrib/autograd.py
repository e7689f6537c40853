"""The first form of autograd, in which training mode and recording are one switch. New code uses `mx.autograd`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphc import autograd
from graphc.autograd import mark_variables
from graphc.ndarray import NDArray, _backward, _tape

__all__ = [
    "TrainingStateScope",
    "backward",
    "compute_gradient",
    "grad",
    "grad_and_loss",
    "mark_variables",
    "set_is_training",
    "test_section",
    "train_section",
]


def set_is_training(is_train: bool) -> bool:
    """Switch recording and training mode together, and return the earlier mode."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


class TrainingStateScope(_tape.Scope):
    """`set_is_training` for a `with` block."""

    def __init__(self, enter_state: bool) -> None:
        super().__init__(bool(enter_state), bool(enter_state))


def train_section() -> TrainingStateScope:
    """A recorded block in training mode."""
    return TrainingStateScope(True)


def test_section() -> TrainingStateScope:
    """An unrecorded block in inference mode."""
    return TrainingStateScope(False)


def backward(outputs: Sequence[NDArray], out_grads: Any = None, retain_graph: bool = False) -> None:
    """`mx.autograd.backward`."""
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Sequence[NDArray]) -> None:
    """`backward` with head gradients of ones."""
    backward(outputs)


def grad_and_loss(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """A function that returns the gradients of `func` by the arguments at `argnum`, or by all, and then its result."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[NDArray], Any]:
        positions = range(len(args)) if argnum is None else [argnum] if isinstance(argnum, int) else argnum
        variables = _backward.as_list("The arguments", [args[i] for i in positions])
        for variable in variables:
            variable.attach_grad()
        with train_section():
            result = func(*args)
        backward(result)
        return [variable.grad for variable in variables], result

    return differentiated


def grad(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """`grad_and_loss`, without the result."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
