"""Optimizers stated as primitives, and the single Program that applies one to any number of weights.

All settings reach the Program through one small tensor: first the shared ones, then a learning rate for each weight,
then a decay for each. Changing them compiles nothing.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc._ir import DType, Graph, Value, prim
from graphc._program import Program, compile_graph, instantiate
from graphc.ndarray import NDArray
from graphc.optimizer._base import Index, Optimizer
from graphc_runtime import Tensor


class CompiledOptimizer(Optimizer):
    """A subclass defines `create_state` and `_rule`, and lists its own settings."""

    _setting_names: ClassVar[tuple[str, ...]] = ()
    """Attributes that `_rule` reads, beside "lr", "wd", "rescale_grad" and "clip_gradient"."""

    @staticmethod
    def _rule(weight: Value, grad: Value, state: Sequence[Value], settings: Mapping[str, Value]) -> Sequence[Value]:
        """The new weight, then the new state."""
        raise NotImplementedError

    def _state_counts(self) -> tuple[int, ...]:
        """How many arrays a weight's state may have."""
        raise NotImplementedError

    def _corrected(self, rates: Array[np.float64], counts: Array[np.int64]) -> Array[np.float64]:
        """The rates to give to `_rule`, where they depend on each weight's number of updates."""
        return rates

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        update = FusedUpdate(self, [index], [weight], [grad], [state], masters=False)
        self._update_count(index)
        counts = np.array([self._index_update_count[index]])
        update.run(self._corrected(np.array([self._get_lr(index)]), counts), np.array([self._get_wd(index)]))


def can_fuse(optimizer: Optimizer) -> bool:
    """Whether `_rule` is the whole story, which it is not in a user's subclass that overrides a per-weight method."""
    hooks = ("update", "update_multi_precision", "_update_count", "_get_lr", "_get_wd")
    return all(getattr(type(optimizer), hook) is getattr(CompiledOptimizer, hook) for hook in hooks)


class _Layout(NamedTuple):
    """One weight's tensors, all flat: the gradient, the weight, perhaps its master copy, and its state."""

    size: int
    dtypes: tuple[DType, ...]
    has_master: bool


class FusedUpdate:
    """One optimizer bound to its weights, gradients and states."""

    def __init__(
        self,
        optimizer: CompiledOptimizer,
        indices: Sequence[Index],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
        masters: bool = True,
    ) -> None:
        self._optimizer = optimizer
        layouts, tensors = [], {}
        for position, (index, weight, grad, state) in enumerate(zip(indices, weights, grads, states, strict=True)):
            has_master = masters and optimizer._has_master(weight)
            arrays = [grad, weight, *_leaves(state)]
            _check(optimizer, index, arrays, has_master)
            layouts.append(_Layout(weight.size, tuple(np.dtype(array.dtype) for array in arrays), has_master))
            for role, array in enumerate(arrays):
                tensors[f"{position}.{role}"] = array._tensor.view(array._tensor.array.reshape(-1))
        shared = ("rescale_grad", "clip_gradient", *optimizer._setting_names)
        self._settings = Tensor.zeros(*_settings_type(shared, layouts))
        program = _compile(optimizer._rule, shared, tuple(layouts))
        self._instance = instantiate(program, {**tensors, "settings": self._settings})
        table, count = self._settings.array, len(layouts)
        self._shared, self._rates, self._decays = table[: -2 * count], table[-2 * count : -count], table[-count:]

    def run(self, rates: Array[np.float64], decays: Array[np.float64]) -> None:
        optimizer = self._optimizer
        clip = optimizer.clip_gradient
        own = (getattr(optimizer, name) for name in optimizer._setting_names)
        self._shared[:] = optimizer.rescale_grad, clip if clip is not None and clip > 0 else math.inf, *own
        self._rates[:] = rates
        self._decays[:] = decays
        self._settings.touch()
        self._instance.run("update")


def _leaves(state: Any) -> list[NDArray]:
    if isinstance(state, tuple | list):
        return [leaf for part in state for leaf in _leaves(part)]
    return [] if state is None else [state]


def _check(optimizer: CompiledOptimizer, index: Index, arrays: Sequence[NDArray], has_master: bool) -> None:
    grad, weight, *state = arrays
    prefix = f"{type(optimizer).__name__} cannot update {optimizer.idx2name.get(index, index)!r}"
    if any(np.dtype(array.dtype).kind != "f" for array in arrays):
        dtypes = ", ".join(np.dtype(array.dtype).name for array in arrays)
        raise BadValueError(f"{prefix}: its gradient, weight and state must be floating point, not {dtypes}.")
    if grad.shape != weight.shape:
        raise BadValueError(f"{prefix}: the weight has shape {weight.shape}, but the gradient has {grad.shape}.")
    if len(state) - has_master not in optimizer._state_counts() or any(array.shape != weight.shape for array in state):
        raise BadValueError(
            f"{prefix}: a state of shapes {[array.shape for array in state]} does not fit a weight of shape "
            f"{weight.shape}. Use a state made for this model and this optimizer."
        )


def _working_dtype(layouts: Sequence[_Layout]) -> DType:
    return np.result_type(np.float32, *{layout.dtypes[1] for layout in layouts})


def _settings_type(shared: Sequence[str], layouts: Sequence[_Layout]) -> tuple[tuple[int], DType]:
    return (len(shared) + 2 * len(layouts),), _working_dtype(layouts)


@functools.lru_cache(maxsize=256)
def _compile(rule: Callable[..., Sequence[Value]], shared: tuple[str, ...], layouts: tuple[_Layout, ...]) -> Program:
    table = prim.placeholder("settings", *_settings_type(shared, layouts))
    written: dict[str, Value] = {}
    for position, layout in enumerate(layouts):
        working = _working_dtype([layout])
        offsets = {name: offset for offset, name in enumerate(shared)}
        offsets |= {"lr": len(shared) + position, "wd": len(shared) + len(layouts) + position}
        settings = {name: prim.cast(prim.slice(table, [offset], [1]), working) for name, offset in offsets.items()}
        names = [f"{position}.{role}" for role in range(len(layout.dtypes))]
        grad, *rest = (
            prim.cast(prim.placeholder(name, [layout.size], dtype), working)
            for name, dtype in zip(names, layout.dtypes, strict=True)
        )
        weight, *state = rest[layout.has_master :]
        results = list(rule(weight, grad, state, settings))
        if layout.has_master:
            results.insert(0, results[0])
        written.update(zip(names[1:], map(prim.cast, results, layout.dtypes[1:]), strict=True))
    return compile_graph(Graph({"update": written}))
