"""Metrics of real-valued outputs. As in MXNet, the errors weigh every batch alike, whatever its size."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc.metric._base import Arrays, EvalMetric, Names, PairMetric, as_list, register, to_numpy


class _ErrorMetric(PairMetric):
    def _errors(self, label: Array[Any], pred: Array[Any]) -> Array[np.float64]:
        # A column of predictions against a vector of labels must not broadcast into a square.
        if label.size != pred.size or label.shape[:1] != pred.shape[:1]:
            raise self._mismatch(label, pred, "one label for each predicted value")
        return pred.astype(np.float64).ravel() - label.astype(np.float64).ravel()


@register
class MAE(_ErrorMetric):
    """Mean absolute error."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        return float(np.abs(self._errors(label, pred)).mean()), 1


@register
class MSE(_ErrorMetric):
    """Mean squared error."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        return float(np.square(self._errors(label, pred)).mean()), 1


@register
class RMSE(_ErrorMetric):
    """The root of each batch's mean squared error, averaged over batches."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        return math.sqrt(np.square(self._errors(label, pred)).mean()), 1


@register
class Loss(EvalMetric):
    """The mean of the outputs themselves, for a graph that ends in its loss. Labels are not read."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, labels: Arrays | None, preds: Arrays) -> None:
        for pred in map(to_numpy, as_list(preds)):
            self._count(float(pred.astype(np.float64).sum()), pred.size)


@register
class Torch(Loss):
    """`Loss` under the name that MXNet gave it for Torch's criteria."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss` under the name that MXNet gave it for Caffe's criteria."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)
