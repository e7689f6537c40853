"""Operators on a batch of sequences that are padded to one length."""

from typing import Annotated

from graphc._ir import Value, indexing, prim
from graphc._ops.attributes import Within
from graphc._ops.common import along, scalar
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, OperatorError, Shapes, Types, replaced

TimeAxis = Annotated[int, Within(0, 1)]


def infer_types_with_lengths(operator: Operator, types: Types) -> None:
    """Lengths may have any dtype, and by default have that of the other slots."""
    types.unify(*(slot for slot in operator.slots if slot != "sequence_length"))
    if "sequence_length" in types and types["sequence_length"] is None:
        types["sequence_length"] = types["data"]


def _steps_and_lengths(data: Value, lengths: Value, axis: int) -> tuple[Value, Value]:
    """Both broadcast against `data`, whose first two axes are time, at `axis`, and the batch."""
    steps = data.shape[axis]
    lengths = prim.maximum(prim.minimum(prim.cast(lengths, prim.INDEX), steps), 0)
    return along(prim.iota([steps], 0, prim.INDEX), axis, data.ndim), along(lengths, 1 - axis, data.ndim)


def within_lengths(data: Value, lengths: Value, axis: int) -> Value:
    step, length = _steps_and_lengths(data, lengths, axis)
    return step < length


class OnSequences(Operator):
    use_sequence_length: bool = False

    inputs = ("data", "sequence_length")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 1 + self.use_sequence_length]

    def infer_types(self, types: Types) -> None:
        infer_types_with_lengths(self, types)

    def infer_lengths(self, shapes: Shapes, axis: int) -> None:
        if (data := shapes["data"]) is None:
            return
        if len(data) < 2:
            raise OperatorError(f"data has shape {data}, but needs an axis for time and one for the batch")
        if self.use_sequence_length:
            shapes.require("sequence_length", (data[1 - axis],), "give one length for each sample, and check axis")
            shapes["data"] = replaced(data, 1 - axis, *shapes.of_rank("sequence_length", 1))


class SequenceMask(OnSequences, name="SequenceMask"):
    """Set the steps past each sample's length to `value`. Without `use_sequence_length`, there are none.

    Of the first two axes, `axis` is time and the other the batch.
    """

    value: float = 0.0
    axis: TimeAxis = 0

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        self.infer_lengths(shapes, self.axis)

    def lower(self, context: Lowering, data: Value, lengths: Value | None = None) -> Value:
        if lengths is None:
            return data
        return prim.select(within_lengths(data, lengths, self.axis), data, scalar(self.value, data.dtype))


class SequenceLast(OnSequences, name="SequenceLast"):
    """Each sample's last step, by its length if `use_sequence_length`. A length out of range is clipped.

    Of the first two axes, `axis` is time and the other the batch.
    """

    axis: TimeAxis = 0

    def infer_shapes(self, shapes: Shapes) -> None:
        if (output := shapes["output"]) is not None:
            shapes["data"] = (*output[: self.axis], UNKNOWN, *output[self.axis :])
        self.infer_lengths(shapes, self.axis)
        if (data := shapes["data"]) is not None:
            shapes["output"] = replaced(data, self.axis)

    def lower(self, context: Lowering, data: Value, lengths: Value | None = None) -> Value:
        shape, steps = replaced(data.shape, self.axis), data.shape[self.axis]
        if lengths is None:
            if steps < 1:
                raise OperatorError("data has no steps, so none is the last")
            return prim.reshape(prim.slice_axis(data, self.axis, steps - 1, steps), shape)
        last = prim.broadcast_to(
            _steps_and_lengths(data, lengths, self.axis)[1] - 1, replaced(data.shape, self.axis, 1)
        )
        return prim.reshape(indexing.take_along(data, last, self.axis), shape)


class SequenceReverse(OnSequences, name="SequenceReverse"):
    """Reverse each sample in time. With `use_sequence_length`, the steps past its length stay where they are.

    Of the first two axes, `axis` is time and the other the batch.
    """

    axis: TimeAxis = 0

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        self.infer_lengths(shapes, self.axis)

    def lower(self, context: Lowering, data: Value, lengths: Value | None = None) -> Value:
        if lengths is None:
            starts = replaced([0 * n for n in data.shape], self.axis, data.shape[self.axis] - 1)
            return prim.slice(data, starts, data.shape, replaced([1] * data.ndim, self.axis, -1))
        step, length = _steps_and_lengths(data, lengths, self.axis)
        source = prim.broadcast_to(prim.select(step < length, length - 1 - step, step), data.shape)

        def reverse(x: Value) -> Value:
            # It is its own inverse, so the gradient needs no scatter.
            return prim.with_gradient(indexing.take_along(x, source, self.axis), [x], lambda grad, _: [reverse(grad)])

        return reverse(data)
