"""What each PTX instruction means, in the interpreter's operations. An opcode that no rule matches whole is refused."""

from __future__ import annotations

from graphc_runtime.cuda.simulator.assembler import Assembler, Code
from graphc_runtime.cuda.simulator.instructions import control, conversions, floats, integers, memory, warps
from graphc_runtime.cuda.simulator.instructions.rules import rule_for
from graphc_runtime.cuda.simulator.ptx import PtxError, Source

__all__ = ["assemble", "control", "conversions", "floats", "integers", "memory", "warps"]


def assemble(assembler: Assembler, source: Source) -> Code:
    for statement in assembler.entry.statements:
        try:
            rule, modifiers, oldest = rule_for(statement.opcode)
            if source.sm < oldest:
                raise PtxError(f"{statement.opcode} needs sm_{oldest}, and the target is sm_{source.sm}")
            assembler.begin(statement)
            rule(assembler, modifiers, *statement.operands)
        except (PtxError, TypeError, ValueError) as error:
            cause = error if isinstance(error, PtxError) else f"wrong operands for {statement.opcode}"
            text = " ".join(source.lines[statement.line - 1].split())
            raise PtxError(f"{cause}, in the kernel {assembler.entry.name} at line {statement.line}: {text}") from error
    return assembler.finish()
