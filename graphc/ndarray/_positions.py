"""Reading and writing elements by their flat positions, which any index comes down to."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as Array

from graphc._ir import Value, indexing, prim
from graphc.ndarray._computation import Computation, Trace
from graphc_runtime import Tensor


class Picked(Computation):
    """The elements at flat positions."""

    name = "indexing"

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        x, *terms = inputs
        return Trace(inputs, [indexing.gather(prim.reshape(x, [x.size]), [_positions(terms)])], {})


class Placed(Computation):
    """An array with values, which broadcast, written at flat positions."""

    name = "assignment"

    def trace(self, inputs: Sequence[Value], wanted: Sequence[int] = ()) -> Trace:
        x, *terms, values = inputs
        positions = _positions(terms)
        updates = prim.broadcast_to(prim.cast(values, x.dtype), positions.shape)
        flat = indexing.scatter("set", prim.reshape(x, [x.size]), [positions], updates)
        return Trace(inputs, [prim.reshape(flat, x.shape)], {})


def _positions(terms: Sequence[Value]) -> Value:
    """Positions come as one tensor, or as a vector for each axis, to be added."""
    if len(terms) == 1:
        return terms[0]
    shape = [term.shape[0] for term in terms]
    columns = (prim.reshape(term, [*term.shape, *[1] * (len(terms) - 1 - axis)]) for axis, term in enumerate(terms))
    return functools.reduce(operator.add, (prim.broadcast_to(column, shape) for column in columns))


PICKED, PLACED = Picked(), Placed()


def flat_positions(whole: tuple[int, ...], key: Any, shape: tuple[int, ...]) -> Tensor:
    """Of each element that `key` selects. It costs by their number, not by the array's size."""
    positions: Array[np.int64] = np.zeros(shape, np.int64)
    for axis, line in enumerate(np.indices(whole, np.int64, sparse=True)):
        positions += np.broadcast_to(line * math.prod(whole[axis + 1 :]), whole)[key]
    return Tensor(positions)
