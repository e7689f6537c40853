"""What each operator does with sparse inputs, at a cost that follows the stored entries.

A rule takes the operator and its inputs, as `Compressed` or numpy arrays. It returns None for storage types that it
does not serve, and the operator then runs on dense copies. numpy only finds positions here; operators do the maths.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray as Array

from graphc._ir import DType, Graph, Shape, prim
from graphc._ops import Lowering, Operator
from graphc._ops.sparse import EntryProduct
from graphc._program import ProgramFamily, instantiate
from graphc.ndarray import _compressed, _eager
from graphc.ndarray._compressed import CSR, DENSE, ROW_SPARSE, Compressed, Indices
from graphc.ndarray._dtypes import converted
from graphc_runtime import Tensor

Operand: TypeAlias = Compressed | Array[Any]
Rule: TypeAlias = Callable[..., Operand | None]

RULES: dict[str, Rule] = {}

_ENTRY_PRODUCT = EntryProduct()
_MOST_INTERPRETED_TERMS = 1 << 10
_MOST_COUNTED_ROWS = 32
"""For each entry. Up to this many, marking the rows that are reached is quicker than sorting."""
_VARYING = {(slot, 0): "entries" for slot in ("values", "rows", "columns")} | {(x, 0): x for x in ("dense", "frame")}


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def run(operator: Operator | str, *inputs: Array[Any]) -> Array[Any]:
    operator = _eager.plain(operator) if isinstance(operator, str) else operator
    return _eager.call(operator, [Tensor(np.require(each, requirements=["C", "A"])) for each in inputs])[0].array


def dense(x: Operand) -> Array[Any]:
    return x.dense() if isinstance(x, Compressed) else x


def stype_of(x: Operand) -> str:
    return x.stype if isinstance(x, Compressed) else DENSE


def stored_as(x: Operand, stype: str) -> Operand:
    return dense(x) if stype == DENSE else _compressed.convert(x, stype)


def copied(x: Operand, stype: str) -> Operand:
    if stype_of(x) != stype:
        return stored_as(x, stype)
    return x.with_values(x.values.copy()) if isinstance(x, Compressed) else x.copy()


def _is_csr(x: Operand) -> TypeGuard[Compressed]:
    return stype_of(x) == CSR


def _is_rows(x: Operand) -> TypeGuard[Compressed]:
    return stype_of(x) == ROW_SPARSE


def whole(indices: Operand) -> Indices:
    return converted(dense(indices), np.dtype(np.int64))


# Storage


@rule("cast_storage")
def _cast_storage(operator: Any, x: Operand) -> Operand:
    return copied(x, operator.stype)


@rule("zeros_like")
def _zeros_like(operator: Operator, x: Compressed) -> Operand:
    return _compressed.empty(x.stype, x.shape, x.dtype)


@rule("_sparse_retain")
def _retain(operator: Operator, x: Operand, indices: Operand) -> Operand | None:
    if not _is_rows(x):
        return None
    rows = np.unique(whole(indices))
    rows = rows[(rows >= 0) & (rows < x.shape[0])]
    return x.with_entries(rows, x.values_at(rows)) if len(x.indices) else copied(x, ROW_SPARSE)


@rule("_contrib_getnnz")
def _count_stored(operator: Any, x: Compressed) -> Operand | None:
    if not _is_csr(x):
        return None
    if operator.axis is None:
        return np.array([len(x.values)], np.int64)
    kept = 1 - operator.axis % 2
    return np.bincount(x.places[kept], minlength=x.shape[kept])


# Element-wise


@rule("abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p negative radians relu rint round")
@rule("sign sin sinh sqrt square tan tanh trunc _copy BlockGrad make_loss")
@rule("_mul_scalar _div_scalar _scatter_plus_scalar _scatter_minus_scalar")
def _on_values(operator: Operator, x: Compressed) -> Operand:
    return x.with_values(run(operator, x.values))


@rule("_plus_scalar _minus_scalar clip _contrib_quadratic _equal_scalar _not_equal_scalar")
@rule("_greater_scalar _greater_equal_scalar _lesser_scalar _lesser_equal_scalar")
def _on_values_if_zero_stays(operator: Operator, x: Compressed) -> Operand | None:
    return None if run(operator, np.zeros(1, x.dtype)).any() else _on_values(operator, x)


def _on_union(operator: Operator, *inputs: Compressed) -> Compressed:
    keys = functools.reduce(np.union1d, [x.keys for x in inputs])
    return inputs[0].with_entries(keys, run(operator, *(x.values_at(keys) for x in inputs)))


@rule("elemwise_add elemwise_sub add_n")
def _sum_of_two(operator: Operator, *inputs: Any) -> Operand | None:
    allowed = [{ROW_SPARSE}] if operator.name == "add_n" else [{ROW_SPARSE}, {CSR}]
    return _on_union(operator, *inputs) if set(map(stype_of, inputs)) in allowed else None


@rule("elemwise_mul")
def _product_of_two(operator: Operator, lhs: Operand, rhs: Operand) -> Operand | None:
    if isinstance(lhs, Compressed) and isinstance(rhs, Compressed):
        return _on_union(operator, lhs, rhs) if lhs.stype == rhs.stype else None
    x, other = (lhs, rhs) if isinstance(lhs, Compressed) else (rhs, lhs)
    assert isinstance(x, Compressed)
    return x.with_values(run(operator, x.values, dense(other)[x.places]))


@rule("_scatter_elemwise_div")
def _divide_rows(operator: Operator, lhs: Operand, rhs: Operand) -> Operand | None:
    return lhs.with_values(run(operator, lhs.values, rows_of(rhs, lhs.indices))) if _is_rows(lhs) else None


@rule("broadcast_mul broadcast_div")
def _scale(operator: Operator, lhs: Operand, rhs: Operand) -> Operand | None:
    if isinstance(rhs, Compressed) or not isinstance(lhs, Compressed):
        return None
    if (rhs.ndim and lhs.stype != CSR) or np.broadcast_shapes(lhs.shape, rhs.shape) != lhs.shape:
        return None
    return lhs.with_values(run(operator, lhs.values, np.broadcast_to(rhs, lhs.shape)[lhs.places]))


# Rearranging


def rows_of(x: Operand, rows: Indices) -> Array[Any]:
    """A dense copy of some rows."""
    return x.take_rows(rows).dense() if isinstance(x, Compressed) else x[rows]


def block(x: Compressed, rows: range, columns: range) -> Compressed:
    part = x.take_rows(np.arange(rows.start, rows.stop, rows.step))
    if len(columns) == x.shape[1] and columns.step == 1:
        return part
    places, rests = np.divmod(part.indices - columns.start, columns.step)
    kept = (rests == 0) & (places >= 0) & (places < len(columns))
    return _compressed.checked_entries((len(rows), len(columns)), part.values[kept], part.rows[kept], places[kept])


@rule("slice")
def _slice(operator: Any, x: Compressed) -> Operand | None:
    starts, counts, steps = operator.ranges(x)
    if not _is_csr(x) or set(steps) != {1}:
        return None
    return block(x, *(range(start, start + count) for start, count in zip(starts, counts, strict=True)))


@rule("take")
def _take(operator: Any, x: Operand, indices: Operand) -> Operand | None:
    if not _is_csr(x) or operator.axis % 2 or len(indices.shape) != 1:
        return None
    rows, count = whole(indices), x.shape[0]
    if not count or (operator.mode == "raise" and ((rows < 0) | (rows >= count)).any()):
        return None
    return x.take_rows(rows % count if operator.mode == "wrap" else rows.clip(0, count - 1))


@rule("Embedding _contrib_SparseEmbedding")
def _embed(operator: Operator, data: Operand, weight: Operand) -> Operand | None:
    return weight.values_at(whole(data).clip(0, weight.shape[0] - 1)) if _is_rows(weight) else None


def stack_rows(parts: list[Compressed]) -> Compressed:
    """csr arrays, one below the other."""
    counts = np.concatenate([np.bincount(x.rows, minlength=x.shape[0]) for x in parts])
    values, columns = np.concatenate([x.values for x in parts]), np.concatenate([x.indices for x in parts])
    return Compressed((len(counts), parts[0].shape[1]), values, columns, np.concatenate([[0], np.cumsum(counts)]))


@rule("Concat")
def _concat(operator: Any, *inputs: Any) -> Operand | None:
    return stack_rows(list(inputs)) if all(map(_is_csr, inputs)) and operator.dim % 2 == 0 else None


# Products and sums


@functools.cache
def _products(dtype: DType) -> ProgramFamily:
    def build(shapes: Mapping[str, Shape]) -> Graph:
        dtypes: list[DType] = [dtype, prim.INDEX, prim.INDEX, dtype, np.dtype(np.uint8)]
        inputs = [
            prim.placeholder(slot, shapes[slot], kind) for slot, kind in zip(EntryProduct.inputs, dtypes, strict=True)
        ]
        return Graph({"forward": {"result": _ENTRY_PRODUCT.lower(Lowering(is_train=False), *inputs)}})

    return ProgramFamily(build)


def entry_product(values: Array[Any], rows: Indices, columns: Indices, other: Array[Any], count: int) -> Array[Any]:
    """`count` rows, where each entry adds its value times the row `columns[k]` of `other` to the row `rows[k]`."""
    if not (values.size and other.size):
        return np.zeros((count, other.shape[1]), other.dtype)
    arrays = values, rows, columns, other, np.empty((count, 0), np.uint8)
    if values.size * other.shape[1] <= _MOST_INTERPRETED_TERMS:
        return run(_ENTRY_PRODUCT, *arrays)
    # Every batch has another number of entries, and an eager call would make a plan for each.
    tensors = {
        slot: Tensor(np.require(x, None, ["C", "A"])) for slot, x in zip(EntryProduct.inputs, arrays, strict=True)
    }
    program = _products(other.dtype).program_for({slot: x.array.shape for slot, x in tensors.items()}, _VARYING)
    result = np.empty((count, other.shape[1]), other.dtype)
    instantiate(program, {**tensors, "result": Tensor(result)}).run("forward")
    return result


def sums_by_row(values: Array[Any], rows: Indices, columns: Indices, other: Array[Any], count: int) -> Compressed:
    """`entry_product`, of the rows that an entry reaches."""
    if count <= _MOST_COUNTED_ROWS * len(rows):
        is_reached = np.zeros(count, np.bool_)
        is_reached[rows] = True
        reached, numbers = np.flatnonzero(is_reached), np.empty(count, np.int64)
        numbers[reached] = np.arange(len(reached))
        positions = numbers[rows]
    else:
        reached, positions = np.unique(rows, return_inverse=True)
    sums = entry_product(values, positions, columns, other, len(reached))
    return Compressed((count, other.shape[1]), sums, reached)


def csr_times(lhs: Compressed, transposed: bool, rhs: Operand, stype: str) -> Operand:
    """A csr matrix, or its transpose, times a dense or row-sparse matrix."""
    (rows, columns), count, values = lhs.places[:: -1 if transposed else 1], lhs.shape[transposed], lhs.values
    if isinstance(rhs, Compressed):
        columns, found = rhs.find(columns)
        values, rows, columns, rhs = values[found], rows[found], columns[found], rhs.values
    return (entry_product if stype == DENSE else sums_by_row)(values, rows, columns, rhs, count)


def _times_csr(lhs: Array[Any], rhs: Compressed, transposed: bool) -> Compressed:
    """Every row of the result stores the columns that `rhs` reaches."""
    turned = csr_times(rhs, not transposed, lhs.T, ROW_SPARSE)
    assert isinstance(turned, Compressed)
    count, columns = len(lhs), turned.indices
    indptr = np.arange(count + 1) * len(columns)
    return Compressed((count, turned.shape[0]), turned.values.T.flatten(), np.tile(columns, count), indptr)


@rule("dot")
def _dot(operator: Any, lhs: Operand, rhs: Operand) -> Operand | None:
    turn_lhs, turn_rhs, wanted = operator.transpose_a, operator.transpose_b, operator.forward_stype
    if _is_csr(lhs) and not _is_csr(rhs) and len(rhs.shape) <= 2:
        wanted = wanted or (ROW_SPARSE if turn_lhs and not turn_rhs else DENSE)
        if len(rhs.shape) == 1:
            return stored_as(dense(csr_times(lhs, turn_lhs, dense(rhs)[:, None], DENSE)).reshape(-1), wanted)
        return stored_as(csr_times(lhs, turn_lhs, dense(rhs).T if turn_rhs else rhs, wanted), wanted)
    if _is_csr(rhs) and isinstance(lhs, np.ndarray) and lhs.ndim == 2:
        if not turn_lhs and wanted in (None, CSR):
            return _times_csr(lhs, rhs, turn_rhs)
        return stored_as(dense(csr_times(rhs, not turn_rhs, lhs if turn_lhs else lhs.T, DENSE)).T, wanted or DENSE)
    return stored_as(run(operator, dense(lhs), dense(rhs)), wanted or DENSE)


@rule("sum mean _square_sum norm")
def _reduce(operator: Any, x: Compressed) -> Operand | None:
    axes, rank = operator.reduced_axes(len(x.shape)), len(x.shape)
    if x.dtype.kind != "f" or getattr(operator, "out_dtype", None) or 0 in x.shape:
        return None
    shape = operator.reduced_shape(x.shape, operator.keepdims)
    root = operator.name == "norm" and operator.ord == 2
    terms = converted(x.values, np.promote_types(x.dtype, np.float32))
    if operator.name in ("norm", "_square_sum"):
        terms = run("square" if root or operator.name == "_square_sum" else "abs", terms)
    if len(axes) == rank:
        sums = run("sum", terms)
    elif _is_csr(x) and axes:
        kept = 1 - axes[0]
        sums = entry_product(
            terms,
            x.places[kept],
            np.zeros_like(x.indices),
            np.ones((1, 1), terms.dtype),
            shape[-1] if kept else shape[0],
        )
    elif axes:
        sums = run(_eager.parse("sum", {"axis": axes, "keepdims": True}), terms)
    else:
        return None
    if operator.name == "mean":
        sums = run("broadcast_div", sums, np.array(np.prod([x.shape[axis] for axis in axes]), sums.dtype))
    sums = converted(run("sqrt", sums) if root else sums, x.dtype)
    if _is_csr(x) or 0 in axes:
        return sums.reshape(shape)
    by_row = Compressed(shape, sums.reshape(len(sums), *shape[1:]), x.indices)
    return by_row if operator.name == "_square_sum" and operator.keepdims else by_row.dense()
