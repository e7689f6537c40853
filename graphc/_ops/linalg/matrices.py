"""Functions of the matrices in the last two axes. Gradients are written in the same functions, so any order works.

Factorizations take and give float64. Where a matrix has no answer, all of its result is NaN.
"""

import math
from collections.abc import Callable

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ir.prim import matmul
from graphc._ir.prim import swap_last_axes as transposed
from graphc._ops.linalg import routines
from graphc_runtime.extents import Extent, product

_EPSILON = float(np.finfo(np.float64).eps)


def diagonal_numbers(n: Extent) -> Value:
    """Column minus row, for each element of a square matrix."""
    return prim.iota((n, n), 1) - prim.iota((n, n), 0)


def triangle(a: Value, lower: bool = True) -> Value:
    numbers = diagonal_numbers(a.shape[-1])
    return prim.select(numbers <= 0 if lower else numbers >= 0, a, 0)


def diagonal(a: Value, offset: int = 0) -> Value:
    count = a.shape[-1] - abs(offset)
    steps = prim.iota([count], 0, np.int64)
    return elements(a, steps + max(-offset, 0), steps + max(offset, 0))


def elements(a: Value, rows: Value, columns: Value) -> Value:
    """`a[..., rows, columns]`."""
    flat = prim.reshape(a, (*a.shape[:-2], product(a.shape[-2:])))
    return indexing.take(flat, rows * a.shape[-1] + columns, -1)


def from_diagonal(x: Value, offset: int = 0) -> Value:
    """The smallest square matrix that has `x` on its diagonal number `offset`, and zeros elsewhere."""
    leading = [0] * (x.ndim - 1)
    by_column = prim.pad(x, [*leading, max(offset, 0)], [*leading, max(-offset, 0)]) if offset else x
    return prim.select(prim.equal(diagonal_numbers(by_column.shape[-1]), offset), _as_row(by_column), 0)


def _as_row(x: Value) -> Value:
    return prim.reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def _for_each_matrix(x: Value) -> Value:
    return prim.reshape(x, (*x.shape, 1, 1))


def _identity_like(a: Value) -> Value:
    return prim.broadcast_to(prim.cast(prim.equal(diagonal_numbers(a.shape[-1]), 0), a.dtype), a.shape)


def _mirrored(a: Value) -> Value:
    """The symmetric matrix with the lower triangle of `a`."""
    return prim.select(diagonal_numbers(a.shape[-1]) <= 0, a, transposed(a))


def _symmetric_part(a: Value) -> Value:
    return (a + transposed(a)) * 0.5


def _stacked(a: Value) -> Value:
    return prim.reshape(a, (product(a.shape[:-2]), *a.shape[-2:]))


def _on_stack(routine: Callable[[Value], list[Value]], a: Value) -> list[Value]:
    return [prim.reshape(x, (*a.shape[:-2], *x.shape[1:])) for x in routine(_stacked(a))]


def _only_if_regular(result: Value, factor: Value) -> Value:
    """NaN for each matrix whose triangular `factor` has 0 or NaN on its diagonal."""
    faults = prim.reduce_sum(prim.select(prim.absolute(diagonal(factor)) > 0, prim.constant(0.0), 1), [-1])
    return prim.select(_for_each_matrix(faults) > 0, math.nan, result)


def solve_triangular(a: Value, b: Value, lower: bool = True) -> Value:
    """The `x` with `triangle(a, lower) @ x = b`."""
    rows = routines.substitute(_stacked(a), _stacked(transposed(b)), lower)
    result = _only_if_regular(prim.reshape(transposed(rows), b.shape), a)

    def gradients(grad: Value, x: Value) -> list[Value]:
        b_grad = solve_triangular(transposed(a), grad, not lower)
        return [-triangle(matmul(b_grad, transposed(x)), lower), b_grad]

    return prim.with_gradient(result, [a, b], gradients)


def cholesky(a: Value) -> Value:
    """The lower `L` with `L @ L.T = a`. The gradient is symmetric, as `a` is taken to be."""
    result = prim.reshape(routines.cholesky(_stacked(a)), a.shape)

    def gradient(grad: Value, factor: Value) -> list[Value]:
        upper = transposed(factor)
        half = solve_triangular(upper, _mirrored(matmul(upper, triangle(grad))), lower=False)
        return [solve_triangular(upper, transposed(half), lower=False) * 0.5]

    return prim.with_gradient(_only_if_regular(result, result), [a], gradient)


def inverse_from_cholesky(factor: Value) -> Value:
    half = solve_triangular(factor, _identity_like(factor))
    return matmul(transposed(half), half)


def _inverse_from_lu(factors: Value, order: Value) -> Value:
    numbers, n = diagonal_numbers(factors.shape[-1]), factors.shape[-1]
    exchange = prim.equal(transposed(_as_row(order)), prim.iota([n], 0, order.dtype))
    half = solve_triangular(prim.select(prim.equal(numbers, 0), 1, factors), prim.cast(exchange, factors.dtype))
    return solve_triangular(factors, half, lower=False)


def inverse(a: Value) -> Value:
    factors, order, _ = _on_stack(routines.lu, a)
    return prim.with_gradient(
        _inverse_from_lu(factors, order), [a], lambda grad, x: [-matmul(matmul(transposed(x), grad), transposed(x))]
    )


def _cofactors(a: Value) -> Value:
    """`det(a) * inverse(a).T`, which stays finite as a pivot goes to 0; so a tiny pivot can stand in for 0."""
    factors, order, sign = _on_stack(routines.lu, a)
    largest = prim.reduce_max(prim.absolute(a), [-2, -1], keepdims=True)
    is_missing = prim.equal(diagonal_numbers(a.shape[-1]), 0) & prim.equal(factors, 0)
    factors = prim.select(is_missing, prim.select(largest > 0, largest, _EPSILON) * _EPSILON**2, factors)
    scale = _for_each_matrix(sign * prim.reduce("mul", diagonal(factors), [-1]))

    def gradient(grad: Value, cofactors: Value) -> list[Value]:
        back = transposed(inverse(a))
        total = prim.reduce_sum(grad * cofactors, [-2, -1], keepdims=True)
        return [total * back - matmul(matmul(back, transposed(grad)), cofactors)]

    return prim.with_gradient(scale * transposed(_inverse_from_lu(factors, order)), [a], gradient)


def determinant(a: Value) -> Value:
    factors, _, sign = _on_stack(routines.lu, a)
    result = sign * prim.reduce("mul", diagonal(factors), [-1])
    return prim.with_gradient(result, [a], lambda grad, _: [_for_each_matrix(grad) * _cofactors(a)])


def sign_and_log_determinant(a: Value) -> tuple[Value, Value]:
    factors, _, sign = _on_stack(routines.lu, a)
    pivots = diagonal(factors)
    signs = prim.select(pivots > 0, 1, prim.select(pivots < 0, -1, pivots))  # 0 and NaN stay.
    logarithm = prim.reduce_sum(prim.log(prim.absolute(pivots)), [-1])
    return (
        prim.stop_gradient(sign * prim.reduce("mul", signs, [-1])),
        prim.with_gradient(logarithm, [a], lambda grad, _: [_for_each_matrix(grad) * transposed(inverse(a))]),
    )


def lq(a: Value) -> tuple[Value, Value]:
    """`Q` with orthonormal rows and a lower `L`, with `L @ Q = a`. The gradient needs `a` to have full rank."""

    def through_basis(grad: Value, _: Value) -> list[Value]:
        inner = grad - matmul(_mirrored(matmul(grad, transposed(basis))), basis)
        return [solve_triangular(transposed(factor), inner, lower=False)]

    def through_factor(grad: Value, _: Value) -> list[Value]:
        inner = matmul(_mirrored(matmul(transposed(factor), triangle(grad))), basis)
        return [solve_triangular(transposed(factor), inner, lower=False)]

    results = _on_stack(routines.lq, a)
    basis: Value = prim.with_gradient(results[0], [a], through_basis)
    factor: Value = prim.with_gradient(results[1], [a], through_factor)
    return basis, factor


def eigh(a: Value) -> tuple[Value, Value]:
    """Eigenvectors as rows, and ascending eigenvalues. The gradient is symmetric, as `a` is taken to be."""

    def rotated_back(inner: Value) -> list[Value]:
        return [matmul(transposed(vectors), matmul(inner, vectors))]

    def through_vectors(grad: Value, _: Value) -> list[Value]:
        # Between equal eigenvalues a function of the matrix cannot depend on the choice of vectors.
        gaps = transposed(_as_row(values)) - _as_row(values)
        is_tied = prim.equal(gaps, 0)
        mixing = prim.select(is_tied, 0, matmul(grad, transposed(vectors))) / prim.select(is_tied, 1, gaps)
        return rotated_back(_symmetric_part(mixing))

    results = _on_stack(routines.eigh, a)
    vectors: Value = prim.with_gradient(results[0], [a], through_vectors)
    values: Value = prim.with_gradient(results[1], [a], lambda grad, _: rotated_back(from_diagonal(grad)))
    return vectors, values
