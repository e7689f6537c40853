"""Errors that scripts may catch either as `MXNetError` or as the built-in kind that MXNet raises."""

from graphc.base import MXNetError


class BadValueError(MXNetError, ValueError):
    """An argument has the right type but a value that cannot be used."""


class UnsupportedError(MXNetError, NotImplementedError):
    """MXNet has this feature and graphc does not have it yet."""


class MissingFileError(MXNetError, FileNotFoundError):
    """There is no model at a path."""
