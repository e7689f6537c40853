"""The built-in optimizers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._ops.updates import rules
from graphc.ndarray import NDArray, zeros
from graphc.optimizer._base import Index, register
from graphc.optimizer._compiled import CompiledOptimizer


def _zeros_like(weight: NDArray) -> NDArray:
    return zeros(weight.shape, weight.context, weight.dtype)


@register
class SGD(CompiledOptimizer):
    """Gradient descent with momentum. `lazy_update` concerns only sparse gradients.

    velocity = momentum * velocity - lr * (wd * weight + clip(rescale_grad * grad))
    weight += velocity
    """

    _setting_names = ("momentum",)
    _rule = staticmethod(rules.sgd)

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update

    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        return _zeros_like(weight) if self.momentum else None

    def _state_counts(self) -> tuple[int, ...]:
        return 0, 1


@register
class Adam(CompiledOptimizer):
    """Kingma and Ba's Adam. `lazy_update` concerns only sparse gradients. At update `t`:

    g = clip(rescale_grad * grad + wd * weight)
    mean = beta1 * mean + (1 - beta1) * g
    square = beta2 * square + (1 - beta2) * g * g
    weight -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * mean / (sqrt(square) + epsilon)
    """

    _setting_names = ("beta1", "beta2", "epsilon")
    _rule = staticmethod(rules.adam)

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.lazy_update = beta1, beta2, epsilon, lazy_update

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        return _zeros_like(weight), _zeros_like(weight)

    def _state_counts(self) -> tuple[int, ...]:
        return (2,)

    def _corrected(self, rates: Array[np.float64], counts: Array[np.int64]) -> Array[np.float64]:
        corrected: Array[np.float64] = rates * (np.sqrt(1 - self.beta2**counts) / (1 - self.beta1**counts))
        return corrected
