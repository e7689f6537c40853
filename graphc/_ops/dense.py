"""Matrix products."""

from typing import Annotated, Literal

from graphc._ir import Value, prim
from graphc._ops.attributes import Count, Within
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import UNKNOWN, Dims, OperatorError, Shapes, differ, product
from graphc_runtime import extents


def _as_matrix(x: Value, row_axes: int) -> Value:
    return prim.reshape(x, (extents.product(x.shape[:row_axes]), extents.product(x.shape[row_axes:])))


class FullyConnected(Operator, name="FullyConnected"):
    """`data @ weight.T + bias`, where `weight` is (num_hidden, features).

    With `flatten`, all axes after the first are features and the output is (batch, num_hidden). Without it only the
    last axis is, and the others are kept.
    """

    num_hidden: Count
    no_bias: bool = False
    flatten: bool = True

    inputs = ("data", "weight", "bias")
    learned = ("weight", "bias")
    floats_only = True

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_bias else self.inputs

    def infer_shapes(self, shapes: Shapes) -> None:
        data, output = shapes["data"], shapes["output"]
        if data is None and output is not None and not self.flatten:
            data = (UNKNOWN,) * len(output)
        if data is None:
            return
        if not data:
            raise OperatorError("data is a scalar; reshape it to (1, 1)")
        rows = 1 if self.flatten else len(data) - 1
        fix = "it is (num_hidden, features), so change num_hidden, or the size of the data that reaches this layer"
        shapes.require("weight", (self.num_hidden, product(data[rows:])), fix)
        if not self.no_bias:
            shapes.require("bias", (self.num_hidden,), "give it num_hidden elements")
        shapes["output"] = (*data[:rows], self.num_hidden)
        features = shapes.of_rank("weight", 2)[1:] if len(data) == rows + 1 else data[rows:]
        shapes["data"] = (*shapes.of_rank("output", rows + 1)[:-1], *features)

    def lower(self, context: Lowering, data: Value, weight: Value, bias: Value | None = None) -> Value:
        rows = 1 if self.flatten else data.ndim - 1
        result = prim.matmul(_as_matrix(data, rows), prim.swap_last_axes(weight))
        return prim.reshape(result if bias is None else result + bias, (*data.shape[:rows], self.num_hidden))


class Dot(Operator, name="dot"):
    """Sum products over the last axis of `lhs` and the first of `rhs`; for matrices, their product.

    `transpose_a` takes the first axis of `lhs` instead, and `transpose_b` the last of `rhs`. Two vectors give shape
    (1,). `forward_stype` is the storage type of an array's result.
    """

    transpose_a: bool = False
    transpose_b: bool = False
    forward_stype: Literal["csr", "default", "row_sparse"] | None = None

    inputs = ("lhs", "rhs")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        lhs, rhs = shapes["lhs"], shapes["rhs"]
        if lhs is None or rhs is None:
            return
        if not lhs or not rhs:
            raise OperatorError("an input is a scalar; use broadcast_mul")
        left, rows = (lhs[0], lhs[1:]) if self.transpose_a else (lhs[-1], lhs[:-1])
        right, columns = (rhs[-1], rhs[:-1]) if self.transpose_b else (rhs[0], rhs[1:])
        if differ(left, right):
            raise OperatorError(
                f"it sums over an axis of {left} in lhs {lhs} and one of {right} in rhs {rhs}, which must be equal; "
                "check transpose_a and transpose_b"
            )
        shapes["output"] = (*rows, *columns) or (1,)

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        a = prim.swap_last_axes(_as_matrix(lhs, 1)) if self.transpose_a else _as_matrix(lhs, lhs.ndim - 1)
        b = prim.swap_last_axes(_as_matrix(rhs, rhs.ndim - 1)) if self.transpose_b else _as_matrix(rhs, 1)
        return prim.reshape(prim.matmul(a, b), self.output_shape(lhs, rhs))


def transposed_if(transpose: bool, x: Value) -> Value:
    return prim.swap_last_axes(x) if transpose else x


def product_shape(lhs: Dims, rhs: Dims, transpose_a: bool, transpose_b: bool) -> Dims:
    """The shape of the products of two stacks of matrices."""
    if len(lhs) != len(rhs) or len(lhs) < 2 or any(map(differ, lhs[:-2], rhs[:-2])):
        raise OperatorError(
            f"it multiplies stacks of matrices, whose other axes must be equal, but the inputs are {lhs} and {rhs}; "
            "reshape or broadcast one of them"
        )
    rows, left = lhs[:-3:-1] if transpose_a else lhs[-2:]
    right, columns = rhs[:-3:-1] if transpose_b else rhs[-2:]
    if differ(left, right):
        raise OperatorError(
            f"it sums over an axis of {left} in {lhs} and one of {right} in {rhs}, which must be equal; "
            "check transpose_a and transpose_b"
        )
    return (*(b if a is UNKNOWN else a for a, b in zip(lhs[:-2], rhs[:-2], strict=True)), rows, columns)


class BatchDot(Operator, name="batch_dot"):
    """Multiply the matrices in the last two axes, each transposed if asked. The other axes must be equal."""

    transpose_a: bool = False
    transpose_b: bool = False
    forward_stype: Literal["default"] | None = None

    inputs = ("lhs", "rhs")
    floats_only = True

    def infer_shapes(self, shapes: Shapes) -> None:
        if (lhs := shapes["lhs"]) is not None and (rhs := shapes["rhs"]) is not None:
            shapes["output"] = product_shape(lhs, rhs, self.transpose_a, self.transpose_b)

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        return prim.matmul(transposed_if(self.transpose_a, lhs), transposed_if(self.transpose_b, rhs))


class KhatriRao(Operator, name="khatri_rao"):
    """The Kronecker product of matrices, column by column. All have the same number of columns."""

    num_args: Annotated[int, Within(1, MOST_SLOTS)]

    inputs = ("args",)
    variadic = True

    def infer_shapes(self, shapes: Shapes) -> None:
        slots = self.input_names()
        columns = shapes.of_rank("output", 2)[1]
        for slot in slots:
            shapes.require(slot, (shapes.of_rank(slot, 2)[0], columns), "all inputs need the same number of columns")
            columns = shapes.of_rank(slot, 2)[1]
        shapes["output"] = (product(shapes.of_rank(slot, 2)[0] for slot in slots), columns)

    def lower(self, context: Lowering, result: Value, *others: Value) -> Value:
        for matrix in others:
            rows, columns = result.shape
            pairs = prim.reshape(result, (rows, 1, columns)) * matrix
            result = prim.reshape(pairs, (rows * matrix.shape[0], columns))
        return result
