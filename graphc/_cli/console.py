"""What the commands share to talk to a terminal: reports go to stdout, progress and notes to stderr."""

import json
import math
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from graphc._pictures.svg import visible
from graphc.base import MXNetError

Report: TypeAlias = dict[str, Any]

_FIRST_SHOWN_SECONDS, _REDRAW_SECONDS = 0.3, 0.1
_LOGGED_AFTER_SECONDS = 5.0
_ERASE = "\r\x1b[K"


class UsageError(MXNetError):
    """The command line itself needs changing."""


def printable(text: str) -> str:
    """Names come from files, and must not carry escape sequences to the terminal."""
    encoding = sys.stdout.encoding or "utf-8"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


def strict_json(report: Report) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2)


def note(text: str) -> None:
    print("graphc: note:", printable(text), file=sys.stderr)


@contextmanager
def working(what: str) -> Iterator[None]:
    """On a terminal, show `what` with a running clock. In a log, write one line if it takes long."""
    done, start, what = threading.Event(), time.monotonic(), printable(what)

    def show() -> None:
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            if not done.wait(_LOGGED_AFTER_SECONDS):
                print(f"{what}...", file=sys.stderr, flush=True)
        elif not done.wait(_FIRST_SHOWN_SECONDS):
            width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 12  # A wrapped line cannot be erased.
            while not done.wait(_REDRAW_SECONDS):
                print(f"{_ERASE}{what[:width]}... {time.monotonic() - start:.1f}s", end="", file=sys.stderr, flush=True)
            print(_ERASE, end="", file=sys.stderr, flush=True)

    if os.environ.get("GRAPHC_PROGRESS") == "0":
        yield
        return
    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> list[str]:
    """Indented lines with aligned columns. Those in `right` hold numbers."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = ([(c.rjust if i in right else c.ljust)(widths[i]) for i, c in enumerate(row)] for row in cells)
    return [("  " + "  ".join(row)).rstrip() for row in aligned]


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def quantity(number: float, unit: str = "") -> str:
    """As in 4.09 GFLOP."""
    power = min(int(math.log10(max(number * 1.0005, 1))) // 3, 5)
    return f"{number / 1000**power:.3g} {['', *'kMGTP'][power]}{unit}".strip()


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"


def shape_text(shape: Sequence[object] | None) -> str:
    return "?" if shape is None else f"({', '.join('?' if n is None else str(n) for n in shape)})"
