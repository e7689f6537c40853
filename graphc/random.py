"""Seeding, and random arrays."""

import operator
from collections.abc import Mapping

from graphc import _seeds
from graphc._exceptions import BadValueError
from graphc._sobol import Sobol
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
    "Sobol",
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "get_state",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "set_state",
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


def get_state() -> dict[str, int]:
    """Where the sequence of random numbers stands, as a dict that fits JSON. numpy's own state is no part of it."""
    return dict(zip(("version", "seed", "counter"), (1, *_seeds.state()), strict=True))


def set_state(state: Mapping[str, int]) -> None:
    """Go on from where `get_state` was called, in this process or another."""
    match state:
        case {"version": 1, "seed": int(value), "counter": int(count)} if -(2**63) <= value < 2**63 > count >= 0:
            _seeds.restore(value, count)
        case _:
            raise BadValueError(f"Expected a dict that mx.random.get_state() gave, but got {state!r:.80}.")
