"""Optimizers that scale each element's step by the history of its gradient.

In the formulas, `clip` bounds each element by `clip_gradient`, and `t` counts a weight's updates from 1.
"""

from typing import Any, ClassVar

from graphc._exceptions import BadValueError
from graphc._ops.updates import rules
from graphc.ndarray import NDArray, zeros
from graphc.optimizer import _formulas
from graphc.optimizer._base import Index, register
from graphc.optimizer._compiled import CompiledOptimizer, bound, zeros_like


class _WithMoments(CompiledOptimizer):
    """`beta1` and `beta2` are the shares of themselves that the means of the gradient and of its square keep."""

    beta1: float
    beta2: float
    _setting_names: ClassVar[tuple[str, ...]] = "beta1", "beta2", "epsilon"
    _state_counts: ClassVar[tuple[int, ...]] = (2,)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, self._state_counts[0])

    def _corrections(self, t: int) -> dict[str, float]:
        """The factors that make up for the means' start at zero."""
        return {"of_mean": 1 / (1 - self.beta1**t), "of_square": 1 / (1 - self.beta2**t)}


@register
class Adam(_WithMoments):
    """Kingma and Ba's Adam. With `lazy_update`, a row-sparse gradient changes only its own rows.

    g = clip(rescale_grad * grad + wd * weight)
    mean = beta1 * mean + (1 - beta1) * g
    square = beta2 * square + (1 - beta2) * g * g
    weight -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * mean / (sqrt(square) + epsilon)
    """

    _rule = rules.adam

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

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr * ((1 - self.beta2**t) ** 0.5 / (1 - self.beta1**t)), t)

    def _is_lazy(self) -> bool:
        return self.lazy_update


@register
class SparseAdam(Adam):
    """`Adam` that skips each row whose gradient is all zeros, be the gradient row-sparse or dense."""

    _rule = _formulas.adam_on_used_rows
    _by_rows = True

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, True, **kwargs)


class _CorrectedAdam(_WithMoments):
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr, t) | self._corrections(t)


@register
class AdamW(_CorrectedAdam):
    """Adam with decoupled decay. `mean` and `square` follow `clip(rescale_grad * grad)`, and then:

    weight -= lr * (mean / (1 - beta1**t) / (sqrt(square / (1 - beta2**t)) + epsilon) + wd * weight)
    """

    _rule = _formulas.adamw


@register
class AMSGrad(_CorrectedAdam):
    """Adam that divides by `peak`, the largest that `square` has ever been:

    weight -= lr * mean / (1 - beta1**t) / (sqrt(peak / (1 - beta2**t)) + epsilon)
    """

    _rule = _formulas.amsgrad
    _state_counts = (3,)


@register
class Adamax(_WithMoments):
    """Adam with `peak = max(beta2 * peak, |g|)`, and `weight -= lr / (1 - beta1**t) * mean / peak`."""

    _rule = _formulas.adamax
    _setting_names = "beta1", "beta2"

    def __init__(self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr / (1 - self.beta1**t), t)


@register
class Nadam(_WithMoments):
    """Dozat's Adam with Nesterov's momentum, which warms up at the pace of `schedule_decay`.

    As in MXNet, all weights share `m_schedule`, the product of the momenta so far, and each one's update advances it.
    """

    _rule = _formulas.nadam
    _settles_each_weight = True
    _progress_names = ("m_schedule",)

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.schedule_decay = beta1, beta2, epsilon, schedule_decay
        self.m_schedule = 1.0

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        now, then = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
        self.m_schedule *= now
        shares = {"of_grad": (1 - now) / (1 - self.m_schedule), "of_mean": then / (1 - self.m_schedule * then)}
        return super()._settings(lr, t) | self._corrections(t) | shares


@register
class FTML(_WithMoments):
    """Zheng and Kwok's Follow the Moving Leader. The operator `ftml_update` states its formula."""

    _rule = rules.ftml
    _state_counts = (3,)

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr, t) | {"t": t}


@register
class LAMB(_WithMoments):
    """Adam's direction plus `wd * weight`, scaled to `lr` times the weight's norm, which is kept within the bounds."""

    _rule = rules.lamb
    _setting_names = "beta1", "beta2", "epsilon", "bias_correction"

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.bias_correction = beta1, beta2, epsilon, bias_correction
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        limits = {"lower_bound": self.lower_bound or 0, "upper_bound": bound(self.upper_bound)}
        return super()._settings(lr, t) | limits | {"t": t}


@register
class AdaGrad(CompiledOptimizer):
    """With `g = clip(rescale_grad * grad)`: `history += g * g`, and

    weight -= lr * (g / sqrt(history + eps) + wd * weight)

    A row-sparse gradient changes only its own rows.
    """

    _rule = _formulas.adagrad
    _setting_names = ("float_stable_eps",)
    _state_counts = (1,)

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def _is_lazy(self) -> bool:
        return True


@register
class GroupAdaGrad(CompiledOptimizer):
    """`AdaGrad` with one number of history for each row of a weight, and no decay."""

    _rule = rules.group_adagrad
    _state_counts = (1,)
    _by_rows = True

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros(self._state_shape(weight), weight.context, weight.dtype)

    def _state_shape(self, weight: NDArray) -> tuple[int, ...]:
        return weight.shape[0], 1

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        if self.wd:
            raise BadValueError(f"GroupAdaGrad has no weight decay, but wd is {self.wd}; leave it at 0.")
        return super()._settings(lr, t) | {"epsilon": self.float_stable_eps}

    def _is_lazy(self) -> bool:
        return True


@register
class AdaDelta(CompiledOptimizer):
    """Zeiler's AdaDelta, which has no learning rate. With `g = clip(rescale_grad * grad)`:

    step = g * sqrt((mean of step**2 + epsilon) / (mean of g**2 + epsilon))
    weight -= step + wd * weight

    Both are running means that keep `rho` of themselves.
    """

    _rule = _formulas.adadelta
    _setting_names = "rho", "epsilon"
    _state_counts = (2,)

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, 2)


@register
class RMSProp(CompiledOptimizer):
    """RMSProp, as the operator `rmsprop_update` states it, or if `centered` as `rmspropalex_update` does."""

    _rule = _formulas.rmsprop
    _setting_names = "gamma1", "gamma2", "epsilon"
    _state_counts = 1, 3

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, 3 if self.centered else 1)

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr, t) | {"clip_weights": bound(self.clip_weights)}


@register
class Ftrl(CompiledOptimizer):
    """Follow the Regularized Leader, as the operator `ftrl_update` states it. `lamda1` is the L1 penalty.

    A row-sparse gradient changes only its own rows.
    """

    _rule = rules.ftrl
    _setting_names = "lamda1", "beta"
    _state_counts = (2,)

    def __init__(self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.lr, self.beta = lamda1, learning_rate, beta

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, 2)

    def _is_lazy(self) -> bool:
        return True
