"""Element-wise operators of one input."""

import types
from collections.abc import Callable

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import DTypeName
from graphc._ops.common import in_floats
from graphc._ops.operator import Lowering, Operator
from graphc._ops.slots import Types


def unary(name: str, function: Callable[[Value], Value], manual: str, aliases: tuple[str, ...] = ()) -> None:
    """Register an operator that has no attributes and keeps its input's shape and dtype."""
    members = {"__module__": __name__, "__doc__": manual, "lower": lambda self, context, data: function(data)}
    types.new_class(name, (Operator,), {"name": name, "aliases": aliases}, lambda body: body.update(members))


def real_function(name: str, function: Callable[[Value], Value], manual: str) -> None:
    unary(name, lambda x: in_floats(function, x), manual)


unary("_copy", lambda x: x, "The input, unchanged.", ("identity",))
unary("BlockGrad", prim.stop_gradient, "The input, through which no gradient passes.", ("stop_gradient",))
unary("zeros_like", prim.zeros_like, "Zeros with the input's shape and dtype.")
unary("ones_like", lambda x: prim.full(x.shape, 1, x.dtype), "Ones with the input's shape and dtype.")
unary("negative", lambda x: -x, "`-x` for each element.")
unary("abs", prim.absolute, "The magnitude of each element. The gradient at 0 is 0.")
unary("square", lambda x: x * x, "`x * x` for each element.")
unary("relu", prim.relu, "`max(x, 0)` for each element. NaN stays NaN.")
real_function("sigmoid", prim.sigmoid, "`1 / (1 + exp(-x))` for each element.")
real_function("tanh", prim.tanh, "The hyperbolic tangent of each element.")
real_function("exp", prim.exp, "e to the power of each element.")
real_function("log", prim.log, "The natural logarithm of each element.")
real_function("sqrt", prim.sqrt, "The square root of each element.")


class Clip(Operator, name="clip"):
    """Limit each element to the range from `a_min` to `a_max`. The gradient passes inside it, and at its ends."""

    a_min: float
    a_max: float

    def lower(self, context: Lowering, data: Value) -> Value:
        low, high = self.a_min, self.a_max
        if data.dtype.kind in "iu":  # A bound beyond the dtype's range must not wrap round.
            limits = np.iinfo(data.dtype)
            low, high = (min(limits.max, max(limits.min, bound)) for bound in (low, high))
        return prim.clip(data, low, high)


class Cast(Operator, name="Cast", aliases=("cast",)):
    """Convert to another dtype. A float becomes an integer by truncation."""

    dtype: DTypeName

    def infer_types(self, types: Types) -> None:
        types["output"] = np.dtype(self.dtype)

    def lower(self, context: Lowering, data: Value) -> Value:
        return prim.cast(data, self.dtype)
