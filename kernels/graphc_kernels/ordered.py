"""Code for the statements of an ordered kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from graphc_kernels import arithmetic
from graphc_kernels.expr import Expr, find
from graphc_kernels.point import Point


def emit_statements(statements: Sequence[Expr], point: Point) -> None:
    fn = point.fn
    slots = {x.detail: fn.variable(arithmetic.literal(0, x.dtype)) for x in find(statements, "assign")}

    def evaluating(at: Point, *exprs: Expr) -> Point:
        """A point that remembers nothing from earlier statements."""
        return replace(at, ordered=True, known={x: slots[x.detail].get() for x in find(exprs, "local")})

    def emit(statement: Expr, at: Point, exit_label: str) -> None:
        operands = statement.operands
        match statement.op:
            case "block":
                for inner in operands:
                    emit(inner, at, exit_label)
            case "store":
                evaluating(at, statement).store([statement])
            case "assign":
                slots[statement.detail].set(evaluating(at, operands[0]).value(operands[0]))
            case "leave":
                fn.leave_if(evaluating(at, operands[0]).value(operands[0]), exit_label)
            case "if":
                with fn.when(evaluating(at, operands[0]).value(operands[0])):
                    emit(operands[1], at, exit_label)
            case "for":
                start, stop = map(evaluating(at, *operands[:2]).value, operands[:2])
                with fn.loop(start, stop) as counter:
                    emit(operands[2], at.bind(statement.indices[0], counter), fn.exit_label)

    for statement in statements:
        emit(statement, point, "")
