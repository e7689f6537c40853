"""The single Program that applies update rules to any number of weights.

Settings reach it through one small table with a row for each weight, so changing them compiles nothing.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _seeds
from graphc._ir import DType, Graph, Value, prim
from graphc._ops import RANDOM_KEY, Lowering, distributions
from graphc._ops.updates.rules import Rule
from graphc._program import BoundProgram, Program, compile_graph, instantiate
from graphc_runtime import Tensor


class Layout(NamedTuple):
    """One weight's rule and tensors: the gradient, the weight, perhaps its master copy, and its state."""

    rule: Rule
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[DType, ...]
    has_master: bool

    @property
    def working_dtype(self) -> DType:
        return np.promote_types(np.float32, self.dtypes[1])


class BoundRules:
    """Rules bound to tensors. A row of settings starts with "lr" and "wd", which `factors` multiplies."""

    def __init__(
        self, layouts: Sequence[Layout], tensors: Sequence[Sequence[Tensor]], device: int | None = None
    ) -> None:
        self.device = device
        self.layouts, self._tensors = tuple(layouts), [list(group) for group in tensors]
        self._instance: BoundProgram | None = None
        self._multipliers: Any = 1.0
        self._key = Tensor.zeros((2,), np.int64)

    def scale(self, multipliers: Sequence[tuple[float, float]]) -> None:
        """Set each weight's multipliers of the rate and of the decay."""
        self._multipliers = multipliers
        if self._instance is not None:
            self._factors[:, :2] = multipliers

    def rebind(self, position: int, tensors: Sequence[Tensor]) -> None:
        """Give one weight other tensors of the same layout."""
        for role, (tensor, shape) in enumerate(zip(tensors, self.layouts[position].shapes, strict=True)):
            if tensor is not self._tensors[position][role]:
                self._tensors[position][role] = tensor
                if self._instance is not None:
                    self._instance.rebind(f"{position}.{role}", tensor.reshaped(shape))

    def run(self, settings: Mapping[str, float], rows: Array[np.float64] | None = None) -> None:
        """All weights take the values of `settings`, or else each its own of `rows`."""
        instance = self._instance or self._instantiate(tuple(settings))
        np.multiply(self._factors, list(settings.values()) if rows is None else rows, self._table.array)
        self._table.version.count += 1
        if self._is_random:
            self._key.array[...] = _seeds.next_key()
            self._key.touch()
        instance.run("update")

    def _instantiate(self, names: tuple[str, ...]) -> BoundProgram:
        program = compile_rules(names, self.layouts, self.device)
        self._table = Tensor.zeros(*_table_type(names, self.layouts))
        self._factors = np.ones(self._table.array.shape)
        self._factors[:, :2] = self._multipliers
        tensors = {"settings": self._table, RANDOM_KEY: self._key}
        for position, (layout, group) in enumerate(zip(self.layouts, self._tensors, strict=True)):
            for role, (tensor, shape) in enumerate(zip(group, layout.shapes, strict=True)):
                tensors[f"{position}.{role}"] = tensor.reshaped(shape)
        self._is_random = RANDOM_KEY in program.inputs
        self._instance = instantiate(program, tensors, device=self.device)
        return self._instance


def _table_type(names: Sequence[str], layouts: Sequence[Layout]) -> tuple[tuple[int, int], DType]:
    return (len(layouts), len(names)), np.result_type(*{layout.working_dtype for layout in layouts})


@functools.lru_cache(maxsize=256)
def compile_rules(names: tuple[str, ...], layouts: tuple[Layout, ...], device: int | None) -> Program:
    table, context = prim.placeholder("settings", *_table_type(names, layouts)), Lowering(is_train=True)
    written: dict[str, Value] = {}
    for position, layout in enumerate(layouts):
        working = layout.working_dtype
        settings = {
            name: prim.cast(prim.reshape(prim.slice(table, [position, column], [1, 1]), ()), working)
            for column, name in enumerate(names)
        }
        keys = [f"{position}.{role}" for role in range(len(layout.dtypes))]
        given = [prim.placeholder(*spec) for spec in zip(keys, layout.shapes, layout.dtypes, strict=True)]
        written.update(zip(keys[1:], apply_rule(layout, given, settings, context), strict=True))
    return compile_graph(Graph({"update": written}), device)


def apply_rule(layout: Layout, given: Sequence[Value], settings: Mapping[str, Value], context: Lowering) -> list[Value]:
    """The new contents of all the layout's tensors but the gradient.

    A rule that is given the setting "deviation" also gets "noise": normal numbers with that deviation.
    """
    working = layout.working_dtype
    grad, *rest = (prim.cast(x, working) for x in given)
    if "deviation" in settings:
        noise = distributions.normal(context, grad.shape, working, prim.full((), 0, working), settings["deviation"])
        settings = {**settings, "noise": noise}
    weight, *state = rest[layout.has_master :]
    results = list(layout.rule(weight, grad, state, settings))
    if layout.has_master:
        results.insert(0, results[0])
    return list(map(prim.cast, results, layout.dtypes[1:]))
