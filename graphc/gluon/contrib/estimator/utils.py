"""What the Estimator and its handlers need to know about metrics."""

from typing import Any

from graphc._exceptions import BadValueError
from graphc.gluon._errors import require_choice
from graphc.metric import CompositeEvalMetric, EvalMetric

__all__: list[str] = []


def _metric_list(metrics: Any) -> list[Any]:
    """From None, one metric, a composite or a list of these."""
    if metrics is None:
        return []
    if isinstance(metrics, CompositeEvalMetric):
        metrics = metrics.metrics
    if isinstance(metrics, list | tuple):
        return [metric for part in metrics for metric in _metric_list(part)]
    if not isinstance(metrics, EvalMetric):
        raise BadValueError(f"Expected a metric such as mx.metric.Accuracy(), or a list of them, but got {metrics!r}.")
    return [metrics]


def _better_direction(monitor: Any, mode: str) -> int:
    """1 where more is better, and -1 where less is. "auto" takes more only for accuracies and F1."""
    require_choice("mode", mode, "auto", "min", "max")
    if not isinstance(monitor, EvalMetric):
        raise BadValueError(f"monitor is {monitor!r}; give one of estimator.train_metrics or estimator.val_metrics.")
    if mode == "auto":
        return 1 if any(word in monitor.name.lower() for word in ("acc", "f1")) else -1
    return 1 if mode == "max" else -1


def _is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)
