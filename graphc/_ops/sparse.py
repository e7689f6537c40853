"""The operators that exist for sparse arrays. In a graph they mean what they would on the dense equivalents."""

from graphc._ir import Value, composites, indexing, prim
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Shapes, Types, axis_of, replaced

_SHARED_NAMES = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput abs
    adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div broadcast_minus
    broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add
    elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss
    mean negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice sqrt square
    stop_gradient sum tan tanh trunc where zeros_like
"""
SPARSE_OPERATORS = {name: name for name in _SHARED_NAMES.split()} | {
    name: f"_sparse_{name}" for name in ("adagrad_update", "retain")
}
"""The functions of `mx.nd.sparse` and `mx.sym.sparse`, with the spelling of each in the registry."""


class Retain(Operator, name="_sparse_retain"):
    """`data` with zeros in all rows but those in the vector `indices`. An index out of range keeps nothing."""

    inputs = ("data", "indices")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.of_rank("indices", 1)
        shapes.unify("data", "output")

    def infer_types(self, types: Types) -> None:
        types.unify("data", "output")
        if types["indices"] is None:
            types["indices"] = prim.INDEX

    def lower(self, context: Lowering, data: Value, indices: Value) -> Value:
        rows = data.shape[0]
        # Indices are clipped, so those out of range land in a spare place at either end.
        places = composites.clip(prim.cast(indices, prim.INDEX), -1, 2**62) + 1
        marks = indexing.scatter("set", prim.full([rows + 2], 0, "int32"), [places], prim.constant(1, "int32"))
        kept = prim.reshape(prim.slice_axis(marks, 0, 1, rows + 1), [rows, *[1] * (data.ndim - 1)])
        return prim.select(kept > 0, data, 0)


class CountStored(Operator, name="_contrib_getnnz"):
    """How many entries a csr array stores, in all or along `axis`, as int64. Of other arrays, how many are not 0."""

    axis: int | None = None

    def infer_shapes(self, shapes: Shapes) -> None:
        if self.axis is None:
            shapes["output"] = (1,)
        elif (data := shapes["data"]) is not None:
            shapes["output"] = replaced(data, axis_of(self.axis, len(data))) or (1,)

    def infer_types(self, types: Types) -> None:
        types["output"] = prim.INDEX

    def lower(self, context: Lowering, data: Value) -> Value:
        axes = range(data.ndim) if self.axis is None else [self.axis]
        counts = prim.reduce_sum(prim.cast(prim.not_equal(data, 0), prim.INDEX), axes)
        return prim.reshape(counts, self.output_shape(data))


class EntryProduct(Operator):
    """The product of a matrix, given by its entries, with a dense one. Every sparse product comes down to this.

    `frame` has no elements, and as many rows as the result. That lets their number turn symbolic.
    """

    name = "dot"
    inputs = ("values", "rows", "columns", "dense", "frame")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes["output"] = (shapes.of_rank("frame", 2)[0], shapes.of_rank("dense", 2)[1])

    def infer_types(self, types: Types) -> None:
        types.unify("values", "dense", "output")

    def lower(self, context: Lowering, values: Value, rows: Value, columns: Value, dense: Value, frame: Value) -> Value:
        wide = "float32" if dense.dtype == "float16" else dense.dtype
        count, width = values.shape[0], dense.shape[1]
        terms = prim.cast(indexing.take(dense, prim.reshape(columns, [count]), 0), wide)
        terms = terms * prim.reshape(prim.cast(values, wide), [count, 1])
        places = [prim.reshape(rows, [count, 1]), prim.iota([count, width], 1, prim.INDEX)]
        sums = indexing.scatter("add", prim.full([frame.shape[0], width], 0, wide), places, terms)
        return prim.cast(sums, dense.dtype)
