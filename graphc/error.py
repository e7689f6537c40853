"""MXNet's other home for its errors."""

from graphc.base import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault in the framework itself."""
