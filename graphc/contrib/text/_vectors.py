"""Reading files of word vectors."""

import itertools
import re
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _sources
from graphc._exceptions import BadValueError
from graphc._sources import PathLike

Entry: TypeAlias = tuple[str, Array[np.float32]]

_HEADER = re.compile(r"\s*([0-9]{1,12})\s+([0-9]{1,6})\s*")
_LONGEST_TOKEN = 4096


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def read_text(path: PathLike, delimiter: str, encoding: str) -> Iterator[Entry]:
    """Lines of a token and its numbers. word2vec and fastText put the counts of both on a line above."""
    lines = _sources.numbered_lines(path, encoding, "strict")
    first = list(itertools.islice(lines, 2))
    width = len(first[-1][1].rstrip().split(delimiter)) - 1 if first else 0
    header = _HEADER.fullmatch(first[0][1].replace(delimiter, " ")) if len(first) == 2 else None
    if header and (int(header[2]) == width or width > 1):
        width, first = int(header[2]), first[1:]
    elif first:
        header, width = None, len(first[0][1].rstrip().split(delimiter)) - 1
    count = 0
    for number, line in itertools.chain(first, lines):
        token, *numbers = line.rstrip().rsplit(delimiter, width)
        # Some of GloVe's tokens have spaces in them, which a line with too many numbers must not pass for.
        if not numbers or len(numbers) < width or (delimiter in token and _is_number(token.rsplit(delimiter)[-1])):
            found = len(line.rstrip().split(delimiter)) - 1
            wanted = f"{width} numbers" if width else "numbers"
            raise _sources.line_error(
                path, number, f"it needs a token and {wanted} between {delimiter!r}, but has {found}"
            )
        try:
            vector = np.array(numbers, np.float32)
        except ValueError:
            wrong = next(text for text in numbers if not _is_number(text))
            raise _sources.line_error(path, number, f"{wrong!r:.40} is not a number") from None
        count += 1
        yield token, vector
    if header and count != int(header[1]):
        raise BadValueError(
            f"{path} has {count:,} vectors, but its first line says {int(header[1]):,}; correct either."
        )


def read_binary(path: PathLike, encoding: str) -> Iterator[Entry]:
    """word2vec's format: a line with both counts, and then each token, a space and its float32 numbers."""
    with _sources.open_bytes(path) as stream:
        if not (header := _HEADER.fullmatch(stream.readline(64).decode("latin-1"))):
            raise BadValueError(f"{path} is no binary word2vec file, as it does not start with a line of two counts.")
        count, size = int(header[1]), 4 * int(header[2])
        for position in range(count):
            token = bytearray()
            while (letter := stream.read(1)) not in (b" ", b"") and len(token) < _LONGEST_TOKEN:
                token += letter
            if letter != b" " or len(contents := stream.read(size)) < size:
                raise BadValueError(f"{path} is truncated or damaged at vector {position + 1:,} of {count:,}.")
            # word2vec cuts long tokens short, even inside a character.
            yield token.lstrip(b"\n").decode(encoding, "replace"), np.frombuffer(contents, "<f4")
        if stream.read(2).strip():
            raise BadValueError(f"{path} goes on after its {count:,} vectors; if it is text, pass binary=False.")
