"""Callbacks for `Module.fit`. Log lines keep MXNet's layout, which users' tools parse."""

# MXNet's scripts configure the root logger, often with nothing but setLevel.
# ruff: noqa: LOG015

import logging
import os
import time
from collections.abc import Callable
from typing import Any

from graphc.model import BatchEndParam, save_checkpoint

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def do_checkpoint(prefix: str | os.PathLike[str], period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that saves the graph and the parameters every `period` epochs."""
    period = max(1, int(period))

    def save(iter_no: int, sym: Any, arg: Any, aux: Any) -> None:
        if (iter_no + 1) % period == 0:
            save_checkpoint(prefix, iter_no + 1, sym, arg, aux)

    return save


def module_checkpoint(
    mod: Any, prefix: str | os.PathLike[str], period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `mod.save_checkpoint` every `period` epochs."""
    period = max(1, int(period))

    def save(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % period == 0:
            mod.save_checkpoint(prefix, iter_no + 1, save_optimizer_states)

    return save


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A `batch_end_callback` that logs the metric every `period` batches."""

    def log(param: BatchEndParam) -> None:
        if param.eval_metric is None or param.nbatch % period:
            return
        for name, value in param.eval_metric.get_name_value():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
        if auto_reset:
            param.eval_metric.reset_local()

    return log


class Speedometer:
    """A `batch_end_callback` that logs samples per second and the metric every `frequent` batches.

    With `auto_reset`, each line's metric covers only the batches since the line before.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._since: tuple[int, float] | None = None  # The batch and the time at which this stretch began.
        self._last_batch = 0

    def __call__(self, param: BatchEndParam) -> None:
        batch, now = param.nbatch, time.perf_counter()
        if self._since is None or batch <= self._last_batch:
            self._since = batch, now
        elif batch % self.frequent == 0:
            first, start = self._since
            self._log(param, first, (batch - first) * self.batch_size / max(now - start, 1e-9))
            self._since = batch, time.perf_counter()
        self._last_batch = batch

    def _log(self, param: BatchEndParam, first: int, speed: float) -> None:
        if param.eval_metric is None:
            logging.info("Iter[%d] Batch [%d]\tSpeed: %.2f samples/sec", param.epoch, param.nbatch, speed)
            return
        values = "".join(f"\t{name}={value:f}" for name, value in param.eval_metric.get_name_value())
        if self.auto_reset:
            param.eval_metric.reset_local()
        span = first if self.auto_reset else 0, param.nbatch
        logging.info("Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s", param.epoch, *span, speed, values)


class ProgressBar:
    """A `batch_end_callback` that logs a bar of `length` characters for an epoch of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        share = min(1.0, (param.nbatch + 1) / self.total)
        logging.info("[%s] %d%%\r", ("=" * round(self.bar_len * share)).ljust(self.bar_len, "-"), round(100 * share))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the validation metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
