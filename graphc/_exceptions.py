"""Errors that scripts may catch either as `MXNetError` or as the built-in kind that MXNet raises."""

import os
from typing import BinaryIO

from graphc.base import MXNetError


class BadValueError(MXNetError, ValueError):
    """An argument has the right type but a value that cannot be used."""


class UnsupportedError(MXNetError, NotImplementedError):
    """MXNet has this feature and graphc does not have it yet."""


class MissingFileError(MXNetError, FileNotFoundError):
    """There is no file at a path."""


def open_existing(path: str | os.PathLike[str]) -> BinaryIO:
    """Open for reading. Scripts that resume if they can catch a missing checkpoint as `MXNetError`."""
    try:
        return open(path, "rb")
    except FileNotFoundError as error:
        raise MissingFileError(error.errno, error.strerror, error.filename) from None
