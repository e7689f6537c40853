"""The table of rules. A rule takes an assembler, the named groups of its pattern, and the operands."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

from graphc_runtime.cuda.simulator.ptx import PtxError

Modifiers = dict[str, Any]
Rule = TypeVar("Rule", bound=Callable[..., None])

_RULES: list[tuple[re.Pattern[str], Callable[..., None]]] = []
# ptxas is the judge of what a target has. These are the mistakes that a generator is likely to make.
_FROM_SM_80 = re.compile(r"cp\.async|redux|m16n8k16|bf16|tf32|\.NaN|(min|max)\S*f16")


def rule(pattern: str) -> Callable[[Rule], Rule]:
    """In `pattern` a dot is a dot, and `<name:a|b>` is a named group."""
    expression = re.compile(re.sub(r"<(\w+):([^>]*)>", r"(?P<\1>\2)", pattern.replace(".", r"\.")))

    def register(function: Rule) -> Rule:
        _RULES.append((expression, function))
        return function

    return register


@functools.cache
def rule_for(opcode: str) -> tuple[Callable[..., None], Modifiers, int]:
    """Also gives the oldest target that has the instruction."""
    for expression, function in _RULES:
        if found := expression.fullmatch(opcode):
            return function, found.groupdict(), 80 if _FROM_SM_80.search(opcode) else 0
    raise PtxError(f"unknown instruction {opcode}")


def elements(text: str, count: int | None = None) -> list[str]:
    """The parts of a vector operand, or a scalar alone."""
    parts = [part.strip() for part in text.strip("{}").split(",")]
    if count not in (None, len(parts)):
        raise PtxError(f"{text} should have {count} elements")
    return parts
