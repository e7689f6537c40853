"""Updates that involve sparse arrays.

A lazy update copies the gradient's rows, and the same rows of the weight and its state, through a small dense block
that the rule's Program is bound to. So it costs by the stored rows, and compiles once for any number of them.
"""

from collections.abc import Mapping, Sequence

from graphc.ndarray import NDArray
from graphc.optimizer._program import Layout

_BLOCK_ELEMENTS = 1 << 14  # A few such blocks stay in the second-level cache.


def is_sparse(array: NDArray) -> bool:
    return array.stype != "default"


class SparseUpdate:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def run(self, arrays: Sequence[NDArray], settings: Mapping[str, float], lazy: bool) -> None:
        raise NotImplementedError
