"""Class names, from a text file or from a model's metadata."""

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphc.base import MXNetError

METADATA_KEY = "classes"
_USUAL_KEYS = (METADATA_KEY, "class_names", "labels")


def read_names(path: str) -> list[str]:
    """One on each line, in the order of the scores."""
    data = Path(path).read_bytes()
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MXNetError(f"{path}, line {line}, is not UTF-8 text; save the file as UTF-8.") from None
    if "\0" in text:
        raise MXNetError(f"{path} is not UTF-8 text; save the file as UTF-8.")
    if not (names := [line.strip() for line in text.replace("\r", "\n").split("\n") if line.strip()]):
        raise MXNetError(f"{path} is empty; put one class name on each line.")
    return names


def stored_names(metadata: Mapping[str, Any]) -> list[str]:
    return next(
        ([str(name) for name in metadata[key]] for key in _USUAL_KEYS if isinstance(metadata.get(key), list)), []
    )
