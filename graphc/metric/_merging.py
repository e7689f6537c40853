"""One metric from those of all workers."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from graphc._exceptions import BadValueError, UnsupportedError
from graphc._world import world
from graphc.metric._base import CompositeEvalMetric, EvalMetric
from graphc.metric._correlation import _SummaryMetric

_Counts: TypeAlias = dict[str, Any]

_SUMS = "sum_metric", "num_inst", "global_sum_metric", "global_num_inst"
_SUMMARIES = "_local", "_global"


def _leaves(metric: EvalMetric) -> list[EvalMetric]:
    if isinstance(metric, CompositeEvalMetric):
        return [leaf for part in metric.metrics for leaf in _leaves(part)]
    return [metric]


def can_merge(metric: EvalMetric) -> bool:
    """One that defines `get` may count in any way."""
    return all(type(leaf).get is EvalMetric.get for leaf in _leaves(metric))


def merged(metric: EvalMetric, takes_part: bool = True) -> EvalMetric:
    """A copy that has counted the batches of all workers. A worker that takes no part gets `metric` back."""
    if takes_part and not can_merge(metric):
        raise UnsupportedError(
            f"The metric {metric.name!r} defines its own get(), so it is unknown how to join the workers' counts. "
            "Sum them with mx.distributed.allreduce."
        )
    leaves = _leaves(metric)
    counts = [{name: getattr(leaf, name, None) for name in ("name", *_SUMS, *_SUMMARIES)} for leaf in leaves]
    gathered = [x for x in world().gather("the merging of a metric", counts if takes_part else None) if x is not None]
    if not takes_part:
        return metric
    names = {tuple(leaf["name"] for leaf in worker) for worker in gathered}
    if len(names) > 1:
        raise BadValueError(f"The workers must have the same metrics, but they have {sorted(names)}.")
    by_leaf = dict(zip(map(id, leaves), zip(*gathered, strict=True), strict=True))

    def rebuilt(original: EvalMetric) -> EvalMetric:
        result = copy.copy(original)
        if isinstance(result, CompositeEvalMetric):
            result.metrics = list(map(rebuilt, result.metrics))
        else:
            _take(result, by_leaf[id(original)])
        return result

    return rebuilt(metric)


def _take(metric: EvalMetric, workers: Sequence[_Counts]) -> None:
    for name in _SUMS:
        setattr(metric, name, sum(counts[name] or 0 for counts in workers))
    if isinstance(metric, _SummaryMetric) and metric.average == "micro":
        for name in _SUMMARIES:
            summaries = (counts[name] for counts in workers if counts[name] is not None)
            setattr(metric, name, functools.reduce(metric._joined, summaries, None))
        metric._count_summaries()
