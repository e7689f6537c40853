"""Learning-rate schedules: each is called with the number of updates so far and returns a rate."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from graphc._exceptions import BadValueError

__all__ = [
    "CosineRestartScheduler",
    "CosineScheduler",
    "CyclicScheduler",
    "ExponentialScheduler",
    "FactorScheduler",
    "LRScheduler",
    "LambdaScheduler",
    "MultiFactorScheduler",
    "OneCycleScheduler",
    "PlateauScheduler",
    "PolyScheduler",
    "StepScheduler",
]


class LRScheduler:
    """The base of all schedules. A subclass defines `__call__(num_update)`.

    For the first `warmup_steps` updates the rate climbs from `warmup_begin_lr` to `base_lr` ("linear") or stays
    at `warmup_begin_lr` ("constant").
    """

    def __init__(
        self, base_lr: float = 0.01, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        if warmup_steps < 0:
            raise BadValueError(f"warmup_steps is {warmup_steps}, but cannot be negative.")
        if warmup_begin_lr > base_lr:
            raise BadValueError(f"warmup_begin_lr ({warmup_begin_lr}) must not exceed base_lr ({base_lr}).")
        if warmup_mode not in ("linear", "constant"):
            raise BadValueError(f"warmup_mode is {warmup_mode!r}; use 'linear' or 'constant'.")
        self.base_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_final_lr = base_lr
        self.warmup_mode = warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate for an update that falls within the warm-up."""
        share = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + share * (self.warmup_final_lr - self.warmup_begin_lr)

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(num_update).")


def _check_factor(factor: float) -> float:
    if factor > 1:
        raise BadValueError(f"factor is {factor}, but must be at most 1 so that the rate falls.")
    return factor


class FactorScheduler(LRScheduler):
    """Multiply the rate by `factor` after every `step` updates, down to `stop_factor_lr`.

    `base_lr` holds the current rate, so a schedule serves one training run.
    """

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise BadValueError(f"step is {step}, but must be at least 1.")
        self.step, self.factor, self.stop_factor_lr = step, _check_factor(factor), stop_factor_lr
        self.count = 0  # The update after which the rate last fell.

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self.count + self.step < num_update:
            self.count += self.step
            self.base_lr = max(self.base_lr * self.factor, self.stop_factor_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiply the rate by `factor` after each of the update numbers in `step`.

    `base_lr` holds the current rate, so a schedule serves one training run.
    """

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if len(step) == 0 or step[0] < 1 or any(a >= b for a, b in pairwise(step)):
            raise BadValueError(f"step is {step}, but must be an increasing list of update numbers from 1 up.")
        self.step, self.factor = list(step), _check_factor(factor)
        self.cur_step_ind = self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self.cur_step_ind < len(self.step) and self.step[self.cur_step_ind] < num_update:
            self.count = self.step[self.cur_step_ind]
            self.cur_step_ind += 1
            self.base_lr *= self.factor
        return self.base_lr


class _CurveScheduler(LRScheduler):
    """A curve from the constructor's `base_lr` to `final_lr`, which an optimizer's `learning_rate` does not move."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update <= warmup_steps:
            raise BadValueError(f"max_update ({max_update}) must exceed warmup_steps ({warmup_steps}).")
        self.max_update, self.base_lr_orig, self.final_lr = max_update, base_lr, final_lr
        self.max_steps = max_update - warmup_steps

    def _height(self, progress: float) -> float:
        """Falls from 1 to 0 as `progress` goes from 0 to 1."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        progress = min(1.0, (num_update - self.warmup_steps) / (self.max_update - self.warmup_steps))
        self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * self._height(progress)
        return self.base_lr


class PolyScheduler(_CurveScheduler):
    """Fall from `base_lr` to `final_lr` at update `max_update`, as the share still to go raised to `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(_CurveScheduler):
    """Fall from `base_lr` to `final_lr` at update `max_update`, along half a cosine wave."""

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class _ShareScheduler(LRScheduler):
    """A pure function of the update number. `base_lr` is its highest rate, and an optimizer's `learning_rate` sets it.

    `warmup` takes the `warmup_` arguments of `LRScheduler`. The schedule starts when the warm-up ends.
    """

    def _rate(self, done: int) -> float:
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            self.warmup_final_lr = self._rate(0)
            return self.get_warmup_lr(num_update)
        return self._rate(num_update - self.warmup_steps)


def _at_least_one(**values: float) -> None:
    for name, value in values.items():
        if value < 1:
            raise BadValueError(f"{name} is {value}, but must be at least 1.")


def _wave(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class StepScheduler(_ShareScheduler):
    """`base_lr * factor ** (num_update // step)`."""

    def __init__(self, step: int, factor: float = 0.1, base_lr: float = 0.01, **warmup: Any) -> None:
        super().__init__(base_lr, **warmup)
        _at_least_one(step=step)
        self.step, self.factor = step, _check_factor(factor)

    def _rate(self, done: int) -> float:
        return self.base_lr * self.factor ** (done // self.step)


class ExponentialScheduler(_ShareScheduler):
    """`base_lr * factor ** (num_update / step)`."""

    def __init__(self, factor: float, step: int = 1, base_lr: float = 0.01, **warmup: Any) -> None:
        super().__init__(base_lr, **warmup)
        _at_least_one(step=step)
        self.step, self.factor = step, _check_factor(factor)

    def _rate(self, done: int) -> float:
        return self.base_lr * math.pow(self.factor, done / self.step)


class LambdaScheduler(_ShareScheduler):
    """`base_lr * function(num_update)`."""

    def __init__(self, function: Callable[[int], float], base_lr: float = 0.01, **warmup: Any) -> None:
        super().__init__(base_lr, **warmup)
        self.function = function

    def _rate(self, done: int) -> float:
        return self.base_lr * self.function(done)


class CosineRestartScheduler(_ShareScheduler):
    """Fall from `base_lr` to `final_lr` along half a cosine wave of `period` updates, and start again.

    Each wave lasts `period_factor` times as long as the one before.
    """

    def __init__(
        self, period: int, period_factor: float = 1, base_lr: float = 0.01, final_lr: float = 0, **warmup: Any
    ) -> None:
        super().__init__(base_lr, **warmup)
        _at_least_one(period=period, period_factor=period_factor)
        self.period, self.period_factor, self.final_lr = period, period_factor, final_lr

    def _rate(self, done: int) -> float:
        position: float = done % self.period if self.period_factor == 1 else done
        period: float = self.period
        while position >= period:
            position, period = position - period, period * self.period_factor
        return _wave(self.base_lr, self.final_lr, position / period)


class CyclicScheduler(_ShareScheduler):
    """Climb in a line from `min_lr` to `base_lr` in `step_up` updates, fall back in `step_down`, and repeat.

    `step_down` defaults to `step_up`. Each cycle rises `factor` times as far as the one before.
    """

    def __init__(
        self,
        step_up: int,
        step_down: int | None = None,
        factor: float = 1,
        base_lr: float = 0.01,
        min_lr: float = 0,
        **warmup: Any,
    ) -> None:
        super().__init__(base_lr, **warmup)
        self.step_up, self.step_down = step_up, step_up if step_down is None else step_down
        _at_least_one(step_up=self.step_up, step_down=self.step_down)
        self.factor, self.min_lr = _check_factor(factor), min_lr

    def _rate(self, done: int) -> float:
        cycle, position = divmod(done, self.step_up + self.step_down)
        height = min(position / self.step_up, 1 - (position - self.step_up) / self.step_down)
        return self.min_lr + (self.base_lr - self.min_lr) * height * self.factor**cycle


class OneCycleScheduler(_ShareScheduler):
    """Climb from `base_lr * start_factor` to `base_lr`, then fall to `base_lr * final_factor` at `max_update`.

    The climb takes the share `rise` of the updates. Both follow half a cosine wave.
    """

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        rise: float = 0.3,
        start_factor: float = 0.04,
        final_factor: float = 4e-6,
    ) -> None:
        super().__init__(base_lr)
        _at_least_one(max_update=max_update)
        if not 0 <= rise < 1:
            raise BadValueError(f"rise is {rise}, but must be at least 0 and below 1.")
        self.max_update, self.rise, self.start_factor, self.final_factor = max_update, rise, start_factor, final_factor

    def _rate(self, done: int) -> float:
        progress = min(1.0, done / self.max_update)
        if progress < self.rise:
            return self.base_lr * _wave(self.start_factor, 1, progress / self.rise)
        return self.base_lr * _wave(1, self.final_factor, (progress - self.rise) / (1 - self.rise))


class PlateauScheduler(_ShareScheduler):
    """Multiply the rate by `factor`, down to `min_lr`, when more than `patience` scores in a row bring no gain.

    Give each score to `observe`, or pass `callback` to `fit` as its `eval_end_callback`. A gain beats the best score by
    the share `threshold` of it, downward if `mode` is "min" and upward if "max". After a drop, `cooldown` scores are
    not held against it.
    """

    _progress_names = "scale", "best", "stale", "resting"

    def __init__(
        self,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        cooldown: int = 0,
        base_lr: float = 0.01,
        min_lr: float = 0,
        **warmup: Any,
    ) -> None:
        super().__init__(base_lr, **warmup)
        if mode not in ("min", "max"):
            raise BadValueError(f"mode is {mode!r}; use 'min' for a loss, or 'max' for a score such as accuracy.")
        self.mode, self.factor, self.patience = mode, _check_factor(factor), patience
        self.threshold, self.cooldown, self.min_lr = threshold, cooldown, min_lr
        self.best: float | None = None
        self.scale, self.stale, self.resting = 1.0, 0, 0

    def observe(self, score: float) -> None:
        """Take the score of one more epoch."""
        score, sign = float(score), 1 if self.mode == "max" else -1
        if math.isfinite(score) and (self.best is None or sign * (score - self.best) > self.threshold * abs(self.best)):
            self.best, self.stale = score, 0
        else:
            self.stale += 1
        if self.resting:
            self.resting, self.stale = self.resting - 1, 0
        if self.stale > self.patience:
            self.scale, self.stale, self.resting = self.scale * self.factor, 0, self.cooldown

    def callback(self, param: Any) -> None:
        """Observe the first value of the metric in a `BatchEndParam`."""
        self.observe(param.eval_metric.get_name_value()[0][1])

    def _rate(self, done: int) -> float:
        return max(self.base_lr * self.scale, self.min_lr)
