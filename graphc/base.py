"""The root of graphc's errors."""

__all__ = ["MXNetError"]


class MXNetError(RuntimeError):
    """Every error that graphc raises on purpose derives from this class."""
