"""The root of graphc's errors. It is here because any read of an array can meet a GPU's."""


class MXNetError(RuntimeError):
    """Every error that graphc raises on purpose derives from this class."""

    __module__ = "graphc.base"  # Where users and their pickles know it.
