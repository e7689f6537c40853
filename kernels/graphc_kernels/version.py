"""Cache keys that change with the compiler itself."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

import graphc_runtime
from graphc_kernels import llvm


def cache_key(what: str, target: object) -> str:
    return f"{_compiler_version()}\n{target}\n{what}"


@functools.cache
def _compiler_version() -> str:
    """A hash of the generator itself, so that no change to it can meet stale code."""
    return llvm.VERSION + source_hash([Path(__file__).parent, Path(graphc_runtime.__file__).parent])


def source_hash(packages: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for package in packages:
        for source in sorted([*package.rglob("*.py")] or package.rglob("*.pyc")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
