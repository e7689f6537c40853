"""Philox 4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011), as an expression."""

from __future__ import annotations

import numpy as np

from graphc_kernels.expr import Expr, bitcast, cast

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
LOW_HALF = 0xFFFFFFFF


def philox(seed: Expr, call: Expr, position: Expr) -> Expr:
    """The first int32 word for the counter (position, call) and the key `seed`, which are all int64.

    A word lives in the low half of a uint64 and the high half is left dirty. The masks before the products are then
    free, since they select the target's 32 by 32 to 64-bit multiply, and no round shuffles lanes.
    """
    (a, b), (c, d), (key0, key1) = (_words(pair) for pair in (position, call, seed))
    for turn in range(ROUNDS):
        first, second = (a & LOW_HALF) * MULTIPLIERS[0], (c & LOW_HALF) * MULTIPLIERS[1]
        a = (second >> 32) ^ (b ^ (key0 + turn * KEY_STEPS[0]))
        c = (first >> 32) ^ (d ^ (key1 + turn * KEY_STEPS[1]))
        b, d = second, first
    return cast(a, np.int32)


def _words(pair: Expr) -> tuple[Expr, Expr]:
    bits = bitcast(pair, np.uint64)
    return bits, bits >> 32
