"""Optimizers as operators: their `rules`, which `graphc.optimizer` shares, for `one` weight or `many`."""

from graphc._ops.updates import many, one, statistics  # noqa: F401
