"""Less common layers, cells and datasets, and a ready-made training loop."""

import typing as _t

from graphc.gluon import _lazy

if _t.TYPE_CHECKING:
    from graphc.gluon.contrib import cnn, data, estimator, nn, rnn
else:
    __getattr__, __dir__ = _lazy.hooks(__name__, {})

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]
