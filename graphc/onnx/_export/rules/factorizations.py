"""The Routines of `graphc._ops.linalg.routines`, as loops that each deal with one row or column of every matrix."""

import math

from graphc._ir import Value, control, indexing, prim
from graphc._ops.common import first_position_of
from graphc._ops.detection.boxes import rows_at
from graphc._ops.slots import replaced


def _line(x: Value, at: Value, axis: int) -> Value:
    """One row or column, with its axis kept."""
    return prim.reshape(indexing.take(x, at, axis), replaced(x.shape, axis, 1))


def _numbers(a: Value, axis: int) -> Value:
    return prim.iota([n if i == axis else 1 for i, n in enumerate(a.shape)], axis, prim.INDEX)


def cholesky(a: Value) -> list[Value]:
    row, column = _numbers(a, 1), _numbers(a, 2)

    def turn(k: Value, carries: list[Value], _: list[Value]) -> control.Turn:
        (factor,) = carries
        rest = _line(a, k, 2) - prim.matmul(factor, prim.swap_last_axes(_line(factor, k, 1)))
        pivot = _line(rest, k, 1)
        root = prim.select(pivot > 0, prim.sqrt(pivot), math.nan)
        return control.Turn([prim.select(prim.equal(column, k) & (row >= k), rest / root, factor)])

    return control.loop(turn, a.shape[1], [prim.zeros_like(a)]).carries


def substitute(a: Value, rows: Value, *, lower: bool) -> list[Value]:
    column = _numbers(a, 2)

    def turn(i: Value, carries: list[Value], _: list[Value]) -> control.Turn:
        (solved,), equation = carries, _line(a, i, 1)
        earlier = prim.select(column < i if lower else column > i, equation, 0)
        rest = _line(rows, i, 2) - prim.matmul(solved, prim.swap_last_axes(earlier))
        return control.Turn([prim.select(prim.equal(column, i), rest / _line(equation, i, 2), solved)])

    return control.loop(turn, a.shape[1], [prim.zeros_like(rows)], reverse=not lower).carries


def lu(a: Value) -> list[Value]:
    (batch, n, _), row, column = a.shape, _numbers(a, 1), _numbers(a, 2)

    def turn(k: Value, carries: list[Value], _: list[Value]) -> control.Turn:
        factors, order, sign = carries
        sizes = prim.select(row >= k, prim.absolute(_line(factors, k, 2)), -1)
        best = prim.cast(first_position_of(prim.reduce_max(sizes, [1], keepdims=True), sizes, [1]), prim.INDEX)
        exchange = prim.select(prim.equal(row, k), best, prim.select(prim.equal(row, best), k, row))
        factors, order = (rows_at(x, prim.reshape(exchange, (batch, n))) for x in (factors, order))

        leading = _line(factors, k, 1)
        pivot = _line(leading, k, 2)
        multiples = _line(factors, k, 2) / prim.select(prim.equal(pivot, 0), 1, pivot)
        reduced = prim.select(column > k, factors - multiples * leading, multiples)
        factors = prim.select((row > k) & (column >= k), reduced, factors)
        return control.Turn([factors, order, prim.select(prim.reshape(best, (batch,)) > k, -sign, sign)])

    return control.loop(turn, n, [a, prim.iota((batch, n), 1, prim.INDEX), prim.full((batch,), 1, a.dtype)]).carries


def lq(a: Value) -> list[Value]:
    (batch, rows, columns), column = a.shape, _numbers(a, 2)

    def turn(k: Value, carries: list[Value], _: list[Value]) -> control.Turn:
        """Apply the Householder reflection that zeroes row `k` to the right of the diagonal."""
        line = prim.select(column >= k, _line(carries[0], k, 1), 0)
        line = line / _or_one(prim.reduce_max(prim.absolute(line), [2], keepdims=True))
        head, squares = _line(line, k, 2), prim.reduce_sum(prim.select(column > k, line * line, 0), [2], True)
        length = prim.sqrt(head * head + squares)
        left = prim.select(prim.equal(squares, 0), head, prim.select(head < 0, length, -length))
        v = prim.select(prim.equal(column, k), 1, line / _or_one(head - left))
        weighted = prim.swap_last_axes(v * ((left - head) / _or_one(left)))
        return control.Turn([x - prim.matmul(x, weighted) * v for x in carries])

    square = batch, columns, columns
    identity = prim.cast(prim.equal(prim.iota(square, 1), prim.iota(square, 2)), a.dtype)
    reflected, basis = control.loop(turn, rows, [a, identity]).carries
    triangle = prim.select(column <= _numbers(a, 1), reflected, 0)
    return [prim.swap_last_axes(prim.slice_axis(basis, 2, 0, rows)), prim.slice_axis(triangle, 2, 0, rows)]


def _or_one(x: Value) -> Value:
    return prim.select(prim.equal(x, 0), 1, x)
