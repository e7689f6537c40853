"""Learning-rate schedules: each is called with the number of updates so far and returns a rate."""

import math
from collections.abc import Sequence
from itertools import pairwise

from graphc._exceptions import BadValueError

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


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
        self._drops = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while (self._drops + 1) * self.step < num_update:
            self._drops += 1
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
        self._drops = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self._drops < len(self.step) and self.step[self._drops] < num_update:
            self._drops += 1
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
