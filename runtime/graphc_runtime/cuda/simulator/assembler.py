"""Builds a kernel's code for the interpreter: registers, constants, variables and operations."""

from __future__ import annotations

import array
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from graphc_runtime.cuda.simulator import machine
from graphc_runtime.cuda.simulator.ptx import Entry, PtxError, Statement, Variable, literal

SPACES = {
    "global": machine.GLOBAL,
    "const": machine.GLOBAL,
    "shared": machine.SHARED,
    "local": machine.LOCAL,
    "param": machine.PARAM,
    None: machine.GENERIC,
}
_ADDRESS = re.compile(r"\[\s*([%\w$]+)\s*(?:\+\s*(-?\w+)\s*)?\]")
_NUMBER, _FIRST_OPERAND = 2, 11  # Places in a row of `machine.INSTRUCTION`.
_PADDING = [0] * machine.OPERANDS


class Layout:
    """The variables of one space. Region 0 is empty, so that a null pointer is out of bounds."""

    def __init__(self) -> None:
        self.regions = [(0, 0)]
        self.size = 0

    def add(self, size: int, alignment: int) -> int:
        """Returns the variable's address."""
        start = -(-self.size // alignment) * alignment
        self.regions.append((start, size))
        self.size = start + size
        return len(self.regions) - 1 << machine.VARIABLE_BITS


@dataclass
class Code:
    instructions: bytes
    constants: bytes
    register_count: int
    layouts: dict[int, Layout]
    granule: int


class Assembler:
    """Values are numbers of registers. A statement's operands are texts."""

    def __init__(
        self, entry: Entry, variables: Sequence[Variable], addresses: Mapping[str, int], find: Callable[[str], int]
    ) -> None:
        """`addresses` are those of global variables, and `find` gives that of an operation."""
        self.entry, self._find = entry, find
        self._registers: dict[str | int, int] = {name: index for index, name in enumerate(machine.SPECIAL_REGISTERS)}
        self._constants = array.array("Q")
        self._rows: list[list[int]] = []
        self._starts: list[int] = []  # Each statement's first row.
        self._branches: list[tuple[list[int], str]] = []
        self._context = (0, 0, 0)  # The statement's line and guard, and whether that is negated.
        self._temporaries, self._fresh = 0, -1
        self.granule = 16  # The smallest access that may go to shared memory.
        self._layouts = {space: Layout() for space in (machine.SHARED, machine.LOCAL, machine.PARAM)}
        self._addresses = dict(addresses)
        self._lay_out([*variables, *entry.variables])

    def _lay_out(self, variables: Sequence[Variable]) -> None:
        for variable in variables:
            if variable.size and variable.name not in self._addresses:
                layout = self._layouts[SPACES[variable.space]]
                self._addresses[variable.name] = layout.add(variable.size, variable.alignment)
        dynamic = self._layouts[machine.SHARED].add(0, 16)  # A launch gives it a size.
        self._addresses.update({variable.name: dynamic for variable in variables if not variable.size})

    def begin(self, statement: Statement) -> None:
        self._starts.append(len(self._rows))
        guard = statement.guard
        self._context = (statement.line, self.register(guard.lstrip("!")) if guard else 0, (guard or " ")[0] == "!")
        self._temporaries = 0

    def finish(self) -> Code:
        self._starts.append(len(self._rows))
        self._context = (0, 0, 0)
        self.control(machine.EXIT)
        for row, label in self._branches:
            row[_NUMBER] = self._starts[self.entry.labels[label]]
        code = b"".join([machine.INSTRUCTION.pack(*row) for row in self._rows])
        return Code(code, self._constants.tobytes(), len(self._registers), self._layouts, self.granule)

    def named(self, name: str) -> int:
        """A register that the PTX does not declare."""
        return self._registers.setdefault(name, len(self._registers))

    def register(self, name: str) -> int:
        if name not in self._registers and name != "_" and not self._declared_bits(name):
            raise PtxError(f"{name} is not a declared register")
        return self.named(name)

    def _declared_bits(self, name: str) -> int | None:
        return self.entry.register_bits.get(name) or self.entry.register_bits.get(name.rstrip("0123456789"))

    def is_predicate(self, name: str) -> bool:
        return self._declared_bits(name) == 1

    def constant(self, bits: int) -> int:
        bits %= 2**64
        if bits not in self._registers:
            self._registers[bits] = len(self._registers)
            self._constants.extend((self._registers[bits], bits))
        return self._registers[bits]

    def temporary(self) -> int:
        """A register that is free until the next statement."""
        self._temporaries += 1
        return self.named(f"temporary {self._temporaries}")

    def read(self, text: str, kind: str = "b32") -> int:
        if (known := self._registers.get(text)) is not None:
            return known
        if text[0] == "!":
            return self.negate(self.read(text[1:]))
        if text[0] in "-0123456789":
            return self.constant(bool(literal(text, kind)) if kind == "pred" else literal(text, kind))
        name, _, offset = text.partition("+")
        if name in self._addresses:
            return self.constant(self._addresses[name] + int(offset or 0))
        return self.constant(32) if text == "WARP_SZ" else self.register(text)

    def address(self, text: str) -> tuple[int, int]:
        """A value of 64 bits, and an offset."""
        if not (found := _ADDRESS.fullmatch(text)):
            raise PtxError(f"{text} is not an address")
        base = self.read(found[1])
        if self._declared_bits(found[1]) == 32:
            return self.apply("extend_u32", self.apply("add_u32", base, self.read(found[2] or "0"))), 0
        return base, int(found[2] or "0", 0)

    def apply(self, operation: str, *arguments: int) -> int:
        self._fresh = self.temporary()
        self._add(machine.LANEWISE, (self._fresh, *arguments), 0, self._find(operation))
        return self._fresh

    def negate(self, predicate: int) -> int:
        return self.apply("xor_u32", predicate, self.constant(1))

    def assign(self, target: str | int, value: int) -> None:
        """`value` may not be used afterwards."""
        register = self.register(target) if isinstance(target, str) else target
        if value != self._fresh:
            self.apply("mov_u64", value)
        self._rows[-1][_FIRST_OPERAND] = register
        self._fresh = -1

    def effect(
        self,
        operation: str,
        *operands: int,
        kind: int = machine.EFFECT,
        combine: str | None = None,
        number: int = 0,
        space: int = 0,
        size: int = 0,
        count: int = 1,
        variant: int = 0,
    ) -> None:
        if space in (machine.SHARED, machine.GENERIC):
            self.granule = min(self.granule, size * count)
        lanewise = self._find(combine) if combine else 0
        self._add(kind, operands, self._find(operation), lanewise, number, (space, size, count, variant))
        self._fresh = -1

    def control(self, kind: int) -> None:
        self._add(kind, (), 0, 0)

    def branch(self, label: str, condition: int | None = None) -> None:
        if label not in self.entry.labels:
            raise PtxError(f"there is no label {label}")
        line, guard, _ = context = self._context
        if condition is not None:
            if guard:
                raise PtxError("an indexed branch with a guard is not simulated")
            self._context = (line, condition, False)
        self.control(machine.BRANCH)
        self._branches.append((self._rows[-1], label))
        self._context = context

    def _add(
        self,
        kind: int,
        operands: Sequence[int],
        effect: int,
        lanewise: int,
        number: int = 0,
        details: Sequence[int] = (0, 0, 0, 0),
    ) -> None:
        padding = _PADDING[len(operands) :]
        self._rows.append([effect, lanewise, number, kind, *self._context, *details, *operands, *padding])
