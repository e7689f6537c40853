"""Images that stay channels-last between eager calls, as they do inside a Program.

Only generated code and the interpreter see such memory. Whoever asks an array for its `_tensor` converts it for good.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeVar

import numpy as np

from graphc._ir import DType, Graph, Value, prim, topological_order
from graphc.ndarray._computation import Trace
from graphc_runtime import Tensor, placing, recycling
from graphc_runtime.tensor import Version

T = TypeVar("T")

_IMAGES = frozenset({"conv", "conv_input_grad", "pool", "unpool"})
_KEEPING_AXES = prim.ELEMENTWISE | {"slice", "embed", "concat", "stop_gradient", "with_gradient"}


def _inwards(ndim: int) -> tuple[int, ...]:
    return 0, *range(2, ndim), 1


def _outwards(ndim: int) -> tuple[int, ...]:
    return 0, ndim - 1, *range(1, ndim - 1)


def stored_shape(shape: Sequence[T]) -> tuple[T, ...]:
    return shape[0], *shape[2:], shape[1]


def logical_shape(shape: Sequence[T]) -> tuple[T, ...]:
    return shape[0], shape[-1], *shape[1:-1]


class ChannelsLast(Tensor):
    """Its `array` has the usual axes, and strides that put the second innermost."""

    __slots__ = ()

    def __init__(self, shape: tuple[int, ...], dtype: DType) -> None:
        self.array = recycling.empty(stored_shape(shape), dtype).transpose(_outwards(len(shape)))
        self.version = Version()


class Absent(Tensor):
    """Has the shape and dtype of a tensor that will not be read, and none of its memory."""

    __slots__ = ()

    def __init__(self, shape: tuple[int, ...], dtype: DType) -> None:
        self.array, self.version = np.broadcast_to(np.zeros((), dtype), shape), Version()


def row_major(tensor: Tensor) -> Tensor:
    return placing.copy_on(tensor, None) if type(tensor) is ChannelsLast else tensor


def image_outputs(trace: Trace, image_inputs: Collection[int]) -> list[int]:
    """The outputs that are computed channels-last, if these inputs are, and for which that is not C order anyway."""
    images = {trace.inputs[i] for i in image_inputs}
    for value in topological_order(trace.outputs):
        sources = value.inputs[:1] if value.op == "with_gradient" else value.inputs
        if value.op in _IMAGES or (value.op in _KEEPING_AXES and not images.isdisjoint(sources)):
            images.add(value)
    return [
        i for i, x in enumerate(trace.outputs) if x in images and x.shape[1] > 1 and x.size > x.shape[0] * x.shape[1]
    ]


def with_channels_last(graph: Graph, names: Collection[str]) -> Graph:
    """The graph whose inputs and destinations of these names have their `stored_shape`."""

    def read(value: Value, _: Value) -> Value:
        if value.op != "input" or value.attrs not in names:
            return value
        stored = prim.placeholder(value.attrs, stored_shape(value.shape), value.dtype)
        return prim.transpose(stored, _outwards(value.ndim))

    stages = {
        stage: {name: prim.transpose(x, _inwards(x.ndim)) if name in names else x for name, x in written.items()}
        for stage, written in graph.rewritten(read).stages.items()
    }
    return Graph(stages, graph.parameters)
