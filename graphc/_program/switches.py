"""The environment's switches for looking inside the compiler."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection
from pathlib import Path

from graphc._passes import OPTIMIZATIONS
from graphc.base import MXNetError
from graphc_runtime.files import write_atomically

PASS_NAMES = (
    "multiply_levels",
    *dict.fromkeys(step.__name__ for step in OPTIMIZATIONS),
    "layout",
    "winograd",
    "recompute",
    "fuse",
    "band",
    "reuse_memory",
)

_programs = itertools.count()


def disabled_passes() -> Collection[str]:
    """The passes that GRAPHC_DISABLE lists."""
    names = os.environ.get("GRAPHC_DISABLE", "").replace(",", " ").split()
    if unknown := set(names).difference(PASS_NAMES, ["all"]):
        raise MXNetError(f"GRAPHC_DISABLE names {sorted(unknown)}; choose from {', '.join(PASS_NAMES)}, or all")
    return PASS_NAMES if "all" in names else names


class Dump:
    """Writes the stages of one compilation to a new folder under GRAPHC_DUMP, if that is set."""

    def __init__(self) -> None:
        root = os.environ.get("GRAPHC_DUMP")
        self._folder = Path(root, f"program-{os.getpid()}-{next(_programs)}") if root else None
        self._files, self.is_on = itertools.count(), bool(root)

    def __call__(self, name: str, contents: Callable[..., object], *arguments: object) -> None:
        if self._folder is not None:
            self._folder.mkdir(parents=True, exist_ok=True)
            with write_atomically(self._folder / f"{next(self._files):03}-{name}", durable=False) as file:
                file.write(f"{contents(*arguments)}\n".encode(errors="backslashreplace"))
