"""Writing a file so that readers see the old contents or the new, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` once the block ends without an error.

    `durable` waits for the disk, which data that can be rebuilt need not do.
    """
    target = Path(os.path.realpath(path))  # Keeps a symbolic link a link.
    if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
