"""The relatives of softmax."""

from typing import Literal

import numpy as np

from graphc._ir import Value, composites, indexing, prim
from graphc._ops.activations import _Normalized
from graphc._ops.common import positions_in, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import OperatorError, Shapes


class Softmin(_Normalized, name="softmin"):
    """The `softmax` of `-data`."""

    def check(self) -> None:
        if self.use_length:
            raise OperatorError("it takes no length input; use softmax(-data, length, use_length=True)")

    def lower(self, context: Lowering, data: Value) -> Value:
        return self.normalize(lambda x, axes: composites.softmax(-x, axes), data, None)


class SoftmaxActivation(Operator, name="SoftmaxActivation"):
    """A `softmax` along the last axis ("instance") or along axis 1 ("channel")."""

    mode: Literal["channel", "instance"] = "instance"

    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify()
        if self.mode == "channel" and (data := shapes["data"]) is not None:
            shapes.of_rank("data", max(len(data), 3), "or more in the mode 'channel'")

    def lower(self, context: Lowering, data: Value) -> Value:
        axes = [1 if self.mode == "channel" else -1]
        return prim.cast(composites.softmax(widened(data), axes), data.dtype)


class SoftmaxCrossEntropy(Operator, name="softmax_cross_entropy"):
    """The sum over the batch of `-log_softmax(data)` at each sample's class in `label`, of shape (1,).

    `data` is (batch, classes). A class out of range is clipped.
    """

    inputs = ("data", "label")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.require("label", shapes.of_rank("data", 2, "(batch, classes)")[:1], "give one class for each sample")
        shapes["output"] = (1,)

    def lower(self, context: Lowering, data: Value, label: Value) -> Value:
        logs = composites.log_softmax(widened(data), [1])
        classes = prim.reshape(prim.cast(label, np.int32), (data.shape[0], 1))
        classes = prim.maximum(prim.minimum(classes, data.shape[1] - 1), 0)
        total = prim.reshape(-prim.reduce_sum(indexing.take_along(logs, classes, 1), [0, 1]), (1,))

        # Derived, the gradient would scatter into a tensor of zeros first.
        def gradient(head: Value, _: Value) -> list[Value]:
            hit = prim.cast(prim.equal(positions_in(logs, [1]), classes), logs.dtype)
            return [prim.cast((prim.exp(logs) - hit) * widened(head), data.dtype)]

        return prim.with_gradient(prim.cast(total, data.dtype), [data], gradient)
