"""Branches, barriers and the ends of threads."""

from __future__ import annotations

from graphc_runtime.cuda.simulator import machine
from graphc_runtime.cuda.simulator.assembler import Assembler
from graphc_runtime.cuda.simulator.instructions.rules import Modifiers, rule
from graphc_runtime.cuda.simulator.ptx import PtxError


@rule("bra(?:.uni)?")
def _branch(code: Assembler, m: Modifiers, label: str) -> None:
    code.branch(label)


@rule("brx.idx(?:.uni)?")
def _indexed_branch(code: Assembler, m: Modifiers, index: str, table: str) -> None:
    if table not in code.entry.branch_tables:
        raise PtxError(f"there are no branch targets {table}")
    for position, label in enumerate(code.entry.branch_tables[table]):
        code.branch(label, code.apply("eq_u32", code.read(index), code.constant(position)))
    code.effect("trap")


@rule("ret(?:.uni)?|exit")
def _exit(code: Assembler, m: Modifiers) -> None:
    code.control(machine.EXIT)


@rule("trap")
def _trap(code: Assembler, m: Modifiers) -> None:
    code.effect("trap")


@rule("bar(?:.cta)?.sync|barrier(?:.cta)?.sync(?:.aligned)?")
def _barrier(code: Assembler, m: Modifiers, name: str, threads: str | None = None) -> None:
    if threads:
        raise PtxError("a barrier for a part of a block is not simulated")
    code.control(machine.BARRIER)
