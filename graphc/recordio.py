"""RecordIO files: many records of bytes in one file, read in order or by key."""

import io as _io
import os as _os
import typing as _t
import weakref as _weakref
from collections.abc import Callable as _Callable
from contextlib import ExitStack as _ExitStack

import numpy as _np

from graphc import _pixels, _records, _sources
from graphc._exceptions import BadValueError as _BadValueError
from graphc._records import IRHeader
from graphc_runtime.files import write_atomically as _write_atomically

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]

_inherited: list[_ExitStack] = []
"""Drafts that a forked process must leave to its parent."""


def _commit(drafts: _ExitStack, owner: int) -> None:
    if _os.getpid() == owner:
        drafts.close()
    else:
        _inherited.append(drafts)


class MXRecordIO:
    """Reads (`flag="r"`) or writes (`"w"`) records in order.

    A written file appears when it is closed or dropped. If a `with` block fails, an older file stays as it was.
    """

    def __init__(self, uri: _sources.PathLike, flag: str) -> None:
        if flag not in ("r", "w"):
            raise _BadValueError(f"flag is {flag!r}; use 'r' to read or 'w' to write.")
        self.uri, self.flag, self.writable, self.is_open = _sources.local_path(uri), flag, flag == "w", False
        self.open()

    def open(self) -> None:
        """Start at the first record."""
        self.close()
        self._position = 0
        if self.writable:
            self._drafts = _ExitStack()
            self._stream = self._drafts.enter_context(_write_atomically(self.uri))
            self._release: _Callable[[], object] = _weakref.finalize(self, _commit, self._drafts, _os.getpid())
        else:
            self._file = _records.RecordFile(self.uri)
            self._release = self._file.close
        self.is_open = True

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._release()

    def reset(self) -> None:
        """Go back to the first record. A writer starts an empty file."""
        self.open()

    def __enter__(self) -> _t.Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self.writable and self.is_open:
            self._drafts.__exit__(*failure)  # type: ignore[arg-type]
        self.close()

    def __getstate__(self) -> dict[str, _t.Any]:
        if self.writable:
            raise _BadValueError(f"A writer of {self.uri} cannot be pickled, as each copy would replace the file.")
        return {name: value for name, value in vars(self).items() if name not in ("_file", "_release")}

    def __setstate__(self, state: dict[str, _t.Any]) -> None:
        vars(self).update(state)
        if self.is_open:
            self._file = _records.RecordFile(self.uri)
            self._release = self._file.close

    def _require(self, flag: str) -> None:
        if not self.is_open:
            raise _BadValueError(f"{self.uri} is closed; call open().")
        if flag != self.flag:
            raise _BadValueError(f"{self.uri} was opened with {self.flag!r}, but this needs {flag!r}.")

    def write(self, buf: bytes) -> None:
        self._require("w")
        if isinstance(buf, str):
            raise TypeError("A record is bytes; convert text with encode().")
        self._position += self._stream.write(_records.encoded(bytes(memoryview(buf))))

    def read(self) -> bytes | None:
        """The next record, or None at the end."""
        self._require("r")
        if self._position >= self._file.size:
            return None
        record, self._position = self._file.read(self._position)
        return record


class MXIndexedRecordIO(MXRecordIO):
    """Records under keys, which the text file `idx_path` maps to offsets. `keys` lists them in that file's order."""

    def __init__(
        self, idx_path: _sources.PathLike, uri: _sources.PathLike, flag: str, key_type: _Callable[..., _t.Any] = int
    ) -> None:
        self.idx_path, self.key_type = _sources.local_path(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        entries = [] if self.writable else _records.read_index(self.idx_path, self.key_type)
        super().open()
        self.idx, self.keys = dict(entries), [key for key, _ in entries]
        if self.writable:
            self._index = self._drafts.enter_context(_write_atomically(self.idx_path))

    def _offset(self, idx: _t.Any) -> int:
        self._require("r")
        if idx not in self.idx:
            raise KeyError(f"{self.idx_path} has no key {idx!r}.")
        return self.idx[idx]

    def seek(self, idx: _t.Any) -> None:
        """Make that key's record the next to be read."""
        self._position = self._offset(idx)

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: _t.Any) -> bytes:
        """That key's record. Threads may call this at once."""
        offset = self._offset(idx)
        record, self._position = self._file.read(offset)
        return record

    def write_idx(self, idx: _t.Any, buf: bytes) -> None:
        key, offset = self.key_type(idx), self._position
        if not str(key).strip() or {"\n", "\r"} & set(str(key)):
            raise _BadValueError(f"The key {key!r} cannot be kept in an index, which has one key a line.")
        self.write(buf)
        self._index.write(f"{key}\t{offset}\n".encode())
        self.idx[key] = offset
        self.keys.append(key)


def pack(header: _t.Sequence[_t.Any], s: bytes) -> bytes:
    """A record of an `IRHeader` and the bytes `s`."""
    return _records.pack(IRHeader(*header), s)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header and the bytes of a record that `pack` made."""
    return _records.unpack(s, "the record")


def pack_img(header: _t.Sequence[_t.Any], img: _t.Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """A record of a picture in BGR order, as ".jpg" (`quality` 1 to 100) or ".png" (`quality` is its compression)."""
    picture, suffix = _np.atleast_3d(_np.asarray(img)), img_fmt.lower()
    if suffix not in (".jpg", ".jpeg", ".png"):
        raise _BadValueError(f"img_fmt is {img_fmt!r}; use '.jpg' or '.png'.")
    if picture.ndim != 3 or picture.shape[2] not in (1, 3, 4):
        raise _BadValueError(f"img has shape {picture.shape}, but must be (height, width) with 1, 3 or 4 channels.")
    is_png, stream = suffix == ".png", _io.BytesIO()
    if picture.dtype != _np.uint8 and not (is_png and picture.dtype == _np.uint16 and picture.shape[2] == 1):
        picture = _np.rint(picture).clip(0, 255).astype(_np.uint8)
    options = {"format": "PNG", "compress_level": min(quality, 9)} if is_png else {"format": "JPEG", "quality": quality}
    _pixels.to_pillow(_pixels.swap_red_and_blue(picture if is_png else picture[..., :3])).save(stream, **options)
    return pack(header, stream.getvalue())


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, _t.Any]:
    """The header and a numpy picture in BGR order. `iscolor` is 1 for colour, 0 for grey, and -1 for what is stored."""
    header, contents = unpack(s)
    picture = _pixels.decode(contents, None if iscolor < 0 else 3 if iscolor else 1, f"the image {header.id}")
    return header, picture[..., 0] if picture.shape[2] == 1 else _pixels.swap_red_and_blue(picture)
