"""Metrics whose labels are class numbers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.metric._base import Names, PairMetric, alias, register


@register
@alias("acc")
class Accuracy(PairMetric):
    """The share of right answers. Predictions are scores along `axis`, or class numbers shaped like the labels."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        has_scores = pred.shape != label.shape and -pred.ndim <= self.axis < pred.ndim
        answers = pred.argmax(self.axis) if has_scores else pred
        if answers.size != label.size:
            raise self._mismatch(label, pred, "one label for each prediction")
        return int(np.count_nonzero(answers.astype(np.int64).ravel() == label.astype(np.int64).ravel())), label.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(PairMetric):
    """The share of samples whose label is among the `top_k` highest scores."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        if top_k < 1:
            raise BadValueError(f"top_k is {top_k}, but must be at least 1.")
        super().__init__(f"{name.removesuffix(f'_{top_k}')}_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        if pred.ndim != 2 or len(pred) != label.size:
            raise self._mismatch(label, pred, "one row of scores for each label")
        k = min(self.top_k, pred.shape[1])
        best = np.argpartition(pred.astype(np.float64), -k, axis=1)[:, -k:]
        return int(np.count_nonzero(best == label.astype(np.int64).reshape(-1, 1))), label.size


class _LikelihoodMetric(PairMetric):
    def _probabilities(
        self, label: Array[Any], pred: Array[Any], axis: int = -1, ignore_label: int | None = None
    ) -> Array[np.float64]:
        """The probability that each prediction gives to its label."""
        if pred.ndim < 2 or pred.size != label.size * pred.shape[axis]:
            raise self._mismatch(label, pred, "one set of class probabilities for each label")
        count = pred.shape[axis]
        rows = np.moveaxis(pred, axis, -1).reshape(label.size, count)
        classes = label.astype(np.int64).ravel()
        kept = np.arange(label.size) if ignore_label is None else np.flatnonzero(classes != ignore_label)
        classes = classes[kept]
        outside = classes[(classes < 0) | (classes >= count)]
        if outside.size:
            raise BadValueError(
                f"The metric {self.name!r} got the label {outside[0]}, but the classes are 0 to {count - 1}."
            )
        return np.asarray(rows[kept, classes], np.float64)


@register
@alias("ce")
class CrossEntropy(_LikelihoodMetric):
    """The mean of `-log(p + eps)`, where `p` is the probability given to the right class."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        return float(-np.log(self._probabilities(label, pred) + self.eps).sum()), label.size


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(_LikelihoodMetric):
    """The exponential of the cross-entropy, over the labels that are not `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)
        self.ignore_label, self.axis = ignore_label, axis

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        probabilities = self._probabilities(label, pred, self.axis, self.ignore_label)
        return float(-np.log(np.maximum(probabilities, 1e-10)).sum()), probabilities.size

    def _value(self, total: float, count: int) -> float:
        return math.exp(super()._value(total, count))
