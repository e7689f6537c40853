"""Reading PTX text into variables, kernels and statements."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*\.(?:loc|file)\b[^\n]*", re.DOTALL | re.MULTILINE)
_TOP_LEVEL = re.compile(
    r"\s*(?:\.version\s+\S+|\.address_size\s+64|\.target\s+sm_(?P<sm>\d+)[^\n]*|\.pragma[^;]*;"
    r"|(?:\.(?:visible|weak)\s+)?\.entry\s+(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?(?P<limits>[^{]*)\{"
    r"|(?P<variable>(?:\.(?:visible|weak|extern)\s+)?\.(?:shared|global|const)\b[^;]*);|(?P<end>\Z))"
)
_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+):(?!:)"
    r"|(?:@(?P<guard>!?[%\w$]+)\s+)?(?P<opcode>[\w.:]+)\s*(?P<operands>[^;]*);)"
)
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_VARIABLE = re.compile(
    r"(?:\.(?:visible|weak|extern)\s+)?\.(?P<space>shared|global|const|local|param)\s+(?:\.align\s+(?P<align>\d+)\s+)?"
    r"\.(?P<type>[bsuf](?:8|16|32|64))\s+(?:\.ptr\s*(?:\.\w+\s*)??(?:\.align\s+\d+\s+)?)?(?P<name>[\w$]+)\s*"
    r"(?P<extents>(?:\[\d*\])*)\s*(?:=(?P<values>.*))?",
    re.DOTALL,
)


class PtxError(Exception):
    """The text is not PTX, or not of the part that is simulated."""


class Statement(NamedTuple):
    line: int
    guard: str | None
    opcode: str
    operands: list[str]


@dataclass
class Variable:
    name: str
    space: str
    alignment: int
    size: int  # 0 for dynamic shared memory.
    contents: bytes


@dataclass
class Entry:
    name: str
    variables: list[Variable]
    max_threads: int
    required_block: tuple[int, ...] | None
    register_bits: dict[str, int] = field(default_factory=dict)  # `%r<9>` is listed as `%r`.
    statements: list[Statement] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Source:
    lines: list[str]
    sm: int = 0
    variables: list[Variable] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


def parse(text: str) -> Source:
    source = Source(text.split("\n"))
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    position = 0
    while (found := _TOP_LEVEL.match(text, position)) and found["end"] is None:
        position = found.end()
        if found["sm"]:
            source.sm = int(found["sm"])
        elif found["variable"]:
            source.variables.append(_variable(found["variable"]))
        elif found["name"]:
            source.entries.append(_header(found))
            position = _read_body(source.entries[-1], text, position)
    if not found:
        raise _unreadable(text, position)
    if not source.sm:
        raise PtxError("the module has no .target")
    return source


def literal(text: str, kind: str) -> int:
    """The bits of a number that is used as the type `kind`."""
    if text[:2] in ("0f", "0F", "0d", "0D"):
        written, bits = "f32" if text[1] in "fF" else "f64", int(f"0x{text[2:]}", 0)
        if kind not in ("f32", "f64") or kind == written:
            return bits
        value = struct.unpack("<f" if written == "f32" else "<d", bits.to_bytes(int(written[1:]) // 8, "little"))[0]
    elif kind in ("f32", "f64"):
        value = float(text)
    else:
        digits = text.removesuffix("U")
        return int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0) % 2**64
    return int.from_bytes(struct.pack("<f" if kind == "f32" else "<d", value), "little")


def _unreadable(text: str, position: int) -> PtxError:
    rest = text[position:].lstrip()
    line = text.count("\n", 0, len(text) - len(rest)) + 1
    start = rest.partition("\n")[0][:80]
    hint = "; calls are not simulated, so inline every function" if ".func" in start else ""
    return PtxError(f"line {line}: cannot read {start!r}{hint}" if rest else "the text ends inside a kernel")


def _header(found: re.Match[str]) -> Entry:
    limits = {
        name: (*map(int, extents.split(",")), 1, 1)[:3]
        for name, extents in re.findall(r"\.(maxntid|reqntid)\s+([\d, ]*\d)", found["limits"])
    }
    parameters = [_variable(text) for text in _OPERAND.findall(found["parameters"] or "")]
    return Entry(found["name"], parameters, math.prod(limits.get("maxntid", [1024])), limits.get("reqntid"))


def _read_body(entry: Entry, text: str, position: int) -> int:
    """Returns where the body ends. Scopes are flattened: compilers use them only for short-lived registers."""
    depth, line, counted, label = 1, 1, 0, ""
    while depth:
        if not (found := _STATEMENT.match(text, position)):
            raise _unreadable(text, position)
        position = found.end()
        brace, new_label, guard, opcode, operands = found.groups()
        if brace:
            depth += 1 if brace == "{" else -1
        elif new_label:
            label = new_label
            entry.labels[label] = len(entry.statements)
        elif opcode[0] != ".":
            start = found.start("opcode")
            line, counted = line + text.count("\n", counted, start), start
            entry.statements.append(Statement(line, guard, opcode, [o.strip() for o in _OPERAND.findall(operands)]))
        elif opcode.startswith(".reg"):
            entry.register_bits.update(_registers(f"{opcode[4:]} {operands}"))
        elif opcode == ".branchtargets":
            entry.branch_tables[label] = [target.strip() for target in operands.split(",")]
        elif opcode != ".pragma":
            entry.variables.append(_variable(f"{opcode} {operands}"))
    return position


def _registers(declaration: str) -> Iterator[tuple[str, int]]:
    kind, *names = declaration.replace(",", " ").split()
    for name in names:
        yield name.partition("<")[0], 1 if kind == ".pred" else 64 if kind.endswith("64") else 32


def _variable(declaration: str) -> Variable:
    if not (found := _VARIABLE.fullmatch(declaration.strip())):
        raise PtxError(f"cannot read the declaration {declaration.strip()[:80]!r}")
    kind = found["type"]
    width = int(kind[1:]) // 8
    try:
        values = [literal(text, kind) for text in re.findall(r"[^\s,{}]+", found["values"] or "")]
    except ValueError:
        raise PtxError(f"the initial value of {found['name']} is not made of numbers") from None
    contents = b"".join(value.to_bytes(8, "little")[:width] for value in values)
    size = width * math.prod(int(extent or 0) for extent in re.findall(r"\[(\d*)\]", found["extents"]))
    return Variable(found["name"], found["space"], int(found["align"] or width), max(size, len(contents)), contents)
