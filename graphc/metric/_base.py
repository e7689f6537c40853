"""What every metric shares, and the metrics that wrap others or a function."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._class_registry import ClassRegistry
from graphc._exceptions import BadValueError
from graphc.ndarray import NDArray

Names = Sequence[str] | None
Arrays = NDArray | Sequence[NDArray]


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Require equal lengths, or with `shape` equal shapes. With `wrap`, a lone array comes back in a list."""
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise BadValueError(f"The labels have size {sizes[0]}, but the predictions have size {sizes[1]}.")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def as_list(arrays: Any) -> list[Any]:
    return [arrays] if isinstance(arrays, NDArray | np.ndarray) else list(arrays)


def _select(arrays: Mapping[str, NDArray], names: Names, what: str) -> list[NDArray]:
    if names is None:
        return list(arrays.values())
    for name in names:
        if name not in arrays:
            raise BadValueError(f"A metric asks for the {what} {name!r}, but the {what}s are {list(arrays)}.")
    return [arrays[name] for name in names]


class EvalMetric:
    """The base of all metrics. A subclass's `update` adds to `sum_metric` and `num_inst`, and `get` divides them.

    `reset_local` clears those two. A metric built with `has_global_stats=True` also adds to `global_sum_metric` and
    `global_num_inst`, which only `reset` clears.
    """

    sum_metric = global_sum_metric = 0.0

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name = str(name)
        self.output_names = output_names
        self.label_names = label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `create(**config)` builds a metric like this one."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        """Call `update` on the arrays that `label_names` and `output_names` select."""
        self.update(_select(label, self.label_names, "label"), _select(pred, self.output_names, "output"))

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Count one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define update(labels, preds).")

    def reset(self) -> None:
        """Forget everything counted."""
        self.sum_metric = self.global_sum_metric = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        """Start a new stretch for `get`, leaving `get_global` as it is."""
        self.sum_metric, self.num_inst = 0.0, 0

    def get(self) -> tuple[Any, Any]:
        """The name and the value since the last reset of either kind; NaN when nothing was counted."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """The name and the value since the last `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, float]]:
        """`get` as a list of pairs."""
        return _pairs(*self.get())

    def get_global_name_value(self) -> list[tuple[str, float]]:
        """`get_global` as a list of pairs."""
        return _pairs(*self.get_global())

    def _value(self, total: float, count: int) -> float:
        return total / count if count else math.nan

    def _count(self, total: float, count: int) -> None:
        self.sum_metric += total
        self.num_inst += count
        self.global_sum_metric += total
        self.global_num_inst += count


def _pairs(names: Any, values: Any) -> list[tuple[str, float]]:
    if isinstance(names, list):
        return list(zip(names, values, strict=True))
    return [(names, values)]


def to_numpy(array: Any) -> Array[Any]:
    """Without a copy, so only to be read, and not kept."""
    return array._tensor.array if isinstance(array, NDArray) else np.asarray(array)


class PairMetric(EvalMetric):
    """A metric that scores each label against the output in the same position."""

    _allow_extra_outputs = False

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, **kwargs)

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        """What this pair adds to the total and to the count."""
        raise NotImplementedError

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in self._pairs(labels, preds):
            self._count(*self._score(label, pred))

    def _pairs(self, labels: Arrays, preds: Arrays) -> list[tuple[Array[Any], Array[Any]]]:
        labels, preds = as_list(labels), as_list(preds)
        if len(labels) != len(preds) and not self._allow_extra_outputs:
            raise BadValueError(
                f"The metric {self.name!r} pairs labels with outputs, but got {len(labels)} label arrays and "
                f"{len(preds)} outputs. Choose among them with its label_names and output_names."
            )
        return [(to_numpy(label), to_numpy(pred)) for label, pred in zip(labels, preds, strict=False)]

    def _mismatch(self, label: Array[Any], pred: Array[Any], needed: str) -> BadValueError:
        return BadValueError(
            f"The metric {self.name!r} needs {needed}, but the labels have shape {label.shape} "
            f"and the predictions have shape {pred.shape}."
        )


registry = ClassRegistry(EvalMetric, "metric")
register = registry.register
alias = registry.alias


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """Build a metric from a name, a function of numpy arrays, a metric, or a list of any of these."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return registry.create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics updated together. `get` returns a list of names and a list of values."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics = [create(metric) for metric in metrics or ()]
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def add(self, metric: Any) -> None:
        """Append anything that `create` accepts."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        return self.metrics[index]

    def update_dict(self, labels: Mapping[str, NDArray], preds: Mapping[str, NDArray]) -> None:
        if self.label_names is not None:
            labels = {name: array for name, array in labels.items() if name in self.label_names}
        if self.output_names is not None:
            preds = {name: array for name, array in preds.items() if name in self.output_names}
        for metric in self.metrics:
            metric.update_dict(labels, preds)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[list[str], list[float]]:
        return _unzip([pair for metric in self.metrics for pair in metric.get_name_value()])

    def get_global(self) -> tuple[list[str], list[float]]:
        return _unzip([pair for metric in self.metrics for pair in metric.get_global_name_value()])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [metric.get_config() for metric in self.metrics]}


def _unzip(pairs: list[tuple[str, float]]) -> tuple[list[str], list[float]]:
    return [name for name, _ in pairs], [value for _, value in pairs]


@register
class CustomMetric(PairMetric):
    """Average `feval(label, pred)`, which gets numpy arrays and returns a value or a `(total, count)` pair."""

    def __init__(
        self,
        feval: Callable[[Array[Any], Array[Any]], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = str(getattr(feval, "__name__", type(feval).__name__))
            name = f"custom({name})" if "<" in name else name
        super().__init__(name, output_names, label_names, feval=feval, allow_extra_outputs=allow_extra_outputs)
        self._feval = feval
        self._allow_extra_outputs = allow_extra_outputs

    def _score(self, label: Array[Any], pred: Array[Any]) -> tuple[float, int]:
        result = self._feval(label.copy(), pred.copy())
        total, count = result if isinstance(result, tuple) else (result, 1)
        return (total.item() if isinstance(total, np.generic) else total), count


def from_numpy_function(
    numpy_feval: Callable[[Array[Any], Array[Any]], Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """Make a metric of `numpy_feval(label, pred)`."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
