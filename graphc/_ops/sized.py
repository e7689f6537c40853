"""Operators whose output's size depends on the values of their inputs.

Such an operator sets `counted_axis` and defines `count`. Whoever runs it runs that count first, and then lowers it with
`context.count`. The count reaches a Program as the first extent of an empty tensor, so it can turn symbolic.
"""

from collections.abc import Callable, Sequence

import numpy as np

from graphc._ir import Routine, Value, indexing, prim
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, Types, axis_of, replaced
from graphc_runtime import Tensor
from graphc_runtime.extents import Extent


def carrier(count: int) -> Tensor:
    return Tensor(np.empty((count, 0), np.uint8))


def count_true(flags: Value) -> Value:
    return prim.reduce_sum(prim.cast(flags, prim.INDEX), range(flags.ndim))


def true_positions(flags: Value, count: Extent) -> Value:
    """Where a vector of booleans is true, given how often it is."""
    r = Routine("true positions")
    given, positions, found = r.input(flags), r.output([count], prim.INDEX), r.variable(0)
    with r.loop(flags.shape[0]) as i, r.when(given[i]):
        positions[found.get()] = i
        found.set(found.get() + 1)
    return r.results()[0]


class BooleanMask(Operator, name="_contrib_boolean_mask"):
    """The slices of `data` along `axis` at which the vector `index` is not zero.

    Their number is known only once `index` is, so shape inference leaves that extent open, and an executor's outputs
    are new arrays whenever it changes.
    """

    axis: int = 0

    inputs = ("data", "index")

    @property
    def counted_axis(self) -> int:
        return self.axis

    def infer_shapes(self, shapes: Shapes) -> None:
        (length,) = shapes.of_rank("index", 1)
        if (data := shapes["data"]) is not None:
            axis = axis_of(self.axis, len(data))
            shapes.require("index", (data[axis],), f"give one flag for each slice of data along axis {self.axis}")
            shapes["data"], shapes["output"] = replaced(data, axis, length), replaced(data, axis, UNKNOWN)

    def infer_types(self, types: Types) -> None:
        types.unify("data", "output")

    def count(self, data: Value, index: Value) -> Value:  # type: ignore[override]
        return count_true(prim.not_equal(index, 0))

    def lower(self, context: Lowering, data: Value, index: Value) -> Value:
        if context.count is None:
            raise OperatorError("its size depends on data, which is not supported here")
        return indexing.take(data, true_positions(prim.not_equal(index, 0), context.count), self.axis)


class _Phase(Operator):
    """One of the two ordinary operators that run such an operator at once."""

    def __init__(self, whole: Operator) -> None:
        self.whole = whole
        vars(self)["name"] = whole.name
        super().__init__()
        self._identity = type(self), whole

    def infer_shapes(self, shapes: Shapes) -> None:
        inputs = shapes.values[: self.whole.input_count]
        self.whole.infer_shapes(Shapes(self.whole.positions, [*inputs, *[None] * self.whole.output_count]))

    def infer_types(self, types: Types) -> None:
        inputs = types.values[: self.whole.input_count]
        self.whole.infer_allowed_types(Types(self.whole.positions, [*inputs, *[None] * self.whole.output_count]))


class _Counting(_Phase):
    def input_names(self) -> tuple[str, ...]:
        return self.whole.input_names()

    def lower(self, context: Lowering, *inputs: Value) -> Value:
        return prim.reshape(self.whole.count(*inputs), (1,))


class _Counted(_Phase):
    def input_names(self) -> tuple[str, ...]:
        return (*self.whole.input_names(), "count")

    def output_names(self) -> tuple[str, ...]:
        return self.whole.output_names()

    def lower(self, context: Lowering, *inputs: Value) -> list[Value]:
        context.count = inputs[-1].shape[0]
        return self.whole.lowered(context, inputs[:-1])


def resolved(
    operator: Operator, inputs: Sequence[Tensor], call: Callable[[Operator, Sequence[Tensor]], Sequence[Tensor]]
) -> tuple[Operator, Sequence[Tensor]]:
    """Run the count with `call`, and return an operator and inputs whose shapes decide those of the outputs."""
    (count,) = call(_Counting(operator), inputs)
    return _Counted(operator), [*inputs, carrier(count.array.item())]
