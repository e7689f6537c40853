"""Where each gate's weights lie in the one vector that the `RNN` operator takes."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from graphc._exceptions import BadValueError

GATES = {"rnn_relu": ("",), "rnn_tanh": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}


class Packing(NamedTuple):
    mode: str
    hidden: int
    layers: int
    bidirectional: bool

    @property
    def gates(self) -> tuple[str, ...]:
        if self.mode not in GATES:
            raise BadValueError(f"mode is {self.mode!r}; use one of {', '.join(map(repr, GATES))}.")
        return GATES[self.mode]

    @property
    def directions(self) -> str:
        return "lr" if self.bidirectional else "l"

    def shapes(self, inputs: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each part's name, such as "l0_i2h_f_weight", and its shape, in the vector's order."""
        choices = ("weight", "bias"), range(self.layers), self.directions, ("i2h", "h2h"), self.gates
        for kind, layer, direction, source, gate in itertools.product(*choices):
            columns = self.hidden if source == "h2h" else self.hidden * len(self.directions) if layer else inputs
            shape = (self.hidden, columns) if kind == "weight" else (self.hidden,)
            yield f"{direction}{layer}_{source}{gate}_{kind}", shape

    def size(self, inputs: int) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes(inputs))

    def parts(self, size: int) -> Iterator[tuple[str, slice, tuple[int, ...]]]:
        """The name, place and shape of each part of a vector of `size` elements."""
        inputs, rest = divmod(size - self.size(0), self.size(1) - self.size(0))
        if inputs < 1 or rest:
            raise BadValueError(f"A vector of {size} elements does not hold the parameters of {self}.")
        start = 0
        for name, shape in self.shapes(inputs):
            end = start + math.prod(shape)
            yield name, slice(start, end), shape
            start = end
