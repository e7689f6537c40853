"""Less common layers, cells and datasets, and a ready-made training loop."""

import typing as _t

from graphc.gluon import _lazy

__all__ = ["data"]

if not _t.TYPE_CHECKING:
    __getattr__ = _lazy.loader(__name__, {})
