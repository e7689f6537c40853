"""Handlers that update, measure, validate, log and stop."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

from graphc import metric as metrics_module
from graphc._exceptions import BadValueError
from graphc.gluon.contrib.estimator._events import BatchBegin, BatchEnd, EpochBegin, EpochEnd, TrainBegin, TrainEnd
from graphc.gluon.contrib.estimator.utils import _better_direction, _is_due, _metric_list


def _sample_count(loss: Any) -> int:
    return sum(len(part) for part in (loss if isinstance(loss, list) else [loss]))


class Counting(TrainBegin, BatchEnd, EpochEnd):
    """Keeps `current_batch` and `current_epoch`: how many have ended since training began."""

    current_batch = current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch = self.current_epoch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1


class StoppingHandler(Counting):
    """Stops after the epochs or batches that `fit` was given, or sooner at `max_epoch` or `max_batch`."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch, self.stop_training = max_epoch, max_batch, False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.stop_training = False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        super().batch_end(estimator)
        self.stop_training |= self.current_batch in (self.max_batch, estimator.max_batch)
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        super().epoch_end(estimator)
        self.stop_training |= self.current_epoch in (self.max_epoch, estimator.max_epoch)
        return self.stop_training


class GradientUpdateHandler(BatchEnd):
    """Takes the Trainer's step, for the samples of all workers."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        estimator.trainer.step(sum(estimator._workers.gather("the batch size", _sample_count(kwargs["loss"]))))


class MetricHandler(EpochBegin, BatchEnd):
    """Resets `metrics` before each epoch, and updates them after each batch."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = _metric_list(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, metrics_module.Loss) else "pred"])


class ValidationHandler(Counting):
    """Calls `eval_fn`, such as `estimator.evaluate`, every so many epochs and batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.event_handlers = val_data, eval_fn, event_handlers
        self.epoch_period, self.batch_period, self.priority = epoch_period, batch_period, priority

    def _validate(self, estimator: Any) -> None:
        self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().batch_end(estimator)
        if _is_due(self.current_batch, self.batch_period):
            self._validate(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().epoch_end(estimator)
        if _is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs `metrics` after each epoch, and every `log_interval` batches if that is a number."""

    def __init__(self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise BadValueError(f"log_interval is {log_interval!r}; give 'epoch' or a number of batches.")
        self.log_interval, self.metrics, self.priority = log_interval, _metric_list(metrics), priority
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.train_start = self.epoch_start = time.perf_counter()

    def _log(self, estimator: Any, what: str, start: float) -> None:
        values = (f"{name}: {value:.4f}" for metric in self.metrics for name, value in metric.get_name_value())
        estimator.logger.info(", ".join([f"{what} after {time.perf_counter() - start:.3f} s", *values]))

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.train_start, self.current_epoch, self.processed_samples = time.perf_counter(), 0, 0
        optimizer = estimator.trainer.optimizer
        length = f"{estimator.max_batch} batches" if estimator.max_epoch is None else f"{estimator.max_epoch} epochs"
        estimator.logger.info(
            f"Training for {length} by {type(optimizer).__name__} at rate {optimizer.learning_rate:g}"
        )

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._log(estimator, "Training ended", self.train_start)

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.epoch_start, self.batch_index = time.perf_counter(), 0

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        validates = self.metrics and all(metric in estimator.val_metrics for metric in self.metrics)
        self._log(estimator, "Validated" if validates else f"[Epoch {self.current_epoch}] Ended", self.epoch_start)
        self.current_epoch += 1

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.processed_samples += _sample_count(kwargs["loss"])
        if isinstance(self.log_interval, int) and _is_due(self.batch_index, self.log_interval):
            place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}][Samples {self.processed_samples}]"
            self._log(estimator, place, self.epoch_start)
        self.batch_index += 1


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Stops once the metric `monitor` has gone `patience` epochs without beating its best by more than `min_delta`.

    `mode` says whether "min" or "max" is best. `baseline` is the value to beat at the start.
    """

    def __init__(
        self, monitor: Any, min_delta: float = 0, patience: int = 0, mode: str = "auto", baseline: float | None = None
    ) -> None:
        self._direction = _better_direction(monitor, mode)
        self.monitor, self.min_delta, self.patience, self.baseline = monitor, min_delta, patience, baseline
        self.train_begin(None)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training = False
        self.best = -self._direction * math.inf if self.baseline is None else self.baseline

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        name, value = self.monitor.get()
        if math.isnan(value):
            warnings.warn(f"The metric {name!r} is NaN or was not updated, so it cannot stop training.", stacklevel=2)
        elif self._direction * (value - self.best) > self.min_delta:
            self.best, self.wait = value, 0
        else:
            self.wait += 1
            if self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            estimator.logger.info(f"[Epoch {self.stopped_epoch}] Stopped early: {self.monitor.name} no longer improves")
