"""Optimizers whose formulas are stated as primitives, and so run as generated code."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from graphc._exceptions import BadValueError
from graphc._ir.dtypes import is_float
from graphc._ops.updates.rules import Rule
from graphc.context import _device_of
from graphc.ndarray import NDArray, zeros
from graphc.optimizer._base import Index, Optimizer
from graphc.optimizer._program import BoundRules, Layout
from graphc.optimizer._sparse import LazyUpdate, is_sparse

_HOOKS = ("update", "update_multi_precision", "_update_count", "_get_lr", "_get_wd", "_get_lrs", "_get_wds")
_multipliers = attrgetter("lr_mult", "wd_mult")


class CompiledOptimizer(Optimizer):
    """A subclass defines `create_state` and `_rule`, and names or computes its own settings."""

    _rule: ClassVar[Rule]
    _setting_names: ClassVar[tuple[str, ...]] = ()
    """Attributes that the rule reads, beside "lr", "wd", "rescale_grad" and "clip_gradient"."""
    _state_counts: ClassVar[tuple[int, ...]]
    """How many arrays a weight's state may have."""
    _by_rows: ClassVar[bool] = False
    """Whether the rule gets matrices with the weight's rows. Otherwise it gets vectors."""
    _settles_each_weight: ClassVar[bool] = False
    """Whether `_settings` changes the optimizer, so that weights cannot share one call of it."""

    def _rule_for(self, index: Index) -> Rule:
        return type(self)._rule

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        """What the rule reads at a weight's update number `t`, with "lr" and "wd" first."""
        settings = {"lr": lr, "wd": self.wd, "rescale_grad": self.rescale_grad}
        settings["clip_gradient"] = bound(self.clip_gradient)
        for name in self._setting_names:
            settings[name] = getattr(self, name)
        return settings

    def _state_shape(self, weight: NDArray) -> tuple[int, ...]:
        return weight.shape

    def _is_lazy(self) -> bool:
        """Whether a row-sparse gradient leaves the other rows, and their states, as they are."""
        return False

    def _rule_for_rows(self, rule: Rule, arrays: Sequence[NDArray], settings: dict[str, float]) -> Rule:
        """The rule of a lazy update. What needs the whole weight must go into `settings` here."""
        return rule

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if isinstance(index, list | tuple):
            for arguments in zip(index, weight, grad, state, strict=True):
                self.update(*arguments)
            return
        self._update_one(index, [grad, weight, *leaves(state)], has_master=False)

    def _update_one(self, index: Index, arrays: Sequence[NDArray], has_master: bool) -> None:
        layout, rules = self._layout(index, arrays, has_master), self._bound_rules.get(index)
        self._update_count(index)
        settings = self._settings(self._get_lrs([index])[0], self._index_update_count[index])
        settings["wd"] = self._get_wds([index])[0]
        if arrays[0].stype == "row_sparse" and self._is_lazy():
            layout = layout._replace(rule=self._rule_for_rows(layout.rule, arrays, settings))
            if not isinstance(rules, LazyUpdate) or rules.layout != layout or rules.shape != arrays[0].shape:
                rules = self._bound_rules[index] = LazyUpdate(layout, arrays)
            rules.run(arrays, settings)
            return
        tensors, device = [array._tensor for array in arrays], _device_of(arrays[1]._ctx)
        if isinstance(rules, BoundRules) and rules.layouts == (layout,) and rules.device == device:
            rules.rebind(0, tensors)
        else:
            rules = self._bound_rules[index] = BoundRules([layout], [tensors], device)
        rules.run(settings)

    def _bind(self, updater: Any, indices: Sequence[Index], grads: Any, weights: Any) -> Callable[[], None] | None:
        if not self._is_rule_alone():
            return None
        by_device: dict[int | None, list[tuple[Index, NDArray, NDArray]]] = {}
        for entry in zip(indices, grads, weights, strict=True):
            by_device.setdefault(_device_of(entry[2]._ctx), []).append(entry)
        steps = [_FusedStep(self, updater, entries) for entries in by_device.values()]

        def step_each() -> None:
            for step in steps:
                step()

        return steps[0] if len(steps) == 1 else step_each

    def _is_rule_alone(self) -> bool:
        """A user's subclass that overrides a method of one weight has it called for each."""
        return all(getattr(type(self), hook) is getattr(CompiledOptimizer, hook) for hook in _HOOKS)

    def _layout(self, index: Index, arrays: Sequence[NDArray], has_master: bool) -> Layout:
        grad, weight, *state = arrays
        dtypes, problem = tuple(np.dtype(array.dtype) for array in arrays), None
        wanted = [weight.shape] * has_master + [self._state_shape(weight)] * (len(state) - has_master)
        if not all(map(is_float, dtypes)):
            problem = f"its gradient, weight and state must be floating point, not {', '.join(map(str, dtypes))}."
        elif grad.shape != weight.shape:
            problem = f"the weight has shape {weight.shape}, but the gradient has {grad.shape}."
        elif len(state) - has_master not in self._state_counts or [array.shape for array in state] != wanted:
            problem = (
                f"a state of shapes {[array.shape for array in state]} does not fit a weight of shape "
                f"{weight.shape}. Use a state made for this model and this optimizer."
            )
        if problem:
            raise BadValueError(f"{type(self).__name__} cannot update {self._name_of(index)!r}: {problem}")
        rows = weight.shape[:1] if self._by_rows else ()
        shapes = tuple((*rows, math.prod(array.shape[len(rows) :])) for array in arrays)
        return Layout(self._rule_for(index), shapes, dtypes, has_master)


def bound(limit: float | None) -> float:
    """A limit as rules take it: infinite when it is switched off."""
    return limit if limit is not None and limit > 0 else math.inf


def zeros_like(weight: NDArray, count: int | None = None) -> Any:
    """Dense zeros, or a tuple of `count` such arrays."""
    if count is None:
        return zeros(weight.shape, weight.context, weight.dtype)
    return tuple(zeros_like(weight) for _ in range(count))


def leaves(state: Any) -> list[NDArray]:
    if isinstance(state, tuple | list):
        return [leaf for part in state for leaf in leaves(part)]
    return [] if state is None else [state]


class _FusedStep:
    """Updates a device's dense weights with one Program, and runs no Python for each of them."""

    def __init__(
        self, optimizer: CompiledOptimizer, updater: Any, entries: Sequence[tuple[Index, NDArray, NDArray]]
    ) -> None:
        self._optimizer, self._updater = optimizer, updater
        self._sparse = [entry for entry in entries if is_sparse(entry[1]) or is_sparse(entry[2])]
        self._dense = [entry for entry in entries if not (is_sparse(entry[1]) or is_sparse(entry[2]))]
        self._indices = [index for index, _, _ in self._dense]
        self._bind_states()

    def _bind_states(self) -> None:
        optimizer, updater = self._optimizer, self._updater
        layouts, tensors = [], []
        for index, grad, weight in self._dense:
            arrays = [grad, weight, *leaves(updater._state(index, weight))]
            layouts.append(optimizer._layout(index, arrays, optimizer._has_master(weight)))
            tensors.append([array._tensor for array in arrays])
        self._rules = BoundRules(layouts, tensors, _device_of(self._dense[0][2]._ctx) if self._dense else None)
        self._slots = optimizer._index_update_count.slots_of(self._indices, optimizer.begin_num_update)
        self._counts, self._states = optimizer._index_update_count, list(updater.states.values())
        self._state_ids = list(map(id, self._states))
        self._sources: tuple[Any, ...] = ()

    def __call__(self) -> None:
        if self._dense:
            self._update_dense()
        for index, grad, weight in self._sparse:
            arrays = [grad, weight, *leaves(self._updater._state(index, weight))]
            self._optimizer._update_one(index, arrays, self._optimizer._has_master(weight))

    def _update_dense(self) -> None:
        optimizer = self._optimizer
        states = self._updater.states.values()
        if self._counts is not optimizer._index_update_count or self._state_ids != list(map(id, states)):
            self._bind_states()
        declared = list(map(_multipliers, optimizer.param_dict.values()))
        if self._sources != (declared, optimizer.lr_mult, optimizer.wd_mult, optimizer.idx2name):
            self._sources = declared, dict(optimizer.lr_mult), dict(optimizer.wd_mult), dict(optimizer.idx2name)
            multiplier = optimizer._multiplier
            self._rules.scale([(multiplier(index, "lr_mult"), multiplier(index, "wd_mult")) for index in self._indices])
        counts, lr = optimizer._advance(self._slots), optimizer.learning_rate
        if counts.count(counts[0]) == len(counts) and not optimizer._settles_each_weight:
            self._rules.run(optimizer._settings(lr, counts[0]))
        else:
            each = [optimizer._settings(lr, count) for count in counts]
            self._rules.run(each[0], np.array([list(settings.values()) for settings in each]))
