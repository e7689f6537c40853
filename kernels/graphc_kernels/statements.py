"""Statements, for kernels whose accesses have an order. They are expressions, so they hash, print and rewrite alike.

| op | operands | detail | indices |
|---|---|---|---|
| block | statements | | |
| assign | the value | the local's number | |
| local | | its number (an expression: what was last assigned) | |
| for | start, stop, body | | the axis |
| if | condition, body | | |
| leave | condition (it ends the innermost `for` if true) | | |

A `store` is a statement too.
"""

from __future__ import annotations

from collections.abc import Iterable

from graphc_kernels.expr import BOOL, DType, Expr
from graphc_runtime.extents import Axis


def block(statements: Iterable[Expr]) -> Expr:
    return Expr("block", BOOL, tuple(statements))


def local(number: int, dtype: DType) -> Expr:
    return Expr("local", dtype, detail=number)


def assign(number: int, value: Expr) -> Expr:
    return Expr("assign", value.dtype, (value,), number)


def for_each(axis: Axis, start: Expr, stop: Expr, body: Expr) -> Expr:
    return Expr("for", BOOL, (start, stop, body), indices=(axis,))


def when(condition: Expr, body: Expr) -> Expr:
    return Expr("if", BOOL, (condition, body))


def leave_if(condition: Expr) -> Expr:
    return Expr("leave", BOOL, (condition,))
