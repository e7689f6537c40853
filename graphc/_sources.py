"""Opening the files that data come from."""

import codecs
import gzip
import io
import math
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray as Array

from graphc._exceptions import BadValueError, UnsupportedError

PathLike: TypeAlias = str | os.PathLike[str]

_DAMAGED_GZIP = EOFError, zlib.error, gzip.BadGzipFile


def local_path(path: PathLike) -> str:
    name = os.path.expanduser(os.fspath(path)).removeprefix("file://")
    if name.startswith(("s3://", "hdfs://", "http://", "https://")):
        raise UnsupportedError(f"Cannot open {name}: graphc reads only local files. Copy or mount it first.")
    return name


def files_at(path: PathLike) -> list[str]:
    """The files in a folder, or those that `;` separates, or else the one file."""
    name = local_path(path)
    if os.path.isdir(name):
        found = sorted(str(file) for file in Path(name).iterdir() if file.is_file() and not file.name.startswith("."))
        if not found:
            raise BadValueError(f"The folder {name} has no files.")
        return found
    return [name] if os.path.exists(name) or ";" not in name else [local_path(part) for part in name.split(";") if part]


def open_bytes(path: PathLike) -> BinaryIO:
    """The contents of a file, unpacked if its name ends in `.gz`."""
    name = local_path(path)
    return cast(BinaryIO, gzip.open(name) if name.endswith(".gz") else open(name, "rb"))


def line_error(path: PathLike, number: int, cause: str) -> BadValueError:
    return BadValueError(f"{os.fspath(path)}, line {number}: {cause}.")


def numbered_lines(path: PathLike, encoding: str = "utf-8", errors: str = "replace") -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without their endings. A byte order mark overrides `encoding`."""
    try:
        with open_bytes(path) as stream:
            start = stream.peek(3)  # type: ignore[attr-defined]
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                encoding = "utf-16"
            elif start.startswith(codecs.BOM_UTF8):
                encoding = "utf-8-sig"
            for number, line in enumerate(io.TextIOWrapper(stream, encoding, errors), 1):
                if not line.isspace():
                    yield number, line.rstrip("\n")
    except UnicodeError as error:
        raise BadValueError(f"{os.fspath(path)} is not {encoding} text ({error}); give its encoding.") from None
    except _DAMAGED_GZIP as error:
        raise BadValueError(f"{os.fspath(path)} cannot be unpacked ({error}); fetch it again.") from None


def read_idx(path: PathLike, axes: int) -> Array[np.uint8]:
    """An array of bytes in MNIST's format."""
    name = os.fspath(path)
    try:
        with open_bytes(path) as stream:
            contents = stream.read()
    except _DAMAGED_GZIP as error:
        raise BadValueError(f"{name} cannot be unpacked ({error}); fetch it again.") from None
    start = 4 + 4 * axes
    if contents[:4] != bytes([0, 0, 8, axes]) or len(contents) < start:
        what = "labels" if axes == 1 else "images"
        raise BadValueError(f"{name} is not a file of MNIST {what}: it starts with the bytes {contents[:4].hex(' ')}.")
    shape = struct.unpack_from(f">{axes}I", contents, 4)
    if math.prod(shape) != len(contents) - start:
        raise BadValueError(f"{name} is damaged: it claims the shape {shape}, but has {len(contents) - start:,} bytes.")
    return np.frombuffer(contents, np.uint8, offset=start).reshape(shape)


def read_mnist(images: PathLike, labels: PathLike) -> tuple[Array[np.uint8], Array[np.uint8]]:
    pixels, classes = read_idx(images, 3), read_idx(labels, 1)
    if len(pixels) != len(classes):
        raise BadValueError(f"{images} has {len(pixels):,} images, but {labels} has {len(classes):,} labels.")
    return pixels, classes


def read_image_list(path: PathLike) -> dict[int, tuple[Array[np.float32], str]]:
    """The labels and the file name under each index of a `.lst` file."""
    entries: dict[int, tuple[Array[np.float32], str]] = {}
    for number, line in numbered_lines(path, errors="surrogateescape"):
        fields = line.strip().split("\t") if "\t" in line.strip() else line.split()
        try:
            index, labels = int(fields[0]), np.array(fields[1:-1], np.float32)
        except ValueError:
            labels = np.empty(0, np.float32)
        if not labels.size:
            raise line_error(path, number, f"{line!r:.80} is not an index, labels and a path, with tabs between them")
        if index in entries:
            raise line_error(path, number, f"the index {index} is there twice; give each image its own")
        entries[index] = labels, fields[-1].strip()
    return entries


def part_of(count: int, num_parts: int, part_index: int) -> range:
    """One of `num_parts` runs that together cover `count` items, and differ in length by at most one."""
    if not 0 <= part_index < num_parts:
        raise BadValueError(f"There is no part {part_index} among {num_parts}; parts count from 0.")
    size, longer = divmod(count, num_parts)
    start = size * part_index + min(part_index, longer)
    return range(start, start + size + (part_index < longer))


def filled_part_of(count: int, num_parts: int, part_index: int) -> range:
    """`part_of`, where every part must have an item."""
    part = part_of(count, num_parts, part_index)
    if count < num_parts:
        raise BadValueError(f"There are {count} samples for {num_parts} parts, but each needs at least one.")
    return part
