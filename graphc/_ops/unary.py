"""Element-wise operators of one input."""

import math
import types
from collections.abc import Callable

import numpy as np

from graphc._ir import Value, composites, prim, special
from graphc._ops.common import in_floats, widened
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import OperatorError, Types


class Arithmetic(Operator):
    """An operator that has no meaning on truth values."""

    def infer_types(self, types: Types) -> None:
        types.unify()
        if types["output"] == np.bool_:
            raise OperatorError(
                "it has no meaning on bool; convert the data, as in x.astype('float32'), or use a logical operator"
            )


def unary(
    name: str, function: Callable[[Value], Value], manual: str, aliases: tuple[str, ...] = (), base: type = Operator
) -> None:
    """Register an operator that has no attributes and keeps its input's shape and dtype."""
    members = {"__module__": __name__, "__doc__": manual, "lower": lambda self, context, data: function(data)}
    types.new_class(name, (base,), {"name": name, "aliases": aliases}, lambda body: body.update(members))


def in_reals(function: Callable[[Value], Value], x: Value) -> Value:
    """As `in_floats`, and float16 is rounded once, at the end."""
    return prim.cast(in_floats(function, widened(x)), x.dtype)


def real_function(name: str, function: Callable[[Value], Value], manual: str) -> None:
    unary(name, lambda x: in_reals(function, x), manual, base=Arithmetic)


def rounding(name: str, function: Callable[[Value], Value], manual: str) -> None:
    unary(name, lambda x: _rounded(function, x), f"{manual} The gradient is 0.")


def _rounded(function: Callable[[Value], Value], x: Value) -> Value:
    return prim.stop_gradient(function(x)) if x.dtype.kind == "f" else x


def _round_half_down(x: Value) -> Value:
    nearest = prim.rint(x)
    return prim.select(prim.equal(nearest - x, 0.5), nearest - 1, nearest)


def _with_scaled_gradient(result: Value, x: Value, factor: float = 1) -> Value:
    return prim.with_gradient(result, [x], lambda grad, _: [grad * factor])


def softsign(x: Value) -> Value:
    damping = 1 + prim.absolute(x)
    return prim.with_gradient(x / damping, [x], lambda grad, _: [grad / damping / damping])


unary("_copy", lambda x: x, "The input, unchanged.", ("identity",))
unary("BlockGrad", prim.stop_gradient, "The input, through which no gradient passes.", ("stop_gradient",))
unary("zeros_like", prim.zeros_like, "Zeros with the input's shape and dtype.")
unary("ones_like", lambda x: prim.full(x.shape, 1, x.dtype), "Ones with the input's shape and dtype.")
unary("negative", lambda x: -x, "`-x` for each element.", base=Arithmetic)
unary("abs", prim.absolute, "The magnitude of each element. The gradient at 0 is 0.")
unary("square", lambda x: x * x, "`x * x` for each element.")
unary("relu", composites.relu, "`max(x, 0)` for each element. NaN stays NaN.")
real_function("sigmoid", composites.sigmoid, "`1 / (1 + exp(-x))` for each element.")
real_function("tanh", prim.tanh, "The hyperbolic tangent of each element.")
real_function("exp", prim.exp, "e to the power of each element.")
real_function("log", prim.log, "The natural logarithm of each element.")
real_function("sqrt", prim.sqrt, "The square root of each element.")
real_function("rsqrt", lambda x: 1 / prim.sqrt(x), "`1 / sqrt(x)` for each element.")
real_function("cbrt", prim.cbrt, "The real cube root of each element.")
real_function("rcbrt", lambda x: 1 / prim.cbrt(x), "`1 / cbrt(x)` for each element.")
real_function("reciprocal", lambda x: 1 / x, "`1 / x` for each element.")
real_function("softsign", softsign, "`x / (1 + abs(x))` for each element.")
real_function("expm1", prim.expm1, "`exp(x) - 1` for each element, accurate near 0 too.")
real_function("log1p", prim.log1p, "`log(1 + x)` for each element, accurate near 0 too.")
real_function("log2", prim.log2, "The logarithm of each element to the base 2.")
real_function("log10", prim.log10, "The logarithm of each element to the base 10.")
real_function("sin", prim.sin, "The sine of each element, an angle in radians.")
real_function("cos", prim.cos, "The cosine of each element, an angle in radians.")
real_function("tan", prim.tan, "The tangent of each element, an angle in radians.")
real_function("arcsin", prim.arcsin, "The angle from -pi/2 to pi/2 that has each element as its sine.")
real_function("arccos", prim.arccos, "The angle from 0 to pi that has each element as its cosine.")
real_function("arctan", prim.arctan, "The angle from -pi/2 to pi/2 that has each element as its tangent.")
real_function("degrees", lambda x: x * math.degrees(1), "Each element converted from radians to degrees.")
real_function("radians", lambda x: x * math.radians(1), "Each element converted from degrees to radians.")
real_function("sinh", prim.sinh, "The hyperbolic sine of each element.")
real_function("cosh", prim.cosh, "The hyperbolic cosine of each element.")
real_function("arcsinh", prim.arcsinh, "The inverse hyperbolic sine of each element.")
real_function("arccosh", prim.arccosh, "The inverse hyperbolic cosine of each element.")
real_function("arctanh", prim.arctanh, "The inverse hyperbolic tangent of each element.")
real_function("erf", prim.erf, "The error function of each element.")
real_function("erfinv", prim.erfinv, "The inverse of `erf`: infinite at -1 and 1, and NaN beyond them.")
real_function("gamma", prim.gamma, "The gamma function of each element, which is `(x - 1)!` for whole numbers.")
real_function("gammaln", prim.lgamma, "`log(abs(gamma(x)))` for each element, without the overflow of `gamma`.")
rounding("floor", prim.floor, "Round each element down.")
rounding("ceil", special.ceil, "Round each element up.")
rounding("trunc", special.trunc, "Round each element towards 0.")
rounding("fix", special.trunc, "Round each element towards 0.")
rounding("round", special.round_half_away, "Round each element to the nearest whole number, and halves away from 0.")
rounding("rint", _round_half_down, "Round each element to the nearest whole number, and halves down.")
unary("sign", special.sign, "-1, 0 or 1 for each element. NaN stays NaN, and the gradient is 0.")
unary("logical_not", lambda x: prim.cast(prim.equal(x, 0), x.dtype), "1 where an element is 0, and 0 elsewhere.")
unary(
    "_contrib_round_ste",
    lambda x: _with_scaled_gradient(_rounded(special.round_half_away, x), x),
    "`round`, through which the gradient passes unchanged.",
)
unary(
    "_contrib_sign_ste",
    lambda x: _with_scaled_gradient(special.sign(x), x),
    "`sign`, through which the gradient passes unchanged.",
)


class GradientMultiplier(Operator, name="_contrib_gradientmultiplier"):
    """The input, whose gradient is multiplied by `scalar`. `is_int` has no effect."""

    scalar: float = 1
    is_int: bool = True

    def lower(self, context: Lowering, data: Value) -> Value:
        return _with_scaled_gradient(data, data, self.scalar)


class HardSigmoid(Arithmetic, name="hard_sigmoid"):
    """`alpha * x + beta`, limited to the range from 0 to 1. The gradient passes only strictly inside it."""

    alpha: float = 0.2
    beta: float = 0.5

    def lower(self, context: Lowering, data: Value) -> Value:
        def function(x: Value) -> Value:
            line = self.alpha * x + self.beta
            return prim.minimum(1, prim.maximum(0, line))

        return in_reals(function, data)


class SmoothL1(Arithmetic, name="smooth_l1"):
    """With `s` for `scalar`: `(s * x) ** 2 / 2` where `abs(x) <= 1 / s ** 2`, and else `abs(x) - 0.5 / s ** 2`."""

    scalar: float = 1

    def lower(self, context: Lowering, data: Value) -> Value:
        curvature = self.scalar * self.scalar
        knee = 1 / curvature if curvature else math.inf

        def function(x: Value) -> Value:
            size = prim.absolute(x)
            result = prim.select(size > knee, size - 0.5 * knee, 0.5 * curvature * x * x)
            return prim.with_gradient(result, [x], lambda grad, _: [grad * composites.clip(x * curvature, -1, 1)])

        return in_reals(function, data)


class Quadratic(Arithmetic, name="_contrib_quadratic"):
    """`a * x ** 2 + b * x + c` for each element."""

    a: float = 0
    b: float = 0
    c: float = 0

    def lower(self, context: Lowering, data: Value) -> Value:
        return in_reals(lambda x: (self.a * x + self.b) * x + self.c, data)


class Clip(Operator, name="clip"):
    """Limit each element to the range from `a_min` to `a_max`. The gradient passes inside it, and at its ends."""

    a_min: float
    a_max: float

    def lower(self, context: Lowering, data: Value) -> Value:
        low, high = self.a_min, self.a_max
        if data.dtype.kind in "iu":  # A bound beyond the dtype's range must not wrap round.
            limits = np.iinfo(data.dtype)
            low, high = (min(limits.max, max(limits.min, bound)) for bound in (low, high))
        return composites.clip(data, low, high)
