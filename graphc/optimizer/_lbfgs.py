"""L-BFGS, which treats all weights as one vector. It computes in float64 with numpy."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.ndarray import NDArray, zeros
from graphc.optimizer._base import Index, Optimizer, register

Vector: TypeAlias = Array[np.float64]
Pairs: TypeAlias = list[tuple[Vector, Vector]]
"""Steps, each with the change of gradient that it caused, oldest first."""

_SUFFICIENT_DECREASE, _CURVATURE = 1e-4, 0.9  # The Wolfe conditions.
_MOST_TRIALS = 30


@register
class LBFGS(Optimizer):
    """Limited-memory BFGS, for losses that are computed on all the data. It remembers `history_size` steps.

    `minimize` searches along each direction for a good step. Under `Module.update` or `Trainer.step`, which cannot
    evaluate the loss again, a step is `learning_rate` times the direction.
    """

    def __init__(self, learning_rate: float = 1.0, history_size: int = 10, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        if history_size < 1:
            raise BadValueError(f"history_size is {history_size}, but must be at least 1.")
        if self.multi_precision:
            raise BadValueError("LBFGS has no multi_precision; keep its weights in float32.")
        self.history_size = history_size

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """Rows of zeros: the last weight and gradient, then each remembered step and its change of gradient."""
        return zeros((1 + self.history_size, 2, weight.size), weight.context, np.float64)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        self._step([index], [weight], [grad], [state])

    def _bind(self, updater: Any, indices: Sequence[Index], grads: Any, weights: Any) -> Callable[[], None]:
        return lambda: self._step(indices, weights, grads, list(map(updater._state, indices, weights)))

    def _step(
        self, indices: Sequence[Index], weights: Sequence[NDArray], grads: Sequence[NDArray], states: Sequence[NDArray]
    ) -> None:
        for index, weight, state in zip(indices, weights, states, strict=True):
            if state.shape != (1 + self.history_size, 2, weight.size):
                raise BadValueError(f"The state of {self._name_of(index)!r} is for another weight or history_size.")
        self._update_count(list(indices))
        sizes = [weight.size for weight in weights]
        rates, decays = (np.repeat(each, sizes) for each in (self._get_lrs(indices), self._get_wds(indices)))
        point = _joined(weights)
        slope = self._slope(grads) + decays * point
        memory = np.concatenate([state.asnumpy() for state in states], axis=2)
        pairs = [(step, change) for step, change in memory[1:] if step.any()]
        if memory[0].any():
            self._remember(pairs, point - memory[0, 0], slope - memory[0, 1])
        _write(weights, point + rates * _direction(slope, pairs))
        memory[: 1 + len(pairs)] = [(point, slope), *pairs]
        for state, part in zip(states, np.split(memory, list(accumulate(sizes))[:-1], axis=2), strict=True):
            state[:] = part

    def minimize(
        self,
        closure: Callable[[], Any],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        max_iter: int = 100,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
    ) -> float:
        """Move `weights` to a minimum, and return the loss there.

        `closure()` returns the loss of the current weights and writes its gradients into `grads`. The sum of the loss's
        elements is scaled by `rescale_grad`, and `wd / 2` times the weights' squares is added. It stops early when no
        element of the gradient exceeds `tolerance_grad`, or a step gains less than `tolerance_change`.
        """
        if self.clip_gradient is not None:
            raise BadValueError("minimize needs the true gradient for its search; leave clip_gradient out.")
        evaluate = partial(self._evaluate, closure, weights, grads)
        point = _joined(weights)
        (loss, slope), pairs = evaluate(point), Pairs()
        if not math.isfinite(loss):
            raise BadValueError(f"The loss is {loss} at the first weights, so there is no way downhill.")
        for _ in range(max_iter):
            if np.abs(slope).max() <= tolerance_grad:
                break
            found = _search(evaluate, point, loss, slope, self.learning_rate * _direction(slope, pairs))
            if found is None:
                break
            self._remember(pairs, found[0] - point, found[2] - slope)
            gain, (point, loss, slope) = loss - found[1], found
            if gain < tolerance_change:
                break
        return evaluate(point)[0]

    def _evaluate(
        self, closure: Callable[[], Any], weights: Sequence[NDArray], grads: Sequence[NDArray], point: Vector
    ) -> tuple[float, Vector]:
        _write(weights, point)
        loss = self.rescale_grad * float(np.sum(np.asarray(closure()), dtype=np.float64))
        return loss + self.wd / 2 * _dot(point, point), self._slope(grads) + self.wd * point

    def _slope(self, grads: Sequence[NDArray]) -> Vector:
        limit = self.clip_gradient or math.inf
        return np.clip(self.rescale_grad * _joined(grads), -limit, limit)

    def _remember(self, pairs: Pairs, step: Vector, change: Vector) -> None:
        """A pair without clear positive curvature would let a direction point uphill."""
        if _dot(step, change) > 1e-10 * math.sqrt(_dot(step, step) * _dot(change, change)):
            pairs[:] = [*pairs, (step, change)][-self.history_size :]


def _dot(a: Vector, b: Vector) -> float:
    return float(np.einsum("i,i", a, b))


def _joined(arrays: Sequence[NDArray]) -> Vector:
    return np.concatenate([array.asnumpy().ravel() for array in arrays], dtype=np.float64)


def _write(arrays: Sequence[NDArray], vector: Vector) -> None:
    for array, end in zip(arrays, accumulate(array.size for array in arrays), strict=True):
        array[:] = vector[end - array.size : end].reshape(array.shape)


def _direction(slope: Vector, pairs: Pairs) -> Vector:
    """Nocedal's two-loop recursion. With no curvature known yet, the step is short."""
    if not pairs:
        return -slope / max(1.0, float(np.abs(slope).sum()))
    direction, shares = -slope, []
    for step, change in reversed(pairs):
        shares.append(_dot(step, direction) / _dot(step, change))
        direction -= shares[-1] * change
    step, change = pairs[-1]
    direction *= _dot(step, change) / _dot(change, change)
    for step, change in pairs:
        direction += (shares.pop() - _dot(change, direction) / _dot(step, change)) * step
    return direction


def _search(
    evaluate: Callable[[Vector], tuple[float, Vector]], point: Vector, loss: float, slope: Vector, direction: Vector
) -> tuple[Vector, float, Vector] | None:
    """Double and bisect until the Wolfe conditions hold. Failing that, the last point that lowered the loss enough."""
    low, high, length, best = 0.0, math.inf, 1.0, None
    descent = _dot(slope, direction)
    for _ in range(_MOST_TRIALS):
        trial = point + length * direction
        new_loss, new_slope = evaluate(trial)
        if new_loss <= loss + _SUFFICIENT_DECREASE * length * descent:
            low, best = length, (trial, new_loss, new_slope)
            if _dot(new_slope, direction) >= _CURVATURE * descent:
                break
        else:
            high = length
        length = 2 * low if high == math.inf else (low + high) / 2
    return best
