"""Gradients of code that runs on arrays: record it, then call `backward` or `grad`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from graphc._exceptions import BadValueError
from graphc.ndarray import NDArray, _backward, _tape, zeros

if TYPE_CHECKING:
    from graphc.symbol import Symbol

__all__ = [
    "Function",
    "backward",
    "get_symbol",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

_Arrays = NDArray | Sequence[NDArray]
_Heads = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    """Whether this thread records its calls."""
    return _tape.state.recording


def is_training() -> bool:
    """Whether operators such as Dropout and BatchNorm behave as in training, in this thread."""
    return _tape.state.training


def set_recording(is_recording: bool) -> bool:
    """Switch recording on or off, and return what it was."""
    before, _tape.state.recording = _tape.state.recording, bool(is_recording)
    return before


def set_training(train_mode: bool) -> bool:
    """Switch training mode on or off, and return what it was."""
    before, _tape.state.training = _tape.state.training, bool(train_mode)
    return before


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """A `with` block whose calls are recorded."""
    return _tape.Scope(True, bool(train_mode))


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """A `with` block whose calls are not recorded, so that its results count as constants."""
    return _tape.Scope(False, bool(train_mode))


def train_mode() -> AbstractContextManager[None]:
    """A `with` block in training mode, recorded or not."""
    return _tape.Scope(None, True)


def predict_mode() -> AbstractContextManager[None]:
    """A `with` block in inference mode, recorded or not."""
    return _tape.Scope(None, False)


def mark_variables(variables: _Arrays, gradients: _Arrays, grad_reqs: str | Sequence[str] = "write") -> None:
    """Have `backward` "write" or "add" the gradient of each variable to its array in `gradients`."""
    arrays, buffers = _backward.as_list("variables", variables), _backward.as_list("gradients", gradients)
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else list(grad_reqs)
    if not len(arrays) == len(buffers) == len(requests):
        raise BadValueError(f"Got {len(arrays)} variables, {len(buffers)} gradients and {len(requests)} grad_reqs.")
    for array, buffer, request in zip(arrays, buffers, requests, strict=True):
        _backward.mark(array, buffer, request)


def _paired(heads: _Arrays, head_grads: _Heads) -> tuple[list[NDArray], list[NDArray | None]]:
    results = _backward.as_list("heads", heads)
    given = [None] * len(results) if head_grads is None else head_grads
    return results, _backward.as_list("head_grads", given, optional=True)


def backward(heads: _Arrays, head_grads: _Heads = None, retain_graph: bool = False, train_mode: bool = True) -> None:
    """Give each marked array that `heads` came from the gradient of `sum(head * head_grad)` over all heads.

    A missing head gradient is ones. The record is freed unless `retain_graph`. Each call is differentiated in the mode
    that it ran in; `train_mode` is what `is_training` says inside a `Function.backward`.
    """
    _backward.backward(*_paired(heads, head_grads), retain_graph, train_mode)


def grad(
    heads: _Arrays,
    variables: _Arrays,
    head_grads: _Heads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """Like `backward`, but return the gradients by `variables` as a list of new arrays, even for one variable.

    With `create_graph` they are recorded, and can be differentiated in turn. `retain_graph` defaults to that.
    """
    retain = create_graph if retain_graph is None else retain_graph
    arrays = _backward.as_list("variables", variables)
    results, given = _paired(heads, head_grads)
    return _backward.grad(results, arrays, given, retain, create_graph, train_mode)


def get_symbol(x: NDArray) -> "Symbol":
    """The recorded calls that made `x`. Marked and unrecorded arrays become the variables `var0`, `var1` and so on."""
    from graphc.symbol._recorded import symbol_of

    return symbol_of(x)


class Function:
    """A function of arrays with a gradient of your own. Define `forward` and `backward`; call each instance once."""

    saved_tensors: tuple[Any, ...] = ()
    _was_called = False

    def save_for_backward(self, *args: Any) -> None:
        """Keep these as `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """Return an array, or a tuple of them. Nothing in here is recorded."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def backward(self, *output_grads: Any) -> Any:
        """Return the gradient of each input, given that of each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward.")

    def __call__(self, *inputs: Any) -> Any:
        name = type(self).__name__
        if self._was_called:
            raise BadValueError(f"This {name} was called before, and holds that call's values; make a new one.")
        self._was_called = True
        with _tape.Scope(False, None):
            result = self.forward(*inputs)
        if not _tape.state.recording or not (sources := _tape.sources_of(_backward.as_list("inputs", inputs))):
            return result
        outputs = [
            x.detach() if _tape.is_tracked(x) or any(x is given for given in inputs) else x
            for x in _backward.as_list(f"The result of {name}.forward", result)
        ]
        input_specs, output_specs = ([(x.shape, x.context, x.dtype) for x in group] for group in (inputs, outputs))

        def gradients(heads: Sequence[NDArray | None], wanted: Sequence[int]) -> list[NDArray | None]:
            given = [zeros(*spec) if x is None else x.copy() for x, spec in zip(heads, output_specs, strict=True)]
            found = _backward.as_list(f"The result of {name}.backward", self.backward(*given), optional=True)
            if len(found) != len(input_specs):
                raise BadValueError(f"{name}.backward gave {len(found)} gradients for {len(input_specs)} inputs.")
            for i in (i for i in wanted if found[i] is not None):
                shape, _, dtype = input_specs[i]
                if found[i].shape != shape:
                    raise BadValueError(
                        f"{name}.backward gave a gradient of shape {found[i].shape} for input {i}, "
                        f"which is {np.dtype(dtype)} {shape}."
                    )
                found[i] = found[i].astype(dtype, copy=False)
            return found

        _tape.attach(_tape.Stated(name, sources, len(outputs), gradients), outputs)
        return outputs[0] if isinstance(result, NDArray) else tuple(outputs) if isinstance(result, tuple) else outputs
