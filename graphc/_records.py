"""The RecordIO format. docs/formats.md has the layout."""

import os
import struct
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphc._exceptions import BadValueError
from graphc._sources import PathLike, line_error, local_path, numbered_lines

Key = TypeVar("Key")

_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_HEADER = struct.Struct("<IfQQ")


class IRHeader(NamedTuple):
    """What precedes an image in a record. `label` is a number, or an array whose length is `flag`."""

    flag: int
    label: Any
    id: int
    id2: int


def encoded(record: bytes) -> bytes:
    """The record as it is stored: cut wherever it holds the magic number at a multiple of 4."""
    if len(record) >> _LENGTH_BITS:
        raise BadValueError(f"A record holds less than 512 MiB, but this one has {len(record):,} bytes; split it.")
    parts, start, found = [], 0, record.find(_MAGIC)
    while found >= 0:
        if found % 4 == 0:
            parts.append(record[start:found])
            start = found + 4
        found = record.find(_MAGIC, found + 4)
    parts.append(record[start:])
    kinds = [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST] if len(parts) > 1 else [_WHOLE]
    return b"".join(
        _MAGIC + struct.pack("<I", kind << _LENGTH_BITS | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )


class RecordFile:
    """Reads at offsets and keeps no position, so threads and forked processes can share it."""

    def __init__(self, path: PathLike) -> None:
        self.path = local_path(path)
        self._file = open(self.path, "rb", buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordFile, (self.path,)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def name(self, offset: int) -> str:
        return f"the record at byte {offset:,} of {self.path}"

    def _parts(self, offset: int) -> Iterator[tuple[int, int]]:
        """Where each part's bytes start, and how many they are."""
        position, allowed, size = offset, (_WHOLE, _FIRST), self.size
        while True:
            head = os.pread(self._file.fileno(), 8, position) if 0 <= position < size else b""
            kind, length = divmod(int.from_bytes(head[4:], "little"), 1 << _LENGTH_BITS)
            if not _MAGIC.startswith(head[:4]) or (len(head) == 8 and kind not in allowed):
                cause = "it is no RecordIO file" if position == 0 else "the file is damaged, or the index is another's"
                raise BadValueError(f"Cannot read {self.name(offset)}: it starts with {head.hex(' ')}, so {cause}.")
            if len(head) < 8 or position + 8 + length > size:
                raise BadValueError(f"Cannot read {self.name(offset)}: the file is truncated at {size:,} bytes.")
            yield position + 8, length
            if kind in (_WHOLE, _LAST):
                return
            position, allowed = position + 8 + length + -length % 4, (_MIDDLE, _LAST)

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record there, and the offset of the next."""
        parts = list(self._parts(offset))
        record = _MAGIC.join([os.pread(self._file.fileno(), length, start) for start, length in parts])
        return record, _end_of(*parts[-1])

    def offsets(self) -> list[int]:
        found, offset, size = [], 0, self.size
        while offset < size:
            found.append(offset)
            offset = _end_of(*list(self._parts(offset))[-1])
        return found

    def unpacked(self, offset: int) -> tuple[IRHeader, bytes]:
        return unpack(self.read(offset)[0], self.name(offset))


def _end_of(start: int, length: int) -> int:
    return start + length + -length % 4


def read_index(path: PathLike, key_type: Callable[[str], Key]) -> list[tuple[Key, int]]:
    """The keys and offsets of an `.idx` file."""
    entries = []
    for number, line in numbered_lines(path):
        try:
            key, offset = line.strip().rsplit("\t" if "\t" in line.strip() else None, 1)
            entries.append((key_type(key), int(offset)))
        except ValueError:
            raise line_error(path, number, f"{line!r:.60} is not a key, a tab and an offset") from None
    return entries


def pack(header: IRHeader, payload: bytes) -> bytes:
    if np.ndim(header.label) == 0:
        return _HEADER.pack(0, header.label, header.id, header.id2) + payload
    labels = np.asarray(header.label, "<f4")
    return _HEADER.pack(labels.size, 0, header.id, header.id2) + labels.tobytes() + payload


def unpack(record: bytes, source: str) -> tuple[IRHeader, bytes]:
    end = _HEADER.size + 4 * int.from_bytes(record[:4], "little")
    if len(record) < end:
        raise BadValueError(
            f"Cannot unpack {source}: its header needs {end:,} of {len(record):,} bytes; pack made none."
        )
    header = IRHeader(*_HEADER.unpack_from(record))
    if header.flag:
        header = header._replace(label=np.frombuffer(record, "<f4", header.flag, _HEADER.size).copy())
    return header, record[end:]
