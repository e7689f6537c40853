"""The `linalg` operators. Each works on the matrices in the last two axes, and any other axes make a batch."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from graphc._ir import Value, indexing, prim
from graphc._ops.common import widened
from graphc._ops.dense import product_shape, transposed_if
from graphc._ops.linalg import matrices
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import UNKNOWN, Dim, Dims, OperatorError, Shapes, axis_of, differ, exceeds, known
from graphc_runtime.extents import Extent, concrete


def _matrices(shapes: Shapes, slot: str) -> Dims | None:
    if (dims := shapes[slot]) is not None and len(dims) < 2:
        raise OperatorError(f"{slot} has shape {dims}, but must be a matrix or a stack of them; reshape it")
    return dims


def _squares(shapes: Shapes, slot: str) -> Dims | None:
    if (dims := _matrices(shapes, slot)) is not None:
        if differ(*dims[-2:]):
            raise OperatorError(f"{slot} has shape {dims}, but its last two axes must be equal")
        shapes[slot] = (*dims[:-2], dims[-1], dims[-2])
    return shapes[slot]


def _vectors(shapes: Shapes, slot: str) -> Dims | None:
    if (dims := shapes[slot]) == ():
        raise OperatorError(f"{slot} is a scalar; reshape it to (1,)")
    return dims


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


class _Linalg(Operator):
    inputs: ClassVar[tuple[str, ...]] = ("A",)
    floats_only = True


class _Product(_Linalg):
    transpose_a: bool = False
    transpose_b: bool = False
    alpha: float = 1

    @staticmethod
    def rows_last_but_one(axis: int, rank: int) -> list[int]:
        """The order that exchanges `axis` with the last but one. It is its own inverse."""
        if (axis := axis_of(axis, rank)) == rank - 1:
            raise OperatorError("axis names the rows, so it cannot be the last one, which holds the columns")
        order = list(range(rank))
        order[axis], order[-2] = order[-2], order[axis]
        return order

    def infer_product(self, shapes: Shapes, axis: int) -> None:
        if (a := _matrices(shapes, "A")) is not None and (b := _matrices(shapes, "B")) is not None:
            a, b = (tuple(dims[i] for i in self.rows_last_but_one(axis, len(dims))) for dims in (a, b))
            result = product_shape(a, b, self.transpose_a, self.transpose_b)
            shapes["output"] = tuple(result[i] for i in self.rows_last_but_one(axis, len(result)))

    def product(self, a: Value, b: Value, axis: int) -> Value:
        order = self.rows_last_but_one(axis, a.ndim)
        a, b = prim.transpose(a, order), prim.transpose(b, order)
        result = prim.matmul(transposed_if(self.transpose_a, a), transposed_if(self.transpose_b, b))
        return prim.transpose(_scaled(result, self.alpha), order)


class Gemm(_Product, name="_linalg_gemm", aliases=("linalg_gemm",)):
    """`alpha * A @ B + beta * C`, with `A` and `B` transposed if asked. Rows lie along `axis`, as in `linalg_gemm2`."""

    beta: float = 1
    axis: int = -2

    inputs = ("A", "B", "C")

    def infer_shapes(self, shapes: Shapes) -> None:
        self.infer_product(shapes, self.axis)
        shapes.unify("output", "C")

    def lower(self, context: Lowering, a: Value, b: Value, c: Value) -> Value:
        result = self.product(a, b, self.axis)
        return result + _scaled(c, self.beta) if self.beta else result  # As in BLAS, an unused C may hold anything.


class Gemm2(_Product, name="_linalg_gemm2", aliases=("linalg_gemm2",)):
    """`alpha * A @ B`, with `A` and `B` transposed if asked. Rows lie along `axis`, and columns along the last."""

    axis: int = -2

    inputs = ("A", "B")

    def infer_shapes(self, shapes: Shapes) -> None:
        self.infer_product(shapes, self.axis)

    def lower(self, context: Lowering, a: Value, b: Value) -> Value:
        return self.product(a, b, self.axis)


class Syrk(_Linalg, name="_linalg_syrk", aliases=("linalg_syrk",)):
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`."""

    transpose: bool = False
    alpha: float = 1

    def infer_shapes(self, shapes: Shapes) -> None:
        if (a := _matrices(shapes, "A")) is not None:
            shapes["output"] = product_shape(a, a, self.transpose, not self.transpose)

    def lower(self, context: Lowering, a: Value) -> Value:
        rows = transposed_if(self.transpose, a)
        return _scaled(prim.matmul(rows, prim.swap_last_axes(rows)), self.alpha)


class _Triangular(_Linalg):
    transpose: bool = False
    rightside: bool = False
    lower_: bool = True
    alpha: float = 1

    inputs = ("A", "B")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("B", "output")
        _squares(shapes, "A")
        if (b := _matrices(shapes, "B")) is not None:
            n = b[-1 if self.rightside else -2]
            shapes.require("A", (*b[:-2], n, n), "give it B's batch axes, and check rightside")


class Trmm(_Triangular, name="_linalg_trmm", aliases=("linalg_trmm",)):
    """`alpha * A @ B`, or with `rightside`, `alpha * B @ A`, with `A` transposed if asked.

    Only the `lower` triangle of `A` is read, or else the upper one.
    """

    def lower(self, context: Lowering, a: Value, b: Value) -> Value:
        a = transposed_if(self.transpose, matrices.triangle(a, self.lower_))
        return _scaled(prim.matmul(b, a) if self.rightside else prim.matmul(a, b), self.alpha)


class Trsm(_Triangular, name="_linalg_trsm", aliases=("linalg_trsm",)):
    """The `X` with `A @ X = alpha * B`, or with `rightside`, `X @ A = alpha * B`, with `A` transposed if asked.

    Only the `lower` triangle of `A` is read, or else the upper one. A zero on its diagonal gives NaN.
    """

    def lower(self, context: Lowering, a: Value, b: Value) -> Value:
        flips = self.transpose != self.rightside
        matrix, known_side = transposed_if(flips, a), transposed_if(self.rightside, b)
        solved = matrices.solve_triangular(_double(matrix), _double(known_side), self.lower_ != flips)
        return prim.cast(transposed_if(self.rightside, _scaled(solved, self.alpha)), b.dtype)


def _double(x: Value) -> Value:
    return prim.cast(x, np.float64)


class _Factorization(_Linalg):
    """Works in float64 whatever the dtype: scalar loops are no slower in it."""

    factorize: ClassVar[Callable[[Value], Value | Sequence[Value]]]

    def infer_shapes(self, shapes: Shapes) -> None:
        _squares(shapes, "A")
        shapes.unify()

    def lower(self, context: Lowering, a: Value) -> list[Value]:
        results = type(self).factorize(_double(a))
        listed = [results] if isinstance(results, Value) else results
        return [prim.cast(prim.reshape(x, x.shape or (1,)), a.dtype) for x in listed]


class Potrf(_Factorization, name="_linalg_potrf", aliases=("linalg_potrf",)):
    """The Cholesky factor: the lower triangular `L` with `L @ L.T = A`. It is NaN unless `A` is positive definite.

    `A` is taken to be symmetric: only its lower triangle is read, and its gradient is symmetric.
    """

    factorize = matrices.cholesky


class Potri(_Factorization, name="_linalg_potri", aliases=("linalg_potri",)):
    """The inverse of `A @ A.T`, where `A` is a lower Cholesky factor. A zero on its diagonal gives NaN."""

    factorize = matrices.inverse_from_cholesky


class Inverse(_Factorization, name="_linalg_inverse", aliases=("linalg_inverse",)):
    """The inverse of `A`. It is NaN where elimination meets a zero pivot."""

    factorize = matrices.inverse


def _one_number_each(shapes: Shapes, slots: Sequence[str]) -> None:
    if (a := _squares(shapes, "A")) is not None:
        for slot in slots:
            shapes[slot] = a[:-2] or (1,)


class Determinant(_Factorization, name="_linalg_det", aliases=("linalg_det",)):
    """The determinant of `A`. One matrix gives shape (1,)."""

    factorize = matrices.determinant

    def output_names(self) -> tuple[str, ...]:
        return ("output0",)

    def infer_shapes(self, shapes: Shapes) -> None:
        _one_number_each(shapes, self.output_names())


class LogDeterminant(_Factorization, name="_linalg_slogdet", aliases=("linalg_slogdet",)):
    """The sign of the determinant, and the logarithm of its magnitude: 0 and -inf for a singular matrix."""

    factorize = matrices.sign_and_log_determinant

    def output_names(self) -> tuple[str, ...]:
        return "output0", "output1"

    def infer_shapes(self, shapes: Shapes) -> None:
        _one_number_each(shapes, self.output_names())


class Gelqf(_Factorization, name="_linalg_gelqf", aliases=("linalg_gelqf",)):
    """`Q` with orthonormal rows, and a lower triangular `L`, with `L @ Q = A`. `A` has no more rows than columns."""

    factorize = matrices.lq

    def output_names(self) -> tuple[str, ...]:
        return "output0", "output1"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("A", "output0")
        if (a := _matrices(shapes, "A")) is not None:
            if exceeds(*a[-2:]):
                raise OperatorError(f"A has shape {a}, with more rows than columns; factorize its transpose")
            shapes["output1"] = (*a[:-1], a[-2])


class Syevd(_Factorization, name="_linalg_syevd", aliases=("linalg_syevd",)):
    """Eigenvectors as the rows of `U`, and ascending eigenvalues `L`, with `U.T @ diag(L) @ U = A`.

    `A` is taken to be symmetric: only its lower triangle is read, and its gradient is symmetric. The largest element
    of each eigenvector is positive. Eigenvectors have a gradient only where the eigenvalues differ.
    """

    factorize = matrices.eigh

    def output_names(self) -> tuple[str, ...]:
        return "output0", "output1"

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("A", "output0")
        if (a := _squares(shapes, "A")) is not None:
            shapes["output0"], shapes["output1"] = a, a[:-1]


class SumLogDiagonal(_Linalg, name="_linalg_sumlogdiag", aliases=("linalg_sumlogdiag",)):
    """The sum of the logarithms of the diagonal. One matrix gives shape (1,)."""

    def infer_shapes(self, shapes: Shapes) -> None:
        _one_number_each(shapes, ["output"])

    def lower(self, context: Lowering, a: Value) -> Value:
        total = prim.reduce_sum(prim.log(widened(matrices.diagonal(a))), [-1])
        return prim.cast(prim.reshape(total, total.shape or (1,)), a.dtype)


class _Band(Operator):
    offset: int = 0

    inputs = ("A",)

    def side(self, n: Dim) -> Dim:
        """The length of the diagonal number `offset`."""
        if known(n) and not exceeds(n, abs(self.offset)):
            raise OperatorError(f"offset {self.offset} is outside a matrix of {n} rows; bring it nearer to 0")
        return n - abs(self.offset)


class ExtractDiagonal(_Band, name="_linalg_extractdiag", aliases=("linalg_extractdiag",)):
    """The diagonal of a square matrix, or the one `offset` places above it (below, if negative)."""

    def infer_shapes(self, shapes: Shapes) -> None:
        if (a := _squares(shapes, "A")) is not None:
            shapes["output"] = (*a[:-2], self.side(a[-1]))

    def lower(self, context: Lowering, a: Value) -> Value:
        return matrices.diagonal(a, self.offset)


class MakeDiagonal(_Band, name="_linalg_makediag", aliases=("linalg_makediag",)):
    """The square matrix with `A` on its diagonal, or on the one `offset` places above it, and zeros elsewhere."""

    def infer_shapes(self, shapes: Shapes) -> None:
        if (a := _vectors(shapes, "A")) is not None:
            n = a[-1] + abs(self.offset)
            shapes["output"] = (*a[:-1], n, n)

    def lower(self, context: Lowering, a: Value) -> Value:
        return matrices.from_diagonal(a, self.offset)


class _Packed(_Band):
    lower_: bool = True

    def places(self, n: Extent) -> tuple[Value, Value]:
        """Whether each element of a matrix lies in the triangle, and if so, its place when packed."""
        is_lower = self.offset < 0 or (self.offset == 0 and self.lower_)
        line = prim.iota((n, n), 0 if is_lower else 1, np.int64) - abs(self.offset)
        within = prim.iota((n, n), 1 if is_lower else 0, np.int64)
        return within <= line, line * (line + 1) / 2 + within


class ExtractTriangle(_Packed, name="_linalg_extracttrian", aliases=("linalg_extracttrian",)):
    """A triangle of a square matrix, packed into a vector: a lower one by rows, an upper one by columns.

    It is the one that begins `offset` places above the diagonal (below, if negative). With `offset=0`, `lower` chooses.
    """

    def infer_shapes(self, shapes: Shapes) -> None:
        if (a := _squares(shapes, "A")) is not None:
            side = self.side(a[-1])
            shapes["output"] = (*a[:-2], side * (side + 1) // 2)

    def lower(self, context: Lowering, a: Value) -> Value:
        n, count = a.shape[-1], self.output_shape(a)[-1]
        inside, places = self.places(n)
        # Elements outside the triangle all go to one spare place.
        targets, spare = [prim.select(inside, places, count)], prim.full([count + 1], 0, np.int64)
        rows, columns = (indexing.scatter("set", spare, targets, prim.iota((n, n), i, np.int64)) for i in range(2))
        return matrices.elements(a, prim.slice_axis(rows, 0, 0, count), prim.slice_axis(columns, 0, 0, count))


class MakeTriangle(_Packed, name="_linalg_maketrian", aliases=("linalg_maketrian",)):
    """The reverse of `linalg_extracttrian` with the same attributes. The rest of the matrix is zeros."""

    def matrix_shape(self, packed: Dims) -> Dims:
        if not known(count := packed[-1]):
            return (*packed[:-1], UNKNOWN, UNKNOWN)
        side = (math.isqrt(8 * concrete(count) + 1) - 1) // 2
        if differ(side * (side + 1) // 2, count):
            raise OperatorError(f"{count} elements do not fill a triangle; one of n rows has n * (n + 1) / 2")
        return (*packed[:-1], side + abs(self.offset), side + abs(self.offset))

    def infer_shapes(self, shapes: Shapes) -> None:
        if (a := _vectors(shapes, "A")) is not None:
            shapes["output"] = self.matrix_shape(a)

    def lower(self, context: Lowering, a: Value) -> Value:
        inside, places = self.places(self.output_shape(a)[-1])
        return prim.select(inside, indexing.take(a, places, -1), 0)
