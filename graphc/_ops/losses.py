"""Loss heads: they output a prediction, and send back the gradient of a loss that they never compute.

A label is read only by the gradient, so an inference Program does not depend on it.
"""

from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np

from graphc._ir import Value, composites, prim
from graphc._ops.attributes import Within
from graphc._ops.common import positions_in, scalar, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dims, Shapes, complete, differ, product
from graphc_runtime import extents
from graphc_runtime.extents import Extent

Normalization: TypeAlias = Literal["batch", "null", "valid"]


def _fits(a: Dims, b: Dims) -> bool:
    return len(a) == len(b) and not any(map(differ, a, b))


def _count(chosen: Value, like: Value) -> Value:
    """How many elements are chosen, but at least 1, since it divides."""
    return prim.cast(prim.maximum(prim.reduce_sum(prim.cast(chosen, np.int32), range(chosen.ndim)), 1), like.dtype)


class LossHead(Operator):
    floats_only = True
    is_loss = True


class SoftmaxOutput(LossHead, name="SoftmaxOutput", aliases=("Softmax",)):
    """Output a softmax, and send back the gradient of its cross-entropy: `(output - one_hot(label)) * grad_scale`.

    The classes lie along axis 1 with `multi_output`, along the last axis with `preserve_shape`, and otherwise over all
    axes but the first. `label` holds class numbers. With `use_ignore`, those equal to `ignore_label` send no gradient.
    `normalization` divides by the number of labels ("batch"), by the number that are not `ignore_label` ("valid"), or
    by nothing ("null"), except that `multi_output` then still divides by the number of labels in one sample.
    `smooth_alpha` moves that share of the target to the other classes; as in MXNet, not with `multi_output`.

    A label of the data's own shape holds probabilities, and then only `grad_scale` applies. The head gradient is
    ignored, unless `out_grad` multiplies it in.
    """

    grad_scale: float = 1.0
    ignore_label: float = -1.0
    multi_output: bool = False
    use_ignore: bool = False
    preserve_shape: bool = False
    normalization: Normalization = "null"
    out_grad: bool = False
    smooth_alpha: Annotated[float, Within(0, 1)] = 0.0

    inputs = ("data", "label")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        data, label = shapes["data"], shapes["label"]
        if not data:
            return
        if self.multi_output:
            shapes.of_rank("data", max(len(data), 2), "or more with multi_output")
            batch, _, *image = data
            forms = [(batch, product(image)), (batch, *image), (batch, 1, *image)]
        else:
            forms = [data[:-1] or data] if self.preserve_shape else [data[:-1] or data, data[:1]]
        form = next((form for form in (*forms, data) if label is not None and _fits(label, form)), forms[0])
        shapes.require("label", form, "give one class number for each prediction, or probabilities of the data's shape")

    def class_axes(self, rank: int) -> list[int]:
        if self.multi_output:
            return [1]
        return [rank - 1] if self.preserve_shape else list(range(1, rank))

    def lower(self, context: Lowering, data: Value, label: Value) -> Value:
        axes = self.class_axes(data.ndim)
        output = composites.softmax(widened(data), axes)

        def gradient(head: Value, _: Value) -> list[Value]:
            if _fits(label.shape, data.shape):
                grad = (output - widened(label)) * self.grad_scale
            else:
                grad = self._gradient_for_classes(output, prim.cast(label, np.int32), axes)
            grad = prim.cast(grad, data.dtype)
            return [grad * head if self.out_grad else grad]

        return prim.with_gradient(prim.cast(output, data.dtype), [data], gradient)

    def _gradient_for_classes(self, output: Value, label: Value, axes: list[int]) -> Value:
        rows = [1 if axis in axes else n for axis, n in enumerate(output.shape)]
        # Given (batch, a, b) data, MXNet wants a (batch, a) label, and reads only its first `batch` numbers.
        classes = prim.reshape(prim.slice_axis(prim.reshape(label, [label.size]), 0, 0, extents.product(rows)), rows)
        hit = prim.equal(positions_in(output, axes), classes)
        if self.smooth_alpha and not self.multi_output:
            others = prim.full((), extents.product(output.shape[axis] for axis in axes) - 1, output.dtype)
            grad = output - prim.select(hit, 1 - self.smooth_alpha, self.smooth_alpha / others)
        else:
            grad = output - prim.cast(hit, output.dtype)
        ignored = scalar(self.ignore_label, label.dtype)
        if self.use_ignore:
            grad = prim.select(prim.equal(classes, ignored), 0, grad)
        divisor: Value | Extent
        if self.normalization == "valid":
            divisor = _count(prim.not_equal(label, ignored), output)
        elif self.normalization == "batch":
            divisor = label.size
        else:
            divisor = extents.product(rows[1:]) if self.multi_output else 1
        return grad * (prim.constant(self.grad_scale, output.dtype) / divisor)


class RegressionOutput(LossHead):
    grad_scale: float = 1.0

    inputs = ("data", "label")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        data, label = shapes["data"], shapes["label"]
        if not data:
            return
        if label is None:
            shapes["label"] = data[:1] if data[1:] == (1,) else data
        elif not label or differ(label[0], data[0]) or differ(product(label[1:]), product(data[1:])):
            shapes.require("label", data, "give one target for each prediction")
        elif not complete(label):
            shapes["label"] = data if len(label) == len(data) else (data[0], *label[1:])

    def predict(self, data: Value) -> Value:
        return data

    def slope(self, error: Value) -> Value:
        return error

    def lower(self, context: Lowering, data: Value, label: Value) -> Value:
        def gradient(_: Value, output: Value) -> list[Value]:
            slope = self.slope(widened(output) - widened(prim.reshape(label, data.shape)))
            scale = prim.constant(self.grad_scale, slope.dtype) / extents.product(data.shape[1:])
            return [prim.cast(slope * scale, data.dtype)]

        return prim.with_gradient(self.predict(data), [data], gradient)


class LinearRegressionOutput(RegressionOutput, name="LinearRegressionOutput"):
    """Output `data`, and send back `(data - label) * grad_scale`, divided by the size of one sample."""


class LogisticRegressionOutput(RegressionOutput, name="LogisticRegressionOutput"):
    """Output `sigmoid(data)`, and send back `(output - label) * grad_scale`, divided by the size of one sample."""

    def predict(self, data: Value) -> Value:
        return composites.sigmoid(data)


class MAERegressionOutput(RegressionOutput, name="MAERegressionOutput"):
    """Output `data`, and send back `grad_scale` over the size of one sample, negated unless `data > label`."""

    def slope(self, error: Value) -> Value:
        return prim.select(error > 0, prim.constant(1, error.dtype), prim.select(error <= 0, -1, error))


class SVMOutput(LossHead, name="SVMOutput"):
    """Output `data`, and send back the gradient of a one-against-all hinge loss, times `regularization_coefficient`.

    The classes lie along the last axis. A sample's score for its class in `label` should be above `margin`, and its
    other scores below `-margin`. The loss is the sum of the squares of the shortfalls, or with `use_linear`
    their plain sum.
    """

    margin: float = 1.0
    regularization_coefficient: float = 1.0
    use_linear: bool = False

    inputs = ("data", "label")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        if data := shapes["data"]:
            samples = shapes.of_rank("data", max(len(data), 2), "or more (batch, classes)")[:-1]
            shapes.require("label", samples, "give one class number for each sample")

    def lower(self, context: Lowering, data: Value, label: Value) -> Value:
        def gradient(*_: Value) -> list[Value]:
            scores, classes = widened(data), prim.reshape(prim.cast(label, np.int32), (*label.shape, 1))
            hit = prim.equal(prim.iota(data.shape, -1), classes)
            side = prim.select(hit, prim.constant(1, scores.dtype), -1)
            shortfall = self.margin - side * scores
            slope = prim.select(shortfall > 0, -side if self.use_linear else -2 * side * shortfall, 0)
            return [prim.cast(slope * self.regularization_coefficient, data.dtype)]

        return prim.with_gradient(data, [data], gradient)


class IdentityAttachKLSparseReg(Operator, name="IdentityAttachKLSparseReg"):
    """Output `data`, the (batch, units) result of a sigmoid, and add a push towards sparseness to its gradient.

    Training keeps a moving average of each unit in `moving_avg`, with `momentum`. The push is `penalty` times the
    slope of the Kullback-Leibler divergence of that average from `sparseness_target`.
    """

    sparseness_target: Annotated[float, Within(0, 1)] = 0.1
    penalty: float = 0.001
    momentum: Annotated[float, Within(0, 1)] = 0.9

    inputs = ("data", "moving_avg")
    auxiliary = ("moving_avg",)
    initializers: ClassVar = {"moving_avg": '["zero", {}]'}
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("data", "output")
        shapes["moving_avg"] = shapes.of_rank("data", 2, "(batch, units)")[1:]

    def lower(self, context: Lowering, data: Value, moving_avg: Value) -> Value:
        average = widened(moving_avg) * self.momentum + prim.reduce_mean(widened(data), [0]) * (1 - self.momentum)
        if context.is_train:
            context.update(moving_avg, prim.cast(average, moving_avg.dtype))
        push = ((1 - self.sparseness_target) / (1 - average) - self.sparseness_target / average) * self.penalty
        return prim.with_gradient(data, [data], lambda grad, _: [grad + prim.cast(push, data.dtype)])


class MakeLoss(LossHead, name="MakeLoss"):
    """Output `data` and treat it as the loss: each element's gradient is `grad_scale`, whatever the head gradient.

    `normalization` divides that by the number of elements above `valid_thresh` ("valid"), or by the product of all
    extents but the last ("batch"), which is the batch size only for 2-d data.
    """

    grad_scale: float = 1.0
    valid_thresh: float = 0.0
    normalization: Normalization = "null"

    def lower(self, context: Lowering, data: Value) -> Value:
        def gradient(*_: Value) -> list[Value]:
            scale = prim.constant(self.grad_scale, widened(data).dtype)
            if self.normalization == "valid":
                scale = scale / _count(data > self.valid_thresh, scale)
            elif self.normalization == "batch":
                scale = scale / extents.product(data.shape[:-1])
            return [prim.cast(scale, data.dtype)]

        return prim.with_gradient(data, [data], gradient)


class PlainLoss(Operator, name="make_loss"):
    """Output `data` and treat it as the loss: each element's gradient is 1, whatever the head gradient."""

    is_loss = True

    def output_names(self) -> tuple[str, ...]:
        return ("loss",)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.with_gradient(data, [data], lambda *_: [prim.constant(1, data.dtype)])
