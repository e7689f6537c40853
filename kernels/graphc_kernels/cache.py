"""Object code on disk, under the hash of all that went into it.

The cache is only ever a shortcut: an entry that is missing, damaged or cannot be written is compiled again.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from graphc_runtime.files import write_atomically
from graphc_runtime.forking import new_lock
from graphc_runtime.settings import cache_folder, whole_number

MAGIC = b"graphc kernel 1\n"
SUFFIX = ".kernel"
DEFAULT_LIMIT_MB = 512

_lock = new_lock()
_room: dict[Path, int] = {}  # Bytes that may still be written to a folder before it is measured again.


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """The entry for `key`, which `build` makes if need be."""
    return find(key) or keep(key, build())


def find(key: str) -> bytes | None:
    path = _path(key)
    with suppress(OSError):
        entry = path.read_bytes()
        code = entry[len(_header(key, b"")) :]
        if entry.startswith(_header(key, code)):
            with suppress(OSError):
                path.touch()  # Eviction goes by the time of last use.
            return code
    return None


def keep(key: str, code: bytes) -> bytes:
    path = _path(key)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(path, durable=False) as file:
            size = file.write(_header(key, code) + code)
        _keep_within_limit(path.parent, size)
    return code


def _path(key: str) -> Path:
    return cache_folder() / (hashlib.sha256(key.encode()).hexdigest()[:40] + SUFFIX)


def _header(key: str, code: bytes) -> bytes:
    return MAGIC + hashlib.sha256(key.encode() + code).digest()


def _keep_within_limit(cache: Path, added: int) -> None:
    with _lock:
        _room[cache] = _room.get(cache, 0) - added
        if _room[cache] >= 0:
            return
        limit = whole_number("GRAPHC_CACHE_MB", DEFAULT_LIMIT_MB) << 20
        entries = []
        for entry in os.scandir(cache):
            with suppress(OSError):  # Another process may be evicting too.
                if entry.name.endswith(SUFFIX):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        used = sum(size for _, size, _ in entries)
        if used > limit:
            for _, size, path in sorted(entries):
                if used > limit * 3 // 4:
                    Path(path).unlink(missing_ok=True)
                    used -= size
        _room[cache] = min(limit - used, limit // 8)
