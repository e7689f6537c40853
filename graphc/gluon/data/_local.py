"""Finding the files of well-known datasets, which graphc never downloads."""

import os
from collections.abc import Sequence
from pathlib import Path

from graphc import _sources
from graphc._exceptions import MissingFileError
from graphc.base import data_dir


def default_root(name: str) -> str:
    return os.path.join(data_dir(), "datasets", name)


def find(root: _sources.PathLike, names: Sequence[str], hint: str = "") -> Path:
    """A file with one of `names`, in `root` or in a folder of it, where unpacking an archive puts it."""
    folder = Path(_sources.local_path(root))
    for pattern in [*names, *(f"*/{name}" for name in names)]:
        if found := sorted(path for path in folder.glob(pattern) if path.is_file()):
            return found[0]
    raise MissingFileError(f"{folder} has no {names[0]}. graphc downloads nothing: put it there, or give root.{hint}")
