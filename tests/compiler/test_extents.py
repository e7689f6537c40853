"""Symbolic integers against Python's own."""

import operator
import random

import pytest

from graphc_kernels.axes import ravel, unravel
from graphc_runtime import extents
from graphc_runtime.extents import Axis, Dimension, concrete, evaluate, interval, never_negative, recording_guards, same

N, H = Dimension("N", 4), Dimension("H", 30)


@pytest.mark.parametrize("seed", range(20))
def test_simplification_keeps_the_value(seed):
    rng = random.Random(seed)
    for _ in range(40):
        sizes = {N: rng.randint(1, 9), H: rng.randint(1, 9)}
        sizes |= {Axis("i", 4): rng.randrange(4), Axis("j", H): rng.randrange(sizes[H])}
        pool = [*sizes.items(), *((n, n) for n in (1, 2, 3, 4, 8, -1))]
        divisors = [(n, evaluate(n, sizes)) for n in (2, 3, 4, 8, H, 2 * H, N * H, H + 1)]
        for _ in range(12):
            ours, python = rng.choice(
                [(op, op) for op in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)]
                + [(extents.minimum, min), (extents.maximum, max)]
            )
            a, b = rng.choice(pool), rng.choice(divisors if ours in (operator.floordiv, operator.mod) else pool)
            pool.append((n := ours(a[0], b[0]), want := python(a[1], b[1])))
            assert evaluate(n, sizes) == want
            assert interval(n)[0] <= want <= interval(n)[1] or abs(want) > 2**53
            assert want >= 0 or not never_negative(n)


def test_equal_sizes_get_one_form():
    assert (H + 2 - 3) // 2 + 1 == (H - 1) // 2 + 1
    assert H // 2 // 3 == H // 6
    assert N * (H - 2) * 3 // ((H - 2) * 3) == N


def test_flattening_cancels():
    point, shape = [Axis("n", N), Axis("h", H), Axis("c", 16)], [N, H, 16]
    assert unravel(ravel(point, shape), shape) == point
    flat = Axis("flat", N * H * 16)
    assert ravel(unravel(flat, shape), shape) == flat


def test_decisions_record_guards_unless_they_always_hold():
    with recording_guards() as guards:
        assert N > 0
        assert same(H // 2 // 2, H // 4)
        assert not guards
        assert H > 7
        assert not same(N, 1)

    def hold(n, h):
        return all(evaluate(guard, {N: n, H: h}) >= 0 for guard in guards)

    assert [hold(2, 8), hold(2, 7), hold(1, 8)] == [True, False, False]
    with recording_guards() as guards:
        assert concrete(N * 2) == 8
    assert [hold(n, 1) for n in (3, 4, 5)] == [False, True, False]
