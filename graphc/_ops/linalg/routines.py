"""Factorizations as scalar loops, on float64 stacks of shape (batch, rows, columns). None has a gradient.

The algorithms are the backward-stable ones of Golub and Van Loan's Matrix Computations, arranged so that every inner
loop runs along a row.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from graphc._ir import Routine, Value
from graphc._ir.routine import Array, Number, scalar
from graphc_kernels import expr
from graphc_kernels.expr import Expr, select

_REAL = np.dtype(np.float64)
_EPSILON = float(np.finfo(_REAL).eps)
_NEGLIGIBLE = 1e-100  # Beside a largest element of 1. Products of a few such numbers still do not underflow.
_STEPS_PER_ROW = 30  # An eigenvalue takes two or three QR steps.


def _abs(x: Expr) -> Expr:
    return expr.apply("abs", x)


def _sqrt(x: Expr) -> Expr:
    return expr.apply("sqrt", x)


def _is_zero(x: Expr) -> Expr:
    return expr.apply("equal", x, 0)


def _or_one(x: Expr) -> Expr:
    """A divisor that stands in for 0, where the dividend is then 0 too."""
    return select(_is_zero(x), 1, x)


def _hypot(a: Expr, b: Expr) -> Expr:
    scale = _or_one(expr.apply("maximum", _abs(a), _abs(b)))
    return scale * _sqrt((a / scale) * (a / scale) + (b / scale) * (b / scale))


def _fold(r: Routine, op: str, start: Number, stop: Number, term: Callable[[Expr], Expr]) -> Expr:
    """The "add" or "maximum" of 0 and the terms."""
    total = r.variable(0, _REAL)
    with r.loop(start, stop) as k:
        total.set(expr.apply(op, total.get(), term(k)))
    return total.get()


@contextmanager
def _downwards(r: Routine, start: Number, stop: Number) -> Iterator[Expr]:
    """As `reversed(range(start, stop))`."""
    with r.loop(scalar(stop) - scalar(start)) as turn:
        yield scalar(stop) - 1 - turn


def cholesky(a: Value) -> Value:
    """The lower factor, from the lower triangle. A pivot that is not positive makes its column NaN."""
    r = Routine("cholesky", parallel=a.shape[0])
    source, factor, b = r.input(a), r.output(a.shape, _REAL), r.index
    with r.loop(a.shape[1]) as i, r.loop(i + 1) as j:
        rest = source[b, i, j] - _fold(r, "add", 0, j, lambda k: factor[b, i, k] * factor[b, j, k])
        factor[b, i, j] = select(j < i, rest / factor[b, j, j], select(rest > 0, _sqrt(rest), math.nan))
    return r.results()[0]


def substitute(a: Value, rows: Value, lower: bool) -> Value:
    """For each of `rows`, the `x` with `a @ x = row`. Only one triangle of `a` is read."""
    batch, count, n = rows.shape
    r = Routine("substitution", parallel=batch * count, lower=lower)
    matrix, known, solved = r.input(a), r.input(rows), r.output(rows.shape, _REAL)
    b, row = r.now(r.index / scalar(count)), r.now(expr.apply("rem", r.index, scalar(count)))
    with r.loop(n) if lower else _downwards(r, 0, n) as i:
        start, stop = (scalar(0), i) if lower else (i + 1, scalar(n))
        rest = known[b, row, i] - _fold(r, "add", start, stop, lambda k: matrix[b, i, k] * solved[b, row, k])
        solved[b, row, i] = rest / matrix[b, i, i]
    return r.results()[0]


def _swap(array: Array, first: tuple[Number, ...], second: tuple[Number, ...]) -> None:
    array[first], array[second] = array[second], array[first]


def lu(a: Value) -> list[Value]:
    """Gaussian elimination with row exchanges: both factors in one matrix, the order of the rows, and its sign."""
    batch, n, _ = a.shape
    r = Routine("lu", parallel=batch)
    source, b = r.input(a), r.index
    factors, order, sign = r.output(a.shape, _REAL), r.output((batch, n), np.int64), r.output((batch,), _REAL)
    sign[b] = 1
    with r.loop(n) as i:
        order[b, i] = i
        with r.loop(n) as j:
            factors[b, i, j] = source[b, i, j]
    with r.loop(n) as k:
        best = r.variable(k)
        with r.loop(k + 1, n) as i, r.when(_abs(factors[b, i, k]) > _abs(factors[b, best.get(), k])):
            best.set(i)
        with r.when((chosen := best.get()) > k):
            sign[b] = -sign[b]
            _swap(order, (b, k), (b, chosen))
            with r.loop(n) as j:
                _swap(factors, (b, k, j), (b, chosen, j))
        pivot = r.now(_or_one(factors[b, k, k]))
        with r.loop(k + 1, n) as i:
            factors[b, i, k] = multiple = r.now(factors[b, i, k] / pivot)
            with r.loop(k + 1, n) as j:
                factors[b, i, j] = factors[b, i, j] - multiple * factors[b, k, j]
    return r.results()


class _Reflections:
    """Householder reflections `I - weight * v v^T`. Number `k` acts on the columns from `k + offset` on."""

    def __init__(self, r: Routine, count: Number, work: Array, offset: int) -> None:
        self.r, self.count, self.work, self.offset = r, scalar(count), work, offset
        _, self.rows, self.columns = work.shape
        self.vectors, self.weights = r.scratch((self.rows, self.columns), _REAL), r.scratch((self.rows,), _REAL)

    def make(self, k: Expr) -> Expr:
        """Find the reflection that zeroes row `k` of the work after its first column, and return what is left there."""
        r, work, first, end = self.r, self.work, k + self.offset, self.columns
        # Scaled numbers neither overflow when squared nor lose digits by being subnormal.
        scale = r.now(_or_one(_fold(r, "maximum", first, end, lambda j: _abs(work[k, j]))))
        squares = _fold(r, "add", first + 1, end, lambda j: (x := work[k, j] / scale) * x)
        head = r.now(work[k, first] / scale)
        length = _sqrt(head * head + squares)
        # The sign is the one that avoids cancellation in `head - left`.
        left = r.now(select(_is_zero(squares), head, select(head < 0, length, -length)))
        self.weights[k] = (left - head) / _or_one(left)
        self.vectors[k, first] = 1
        with r.loop(first + 1, end) as j:
            self.vectors[k, j] = work[k, j] / scale / _or_one(head - left)
        return left * scale

    def weighted_dot(self, k: Expr, element: Callable[[Expr], Expr]) -> Expr:
        total = _fold(self.r, "add", k + self.offset, self.columns, lambda j: element(j) * self.vectors[k, j])
        return self.r.now(total * self.weights[k])

    def reflect(self, k: Expr, array: Array, *row: Expr) -> None:
        amount = self.weighted_dot(k, lambda j: array[*row, j])
        with self.r.loop(k + self.offset, self.columns) as j:
            array[*row, j] = array[*row, j] - amount * self.vectors[k, j]

    def accumulate(self, array: Array, *leading: Expr) -> None:
        """Turn zeros into the first rows of the product of all reflections, last one first."""
        with self.r.loop(self.rows) as i:
            array[*leading, i, i] = 1
        with _downwards(self.r, 0, self.count) as k, self.r.loop(k + self.offset, self.rows) as i:
            self.reflect(k, array, *leading, i)


def lq(a: Value) -> list[Value]:
    """Orthonormal rows and a lower triangle, with LAPACK's signs."""
    batch, rows, columns = a.shape
    r = Routine("lq", parallel=batch)
    source, b = r.input(a), r.index
    basis, triangle = r.output(a.shape, _REAL), r.output((batch, rows, rows), _REAL)
    work = r.scratch((rows, columns), _REAL)
    reflections = _Reflections(r, rows, work, offset=0)
    with r.loop(rows) as i, r.loop(columns) as j:
        work[i, j] = source[b, i, j]
    with r.loop(rows) as k:
        triangle[b, k, k] = reflections.make(k)
        with r.loop(k + 1, rows) as i:
            reflections.reflect(k, work, i)
            triangle[b, i, k] = work[i, k]
    reflections.accumulate(basis, b)
    return r.results()


def _tridiagonalize(r: Routine, work: Array, diagonal: Array, beside: Array, basis: Array) -> None:
    """Make `work = basis.T @ T @ basis`, where T has `diagonal` and, on both sides of it, `beside`."""
    n = scalar(work.shape[1])
    reflections, change = _Reflections(r, n - 1, work, offset=1), r.scratch(diagonal.shape[1:], _REAL)
    v = reflections.vectors
    with r.loop(n - 1) as k:
        beside[k] = reflections.make(k)
        with r.loop(k + 1, n) as i:
            change[i] = reflections.weighted_dot(k, lambda j: work[i, j])
        overlap = reflections.weighted_dot(k, lambda j: change[j]) * 0.5
        with r.loop(k + 1, n) as i:
            change[i] = change[i] - overlap * v[k, i]
        with r.loop(k + 1, n) as i:
            v_i, change_i = v[k, i], change[i]
            with r.loop(k + 1, n) as j:
                work[i, j] = work[i, j] - (v_i * change[j] + change_i * v[k, j])
    with r.loop(n) as i:
        diagonal[i] = work[i, i]
    reflections.accumulate(basis)


def _qr_step(r: Routine, diagonal: Array, beside: Array, basis: Array, low: Expr, high: Expr) -> None:
    """One implicit step with Wilkinson's shift on rows `low` to `high`: rotations chase a bulge down the band."""
    half, last = (diagonal[high - 1] - diagonal[high]) * 0.5, beside[high - 1]
    radius = _hypot(half, last)
    shift = diagonal[high] - last * (last / (half + select(half < 0, -radius, radius)))
    lead, bulge = r.variable(diagonal[low] - shift), r.variable(beside[low])
    with r.loop(low, high) as k:
        length = r.now(_hypot(lead.get(), bulge.get()))
        c, s = r.now(select(_is_zero(length), 1, lead.get() / length)), r.now(bulge.get() / _or_one(length))
        with r.when(k > low):
            beside[k - 1] = length
        first, between, second = diagonal[k], beside[k], diagonal[k + 1]
        moved = r.now(s * (second - first) + 2 * c * between)
        diagonal[k], diagonal[k + 1] = first + s * moved, second - s * moved
        beside[k] = c * moved - between
        lead.set(beside[k])
        with r.when(k + 1 < high):
            bulge.set(s * beside[k + 1])
            beside[k + 1] = c * beside[k + 1]
        with r.loop(basis.shape[2]) as j:
            x, y = basis[k, j], basis[k + 1, j]
            basis[k, j], basis[k + 1, j] = c * x + s * y, c * y - s * x


def _diagonalize(r: Routine, diagonal: Array, beside: Array, basis: Array) -> Expr:
    """Leave the eigenvalues in `diagonal`, and say whether all of them converged."""
    n = scalar(diagonal.shape[1])

    def is_settled(i: Expr) -> Expr:
        return _abs(beside[i]) <= _EPSILON * 0.5 * (_abs(diagonal[i]) + _abs(diagonal[i + 1])) + _NEGLIGIBLE

    high = r.variable(n - 1)
    with r.loop(n * _STEPS_PER_ROW):
        r.leave_if((end := high.get()) < 1)
        low = r.variable(end)
        with _downwards(r, 0, end) as i:
            r.leave_if(is_settled(i))
            low.set(i)
        with r.when((start := low.get()) < end):
            _qr_step(r, diagonal, beside, basis, start, end)
        high.set(select(start < end, end, end - 1))
    return high.get() < 1


def eigh(a: Value) -> list[Value]:
    """Eigenvectors as rows, and ascending eigenvalues, from the lower triangle. All are NaN if there is no answer."""
    batch, n, _ = a.shape
    r = Routine("eigh", parallel=batch)
    source, b = r.input(a), r.index
    vectors, values = r.output(a.shape, _REAL), r.output((batch, n), _REAL)
    work, basis = r.scratch((n, n), _REAL), r.scratch((n, n), _REAL)
    diagonal, beside = r.scratch((n,), _REAL), r.scratch((n,), _REAL)

    largest = _fold(r, "maximum", 0, n, lambda i: _fold(r, "maximum", 0, i + 1, lambda j: _abs(source[b, i, j])))
    scale, is_solved = r.now(_or_one(largest)), r.variable(False, bool)
    with r.when(scale < math.inf):
        with r.loop(n) as i, r.loop(i + 1) as j:
            work[i, j] = work[j, i] = source[b, i, j] / scale
        _tridiagonalize(r, work, diagonal, beside, basis)
        is_solved.set(_diagonalize(r, diagonal, beside, basis))

    validity = r.now(select(is_solved.get(), expr.constant(1, _REAL), math.nan))
    with r.loop(n) as i:
        value, rank, peak = diagonal[i], r.variable(0), r.variable(0, _REAL)
        with r.loop(n) as j:
            with r.when(select(j < i, diagonal[j] <= value, diagonal[j] < value)):
                rank.set(rank.get() + 1)
            with r.when(_abs(basis[i, j]) > _abs(peak.get())):
                peak.set(basis[i, j])
        place = select(is_solved.get(), rank.get(), i)
        values[b, place] = value * scale * validity
        with r.loop(n) as j:
            vectors[b, place, j] = basis[i, j] * select(peak.get() < 0, -validity, validity)
    return r.results()
