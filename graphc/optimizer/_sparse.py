"""Lazy updates, which change only the rows that a row-sparse gradient stores.

Those rows of the gradient, the weight and its state pass through small dense blocks that the rule's Program is bound
to. So an update costs by the stored rows, and compiles once for any number of them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from graphc.ndarray import NDArray
from graphc.ndarray.sparse._array import operand, read_rows, write_rows
from graphc.optimizer._program import BoundRules, Layout
from graphc_runtime import Tensor

_BLOCK_ELEMENTS = 1 << 14  # A few such blocks stay in the second-level cache.


def is_sparse(array: NDArray) -> bool:
    return array.stype != "default"


class LazyUpdate:
    def __init__(self, layout: Layout, arrays: Sequence[NDArray]) -> None:
        self.layout, self.shape = layout, arrays[0].shape
        rows, *rest = self.shape
        self._rows = max(1, min(rows, _BLOCK_ELEMENTS // max(1, math.prod(rest))))
        self._blocks = [Tensor.zeros((self._rows, *array.shape[1:]), array.dtype) for array in arrays]
        shapes = tuple(
            (self._rows, block.array[0].size) if len(shape) == 2 else (block.array.size,)
            for block, shape in zip(self._blocks, layout.shapes, strict=True)
        )
        self._rules = BoundRules([layout._replace(shapes=shapes)], [self._blocks])

    def run(self, arrays: Sequence[NDArray], settings: Mapping[str, float]) -> None:
        stored: Any = operand(arrays[0])
        for start in range(0, len(stored.indices), self._rows):
            rows = stored.indices[start : start + self._rows]
            grad, *parts = (block.array[: len(rows)] for block in self._blocks)
            grad[...] = stored.values[start : start + self._rows]
            for array, part in zip(arrays[1:], parts, strict=True):
                if is_sparse(array):
                    part[...] = read_rows(array, rows)._tensor.array
                else:
                    array._tensor.array.take(rows, 0, part, "clip")
            self._rules.run(settings)
            for array, part in zip(arrays[1:], parts, strict=True):
                if is_sparse(array):
                    write_rows(array, rows, NDArray(Tensor(part)))
                else:
                    _as_records(array._tensor.array)[rows] = _as_records(part)
                    array._tensor.touch()


def _as_records(array: Any) -> Any:
    """Each row as one element, which numpy moves several times as fast."""
    return array.reshape(len(array), -1).view(f"V{array[0].nbytes}")[:, 0]
