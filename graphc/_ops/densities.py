"""The densities of the distributions, which have gradients by their parameters."""

import inspect
import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.common import widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import OperatorError, Shapes

_SHARED_MANUAL = """\
The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm."""


def _times_log(factor: Value, x: Value) -> Value:
    """`factor * log(x)`, where 0 log(0) is 0."""
    return factor * prim.log(prim.select(prim.equal(factor, 0) & prim.equal(x, 0), 1, x))


class Density(Operator):
    is_log: bool = False

    floats_only = True
    cancels: ClassVar[bool] = True
    """Whether large terms cancel in the formula, which is then computed in float64."""
    always_inside: ClassVar[int] = 1
    """A sample at which the formula is finite for all parameters."""
    event_axes: ClassVar[int] = 0
    """The last axes, which together hold one sample."""

    if TYPE_CHECKING:

        def logarithm(self, *arguments: Any, **_: Any) -> Value: ...

    def __init_subclass__(cls, law: str) -> None:
        super().__init_subclass__(f"_random_pdf_{law}", (f"random_pdf_{law}",))
        cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n\n{_SHARED_MANUAL}"

    def is_outside(self, x: Value, *parameters: Value) -> Value:
        return x < 0

    def infer_shapes(self, shapes: Shapes) -> None:
        parameters = self.inputs[1:]
        shapes.unify(*parameters, fix="give all parameters one shape")
        if (sample := shapes["sample"]) is None:
            return
        batch = len(sample) - self.event_axes
        if (first := shapes[parameters[0]]) is not None:
            if not self.event_axes <= len(first) <= len(sample):
                raise OperatorError(f"sample {sample} does not fit parameters {first}; it must start with their shape")
            fitting = (*sample[: len(first) - self.event_axes], *sample[batch:])
            for slot in parameters:
                shapes.require(slot, fitting, "sample must start with the parameters' shape")
        shapes["output"] = sample[:batch] or (1,)

    def lower(self, context: Lowering, sample: Value, *parameters: Value) -> Value:
        shape, leading = parameters[0].shape, parameters[0].ndim - self.event_axes
        spread = (*shape[:leading], *[1] * (sample.ndim - len(shape)), *shape[leading:])
        dtype = np.float64 if self.cancels else widened(sample).dtype
        x, columns = prim.cast(sample, dtype), [prim.reshape(prim.cast(p, dtype), spread) for p in parameters]
        outside = self.is_outside(x, *columns)
        # The formula stays finite where it is not used, or its zero gradient would turn into NaN.
        result = self.logarithm(prim.select(outside, self.always_inside, x), *columns)
        result = prim.select(prim.reduce_max(outside, range(-self.event_axes, 0)), -math.inf, result)
        result = prim.cast(result if self.is_log else prim.exp(result), sample.dtype)
        return prim.reshape(result, self.output_shape(sample, *parameters))


class Uniform(Density, law="uniform"):
    """The uniform density between `low` and `high`: `1 / (high - low)`."""

    inputs, cancels = ("sample", "low", "high"), False

    def is_outside(self, x: Value, *parameters: Value) -> Value:
        low, high = parameters
        return (x < low) | (x > high)

    def logarithm(self, x: Value, low: Value, high: Value) -> Value:
        return prim.select(prim.equal(x, x), -prim.log(high - low), math.nan)


class Normal(Density, law="normal"):
    """The normal density with mean `mu` and standard deviation `sigma`."""

    inputs, cancels = ("sample", "mu", "sigma"), False

    def is_outside(self, x: Value, *parameters: Value) -> Value:
        return prim.full(x.shape, False, np.bool_)

    def logarithm(self, x: Value, mu: Value, sigma: Value) -> Value:
        z = (x - mu) / sigma
        return -0.5 * z * z - prim.log(sigma * math.sqrt(2 * math.pi))


class Exponential(Density, law="exponential"):
    """The exponential density with the rate `lam`."""

    inputs, cancels = ("sample", "lam"), False

    def logarithm(self, x: Value, lam: Value) -> Value:
        return prim.log(lam) - lam * x


class Gamma(Density, law="gamma"):
    """The gamma density with the shape parameter `alpha` and the rate `beta`: the inverse of `random_gamma`'s scale."""

    inputs = ("sample", "alpha", "beta")

    def logarithm(self, x: Value, alpha: Value, beta: Value) -> Value:
        return _times_log(alpha - 1, x) - beta * x + (alpha * prim.log(beta) - prim.lgamma(alpha))


class Poisson(Density, law="poisson"):
    """The chance of each count, when their mean is `lam`. No gradient passes to the counts."""

    inputs, always_inside = ("sample", "lam"), 0

    def logarithm(self, x: Value, lam: Value) -> Value:
        count = prim.stop_gradient(x)
        return _times_log(count, lam) - lam - prim.lgamma(count + 1)


def _log_negative_binomial(x: Value, k: Value, log_success: Value, failure: Value) -> Value:
    count = prim.stop_gradient(x)
    return (
        prim.lgamma(count + k) - prim.lgamma(count + 1) - prim.lgamma(k) + k * log_success + _times_log(count, failure)
    )


class NegativeBinomial(Density, law="negative_binomial"):
    """The chance of each count under `random_negative_binomial`. No gradient passes to the counts."""

    inputs, always_inside = ("sample", "k", "p"), 0

    def logarithm(self, x: Value, k: Value, p: Value) -> Value:
        return _log_negative_binomial(x, k, prim.log(p), 1 - p)


class GeneralizedNegativeBinomial(Density, law="generalized_negative_binomial"):
    """The chance of each count under `random_generalized_negative_binomial`, for `alpha` above 0.

    No gradient passes to the counts.
    """

    inputs, always_inside = ("sample", "mu", "alpha"), 0

    def logarithm(self, x: Value, mu: Value, alpha: Value) -> Value:
        odds = mu * alpha
        return _log_negative_binomial(x, 1 / alpha, -prim.log1p(odds), odds / (1 + odds))


class Dirichlet(Density, law="dirichlet"):
    """The Dirichlet density. The last axis of `sample` and of `alpha` holds one vector, and the result lacks it."""

    inputs, event_axes = ("sample", "alpha"), 1

    def logarithm(self, x: Value, alpha: Value) -> Value:
        terms = _times_log(alpha - 1, x) - prim.lgamma(alpha)
        return prim.reduce_sum(terms, [-1]) + prim.lgamma(prim.reduce_sum(alpha, [-1]))
