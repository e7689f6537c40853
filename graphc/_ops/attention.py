"""The pieces from which transformers are built."""

from typing import Literal

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import Count
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Dim, OperatorError, Shapes, axis_of, divides
from graphc_runtime.extents import Extent, product


def _over_root(x: Value, n: Extent) -> Value:
    """The factor is made in float32 at least, since `n` may not fit float16."""
    wide = widened(x)
    return prim.cast(wide * (1 / prim.sqrt(prim.full((), n, wide.dtype))), x.dtype)


class DivSqrtDim(Operator, name="_contrib_div_sqrt_dim"):
    """Divide by the square root of the last axis's extent."""

    floats_only = True

    def lower(self, context: Lowering, data: Value) -> Value:
        return _over_root(data, product(data.shape[-1:]))


class ArangeLike(Operator, name="_contrib_arange_like"):
    """Count from `start` by `step`, giving each number `repeat` times, in the shape and dtype of `data`.

    With `axis`, the output is a vector as long as that axis. `ctx` has no effect.
    """

    start: float = 0
    step: float = 1
    repeat: Count = 1
    ctx: str = ""
    axis: int | None = None

    def infer_shapes(self, shapes: Shapes) -> None:
        if self.axis is None:
            shapes.unify()
        elif (data := shapes["data"]) is not None:
            shapes["output"] = (data[axis_of(self.axis, len(data))],)

    def lower(self, context: Lowering, data: Value) -> Value:
        shape = self.output_shape(data)
        steps = prim.cast(prim.iota([product(shape)], 0, np.int64) / self.repeat, np.float64)
        return prim.reshape(prim.cast(self.start + steps * self.step, data.dtype), shape)


class _Interleaved(Operator):
    """Projections are (length, batch, heads * parts * width): each head's query, key and value lie side by side."""

    heads: Count

    floats_only = True

    def extents(self, shapes: Shapes, slot: str, parts: Literal[1, 2, 3]) -> tuple[Dim, Dim, Dim]:
        """The length, the batch and the width of one head."""
        length, batch, features = shapes.of_rank(slot, 3, "(length, batch, features)")
        if not divides(self.heads * parts, features):
            raise OperatorError(
                f"{slot} has {features} features, which do not split into {self.heads} heads of {parts} equal parts; "
                "correct heads or the projection's size"
            )
        return length, batch, features // (self.heads * parts)

    def part(self, projections: Value, index: int, parts: int) -> Value:
        """One of the interleaved parts, as (batch, heads, length, width)."""
        length, batch, features = projections.shape
        width = features // (self.heads * parts)
        by_head = prim.reshape(projections, (length, batch, self.heads, parts * width))
        return prim.transpose(prim.slice_axis(by_head, 3, index * width, (index + 1) * width), (1, 2, 0, 3))

    def scores(self, queries: Value, keys: Value) -> Value:
        # Scaling the queries first keeps float16 scores in range.
        scores = prim.matmul(_over_root(queries, queries.shape[3]), prim.swap_last_axes(keys))
        return prim.reshape(scores, (product(scores.shape[:2]), *scores.shape[2:]))

    def mixed(self, attention: Value, values: Value) -> Value:
        batch, heads, _, width = values.shape
        result = prim.matmul(prim.reshape(attention, (batch, heads, *attention.shape[1:])), values)
        return prim.reshape(prim.transpose(result, (2, 0, 1, 3)), (attention.shape[1], batch, heads * width))


class SelfAttentionScores(_Interleaved, name="_contrib_interleaved_matmul_selfatt_qk"):
    """Each head's `queries @ keys.T / sqrt(width)`, of shape (batch * heads, length, length).

    The input is (length, batch, heads * 3 * width), with a query, a key and a value for each head in turn.
    """

    inputs = ("queries_keys_values",)

    def infer_shapes(self, shapes: Shapes) -> None:
        length, batch, _ = self.extents(shapes, "queries_keys_values", 3)
        shapes["output"] = (batch * self.heads, length, length)

    def lower(self, context: Lowering, projections: Value) -> Value:
        return self.scores(self.part(projections, 0, 3), self.part(projections, 1, 3))


class SelfAttentionMix(_Interleaved, name="_contrib_interleaved_matmul_selfatt_valatt"):
    """Each head's `attention @ values`, of shape (length, batch, heads * width).

    `queries_keys_values` is as for `interleaved_matmul_selfatt_qk`, and `attention` has the shape of its output.
    """

    inputs = ("queries_keys_values", "attention")

    def infer_shapes(self, shapes: Shapes) -> None:
        length, batch, width = self.extents(shapes, "queries_keys_values", 3)
        shapes["attention"] = (batch * self.heads, length, length)
        shapes["output"] = (length, batch, self.heads * width)

    def lower(self, context: Lowering, projections: Value, attention: Value) -> Value:
        return self.mixed(attention, self.part(projections, 2, 3))


class CrossAttentionScores(_Interleaved, name="_contrib_interleaved_matmul_encdec_qk"):
    """Each head's `queries @ keys.T / sqrt(width)`, of shape (batch * heads, query length, key length).

    `queries` is (query length, batch, heads * width). `keys_values` is (key length, batch, heads * 2 * width), with a
    key and a value for each head in turn.
    """

    inputs = ("queries", "keys_values")

    def infer_shapes(self, shapes: Shapes) -> None:
        rows, batch, width = self.extents(shapes, "queries", 1)
        columns, _, _ = self.extents(shapes, "keys_values", 2)
        shapes["keys_values"] = (columns, batch, self.heads * 2 * width)
        shapes["output"] = (batch * self.heads, rows, columns)

    def lower(self, context: Lowering, queries: Value, keys_values: Value) -> Value:
        return self.scores(self.part(queries, 0, 1), self.part(keys_values, 0, 2))


class CrossAttentionMix(_Interleaved, name="_contrib_interleaved_matmul_encdec_valatt"):
    """Each head's `attention @ values`, of shape (query length, batch, heads * width).

    `keys_values` is as for `interleaved_matmul_encdec_qk`, and `attention` has the shape of its output.
    """

    inputs = ("keys_values", "attention")

    def infer_shapes(self, shapes: Shapes) -> None:
        columns, batch, width = self.extents(shapes, "keys_values", 2)
        rows = shapes.of_rank("attention", 3, "(batch * heads, query length, key length)")[1]
        shapes["attention"] = (batch * self.heads, rows, columns)
        shapes["output"] = (rows, batch, self.heads * width)

    def lower(self, context: Lowering, keys_values: Value, attention: Value) -> Value:
        return self.mixed(attention, self.part(keys_values, 1, 2))
