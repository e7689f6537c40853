"""Operators that choose elements by their values. The sizes of most results depend on the data."""

from graphc._ir import Value, control, indexing, prim
from graphc._ops.layout import stacked
from graphc._ops.onnx.base import OnnxNode, onnx_operator
from graphc._ops.onnx.checks import require_kind, single, sizes
from graphc._ops.onnx.indexing import positions
from graphc._ops.sized import count_true, true_positions
from graphc._ops.slots import replaced
from graphc._ops.sorting import argsort, cumsum, top_k_indices
from graphc_runtime.extents import product


def _where_true(node: OnnxNode, flags: Value) -> Value:
    return true_positions(prim.reshape(flags, [flags.size]), node.count(count_true(flags)))


def _with_axis(node: OnnxNode, x: Value) -> tuple[Value, int]:
    """Without an axis, the tensor is flattened."""
    return (x, node.axis(node["axis"], x.ndim)) if "axis" in node else (prim.reshape(x, [x.size]), 0)


@onnx_operator("TopK")
def top_k(node: OnnxNode, x: Value, k: Value | None = None) -> list[Value]:
    require_kind(node, "fiu", x)
    node.ignore("sorted")  # Unsorted means any order.
    axis = node.axis(node["axis"], x.ndim)
    (count,) = sizes(node, "k", prim.constant(node["k"]) if k is None else single(node, "k", k))
    if count > x.shape[axis]:
        raise node.error(f"k is {count}, but axis {axis} has only {x.shape[axis]} elements")
    indices = top_k_indices(x, count, axis, descending=bool(node.get("largest", 1)))
    return [indexing.take_along(x, indices, axis), indices]


@onnx_operator("NonZero")
def non_zero(node: OnnxNode, x: Value) -> Value:
    flat = _where_true(node, prim.not_equal(x, 0))
    if not x.ndim:
        return prim.full((0, flat.size), 0, prim.INDEX)
    return stacked([prim.remainder(flat / product(x.shape[axis + 1 :]), n) for axis, n in enumerate(x.shape)], 0)


@onnx_operator("Compress")
def compress(node: OnnxNode, x: Value, condition: Value) -> Value:
    require_kind(node, "b", condition)
    if condition.ndim != 1:
        raise node.error(f"the condition must be a vector, but has the shape {condition.shape}")
    x, axis = _with_axis(node, x)
    chosen = _where_true(node, condition)
    if condition.size > x.shape[axis]:
        chosen = positions(node, chosen, x.shape[axis])
    return indexing.take(x, chosen, axis)


def _order_of_columns(matrix: Value) -> Value:
    """Stable and lexicographic: sort by each row in turn, from the last to the first."""
    if matrix.shape[0] == 1:
        return argsort(prim.reshape(matrix, matrix.shape[1:]), 0)

    def by_row(_: Value, carries: list[Value], rows: list[Value]) -> control.Turn:
        (order,), (row,) = carries, rows
        return control.Turn([indexing.take(order, argsort(indexing.take(row, order, 0), 0), 0)])

    unsorted = prim.iota(matrix.shape[1:], 0, prim.INDEX)
    return control.loop(by_row, matrix.shape[0], [unsorted], [matrix], reverse=True).carries[0]


@onnx_operator("Unique")
def unique(node: OnnxNode, x: Value) -> list[Value]:
    x, axis = _with_axis(node, x)
    count, others = x.shape[axis], replaced(range(x.ndim), axis)
    moved = prim.transpose(prim.stop_gradient(x), [*others, axis])
    columns = prim.reshape(moved, (product(moved.shape[:-1]), count))
    order, place = _order_of_columns(columns), prim.iota([count], 0, prim.INDEX)

    here, before = (indexing.take(columns, indexing.take(order, at, 0), 1) for at in (place, place - 1))
    differs = prim.not_equal(here, before) & (prim.equal(here, here) | prim.equal(before, before))  # NaNs are one.
    begins_group = prim.reduce_max(differs, [0]) | prim.equal(place, 0)
    starts, group = _where_true(node, begins_group), cumsum(prim.cast(begins_group, prim.INDEX), 0) - 1
    firsts = indexing.take(order, starts, 0)
    inverse = indexing.scatter("set", prim.zeros_like(order), [order], group)
    counts = indexing.scatter("add", prim.zeros_like(starts), [group], prim.full([count], 1, prim.INDEX))
    if not node["sorted"]:
        arrival = argsort(firsts, 0)
        firsts, counts = (indexing.take(each, arrival, 0) for each in (firsts, counts))
        inverse = indexing.take(argsort(arrival, 0), inverse, 0)
    return [indexing.take(x, firsts, axis), firsts, inverse, counts]
