"""The one-line progress bar that `fit` draws on a terminal."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from graphc.metric import EvalMetric

_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24
_ERASE = "\r\x1b[K"


def _wanted() -> bool:
    if os.environ.get("GRAPHC_PROGRESS") == "0" or os.environ.get("TERM") == "dumb":
        return False
    with suppress(AttributeError, ValueError):  # stderr may be None or closed.
        return sys.stderr.isatty()
    return False


def _clock(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02d}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02d}m"


class EpochProgress:
    """Shows one epoch, and leaves its last state on the screen. Off a terminal it writes nothing.

    `batches` is the expected number of batches, or 0 where that is unknown.
    """

    def __init__(self, epoch: int, num_epoch: int, batches: int, metric: EvalMetric) -> None:
        self._shown = _wanted()
        self._title = f"Epoch {epoch + 1:>{len(str(num_epoch))}}/{num_epoch}"
        self._batches, self._metric = batches, metric
        self._done = 0
        self._line = ""
        self._start = self._drawn_at = time.monotonic()

    def __enter__(self) -> Self:
        self._draw([])
        return self

    def __exit__(self, *exception: object) -> None:
        self._write("\n")

    def advance(self) -> None:
        self._done += 1
        if self._shown and time.monotonic() - self._drawn_at >= _REDRAW_SECONDS:
            self._draw(self._metric.get_global_name_value())

    def finish(self, values: list[tuple[str, float]]) -> None:
        self._batches = self._done
        self._draw(values)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Clear the line while callbacks run, so that what they print does not run into it."""
        self._write(_ERASE)
        yield
        self._write(self._line)

    def _draw(self, values: list[tuple[str, float]]) -> None:
        if not self._shown:
            return
        self._drawn_at = time.monotonic()
        elapsed, done, total = self._drawn_at - self._start, self._done, self._batches
        if total and done <= total:
            bar = ("=" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH)
            timing = f"{_clock(elapsed * (total - done) / done)} left" if 0 < done < total else _clock(elapsed)
            position = f"[{bar}] {done:>{len(str(total))}}/{total}  {timing}"
        else:
            position = f"batch {done}  {_clock(elapsed)}"
        text = "  ".join([f"{self._title} {position}", *(f"{name} {value:.4f}" for name, value in values)])
        self._line = text[: _columns() - 1]  # A line that wraps cannot be erased.
        self._write(_ERASE + self._line)

    def _write(self, text: str) -> None:
        if self._shown:
            sys.stderr.write(text)
            sys.stderr.flush()


def _columns() -> int:
    with suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 80
