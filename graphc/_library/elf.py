"""The little that a library's build does to 64-bit, little-endian ELF files."""

from __future__ import annotations

import mmap
import re
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from graphc_runtime.c_api import ELF_MACHINES

_HEADER, _SECTION, _SYMBOL = map(struct.Struct, ("<16sHHIQQQIHHHHHH", "<IIQQQQIIQQ", "<IBBHQQ"))
_PROGBITS, _SYMTAB, _STRTAB, _DYNSYM = 1, 2, 3, 11
_ALLOCATED, _GLOBAL_OBJECT, _HIDDEN = 2, 0x11, 2


class _Section(NamedTuple):
    name: int = 0
    type: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


def _sections(file: bytes | mmap.mmap) -> tuple[int, list[_Section]]:
    """Where their table starts, and its entries."""
    *_, start, _, _, _, _, _, count, _ = _HEADER.unpack_from(file)
    return start, [_Section(*_SECTION.unpack_from(file, start + i * _SECTION.size)) for i in range(count)]


def renamed(code: bytes, rename: Callable[[str], tuple[str, bool]]) -> bytes:
    """`rename` gives each global symbol of an object its new name, and whether to hide it from a library's users."""
    table, sections = _sections(code)
    symbols = next(section for section in sections if section.type == _SYMTAB)
    strings, result = sections[symbols.link], bytearray(code)
    names = bytearray(code[strings.offset : strings.offset + strings.size])
    for at in range(symbols.offset + symbols.info * _SYMBOL.size, symbols.offset + symbols.size, _SYMBOL.size):
        start, kind, visibility, *place = _SYMBOL.unpack_from(code, at)
        name, is_hidden = rename(names[start : names.index(0, start)].decode())
        _SYMBOL.pack_into(result, at, len(names), kind, _HIDDEN if is_hidden else visibility, *place)
        names += name.encode() + b"\0"
    moved = strings._replace(offset=len(code), size=len(names))
    _SECTION.pack_into(result, table + symbols.link * _SECTION.size, *moved)
    return bytes(result + names)


def write_data(
    path: Path, architecture: str, symbol: str, size: int, chunks: Iterable[bytes | memoryview], *, is_hidden: bool
) -> None:
    """Write an object whose one symbol is `size` read-only bytes. No compiler is as quick for a model's weights."""
    names = [b"", b".rodata.graphc", b".note.GNU-stack", b".symtab", b".strtab", symbol.encode()]
    strings = b"".join(name + b"\0" for name in names)
    starts = [sum(len(name) + 1 for name in names[:i]) for i in range(len(names))]
    symbols = bytes(_SYMBOL.size) + _SYMBOL.pack(starts[5], _GLOBAL_OBJECT, _HIDDEN * is_hidden, 1, 0, size)
    at_symbols = _HEADER.size + 5 * _SECTION.size
    at_strings = at_symbols + len(symbols)
    at_data = -(-(at_strings + len(strings)) // 64) * 64
    sections = [
        _Section(alignment=0),
        _Section(starts[1], _PROGBITS, _ALLOCATED, 0, at_data, size, alignment=64),
        _Section(starts[2], _PROGBITS, offset=at_data),
        _Section(starts[3], _SYMTAB, 0, 0, at_symbols, len(symbols), 4, 1, 8, _SYMBOL.size),
        _Section(starts[4], _STRTAB, 0, 0, at_strings, len(strings)),
    ]
    identity, machine = b"\x7fELF\2\1\1", ELF_MACHINES[architecture]
    header = _HEADER.pack(identity, 1, machine, 1, 0, 0, _HEADER.size, 0, _HEADER.size, 0, 0, _SECTION.size, 5, 4)
    with path.open("wb") as file:
        file.write(b"".join([header, *(_SECTION.pack(*x) for x in sections), symbols, strings]).ljust(at_data, b"\0"))
        file.writelines(chunks)


def oldest_glibc(library: Path) -> tuple[int, ...] | None:
    """The newest version of glibc that a shared library refers to, if it refers to any."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        _, sections = _sections(contents)
        strings = sections[next(section for section in sections if section.type == _DYNSYM).link]
        found = re.findall(rb"\0GLIBC_([0-9.]+)(?=\0)", contents[strings.offset : strings.offset + strings.size])
    return max((tuple(map(int, version.split(b"."))) for version in found), default=None)
