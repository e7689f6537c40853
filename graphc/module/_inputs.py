"""Checking the names, shapes and batches that a Module is given."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

from graphc._exceptions import BadValueError
from graphc.io import DataBatch, DataDesc
from graphc.module._base import Descriptions
from graphc.module._group import batch_axis, describe, merged
from graphc.ndarray import NDArray

GradRequests: TypeAlias = str | Sequence[str] | Mapping[str, str]


def checked_names(arguments: list[str], what: str, names: Sequence[str] | None, required: bool = True) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{what} takes a list of names; write {what}=[{names!r}].")
    if unknown := [name for name in names or () if name not in arguments]:
        likely = [name for name in arguments if not name.endswith(("_weight", "_bias", "_gamma", "_beta"))]
        choices = arguments if what == "fixed_param_names" else likely
        message = f"{what} has {unknown}, which the symbol does not take; choose from {choices}."
        if required:
            raise BadValueError(message)
        warnings.warn(message, stacklevel=3)
    return list(names or ())


def checked_inputs(
    data_shapes: Sequence[Any], label_shapes: Descriptions, data_names: list[str], needed_labels: list[str]
) -> tuple[list[DataDesc], list[DataDesc]]:
    data, labels = describe(data_shapes), describe(label_shapes or ())
    data_given, labels_given = [desc.name for desc in data], [desc.name for desc in labels]
    if sorted(data_given) != sorted(data_names):
        raise BadValueError(
            f"The data is named {data_given}, but the module's data_names are {data_names}. "
            "Change data_names, or the iterator's data_name."
        )
    if labels and not set(needed_labels) <= set(labels_given):
        raise BadValueError(
            f"The labels are named {labels_given}, but the symbol needs {needed_labels}. "
            "Change the iterator's label_name, or the name in the symbol."
        )
    return data, labels


def grad_requests(arguments: list[str], learning: Collection[str], grad_req: GradRequests) -> dict[str, str]:
    """A request for each argument. One request for all applies to those that are `learning`."""
    default = grad_req if isinstance(grad_req, str) else "write"
    requests = {name: default if name in learning else "null" for name in arguments}
    if isinstance(grad_req, Mapping):
        if unknown := sorted(grad_req.keys() - requests.keys()):
            raise BadValueError(f"grad_req names {unknown}, which are not among the arguments {arguments}.")
        requests.update(grad_req)
    elif not isinstance(grad_req, str):
        if len(grad_req) != len(requests):
            raise BadValueError(f"grad_req has {len(grad_req)} entries, but the arguments are {arguments}.")
        requests = dict(zip(requests, grad_req, strict=True))
    return requests


def joined(batches: Sequence[DataBatch], data_descs: Sequence[DataDesc], label_descs: Sequence[DataDesc]) -> DataBatch:
    """One batch from those for each context, which `forward` cuts up again."""
    data, labels = (
        [merged(parts, batch_axis(desc)) for desc, parts in zip(descs, zip(*lists, strict=True), strict=False)]
        for descs, lists in (
            (data_descs, [batch.data or () for batch in batches]),
            (label_descs, [batch.label or () for batch in batches]),
        )
    )
    return DataBatch(data, labels)


def resized(
    data: Sequence[NDArray], labels: Sequence[NDArray], data_descs: Sequence[DataDesc], label_descs: Sequence[DataDesc]
) -> tuple[list[DataDesc], list[DataDesc]]:
    """The descriptions, with the shapes of a batch's arrays."""
    if len(data) != len(data_descs) or len(labels) not in (0, len(label_descs)):
        raise BadValueError(
            f"The batch has {len(data)} data and {len(labels)} label arrays, but the module takes "
            f"{[desc.name for desc in data_descs]} and {[desc.name for desc in label_descs]}."
        )
    return described(data_descs, data), described(label_descs, labels)


def described(descs: Sequence[DataDesc] | None, arrays: Sequence[NDArray] | None) -> list[DataDesc]:
    return [DataDesc(d.name, x.shape, d.dtype, d.layout) for d, x in zip(descs or (), arrays or (), strict=False)]
