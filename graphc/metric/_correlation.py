"""Metrics that are no mean over samples: they follow from a summary of all the data, such as a confusion matrix."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError
from graphc.metric._base import Arrays, Names, PairMetric, alias, register


class _SummaryMetric(PairMetric):
    """With `average="micro"` the value is that of all batches together, and with "macro" the mean of their values."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        if average not in ("macro", "micro"):
            raise BadValueError(f"average is {average!r}; use 'macro' or 'micro'.")
        self.average = average
        super().__init__(name, output_names, label_names)

    def _summary(self, label: Array[Any], pred: Array[Any]) -> Any:
        raise NotImplementedError

    def _merged(self, first: Any, second: Any) -> Any:
        raise NotImplementedError

    def _measure(self, summary: Any) -> tuple[float, int]:
        """The value, and the number of samples."""
        raise NotImplementedError

    def _joined(self, first: Any, second: Any) -> Any:
        return second if first is None else self._merged(first, second)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({} if self.average == "macro" else {"average": self.average})

    def reset(self) -> None:
        super().reset()
        self._local = self._global = None

    def reset_local(self) -> None:
        super().reset_local()
        self._local = None

    def update(self, labels: Arrays, preds: Arrays) -> None:
        batch = None
        for label, pred in self._pairs(labels, preds):
            batch = self._joined(batch, self._summary(label, pred))
        if batch is None:
            return
        if self.average == "macro":
            self._count(self._measure(batch)[0], 1)
            return
        self._local, self._global = self._joined(self._local, batch), self._joined(self._global, batch)
        self._count_summaries()

    def _count_summaries(self) -> None:
        value, self.num_inst = (0.0, 0) if self._local is None else self._measure(self._local)
        overall, self.global_num_inst = (0.0, 0) if self._global is None else self._measure(self._global)
        self.sum_metric, self.global_sum_metric = value * self.num_inst, overall * self.global_num_inst


class _ConfusionMetric(_SummaryMetric):
    """The summary counts the samples by label, down, and by answer, across."""

    _most_classes = 2

    def _summary(self, label: Array[Any], pred: Array[Any]) -> Array[np.int64]:
        answers = pred.argmax(1) if pred.shape != label.shape and pred.ndim > 1 else pred
        if answers.size != label.size:
            raise self._mismatch(label, pred, "one label for each prediction")
        both = np.stack([label.ravel(), answers.ravel()]).astype(np.int64)
        low, high = both.min(initial=0), both.max(initial=1)
        if low < 0 or high >= self._most_classes:
            raise BadValueError(
                f"The metric {self.name!r} takes the classes 0 to {self._most_classes - 1}, "
                f"but got {low if low < 0 else high}."
            )
        return np.bincount(both[0] * (high + 1) + both[1], minlength=(high + 1) ** 2).reshape(high + 1, high + 1)

    def _merged(self, first: Array[np.int64], second: Array[np.int64]) -> Array[np.int64]:
        small, large = sorted((first, second), key=len)
        merged = large.copy()
        merged[: len(small), : len(small)] += small
        return merged


def _class_correlation(counts: Array[np.int64]) -> float:
    """Gorodkin's correlation between labels and answers; NaN if either is always the same."""
    total, labels, answers = float(counts.sum()), counts.sum(1).astype(float), counts.sum(0).astype(float)
    spread = math.sqrt((total**2 - (labels**2).sum()) * (total**2 - (answers**2).sum()))
    return float(total * counts.trace() - (labels * answers).sum()) / spread if spread else math.nan


@register
class F1(_ConfusionMetric):
    """The harmonic mean of precision and recall for class 1 of two.

    `average` is "macro" for the mean over batches, or "micro" for the value of all their samples together.
    """

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _measure(self, summary: Array[np.int64]) -> tuple[float, int]:
        (_, false_alarms), (misses, hits) = summary.tolist()
        return 2 * hits / (2 * hits + misses + false_alarms) if hits else 0.0, int(summary.sum())


@register
class MCC(_ConfusionMetric):
    """Matthews' correlation for two classes, or 0 where it is undefined. `average` is as in `F1`."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _measure(self, summary: Array[np.int64]) -> tuple[float, int]:
        value = _class_correlation(summary)
        return 0.0 if math.isnan(value) else value, int(summary.sum())


@register
class PCC(_ConfusionMetric):
    """Matthews' correlation for any number of classes, over all samples together."""

    _most_classes = 1 << 15

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._has_global_stats = has_global_stats

    def get_config(self) -> dict[str, Any]:
        return PairMetric.get_config(self)

    def _measure(self, summary: Array[np.int64]) -> tuple[float, int]:
        return _class_correlation(summary), int(summary.sum())


_Moments = tuple[int, Array[np.float64], Array[np.float64]]
"""The number of samples, the means of labels and predictions, and the sums of the products of their deviations."""


@register
@alias("pearsonr")
class PearsonCorrelation(_SummaryMetric):
    """The linear correlation of labels and predictions. `average` is as in `F1`, but each output counts as a batch."""

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in self._pairs(labels, preds):
            super().update([label], [pred])  # type: ignore[list-item]

    def _summary(self, label: Array[Any], pred: Array[Any]) -> _Moments:
        if label.size != pred.size or label.shape[:1] != pred.shape[:1]:
            raise self._mismatch(label, pred, "one label for each predicted value")
        both = np.stack([label.ravel(), pred.ravel()], dtype=np.float64)
        means = both.mean(axis=1)
        both -= means[:, None]
        return label.size, means, np.einsum("in,jn->ij", both, both)

    def _merged(self, first: _Moments, second: _Moments) -> _Moments:
        count, shift = first[0] + second[0], second[1] - first[1]
        between = np.outer(shift, shift) * (first[0] * second[0] / count)
        return count, first[1] + shift * (second[0] / count), first[2] + second[2] + between

    def _measure(self, summary: _Moments) -> tuple[float, int]:
        count, _, products = summary
        spread = math.sqrt(products[0, 0] * products[1, 1])
        return float(products[0, 1]) / spread if spread else math.nan, count
