"""Sampling classes, for losses that score a few of many."""

import math
from typing import Any

from graphc.symbol._symbol import Symbol
from graphc.symbol.random import uniform


def rand_zipfian(true_classes: Symbol, num_sampled: int, range_max: int) -> tuple[Symbol, Symbol, Symbol]:
    """`mx.nd.contrib.rand_zipfian` for symbols."""
    span = math.log(range_max + 1)
    drawn = (uniform(0, span, num_sampled, "float64").exp() - 1).astype("int64") % range_max

    def expected(classes: Any) -> Any:
        return (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / span)

    return drawn, expected(true_classes), expected(drawn)
