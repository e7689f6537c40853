"""Converters that users register. They see names and return ONNX's own NodeProtos, so none of our types leak out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True, kw_only=True)
class ExportNode:
    """What a converter is told of the layer that it converts."""

    name: str
    attrs: Mapping[str, str]
    """The layer's attributes, as text. Those of a CustomOp are the keywords of its `CustomOpProp`."""
    opset: int
    inputs: tuple[str, ...]
    """The tensors that the converter's nodes may read."""
    outputs: tuple[str, ...]
    """The tensors that they must write."""
    input_shapes: tuple[tuple[int | None, ...], ...]
    """An extent that varies is None."""
    input_dtypes: tuple[np.dtype[Any], ...]


Converter: TypeAlias = Callable[[ExportNode], "Sequence[onnx.NodeProto] | None"]
C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, tuple[Converter, Mapping[str, int]]] = {}


def register_converter(operator: str, *, domains: Mapping[str, int] | None = None) -> Callable[[C], C]:
    """Register how `operator` is exported: a CustomOp's `op_type`, or the name of any other operator.

    The decorated function takes an `ExportNode` and returns a list of `onnx.NodeProto`, or None to leave that layer to
    graphc. `domains` gives the version of each domain that it uses besides ONNX's own; the default is 1. A later
    registration replaces an earlier one.
    """
    if not isinstance(operator, str):
        raise TypeError('register_converter needs the name of an operator, as in @register_converter("my_op").')

    def register(converter: C) -> C:
        CONVERTERS[operator] = converter, dict(domains or {})
        return converter

    return register
