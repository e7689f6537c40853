"""What an Estimator computes from one batch."""

from typing import Any

from graphc import autograd
from graphc.gluon.utils import split_and_load

__all__ = ["BatchProcessor"]

_Arrays = list[Any]


class BatchProcessor:
    """Takes a batch as `(data, label)`. Subclass it for other batches.

    Both methods return the data, labels, predictions and losses, each as a list with an array per context.
    """

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> tuple[_Arrays, _Arrays]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> tuple[_Arrays, ...]:
        data, label = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        pred = list(map(estimator.val_net, data))
        return data, label, pred, list(map(estimator.val_loss, pred, label))

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> tuple[_Arrays, ...]:
        """Also computes the gradients. A `GradientUpdateHandler` applies them."""
        data, label = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            pred = list(map(estimator.net, data))
            loss = list(map(estimator.loss, pred, label))
        autograd.backward(loss)
        return data, label, pred, loss
