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
        with _new_file(draft) as file:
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


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """Where the system can, it has no name until it is whole, so that a killed writer leaves nothing behind."""
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o666)
    except (AttributeError, OSError):
        descriptor = None
    with open(path, "xb") if descriptor is None else open(descriptor, "r+b") as file:
        yield file
        if descriptor is not None:
            file.flush()
            try:  # Without a `dir_fd`, which an absolute path ignores, Python would link to the link.
                os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
            except OSError:  # There is no /proc.
                file.seek(0)
                with open(path, "xb") as copy:
                    os.fchmod(copy.fileno(), os.fstat(descriptor).st_mode)
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
