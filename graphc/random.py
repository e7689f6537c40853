"""Seeding, and random arrays."""

import operator

from graphc import _seeds
from graphc.context import Context, _usable
from graphc.ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)

__all__ = [
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
]


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Make initializers, `nd.random` and random operators such as Dropout repeatable.

    All CPU contexts share one sequence. `NDArrayIter` shuffles with `numpy.random`, which has its own seed.
    """
    if ctx != "all":
        _usable(Context(ctx))
    _seeds.seed(operator.index(seed_state))
