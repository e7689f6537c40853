"""Networks as Python objects, which run eagerly or, once hybridized, as one compiled graph."""

import typing as _t

from graphc.gluon import _lazy

__all__ = ["contrib", "data"]

if not _t.TYPE_CHECKING:
    __getattr__ = _lazy.loader(__name__, {})
