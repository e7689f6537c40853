"""The training loop."""

import copy
import logging
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from graphc import metric
from graphc._exceptions import BadValueError
from graphc._world import World, world
from graphc.gluon._parameter import DEFAULT_INIT, Contexts, as_contexts
from graphc.gluon._sharing import SharedParameters
from graphc.gluon.block import Block
from graphc.gluon.contrib.estimator import _events as events
from graphc.gluon.contrib.estimator._handlers import (
    GradientUpdateHandler,
    LoggingHandler,
    MetricHandler,
    StoppingHandler,
    ValidationHandler,
)
from graphc.gluon.contrib.estimator.batch_processor import BatchProcessor
from graphc.gluon.contrib.estimator.utils import _metric_list
from graphc.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from graphc.gluon.trainer import Trainer

__all__ = ["Estimator"]

_EVENTS = {
    "train_begin": events.TrainBegin,
    "epoch_begin": events.EpochBegin,
    "batch_begin": events.BatchBegin,
    "batch_end": events.BatchEnd,
    "epoch_end": events.EpochEnd,
    "train_end": events.TrainEnd,
}


class Estimator:
    """Trains `net` to lower `loss`, and tells handlers of each batch and epoch.

    The mean loss is always among the metrics. `val_metrics`, `val_net` and `val_loss` default to those of training.
    `initializer` fills the parameters that have no values yet.
    """

    logger: logging.Logger = logging.getLogger(__name__)

    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Contexts = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = loss, val_loss or loss
        self.context, self.batch_processor = as_contexts(context), batch_processor or BatchProcessor()
        if not isinstance(self.loss, Loss) or not isinstance(self.val_loss, Loss):
            raise BadValueError("An Estimator's losses must derive from gluon.loss.Loss, as gluon.loss.L2Loss() does.")
        self._name_metrics(_metric_list(train_metrics), _metric_list(val_metrics))
        self.logger = logging.Logger("Estimator", logging.INFO)  # noqa: LOG001  (Each Estimator has its own.)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer was given, so this uses SGD at a learning rate of 0.001.", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = trainer
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0

    def _name_metrics(self, training: list[Any], validation: list[Any]) -> None:
        if not training and isinstance(self.loss, SoftmaxCrossEntropyLoss):
            training = [metric.Accuracy()]
        self._train_metrics = [*training, metric.Loss(self.loss.name.rstrip("0123456789"))]
        self._val_metrics = validation or copy.deepcopy(self._train_metrics)
        for phase, metrics in (("training", self._train_metrics), ("validation", self._val_metrics)):
            for one in metrics:
                one.name = f"{phase} {one.name}"

    def _initialize(self, initializer: Any) -> None:
        empty = [p for p in self.net.collect_params().values() if p._data is None and p._deferred_init is None]
        if initializer is not None and not empty:
            warnings.warn("The network is already initialized, so the initializer is not used.", stacklevel=3)
        for parameter in empty:
            parameter.initialize(ctx=self.context, default_init=initializer or DEFAULT_INIT)

    @property
    def train_metrics(self) -> list[Any]:
        return self._train_metrics

    @property
    def val_metrics(self) -> list[Any]:
        return self._val_metrics

    def evaluate(self, val_data: Iterable[Any], batch_axis: int = 0, event_handlers: Any = None) -> None:
        """Compute `val_metrics` over `val_data`."""
        defaults = MetricHandler(self.val_metrics), LoggingHandler(metrics=self.val_metrics)
        handlers = _with_defaults(event_handlers, defaults)
        for one in self.val_metrics:
            one.reset()
        self._epoch(val_data, self.batch_processor.evaluate_batch, batch_axis, handlers)

    def fit(
        self,
        train_data: Iterable[Any],
        val_data: Iterable[Any] | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for a number of `epochs`, or of `batches`.

        Handlers that update, measure, validate and log are added, unless `event_handlers` has one of that kind.
        """
        if (epochs is None) == (batches is None) or (epochs or batches or 0) < 1:
            raise BadValueError("Give fit either epochs or batches, as a number of at least 1.")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        defaults = [StoppingHandler(), GradientUpdateHandler(), MetricHandler(self.train_metrics)]
        defaults += [] if val_data is None else [ValidationHandler(val_data, self.evaluate)]
        handlers = _with_defaults(event_handlers, [*defaults, LoggingHandler(metrics=self.train_metrics)])
        self._tell(handlers, "train_begin")
        is_done = 0 in (self.max_epoch, self.max_batch)  # A resumed run may have nothing left to do.
        while not is_done:
            own = self._workers.in_step(train_data)
            is_done = self._epoch(own, self.batch_processor.fit_batch, batch_axis, handlers)
        self._tell(handlers, "train_end")

    @property
    def _workers(self) -> World:
        return world() if isinstance(getattr(self.trainer, "_shared", None), SharedParameters) else World()

    def _epoch(self, batches: Iterable[Any], process: Callable[..., Any], batch_axis: int, handlers: list[Any]) -> bool:
        self._tell(handlers, "epoch_begin")
        batch = None
        for batch in batches:
            self._tell(handlers, "batch_begin", batch=batch)
            _, label, pred, loss = process(self, batch, batch_axis)
            if self._tell(handlers, "batch_end", batch=batch, pred=pred, label=label, loss=loss):
                break
        if batch is None:
            raise BadValueError("The data gave no batch. Pass a DataLoader or a list, which start again each epoch.")
        return self._tell(handlers, "epoch_end")

    def _tell(self, handlers: list[Any], event: str, **details: Any) -> bool:
        """Whether any handler asks to stop."""
        listeners = (handler for handler in handlers if isinstance(handler, _EVENTS[event]))
        answers = [getattr(handler, event)(self, **details) for handler in listeners]
        return any(answers)


def _with_defaults(given: Any, defaults: Iterable[events.EventHandler]) -> list[Any]:
    handlers = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for handler in handlers:
        if not isinstance(handler, events.EventHandler):
            raise BadValueError(f"A handler must derive from EpochEnd, BatchEnd or the like, but one is {handler!r}.")
    missing = [default for default in defaults if not any(isinstance(handler, type(default)) for handler in handlers)]
    return sorted(handlers + missing, key=lambda handler: getattr(handler, "priority", 0))
