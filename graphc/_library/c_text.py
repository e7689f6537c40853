"""Writing C. Users' names stay text, in strings and in comments."""

from __future__ import annotations

from collections.abc import Iterable

from graphc._exceptions import BadValueError

_PLAIN = frozenset(range(32, 127)) - set(b'"\\?')


def string(text: str) -> str:
    if "\0" in text:
        raise BadValueError(f"The name {text!r:.100} has a NUL character, which C cannot hold; rename it.")
    return '"' + "".join(chr(c) if c in _PLAIN else f"\\{c:03o}" for c in text.encode(errors="backslashreplace")) + '"'


def in_comment(text: str) -> str:
    """Printable ASCII that can neither end a comment, nor open one, nor join the next line."""
    shown = text.encode("unicode_escape").decode().replace("\\\\", "\\")
    return shown.replace("*/", "*\\x2f").replace("/*", "\\x2f*").replace("??", "?\\x3f")


def braces(*fields: object) -> str:
    return "{" + ", ".join(map(str, fields)) + "}"


class Unit:
    """A C file of constant arrays."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}

    def array(self, type: str, items: Iterable[object]) -> str:
        """The name of an array of these. An empty one gets a spare element, as C has no empty arrays."""
        text = ", ".join(map(str, items)) or "0"
        if (type, text) not in self._names:
            self._names[type, text] = name = f"array{len(self._names)}"
            self.lines.append(f"static {type} const {name}[] = {{{text}}};")
        return self._names[type, text]

    def strings(self, texts: Iterable[str]) -> str:
        return self.array("const char *", map(string, texts))
