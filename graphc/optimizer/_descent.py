"""Gradient descent and its kin, whose step is not scaled element by element.

In the formulas, `g` is `clip(rescale_grad * grad)` and `t` counts a weight's updates from 1.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from graphc._exceptions import BadValueError
from graphc._ops.updates import rules
from graphc.ndarray import NDArray
from graphc.optimizer import _formulas
from graphc.optimizer._base import Index, register
from graphc.optimizer._compiled import CompiledOptimizer, zeros_like


class _WithMomentum(CompiledOptimizer):
    momentum: float
    _setting_names: ClassVar[tuple[str, ...]] = ("momentum",)
    _state_counts: ClassVar[tuple[int, ...]] = 0, 1

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None


@register
class SGD(_WithMomentum):
    """Gradient descent with momentum. With `lazy_update`, a row-sparse gradient changes only its own rows.

    velocity = momentum * velocity - lr * (wd * weight + g)
    weight += velocity
    """

    _rule = rules.sgd

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update

    def _is_lazy(self) -> bool:
        return self.lazy_update


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_WithMomentum):
    """Nesterov's accelerated gradient. With `step = lr * (g + wd * weight)`:

    velocity = momentum * velocity - step
    weight += momentum * velocity - step

    As in MXNet, the velocity that is kept takes its decay term from the new weight.
    """

    _rule = _formulas.nesterov

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum


@register
class Signum(_WithMomentum):
    """Steps of length `lr`, against the sign of a running mean of `g + wd * weight`. `wd_lh` is a decoupled decay."""

    _rule = _formulas.signum
    _setting_names = "momentum", "wd_lh"

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh


@register
class LARS(_WithMomentum):
    """`SGD` whose rate is scaled for each weight by `eta * |weight| / (|rescale_grad * grad| + wd * |weight| + eps)`.

    Biases, gammas and betas keep the plain rate, and only names that end in "_weight" decay. `momentum_correction`
    scales the velocity when the rate changes.
    """

    _setting_names = "momentum", "eta", "eps"
    _progress_names = "last_lr", "cur_lr", "cur_update"

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update, self.eta, self.eps = momentum, lazy_update, eta, eps
        self.momentum_correction = momentum_correction
        self.last_lr: float | None = None
        self.cur_lr: float | None = None
        self.cur_update = 0

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        super().set_wd_mult(args_wd_mult)
        self.wd_mult = {name: 0.0 for name in self.idx2name.values() if name.endswith("_gamma")} | self.wd_mult

    def _rule_for(self, index: Index) -> rules.Rule:
        return rules.sgd if self._name_of(index).endswith(("bias", "gamma", "beta")) else _formulas.lars

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        settings, rate = super()._settings(lr, t), self.learning_rate
        if self.cur_update != self.num_update:
            self.last_lr, self.cur_lr, self.cur_update = self.cur_lr, rate, self.num_update
        if self.momentum_correction and self.last_lr:
            settings["momentum"] *= rate / self.last_lr
        return settings

    def _rule_for_rows(self, rule: rules.Rule, arrays: Sequence[NDArray], settings: dict[str, float]) -> rules.Rule:
        if rule is _formulas.lars:
            slope, size = (float(array.astype("float32", copy=False).norm()) for array in arrays[:2])
            if size > 0 and slope * self.rescale_grad:
                settings["lr"] *= self.eta * size / (abs(self.rescale_grad) * slope + settings["wd"] * size + self.eps)
        return rules.sgd

    def _is_lazy(self) -> bool:
        return self.lazy_update


@register
class LBSGD(CompiledOptimizer):
    """`SGD` for large batches: it moves once in `batch_scale` updates, along their mean gradient.

    Over `warmup_epochs` the rate grows to `batch_scale` times its value, by the `warmup_strategy` "linear", "power2" or
    "sqrt". With "lars" it is scaled by the ratio of each weight's norm to its gradient's instead.
    """

    _setting_names = "momentum", "batch_scale"
    _state_counts = (2,)

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(multi_precision=multi_precision, **kwargs)
        if batch_scale < 1:
            raise BadValueError(f"batch_scale is {batch_scale}, but must be at least 1.")
        self.momentum, self.warmup_strategy, self.warmup_epochs = momentum, warmup_strategy, warmup_epochs
        self.batch_scale, self.updates_per_epoch, self.num_epochs = batch_scale, updates_per_epoch, num_epochs
        self.init_updates = begin_epoch * updates_per_epoch

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, 2)

    def _rule_for(self, index: Index) -> rules.Rule:
        return _formulas.adaptive_large_batch if self.warmup_strategy == "lars" else _formulas.large_batch

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        done, warmup = self.init_updates + t, self.warmup_epochs * self.updates_per_epoch
        if self.warmup_strategy != "lars":
            power = {"linear": 1, "power2": 2, "sqrt": 0.5}.get(self.warmup_strategy, math.inf)
            lr *= 1 + (self.batch_scale - 1) * (1 if done >= warmup else (done / warmup) ** power)
        return super()._settings(lr, t) | {"due": done % self.batch_scale == 0}


@register
class DCASGD(_WithMomentum):
    """`SGD` that makes up for stale gradients, by adding `lamda * g * g * (weight - the weight before)` to them."""

    _rule = _formulas.delay_compensated
    _setting_names = "momentum", "lamda"
    _state_counts = 1, 2

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.tostype("default")


@register
class SGLD(CompiledOptimizer):
    """Langevin dynamics: `weight += -lr / 2 * (g + wd * weight) + sqrt(lr) * noise`, with standard normal noise."""

    _rule = _formulas.langevin
    _state_counts = (0,)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr, t) | {"deviation": 1}


@register
class ASGD(CompiledOptimizer):
    """Averaged gradient descent. A weight's state is the mean of its values after update `t0`: the one to deploy.

    rate = lr / (1 + lambd * lr * (t - 1))**alpha
    weight -= rate * (g + (wd + lambd) * weight)
    """

    _rule = _formulas.averaged_sgd
    _setting_names = "lambd", "alpha"
    _state_counts = (1,)

    def __init__(
        self, learning_rate: float = 0.01, lambd: float = 1e-4, alpha: float = 0.75, t0: float = 1e6, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.lambd, self.alpha, self.t0 = lambd, alpha, t0

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        return super()._settings(lr, t) | {"before": t - 1, "share": 1 / max(1, t - self.t0)}


@register
class Rprop(CompiledOptimizer):
    """Resilient propagation, for full batches: each element moves by a length of its own, which starts at the rate.

    The length is multiplied by `etas[1]` while the gradient keeps its sign. When the sign turns, it is multiplied by
    `etas[0]` and the element rests. It stays within `step_sizes`.
    """

    _rule = _formulas.rprop
    _state_counts = (2,)

    def __init__(
        self,
        learning_rate: float = 0.01,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        if not (0 < etas[0] < 1 < etas[1] and 0 < step_sizes[0] <= step_sizes[1]):
            raise BadValueError(
                f"Rprop needs 0 < etas[0] < 1 < etas[1] and rising, positive step_sizes, not {etas} and {step_sizes}."
            )
        self.etas, self.step_sizes = etas, step_sizes

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, 2)

    def _settings(self, lr: float, t: int) -> dict[str, float]:
        own = zip(("shrink", "grow", "shortest", "longest"), (*self.etas, *self.step_sizes), strict=True)
        return super()._settings(lr, t) | dict(own)


@register
class Test(CompiledOptimizer):
    """For testing stores and updaters: `weight += rescale_grad * grad`, and the state is a copy of the result."""

    __test__ = False  # Not a case for pytest to collect.
    _rule = _formulas.ascent
    _state_counts = (1,)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)
