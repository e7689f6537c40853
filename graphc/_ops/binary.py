"""Element-wise operators of two inputs. Each function comes in three forms: equal shapes, broadcast and scalar."""

import operator
import types
from collections.abc import Callable
from itertools import zip_longest
from typing import Annotated, ClassVar, TypeAlias

import numpy as np

from graphc._ir import Value, prim
from graphc._ops.attributes import Within
from graphc._ops.common import along, scalar, widened
from graphc._ops.operator import MOST_SLOTS, Lowering, Operator
from graphc._ops.slots import UNKNOWN, Dim, Dims, OperatorError, Shapes, Types, differ
from graphc._ops.unary import Arithmetic

Function: TypeAlias = Callable[[Value, Value], Value]


def broadcast(lhs: Dims, rhs: Dims) -> Dims | None:
    """The shape that both broadcast to, or None if there is none."""
    result: list[Dim] = []
    for a, b in zip_longest(reversed(lhs), reversed(rhs), fillvalue=1):
        if a == 1 or (a is UNKNOWN and b != 1):
            result.append(b)
        elif b == 1 or not differ(a, b) or not differ(b, 1):
            result.append(a)
        elif not differ(a, 1):
            result.append(b)
        else:
            return None
    return tuple(reversed(result))


class Binary(Operator):
    inputs = ("lhs", "rhs")
    function: ClassVar[Function]
    broadcast_name: ClassVar[str]

    def lower(self, context: Lowering, lhs: Value, rhs: Value) -> Value:
        return type(self).function(lhs, rhs)


class SameShapes(Binary):
    def infer_shapes(self, shapes: Shapes) -> None:
        lhs, rhs = shapes["lhs"], shapes["rhs"]
        if lhs is not None and rhs is not None and (len(lhs) != len(rhs) or any(map(differ, lhs, rhs))):
            fix = "reshape or slice one input" if broadcast(lhs, rhs) is None else f"use {self.broadcast_name}"
            raise OperatorError(f"it needs equal shapes, but lhs is {lhs} and rhs is {rhs}; {fix}")
        shapes.unify()


class Broadcasting(Binary):
    def infer_shapes(self, shapes: Shapes) -> None:
        lhs, rhs = shapes["lhs"], shapes["rhs"]
        if lhs is not None and rhs is not None:
            if (result := broadcast(lhs, rhs)) is None:
                raise OperatorError(
                    f"the shapes {lhs} and {rhs} do not broadcast; "
                    "reshape one so that, counted from the last axis, each pair of extents is equal or has a 1"
                )
            shapes["output"] = result


class WithScalar(Operator):
    scalar: int | float = 1
    is_int: bool = True  # MXNet writes this for its numpy mode. It never changes these operators' results.

    function: ClassVar[Function]

    def infer_types(self, types: Types) -> None:
        super().infer_types(types)
        if types["output"] == np.bool_ and self.scalar not in (0, 1):  # `-x` is `x * -1`.
            raise OperatorError(
                f"the scalar {self.scalar} has no meaning on bool; convert the data, as in x.astype('float32')"
            )

    def lower(self, context: Lowering, data: Value) -> Value:
        return type(self).function(data, scalar(self.scalar, data.dtype))


def family(
    function: Function,
    formula: str,
    same: str,
    broadcasting: str,
    scalar: str,
    reflected: str = "",
    *,
    on_bool: bool = True,
) -> None:
    """Register each form under the first of its space-separated names. `formula` has a `{}` for each operand."""
    broadcast_name = broadcasting.split()[0]

    def register(base: type[Operator], names: str, manual: str, function: Function) -> None:
        name, *aliases = names.split()
        members = {"__module__": __name__, "__doc__": manual, "function": function, "broadcast_name": broadcast_name}
        bases = (base,) if on_bool else (base, Arithmetic)
        types.new_class(name, bases, {"name": name, "aliases": tuple(aliases)}, lambda body: body.update(members))

    register(SameShapes, same, f"{formula.format('lhs', 'rhs')} The shapes must be equal.", function)
    register(Broadcasting, broadcasting, f"{formula.format('lhs', 'rhs')} The shapes broadcast.", function)
    converted = "The scalar is first converted to the data's dtype."
    register(WithScalar, scalar, f"{formula.format('data', 'scalar')} {converted}", function)
    if reflected:
        register(WithScalar, reflected, f"{formula.format('scalar', 'data')} {converted}", lambda a, b: function(b, a))


def _modulo(a: Value, b: Value) -> Value:
    rest = prim.remainder(a, b)
    wrong_sign = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    return prim.select(prim.equal(b, 0), 0, prim.select(wrong_sign, rest + b, rest))


def _power(base: Value, exponent: Value) -> Value:
    if exponent.op == "constant" and exponent.shape == () and exponent.attrs.array == 2:
        return base * base
    if base.dtype.kind == "f":
        return prim.power(base, exponent)
    # Rounding makes whole powers exact, and sends the fractions of negative exponents to 0.
    return prim.cast(prim.rint(prim.power(prim.cast(base, np.float64), prim.cast(exponent, np.float64))), base.dtype)


def _hypot(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return prim.hypot(a, b)
    return prim.cast(prim.hypot(prim.cast(a, np.float64), prim.cast(b, np.float64)), a.dtype)


def _logical(name: str, meaning: str, test: Function) -> None:
    family(
        lambda a, b: prim.cast(test(prim.not_equal(a, 0), prim.not_equal(b, 0)), a.dtype),
        f"1 where {meaning} and 0 elsewhere, in the input's dtype. Every number but 0 is true.",
        f"_logical_{name} _Logical_{name.title()}",
        f"broadcast_logical_{name}",
        f"_logical_{name}_scalar _Logical{name.title()}Scalar",
    )


def _comparison(name: str, sign: str, test: Function, old_name: str) -> None:
    family(
        lambda a, b: prim.cast(test(a, b), a.dtype),
        f"1 where `{{}} {sign} {{}}` and 0 elsewhere, in the input's dtype.",
        f"_{name} _{old_name}",
        f"broadcast_{name}",
        f"_{name}_scalar _{old_name.replace('_', '')}Scalar",
    )


# fmt: off
family(operator.add, "`{} + {}`.",
       "elemwise_add _plus _Plus _add _grad_add", "broadcast_add broadcast_plus", "_plus_scalar _PlusScalar")
family(operator.sub, "`{} - {}`.",
       "elemwise_sub _minus _Minus _sub", "broadcast_sub broadcast_minus", "_minus_scalar _MinusScalar",
       "_rminus_scalar _RMinusScalar", on_bool=False)
family(operator.mul, "`{} * {}`.",
       "elemwise_mul _mul _Mul", "broadcast_mul", "_mul_scalar _MulScalar")
family(operator.truediv, "`{} / {}`. Integers truncate, and give 0 for a divisor of 0.",
       "elemwise_div _div _Div", "broadcast_div", "_div_scalar _DivScalar", "_rdiv_scalar _RDivScalar", on_bool=False)
family(_modulo, "`{} % {}`, with the divisor's sign, and 0 for a divisor of 0.",
       "_mod _Mod", "broadcast_mod", "_mod_scalar _ModScalar", "_rmod_scalar _RModScalar", on_bool=False)
family(_power, "`{} ** {}`.",
       "_power _Power", "broadcast_power", "_power_scalar _PowerScalar", "_rpower_scalar _RPowerScalar",
       on_bool=False)
family(_hypot, "`sqrt({} ** 2 + {} ** 2)`, without overflow in the squares. The gradient at the origin is 0.",
       "_hypot _Hypot", "broadcast_hypot", "_hypot_scalar _HypotScalar", on_bool=False)
family(prim.maximum, "The larger of `{}` and `{}`. At a tie the first gets the gradient.",
       "_maximum _Maximum", "broadcast_maximum", "_maximum_scalar _MaximumScalar")
family(prim.minimum, "The smaller of `{}` and `{}`. At a tie the first gets the gradient.",
       "_minimum _Minimum", "broadcast_minimum", "_minimum_scalar _MinimumScalar")
# fmt: on
_comparison("equal", "==", prim.equal, "Equal")
_comparison("not_equal", "!=", prim.not_equal, "Not_Equal")
_comparison("greater", ">", operator.gt, "Greater")
_comparison("greater_equal", ">=", operator.ge, "Greater_Equal")
_comparison("lesser", "<", operator.lt, "Lesser")
_comparison("lesser_equal", "<=", operator.le, "Lesser_Equal")
_logical("and", "`{}` and `{}` are both true", operator.and_)
_logical("or", "`{}` or `{}` is true", operator.or_)
_logical("xor", "just one of `{}` and `{}` is true", prim.not_equal)


# On dense arrays, the forms that skip the zeros of sparse ones are the plain ones.
class ScatterDiv(SameShapes, Arithmetic, name="_scatter_elemwise_div"):
    """`elemwise_div`."""

    function, broadcast_name = operator.truediv, "broadcast_div"


class ScatterPlusScalar(WithScalar, name="_scatter_plus_scalar"):
    """`_plus_scalar`."""

    function = operator.add


class ScatterMinusScalar(WithScalar, Arithmetic, name="_scatter_minus_scalar"):
    """`_minus_scalar`."""

    function = operator.sub


class Where(Operator, name="where"):
    """`x` where `condition` is not 0, and `y` elsewhere.

    `condition` may have any dtype. It has the shape of `x` and `y`, or is a vector that chooses whole rows.
    """

    inputs = ("condition", "x", "y")

    def infer_shapes(self, shapes: Shapes) -> None:
        shapes.unify("x", "y", "output")
        condition, x = shapes["condition"], shapes["x"]
        if condition is not None and len(condition) != 1:
            shapes.unify(
                "x", "y", "output", "condition", fix="give condition the shape of x, or one number for each row"
            )
        elif condition is not None and x is not None:
            shapes.require("condition", x[:1], "give it the shape of x, or one number for each row")
            shapes["x"] = shapes["y"] = shapes["output"] = (*shapes.of_rank("condition", 1), *x[1:])

    def infer_types(self, types: Types) -> None:
        types.unify("x", "y", "output")

    def lower(self, context: Lowering, condition: Value, x: Value, y: Value) -> Value:
        chosen = prim.not_equal(condition, 0)
        return prim.select(chosen if chosen.ndim == x.ndim else along(chosen, 0, x.ndim), x, y)


class AddN(Operator, name="add_n", aliases=("ElementWiseSum",)):
    """The sum of any number of inputs of one shape."""

    num_args: Annotated[int, Within(1, MOST_SLOTS)]

    inputs = ("args",)
    variadic = True

    def lower(self, context: Lowering, first: Value, *others: Value) -> Value:
        return prim.cast(sum(map(widened, others), widened(first)), first.dtype)
