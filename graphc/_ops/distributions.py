"""Random numbers as Values. Each is a function of the key and its own position, so threads cannot change it.

A sampler takes the shape (rows, count) and the dtype of its result, then parameters of shape (rows, 1). Parameters
outside their range give NaN. No gradient passes through a draw.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from graphc._ir import DType, Routine, Shape, Value, prim
from graphc._ir.routine import Variable, scalar
from graphc._ops.operator import Lowering
from graphc._ops.sorting import cumsum
from graphc_kernels import expr
from graphc_kernels.expr import INDEX, Expr
from graphc_runtime.extents import Extent, product

_LOW_HALF = 0xFFFFFFFF
_GOLDEN_RATIO = 0x61C8864680B583EB  # Multiplying by it scatters neighbouring numbers.
_ATTEMPTS = 100  # Each succeeds with a chance above 0.7.
_MOST_COUNTED = 100  # Poisson numbers with a mean below 10 exceed this with a chance below 1e-60.


def wide_bits(context: Lowering, shape: Shape) -> Value:
    """Random int64 words."""
    high, low = (prim.cast(context.bits(shape), INDEX) for _ in range(2))
    return high * 2**32 | low & _LOW_HALF


def unit(context: Lowering, shape: Shape, dtype: DType) -> Value:
    """Numbers in [0, 1), as float64 if that is the dtype and otherwise as float32."""
    if dtype != np.float64:
        return context.uniform(shape)
    high, low = (prim.cast(context.bits(shape) & (2**count - 1), dtype) for count in (26, 27))
    return high * 2.0**-26 + low * 2.0**-53


def _result(samples: Value, dtype: DType, valid: Value) -> Value:
    return prim.stop_gradient(prim.cast(prim.select(valid, samples, math.nan), dtype))


# Closed forms


def uniform(context: Lowering, shape: Shape, dtype: DType, low: Value, high: Value) -> Value:
    share = unit(context, shape, dtype)
    low, high = prim.cast(low, share.dtype), prim.cast(high, share.dtype)
    half = share * (high * 0.5 - low * 0.5)  # The whole width may overflow.
    samples = prim.cast(low + half + half, dtype)
    # What rounding takes up to `high` goes round to `low`, which rounding gave too little.
    low, high = prim.cast(low, dtype), prim.cast(high, dtype)
    return prim.stop_gradient(prim.select((samples >= high) & (low < high), low, samples))


def normal(context: Lowering, shape: Shape, dtype: DType, mean: Value, deviation: Value) -> Value:
    share = unit(context, shape, dtype)
    centred = (share * 2 - 1) + float(np.finfo(share.dtype).epsneg)  # Symmetric, and never -1 or 1.
    mean, deviation = prim.cast(mean, share.dtype), prim.cast(deviation, share.dtype)
    return _result(prim.erfinv(centred) * math.sqrt(2) * deviation + mean, dtype, deviation >= 0)


def exponential(context: Lowering, shape: Shape, dtype: DType, rate: Value) -> Value:
    share = unit(context, shape, dtype)
    rate = prim.cast(rate, share.dtype)
    return _result(-prim.log1p(-share) / rate, dtype, rate > 0)


def integers(context: Lowering, shape: Shape, dtype: DType, low: Value, last: Value) -> Value:
    """Whole numbers from `low` to `last`, both included: the width times a random fraction, in base 2^32.

    The fraction has 32 bits more than the dtype, so no chance is off by more than a part in 2^32.
    """
    low, last = (prim.cast(prim.cast(x, INDEX), np.uint64) for x in (low, last))
    upper, lower = (last - low) / 2**32, ((last - low) & _LOW_HALF) + 1
    offset = prim.full((), 0, np.uint64)
    for _ in range(3 if dtype.itemsize == 8 else 2):
        digit = prim.cast(context.bits(shape), np.uint64) & _LOW_HALF
        offset = digit * upper + offset / 2**32 + (digit * lower + (offset & _LOW_HALF)) / 2**32
    return prim.cast(low + offset, dtype)


# Rejection


class Draws:
    """The random numbers of one task of a routine, however many it needs, as float64."""

    def __init__(self, routine: Routine, context: Lowering, dtype: DType) -> None:
        """`dtype` is that of the final result, which decides how many bits a number needs."""
        self.routine, self._is_long = routine, dtype.itemsize == 8
        self._seed, self._count = routine.input(wide_bits(context, (1,)))[0], routine.variable(0)

    def _bits(self, count: int) -> Expr:
        position = self._count.get()
        self._count.set(position + 1)
        word = Expr("philox", np.dtype(np.int32), (self._seed, self.routine.index, position))
        return scalar(scalar(word) & (2**count - 1), np.float64)

    def unit(self) -> Expr:
        """In (0, 1)."""
        if self._is_long:
            return self.routine.now((self._bits(26) * 2.0**26 + self._bits(26) + 0.5) * 2.0**-52)
        return self.routine.now((self._bits(32) + 0.5) * 2.0**-32)

    @contextmanager
    def _attempts(self, result: Variable) -> Iterator[Callable[[Expr, Expr], None]]:
        """Repeat the block until it calls `accept(condition, value)` with a true condition."""
        r = self.routine

        def accept(condition: Expr, value: Expr) -> None:
            with r.when(condition):
                result.set(value)
                r.leave_if(expr.TRUE)

        with r.loop(_ATTEMPTS):
            yield accept

    def gamma(self, alpha: Expr) -> Expr:
        """With a scale of 1, by the method of Marsaglia and Tsang (2000)."""
        r = self.routine
        d = r.now(expr.select(alpha < 1, alpha + 1, alpha) - 1 / 3)
        c, result = r.now(1 / (3 * _sqrt(d))), r.variable(d)
        with r.when((alpha >= 0) & (alpha < math.inf)), self._attempts(result) as accept:
            x = r.now(math.sqrt(2) * expr.apply("erfinv", 2 * self.unit() - 1))
            y, u = r.now(c * x), self.unit()
            candidate = r.now(d * ((1 + y) * (1 + y) * (1 + y)))
            accept((y > -1) & (u < 1 - 0.0331 * (x * x) * (x * x)), candidate)
            # 1 - v + log(v) for v = (1 + y)^3, in a form that keeps its digits when alpha is huge.
            accept(_log(u) < x * x / 2 + d * (3 * (expr.apply("log1p", y) - y) - y * y * (3 + y)), candidate)
        with r.when(alpha < 1):
            result.set(result.get() * expr.apply("exp", _log(self.unit()) / alpha))
        return r.now(expr.select(alpha >= 0, result.get(), math.nan))

    def poisson(self, mean: Expr) -> Expr:
        """By counting up for a small mean, and otherwise by Hörmann's transformed rejection (1993)."""
        r, mean = self.routine, self.routine.now(mean)
        result = r.variable(expr.select(mean >= 0, mean, math.nan))
        with r.when((mean >= 0) & (mean < 10)):
            left, chance = r.variable(self.unit()), r.variable(expr.apply("exp", -mean))
            with r.loop(_MOST_COUNTED) as count:
                result.set(count)
                left.set(left.get() - chance.get())
                r.leave_if(left.get() <= 0)
                chance.set(chance.get() * mean / (result.get() + 1))
        with r.when((mean >= 10) & (mean < math.inf)):
            b = r.now(0.931 + 2.53 * _sqrt(mean))
            a = 0.02483 * b - 0.059
            with self._attempts(result) as accept:
                u, v = self.unit() - 0.5, self.unit()
                margin = 0.5 - expr.apply("abs", u)
                k = r.now(expr.apply("floor", mean + ((2 * a / margin + b) * u + 0.43)))
                accept((margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2)), k)
                height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
                accept((k >= 0) & ((margin >= 0.013) | (v <= margin)) & (_log(height) <= _log_poisson(k, mean)), k)
        return result.get()


def _sqrt(x: Expr) -> Expr:
    return expr.apply("sqrt", x)


def _log(x: Expr) -> Expr:
    return expr.apply("log", x)


def _log_poisson(k: Expr, mean: Expr) -> Expr:
    """The logarithm of the chance of k. The plain formula's terms cancel when they are huge, and Stirling's do not."""
    excess = k - mean
    stirling = excess - k * expr.apply("log1p", excess / mean) - (_log(k) + math.log(2 * math.pi)) / 2 - 1 / (12 * k)
    return expr.select(k < 1e4, k * _log(mean) - mean - expr.apply("lgamma", k + 1), stirling)


def _one_by_one(draw: Callable[..., Expr], context: Lowering, shape: Shape, dtype: DType, *parameters: Value) -> Value:
    """`draw(draws, *parameters)` for each element."""
    r = Routine("sampler", parallel=product(shape))
    row = r.index / scalar(shape[1])
    numbers = [r.input(prim.cast(x, np.float64))[row, 0] for x in parameters]
    r.output([product(shape)], np.promote_types(dtype, np.float32))[r.index] = draw(Draws(r, context, dtype), *numbers)
    return prim.stop_gradient(prim.cast(prim.reshape(r.results()[0], shape), dtype))


def gamma(context: Lowering, shape: Shape, dtype: DType, alpha: Value, scale: Value) -> Value:
    def draw(draws: Draws, alpha: Expr, scale: Expr) -> Expr:
        return draws.gamma(alpha) * expr.select(scale >= 0, scale, math.nan)

    return _one_by_one(draw, context, shape, dtype, alpha, scale)


def poisson(context: Lowering, shape: Shape, dtype: DType, mean: Value) -> Value:
    return _one_by_one(Draws.poisson, context, shape, dtype, mean)


def negative_binomial(context: Lowering, shape: Shape, dtype: DType, successes: Value, chance: Value) -> Value:
    def draw(draws: Draws, successes: Expr, chance: Expr) -> Expr:
        odds = expr.select((chance > 0) & (chance <= 1), (1 - chance) / chance, math.nan)
        return draws.poisson(draws.gamma(successes) * odds)

    return _one_by_one(draw, context, shape, dtype, successes, chance)


def generalized_negative_binomial(context: Lowering, shape: Shape, dtype: DType, mean: Value, alpha: Value) -> Value:
    def draw(draws: Draws, mean: Expr, alpha: Expr) -> Expr:
        factor = draws.gamma(1 / alpha) * alpha
        return draws.poisson(mean * expr.select(expr.apply("abs", 1 / alpha) >= math.inf, 1, factor))

    return _one_by_one(draw, context, shape, dtype, mean, alpha)


def categories(context: Lowering, weights: Value, count: Extent) -> Value:
    """`count` int64 columns for each row of a matrix, drawn in proportion to the row's weights."""
    rows, columns = weights.shape
    r = Routine("multinomial", parallel=rows * count)
    sums = r.input(cumsum(prim.cast(prim.stop_gradient(weights), np.float64), 1))
    row = r.now(r.index / scalar(count))
    target = r.now(Draws(r, context, sums.dtype).unit() * sums[row, columns - 1])
    low, high = r.variable(0), r.variable(columns - 1)
    with r.loop(64):
        r.leave_if(low.get() >= high.get())
        middle = r.now((low.get() + high.get()) >> 1)
        beyond = r.now(sums[row, middle] <= target)
        low.set(expr.select(beyond, middle + 1, low.get()))
        high.set(expr.select(beyond, high.get(), middle))
    r.output([rows * count], INDEX)[r.index] = low.get()
    return prim.reshape(r.results()[0], (rows, count))


def unique_log_uniform(context: Lowering, rows: int, count: int, limit: int) -> list[Value]:
    """For each row, the first `count` distinct numbers of a log-uniform sequence below `limit`, and the draws used."""
    r = Routine("unique zipfian", parallel=rows)
    samples, tries = r.output((rows, count), INDEX), r.output((rows,), INDEX)
    places = 1 << (2 * count).bit_length()
    seen = r.scratch((places,), INDEX)  # A hash table of each number plus 1.
    draws, found = Draws(r, context, INDEX), r.variable(0)
    # Until `count` are found, a draw is new with a chance of at least 1 / (limit log(limit + 1)), and each has 64 times
    # the draws that this calls for.
    with r.loop(min(64 * count * limit * limit.bit_length(), 1 << 62)):
        r.leave_if(found.get() >= count)
        tries[r.index] = tries[r.index] + 1
        key = r.now(expr.apply("minimum", scalar(expr.apply("exp", draws.unit() * math.log1p(limit))), limit))
        with r.loop(places) as step:
            place = r.now(((key * _GOLDEN_RATIO >> 32) + step) & (places - 1))
            r.leave_if(expr.apply("equal", seen[place], key))
            with r.when(expr.apply("equal", seen[place], 0)):
                seen[place], samples[r.index, found.get()] = key, key - 1
                found.set(found.get() + 1)
                r.leave_if(expr.TRUE)
    return r.results()
